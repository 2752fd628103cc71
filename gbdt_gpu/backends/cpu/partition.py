"""Routing binned rows: dividing a node's list of rows, and adding a tree to the scores.

The rows are cut into shards, one per thread. A node owns one span of `order` in each shard, so the
threads divide their own spans without meeting, and rows stay in ascending order:

    order:  | shard 0: node 3, node 4, node 2 | shard 1: node 3, node 4, node 2 |
"""

import numpy as np

from gbdt_gpu.backends.cpu.binning import Listed
from gbdt_gpu.backends.cpu.compiling import allocating, inline, jit, unsigned
from gbdt_gpu.backends.cpu.intrinsics import move, prefetch

_LOOKAHEAD = 48
_BLOCK_ROWS = 64


@jit
def number_rows(order: np.ndarray, n_rows: int, start: int, stop: int) -> None:
    """List a shard's rows once for each output."""
    for first in range(0, len(order), n_rows):
        for row in range(start, stop):
            order[unsigned(first + row)] = row


@inline
def _goes_left(route: np.void, bin_: int) -> np.int64:
    return np.int64(route["goes_left"][unsigned(bin_ >> 5)] >> (bin_ & 31)) & 1


@inline
def _divide_by_column(
    column: np.ndarray, route: np.void, rows: np.ndarray, spare: np.ndarray
) -> int:
    n_left = n_right = np.int64(0)
    for i in range(len(rows)):
        prefetch(column, rows[unsigned(min(i + _LOOKAHEAD, len(rows) - 1))])
        row = rows[i]
        left = _goes_left(route, column[row])
        # Write to both sides and keep one: a branch here would be mispredicted half the time.
        rows[unsigned(n_left)] = spare[unsigned(n_right)] = row
        n_left += left
        n_right += 1 - left
    move(rows, n_left, spare, 0, n_right)
    return int(n_left)


@inline
def _gallop(rows: np.ndarray, at: int, row: int) -> int:
    """The first position from `at` on whose row is not below `row`."""
    step = 1
    while at + step <= len(rows) and rows[unsigned(at + step - 1)] < row:
        at, step = at + step, 2 * step
    while step > 1:
        step //= 2
        if at + step <= len(rows) and rows[unsigned(at + step - 1)] < row:
            at += step
    return at


@inline
def _divide_by_entries(
    listed: Listed, feature: int, route: np.void, rows: np.ndarray, spare: np.ndarray
) -> tuple[int, int]:
    """Find the few rows that leave the default's side, and move the runs between them whole.

    Those few come last whichever side they are, so this returns the left child's span.
    """
    stay = _goes_left(route, listed.defaults[feature])
    own = slice(listed.column_starts[feature], listed.column_starts[feature + 1])
    entry_rows, bins = listed.rows[own], listed.bins[own]
    at = settled = n_moved = 0
    for entry in range(_gallop(entry_rows, 0, rows[0]) if len(rows) else len(bins), len(bins)):
        if _goes_left(route, bins[entry]) == stay:
            continue
        at = _gallop(rows, at, entry_rows[entry])
        if at == len(rows):
            break
        if rows[at] == entry_rows[entry]:
            spare[n_moved] = rows[at]
            move(rows, settled - n_moved, rows, settled, at - settled)
            n_moved += 1
            at = settled = at + 1
    move(rows, settled - n_moved, rows, settled, len(rows) - settled)
    middle = len(rows) - n_moved
    move(rows, middle, spare, 0, n_moved)
    return (0, middle) if stay else (middle, len(rows))


@jit
def partition_shard(
    columns: np.ndarray,
    listed: Listed | None,
    routes: np.ndarray,
    order: np.ndarray,
    spans: np.ndarray,
    spare: np.ndarray,
) -> None:
    """`spans[node]` is where the node begins and ends in `order`, within this shard."""
    for route in routes:
        begin, end = spans[route.node, 0], spans[route.node, 1]
        rows, left = order[begin:end], (0, 0)
        if route.column < len(columns):
            left = 0, _divide_by_column(columns[route.column], route, rows, spare)
        elif listed is not None:
            left = _divide_by_entries(listed, route.column - len(columns), route, rows, spare)
        right = (left[1], len(rows)) if left[0] == 0 else (0, left[0])
        for side in range(2):
            spans[route.left, side], spans[route.left + 1, side] = (
                begin + left[side],
                begin + right[side],
            )


@jit
def add_leaves(
    leaves: np.ndarray, values: np.ndarray, order: np.ndarray, spans: np.ndarray, scores: np.ndarray
) -> None:
    """Add each leaf's value to the scores of its rows in one shard."""
    for leaf in leaves:
        begin, end = spans[leaf, 0], spans[leaf, 1]
        # An output's rows have a stretch of `order` to themselves.
        own = scores[min(begin // scores.shape[1], len(scores) - 1)]
        for row in order[begin:end]:
            own[row] += values[leaf]


@allocating
def update_scores(
    tiles: np.ndarray,
    routes: np.ndarray,
    values: np.ndarray,
    scores: np.ndarray,
    start: int,
    stop: int,
) -> np.ndarray:
    """Walk blocks of rows down the trees in step, and return the rows per leaf."""
    counts = np.zeros(len(routes), np.int64)
    at = np.empty(_BLOCK_ROWS, np.uint32)
    # A row's bins lie together in its tiles. This is where each node finds its bin for row 0.
    _, n_rows, width = tiles.shape
    bins, origin = tiles.ravel(), np.empty(len(routes), np.int64)
    for node in range(len(routes)):
        origin[node] = routes[node].column // width * n_rows * width + routes[node].column % width
    for low in range(start, stop, _BLOCK_ROWS):
        size = min(_BLOCK_ROWS, stop - low)
        for output in range(len(scores)):
            for i in range(size):
                at[i] = output
            moving = True
            while moving:
                for i in range(size):
                    route = routes[at[i]]
                    bin_ = bins[unsigned(origin[at[i]] + (low + i) * width)]
                    at[i] = route.left + 1 - _goes_left(route, bin_)
                moving = False
                for i in range(size):
                    if routes[at[i]].left != at[i]:
                        moving = True
                        break
            for i in range(size):
                scores[output, unsigned(low + i)] += values[at[i]]
                counts[at[i]] += 1
    return counts
