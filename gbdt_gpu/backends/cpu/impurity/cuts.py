"""Each feature's best threshold, by the rules in gbdt_gpu/backends/reference/impurity.py.

A feature's histograms are first copied into a scratch table, in which each bin has the sums of all
the node's channels side by side. Only the bins that have rows are scored, and only they are cleared
again, so a small node costs little however many bins there are.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gbdt_gpu.backends.cpu.impurity.small_nodes import (
    MOST_ROWS,
    Source,
    list_marked,
    take_bins,
    take_rows,
)
from gbdt_gpu.backends.cpu.runtime.compiling import allocating, inline, jit, unsigned
from gbdt_gpu.backends.cpu.runtime.intrinsics import next_task
from gbdt_gpu.backends.cpu.runtime.parallel import SharedCall, dispatch, this_call
from gbdt_gpu.backends.records import MISSING_BIN, NONE
from gbdt_gpu.formulas.impurity import Criterion

_TASKS_PER_THREAD = 8


class Batch(NamedTuple):
    """The arguments and results of `Impurity.examine`, with both kinds of feature in `places`."""

    sibling_pairs: np.ndarray
    borders: np.ndarray
    places: np.ndarray
    missing_apart: bool
    # Where each categorical feature begins among the bins that are returned.
    first_bin: np.ndarray
    # The nodes that have no histograms in the pool.
    is_small: np.ndarray
    offsets: np.ndarray
    pool: np.ndarray
    homes: np.ndarray
    # The results. The categorical features' histograms begin as zeros.
    cuts: np.ndarray
    histograms: np.ndarray


class _Scratch(NamedTuple):
    """One worker's. Each bin has `width` sums, and then its number of rows if they are counted."""

    width: int
    of_classes: bool
    sums: np.ndarray
    # The present bins that have rows, and a bit for each while they are being found.
    bins: np.ndarray
    marks: np.ndarray
    # The sums of the bins so far, and of all present bins.
    left: np.ndarray
    present: np.ndarray
    # A small node's rows, from `take_rows`.
    starts: np.ndarray
    pairs: np.ndarray


@inline
def _index(scratch: _Scratch, bin_: int, channel: int) -> np.uint64:
    return unsigned(bin_ * (scratch.width + 1) + channel)


@inline
def _from_rows(scratch: _Scratch, source: Source, place: int, n_rows: int) -> int:
    """Sum a small node's rows by one feature's bins. List and count the bins that have any."""
    take_bins(source, place, scratch.starts[:n_rows], scratch.bins)
    for index in range(n_rows):
        bin_ = scratch.bins[index]
        scratch.marks[unsigned(bin_ >> 6)] |= 1 << (bin_ & 63)
        for channel in range(scratch.width):
            value = scratch.pairs[unsigned(index * scratch.width + channel)]
            scratch.sums[_index(scratch, bin_, channel)] += value
        scratch.sums[_index(scratch, bin_, scratch.width)] += 1
    return list_marked(scratch.marks[: (source.storage[place, 2] + 63) >> 6], scratch.bins)


@inline
def _from_pool(scratch: _Scratch, batch: Batch, requests: np.ndarray, place: int) -> int:
    """The same for a large node, from its histograms in the pool."""
    first, stop, count = batch.offsets[place], batch.offsets[place + 1], 0
    for channel in range(scratch.width >> 1):
        histogram = batch.pool[batch.homes[requests[channel].slot], first:stop]
        for bin_ in range(len(histogram)):
            scratch.sums[_index(scratch, bin_, 2 * channel)] = histogram[bin_, 0]
            scratch.sums[_index(scratch, bin_, 2 * channel + 1)] = histogram[bin_, 1]
    for bin_ in range((stop - first) * (requests[0].count_slot != NONE)):
        rows = batch.pool[batch.homes[requests[0].count_slot], first + bin_, 0]
        scratch.sums[_index(scratch, bin_, scratch.width)] = rows
    for bin_ in range(1, stop - first):
        scratch.bins[unsigned(count)] = bin_
        count += _weight(scratch, scratch.sums[_index(scratch, bin_, 0) :]) != 0
    return count


