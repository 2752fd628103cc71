"""Ranking rows by their gradients, and choosing some of them."""

import numpy as np

from gbdt_gpu.backends.cpu.runtime.compiling import inline, jit, unsigned
from gbdt_gpu.backends.cpu.runtime.intrinsics import move
from gbdt_gpu.backends.cpu.runtime.parallel import Team, lead, part, this_call
from gbdt_gpu.backends.records import DIGIT_BITS, ROW_BITS
from gbdt_gpu.formulas.random import draw

_LAST_ROW = (1 << ROW_BITS) - 1
DIGITS = 1 << DIGIT_BITS
# The rows' sizes, and their numbers. Either may be empty.
Known = tuple[np.ndarray, np.ndarray]


@jit
def size_rows(team: Team, gradients: np.ndarray, shifts: np.ndarray, sizes: np.ndarray) -> None:
    if lead(team, this_call()):
        return
    start, stop = part(team, len(sizes))
    own = sizes[start:stop]
    for i in range(len(own)):
        own[i] = 0
    for output, shift in enumerate(shifts):
        pairs = gradients[output, start:stop]
        for i in range(len(own)):
            own[i] += abs(np.int64(pairs[i, 0])) >> shift


@inline
def _number(known: Known, row: int) -> np.int64:
    return np.int64(known[1][unsigned(row)]) if len(known[1]) else np.int64(row)


@inline
def _rank(known: Known, row: int) -> np.int64:
    return np.int64(known[0][unsigned(row)]) << ROW_BITS | (_LAST_ROW - _number(known, row))


@jit
def count_digits(team: Team, known: Known, prefix: int, shift: int, out: np.ndarray) -> None:
    if lead(team, this_call()):
        return
    (start, stop), counts = part(team, len(known[0])), out[team.worker]
    for row in range(start, stop):
        leading = _rank(known, row) >> shift
        if leading >> DIGIT_BITS == prefix:
            counts[unsigned(leading & (DIGITS - 1))] += 1


@inline
def _list_chosen(
    known: Known,
    key: np.uint64,
    limit: int,
    cutoff: int,
    listed: np.ndarray,
    start: int,
    stop: int,
) -> int:
    """Write the chosen rows to `listed`, and return their number."""
    count = np.int64(0)
    for row in range(start, stop):
        drawn = np.int64(draw(key, unsigned(_number(known, row))) >> unsigned(11)) < limit
        listed[unsigned(count)] = row
        count += drawn | (len(known[0]) > 0 and _rank(known, row) >= cutoff)
    return int(count)


@inline
def _scale_drawn(
    gradients: np.ndarray, rows: np.ndarray, known: Known, cutoff: int, factor: float
) -> None:
    for row in rows:
        own = 1.0 if len(known[0]) > 0 and _rank(known, np.int64(row)) >= cutoff else factor
        for kind in range(2):
            gradients[row, kind] = np.int32(np.rint(gradients[row, kind] * own))


@jit
def choose_rows(
    team: Team,
    known: Known,
    choice: tuple[np.uint64, int, int, float],
    gradients: np.ndarray,
    order: np.ndarray,
    spans: np.ndarray,
) -> None:
    """Shorten the roots' lists. `choice` is a RowChoice's key, limit, cutoff and factor."""
    if lead(team, this_call()):
        return
    (key, limit, cutoff, factor), n_rows = choice, gradients.shape[1]
    start, stop = part(team, n_rows)
    count = _list_chosen(known, key, limit, cutoff, order[start:stop], start, stop)
    for root, first in enumerate(range(start, start + len(order), n_rows)):
        spans[team.worker, root, 1] = first + count
        move(order, first, order, start, count)
        if factor != 1:
            _scale_drawn(gradients[root], order[start : start + count], known, cutoff, factor)
