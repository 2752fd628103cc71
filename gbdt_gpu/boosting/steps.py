"""What a round's trees are fitted to, and what their leaves add: Newton's way or Friedman's."""

import math

import numpy as np

from gbdt_gpu.backends.protocol import Workspace
from gbdt_gpu.backends.records import NONE
from gbdt_gpu.data.rows import Rows
from gbdt_gpu.formulas.losses import GIVEN, Loss, as_given
from gbdt_gpu.growth import refit
from gbdt_gpu.growth.nodes import NodeTable
from gbdt_gpu.objectives import Objective
from gbdt_gpu.objectives.search import Line


class Stepper:
    def __init__(self, objective: Objective, rows: Rows, rules: np.ndarray) -> None:
        """`rules` has each feature's RULE."""
        params = objective.params
        self._objective, self._rows, self._rules = objective, rows, rules
        self._friedman = params.algorithm == "friedman"
        self._by_leaf = (
            params.line_search == "leaf" if self._friedman else objective.searches_leaves
        )
        # Classes' scores act on one loss together, so their trees must share a weight.
        self._coupled = objective.loss.softmax or params.num_class is not None
        self._by_tree = self._friedman and (self._coupled or not self._by_leaf)
        usual = objective.reach if self._friedman else objective.longest_step
        given = params.max_delta_step
        self.reach = usual if given is None else given or math.inf
        # Whether leaves' values follow from their sums alone, held within `reach`.
        self.needs_no_search = not (self._by_leaf or self._by_tree)
        self.loss: Loss = objective.loss if objective.built_in and not self._friedman else GIVEN
        self.unit_hessian = self._friedman or objective.unit_hessian

    def prepare(self, workspace: Workspace) -> None:
        if self.loss.is_given:
            pair = self._objective.derivatives(self._rows, workspace.own_scores())
            if self._friedman:  # least squares on the pseudo-residuals
                self._rows.vectors.apply(as_given, pair[0], 1.0, out=pair)
            workspace.give_derivatives(*pair)

    def finish(
        self, workspace: Workspace, nodes: NodeTable, routes: np.ndarray, values: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """From the values that the nodes' sums give: their last ones, and the trees' weights."""
        if self._by_leaf:
            values = self._search_leaves(workspace, nodes, routes)
        if self._by_tree:
            weights = self._search_trees(workspace, nodes, routes, values)
            return values * weights[nodes.output[: nodes.size]], weights
        return self.within_reach(values), None

    def within_reach(self, values: np.ndarray) -> np.ndarray:
        return np.clip(values, -self.reach, self.reach) if self.reach < math.inf else values

    def _search_leaves(
        self, workspace: Workspace, nodes: NodeTable, routes: np.ndarray
    ) -> np.ndarray:
        leaves, numbers = np.flatnonzero(nodes.left[: nodes.size] == NONE), np.zeros(nodes.size)
        numbers[leaves] = np.arange(len(leaves))
        groups, reach = workspace.spread(routes, numbers), np.full(len(leaves), self.reach)
        values = np.zeros(nodes.size)
        line = Line(workspace.own_scores(), None, groups, reach, nodes.n_outputs)
        values[leaves] = self._objective.steps(self._rows, line)
        return refit.complete(nodes, self._rules, values)

    def _search_trees(
        self, workspace: Workspace, nodes: NodeTable, routes: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        tree = nodes.output[: nodes.size] * (not self._coupled)
        largest = np.zeros(tree.max() + 1)
        np.maximum.at(largest, tree, np.abs(values))
        # In these units no product of a direction overflows, and a step is what a leaf adds.
        units = np.ldexp(1.0, np.clip(np.frexp(largest)[1], -1000, 1000))
        reach = self.reach * units / np.where(largest > 0, largest, 1)
        direction, groups = (
            workspace.spread(routes, v) for v in (values / units[tree], tree * 1.0)
        )
        steps = self._objective.steps(
            self._rows, Line(workspace.own_scores(), direction, groups, reach, nodes.n_outputs)
        )
        # Rows outside a sample can turn a tree round, which would break its constraints.
        return np.maximum(steps / units, 0).repeat(nodes.n_outputs // len(steps)) + 0.0
