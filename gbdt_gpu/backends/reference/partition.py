"""Routing binned rows."""

import numpy as np

from gbdt_gpu.backends.layout import runs
from gbdt_gpu.backends.reference.binning import Bins


def _sparse_bins(bins: Bins, places: np.ndarray, rows: np.ndarray) -> np.ndarray:
    assert bins.sparse is not None
    layout, (starts, stored) = bins.layout, bins.sparse
    counts = starts[rows + 1] - starts[rows]
    owner = np.arange(len(rows)).repeat(counts)
    first_bins = layout.offsets[places] - layout.column_offsets[-1]
    stored_bins = stored[runs(starts[rows], counts)] - first_bins[owner]
    inside = (stored_bins >= 0) & (stored_bins < layout.sizes[places][owner])
    row_bins = layout.defaults[places]
    row_bins[owner[inside]] = stored_bins[inside]
    return row_bins


def _row_bins(bins: Bins, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    layout, is_sparse = bins.layout, columns >= bins.layout.n_columns
    row_bins = bins.columns[np.where(is_sparse, 0, columns), rows]
    if is_sparse.any():
        places = columns[is_sparse] - layout.n_columns + layout.first_sparse
        row_bins[is_sparse] = _sparse_bins(bins, places, rows[is_sparse])
    return row_bins


def step(bins: Bins, routes: np.ndarray, nodes: np.ndarray | int, rows: np.ndarray) -> np.ndarray:
    """The node that each row reaches by following `routes[nodes]`."""
    row_bins = _row_bins(bins, np.broadcast_to(routes["column"][nodes], rows.shape), rows)
    goes_left = (routes["goes_left"][nodes, row_bins // 32] >> (row_bins % 32)) & 1
    return routes["left"][nodes] + (goes_left == 0)


def find_leaves(bins: Bins, routes: np.ndarray, root: int) -> np.ndarray:
    rows = np.arange(bins.columns.shape[1])
    nodes = np.full(len(rows), root)
    while ((following := step(bins, routes, nodes, rows)) != nodes).any():
        nodes = following
    return nodes
