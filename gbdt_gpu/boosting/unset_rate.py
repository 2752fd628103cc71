"""The learning rate of a fit that is given its rounds alone. docs/defaults.md gives the reasons.

How far a model goes towards its labels is its rounds times its rate. That product follows from the
table, so more rounds mean smaller steps, and not more overfitting.
"""

import math

import numpy as np

from gbdt_gpu.data.binning.sample import sample_rows
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.metrics import Kind
from gbdt_gpu.objectives import Objective
from gbdt_gpu.params import Params

_FASTEST_RATE, _LEAST_PRODUCT = 0.3, 10.0
# Early stopping ends the fit where it should, so it may be given more than it needs.
_ROOM_TO_STOP, _SLOWEST_WHEN_STOPPING = 3, 0.05
# So that groups of labels arrive within e**-3 of the least difference that matters.
_LAST_STRETCH, _LONGEST_DESCENT = 3, 30
_SAMPLED_LABELS = 10_000
_PERCENTILES = np.array([1, *range(5, 100, 5), 99])
_LN2 = 0.7


def _product_for_rows(params: Params, n_rows: int) -> float:
    """The more rows a leaf has, the later it overfits."""
    n_leaves = params.max_leaves or n_rows
    if params.max_depth > 0:
        n_leaves = min(n_leaves, 2 ** min(params.max_depth, 31))
    return max(_LEAST_PRODUCT, math.sqrt(n_rows / n_leaves))


def _descent(labels: np.ndarray) -> float:
    """The product that takes an error from the labels' range down to their finest difference.

    Each unit of it divides an error by e. It passes _LEAST_PRODUCT only for groups far apart.
    """
    marks = np.sort(labels)[len(labels) * _PERCENTILES // 100] / 2
    gaps = np.diff(np.append(min(marks[0], 0), marks))
    if not (marks[-1] > marks[0] and gaps.any()):
        return 0.0
    halvings = math.frexp(marks[-1] - marks[0])[1] - math.frexp(gaps[gaps > 0].min())[1]
    return min(_LN2 * halvings + _LAST_STRETCH, _LONGEST_DESCENT)


def _sampled_labels(targets: Targets) -> np.ndarray:
    """The same on every worker, but for their order."""
    rows = sample_rows(targets.n_total, seed=0, size=_SAMPLED_LABELS)
    if targets.shard and not isinstance(rows, slice):
        rows = targets.shard.own(rows)
    return np.concatenate(targets.collective.gather(targets.labels[:, rows]), axis=1)


def unset_rate(objective: Objective, params: Params, targets: Targets) -> float:
    """For `params` that are settled but for the rate."""
    product = _product_for_rows(params, targets.n_total)
    if objective.kind in (Kind.VALUES, Kind.QUANTILES) and not objective.is_linked:
        product = max(product, *map(_descent, _sampled_labels(targets)))
    if objective.kind is Kind.CLASSES:
        product *= 2  # softmax's hessian halves each step
    rate = product / max(params.n_estimators, 1)
    if params.early_stopping_rounds:
        rate = max(rate * _ROOM_TO_STOP, _SLOWEST_WHEN_STOPPING)
    return min(float(f"{rate:.2g}"), _FASTEST_RATE)
