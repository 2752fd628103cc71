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
    needed: np.ndarray,
    collective: Collective,
) -> np.ndarray:
    """For each group, the least of its uint64 keys up to which its whole weights reach `needed`."""
    found, every = np.zeros(len(needed), np.uint64), np.arange(len(needed))
    for shift in range(64 - _BITS, -1, -_BITS):
        digits = (keys >> np.uint64(shift)).astype(np.uint8)
        own = np.bincount(groups * _DIGITS + digits, weights, len(needed) * _DIGITS)
        counts = collective.sum(own.astype(np.int64)).reshape(-1, _DIGITS)
        through = np.cumsum(counts, axis=1)
        digit = (through >= needed[:, None]).argmax(axis=1)
        needed = needed - (through - counts)[every, digit]
        found |= digit.astype(np.uint64) << np.uint64(shift)
        left = np.flatnonzero(digits == digit[groups])
        keys, groups, weights = keys[left], groups[left], None if weights is None else weights[left]
    return found


def quantiles(
    values: np.ndarray,
    weights: np.ndarray | None,
    groups: np.ndarray,
    n_groups: int,
    level: float,
    collective: Collective,
) -> np.ndarray:
    """As `Vectors.quantiles`."""
    totals = collective.sum(np.bincount(groups, weights, n_groups).astype(np.int64))
    # The rule has a rounded division, so the least weight that meets it may be a neighbour.
    trials = np.maximum(np.ceil(level * totals).astype(np.int64) + np.arange(-2, 3)[:, None], 1)
    needed = trials[(trials / np.maximum(totals, 1) >= level).argmax(axis=0), np.arange(n_groups)]
    bits = values.view(np.uint64)
    keys = reaching_keys(
        np.where(bits & _SIGN, ~bits, bits | _SIGN), weights, groups, needed, collective
    )
    found = np.where(keys & _SIGN, keys ^ _SIGN, ~keys).view(np.float64)
    return np.where(totals > 0, found, 0) + 0.0
