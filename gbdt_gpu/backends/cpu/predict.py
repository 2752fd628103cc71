"""Raw rows through finished trees, a block at a time and without branching on the data."""

import numpy as np

from gbdt_gpu.backends.cpu.compiling import jit, unsigned

_BLOCK_ROWS = 64
# Trees take their turns on this many rows, which stay in cache, as a tree does during its turn.
_TURN_ROWS = 1024


@jit
def _add_tree(
    page: np.ndarray,
    nodes: np.ndarray,
    sets: np.ndarray,
    root: int,
    scores: np.ndarray,
    at: np.ndarray,
) -> None:
    for low in range(0, len(page), _BLOCK_ROWS):
        size = min(_BLOCK_ROWS, len(page) - low)
        for i in range(size):
            at[i] = root
        moving = True
        while moving:
            for i in range(size):
                node = nodes[at[i]]
                value = page[unsigned(low + i), node.feature]
                right = (value > node.threshold) | (np.isnan(value) & (node.missing_left == 0))
                if node.set and not np.isnan(value):
                    level = np.int64(value)
                    right = sets[node.set, level >> 5] >> (level & 31) & 1 == 0
                at[i] = node.left + right
            moving = False
            for i in range(size):
                if nodes[at[i]].left != at[i]:
                    moving = True
                    break
        for i in range(size):
            scores[unsigned(low + i)] += nodes[at[i]].value


@jit
def add_trees(
    page: np.ndarray, nodes: np.ndarray, sets: np.ndarray, roots: np.ndarray, scores: np.ndarray
) -> None:
    at = np.empty(_BLOCK_ROWS, np.uint32)
    for low in range(0, len(page), _TURN_ROWS):
        rows, own_scores = page[low : low + _TURN_ROWS], scores[low : low + _TURN_ROWS]
        for root in roots:
            _add_tree(rows, nodes, sets, root, own_scores, at)
