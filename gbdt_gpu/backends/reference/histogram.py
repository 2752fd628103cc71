"""Sums of gradients and hessians per bin."""

import numpy as np

from gbdt_gpu.backends.reference.binning import Bins


def build_histogram(bins: Bins, gradients: np.ndarray, rows: np.ndarray) -> np.ndarray:
    histogram = np.zeros((bins.layout.n_cells, 2), np.int64)
    pairs = gradients[rows].astype(np.int64)
    for offset, column in zip(bins.layout.offsets[:-1], bins.columns, strict=True):
        cells = offset + column[rows]
        np.add.at(histogram[:, 0], cells, pairs[:, 0])
        np.add.at(histogram[:, 1], cells, pairs[:, 1])
    return histogram
