"""Raw rows through finished trees."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gbdt_gpu.backends.records import Forest
from gbdt_gpu.backends.reference.binning import PAGE_BYTES
from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.backends.tables import AnyTable, pages

# From one feature for each row of a page to their values.
Reader = Callable[[np.ndarray], np.ndarray]


def _reader(table: AnyTable, rows: slice) -> Reader:
    numbers = np.arange(rows.stop - rows.start)
    if not isinstance(table, SparseTable):
        page = table.read(rows).astype(np.float64)
        return lambda features: page[numbers, features]
    starts, stored, values = table.sparse_page(rows)
    origins = numbers * table.shape[1]
    keys = np.append(origins.repeat(np.diff(starts)) + stored, np.iinfo(np.int64).max)
    values = np.append(values.astype(np.float64), table.blank)

    def read(features: np.ndarray) -> np.ndarray:
        positions = np.searchsorted(keys, origins + features)
        return np.where(keys[positions] == origins + features, values[positions], table.blank)

    return read


def goes_left(forest: Forest, node: np.ndarray, values: np.ndarray) -> np.ndarray:
    category = np.where(node["set"] > 0, np.nan_to_num(values), 0).astype(np.int64)
    in_set = forest.sets[node["set"], category // 32] >> category % 32 & 1 == 1
    left = np.where(node["set"] > 0, in_set, values <= node["threshold"])
    return np.where(np.isnan(values), node["missing_left"] == 1, left)


def _leaf_values(forest: Forest, nodes: np.ndarray, read: Reader) -> np.ndarray:
    while True:
        node = forest.nodes[nodes]
        following = node["left"] + ~goes_left(forest, node, read(node["feature"]))
        if (following == nodes).all():
            return node["value"]
        nodes = following


@dataclass(frozen=True)
class HeldTable:
    table: AnyTable

    @np.errstate(over="ignore")
    def add(self, forest: Forest, scores: np.ndarray) -> None:
        scores = scores.reshape(len(forest.base_scores), self.table.shape[0])
        for rows in pages(self.table, PAGE_BYTES):
            read = _reader(self.table, rows)
            for output, roots in enumerate(np.split(forest.roots, forest.first_tree[1:-1])):
                for root in roots:
                    nodes = np.full(rows.stop - rows.start, root)
                    scores[output, rows] += _leaf_values(forest, nodes, read)