@inline
def _weight(scratch: _Scratch, bin_sums: np.ndarray) -> int:
    weight = 0
    for channel in range(1 - scratch.of_classes, scratch.width):
        weight += bin_sums[unsigned(channel)]
    return weight


@inline
def _score(
    term: Callable[..., Any], scratch: _Scratch, mix: tuple[int, int, int], weight: int
) -> float:
    """The score of one side of a split.

    The side's sums are `mix` times those of the bins so far, the missing values and all present
    bins.
    """
    score = 0.0
    for channel in range(unsigned(scratch.width if scratch.of_classes else 1)):
        part = mix[0] * scratch.left[channel] + mix[1] * scratch.sums[channel]
        part += mix[2] * scratch.present[channel]
        if scratch.width == 2 or part:
            score += term(np.float64(part), np.float64(weight))
    return score


@inline
def _add_bin(scratch: _Scratch, bin_: int, totals: np.ndarray) -> None:
    for channel in range(scratch.width + 1):
        totals[unsigned(channel)] += scratch.sums[_index(scratch, bin_, channel)]


@inline
def _try_bins(
    term: Callable[..., Any],
    scratch: _Scratch,
    count: int,
    request: np.void,
    missing_apart: bool,
    missing: int,
) -> tuple[float, int, tuple[int, int, int]]:
    """Try a threshold after each of `bins`, with the `missing` weight on either side or apart.

    Returns the best score; the number of allowed bins; and the best one's index among them,
    `missing_left` and left weight.
    """
    rows_index, total = unsigned(scratch.width), _weight(scratch, scratch.present)
    missing_score = _score(term, scratch, (0, 1, 0), missing) if missing else 0.0
    min_weight = request["min_hessian"]
    min_rows = request["min_rows"] * (request["count_slot"] != NONE)
    best, best_cut, n_allowed = -np.inf, (0, 0, 0), 0
    for index in range(count - (missing == 0)):
        _add_bin(scratch, scratch.bins[index], scratch.left)
        weight, allowed = _weight(scratch, scratch.left), False
        third_side = int(missing > 0 and missing_apart and index < count - 1)
        for side in range(1 + (missing > 0 and not missing_apart)):
            missing_right = (missing > 0) - side - third_side
            left, right = weight + side * missing, total - weight + missing_right * missing
            left_rows = scratch.left[rows_index] + side * scratch.sums[rows_index]
            right_rows = scratch.present[rows_index] - scratch.left[rows_index]
            right_rows += missing_right * scratch.sums[rows_index]
            if min(left, right) < min_weight or min(left_rows, right_rows) < min_rows:
                continue
            score = _score(term, scratch, (1, side, 0), left)
            score += _score(term, scratch, (-1, missing_right, 1), right)
            score, allowed = score + missing_score if third_side else score, True
            if score > best:
                best, best_cut = score, (index, side, weight)
        n_allowed += allowed
    return best, n_allowed, best_cut


@inline
def _scan(
    term: Callable[..., Any],
    scratch: _Scratch,
    count: int,
    request: np.void,
    missing_apart: bool,
    cut: np.void,
) -> None:
    """Fill in the CUT of the feature that `scratch` holds."""
    for channel in range(scratch.width + 1):
        scratch.left[channel] = scratch.present[channel] = 0
    for index in range(count):
        _add_bin(scratch, scratch.bins[index], scratch.present)
    missing = _weight(scratch, scratch.sums)
    # The usual case gets a loop of its own, from which the compiler drops the missing values.
    if missing:
        best = _try_bins(term, scratch, count, request, missing_apart, missing)
    else:
        best = _try_bins(term, scratch, count, request, missing_apart, 0)
    score, n_allowed, best_cut = best
    cut["score"], cut["n_candidates"], cut["missing"] = score, n_allowed, missing * (n_allowed > 0)
    index, cut["missing_left"], cut["left"] = best_cut
    cut["bin"] = scratch.bins[index] if n_allowed else 0
    cut["next_bin"] = scratch.bins[index + 1] if n_allowed and index + 1 < count else 0


