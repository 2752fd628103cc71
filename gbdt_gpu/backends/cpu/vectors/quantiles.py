"""Weighted quantiles: lay each group's values together, and select among them."""

import numpy as np

from gbdt_gpu.backends.cpu.runtime.compiling import allocating, inline, jit, unsigned
from gbdt_gpu.backends.cpu.runtime.parallel import SharedCall, dispatch, this_call, worker_runs
from gbdt_gpu.formulas.random import draw

_PARTS = 4


@allocating
def gather_groups(
    values: np.ndarray,
    weights: np.ndarray | None,
    groups: np.ndarray,
    borders: np.ndarray,
    out: np.ndarray,
) -> None:
    """A counting sort by group, into `out[0]` and for weights `out[1]`.

    Neighbours are often of one group, and would wait for each other at its counter. So the values
    are cut into parts with counters of their own, which take turns.
    """
    n_groups, length = len(borders) - 1, -(-len(groups) // _PARTS)
    next_free = np.zeros((_PARTS, n_groups), np.int64)
    for step in range(length):
        for part in range(_PARTS):
            i = unsigned(part * length + step)
            if i < unsigned(len(groups)):
                next_free[part, unsigned(np.int64(groups[i]))] += 1
    total = 0
    for group in range(n_groups):
        for part in range(_PARTS):
            next_free[part, group], total = total, total + next_free[part, group]
        borders[group + 1] = total
    for step in range(length):
        for part in range(_PARTS):
            i = unsigned(part * length + step)
            if i < unsigned(len(groups)):
                member_of = unsigned(np.int64(groups[i]))
                position = unsigned(next_free[part, member_of])
                next_free[part, member_of] += 1
                out[0, position] = values[i]
                if weights is not None:
                    out[1, position] = weights[i]


@inline
def _divide(values: np.ndarray, weights: np.ndarray, limit: float) -> tuple[int, float]:
    """Bring the values below `limit` to the front, without a branch; give their number and weight.

    Empty `weights` stand for all ones.
    """
    count, front_weight = 0, 0.0
    for i in range(len(values)):
        value, front = values[i], unsigned(count)
        values[i], values[front] = values[front], value
        if len(weights):
            weight = weights[i]
            weights[i], weights[front] = weights[front], weight
            front_weight += weight * (value < limit)
        count += value < limit
    return count, front_weight if len(weights) else float(count)


@inline
def _select(values: np.ndarray, weights: np.ndarray, quantile: float) -> float:
    """A weighted quantile by quickselect, which reorders its arguments. It is 0 without weight."""
    total = weights.sum() if len(weights) else float(len(values))
    low, high, below, attempt = 0, len(values), 0.0, 0
    while total > 0 and high - low > 1:
        attempt += 1
        pivot = values[low + np.int64(draw(unsigned(0), unsigned(attempt)) % unsigned(high - low))]
        count, front_weight = _divide(values[low:high], weights[low:high], pivot)
        if count == 0:  # the pivot is the least, so set apart all that equal it
            if pivot == np.inf:
                break
            above_pivot = np.nextafter(pivot, np.inf)
            count, front_weight = _divide(values[low:high], weights[low:high], above_pivot)
            if count == 0 or (below + front_weight) / total >= quantile:
                return float(pivot)
        if (below + front_weight) / total >= quantile:
            high = low + count
        else:
            low, below = low + count, below + front_weight
    return float(values[low]) if total > 0 else 0.0


@jit
def select_groups(
    call: SharedCall,
    values: np.ndarray,
    weights: np.ndarray,
    borders: np.ndarray,
    quantile: float,
    out: np.ndarray,
) -> None:
    if dispatch(call, this_call()):
        return
    for group in worker_runs(call, borders):
        begin, end = borders[group], borders[group + 1]
        out[group] = _select(values[begin:end], weights[begin:end], quantile) + 0.0
