"""Order statistics over all workers' rows, found digit by digit from counts."""

import numpy as np

from gbdt_gpu.backends.collective import Collective

_BITS = 8
_DIGITS = 1 << _BITS
_SIGN = np.uint64(1 << 63)


def reaching_keys(
    keys: np.ndarray,
    weights: np.ndarray | None,
    groups: np.ndarray,
    goals: np.ndarray,
    collective: Collective,
) -> np.ndarray:
    """For each group, the least uint64 key up to which its whole weights reach its goal."""
    prefixes = np.zeros(len(goals), np.uint64)
    for shift in range(64 - _BITS, -1, -_BITS):
        digits = (keys >> np.uint64(shift)).astype(np.uint8)
        local_counts = np.bincount(groups * _DIGITS + digits, weights, len(goals) * _DIGITS)
        counts = collective.sum(local_counts.astype(np.int64)).reshape(-1, _DIGITS)
        through = np.cumsum(counts, axis=1)
        digit = (through >= goals[:, None]).argmax(axis=1)
        goals = goals - (through - counts)[np.arange(len(goals)), digit]
        prefixes |= digit.astype(np.uint64) << np.uint64(shift)
        left = np.flatnonzero(digits == digit[groups])
        keys, groups, weights = keys[left], groups[left], None if weights is None else weights[left]
    return prefixes


def quantiles(
    values: np.ndarray,
    weights: np.ndarray | None,
    groups: np.ndarray,
    n_groups: int,
    quantile: float,
    collective: Collective,
) -> np.ndarray:
    """As `Vectors.quantiles`."""
    totals = collective.sum(np.bincount(groups, weights, n_groups).astype(np.int64))
    # The rule has a rounded division, so the least weight that meets it may be a neighbour.
    trials = np.maximum(np.ceil(quantile * totals).astype(np.int64) + np.arange(-2, 3)[:, None], 1)
    first_enough = (trials / np.maximum(totals, 1) >= quantile).argmax(axis=0)
    goals = trials[first_enough, np.arange(n_groups)]
    bits = values.view(np.uint64)
    keys = np.where(bits & _SIGN, ~bits, bits | _SIGN)  # in the order of the floats
    keys = reaching_keys(keys, weights, groups, goals, collective)
    chosen = np.where(keys & _SIGN, keys ^ _SIGN, ~keys).view(np.float64)
    return np.where(totals > 0, chosen, 0) + 0.0
