"""Ranking rows by their gradients, and choosing some of them."""

import numpy as np

from gbdt_gpu.backends.cpu.runtime.compiling import inline, jit, unsigned
from gbdt_gpu.backends.cpu.runtime.intrinsics import move
from gbdt_gpu.backends.cpu.runtime.parallel import SharedCall, dispatch, this_call, worker_range
from gbdt_gpu.backends.records import DIGIT_BITS, ROW_BITS
from gbdt_gpu.formulas.random import draw

_LAST_ROW = (1 << ROW_BITS) - 1
DIGITS = 1 << DIGIT_BITS
# What rows are ranked by: their gradients' sizes, which are empty unless GOSS ranks them; and their
# numbers in the whole table, which are empty if those are their positions here.
RowKeys = tuple[np.ndarray, np.ndarray]


@jit
def size_rows(
    call: SharedCall, gradients: np.ndarray, shifts: np.ndarray, sizes: np.ndarray
) -> None:
    """Each row's size: the sum over the outputs of its shifted gradient's magnitude."""
    if dispatch(call, this_call()):
        return
    start, stop = worker_range(call, len(sizes))
    shard_sizes = sizes[start:stop]
    for i in range(len(shard_sizes)):
        shard_sizes[i] = 0
    for output, shift in enumerate(shifts):
        pairs = gradients[output, start:stop]
        for i in range(len(shard_sizes)):
            shard_sizes[i] += abs(np.int64(pairs[i, 0])) >> shift


@inline
def _number(keys: RowKeys, row: int) -> np.int64:
    return np.int64(keys[1][unsigned(row)]) if len(keys[1]) else np.int64(row)


@inline
def _rank(keys: RowKeys, row: int) -> np.int64:
    return np.int64(keys[0][unsigned(row)]) << ROW_BITS | (_LAST_ROW - _number(keys, row))


@jit
def count_digits(call: SharedCall, keys: RowKeys, prefix: int, shift: int, out: np.ndarray) -> None:
    """A pass of a radix selection: among the ranks that begin with `prefix`, count each digit."""
    if dispatch(call, this_call()):
        return
    (start, stop), counts = worker_range(call, len(keys[0])), out[call.worker]
    for row in range(start, stop):
        leading = _rank(keys, row) >> shift
        if leading >> DIGIT_BITS == prefix:
            counts[unsigned(leading & (DIGITS - 1))] += 1


@inline
def _list_chosen(
    keys: RowKeys,
    key: np.uint64,
    limit: int,
    cutoff: int,
    chosen: np.ndarray,
    start: int,
    stop: int,
) -> int:
    """Write the chosen rows to `chosen`, without a branch, and return their number."""
    count = np.int64(0)
    for row in range(start, stop):
        drawn = np.int64(draw(key, unsigned(_number(keys, row))) >> unsigned(11)) < limit
        chosen[unsigned(count)] = row
        count += drawn | (len(keys[0]) > 0 and _rank(keys, row) >= cutoff)
    return int(count)


@inline
def _scale_drawn(
    gradients: np.ndarray, rows: np.ndarray, keys: RowKeys, cutoff: int, factor: float
) -> None:
    """Multiply by `factor` the gradient pairs of the rows that were drawn, not kept by rank."""
    for row in rows:
        row_factor = 1.0 if len(keys[0]) > 0 and _rank(keys, np.int64(row)) >= cutoff else factor
        for kind in range(2):
            gradients[row, kind] = np.int32(np.rint(gradients[row, kind] * row_factor))


@jit
def choose_rows(
    call: SharedCall,
    keys: RowKeys,
    choice: tuple[np.uint64, int, int, float],
    gradients: np.ndarray,
    order: np.ndarray,
    spans: np.ndarray,
) -> None:
    """Leave only the chosen rows in the roots. `choice` has the fields of a RowChoice."""
    if dispatch(call, this_call()):
        return
    (key, limit, cutoff, factor), n_rows = choice, gradients.shape[1]
    start, stop = worker_range(call, n_rows)
    count = _list_chosen(keys, key, limit, cutoff, order[start:stop], start, stop)
    for root, first in enumerate(range(start, start + len(order), n_rows)):
        spans[call.worker, root, 1] = first + count
        move(order, first, order, start, count)
        if factor != 1:
            _scale_drawn(gradients[root], order[start : start + count], keys, cutoff, factor)
