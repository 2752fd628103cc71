"""Boost with one tree a round, which has a vector in each leaf.

Its splits are searched on a *sketch*: each row's gradients, added up with a random sign for each
output. A split's expected gain on the sketch is the sum of its gains in the outputs, and histograms
cost what they do for one output. The leaves' values then come from every output's own gradients.
"""

import numpy as np

from gbdt_gpu.backends.protocol import Backend, HeldTable
from gbdt_gpu.backends.records import NONE
from gbdt_gpu.backends.tables import AnyTable
from gbdt_gpu.backends.vectors import Array, lines
from gbdt_gpu.boosting.boosters import Additive
from gbdt_gpu.boosting.growing import Growing, SplitLoss, Task, Wrap, check_finite
from gbdt_gpu.boosting.kept_rounds import Changes, KeptRounds, Round, rounds_of
from gbdt_gpu.boosting.leaf_values import SumsByLeaf, rows_by_leaf, totals_by_leaf
from gbdt_gpu.boosting.steps import Stepper
from gbdt_gpu.ensemble.forests import add_forest, predict_with, to_forest
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.ensemble.vector_leaves import leaf_numbers
from gbdt_gpu.formulas.arithmetic import weighted_size
from gbdt_gpu.formulas.losses import GIVEN
from gbdt_gpu.formulas.random import Purpose, derive
from gbdt_gpu.growth.trees import from_trees, to_trees_in_numpy
from gbdt_gpu.growth.units import Scales
from gbdt_gpu.objectives.search import Line

# An output whose gradients are smaller than this share of the largest has nothing to learn.
_NEGLIGIBLE = 2.0**-200


def _emphasis(task: Task) -> np.ndarray:
    """Factors that bring targets' gradients to one scale, or the largest would decide every split."""
    objective, rows, vectors = task.objective, task.rows, task.rows.vectors
    if objective.classifies:
        return np.ones(objective.n_outputs)
    start = vectors.put(rows.targets.start(task.base_scores))
    gradients, _ = objective.split_derivatives(rows, start)
    sizes = np.array(
        [
            vectors.totals(vectors.apply(weighted_size, line, rows.weights))[0]
            for line in lines(gradients, objective.n_outputs)
        ]
    )
    check_finite(sizes, "gradients", index=0)
    has_say = sizes > _NEGLIGIBLE * sizes.max()
    return np.divide(sizes.max(), sizes, out=np.ones(len(sizes)), where=has_say)  # type: ignore[no-any-return]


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
        self._emphasis = _emphasis(task)
        # The sketch has the outputs' mean hessian; or their sum, for classes, which share a row's.
        self._hessian_shares = np.full(n_outputs, 1 if objective.loss.softmax else 1 / n_outputs)
        self._scores = self._vectors.put(targets.start(task.base_scores))
        self._table: HeldTable | None = None

    def _grow_on_sketch(self, gradients: Array, hessians: Array) -> Scales:
        growing, index, vectors = self._growing, len(self.rounds), self._vectors
        draws = derive(growing.key(index, Purpose.SKETCH), np.arange(len(self.base_scores)))
        sketch = vectors.project(gradients, np.where(draws >> 63, -self._emphasis, self._emphasis))
        if self._task.objective.unit_hessian:
            growing.workspace.set_derivatives(sketch, self._task.rows.ones)
        else:
            growing.workspace.set_derivatives(sketch, vectors.project(hessians, self._hessian_shares))
        if not growing.grower.is_resident:
            return growing.grow_by_batches(index)
        growing.queue(index)
        return growing.scales_of(growing.grower.read(), index)

    def _leaves(self) -> Array:
        """Each row's, in the node table's tree."""
        nodes = self._growing.nodes
        numbers = leaf_numbers(nodes.left[: nodes.size])
        return self._growing.workspace.values_by_row(nodes.routes(), numbers)

    def _steps(self, derivatives: tuple[Array, Array], leaves: Array, n_leaves: int) -> np.ndarray:
        """Shaped (leaves, outputs)."""
        objective, rows, penalties = self._task.objective, self._task.rows, self._task.penalties
        n_outputs, vectors = objective.n_outputs, self._vectors
        if objective.searches_leaves:
            groups, size = vectors.zeros(self._scores.size), n_leaves * n_outputs
            vectors.add_by_leaf(groups, leaves, vectors.put(np.arange(size)), n_outputs)
            line = Line(self._scores, None, groups, np.full(size, self._stepper.reach), n_outputs)
            return objective.leaf_steps(rows, line, penalties).reshape(n_leaves, n_outputs)
        gradients = totals_by_leaf(rows, derivatives[0], n_outputs, leaves, n_leaves)
        if objective.unit_hessian:
            hessians = totals_by_leaf(rows, rows.ones, 1, leaves, n_leaves)
        else:
            hessians = totals_by_leaf(rows, derivatives[1], n_outputs, leaves, n_leaves)
        return self._stepper.from_weights(SumsByLeaf(gradients, hessians).weights(penalties))

    def _add(self, leaves: Array, leaf_vectors: np.ndarray) -> None:
        values = self._vectors.put(leaf_vectors)
        self._vectors.add_by_leaf(self._scores, leaves, values, len(self.base_scores))

    def _keep(self, round_: Round) -> Changes:
        self.rounds.append(round_)
        self.booster.join([], learning_rate=1.0)
        return [(len(self.rounds) - 1, 1.0)]

    @np.errstate(over="ignore", invalid="ignore")
    def grow(self, learning_rate: float) -> Changes:
        derivatives = self._task.objective.split_derivatives(self._task.rows, self._scores)
        scales, nodes = self._grow_on_sketch(*derivatives), self._growing.nodes
        leaves, is_leaf = self._leaves(), nodes.left[: nodes.size] == NONE
        n_leaves = int(np.count_nonzero(is_leaf))
        leaf_vectors = self._steps(derivatives, leaves, n_leaves) * learning_rate + 0.0  # no -0.0
        check_finite(leaf_vectors, "leaf values", len(self.rounds))
        self._add(leaves, leaf_vectors)
        leaf_rows = np.zeros(nodes.size, np.int64)
        leaf_rows[is_leaf] = rows_by_leaf(self._task.rows, leaves, n_leaves)
        trees = to_trees_in_numpy(nodes, scales, np.zeros(nodes.size), leaf_rows)
        return self._keep(Round(trees, None, leaf_vectors=leaf_vectors))

    def replay(self, round_: Round, learning_rate: float, features: AnyTable) -> Changes:
        """By bins if it can, as in training: where bundles lose values, raw ones go elsewhere."""
        assert round_.leaf_vectors is not None
        changes = self._keep(round_)
        if from_trees(self._growing.nodes, round_.trees) is not None:
            self._add(self._leaves(), round_.leaf_vectors)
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
