"""Dividing rows into a held-out share or into folds: at random, by groups, or by time.

Groups, or else queries, always stay whole. Rows of one time stay together too. With both, a
group's time is that of its first row.
"""

import heapq

import numpy as np

from gbdt_gpu.backends.collective import ALONE, Collective
from gbdt_gpu.data.targets.exact_sums import count_strata
from gbdt_gpu.data.targets.shared_vectors import reaching_keys
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.formulas.random import Purpose, derive

_RUNS = 24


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


def _drawn_groups(
    share: float, groups: np.ndarray, seed: int, collective: Collective
) -> np.ndarray:
    distinct = collective.distinct(groups)
    marked = _drawn(share, np.zeros(len(distinct)), np.arange(len(distinct)), seed, ALONE)
    return marked[np.searchsorted(distinct, groups)]  # type: ignore[no-any-return]


def whole_groups(targets: Targets) -> np.ndarray | None:
    """For each row, what must not be divided: its group, or else its query."""
    return targets.queries if targets.groups is None else targets.groups


def _periods(targets: Targets, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's period, numbered in the order of time; and each period's rows, on all workers.

    A period is one time; or with groups, one group. Groups that begin together come at random.
    """
    times, groups, collective = targets.times, whole_groups(targets), targets.collective
    assert times is not None
    if groups is None:
        return count_strata(times, collective)
    codes, sizes = count_strata(groups, collective)
    first_times = np.full(len(sizes), np.inf)
    np.minimum.at(first_times, codes, times)
    order = _shuffled(-collective.max(-first_times), seed)
    return np.argsort(order)[codes], sizes[order]


def time_blocks(count: int, targets: Targets, seed: int) -> np.ndarray:
    """Each row's number among `count` runs of time, with about as many rows. Some may be empty."""
    periods, sizes = _periods(targets, seed)
    doubled_middles = 2 * np.cumsum(sizes) - sizes
    return (doubled_middles * count // (2 * targets.n_total))[periods]  # type: ignore[no-any-return]


def _latest(share: float, targets: Targets, seed: int) -> np.ndarray:
    periods, sizes = _periods(targets, seed)
    if len(sizes) < 2:
        return np.zeros(len(periods), bool)
    rows_after = targets.n_total - np.cumsum(sizes[:-1])
    return periods > np.abs(rows_after - share * targets.n_total).argmin()  # type: ignore[no-any-return]


def sampled(share: float, strata: np.ndarray, targets: Targets, seed: int) -> np.ndarray:
    """Mark that share of each stratum, or of the queries. No stratum is marked whole."""
    if targets.queries is None:
        return _drawn(share, strata, targets.numbers(), seed, targets.collective)
    return _drawn_groups(share, targets.queries, seed, targets.collective)


def held_out(share: float, strata: np.ndarray, targets: Targets, seed: int) -> np.ndarray:
    """Mark that share of the rows: the latest, or those of some groups, or else a sample."""
    if targets.times is not None:
        return _latest(share, targets, seed)
    if targets.groups is not None:
        return _drawn_groups(share, targets.groups, seed, targets.collective)
    return sampled(share, strata, targets, seed)


def in_runs(strata: np.ndarray, turn: int) -> np.ndarray:
    """Mark every eighth run of each stratum's rows, as they lie. Turn 0 has the last run."""
    _, codes, sizes = np.unique(strata, return_inverse=True, return_counts=True)
    ranks = np.empty(len(codes), np.int64)
    ranks[np.argsort(codes, kind="stable")] = np.arange(len(codes)) - (
        sizes.cumsum() - sizes
    ).repeat(sizes)
    runs = ranks * _RUNS // sizes[codes]
    return (runs + 1 + 3 * turn) % 8 == 0  # type: ignore[no-any-return]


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
