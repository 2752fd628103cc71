"""Objectives for two classes, for several labels of two classes each, and for many classes."""

from dataclasses import replace
from functools import partial

import numpy as np

from gbdt_gpu.backends.vectors import Array, lines
from gbdt_gpu.data.encoding import statistics
from gbdt_gpu.data.targets import domains
from gbdt_gpu.data.targets.exact_sums import exact_sums
from gbdt_gpu.data.targets.rows import TargetRows
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.formulas import losses
from gbdt_gpu.formulas.arithmetic import is_equal, moved
from gbdt_gpu.formulas.elementary import exp, log, safe_log
from gbdt_gpu.metrics import Kind, Measure, pointwise
from gbdt_gpu.objectives.base import LINKED_REACH, Objective, label_means
from gbdt_gpu.objectives.regression import log_link_slope
from gbdt_gpu.objectives.search import LeafSums, Line, Slope, search
from gbdt_gpu.params import MAX_CLASSES, Params

# The share given to a class with no rows, whose best score would be minus infinity.
_LEAST_SHARE = 1e-15
_MOST_RESCALINGS = 100


def class_masses(targets: Targets, n_classes: int) -> np.ndarray:
    """Each class's share of the weight."""
    classes = targets.labels[0].astype(np.intp)
    masses = exact_sums(targets.weights_or_ones, classes, n_classes, targets.collective)
    total = sum(masses)
    return np.array([float(mass / total) for mass in masses])


class Logistic(Objective):
    name = "logistic"
    loss = losses.LOGISTIC
    metric = "logloss"
    kind = Kind.BINARY
    aliases = ("binary:logistic", "reg:logistic", "binary", "cross_entropy", "xentropy")
    domain = staticmethod(domains.shares)
    settings = ("scale_pos_weight",)
    classifies = guess_is_best = True
    longest_step = reach = LINKED_REACH

    @property
    def built_in(self) -> bool:
        return self.params.scale_pos_weight in (None, 1)

    def strata(self, targets: Targets) -> np.ndarray | None:
        return targets.labels[0] > 0.5  # type: ignore[no-any-return]

    def guess(self, targets: Targets) -> np.ndarray:
        share = label_means(targets)
        odds = np.maximum(share, _LEAST_SHARE) / np.maximum(1 - share, _LEAST_SHARE)
        return safe_log(odds * (self.params.scale_pos_weight or 1.0))  # type: ignore[no-any-return]

    def derivatives(self, rows: TargetRows, scores: Array) -> tuple[Array, Array]:
        positive = self.params.scale_pos_weight or 1.0
        return self.apply_by_output(rows, losses.scaled_logistic_derivatives, scores, positive)

    def leaf_slope(self, leaves: LeafSums) -> Slope:
        start = losses.sigmoid(leaves.base_score)
        mass = leaves.hessian / np.maximum(start * (1 - start), losses.LEAST_HESSIAN)
        sigmoid, base_score = losses.sigmoid, leaves.base_score
        return lambda steps: leaves.gradient + mass * (sigmoid(base_score + steps) - start)

    def fitted_measure(self, measure: Measure, class_factors: np.ndarray | None) -> Measure:
        negative, positive = (1.0, 1.0) if class_factors is None else class_factors.tolist()
        positive *= self.params.scale_pos_weight or 1.0
        if measure.scorer is not pointwise.logloss or negative == positive:
            return measure
        scorer = partial(pointwise.class_weighted_logloss, negative=negative, positive=positive)
        return replace(measure, scorer=scorer)


