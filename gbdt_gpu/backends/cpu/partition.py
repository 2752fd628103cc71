"""Dividing a node's list of rows.

The rows are cut into shards, one per thread. A node owns one span of `order` in each shard, so the
threads divide their own spans without meeting, and rows stay in ascending order:

    order:  | shard 0: node 3, node 4, node 2 | shard 1: node 3, node 4, node 2 |
"""

import numpy as np

from gbdt_gpu.backends.cpu.binning import SparseFeatures
from gbdt_gpu.backends.cpu.runtime.compiling import allocating, inline, jit, unsigned
from gbdt_gpu.backends.cpu.runtime.intrinsics import move, move_eight, prefetch
from gbdt_gpu.backends.cpu.runtime.parallel import SharedCall, dispatch, this_call, worker_range
from gbdt_gpu.backends.records import BIN_COUNT

_LOOKAHEAD = 64
# A column of so many rows stays in cache. In a longer one, the CPU's own prefetching keeps up with
# a list that has one row in so many.
_CACHED_ROWS, _SCATTERED = 1 << 17, 32
MOST_BINS = max(BIN_COUNT.values())
# For each byte: the positions of its bits, the set ones first; and how many are set.
_BITS = np.arange(256)[:, None] >> np.arange(8) & 1
_SET_BITS_FIRST = np.argsort(1 - _BITS, kind="stable").astype(np.uint32)
_N_SET_BITS = _BITS.sum(axis=1)


@jit
def plant(call: SharedCall, order: np.ndarray, spans: np.ndarray, n_rows: int) -> None:
    """Give all of each shard's rows to each root."""
    if dispatch(call, this_call()):
        return
    start, stop = worker_range(call, n_rows)
    for root, first in enumerate(range(0, len(order), n_rows)):
        spans[call.worker, root, 0], spans[call.worker, root, 1] = first + start, first + stop
        for row in range(start, stop):
            order[unsigned(first + row)] = row


@inline
def sends_left(route: np.void, bin_: int) -> np.int64:
    return np.int64(route["goes_left"][unsigned(bin_ >> 5)] >> (bin_ & 31)) & 1


@inline
def unpack_sides(route: np.void, sides: np.ndarray) -> None:
    """A byte for each bin, which is quicker to look up than a bit: 1 if it goes left."""
    for index, word in enumerate(route["goes_left"]):
        for bit in range(32):
            sides[unsigned(32 * index + bit)] = word >> bit & 1


@inline
def _divide_by_column(
    column: np.ndarray, route: np.void, rows: np.ndarray, spare: np.ndarray, sides: np.ndarray
) -> int:
    """Put the rows that go left first, both sides in their order, and return their number.

    Every row is written to both sides and kept on one, since a branch would be mispredicted half
    the time. Stores limit that, so rows move eight at a time. Where they lie far apart in a large
    column, their bins are prefetched.
    """
    unpack_sides(route, sides)
    n_left, n_whole = 0, len(rows) // 8 * 8
    is_scattered = len(column) > max(_CACHED_ROWS, _SCATTERED * len(rows))
    for start in range(0, n_whole, 8):
        if is_scattered and start + _LOOKAHEAD < n_whole:
            for i in range(8):
                prefetch(column, rows[unsigned(start + _LOOKAHEAD + i)])
        lefts = unsigned(0)
        for i in range(8):
            lefts += lefts + unsigned(sides[column[rows[unsigned(start + 7 - i)]]])
        move_eight(spare, start - n_left, rows, start, _SET_BITS_FIRST[lefts ^ unsigned(255)])
        move_eight(rows, n_left, rows, start, _SET_BITS_FIRST[lefts])
        n_left += _N_SET_BITS[lefts]
    for i in range(n_whole, len(rows)):
        row = rows[i]
        rows[n_left] = spare[i - n_left] = row
        n_left += sides[column[row]]
    move(rows, n_left, spare, 0, len(rows) - n_left)
    return n_left


@inline
def _gallop(rows: np.ndarray, position: int, row: int) -> int:
    """The first position from `position` on whose row is not below `row`, in doubling steps."""
    step = 1
    while position + step <= len(rows) and rows[unsigned(position + step - 1)] < row:
        position, step = position + step, 2 * step
    while step > 1:
        step //= 2
        if position + step <= len(rows) and rows[unsigned(position + step - 1)] < row:
            position += step
    return position


@inline
def _divide_by_sparse_feature(
    sparse: SparseFeatures, feature: int, route: np.void, rows: np.ndarray, spare: np.ndarray
) -> tuple[int, int]:
    """Find the few rows that leave the default's side, and move the runs between them whole.

    Those few come last whichever side they are, so this returns the left child's span.
    """
    default_side = sends_left(route, sparse.defaults[feature])
    stored = slice(sparse.column_starts[feature], sparse.column_starts[feature + 1])
    stored_rows, bins = sparse.column_rows[stored], sparse.column_bins[stored]
    position = settled = n_moved = 0
    for index in range(_gallop(stored_rows, 0, rows[0]) if len(rows) else len(bins), len(bins)):
        if sends_left(route, bins[index]) == default_side:
            continue
        position = _gallop(rows, position, stored_rows[index])
        if position == len(rows):
            break
        if rows[position] == stored_rows[index]:
            spare[n_moved] = rows[position]
            move(rows, settled - n_moved, rows, settled, position - settled)
            n_moved += 1
            position = settled = position + 1
    move(rows, settled - n_moved, rows, settled, len(rows) - settled)
    middle = len(rows) - n_moved
    move(rows, middle, spare, 0, n_moved)
    return (0, middle) if default_side else (middle, len(rows))


@inline
def _divide(
    columns: np.ndarray,
    sparse: SparseFeatures | None,
    route: np.void,
    order: np.ndarray,
    spans: np.ndarray,
    spare: np.ndarray,
    sides: np.ndarray,
) -> None:
    """Divide one shard's rows of a node, and note its children's spans."""
    begin, end, child = spans[route["node"], 0], spans[route["node"], 1], route["left"]
    rows, left, column = order[begin:end], (0, 0), route["column"]
    if column < len(columns):
        left = 0, _divide_by_column(columns[column], route, rows, spare, sides)
    elif sparse is not None:
        left = _divide_by_sparse_feature(sparse, column - len(columns), route, rows, spare)
    right = (left[1], len(rows)) if left[0] == 0 else (0, left[0])
    for side in range(2):
        spans[child, side], spans[child + 1, side] = begin + left[side], begin + right[side]


@allocating
def partition(
    call: SharedCall,
    columns: np.ndarray,
    sparse: SparseFeatures | None,
    routes: np.ndarray,
    order: np.ndarray,
    spans: np.ndarray,
    spare: np.ndarray,
) -> None:
    """Divide the rows of each route's node between its children.

    `spans[shard, node]` is where a node's rows of a shard begin and end in `order`.
    """
    if dispatch(call, this_call()):
        return
    sides, shard_spare = np.empty(MOST_BINS, np.uint8), spare[worker_range(call, len(spare))[0] :]
    for route in routes:
        _divide(columns, sparse, route, order, spans[call.worker], shard_spare, sides)
