"""Adding a round's trees to the scores: by the nodes' lists of rows, or by walking every row."""

import numpy as np

from gbdt_gpu.backends.cpu.partition import MOST_BINS, sends_left, unpack_sides
from gbdt_gpu.backends.cpu.runtime.compiling import allocating, inline, unsigned
from gbdt_gpu.backends.cpu.runtime.parallel import SharedCall, dispatch, this_call, worker_range
from gbdt_gpu.backends.records import NONE

_WALK_ROWS = 64


@inline
def _same_split(one: np.void, other: np.void) -> bool:
    same = one["column"] == other["column"]
    for word in range(len(one["goes_left"])):
        same &= one["goes_left"][word] == other["goes_left"][word]
    return bool(same)


@allocating
def find_lists(routes: np.ndarray, made: np.ndarray, n_outputs: int, n_columns: int) -> np.ndarray:
    """For each node of some trees, the one that has its rows after the partitions `made`.

    That is NONE for the two leaves of a split that was not made. If the lists are of no use for
    these trees, the result is empty.
    """
    size = n_outputs
    for route in made:
        size = max(size, route.left + 2)
    made_index, lists = np.full(size, NONE), np.full(len(routes), NONE)
    for index, route in enumerate(made):
        made_index[route.node] = index
    for root in range(n_outputs):
        lists[root] = root
    for node, route in enumerate(routes):
        if route.left == node:
            continue
        if lists[node] == NONE:
            return lists[:0]
        index = made_index[lists[node]]
        if index != NONE and _same_split(made[index], route):
            lists[route.left], lists[route.left + 1] = made[index].left, made[index].left + 1
        elif route.column >= n_columns:
            return lists[:0]
    return lists


@allocating
def add_by_lists(
    call: SharedCall,
    columns: np.ndarray,
    routes: np.ndarray,
    values: np.ndarray,
    lists: np.ndarray,
    order: np.ndarray,
    spans: np.ndarray,
    scores: np.ndarray,
    leaf_rows: np.ndarray,
) -> None:
    """Add each leaf's value to the scores of the rows that its list holds.

    Trees' last splits divide no lists, so their rows are routed here, in the same pass. `leaf_rows`
    begins as zeros, and gets each shard's number of rows in each leaf.
    """
    if dispatch(call, this_call()):
        return
    counts, sides = leaf_rows[call.worker], np.empty(MOST_BINS, np.uint8)
    for node, route in enumerate(routes):
        if lists[node] == NONE or (route.left != node and lists[route.left] != NONE):
            continue
        begin, end = spans[call.worker, lists[node], 0], spans[call.worker, lists[node], 1]
        # An output's rows have a stretch of `order` to themselves.
        rows = order[begin:end]
        output_scores = scores[min(begin // scores.shape[1], len(scores) - 1)]
        if route.left == node:
            counts[node], value = len(rows), values[node]
            for i in range(len(rows)):
                output_scores[rows[i]] += value
            continue
        unpack_sides(route, sides)
        column, right, n_left = columns[route.column], unsigned(route.left + 1), 0
        for i in range(len(rows)):
            row = rows[i]
            left = sides[column[row]]
            output_scores[row] += values[right - unsigned(left)]
            n_left += left
        counts[route.left], counts[route.left + 1] = n_left, len(rows) - n_left


@allocating
def add_by_walking(
    call: SharedCall,
    tiles: np.ndarray,
    routes: np.ndarray,
    values: np.ndarray,
    scores: np.ndarray,
    leaf_rows: np.ndarray,
) -> None:
    """As `add_by_lists`, for rows that the lists do not hold, by walking them down the trees.

    A block of rows takes each step together, so that their loads overlap.
    """
    if dispatch(call, this_call()):
        return
    (start, stop), counts = worker_range(call, scores.shape[1]), leaf_rows[call.worker]
    row_nodes = np.empty(_WALK_ROWS, np.uint32)
    # A row's bins lie together in its tiles. This is where each node finds its bin for row 0.
    _, n_rows, width = tiles.shape
    bins, origin = tiles.ravel(), np.empty(len(routes), np.int64)
    for node in range(len(routes)):
        origin[node] = routes[node].column // width * n_rows * width + routes[node].column % width
    for low in range(start, stop, _WALK_ROWS):
        size = min(_WALK_ROWS, stop - low)
        for output in range(len(scores)):
            for i in range(size):
                row_nodes[i] = output
            moving = True
            while moving:
                for i in range(size):
                    route = routes[row_nodes[i]]
                    bin_ = bins[unsigned(origin[row_nodes[i]] + (low + i) * width)]
                    row_nodes[i] = route.left + 1 - sends_left(route, bin_)
                moving = False
                for i in range(size):
                    if routes[row_nodes[i]].left != row_nodes[i]:
                        moving = True
                        break
            for i in range(size):
                scores[output, unsigned(low + i)] += values[row_nodes[i]]
                counts[row_nodes[i]] += 1
