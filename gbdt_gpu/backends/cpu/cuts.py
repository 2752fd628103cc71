"""Each feature's best threshold, by the rules in gbdt_gpu/backends/reference/impurity.py.

Most nodes of a deep tree have few rows. So a feature's bins that have any are first listed without
a branch, and only those are scored.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gbdt_gpu.backends.cpu.compiling import inline, jit, unsigned
from gbdt_gpu.backends.cpu.intrinsics import claim
from gbdt_gpu.backends.cpu.partition import MOST_BINS
from gbdt_gpu.backends.cpu.teams import Team, lead, this_call
from gbdt_gpu.backends.records import MISSING_BIN, NONE
from gbdt_gpu.formulas.impurity import Criterion

_TASKS_PER_THREAD = 8
# Sums of the bins so far, of the missing values, and of the whole node.
_LEFT, _MISSING, _TOTAL = range(3)


class Batch(NamedTuple):
    """The arguments of `Impurity.find_cuts`, and where the histograms are."""

    families: np.ndarray
    borders: np.ndarray
    places: np.ndarray
    apart: bool
    offsets: np.ndarray
    pool: np.ndarray
    homes: np.ndarray


class _Feature(NamedTuple):
    """One feature of one node. `cells` is the pool from that feature's first cell on."""

    cells: np.ndarray
    slots: np.ndarray
    counts: int
    of_classes: bool
    masses: np.ndarray
    bins: np.ndarray
    sums: np.ndarray


@inline
def _list_bins(feature: _Feature) -> int:
    """Fill `masses`, and count the present `bins` that have any."""
    masses, count = feature.masses, 0
    for bin_ in range(len(masses)):
        masses[bin_] = 0
    for slot in feature.slots:
        cells = feature.cells[slot : slot + 2 * len(masses)]
        for bin_ in range(len(masses)):
            masses[bin_] += cells[2 * bin_] * feature.of_classes + cells[2 * bin_ + 1]
    for bin_ in range(1, len(masses)):
        feature.bins[unsigned(count)] = bin_
        count += masses[unsigned(bin_)] != 0
    return count


@inline
def _add_bin(feature: _Feature, bin_: int, sums: np.ndarray) -> int:
    """Return the bin's rows, if they are counted."""
    for plane in range(len(feature.slots)):
        cell = unsigned(feature.slots[plane] + 2 * bin_)
        sums[2 * plane] += feature.cells[cell]
        sums[2 * plane + 1] += feature.cells[cell + unsigned(1)]
    return 0 if feature.counts == NONE else feature.cells[feature.counts + 2 * bin_]


@inline
def _score(term: Callable[..., Any], feature: _Feature, mix: tuple[int, ...], mass: int) -> float:
    """Of the side that is so many times each line of `sums`."""
    sums, score = feature.sums, 0.0
    for channel in range(2 * len(feature.slots) if feature.of_classes else 1):
        part = mix[_LEFT] * sums[_LEFT, channel] + mix[_MISSING] * sums[_MISSING, channel]
        part += mix[_TOTAL] * sums[_TOTAL, channel]
        if part:
            score += term(np.float64(part), np.float64(mass))
    return score


@inline
def _scan(
    term: Callable[..., Any], feature: _Feature, family: np.void, apart: bool, cut: np.void
) -> None:
    masses, bins, sums = feature.masses, feature.bins[: _list_bins(feature)], feature.sums
    for channel in range(2 * len(feature.slots)):
        sums[_LEFT, channel] = sums[_MISSING, channel] = sums[_TOTAL, channel] = 0
    missing, missing_rows = masses[MISSING_BIN], _add_bin(feature, MISSING_BIN, sums[_MISSING])
    total, total_rows = missing, _add_bin(feature, MISSING_BIN, sums[_TOTAL])
    for bin_ in bins:
        total += masses[bin_]
        total_rows += _add_bin(feature, bin_, sums[_TOTAL])
    alone = _score(term, feature, (0, 1, 0), missing)
    least_rows = 0 if feature.counts == NONE else family["min_rows"]
    best, present, present_rows, n_allowed = -np.inf, 0, 0, 0
    for index, bin_ in enumerate(bins):
        present += masses[bin_]
        present_rows += _add_bin(feature, bin_, sums[_LEFT])
        third, allowed = np.int64(apart and index < len(bins) - 1), False
        for side in range(1 + (missing > 0 and not apart)):
            left, left_rows = present + side * missing, present_rows + side * missing_rows
            right = total - left - third * missing
            right_rows = total_rows - left_rows - third * missing_rows
            if min(left, right) < family["min_hessian"] or min(left_rows, right_rows) < least_rows:
                continue
            score = _score(term, feature, (1, side, 0), left)
            score += _score(term, feature, (-1, -side - third, 1), right)
            score, allowed = score + third * alone, True
            if score > best:
                best, cut["left"], cut["missing"] = score, present, missing
                cut["bin"], cut["missing_left"] = bin_, side
                cut["next_bin"] = bins[index + 1] if index < len(bins) - 1 else 0
        n_allowed += allowed
    cut["score"], cut["n_candidates"] = best, n_allowed


@cache
def finder_for(criterion: Criterion) -> Any:
    term, of_classes = criterion.term, criterion.of_classes

    def find_cuts(team: Team, batch: Batch, counter: np.ndarray, cuts: np.ndarray) -> None:
        """`cuts` begins as zeros."""
        if lead(team, this_call()):
            return
        families, borders, places, apart, offsets, pool, homes = batch
        flat, n_nodes, most = pool.reshape(pool.size), len(cuts), np.diff(borders).max()
        masses, bins = np.empty(MOST_BINS, np.int64), np.empty(MOST_BINS, np.int64)
        slots, sums = np.empty(most, np.int64), np.empty((3, 2 * most), np.int64)
        n_blocks = min(len(places), 1 + _TASKS_PER_THREAD * team.size // n_nodes)
        while True:
            node, block = divmod(claim(counter), n_blocks)
            if node >= n_nodes:
                return
            own = families[borders[node] : borders[node + 1]]
            for plane in range(len(own)):
                slots[plane] = homes[own[plane].slot] * pool[0].size
            counts = NONE if own[0].count_slot == NONE else homes[own[0].count_slot] * pool[0].size
            for at in range(len(places) * block // n_blocks, len(places) * (block + 1) // n_blocks):
                first, stop = offsets[places[at]], offsets[places[at] + 1]
                cells, weights = flat[2 * first :], masses[: stop - first]
                feature = _Feature(
                    cells, slots[: len(own)], counts, of_classes, weights, bins, sums
                )
                _scan(term, feature, own[0], apart, cuts[node, at])

    return jit(find_cuts, criterion.name, allocates=True)
