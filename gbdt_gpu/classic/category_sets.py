"""The best set of a feature's categories. Such features have few bins, so the host searches them.

Missing values count as one more category. For two classes and for regression, the best set is a run
of the categories in the order of their means (Breiman et al., 1984). For more classes, every set is
tried if the node has few categories, and otherwise the runs in the order of each class's share.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gbdt_gpu.backends.records import MAX_SET_CATEGORIES, MISSING_BIN, NONE, SET_WORDS
from gbdt_gpu.classic.nodes import Batch
from gbdt_gpu.formulas.impurity import Criterion
from gbdt_gpu.growth.compiling import Step, helper

_FEW_CATEGORIES = 12
CATEGORY_SET = np.dtype([("score", "f8"), ("categories", "u4", (SET_WORDS,))])
# The rows of `_Scratch.sums`; and where the weight and the row count lie, after the channels.
_SIDE, _TOTAL = range(2)
_WEIGHT, _ROWS = -2, -1


class _Scratch(NamedTuple):
    """One feature of one node: the `bins` that have rows, and a row of `bin_sums` for each."""

    bin_sums: np.ndarray
    bins: np.ndarray
    sums: np.ndarray
    order: np.ndarray
    keys: np.ndarray


@helper
def _fill(scratch: _Scratch, histograms: np.ndarray, counts: np.ndarray, of_classes: bool) -> int:
    """Copy in the bins that have rows, add up their total, and return their number."""
    bin_sums, total, count = scratch.bin_sums, scratch.sums[_TOTAL], 0
    for channel in range(len(total)):
        total[channel] = 0
    for bin_ in range(histograms.shape[1]):
        sums = bin_sums[count]
        sums[_WEIGHT], sums[_ROWS] = 0, counts[0, bin_, 0] if len(counts) else 0
        for channel in range(len(histograms)):
            sums[2 * channel] = histograms[channel, bin_, 0]
            sums[2 * channel + 1] = histograms[channel, bin_, 1]
            sums[_WEIGHT] += sums[2 * channel] * of_classes + sums[2 * channel + 1]
        if sums[_WEIGHT]:
            scratch.bins[count], count = bin_, count + 1
            _add(total, sums, 1, 2 * len(histograms))
    return count


@helper
def _add(sums: np.ndarray, addend: np.ndarray, times: int, n_channels: int) -> None:
    for channel in range(_WEIGHT, n_channels):
        sums[channel] += times * addend[channel]


@helper
def _score(term: Callable[..., Any], scratch: _Scratch, n_parts: int, request: np.void) -> float:
    """The score of the split between the side so far and the rest; -inf if it is not allowed."""
    side, total = scratch.sums[_SIDE], scratch.sums[_TOTAL]
    left, right = side[_WEIGHT], total[_WEIGHT] - side[_WEIGHT]
    too_few = min(side[_ROWS], total[_ROWS] - side[_ROWS]) < request["min_rows"]
    if min(left, right) < request["min_hessian"] or (too_few and request["count_slot"] != NONE):
        return -np.inf
    one = other = 0.0
    for channel in range(n_parts):
        one += term(np.float64(side[channel]), np.float64(left))
        other += term(np.float64(total[channel] - side[channel]), np.float64(right))
    return one + other


@helper
def _sort(scratch: _Scratch, count: int, channel: int) -> None:
    """Order the bins by one channel's share of their weight, with a stable insertion sort."""
    for index in range(count):
        key, position = scratch.bin_sums[index, channel] / scratch.bin_sums[index, _WEIGHT], index
        while position and scratch.keys[position - 1] > key:
            scratch.keys[position] = scratch.keys[position - 1]
            scratch.order[position] = scratch.order[position - 1]
            position -= 1
        scratch.keys[position], scratch.order[position] = key, index


@helper
def _keep(scratch: _Scratch, count: int, size: int, score: float, best: np.void) -> None:
    """Record the first `size` bins of `order` as one side. The missing values' side goes right.

    Categories that the node lacks go with the missing values, which go with the heavier side if it
    lacks them too.
    """
    weight, has_missing = 0, False
    for index in scratch.order[:size]:
        weight += scratch.bin_sums[index, _WEIGHT]
        has_missing |= scratch.bins[index] == MISSING_BIN
    if scratch.bins[0] != MISSING_BIN:
        has_missing = 2 * weight > scratch.sums[_TOTAL, _WEIGHT]
    best["score"], words = score, best["categories"]
    for word in range(SET_WORDS):
        words[word] = 0
    for index in scratch.order[size:count] if has_missing else scratch.order[:size]:
        words[scratch.bins[index] >> 5] |= np.uint32(1 << (scratch.bins[index] & 31))


