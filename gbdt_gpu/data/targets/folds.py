"""Dividing rows at random, into a held-out share or into folds."""

import heapq

import numpy as np

from gbdt_gpu.backends.collective import ALONE, Collective
from gbdt_gpu.data.targets.exact_sums import count_strata
from gbdt_gpu.data.targets.shared_vectors import reaching_keys
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.formulas.random import Purpose, derive


def _shuffled(strata: np.ndarray, seed: int) -> np.ndarray:
    """Stratum by stratum, each in a random order."""
    return np.lexsort((derive(seed, Purpose.FOLDS, np.arange(len(strata))), strata))


def _drawn(
    share: float, strata: np.ndarray, numbers: np.ndarray, seed: int, collective: Collective
) -> np.ndarray:
    codes, sizes = count_strata(strata, collective)
    counts = np.minimum(np.rint(share * sizes), sizes - 1).astype(np.int64)
    if not counts.any() and sizes.max() > 1:
        counts[sizes.argmax()] = 1
    keys = derive(seed, Purpose.FOLDS, numbers)  # no two are equal
    last = reaching_keys(keys, None, codes, counts, collective)
    return (counts > 0)[codes] & (keys <= last[codes])  # type: ignore[no-any-return]


def held_out(share: float, strata: np.ndarray, targets: Targets, seed: int) -> np.ndarray:
    """Mark that share of each stratum, or of the queries. No stratum is held out whole."""
    if targets.queries is None:
        return _drawn(share, strata, targets.numbers(), seed, targets.collective)
    queries = targets.collective.distinct(targets.queries)
    marked = _drawn(share, np.zeros(len(queries)), np.arange(len(queries)), seed, ALONE)
    return marked[np.searchsorted(queries, targets.queries)]  # type: ignore[no-any-return]


def fold_numbers(
    count: int, strata: np.ndarray, groups: np.ndarray | None, seed: int
) -> np.ndarray:
    """Each stratum is dealt out in turn. Groups go, largest first, to the smallest fold so far."""
    if groups is None:
        folds = np.empty(len(strata), np.int64)
        folds[_shuffled(strata, seed)] = np.arange(len(strata)) % count
        return folds
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    folds = np.empty(len(sizes), np.int64)
    loads = [(0, fold) for fold in range(count)]
    for group in _shuffled(-sizes, seed).tolist():
        load, folds[group] = loads[0]
        heapq.heapreplace(loads, (load + int(sizes[group]), loads[0][1]))
    return folds[codes]
