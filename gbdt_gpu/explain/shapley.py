"""SHAP values of a table's rows, from a backend."""

from dataclasses import replace
from typing import Any

import numpy as np

from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.backends.records import TraversalPlan
from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.backends.tables import AnyTable, Table
from gbdt_gpu.data.encoding.encoder import Encoding


class _Dense:
    """Some features of a sparse table, as a `Table`."""

    is_by_column = False

    def __init__(self, table: SparseTable, features: np.ndarray) -> None:
        self.table, self.features = table, features
        self.shape = table.shape[0], len(features)
        self.dtype, self.blank = table.dtype, table.blank

    def read(self, rows: slice | np.ndarray) -> np.ndarray:
        starts, features, values = self.table.sparse_page(rows)
        page = np.full((len(starts) - 1, len(self.features)), self.blank, self.dtype)
        places = np.searchsorted(self.features[:-1], features)
        kept = self.features[places] == features
        page[np.arange(len(page)).repeat(np.diff(starts))[kept], places[kept]] = values[kept]
        page.flags.writeable = False
        return page

    def copy_into(self, out: np.ndarray, rows: slice | np.ndarray, columns: slice) -> None:
        out[...] = self.read(rows)[:, columns]

    def select(self, rows: np.ndarray) -> "_Dense":
        return _Dense(self.table.select(rows), self.features)


def _as_dense(table: AnyTable, traversal: TraversalPlan) -> tuple[Table, TraversalPlan]:
    if not isinstance(table, SparseTable):
        return table, traversal
    nodes = traversal.forest.nodes.copy()
    features, nodes["feature"] = np.unique(nodes["feature"], return_inverse=True)
    forest = replace(traversal.forest, nodes=nodes)
    return _Dense(table, features), replace(traversal, forest=forest)


def players(encoding: Encoding, n_columns: int) -> np.ndarray:
    """For each feature, whose value it adds to: its column's, or that of its `joint_columns`."""
    by_feature = encoding.sources(n_columns)
    sizes = [1] * len(encoding.arithmetic) + [len(pair.kinds) for pair in encoding.pairs]
    joint = np.arange(len(sizes)).repeat(np.array(sizes, np.int64))
    stop = encoding.first_word(n_columns)
    by_feature[stop - len(joint) : stop] = n_columns + joint
    return by_feature


def by_column(values: np.ndarray, encoding: Encoding, n_columns: int, axis: int = 2) -> np.ndarray:
    """From the values of all `players` and the bias. That of two columns goes half to each."""
    by_player = np.moveaxis(values, axis, 0)
    for player, columns in enumerate(encoding.joint_columns, n_columns):
        for column in columns:
            by_player[column] += by_player[player] / 2
    return np.delete(values, slice(n_columns, -1), axis) if encoding.joint_columns else values


def column_pairs(
    traversal: TraversalPlan, encoding: Encoding, n_columns: int
) -> tuple[np.ndarray, Any]:
    """For a plan of interaction values: the pairs of columns that interact, and the sparse matrix
    that takes the plan's sums to each pair's two values together, as `by_column` would.
    """
    from scipy.sparse import coo_array  # slow to import

    width = n_columns + len(encoding.joint_columns) + 1
    halves = np.array([*np.arange(n_columns).repeat(2).reshape(-1, 2), *encoding.joint_columns])
    ones, others = np.divmod(traversal.columns, width)
    is_pair, numbers = ones != others, np.arange(len(ones))
    # A pair's sum stands twice in the matrix, and is taken off the diagonal of both its players.
    rows = np.concatenate([ones, ones[is_pair], others[is_pair]])
    columns = np.concatenate([others, ones[is_pair], others[is_pair]])
    sums = np.concatenate([numbers, numbers[is_pair], numbers[is_pair]])
    factors = np.append(1.0 + is_pair, np.full(2 * is_pair.sum(), -1.0)) / 4
    first, second = halves[rows].repeat(2, axis=1), np.tile(halves[columns], 2)
    entries, _ = kept = np.nonzero(first != second)
    keys = np.minimum(first, second)[kept] * n_columns + np.maximum(first, second)[kept]
    keys, positions = np.unique(keys, return_inverse=True)
    shares = coo_array((factors[entries], (positions, sums[entries])), (len(keys), len(ones)))
    return np.stack(np.divmod(keys, n_columns), axis=1), shares.tocsr()


def _sums(backend: Backend, table: AnyTable, traversal: TraversalPlan, size: int) -> np.ndarray:
    """Shaped (rows, outputs, size), with the expected score last."""
    values = np.zeros((table.shape[0], len(traversal.expected), size))
    if len(values) and len(traversal.visits):
        dense, traversal = _as_dense(table, traversal)
        backend.contributions(dense, traversal, values)
    values[:, :, -1] = traversal.expected
    return values


def shap_values(
    backend: Backend, table: AnyTable, traversal: TraversalPlan, n_columns: int
) -> np.ndarray:
    """Shaped (rows, outputs, columns + 1), with the expected score last."""
    return _sums(backend, table, traversal, n_columns + 1)


def interaction_values(
    backend: Backend, table: AnyTable, traversal: TraversalPlan, n_columns: int
) -> np.ndarray:
    """Shaped (rows, outputs, columns + 1, columns + 1). Each line sums to its SHAP value."""
    width = n_columns + 1
    values = _sums(backend, table, traversal, width * width)
    matrices = values.reshape(*values.shape[:2], width, width)
    diagonal = values[:, :, :: width + 1]
    shap = diagonal.copy()
    diagonal[...] = 0
    diagonal[...] = shap - matrices.sum(axis=3)
    return matrices
