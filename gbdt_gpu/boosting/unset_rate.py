"""The learning rate of a fit that is given only its rounds. docs/defaults.md gives the reasons.

How closely a model fits its labels depends on its rounds * learning rate, here called the product.
The product is chosen for the table, so more rounds mean smaller steps, and not more overfitting.
"""

import math

import numpy as np

from gbdt_gpu.boosting.defaults import EARLY_STOPPING_FACTOR, HIGHEST_RATE
from gbdt_gpu.data.binning.sample import sample_rows
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.metrics import Kind
from gbdt_gpu.objectives import Objective
from gbdt_gpu.params import Params

_LEAST_PRODUCT, _GREATEST_PRODUCT_FOR_LABELS = 10.0, 30
_LOWEST_RATE_WHEN_STOPPING = 0.05
# Added to the product, so that errors fall to e**-3 of the finest difference between labels.
_SAFETY_MARGIN = 3
_SAMPLED_LABELS = 10_000
_PERCENTILES = np.array([1, *range(5, 100, 5), 99])
_LN2 = 0.7


def _product_for_rows(params: Params, n_rows: int) -> float:
    """The more rows a leaf has, the later it overfits."""
    n_leaves = params.max_leaves or n_rows
    if params.max_depth > 0:
        n_leaves = min(n_leaves, 2 ** min(params.max_depth, 31))
    return max(_LEAST_PRODUCT, math.sqrt(n_rows / n_leaves))


def _product_for_labels(labels: np.ndarray) -> float:
    """The product that takes an error from the labels' range down to their finest difference.

    Each unit of it divides an error by e. It exceeds _LEAST_PRODUCT only if groups of labels lie
    far apart.
    """
    percentiles = np.sort(labels)[len(labels) * _PERCENTILES // 100] / 2
    gaps = np.diff(np.append(min(percentiles[0], 0), percentiles))
    if not (percentiles[-1] > percentiles[0] and gaps.any()):
        return 0.0
    halvings = math.frexp(percentiles[-1] - percentiles[0])[1] - math.frexp(gaps[gaps > 0].min())[1]
    return min(_LN2 * halvings + _SAFETY_MARGIN, _GREATEST_PRODUCT_FOR_LABELS)


def _sampled_labels(targets: Targets) -> np.ndarray:
    """A sample of each column of labels. Every worker gets the same, though in its own order."""
    rows = sample_rows(targets.n_total, seed=0, size=_SAMPLED_LABELS)
    if targets.shard and not isinstance(rows, slice):
        rows = targets.shard.local_rows(rows)
    return np.concatenate(targets.collective.gather(targets.labels[:, rows]), axis=1)


def unset_rate(objective: Objective, params: Params, targets: Targets) -> float:
    """The learning rate for `params` in which all else is settled."""
    product = _product_for_rows(params, targets.n_total)
    if objective.kind in (Kind.VALUES, Kind.QUANTILES) and not objective.is_linked:
        for labels in _sampled_labels(targets):
            product = max(product, _product_for_labels(labels))
    if objective.kind is Kind.CLASSES:
        product *= 2  # softmax's hessian halves each step
    rate = product * params.n_fits / max(params.n_estimators, 1)
    if params.early_stopping_rounds:
        rate = max(rate * EARLY_STOPPING_FACTOR, _LOWEST_RATE_WHEN_STOPPING)
    return min(float(f"{rate:.2g}"), HIGHEST_RATE)