@helper
def _try_runs(
    term: Callable[..., Any],
    scratch: _Scratch,
    count: int,
    n_parts: int,
    request: np.void,
    best: np.void,
) -> None:
    """Try each run of bins from the start of `order`."""
    top, size = best["score"], 0
    _add(scratch.sums[_SIDE], scratch.sums[_SIDE], -1, n_parts)
    for index in range(count - 1):
        _add(scratch.sums[_SIDE], scratch.bin_sums[scratch.order[index]], 1, n_parts)
        score = _score(term, scratch, n_parts, request)
        if score > top:
            top, size = score, index + 1
    if size:
        _keep(scratch, count, size, top, best)


@helper
def _try_all(
    term: Callable[..., Any],
    scratch: _Scratch,
    count: int,
    n_parts: int,
    request: np.void,
    best: np.void,
) -> None:
    """Try every set, in a Gray code, in which each differs from the last by one category."""
    top, chosen = best["score"], 0
    _add(scratch.sums[_SIDE], scratch.sums[_SIDE], -1, n_parts)
    for step in range(1, 1 << (count - 1)):
        members, index = step ^ (step >> 1), 0
        while not step >> index & 1:
            index += 1
        _add(scratch.sums[_SIDE], scratch.bin_sums[index], 2 * (members >> index & 1) - 1, n_parts)
        score = _score(term, scratch, n_parts, request)
        if score > top:
            top, chosen = score, members
    size, end = 0, count
    for index in range(count):
        if chosen >> index & 1:
            scratch.order[size], size = index, size + 1
        else:
            scratch.order[end - 1], end = index, end - 1
    if size:
        _keep(scratch, count, size, top, best)


@cache
def _search_for(criterion: Criterion) -> Step:
    term, of_classes = criterion.term, criterion.of_classes

    def search_sets(
        batch: Batch, first_bin: np.ndarray, scratch: _Scratch, out: np.ndarray
    ) -> None:
        for node in range(len(out)):
            first, stop = batch.borders[node], batch.borders[node + 1]
            request = batch.requests[first]
            slot, n_parts = request["count_slot"], 2 * (stop - first) if of_classes else 1
            for feature in range(out.shape[1]):
                histograms = batch.histograms[:, first_bin[feature] : first_bin[feature + 1]]
                counts = histograms[:0] if slot == NONE else histograms[slot : slot + 1]
                count = _fill(scratch, histograms[first:stop], counts, of_classes)
                best = out[node, feature]
                n_classes = 0
                for channel in range(n_parts):
                    n_classes += scratch.sums[_TOTAL, channel] != 0
                if n_classes > 2 and count <= _FEW_CATEGORIES:
                    _try_all(term, scratch, count, n_parts, request, best)
                    continue
                for channel in range(n_parts):
                    if scratch.sums[_TOTAL, channel] or not of_classes:
                        _sort(scratch, count, channel)
                        _try_runs(term, scratch, count, n_parts, request, best)
                        if n_classes <= 2:
                            break

    return Step(search_sets, criterion.name)


def best_sets(criterion: Criterion, batch: Batch, first_bin: np.ndarray) -> np.ndarray:
    """A CATEGORY_SET of the bins that go left, for each node and feature."""
    best = np.zeros((len(batch.members), len(first_bin) - 1), CATEGORY_SET)
    best["score"] = -np.inf
    if best.size:
        size, width = MAX_SET_CATEGORIES + 2, 2 * np.diff(batch.borders).max() + 2
        scratch = _Scratch(
            bin_sums=np.zeros((size, width), np.int64),
            bins=np.zeros(size, np.int64),
            sums=np.zeros((2, width), np.int64),
            order=np.zeros(size, np.int64),
            keys=np.zeros(size),
        )
        _search_for(criterion)(batch, first_bin, scratch, best)
    return best
