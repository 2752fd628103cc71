"""Sums of gradients and hessians per bin."""

import numpy as np

from gbdt_gpu.backends.layout import runs
from gbdt_gpu.backends.reference.binning import Bins


def build_histogram(bins: Bins, gradients: np.ndarray, rows: np.ndarray) -> np.ndarray:
    layout, pairs = bins.layout, gradients[rows].astype(np.int64)
    histogram = np.zeros((layout.n_bins, 2), np.int64)

    def add(targets: np.ndarray, terms: np.ndarray) -> None:
        np.add.at(histogram[:, 0], targets, terms[:, 0])
        np.add.at(histogram[:, 1], targets, terms[:, 1])

    for offset, column in zip(layout.column_offsets[:-1], bins.columns, strict=True):
        add(offset + column[rows], pairs)
    if bins.sparse is not None:
        starts, stored = bins.sparse
        counts = starts[rows + 1] - starts[rows]
        add(layout.column_offsets[-1] + stored[runs(starts[rows], counts)], pairs.repeat(counts, 0))
    lacking = pairs.sum(axis=0) - np.add.reduceat(histogram, layout.offsets[:-1])
    histogram[layout.offsets[:-1] + layout.defaults] += lacking
    return histogram
