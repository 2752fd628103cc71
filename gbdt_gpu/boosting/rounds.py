"""Boost: each round takes the loss's derivatives, grows trees on them, and updates the scores."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gbdt_gpu.backends.paged import PagedWorkspace
from gbdt_gpu.backends.protocol import Backend, HeldTable
from gbdt_gpu.backends.records import Penalties, Problem
from gbdt_gpu.backends.resident import KeepsNodes, LeafStep, Report, ResidentNodes, ResidentPlan
from gbdt_gpu.backends.tables import AnyTable
from gbdt_gpu.backends.workspace import CompilesSearch, SharesSplits, Workspace
from gbdt_gpu.boosting.boosters import BOOSTERS, Additive
from gbdt_gpu.boosting.kept_rounds import Changes, KeptRounds, Round, rounds_of
from gbdt_gpu.boosting.rounding import may_be_narrow
from gbdt_gpu.boosting.sampling import RowSampler
from gbdt_gpu.boosting.steps import Stepper
from gbdt_gpu.data.binning.binned_table import BinnedTable
from gbdt_gpu.data.binning.paging import Budget
from gbdt_gpu.data.targets.rows import TargetRows
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.formulas.arithmetic import moved
from gbdt_gpu.formulas.random import Purpose, derive
from gbdt_gpu.growth.constraints import Constraints
from gbdt_gpu.growth.grower import Grower
from gbdt_gpu.growth.nodes import NodeTable
from gbdt_gpu.growth.policies import POLICIES
from gbdt_gpu.growth.search import Capacity
from gbdt_gpu.growth.trees import from_trees, to_trees, to_trees_in_numpy
from gbdt_gpu.growth.units import Scales, Units
from gbdt_gpu.growth.widths import Rounding
from gbdt_gpu.objectives import Objective

_KEYS_AT_ONCE = 256


@dataclass(frozen=True)
class Task:
    """What to fit, with every parameter that depends on the data settled."""

    binned: BinnedTable
    objective: Objective
    rows: TargetRows
    base_scores: np.ndarray
    penalties: Penalties
    constraints: Constraints
    budget: Budget


def _check_finite(values: np.ndarray, what: str, index: int) -> None:
    if not np.isfinite(values).all():
        raise ValueError(
            f"the {what} overflow in round {index + 1}; "
            "lower learning_rate, or scale the labels or weights down"
        )


def _settled_penalties(task: Task, stepper: Stepper, sampler: RowSampler) -> Penalties:
    """Where every hessian is 1, a limit on rows is one on hessians, and no rows need counting."""
    penalties = stepper.split_penalties
    if not stepper.unit_hessian or task.rows.targets.weights is not None or sampler.factor != 1:
        return penalties
    least = max(penalties.min_child_weight, penalties.min_child_samples)
    return replace(penalties, min_child_weight=least, min_child_samples=1)


class Boosting(KeptRounds):
    """The rounds of one fit, and the training rows' scores under them."""

    def __init__(self, backend: Backend, task: Task, wrap: Callable[[Any], Any] | None) -> None:
        """`wrap` may put another object in front of the workspace, and of a device's node table."""
        params, targets, layout = task.objective.params, task.rows.targets, task.binned.layout
        super().__init__(BOOSTERS[params.booster](params), task.base_scores)
        n_rows, n_outputs = targets.n_total, len(task.base_scores)
        policy = POLICIES[params.grow_policy](params.max_depth, params.max_leaves, n_rows)
        self._backend, self._task, self._params = backend, task, params
        self._stepper = Stepper(
            task.objective, task.rows, task.constraints.rules, task.penalties, task.base_scores
        )
        self._sampler = RowSampler(params, n_rows)
        self._penalties = _settled_penalties(task, self._stepper, self._sampler)
        self._rounding = Rounding(self._sampler.factor, may_be_narrow(task.objective, targets))
        pages = task.binned.pages
        spared = not pages and backend.counts_by_itself(layout)
        counted = self._penalties.min_child_samples > 1 and not spared
        # All workers must go through the nodes in the same batches.
        budget = min(targets.collective.gather(task.budget.for_histograms(backend)))
        capacity = Capacity.plan(n_outputs, policy.demand(), layout, budget, counted)
        problem = Problem(
            loss=self._stepper.loss,
            labels=targets.labels,
            weights=targets.weights,
            base_scores=task.base_scores,
            max_nodes=capacity.max_nodes,
            n_slots=capacity.n_slots,
            count_channel=capacity.count_channel,
        )
        workspace: Workspace = (
            PagedWorkspace(backend, layout, pages, problem, targets.collective, targets.numbers)
            if pages
            else backend.workspace(task.binned.bins, problem)
        )
        self._workspace = wrap(workspace) if wrap else workspace
        self._nodes = NodeTable(capacity.max_nodes, n_outputs, layout, task.constraints.monotone)
        self._grower = Grower(
            workspace=self._workspace,
            policy=policy,
            constraints=task.constraints,
            capacity=capacity,
            nodes=self._nodes,
            shares_splits=isinstance(workspace, SharesSplits),
        )
        if isinstance(workspace, CompilesSearch) and not wrap:
            self._grower.grow_in_one_call(workspace)
        if isinstance(workspace, KeepsNodes):

            def open_table(plan: ResidentPlan) -> ResidentNodes:
                table = workspace.resident_nodes(plan)
                return wrap(table) if wrap else table

            self._grower.move_to_device(
                open_table, self._penalties, self._rounding, self._stepper.label_share
            )
        self._keys: dict[int, np.ndarray] = {}
        self._table: HeldTable | None = None
        self._n_planned = params.n_estimators
        self._queued_ahead: int | None = None
        if targets.offsets is not None:
            self._set_scores(targets.start(task.base_scores))

    def _key(self, index: int, purpose: Purpose) -> Any:
        block, within = divmod(index, _KEYS_AT_ONCE)
        if block not in self._keys:
            rounds = _KEYS_AT_ONCE * block + np.arange(_KEYS_AT_ONCE)[:, None]
            self._keys[block] = derive(self._params.random_state, range(max(Purpose) + 1), rounds)
        return self._keys[block][within, purpose]

    def _set_scores(self, scores: np.ndarray) -> None:
        vectors = self._task.rows.vectors
        with self._workspace.editing_scores() as out:
            vectors.apply(moved, vectors.put(scores), 0.0, 0.0, out=out)

    def _add(self, indices: list[int], sign: float) -> None:
        """Add some rounds' present shares to the scores, or take them away."""
        for index in indices:
            round_, factor = self.rounds[index], sign * self.booster.shares[index]
            if round_.on_bins:
                routes, values = round_.on_bins
                self._workspace.add_to_scores(routes, values * factor)
            else:
                assert self._table is not None
                with self._workspace.editing_scores() as scores:
                    self._table.add(self.forest([(index, factor)]), scores)

    def _drop(self, index: int) -> tuple[list[int], list[float]]:
        """Take the rounds that DART leaves out of the scores. Returns them, and their shares."""
        dropped = self.booster.drop(self._key(index, Purpose.DROPOUT))
        self._add(dropped, -1.0)
        return dropped, [self.booster.shares[earlier] for earlier in dropped]

    def grow(self, learning_rate: float) -> Changes:
        """Add a round: gradients, a tree for each output, leaf values, and the new scores."""
        index, grower = len(self.rounds), self._grower
        dropped, before = self._drop(index)
        self._stepper.prepare(self._workspace)
        if not grower.is_resident:
            grown = self._finish(self._grow_by_batches(index), dropped, learning_rate)
        elif (index == self._queued_ahead or self._queue(index)) and self._stepper.needs_no_search:
            grown = self._finish_on_device(dropped, learning_rate)
        else:
            grown = self._finish(self._scales_of(grower.read()), dropped, learning_rate)
        self.rounds.append(grown)
        return self._changes(dropped, before)

    def _queue(self, index: int) -> bool:
        """Start a round on the device, and return whether that has queued whole trees."""
        rows = self._sampler.sample(self._key(index, Purpose.ROWS))
        return self._grower.queue(rows, self._key(index, Purpose.COLUMNS))

    def _queue_ahead(self, index: int) -> None:
        """Keep the device busy while the host stores the last trees, if it needs nothing from the
        host for this round's gradients. Scores change only once a round is finished.
        """
        if index < self._n_planned and not (self._stepper.loss.is_given or self._keeps_routes):
            self._queue(index)
            self._queued_ahead = index

    def _grow_by_batches(self, index: int) -> Scales:
        workspace = self._workspace
        magnitudes = workspace.measure_gradients()
        _check_finite(magnitudes["largest"], "gradients", len(self.rounds))
        units = Units(magnitudes, self._penalties, self._rounding)
        workspace.quantise_gradients(units.scales)
        self._sampler.choose(workspace, units, self._key(index, Purpose.ROWS))
        self._grower.grow(units, self._key(index, Purpose.COLUMNS))
        return units

    def _scales_of(self, report: Report) -> Scales:
        _check_finite(report.magnitudes["largest"], "gradients", len(self.rounds))
        return Scales(report.magnitudes, self._penalties, self._rounding)

    def _join(self, dropped: list[int], learning_rate: float) -> float:
        """Bring the dropped rounds back, and return the share of the new one in the scores."""
        self.booster.join(dropped, learning_rate)
        self._add(dropped, 1.0)
        return self.booster.shares[-1] * self.booster.feeds_back

    def _shrunk(self, values: np.ndarray, learning_rate: float) -> np.ndarray:
        values = values * learning_rate + 0.0  # no -0.0
        _check_finite(values, "leaf values", len(self.rounds))
        return values

    @property
    def _keeps_routes(self) -> bool:
        return self.booster.rescales and self.booster.feeds_back

    @np.errstate(over="ignore", invalid="ignore")
    def _finish(self, scales: Scales, dropped: list[int], learning_rate: float) -> Round:
        """Give the node table's trees their values, and add them to the scores."""
        workspace, nodes = self._workspace, self._nodes
        routes = nodes.routes()
        values, weights = self._stepper.finish(workspace, nodes, routes, scales)
        values = self._shrunk(values, learning_rate)
        leaf_rows = workspace.update_scores(routes, values * self._join(dropped, learning_rate))
        trees = to_trees(nodes, scales, values, leaf_rows)
        return Round(trees, weights, (routes, values) if self._keeps_routes else None)

    @np.errstate(over="ignore", invalid="ignore")
    def _finish_on_device(self, dropped: list[int], learning_rate: float) -> Round:
        """The same for whole trees that are only queued, in the round's one wait."""
        nodes, stepper = self._nodes, self._stepper
        share = self._join(dropped, learning_rate)
        report = self._grower.read(LeafStep(stepper.reach, learning_rate, share))
        self._queue_ahead(len(self.rounds) + 1)
        scales = self._scales_of(report)
        values = self._shrunk(stepper.from_weights(nodes.user_weights(scales)), learning_rate)
        trees = to_trees_in_numpy(nodes, scales, values, report.leaf_rows)
        return Round(trees, None, (nodes.routes(), values) if self._keeps_routes else None)

    def _changes(self, dropped: list[int], before: list[float]) -> Changes:
        changes = zip([*dropped, len(self.rounds) - 1], [*before, 0.0], strict=True)
        return [(index, self.booster.shares[index] - old) for index, old in changes]

    def replay(self, round_: Round, learning_rate: float, features: AnyTable) -> Changes:
        """As `grow`, for a round that was grown before on the same rows."""
        index, booster = len(self.rounds), self.booster
        dropped, before = self._drop(index)
        booster.join(dropped, learning_rate)
        self.rounds.append(round_)
        if booster.feeds_back:
            # By bins, as in training: where bundles lose values, raw ones would go elsewhere.
            if (values := from_trees(self._nodes, round_.trees)) is not None:
                self.rounds[index] = replace(round_, on_bins=(self._nodes.routes(), values))
            elif self._table is None:
                self._table = self._task.budget.hold(self._backend, features)
            self._add([*dropped, index], 1.0)
            self.rounds[index] = self.rounds[index] if booster.rescales else round_
        return self._changes(dropped, before)

    def _replays(self, ensemble: Ensemble) -> bool:
        """Whether these parameters give an earlier fit's rounds the shares that they have."""
        if ensemble.grown is None or not self.booster.rescales:
            return False
        booster, count = type(self.booster)(self._params), len(ensemble.base_scores)
        for index in range(ensemble.n_rounds):
            dropped = booster.drop(self._key(index, Purpose.DROPOUT))
            booster.join(dropped, self._params.learning_rate)
        shares = (np.array(booster.shares) * booster.scale).repeat(count)
        trees = zip(ensemble.trees, ensemble.grown, shares, strict=True)
        return all(np.array_equal(tree["value"], grown * share) for tree, grown, share in trees)

    def resume(self, ensemble: Ensemble, features: AnyTable) -> None:
        """Take in an earlier fit's rounds, by the same additions to the scores as it made."""
        replays, booster = self._replays(ensemble), self.booster
        if not replays and not booster.feeds_back and ensemble.trees:
            raise ValueError("booster 'rf' can continue only a model of booster 'rf'")
        self.rounds += rounds_of(ensemble, replays)
        self._n_planned += ensemble.n_rounds
        if self._keeps_routes:
            self._table = self._task.budget.hold(self._backend, features)
        for index in range(len(self.rounds)):
            dropped = self._drop(index)[0] if replays else []
            booster.join(dropped, self._params.learning_rate)
            if self._table:
                self._add([*dropped, index], 1.0)
        if type(booster) is Additive:
            forest = self.forest([(index, 1.0) for index in range(len(self.rounds))])
            start_scores = self._task.rows.targets.start(ensemble.base_scores)
            self._set_scores(self._backend.predict(features, forest, None, start_scores))