class Softmax(Objective):
    name = "softmax"
    loss = losses.SOFTMAX
    metric = "mlogloss"
    kind = Kind.CLASSES
    aliases = ("multi:softprob", "multi:softmax", "multiclass")
    means_of = statistics.CLASSES
    classifies = True
    longest_step = reach = LINKED_REACH

    @classmethod
    def count_outputs(cls, params: Params, targets: Targets) -> int:
        domains.whole_below(params.num_class or MAX_CLASSES)(targets, "objective 'softmax'")
        if params.num_class:
            return params.num_class
        return max(2, int(targets.collective.max(targets.labels.max(initial=0))) + 1)

    @classmethod
    def allows(cls, n_outputs: int) -> bool:
        return n_outputs > 1

    def check(self, targets: Targets) -> None:
        self.check_outputs(targets)

    def check_outputs(self, targets: Targets) -> None:
        domains.whole_below(self.n_outputs)(targets, "objective 'softmax'")

    def strata(self, targets: Targets) -> np.ndarray | None:
        return targets.labels[0]  # type: ignore[no-any-return]

    def base_scores(self, rows: TargetRows) -> np.ndarray:
        """With offsets, rescale the classes until each is predicted as often as it occurs."""
        vectors, shares = rows.vectors, class_masses(rows.targets, self.n_outputs)
        scores = log_shares = log(np.maximum(shares, _LEAST_SHARE))
        for _ in range(0 if rows.targets.offsets is None else _MOST_RESCALINGS):
            probabilities = self._probabilities(rows, vectors.put(rows.targets.start(scores)))
            predicted = [
                vectors.totals(vectors.apply(moved, 0.0, rows.weights, of_class))[0]
                for of_class in lines(probabilities, self.n_outputs)
            ]
            change = log_shares - safe_log(np.array(predicted) / rows.total_weight)
            scores = scores + change
            if np.abs(change).max() < 1e-10:
                break
        return scores  # type: ignore[no-any-return]

    def _probabilities(self, rows: TargetRows, scores: Array) -> Array:
        return rows.vectors.respond(self.loss, scores, self.n_outputs)

    def labels_for(self, rows: TargetRows, output: int) -> Array:
        return rows.vectors.apply(is_equal, rows.labels, output)

    def derivatives(self, rows: TargetRows, scores: Array) -> tuple[Array, Array]:
        """As if no row were of any class, and then again for each row's own."""
        vectors, formula = rows.vectors, losses.softmax_derivatives
        probabilities = self._probabilities(rows, scores)
        of_own_class, _ = vectors.apply(formula, vectors.take(probabilities, rows.own_class), 1.0)
        gradients, hessians = probabilities, vectors.empty(scores.size)
        vectors.apply(formula, probabilities, 0.0, out=(gradients, hessians))
        vectors.scatter(of_own_class, rows.own_class, gradients)
        return gradients, hessians

    def fitted_measure(self, measure: Measure, class_factors: np.ndarray | None) -> Measure:
        if class_factors is None or measure.scorer is not pointwise.mlogloss:
            return measure
        return replace(measure, scorer=partial(pointwise.mlogloss, class_factors=class_factors))

    def leaf_slope(self, leaves: LeafSums) -> Slope:
        """Each class is taken as a count, as in `forest_steps`. Its base score is its log share."""
        start = exp(leaves.base_score)
        unit_hessian = np.maximum(2 * start * (1 - start), losses.LEAST_HESSIAN)
        expected = leaves.hessian * start / unit_hessian
        return log_link_slope(leaves._replace(hessian=expected), power=1.0, label_share=0.0)

    def forest_steps(self, rows: TargetRows, line: Line) -> np.ndarray:
        """Fit each class as a count. The softmax of the logs of their shares gives those shares."""
        log_shares = rows.vectors.apply(safe_log, self._probabilities(rows, line.scores))

        def as_counts(rows: TargetRows, scores: Array) -> tuple[Array, Array]:
            return self.apply_by_output(rows, losses.poisson_derivatives, scores, 1.0)

        return search(as_counts, rows, line._replace(scores=log_shares))

    def steps(self, rows: TargetRows, line: Line) -> np.ndarray:
        """Without a direction, each group moves as if the other classes stood still."""
        if line.direction is not None:
            return super().steps(rows, line)
        odds = rows.vectors.apply(losses.log_odds, self._probabilities(rows, line.scores))

        def against_the_rest(rows: TargetRows, scores: Array) -> tuple[Array, Array]:
            return self.apply_by_output(rows, losses.logistic_derivatives, scores)

        return search(against_the_rest, rows, line._replace(scores=odds))
