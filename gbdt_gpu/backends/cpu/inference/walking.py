"""Raw rows through finished trees, a block at a time and without branching on the data."""

from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cpu.runtime.compiling import allocating, inline, internal, unsigned
from gbdt_gpu.backends.cpu.runtime.parallel import SharedCall, dispatch, this_call, worker_range
from gbdt_gpu.backends.records import Forest
from gbdt_gpu.backends.sparse import SparsePage

UNKNOWN = -1
BLOCK_ROWS = 64
_FEW_ROWS = 16
# All trees are walked by this many rows at a time, so that both the rows and a tree stay in cache.
_CHUNK_ROWS = 1024
# Down to this depth, few rows have reached their leaves, and looking for that does not pay.
_UNCHECKED_DEPTH = 8


class Trees(NamedTuple):
    """One output's part of a `Forest`."""

    nodes: np.ndarray
    sets: np.ndarray
    roots: np.ndarray
    depths: np.ndarray


@inline
def has_nan(values: np.ndarray) -> bool:
    is_found = False
    for i in range(len(values)):
        is_found |= values[i] != values[i]
    return is_found


@inline
def _step(
    block: np.ndarray, stride: int, trees: Trees, missing: bool, positions: np.ndarray
) -> None:
    """Move each of `positions` one node down. Position i follows the row `i * stride`.

    The usual case, without categories or missing values, has a loop of its own.
    """
    nodes, sets = trees.nodes, trees.sets
    if len(sets) == 1 and not missing:
        for i in range(len(positions)):
            node = nodes[positions[i]]
            positions[i] = node.left + (block[unsigned(i * stride), node.feature] > node.threshold)
        return
    for i in range(len(positions)):
        node = nodes[positions[i]]
        value = block[unsigned(i * stride), node.feature]
        right = (value > node.threshold) | (np.isnan(value) & (node.missing_left == 0))
        if node.set and not np.isnan(value):
            category = np.int64(value)
            right = sets[node.set, category >> 5] >> (category & 31) & 1 == 0
        positions[i] = node.left + right


@inline
def _walk(
    block: np.ndarray, stride: int, trees: Trees, depth: int, missing: bool, positions: np.ndarray
) -> None:
    """Move `positions` down to their leaves. A leaf leads to itself, so extra steps do no harm."""
    nodes, moving = trees.nodes, 0
    for step in range(depth):
        while (
            step >= _UNCHECKED_DEPTH
            and moving < len(positions)
            and nodes[positions[moving]].left == positions[moving]
        ):
            moving += 1
        if moving == len(positions):
            return
        _step(block, stride, trees, missing, positions)


@internal
def add_block(
    page: np.ndarray, trees: Trees, missing: bool, scores: np.ndarray, scratch: np.ndarray
) -> None:
    """Add every tree to the scores of some rows.

    Many walks take each step together, so that their loads overlap: a block of rows down one tree
    or, where rows are few, one row down a block of trees.
    """
    nodes, _, roots, depths = trees
    for row in range(len(scores) * (len(scores) < _FEW_ROWS)):
        for first in range(0, len(roots), BLOCK_ROWS):
            positions, depth = scratch[: len(roots) - first], 0
            for i in range(len(positions)):
                positions[i], depth = roots[first + i], max(depth, depths[first + i])
            _walk(page[row:], 0, trees, depth, missing, positions)
            for i in range(len(positions)):
                scores[row] += nodes[positions[i]].value
    for tree in range(len(roots) * (len(scores) >= _FEW_ROWS)):
        for low in range(0, len(scores), BLOCK_ROWS):
            block_scores = scores[low : low + BLOCK_ROWS]
            positions, root = scratch[: len(block_scores)], roots[tree]
            for i in range(len(positions)):
                positions[i] = root
            _walk(page[low:], 1, trees, depths[tree], missing, positions)
            for i in range(len(positions)):
                block_scores[i] += nodes[positions[i]].value


@allocating
def add_trees(
    call: SharedCall, page: np.ndarray, missing: int, trees: Trees, scores: np.ndarray
) -> None:
    """Add trees to a dense page's scores. `missing` is whether it has a NaN: 1, 0, or UNKNOWN."""
    if dispatch(call, this_call()):
        return
    (start, stop), positions = worker_range(call, len(page)), np.empty(BLOCK_ROWS, np.uint32)
    for low in range(start, stop, _CHUNK_ROWS):
        high = min(low + _CHUNK_ROWS, stop)
        rows, block_scores = page[low:high], scores[low:high]
        is_missing = has_nan(rows.reshape(rows.size)) if missing == UNKNOWN else missing > 0
        add_block(rows, trees, is_missing, block_scores, positions)


def narrowed(forest: Forest, n_features: int) -> tuple[np.ndarray, np.ndarray]:
    """The nodes, with the features they use numbered from 1; and every feature's number, or 0."""
    nodes, numbers = forest.nodes.copy(), np.zeros(n_features, np.uint32)
    used = np.unique(nodes["feature"])
    numbers[used] = np.arange(1, len(used) + 1)
    nodes["feature"] = numbers[nodes["feature"]]
    return nodes, numbers


@allocating
def add_trees_to_sparse(
    call: SharedCall,
    page: SparsePage,
    blank: float,
    numbers: np.ndarray,
    trees: Trees,
    scores: np.ndarray,
) -> None:
    """Spread a block of rows over the features that the trees use, walk it, and clear it again."""
    if dispatch(call, this_call()):
        return
    (starts, features, values), (start, stop) = page, worker_range(call, len(scores))
    starts, scores = starts[start : stop + 1], scores[start:stop]
    positions, height = np.empty(BLOCK_ROWS, np.uint32), min(BLOCK_ROWS, len(scores))
    missing = blank != 0 or has_nan(values[starts[0] : starts[-1]])
    # By column, since most rows of a sparse block take the same path down a tree.
    block = np.full((numbers.max() + 1, height), blank, values.dtype).T
    for low in range(0, len(scores), BLOCK_ROWS):
        block_scores = scores[low : low + BLOCK_ROWS]
        for clearing in (False, True):
            for i in range(len(block_scores)):
                for stored in range(starts[low + i], starts[low + i + 1]):
                    block[i, numbers[features[stored]]] = blank if clearing else values[stored]
            if not clearing:
                add_block(block, trees, missing, block_scores, positions)
