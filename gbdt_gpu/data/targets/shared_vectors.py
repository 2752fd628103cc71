"""Reductions over the rows of all workers. Quantiles are found digit by digit from counts."""

from typing import Any

import numpy as np

from gbdt_gpu.backends.collective import Collective
from gbdt_gpu.backends.reference.vectors import ReferenceVectors
from gbdt_gpu.backends.vectors import Array, Runs, Vectors, from_limbs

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


class _NoRows(ReferenceVectors):
    """For a worker that has none of a set's rows, and still takes part in its sums."""

    def largest(self, values: np.ndarray) -> float:
        return 0.0

    def ties(self, keys: np.ndarray, runs: Runs | None = None) -> tuple[np.ndarray, np.ndarray]:
        return keys, keys


class SharedVectors:
    """Wraps one worker's `Vectors`. All operations but these reductions are passed on."""

    def __init__(self, local: Vectors, collective: Collective, n_rows: int) -> None:
        self._local, self._collective = local if n_rows else _NoRows(), collective

    def __getattr__(self, name: str) -> Any:
        return getattr(self._local, name)

    def largest(self, values: Array) -> float:
        return float(self._collective.max(self._local.largest(values)))

    def totals(self, values: Array, groups: Array | None = None, n_groups: int = 1) -> np.ndarray:
        largest = self.largest(values)
        limbs = self._local.limbs(values, groups, n_groups, largest)
        return from_limbs(self._collective.sum(limbs), largest)

    def largest_by_output(self, values: Array, weights: Array | None, n_outputs: int) -> np.ndarray:
        return self._collective.max(self._local.largest_by_output(values, weights, n_outputs))  # type: ignore[no-any-return]

    def leaf_sums(
        self, values: Array, weights: Array | None, leaves: Array, n_leaves: int, scales: np.ndarray
    ) -> np.ndarray:
        sums = self._local.leaf_sums(values, weights, leaves, n_leaves, scales)
        return self._collective.sum(sums)  # type: ignore[no-any-return]

    def quantiles(
        self, values: Array, weights: Array | None, groups: Array, n_groups: int, quantile: float
    ) -> np.ndarray:
        get, collective = self._local.get, self._collective
        weights, groups = None if weights is None else get(weights), get(groups).astype(np.int64)
        totals = collective.sum(np.bincount(groups, weights, n_groups).astype(np.int64))
        # The rule has a rounded division, so the least weight that meets it may be a neighbour.
        estimates = np.ceil(quantile * totals).astype(np.int64)
        trials = np.maximum(estimates + np.arange(-2, 3)[:, None], 1)
        first_enough = (trials / np.maximum(totals, 1) >= quantile).argmax(axis=0)
        goals = trials[first_enough, np.arange(n_groups)]
        bits = get(values).view(np.uint64)
        keys = np.where(bits & _SIGN, ~bits, bits | _SIGN)  # in the order of the floats
        keys = reaching_keys(keys, weights, groups, goals, collective)
        chosen = np.where(keys & _SIGN, keys ^ _SIGN, ~keys).view(np.float64)
        return np.where(totals > 0, chosen, 0) + 0.0
