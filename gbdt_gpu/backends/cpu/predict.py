"""Raw rows through finished trees, a block at a time and without branching on the data."""

import numpy as np

from gbdt_gpu.backends.cpu.compiling import allocating, jit, unsigned
from gbdt_gpu.backends.records import Forest
from gbdt_gpu.backends.sparse import SparsePage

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
    for low in range(0, len(scores), _BLOCK_ROWS):
        size = min(_BLOCK_ROWS, len(scores) - low)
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


@allocating
def add_trees(
    page: np.ndarray, nodes: np.ndarray, sets: np.ndarray, roots: np.ndarray, scores: np.ndarray
) -> None:
    at = np.empty(_BLOCK_ROWS, np.uint32)
    for low in range(0, len(page), _TURN_ROWS):
        rows, own_scores = page[low : low + _TURN_ROWS], scores[low : low + _TURN_ROWS]
        for root in roots:
            _add_tree(rows, nodes, sets, root, own_scores, at)


def narrowed(forest: Forest, n_features: int) -> tuple[np.ndarray, np.ndarray]:
    """The nodes, with the features they use numbered from 1; and every feature's number, or 0."""
    nodes, numbers = forest.nodes.copy(), np.zeros(n_features, np.uint32)
    used = np.unique(nodes["feature"])
    numbers[used] = np.arange(1, len(used) + 1)
    nodes["feature"] = numbers[nodes["feature"]]
    return nodes, numbers


@allocating
def add_trees_to_entries(
    page: SparsePage,
    blank: float,
    numbers: np.ndarray,
    nodes: np.ndarray,
    sets: np.ndarray,
    roots: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Spread a block of rows over the features that the trees use, walk it, and clear it again."""
    starts, features, values = page
    at, height = np.empty(_BLOCK_ROWS, np.uint32), min(_BLOCK_ROWS, len(scores))
    # By column, since most rows of a sparse block take the same way down a tree.
    block = np.full((numbers.max() + 1, height), blank, values.dtype).T
    for low in range(0, len(scores), _BLOCK_ROWS):
        own_scores = scores[low : low + _BLOCK_ROWS]
        for clearing in (False, True):
            for i in range(len(own_scores)):
                for entry in range(starts[low + i], starts[low + i + 1]):
                    block[i, numbers[features[entry]]] = blank if clearing else values[entry]
            for root in roots[: 0 if clearing else len(roots)]:
                _add_tree(block, nodes, sets, root, own_scores, at)
