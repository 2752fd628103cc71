"""Objectives for two classes and for many."""

import numpy as np

from gbdt_gpu.data.exact import exact_mean, exact_sums
from gbdt_gpu.data.targets import refuse_first
from gbdt_gpu.formulas.elementary import log
from gbdt_gpu.formulas.losses import LOGISTIC, SOFTMAX
from gbdt_gpu.objectives.base import Objective
from gbdt_gpu.params import MAX_CLASSES

# The share given to a class with no rows, whose best score would be minus infinity.
_LEAST_SHARE = 1e-15


class Logistic(Objective):
    loss = LOGISTIC
    aliases = ("binary:logistic", "reg:logistic", "binary")
    classifies = True

    def check_labels(self, labels: np.ndarray, num_class: int | None) -> None:
        super().check_labels(labels, num_class)
        rule = "objective 'logistic' needs labels from 0 to 1"
        refuse_first((labels < 0) | (labels > 1), labels, rule)

    def base_scores(
        self, labels: np.ndarray, weights: np.ndarray | None, num_class: int | None
    ) -> np.ndarray:
        share = exact_mean(labels, weights)
        return log(np.array([max(share, _LEAST_SHARE) / max(1 - share, _LEAST_SHARE)]))


class Softmax(Objective):
    loss = SOFTMAX
    aliases = ("multi:softprob", "multi:softmax", "multiclass")
    classifies = True

    def check_labels(self, labels: np.ndarray, num_class: int | None) -> None:
        limit = num_class or MAX_CLASSES
        bad = (labels < 0) | (labels >= limit) | (labels != np.floor(labels))
        refuse_first(bad, labels, f"objective 'softmax' needs whole labels from 0 to {limit - 1}")

    def base_scores(
        self, labels: np.ndarray, weights: np.ndarray | None, num_class: int | None
    ) -> np.ndarray:
        n_outputs = num_class or max(2, int(labels.max()) + 1)
        weights = np.ones(len(labels)) if weights is None else weights
        masses = exact_sums(weights, labels.astype(np.intp), n_outputs)
        total = sum(masses)
        return log(np.array([max(float(mass / total), _LEAST_SHARE) for mass in masses]))
