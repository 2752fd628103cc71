"""The leaves that rows end in."""

from collections.abc import Iterator, Sequence

import numpy as np

from gbdt_gpu.backends import host_memory
from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.backends.tables import AnyTable
from gbdt_gpu.ensemble.trees import numbering_forest

# Leaves are found for about this many rows times trees at once.
_LEAVES_AT_ONCE, _MOST_TREES = 1 << 24, 1 << 12


def _blocks(backend: Backend, table: AnyTable, trees: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    step = min(_MOST_TREES, max(1, _LEAVES_AT_ONCE // max(1, table.shape[0])))
    for start in range(0, len(trees), step):
        yield backend.predict(table, numbering_forest(trees[start : start + step]), None)


def leaves_by_tree(
    backend: Backend, table: AnyTable, trees: Sequence[np.ndarray]
) -> Iterator[np.ndarray]:
    return (leaves.astype(np.int32) for block in _blocks(backend, table, trees) for leaves in block)


def find_leaves(backend: Backend, table: AnyTable, trees: Sequence[np.ndarray]) -> np.ndarray:
    host_memory.require_for_result(table.shape[0], len(trees), 4)
    leaves, start = np.empty((table.shape[0], len(trees)), np.int32), 0
    for block in _blocks(backend, table, trees):
        leaves[:, start : start + len(block)] = block.T
        start += len(block)
    return leaves