@inline
def _copy_out(
    scratch: _Scratch, count: int, batch: Batch, node: int, histograms: np.ndarray
) -> None:
    """Hand a categorical feature's histograms to the host, which searches its sets."""
    first = batch.borders[node]
    counts = batch.sibling_pairs[first].count_slot
    for index in range(count + 1):
        bin_ = scratch.bins[index] if index < count else MISSING_BIN
        sums = scratch.sums[_index(scratch, bin_, 0) :]
        for channel in range(scratch.width):
            histograms[first + (channel >> 1), bin_, channel & 1] = sums[channel]
        if counts != NONE:
            histograms[counts, bin_, 0] = histograms[counts, bin_, 1] = sums[scratch.width]


@inline
def _clear(scratch: _Scratch, count: int) -> None:
    for channel in range(scratch.width + 1):
        scratch.sums[_index(scratch, MISSING_BIN, channel)] = 0
    for index in range(count):
        for channel in range(scratch.width + 1):
            scratch.sums[_index(scratch, scratch.bins[index], channel)] = 0


@inline
def _examine_node(
    term: Callable[..., Any],
    scratch: _Scratch,
    batch: Batch,
    source: Source,
    task: tuple[int, int, int],
) -> None:
    """`task` is the node, and where its share of the batch's places starts and stops."""
    node, start, stop = task
    requests = batch.sibling_pairs[batch.borders[node] : batch.borders[node + 1]]
    n_ordered = batch.cuts.shape[1]
    n_rows = 0
    if batch.is_small[node]:
        n_rows = take_rows(source, requests, scratch.starts, scratch.pairs)
    for index in range(start, stop):
        if n_rows:
            count = _from_rows(scratch, source, batch.places[index], n_rows)
        else:
            count = _from_pool(scratch, batch, requests, batch.places[index])
        if index < n_ordered:
            _scan(term, scratch, count, requests[0], batch.missing_apart, batch.cuts[node, index])
        else:
            histograms = batch.histograms[:, batch.first_bin[index - n_ordered] :]
            _copy_out(scratch, count, batch, node, histograms)
        _clear(scratch, count)


@allocating
def _zeros(size: int) -> np.ndarray:
    """Padded, so that two threads' arrays share no cache line."""
    return np.zeros(size + 8, np.int64)


@cache
def examiner_for(criterion: Criterion, one_channel: bool) -> Any:
    """With `one_channel`, the loops over channels have a fixed length."""
    term, of_classes = criterion.term, criterion.of_classes

    def examine(
        call: SharedCall,
        batch: Batch,
        source: Source,
        most_sums: int,
        most_bins: int,
        counter: np.ndarray,
    ) -> None:
        """Take tasks until none is left. Where nodes are few, each one's features make several.

        `most_sums` are those of one bin of a node, and `most_bins` those of one feature.
        """
        if dispatch(call, this_call()):
            return
        borders, n_places, n_nodes = batch.borders, len(batch.places), len(batch.cuts)
        n_blocks = min(n_places, 1 + _TASKS_PER_THREAD * call.n_workers // n_nodes)
        sums, marks = _zeros(most_bins * most_sums), _zeros(most_bins // 64 + 1)
        bins = _zeros(max(most_bins, MOST_ROWS))
        left = _zeros(most_sums)
        present = _zeros(most_sums)
        starts, pairs = _zeros(MOST_ROWS), _zeros(MOST_ROWS * most_sums)
        while True:
            node, block = divmod(next_task(counter), n_blocks)
            if node >= n_nodes:
                return
            width = 2 if one_channel else 2 * (borders[node + 1] - borders[node])
            scratch = _Scratch(width, of_classes, sums, bins, marks, left, present, starts, pairs)
            task = node, n_places * block // n_blocks, n_places * (block + 1) // n_blocks
            _examine_node(term, scratch, batch, source, task)

    return jit(examine, f"{criterion.name}{one_channel}", allocates=True)
