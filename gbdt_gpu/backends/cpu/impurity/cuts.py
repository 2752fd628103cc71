"""Each feature's best threshold, by the rules in gbdt_gpu/backends/reference/impurity.py.

A feature's cells are first copied into *lines*, one for each bin, with the node's channels side by
side. Only the bins that have rows are scored, and the lines are left as zeros.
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
from gbdt_gpu.backends.cpu.runtime.compiling import inline, jit, unsigned
from gbdt_gpu.backends.cpu.runtime.intrinsics import claim
from gbdt_gpu.backends.cpu.runtime.parallel import Team, lead, this_call
from gbdt_gpu.backends.records import MISSING_BIN, NONE
from gbdt_gpu.formulas.impurity import Criterion

_TASKS_PER_THREAD = 8


class Batch(NamedTuple):
    """The arguments of `Impurity.examine`, with both kinds of `places` end to end."""

    sibling_pairs: np.ndarray
    borders: np.ndarray
    places: np.ndarray
    apart: bool
    # Where each feature of levels begins among the cells that are wanted.
    first_cell: np.ndarray
    # The nodes that have no histograms in the pool.
    is_small: np.ndarray
    offsets: np.ndarray
    pool: np.ndarray
    homes: np.ndarray


class _Lines(NamedTuple):
    """A line is `width` channels, and then the rows if they are counted."""

    width: int
    of_classes: bool
    words: np.ndarray
    bins: np.ndarray
    marks: np.ndarray
    # The lines of the bins so far, and of all present bins.
    left: np.ndarray
    present: np.ndarray
    # A small node's rows, from `take_rows`.
    starts: np.ndarray
    pairs: np.ndarray


@inline
def _at(lines: _Lines, bin_: int, channel: int) -> np.uint64:
    return unsigned(bin_ * (lines.width + 1) + channel)


@inline
def _from_rows(lines: _Lines, source: Source, place: int, n_rows: int) -> int:
    take_bins(source, place, lines.starts[:n_rows], lines.bins)
    for index in range(n_rows):
        bin_ = lines.bins[index]
        lines.marks[unsigned(bin_ >> 6)] |= 1 << (bin_ & 63)
        for channel in range(lines.width):
            lines.words[_at(lines, bin_, channel)] += lines.pairs[
                unsigned(index * lines.width + channel)
            ]
        lines.words[_at(lines, bin_, lines.width)] += 1
    return list_marked(lines.marks[: (source.storage[place, 2] + 63) >> 6], lines.bins)


@inline
def _from_pool(lines: _Lines, batch: Batch, sibling_pairs: np.ndarray, place: int) -> int:
    first, stop, count = batch.offsets[place], batch.offsets[place + 1], 0
    for channel in range(lines.width >> 1):
        cells = batch.pool[batch.homes[sibling_pairs[channel].slot], first:stop]
        for bin_ in range(len(cells)):
            lines.words[_at(lines, bin_, 2 * channel)] = cells[bin_, 0]
            lines.words[_at(lines, bin_, 2 * channel + 1)] = cells[bin_, 1]
    for bin_ in range((stop - first) * (sibling_pairs[0].count_slot != NONE)):
        rows = batch.pool[batch.homes[sibling_pairs[0].count_slot], first + bin_, 0]
        lines.words[_at(lines, bin_, lines.width)] = rows
    for bin_ in range(1, stop - first):
        lines.bins[unsigned(count)] = bin_
        count += _mass(lines, lines.words[_at(lines, bin_, 0) :]) != 0
    return count


@inline
def _mass(lines: _Lines, line: np.ndarray) -> int:
    mass = 0
    for channel in range(1 - lines.of_classes, lines.width):
        mass += line[unsigned(channel)]
    return mass


@inline
def _score(term: Callable[..., Any], lines: _Lines, mix: tuple[int, int, int], mass: int) -> float:
    """Of the side that is so many times the bins so far, the missing values and the present."""
    score = 0.0
    for channel in range(unsigned(lines.width if lines.of_classes else 1)):
        part = mix[0] * lines.left[channel] + mix[1] * lines.words[channel]
        part += mix[2] * lines.present[channel]
        if lines.width == 2 or part:
            score += term(np.float64(part), np.float64(mass))
    return score


@inline
def _add_line(lines: _Lines, bin_: int, sums: np.ndarray) -> None:
    for channel in range(lines.width + 1):
        sums[unsigned(channel)] += lines.words[_at(lines, bin_, channel)]


@inline
def _try_bins(
    term: Callable[..., Any],
    lines: _Lines,
    count: int,
    sibling_pair: np.void,
    apart: bool,
    missing: int,
) -> tuple[float, int, tuple[int, int, int]]:
    """The best score; the allowed bins; and the best's index, `missing_left` and left weight."""
    rows, total = unsigned(lines.width), _mass(lines, lines.present)
    alone = _score(term, lines, (0, 1, 0), missing) if missing else 0.0
    least, least_rows = (
        sibling_pair["min_hessian"],
        sibling_pair["min_rows"] * (sibling_pair["count_slot"] != NONE),
    )
    best, found, n_allowed = -np.inf, (0, 0, 0), 0
    for index in range(count - (missing == 0)):
        _add_line(lines, lines.bins[index], lines.left)
        mass, allowed = _mass(lines, lines.left), False
        third = int(missing > 0 and apart and index < count - 1)
        for side in range(1 + (missing > 0 and not apart)):
            others = (missing > 0) - side - third  # 1 if missing values go right
            left, right = mass + side * missing, total - mass + others * missing
            left_rows = lines.left[rows] + side * lines.words[rows]
            right_rows = lines.present[rows] - lines.left[rows] + others * lines.words[rows]
            if min(left, right) < least or min(left_rows, right_rows) < least_rows:
                continue
            score = _score(term, lines, (1, side, 0), left)
            score += _score(term, lines, (-1, others, 1), right)
            score, allowed = score + alone if third else score, True
            if score > best:
                best, found = score, (index, side, mass)
        n_allowed += allowed
    return best, n_allowed, found


