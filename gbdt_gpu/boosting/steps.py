"""What a round's trees are fitted to, and what their leaves add, after Newton or Friedman."""

import math
from dataclasses import replace

import numpy as np

from gbdt_gpu.backends.records import NONE, Penalties
from gbdt_gpu.backends.vectors import Array
from gbdt_gpu.backends.workspace import Workspace
from gbdt_gpu.boosting.leaf_values import Leaves, newton_weights, softmax_weights
from gbdt_gpu.data.targets.rows import TargetRows
from gbdt_gpu.formulas.gain import log_link_step, shrink
from gbdt_gpu.formulas.losses import GIVEN, Loss, as_given
from gbdt_gpu.growth.nodes import NodeTable
from gbdt_gpu.growth.searched_leaves import complete
from gbdt_gpu.growth.units import Scales
from gbdt_gpu.objectives import Objective
from gbdt_gpu.objectives.search import LeafSums, Line, find_zeros

# With no penalty and no limit, a pure leaf's best score is infinite. This is as good.
_FARTHEST = 100.0
Derivatives = tuple[Array, Array]


class Stepper:
    def __init__(
        self,
        objective: Objective,
        rows: TargetRows,
        rules: np.ndarray,
        penalties: Penalties,
        base_scores: np.ndarray,
    ) -> None:
        """`rules` has each feature's RULE."""
        params = objective.params
        self._objective, self._rows, self._rules = objective, rows, rules
        self._penalties, self._base_scores = penalties, base_scores
        self._friedman = params.algorithm == "friedman"
        # No later tree corrects a forest's, so under a link its leaves must go all the way at once.
        self._in_one_step = params.booster == "rf" and objective.is_linked
        self._by_leaf = self._in_one_step or (
            params.line_search == "leaf" if self._friedman else objective.searches_leaves
        )
        # Classes' scores act on one loss together, so their trees must share a weight.
        self._coupled = objective.loss.softmax or params.num_class is not None
        self._by_tree = (
            self._friedman and not self._in_one_step and (self._coupled or not self._by_leaf)
        )
        usual = objective.reach if self._friedman or self._in_one_step else objective.longest_step
        limit = params.max_delta_step
        # The longest step that a leaf may take.
        self.reach = usual if limit is None else limit or math.inf
        # Such leaves are far from their second-order weights, by which a split would be penalised.
        self.split_penalties = (
            replace(penalties, reg_lambda=0.0) if self._in_one_step else penalties
        )
        self.label_share = None if self._friedman else objective.label_share
        # Whether leaves' values follow from their weights alone, as in `from_weights`.
        self.needs_no_search = not (self._by_leaf or self._by_tree)
        self.loss: Loss = objective.loss if objective.built_in and not self._friedman else GIVEN
        self.unit_hessian = self._friedman or objective.unit_hessian

    def prepare(self, workspace: Workspace) -> None:
        """Give the workspace the round's gradients, unless it computes them by itself."""
        if not self.loss.is_given:
            return
        scores = workspace.current_scores()
        if self._friedman:  # least squares on the pseudo-residuals
            gradients, hessians = self._objective.derivatives(self._rows, scores)
            self._rows.vectors.apply(as_given, gradients, 1.0, out=(gradients, hessians))
        else:
            gradients, hessians = self._objective.split_derivatives(self._rows, scores)
        workspace.set_derivatives(gradients, hessians)

    def finish(
        self, workspace: Workspace, nodes: NodeTable, routes: np.ndarray, scales: Scales
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The nodes' values, and the trees' weights if they were searched for."""
        if self.needs_no_search:
            return self.from_weights(nodes.user_weights(scales)), None
        if self._by_leaf:
            values = self._search_leaves(workspace, nodes, routes, scales)
        else:
            values = nodes.user_weights(scales)
        if self._by_tree:
            weights = self._search_trees(workspace, nodes, routes, values)
            return values * weights[nodes.output[: nodes.size]], weights
        return values, None

    def from_weights(self, weights: np.ndarray) -> np.ndarray:
        """The steps of leaves that have these second-order weights."""
        if self.label_share is not None:
            weights = log_link_step(weights, self.label_share)
        return np.clip(weights, -self.reach, self.reach) if self.reach < math.inf else weights

    def of_leaves(
        self, scores: Array, derivatives: Derivatives | None, leaves: Leaves
    ) -> np.ndarray:
        """The steps in leaves whose sums no histogram has, shaped (outputs, leaves).

        `derivatives` are the objective's `split_derivatives`, if they are at hand.
        """
        objective, rows, n_outputs = self._objective, self._rows, self._objective.n_outputs
        if self._by_leaf:
            reach = np.full(n_outputs * leaves.n_leaves, self.reach)
            line = Line(scores, None, leaves.groups(rows, n_outputs), reach, n_outputs)
            return self._searched(line).reshape(n_outputs, leaves.n_leaves)
        gradients, hessians = derivatives or objective.split_derivatives(rows, scores)
        gradient_sums = leaves.totals(rows, gradients, n_outputs)
        if objective.unit_hessian and leaves.are_shared:
            hessian_sums = leaves.totals(rows, rows.ones, 1)
        else:
            hessian_sums = leaves.totals(rows, hessians, n_outputs)
        weigh = softmax_weights if objective.loss.softmax and leaves.are_shared else newton_weights
        return self.from_weights(weigh(gradient_sums, hessian_sums, self._penalties))

    def _search_leaves(
        self, workspace: Workspace, nodes: NodeTable, routes: np.ndarray, scales: Scales
    ) -> np.ndarray:
        leaves, values = np.flatnonzero(nodes.left[: nodes.size] == NONE), np.zeros(nodes.size)
        steps = self._solved_from_sums(nodes, leaves, scales) if self._in_one_step else None
        if steps is None:
            numbers, reach = np.zeros(nodes.size), np.full(len(leaves), self.reach)
            numbers[leaves] = np.arange(len(leaves))
            groups = workspace.values_by_row(routes, numbers)
            steps = self._searched(
                Line(workspace.current_scores(), None, groups, reach, nodes.n_outputs)
            )
        values[leaves] = steps
        rules = None if nodes.bounds is None else self._rules
        return complete(nodes.states, nodes.split, rules, values)

    def _searched(self, line: Line) -> np.ndarray:
        objective, rows = self._objective, self._rows
        if self._in_one_step:
            return objective.forest_steps(rows, line._replace(penalty=self._penalties.reg_lambda))
        if self._friedman or objective.params.booster == "rf":
            return objective.steps(rows, line)
        return objective.leaf_steps(rows, line, self._penalties)

    def _solved_from_sums(
        self, nodes: NodeTable, leaves: np.ndarray, scales: Scales
    ) -> np.ndarray | None:
        """The steps that minimise a forest's penalised loss, unless that takes the rows."""
        objective, output, sums = self._objective, nodes.output[leaves], nodes.split[leaves]
        has_one_score = self._rows.targets.offsets is None and objective.params.base_score is None
        if self._friedman or (objective.classifies and not has_one_score):
            return None
        reg_lambda, reg_alpha = self._penalties.reg_lambda, self._penalties.reg_alpha
        gradient = shrink(scales.user_gradients(output, sums["gradient"]), reg_alpha)
        hessian = scales.user_hessians(output, np.maximum(sums["hessian"], 1))
        slope = objective.leaf_slope(LeafSums(gradient, hessian, self._base_scores[output]))
        if slope is None:
            return None
        return find_zeros(
            lambda steps: slope(steps) + reg_lambda * steps,
            at_zero=gradient,
            first=np.minimum(np.abs(gradient) / (hessian + reg_lambda), 1),
            reach=np.full(len(leaves), min(self.reach, _FARTHEST)),
        )

    def _search_trees(
        self, workspace: Workspace, nodes: NodeTable, routes: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        tree = nodes.output[: nodes.size] * (not self._coupled)
        largest = np.zeros(tree.max() + 1)
        np.maximum.at(largest, tree, np.abs(values))
        # In these units no product of a direction overflows, and a step is what a leaf adds.
        units = np.ldexp(1.0, np.clip(np.frexp(largest)[1], -1000, 1000))
        reach = self.reach * units / np.where(largest > 0, largest, 1)
        direction = workspace.values_by_row(routes, values / units[tree])
        groups = workspace.values_by_row(routes, tree * 1.0)
        steps = self._objective.steps(
            self._rows, Line(workspace.current_scores(), direction, groups, reach, nodes.n_outputs)
        )
        # Rows outside a sample can reverse a tree, which would break its constraints.
        return np.maximum(steps / units, 0).repeat(nodes.n_outputs // len(steps)) + 0.0
