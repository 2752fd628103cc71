"""Boost with one tree a round, which has a vector in each leaf.

Its splits are searched on a sketch of the gradients (sketch.py), so histograms cost what they do
for one output. The leaves' values then come from every output's own gradients.
"""

import numpy as np

from gbdt_gpu.backends.protocol import Backend, HeldTable
from gbdt_gpu.backends.records import NONE
from gbdt_gpu.backends.tables import AnyTable
from gbdt_gpu.backends.vectors import Array
from gbdt_gpu.boosting.boosters import Additive
from gbdt_gpu.boosting.growing import Growing, SplitLoss, Task, Wrap, check_finite
from gbdt_gpu.boosting.kept_rounds import Changes, KeptRounds, Round, rounds_of
from gbdt_gpu.boosting.leaf_values import Leaves
from gbdt_gpu.boosting.sketch import Sketch
from gbdt_gpu.boosting.steps import Stepper
from gbdt_gpu.ensemble.forests import add_forest, predict_with, to_forest
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.ensemble.vector_leaves import leaf_numbers
from gbdt_gpu.formulas.losses import GIVEN
from gbdt_gpu.formulas.random import Purpose
from gbdt_gpu.growth.trees import from_trees, to_trees_in_numpy
from gbdt_gpu.growth.units import Scales


class VectorBoosting(KeptRounds):
    """As `Boosting`. The workspace knows only the sketch, so the outputs' scores are kept here."""

    def __init__(self, backend: Backend, task: Task, wrap: Wrap | None) -> None:
        objective, targets, n_outputs = task.objective, task.rows.targets, len(task.base_scores)
        super().__init__(Additive(objective.params), task.base_scores)
        self._backend, self._task, self._vectors = backend, task, task.rows.vectors
        self._stepper = Stepper(
            objective, task.rows, task.constraints.rules, task.penalties, task.base_scores
        )
        sketch = SplitLoss(
            loss=GIVEN,
            labels=targets.labels[:1],
            base_scores=np.zeros(1),
            penalties=task.penalties,
            unit_hessian=objective.unit_hessian,
            label_share=None,
        )
        self._growing = Growing(backend, task, sketch, wrap)
        self._sketch = Sketch(task)
        # The sketch has the outputs' mean hessian; or their sum, for classes, which share a row's.
        self._hessian_shares = np.full(n_outputs, 1 if objective.loss.softmax else 1 / n_outputs)
        self._scores = self._vectors.put(targets.start(task.base_scores))
        self._table: HeldTable | None = None

    def _grow_on_sketch(self, gradients: Array, hessians: Array) -> Scales:
        growing, index, vectors = self._growing, len(self.rounds), self._vectors
        sketch = vectors.project(
            gradients, self._sketch.factors(growing.key(index, Purpose.SKETCH))
        )
        if self._task.objective.unit_hessian:
            growing.workspace.set_derivatives(sketch, self._task.rows.ones)
        else:
            growing.workspace.set_derivatives(
                sketch, vectors.project(hessians, self._hessian_shares)
            )
        if not growing.grower.is_resident:
            return growing.grow_by_batches(index)
        growing.queue(index)
        return growing.scales_of(growing.grower.read(), index)

    def _leaves(self) -> Leaves:
        """Those of the node table's tree."""
        nodes = self._growing.nodes
        numbers = leaf_numbers(nodes.left[: nodes.size])
        by_row = self._growing.workspace.values_by_row(nodes.routes(), numbers)
        return Leaves([by_row], n_leaves=(nodes.size + 1) // 2)

    def _keep(self, round_: Round) -> Changes:
        assert round_.leaf_vectors is not None
        key = self._growing.key(len(self.rounds), Purpose.SKETCH)
        self._sketch.learn(key, round_.trees[0], round_.leaf_vectors)
        return self._keep_whole(round_, learning_rate=1.0)

    @np.errstate(over="ignore", invalid="ignore")
    def grow(self, learning_rate: float) -> Changes:
        rows, nodes = self._task.rows, self._growing.nodes
        derivatives = self._task.objective.split_derivatives(rows, self._scores)
        scales, leaves = self._grow_on_sketch(*derivatives), self._leaves()
        values = self._stepper.of_leaves(self._scores, derivatives, leaves) * learning_rate + 0.0
        check_finite(values, "leaf values", len(self.rounds))
        leaves.add(rows, values, self._scores)
        leaf_rows = np.zeros(nodes.size, np.int64)
        leaf_rows[nodes.left[: nodes.size] == NONE] = leaves.n_rows(rows)[0]
        trees = to_trees_in_numpy(nodes, scales, np.zeros(nodes.size), leaf_rows)
        return self._keep(Round(trees, None, leaf_vectors=np.ascontiguousarray(values.T)))

    def replay(self, round_: Round, learning_rate: float, features: AnyTable) -> Changes:
        """By bins if it can, as in training: where bundles lose values, raw ones go elsewhere."""
        assert round_.leaf_vectors is not None
        changes = self._keep(round_)
        if from_trees(self._growing.nodes, round_.trees) is not None:
            self._leaves().add(self._task.rows, round_.leaf_vectors.T, self._scores)
        else:
            self._table = self._table or self._task.budget.hold(self._backend, features)
            add_forest(self._vectors, self._table, self.forest(changes), self._scores)
        return changes

    def resume(self, ensemble: Ensemble, features: AnyTable) -> None:
        for round_ in rounds_of(ensemble, as_grown=False):
            self._keep(round_)
        start = self._task.rows.targets.start(ensemble.base_scores)
        scores = predict_with(self._backend, features, to_forest(ensemble), start=start)
        self._scores = self._vectors.put(scores)
