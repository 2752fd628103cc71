"""Weighted quantiles: lay each group's values together, and select among them."""

import numpy as np

from gbdt_gpu.backends.cpu.runtime.compiling import allocating, inline, jit, unsigned
from gbdt_gpu.backends.cpu.runtime.parallel import Team, lead, runs_of, this_call
from gbdt_gpu.formulas.random import draw


@allocating
def gather_groups(
    values: np.ndarray,
    weights: np.ndarray | None,
    groups: np.ndarray,
    borders: np.ndarray,
    out: np.ndarray,
) -> None:
    """`out` is shaped (2, rows), for values and weights. `borders` begin as zeros."""
    for i in range(len(groups)):
        borders[unsigned(np.int64(groups[i]) + 1)] += 1
    for group in range(1, len(borders)):
        borders[group] += borders[group - 1]
    following = borders.copy()
    for i in range(len(groups)):
        own = unsigned(np.int64(groups[i]))
        at = unsigned(following[own])
        following[own] += 1
        out[0, at] = values[i]
        if weights is not None:
            out[1, at] = weights[i]


@inline
def _divide(values: np.ndarray, weights: np.ndarray, limit: float) -> tuple[int, float]:
    """Bring the values below `limit` to the front, without a branch; give their number and weight.

    Empty `weights` stand for all ones.
    """
    count, mass = 0, 0.0
    for i in range(len(values)):
        value, front = values[i], unsigned(count)
        values[i], values[front] = values[front], value
        if len(weights):
            weight = weights[i]
            weights[i], weights[front] = weights[front], weight
            mass += weight * (value < limit)
        count += value < limit
    return count, mass if len(weights) else float(count)


@inline
def _select(values: np.ndarray, weights: np.ndarray, level: float) -> float:
    total = weights.sum() if len(weights) else float(len(values))
    low, high, below, turn = 0, len(values), 0.0, 0
    while total > 0 and high - low > 1:
        turn += 1
        pivot = values[low + np.int64(draw(unsigned(0), unsigned(turn)) % unsigned(high - low))]
        count, mass = _divide(values[low:high], weights[low:high], pivot)
        if count == 0:  # the pivot is the least, so set apart all that equal it
            if pivot == np.inf:
                break
            count, mass = _divide(values[low:high], weights[low:high], np.nextafter(pivot, np.inf))
            if count == 0 or (below + mass) / total >= level:
                return float(pivot)
        if (below + mass) / total >= level:
            high = low + count
        else:
            low, below = low + count, below + mass
    return float(values[low]) if total > 0 else 0.0


@jit
def select_groups(
    team: Team,
    values: np.ndarray,
    weights: np.ndarray,
    borders: np.ndarray,
    level: float,
    out: np.ndarray,
) -> None:
    if lead(team, this_call()):
        return
    for group in runs_of(team, borders):
        begin, end = borders[group], borders[group + 1]
        out[group] = _select(values[begin:end], weights[begin:end], level) + 0.0
