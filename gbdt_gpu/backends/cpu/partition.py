"""Dividing a node's list of rows.

The rows are cut into shards, one per thread. A node owns one span of `order` in each shard, so the
threads divide their own spans without meeting, and rows stay in ascending order:

    order:  | shard 0: node 3, node 4, node 2 | shard 1: node 3, node 4, node 2 |
"""

import numpy as np

from gbdt_gpu.backends.cpu.binning import Listed
from gbdt_gpu.backends.cpu.runtime.compiling import allocating, inline, jit, unsigned
from gbdt_gpu.backends.cpu.runtime.intrinsics import move, prefetch
from gbdt_gpu.backends.cpu.runtime.parallel import Team, lead, part, this_call
from gbdt_gpu.backends.records import BIN_COUNT

_LOOKAHEAD = 48
MOST_BINS = max(BIN_COUNT.values())


@jit
def plant(team: Team, order: np.ndarray, spans: np.ndarray, n_rows: int) -> None:
    """Give all of each shard's rows to each root."""
    if lead(team, this_call()):
        return
    start, stop = part(team, n_rows)
    for root, first in enumerate(range(0, len(order), n_rows)):
        spans[team.worker, root, 0], spans[team.worker, root, 1] = first + start, first + stop
        for row in range(start, stop):
            order[unsigned(first + row)] = row


@inline
def sends_left(route: np.void, bin_: int) -> np.int64:
    return np.int64(route["goes_left"][unsigned(bin_ >> 5)] >> (bin_ & 31)) & 1


@inline
def spread_sides(route: np.void, sides: np.ndarray) -> None:
    """A byte for each bin, which is quicker to look up than a bit: 1 if it goes left."""
    for index, word in enumerate(route["goes_left"]):
        for bit in range(32):
            sides[unsigned(32 * index + bit)] = word >> bit & 1


@inline
def _divide_by_column(
    column: np.ndarray, route: np.void, rows: np.ndarray, spare: np.ndarray, sides: np.ndarray
) -> int:
    spread_sides(route, sides)
    n_left = n_right = unsigned(0)
    for i in range(len(rows)):
        prefetch(column, rows[unsigned(min(i + _LOOKAHEAD, len(rows) - 1))])
        row = rows[i]
        left = unsigned(sides[column[row]])
        # Write to both sides and keep one: a branch here would be mispredicted half the time.
        rows[n_left] = spare[n_right] = row
        n_left += left
        n_right += left ^ unsigned(1)
    move(rows, np.int64(n_left), spare, 0, len(rows) - np.int64(n_left))
    return np.int64(n_left)  # type: ignore[return-value]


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
    stay = sends_left(route, listed.defaults[feature])
    own = slice(listed.column_starts[feature], listed.column_starts[feature + 1])
    entry_rows, bins = listed.rows[own], listed.bins[own]
    at = settled = n_moved = 0
    for entry in range(_gallop(entry_rows, 0, rows[0]) if len(rows) else len(bins), len(bins)):
        if sends_left(route, bins[entry]) == stay:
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


@inline
def _divide(
    columns: np.ndarray,
    listed: Listed | None,
    route: np.void,
    order: np.ndarray,
    spans: np.ndarray,
    spare: np.ndarray,
    sides: np.ndarray,
) -> None:
    begin, end, child = spans[route["node"], 0], spans[route["node"], 1], route["left"]
    rows, left, column = order[begin:end], (0, 0), route["column"]
    if column < len(columns):
        left = 0, _divide_by_column(columns[column], route, rows, spare, sides)
    elif listed is not None:
        left = _divide_by_entries(listed, column - len(columns), route, rows, spare)
    right = (left[1], len(rows)) if left[0] == 0 else (0, left[0])
    for side in range(2):
        spans[child, side], spans[child + 1, side] = begin + left[side], begin + right[side]


@allocating
def partition(
    team: Team,
    columns: np.ndarray,
    listed: Listed | None,
    routes: np.ndarray,
    order: np.ndarray,
    spans: np.ndarray,
    spare: np.ndarray,
) -> None:
    """`spans[shard, node]` is where a node's rows of a shard begin and end in `order`."""
    if lead(team, this_call()):
        return
    sides, own = np.empty(MOST_BINS, np.uint8), spare[part(team, len(spare))[0] :]
    for route in routes:
        _divide(columns, listed, route, order, spans[team.worker], own, sides)
