"""Routing binned rows: dividing a node's list of rows, and adding a tree to the scores.

The rows are cut into shards, one per thread. A node owns one span of `order` in each shard, so the
threads divide their own spans without meeting, and rows stay in ascending order:

    order:  | shard 0: node 3, node 4, node 2 | shard 1: node 3, node 4, node 2 |
"""

import numpy as np

from gbdt_gpu.backends.cpu.compiling import jit, unsigned
from gbdt_gpu.backends.cpu.intrinsics import prefetch

_LOOKAHEAD = 48
_BLOCK_ROWS = 64


@jit
def number_rows(order: np.ndarray, n_rows: int, start: int, stop: int) -> None:
    """List a shard's rows once for each output."""
    for first in range(0, len(order), n_rows):
        for row in range(start, stop):
            order[unsigned(first + row)] = row


@jit
def partition_shard(
    columns: np.ndarray, routes: np.ndarray, order: np.ndarray, spans: np.ndarray, spare: np.ndarray
) -> None:
    """`spans[node]` is where the node begins and ends in `order`, within this shard."""
    for route in routes:
        begin, end = spans[route.node, 0], spans[route.node, 1]
        rows, column, goes_left = order[begin:end], columns[route.column], route.goes_left
        n_left = n_right = np.int64(0)
        for i in range(len(rows)):
            prefetch(column, rows[unsigned(min(i + _LOOKAHEAD, len(rows) - 1))])
            row = rows[i]
            bin_ = column[row]
            left = np.int64(goes_left[unsigned(bin_ >> 5)] >> (bin_ & 31)) & 1
            # Write to both sides and keep one: a branch here would be mispredicted half the time.
            rows[unsigned(n_left)] = spare[unsigned(n_right)] = row
            n_left += left
            n_right += 1 - left
        for i in range(n_right):
            rows[unsigned(n_left + i)] = spare[i]
        spans[route.left, 0], spans[route.left, 1] = begin, begin + n_left
        spans[route.left + 1, 0], spans[route.left + 1, 1] = begin + n_left, end


@jit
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
                    left = np.int64(route.goes_left[unsigned(bin_ >> 5)] >> (bin_ & 31)) & 1
                    at[i] = route.left + 1 - left
                moving = False
                for i in range(size):
                    if routes[at[i]].left != at[i]:
                        moving = True
                        break
            for i in range(size):
                scores[output, unsigned(low + i)] += values[at[i]]
                counts[at[i]] += 1
    return counts
