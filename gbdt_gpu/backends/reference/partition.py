"""Routing binned rows."""

import numpy as np

from gbdt_gpu.backends.reference.binning import Bins


def step(bins: Bins, routes: np.ndarray, at: np.ndarray | int, rows: np.ndarray) -> np.ndarray:
    """The node that each row reaches by following `routes[at]`."""
    row_bins = bins.columns[routes["column"][at], rows]
    goes_left = (routes["goes_left"][at, row_bins // 32] >> (row_bins % 32)) & 1
    return routes["left"][at] + (goes_left == 0)


def find_leaves(bins: Bins, routes: np.ndarray, root: int) -> np.ndarray:
    rows = np.arange(bins.columns.shape[1])
    at = np.full(len(rows), root)
    while ((following := step(bins, routes, at, rows)) != at).any():
        at = following
    return at