@inline
def _scan(
    term: Callable[..., Any],
    lines: _Lines,
    count: int,
    sibling_pair: np.void,
    apart: bool,
    cut: np.void,
) -> None:
    for channel in range(lines.width + 1):
        lines.left[channel] = lines.present[channel] = 0
    for index in range(count):
        _add_line(lines, lines.bins[index], lines.present)
    missing = _mass(lines, lines.words)
    # The usual case gets a loop of its own, from which the compiler drops the missing values.
    if missing:
        score, n_allowed, found = _try_bins(term, lines, count, sibling_pair, apart, missing)
    else:
        score, n_allowed, found = _try_bins(term, lines, count, sibling_pair, apart, 0)
    cut["score"], cut["n_candidates"], cut["missing"] = score, n_allowed, missing * (n_allowed > 0)
    index, cut["missing_left"], cut["left"] = found
    cut["bin"] = lines.bins[index] if n_allowed else 0
    cut["next_bin"] = lines.bins[index + 1] if n_allowed and index + 1 < count else 0


@inline
def _copy_out(lines: _Lines, count: int, batch: Batch, node: int, cells: np.ndarray) -> None:
    first = batch.borders[node]
    counts = batch.sibling_pairs[first].count_slot
    for index in range(count + 1):
        bin_ = lines.bins[index] if index < count else MISSING_BIN
        for channel in range(lines.width):
            cells[first + (channel >> 1), bin_, channel & 1] = lines.words[
                _at(lines, bin_, channel)
            ]
        if counts != NONE:
            cells[counts, bin_, 0] = cells[counts, bin_, 1] = lines.words[
                _at(lines, bin_, lines.width)
            ]


@inline
def _clear(lines: _Lines, count: int) -> None:
    for channel in range(lines.width + 1):
        lines.words[_at(lines, MISSING_BIN, channel)] = 0
    for index in range(count):
        for channel in range(lines.width + 1):
            lines.words[_at(lines, lines.bins[index], channel)] = 0


@inline
def _examine_node(
    term: Callable[..., Any],
    lines: _Lines,
    given: tuple[Batch, Source],
    task: tuple[int, int, int],
    out: tuple[np.ndarray, np.ndarray],
) -> None:
    """`task` is the node, and where its places start and stop."""
    (batch, source), (node, start, stop), (cuts, cells) = given, task, out
    own, n_ordered = (
        batch.sibling_pairs[batch.borders[node] : batch.borders[node + 1]],
        cuts.shape[1],
    )
    n_rows = take_rows(source, own, lines.starts, lines.pairs) if batch.is_small[node] else 0
    for at in range(start, stop):
        if n_rows:
            count = _from_rows(lines, source, batch.places[at], n_rows)
        else:
            count = _from_pool(lines, batch, own, batch.places[at])
        if at < n_ordered:
            _scan(term, lines, count, own[0], batch.apart, cuts[node, at])
        else:
            _copy_out(lines, count, batch, node, cells[:, batch.first_cell[at - n_ordered] :])
        _clear(lines, count)


def new_room(batch: Batch, n_threads: int) -> tuple[np.ndarray, ...]:
    """The arrays of `_Lines`, with one for each thread. Each is padded by a cache line."""
    width, size = 2 * np.diff(batch.borders).max() + 1, np.diff(batch.offsets).max()
    sizes = size * width, max(size, MOST_ROWS), size // 64 + 1, width, width, MOST_ROWS
    return tuple(np.zeros((n_threads, each + 8), np.int64) for each in (*sizes, MOST_ROWS * width))


@cache
def examiner_for(criterion: Criterion, one_channel: bool) -> Any:
    """With `one_channel`, the loops over channels have a fixed length."""
    term, of_classes = criterion.term, criterion.of_classes

    def examine(
        team: Team,
        given: tuple[Batch, Source],
        room: tuple[np.ndarray, ...],
        counter: np.ndarray,
        out: tuple[np.ndarray, np.ndarray],
    ) -> None:
        """`out` is the CUTs, and the cells, which begin as zeros."""
        if lead(team, this_call()):
            return
        borders, n_places = given[0].borders, len(given[0].places)
        n_nodes, me = len(out[0]), team.worker
        n_blocks = min(n_places, 1 + _TASKS_PER_THREAD * team.size // n_nodes)
        words, bins, marks, left, present, starts, pairs = room
        while True:
            node, block = divmod(claim(counter), n_blocks)
            if node >= n_nodes:
                return
            width = 2 if one_channel else 2 * (borders[node + 1] - borders[node])
            lines = _Lines(
                width,
                of_classes,
                words[me],
                bins[me],
                marks[me],
                left[me],
                present[me],
                starts[me],
                pairs[me],
            )
            task = node, n_places * block // n_blocks, n_places * (block + 1) // n_blocks
            _examine_node(term, lines, given, task, out)

    return jit(examine, f"{criterion.name}{one_channel}")
