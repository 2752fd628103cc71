"""The best set of a feature's levels. Such features have few cells, so the host searches them.

Missing values count as one more level. For two classes and for regression, the best set is a run of
the levels in the order of their means (Breiman et al., 1984). For more classes, every set is tried
if the node has few levels, and otherwise the runs in the order of each class's share.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gbdt_gpu.backends.records import MAX_SET_CATEGORIES, MISSING_BIN, NONE, SET_WORDS
from gbdt_gpu.classic.nodes import Batch
from gbdt_gpu.formulas.impurity import Criterion
from gbdt_gpu.growth.compiling import Step, helper

_FEW_LEVELS = 12
CATEGORY_SET = np.dtype([("score", "f8"), ("categories", "u4", (SET_WORDS,))])
# The lines of a room's sums; and the places of the weight and the rows, after the channels.
_SIDE, _TOTAL = range(2)
_WEIGHT, _ROWS = -2, -1


class _Room(NamedTuple):
    """A feature of a node: a line of `lines` for each of its `bins` that has rows."""

    lines: np.ndarray
    bins: np.ndarray
    sums: np.ndarray
    order: np.ndarray
    keys: np.ndarray


@helper
def _fill(room: _Room, cells: np.ndarray, counts: np.ndarray, of_classes: bool) -> int:
    lines, total, count = room.lines, room.sums[_TOTAL], 0
    for channel in range(len(total)):
        total[channel] = 0
    for bin_ in range(cells.shape[1]):
        line = lines[count]
        line[_WEIGHT], line[_ROWS] = 0, counts[0, bin_, 0] if len(counts) else 0
        for channel in range(len(cells)):
            line[2 * channel], line[2 * channel + 1] = (
                cells[channel, bin_, 0],
                cells[channel, bin_, 1],
            )
            line[_WEIGHT] += line[2 * channel] * of_classes + line[2 * channel + 1]
        if line[_WEIGHT]:
            room.bins[count], count = bin_, count + 1
            _add(total, line, 1, 2 * len(cells))
    return count


@helper
def _add(sums: np.ndarray, line: np.ndarray, times: int, n_channels: int) -> None:
    for channel in range(_WEIGHT, n_channels):
        sums[channel] += times * line[channel]


@helper
def _score(term: Callable[..., Any], room: _Room, n_parts: int, sibling_pair: np.void) -> float:
    side, total = room.sums[_SIDE], room.sums[_TOTAL]
    left, right = side[_WEIGHT], total[_WEIGHT] - side[_WEIGHT]
    too_few = min(side[_ROWS], total[_ROWS] - side[_ROWS]) < sibling_pair["min_rows"]
    if min(left, right) < sibling_pair["min_hessian"] or (
        too_few and sibling_pair["count_slot"] != NONE
    ):
        return -np.inf
    one = other = 0.0
    for channel in range(n_parts):
        one += term(np.float64(side[channel]), np.float64(left))
        other += term(np.float64(total[channel] - side[channel]), np.float64(right))
    return one + other


@helper
def _sort(room: _Room, count: int, channel: int) -> None:
    """Stably, by insertion."""
    for index in range(count):
        key, at = room.lines[index, channel] / room.lines[index, _WEIGHT], index
        while at and room.keys[at - 1] > key:
            room.keys[at], room.order[at], at = room.keys[at - 1], room.order[at - 1], at - 1
        room.keys[at], room.order[at] = key, index


@helper
def _keep(room: _Room, count: int, size: int, score: float, best: np.void) -> None:
    """Take the first `size` lines of `order` as one side. The missing values' side goes right.

    Levels that the node lacks go with those, and they go with the heavier side if it lacks them.
    """
    weight, has_missing = 0, False
    for index in room.order[:size]:
        weight += room.lines[index, _WEIGHT]
        has_missing |= room.bins[index] == MISSING_BIN
    if room.bins[0] != MISSING_BIN:
        has_missing = 2 * weight > room.sums[_TOTAL, _WEIGHT]
    best["score"], words = score, best["categories"]
    for word in range(SET_WORDS):
        words[word] = 0
    for index in room.order[size:count] if has_missing else room.order[:size]:
        words[room.bins[index] >> 5] |= np.uint32(1 << (room.bins[index] & 31))


@helper
def _try_runs(
    term: Callable[..., Any],
    room: _Room,
    sizes: tuple[int, int],
    sibling_pair: np.void,
    best: np.void,
) -> None:
    (count, n_parts), top, size = sizes, best["score"], 0
    _add(room.sums[_SIDE], room.sums[_SIDE], -1, n_parts)
    for index in range(count - 1):
        _add(room.sums[_SIDE], room.lines[room.order[index]], 1, n_parts)
        score = _score(term, room, n_parts, sibling_pair)
        if score > top:
            top, size = score, index + 1
    if size:
        _keep(room, count, size, top, best)


@helper
def _try_all(
    term: Callable[..., Any],
    room: _Room,
    sizes: tuple[int, int],
    sibling_pair: np.void,
    best: np.void,
) -> None:
    """In a Gray code, each set differs from the last by one level."""
    (count, n_parts), top, chosen = sizes, best["score"], 0
    _add(room.sums[_SIDE], room.sums[_SIDE], -1, n_parts)
    for step in range(1, 1 << (count - 1)):
        members, index = step ^ (step >> 1), 0
        while not step >> index & 1:
            index += 1
        _add(room.sums[_SIDE], room.lines[index], 2 * (members >> index & 1) - 1, n_parts)
        score = _score(term, room, n_parts, sibling_pair)
        if score > top:
            top, chosen = score, members
    size, end = 0, count
    for index in range(count):
        if chosen >> index & 1:
            room.order[size], size = index, size + 1
        else:
            room.order[end - 1], end = index, end - 1
    if size:
        _keep(room, count, size, top, best)


@cache
def _search_for(criterion: Criterion) -> Step:
    term, of_classes = criterion.term, criterion.of_classes

    def search_sets(batch: Batch, first_cell: np.ndarray, room: _Room, out: np.ndarray) -> None:
        for node in range(len(out)):
            first, stop = batch.borders[node], batch.borders[node + 1]
            sibling_pair = batch.sibling_pairs[first]
            slot, n_parts = sibling_pair["count_slot"], 2 * (stop - first) if of_classes else 1
            for feature in range(out.shape[1]):
                cells = batch.cells[:, first_cell[feature] : first_cell[feature + 1]]
                counts = cells[:0] if slot == NONE else cells[slot : slot + 1]
                count, best = _fill(room, cells[first:stop], counts, of_classes), out[node, feature]
                n_classes = 0
                for channel in range(n_parts):
                    n_classes += room.sums[_TOTAL, channel] != 0
                if n_classes > 2 and count <= _FEW_LEVELS:
                    _try_all(term, room, (count, n_parts), sibling_pair, best)
                    continue
                for channel in range(n_parts):
                    if room.sums[_TOTAL, channel] or not of_classes:
                        _sort(room, count, channel)
                        _try_runs(term, room, (count, n_parts), sibling_pair, best)
                        if n_classes <= 2:
                            break

    return Step(search_sets, criterion.name)


def best_sets(criterion: Criterion, batch: Batch, first_cell: np.ndarray) -> np.ndarray:
    """A CATEGORY_SET of the bins that go left, for each node and feature."""
    found = np.zeros((len(batch.members), len(first_cell) - 1), CATEGORY_SET)
    found["score"] = -np.inf
    if found.size:
        size, width = MAX_SET_CATEGORIES + 2, 2 * np.diff(batch.borders).max() + 2
        shapes = (size, width), size, (2, width), size
        room = _Room(*(np.zeros(shape, np.int64) for shape in shapes), np.zeros(size))  # type: ignore[call-arg, arg-type]
        _search_for(criterion)(batch, first_cell, room, found)
    return found
