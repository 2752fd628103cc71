"""Dividing rows at random, into a held-out share or into folds."""

import heapq

import numpy as np

from gbdt_gpu.backends.layout import borders
from gbdt_gpu.formulas.random import Purpose, derive


def _shuffled(strata: np.ndarray, seed: int) -> np.ndarray:
    """Stratum by stratum, each in a random order."""
    return np.lexsort((derive(seed, Purpose.FOLDS, np.arange(len(strata))), strata))


def _dense(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.unique(numbers, return_inverse=True, return_counts=True)[1:]


def held_out(share: float, strata: np.ndarray, groups: np.ndarray | None, seed: int) -> np.ndarray:
    """Marks that share of each stratum, or of the groups. Each stratum keeps some of its own."""
    if groups is not None:
        codes, sizes = _dense(groups)
        return held_out(share, np.zeros(len(sizes)), None, seed)[codes]  # type: ignore[no-any-return]
    codes, sizes = _dense(strata)
    counts = np.minimum(np.rint(share * sizes), sizes - 1)
    if not counts.any() and sizes.max() > 1:
        counts[sizes.argmax()] = 1
    order, marked = _shuffled(codes, seed), np.zeros(len(codes), bool)
    marked[order] = np.arange(len(codes)) < (borders(sizes)[:-1] + counts).repeat(sizes)
    return marked


def fold_numbers(
    count: int, strata: np.ndarray, groups: np.ndarray | None, seed: int
) -> np.ndarray:
    """Each stratum is dealt out in turn. Groups go, largest first, to the smallest fold so far."""
    if groups is None:
        folds = np.empty(len(strata), np.int64)
        folds[_shuffled(strata, seed)] = np.arange(len(strata)) % count
        return folds
    codes, sizes = _dense(groups)
    folds, loads = np.empty(len(sizes), np.int64), [(0, fold) for fold in range(count)]
    for group in _shuffled(-sizes, seed).tolist():
        load, folds[group] = loads[0]
        heapq.heapreplace(loads, (load + int(sizes[group]), loads[0][1]))
    return folds[codes]
