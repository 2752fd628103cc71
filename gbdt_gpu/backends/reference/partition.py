"""Routing binned rows."""

import numpy as np

from gbdt_gpu.backends.layout import runs
from gbdt_gpu.backends.reference.binning import Bins


def _listed_bins(bins: Bins, places: np.ndarray, rows: np.ndarray) -> np.ndarray:
    assert bins.entries is not None
    layout, (starts, cells) = bins.layout, bins.entries
    counts = starts[rows + 1] - starts[rows]
    owner = np.arange(len(rows)).repeat(counts)
    first_cells = layout.offsets[places] - layout.column_offsets[-1]
    own = cells[runs(starts[rows], counts)] - first_cells[owner]
    inside = (own >= 0) & (own < layout.sizes[places][owner])
    found = layout.defaults[places]
    found[owner[inside]] = own[inside]
    return found


def _row_bins(bins: Bins, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    layout, listed = bins.layout, columns >= bins.layout.n_columns
    found = bins.columns[np.where(listed, 0, columns), rows]
    if listed.any():
        places = columns[listed] - layout.n_columns + layout.first_sparse
        found[listed] = _listed_bins(bins, places, rows[listed])
    return found


def step(bins: Bins, routes: np.ndarray, at: np.ndarray | int, rows: np.ndarray) -> np.ndarray:
    """The node that each row reaches by following `routes[at]`."""
    row_bins = _row_bins(bins, np.broadcast_to(routes["column"][at], rows.shape), rows)
    goes_left = (routes["goes_left"][at, row_bins // 32] >> (row_bins % 32)) & 1
    return routes["left"][at] + (goes_left == 0)


def find_leaves(bins: Bins, routes: np.ndarray, root: int) -> np.ndarray:
    rows = np.arange(bins.columns.shape[1])
    at = np.full(len(rows), root)
    while ((following := step(bins, routes, at, rows)) != at).any():
        at = following
    return at
