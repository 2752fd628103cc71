"""The one column of gradients on which a tree with vector leaves searches for its splits.

It is each row's gradients, added up with a random factor for each output. With random signs for
factors, a split's expected gain on it is the sum of its gains in the outputs. But the features can
tell only some contrasts of the outputs, and the rest is noise. Earlier leaves show which, so the
factors are mostly a random mix of those. Sums have a written order, and so the same bits anywhere.
"""

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.backends.vectors import lines
from gbdt_gpu.boosting.growing import Task, check_finite
from gbdt_gpu.formulas.arithmetic import weighted_size
from gbdt_gpu.formulas.random import derive

# Earlier leaves are added up in so many sums. Beside a mix of those, plain signs count this much,
# so that an output of which little has been learned still has a say.
_N_SUMS, _SHARE_OF_SIGNS = 256, 0.3
# An output whose gradients are below this share of the largest has nothing to learn.
_NEGLIGIBLE = 2.0**-200


def _emphasis_for(task: Task) -> np.ndarray:
    """Factors that bring targets' gradients to one scale, or the largest would decide alone."""
    objective, rows, vectors = task.objective, task.rows, task.rows.vectors
    if objective.classifies:
        return np.ones(objective.n_outputs)
    start = vectors.put(rows.targets.start(task.base_scores))
    gradients = lines(objective.split_derivatives(rows, start)[0], objective.n_outputs)
    sizes = np.concatenate(
        [vectors.totals(vectors.apply(weighted_size, line, rows.weights)) for line in gradients]
    )
    check_finite(sizes, "gradients", index=0)
    has_say = sizes > _NEGLIGIBLE * sizes.max()
    return np.divide(sizes.max(), sizes, out=np.ones(len(sizes)), where=has_say)  # type: ignore[no-any-return]


def _signs(key: np.uint64, count: int) -> np.ndarray:
    return np.where(derive(key, np.arange(count)) >> 63, -1.0, 1.0)


def _mean(values: np.ndarray) -> float:
    return float(np.cumsum(values)[-1] / len(values))


class Sketch:
    """A round has a `key` for its random numbers."""

    def __init__(self, task: Task) -> None:
        self._emphasis, self._are_classes = _emphasis_for(task), task.objective.loss.softmax
        self._sums = np.zeros((_N_SUMS, task.objective.n_outputs))

    @np.errstate(over="ignore", invalid="ignore")
    def learn(self, key: np.uint64, tree: np.ndarray, leaf_vectors: np.ndarray) -> None:
        """A leaf counts by the root of its rows, as in the covariance of what it adds."""
        n_rows = tree["rows"][tree["left"] == NONE]
        factors = _signs(derive(key, 0), len(n_rows)) * np.sqrt(n_rows)
        drawn = derive(key, 1, np.arange(len(n_rows))) % _N_SUMS
        np.add.at(self._sums, drawn, leaf_vectors * factors[:, None])

    @np.errstate(over="ignore", invalid="ignore")
    def factors(self, key: np.uint64) -> np.ndarray:
        """One for each output. Before their emphasis, their mean square is about 1."""
        terms = self._sums * _signs(derive(key, 2), _N_SUMS)[:, None]
        mix = np.cumsum(terms, axis=0)[-1] * self._emphasis
        signs = _signs(derive(key, 3), len(mix))
        if self._are_classes:  # a row's gradients add up to 0, so equal factors would cancel
            signs[-1] = -signs[0]
            mix -= _mean(mix)
        if not 0 < (largest := np.abs(mix).max()) < np.inf:
            return signs * self._emphasis  # type: ignore[no-any-return]
        mix /= largest
        return (mix / np.sqrt(_mean(mix * mix)) + _SHARE_OF_SIGNS * signs) * self._emphasis  # type: ignore[no-any-return]
