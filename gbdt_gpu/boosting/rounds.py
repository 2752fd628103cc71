"""Boost: each round takes the loss's derivatives, grows trees on them, and updates the scores."""

from dataclasses import replace

import numpy as np

from gbdt_gpu.backends.protocol import Backend, HeldTable
from gbdt_gpu.backends.resident import LeafStep
from gbdt_gpu.backends.tables import AnyTable
from gbdt_gpu.boosting.boosters import BOOSTERS, Additive
from gbdt_gpu.boosting.growing import Growing, SplitLoss, Task, Wrap, check_finite
from gbdt_gpu.boosting.kept_rounds import Changes, KeptRounds, Round, rounds_of
from gbdt_gpu.boosting.steps import Stepper
from gbdt_gpu.ensemble.forests import add_forest, predict_with
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.formulas.arithmetic import moved
from gbdt_gpu.formulas.random import Purpose
from gbdt_gpu.growth.trees import from_trees, to_trees, to_trees_in_numpy
from gbdt_gpu.growth.units import Scales


class Boosting(KeptRounds):
    """The rounds of one fit, and the training rows' scores under them."""

    def __init__(self, backend: Backend, task: Task, wrap: Wrap | None) -> None:
        params, targets = task.objective.params, task.rows.targets
        super().__init__(BOOSTERS[params.booster](params), task.base_scores)
        self._backend, self._task, self._params = backend, task, params
        self._stepper = stepper = Stepper(
            task.objective, task.rows, task.constraints.rules, task.penalties, task.base_scores
        )
        split_loss = SplitLoss(
            loss=stepper.loss,
            labels=targets.labels,
            base_scores=task.base_scores,
            penalties=stepper.split_penalties,
            unit_hessian=stepper.unit_hessian,
            label_share=stepper.label_share,
        )
        self._growing = Growing(backend, task, split_loss, wrap)
        self._workspace, self._nodes = self._growing.workspace, self._growing.nodes
        self._table: HeldTable | None = None
        self._n_planned = params.n_estimators
        self._queued_ahead: int | None = None
        if targets.offsets is not None:
            self._set_scores(targets.start(task.base_scores))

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
                    forest = self.forest([(index, factor)])
                    add_forest(self._backend.vectors, self._table, forest, scores)

    def _drop(self, index: int) -> tuple[list[int], list[float]]:
        """Take the rounds that DART leaves out of the scores. Returns them, and their shares."""
        dropped = self.booster.drop(self._growing.key(index, Purpose.DROPOUT))
        self._add(dropped, -1.0)
        return dropped, [self.booster.shares[earlier] for earlier in dropped]

    def grow(self, learning_rate: float) -> Changes:
        """Add a round: gradients, a tree for each output, leaf values, and the new scores."""
        index, growing = len(self.rounds), self._growing
        dropped, before = self._drop(index)
        self._stepper.prepare(self._workspace)
        if not growing.grower.is_resident:
            grown = self._finish(growing.grow_by_batches(index), dropped, learning_rate)
        elif (
            index == self._queued_ahead or growing.queue(index)
        ) and self._stepper.needs_no_search:
            grown = self._finish_on_device(dropped, learning_rate)
        else:
            scales = growing.scales_of(growing.grower.read(), index)
            grown = self._finish(scales, dropped, learning_rate)
        self.rounds.append(grown)
        return self._changes(dropped, before)

    def _queue_ahead(self, index: int) -> None:
        """Keep the device busy while the host stores the last trees, if it needs nothing from the
        host for this round's gradients. Scores change only once a round is finished.
        """
        if index < self._n_planned and not (self._stepper.loss.is_given or self._keeps_routes):
            self._growing.queue(index)
            self._queued_ahead = index

    def _join(self, dropped: list[int], learning_rate: float) -> float:
        """Bring the dropped rounds back, and return the share of the new one in the scores."""
        self.booster.join(dropped, learning_rate)
        self._add(dropped, 1.0)
        return self.booster.shares[-1] * self.booster.feeds_back

    def _shrunk(self, values: np.ndarray, learning_rate: float) -> np.ndarray:
        values = values * learning_rate + 0.0  # no -0.0
        check_finite(values, "leaf values", len(self.rounds))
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
        report = self._growing.grower.read(LeafStep(stepper.reach, learning_rate, share))
        self._queue_ahead(len(self.rounds) + 1)
        scales = self._growing.scales_of(report, len(self.rounds))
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
            dropped = booster.drop(self._growing.key(index, Purpose.DROPOUT))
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
            self._set_scores(predict_with(self._backend, features, forest, start=start_scores))
