"""Raw rows through finished trees, a block at a time and without branching on the data."""

from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cpu.runtime.compiling import allocating, inline, internal, unsigned
from gbdt_gpu.backends.cpu.runtime.parallel import Team, lead, part, this_call
from gbdt_gpu.backends.records import Forest
from gbdt_gpu.backends.sparse import SparsePage

UNKNOWN = -1
_BLOCK_ROWS = 64
_FEW_ROWS = 16
# Trees take their turns on this many rows, which stay in cache, as a tree does during its turn.
_TURN_ROWS = 1024
# Down to this depth, few rows have reached their leaves, and looking for that does not pay.
_BLIND_DEPTH = 8


class Trees(NamedTuple):
    """One output's part of a `Forest`."""

    nodes: np.ndarray
    sets: np.ndarray
    roots: np.ndarray
    depths: np.ndarray


@inline
def _has_nan(values: np.ndarray) -> bool:
    found = False
    for i in range(len(values)):
        found |= values[i] != values[i]
    return found


@inline
def _step(block: np.ndarray, stride: int, trees: Trees, missing: bool, at: np.ndarray) -> None:
    """Take each of `at` one node down, by row `stride` times its index. The usual case is apart."""
    nodes, sets = trees.nodes, trees.sets
    if len(sets) == 1 and not missing:
        for i in range(len(at)):
            node = nodes[at[i]]
            at[i] = node.left + (block[unsigned(i * stride), node.feature] > node.threshold)
        return
    for i in range(len(at)):
        node = nodes[at[i]]
        value = block[unsigned(i * stride), node.feature]
        right = (value > node.threshold) | (np.isnan(value) & (node.missing_left == 0))
        if node.set and not np.isnan(value):
            level = np.int64(value)
            right = sets[node.set, level >> 5] >> (level & 31) & 1 == 0
        at[i] = node.left + right


@inline
def _walk(
    block: np.ndarray, stride: int, trees: Trees, depth: int, missing: bool, at: np.ndarray
) -> None:
    nodes, moving = trees.nodes, 0
    for level in range(depth):
        while level >= _BLIND_DEPTH and moving < len(at) and nodes[at[moving]].left == at[moving]:
            moving += 1
        if moving == len(at):
            return
        _step(block, stride, trees, missing, at)


@internal
def _add_block(
    page: np.ndarray, trees: Trees, missing: bool, scores: np.ndarray, room: np.ndarray
) -> None:
    """Walks go in step, so that their loads overlap: many rows down a tree, or a row down many."""
    nodes, _, roots, depths = trees
    for row in range(len(scores) * (len(scores) < _FEW_ROWS)):
        for first in range(0, len(roots), _BLOCK_ROWS):
            at, depth = room[: len(roots) - first], 0
            for i in range(len(at)):
                at[i], depth = roots[first + i], max(depth, depths[first + i])
            _walk(page[row:], 0, trees, depth, missing, at)
            for i in range(len(at)):
                scores[row] += nodes[at[i]].value
    for tree in range(len(roots) * (len(scores) >= _FEW_ROWS)):
        for low in range(0, len(scores), _BLOCK_ROWS):
            own = scores[low : low + _BLOCK_ROWS]
            at, root = room[: len(own)], roots[tree]
            for i in range(len(at)):
                at[i] = root
            _walk(page[low:], 1, trees, depths[tree], missing, at)
            for i in range(len(at)):
                own[i] += nodes[at[i]].value


@allocating
def add_trees(team: Team, page: np.ndarray, missing: int, trees: Trees, scores: np.ndarray) -> None:
    """`missing` says whether the page has any NaN: 1, 0, or UNKNOWN."""
    if lead(team, this_call()):
        return
    (start, stop), at = part(team, len(page)), np.empty(_BLOCK_ROWS, np.uint32)
    for low in range(start, stop, _TURN_ROWS):
        high = min(low + _TURN_ROWS, stop)
        rows, own_scores = page[low:high], scores[low:high]
        has_nan = _has_nan(rows.reshape(rows.size)) if missing == UNKNOWN else missing > 0
        _add_block(rows, trees, has_nan, own_scores, at)


def narrowed(forest: Forest, n_features: int) -> tuple[np.ndarray, np.ndarray]:
    """The nodes, with the features they use numbered from 1; and every feature's number, or 0."""
    nodes, numbers = forest.nodes.copy(), np.zeros(n_features, np.uint32)
    used = np.unique(nodes["feature"])
    numbers[used] = np.arange(1, len(used) + 1)
    nodes["feature"] = numbers[nodes["feature"]]
    return nodes, numbers


@allocating
def add_trees_to_entries(
    team: Team,
    page: SparsePage,
    blank: float,
    numbers: np.ndarray,
    trees: Trees,
    scores: np.ndarray,
) -> None:
    """Spread a block of rows over the features that the trees use, walk it, and clear it again."""
    if lead(team, this_call()):
        return
    (starts, features, values), (start, stop) = page, part(team, len(scores))
    starts, scores = starts[start : stop + 1], scores[start:stop]
    at, height = np.empty(_BLOCK_ROWS, np.uint32), min(_BLOCK_ROWS, len(scores))
    missing = blank != 0 or _has_nan(values[starts[0] : starts[-1]])
    # By column, since most rows of a sparse block take the same way down a tree.
    block = np.full((numbers.max() + 1, height), blank, values.dtype).T
    for low in range(0, len(scores), _BLOCK_ROWS):
        own_scores = scores[low : low + _BLOCK_ROWS]
        for clearing in (False, True):
            for i in range(len(own_scores)):
                for entry in range(starts[low + i], starts[low + i + 1]):
                    block[i, numbers[features[entry]]] = blank if clearing else values[entry]
            if not clearing:
                _add_block(block, trees, missing, own_scores, at)
