"""Raw values to bins."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.records import MISSING_BIN, strays_in
from gbdt_gpu.backends.sparse import SparseBins
from gbdt_gpu.backends.tables import Table, pages

PAGE_BYTES = 32 << 20


@dataclass(frozen=True)
class Bins:
    layout: BinLayout
    columns: np.ndarray  # (columns, rows)
    sparse: SparseBins | None = None

    @property
    def sparse_bins(self) -> SparseBins | None:
        return self.sparse

    @property
    def arrays(self) -> list[np.ndarray]:
        """The arrays that grow with the rows."""
        return [self.columns, *(self.sparse or ())]

    def with_arrays(self, arrays: list[np.ndarray]) -> "Bins":
        return Bins(self.layout, arrays[0], self.sparse and SparseBins(*arrays[1:]))


def _bins_by_feature(page: np.ndarray, layout: BinLayout) -> np.ndarray:
    """Shaped (features, rows)."""
    bins = np.empty(page.shape[::-1], np.int64)
    for place, feature in enumerate(layout.features):
        upper = layout.upper[layout.bin_range(place)][1:]
        values = page[:, feature]
        bins[feature] = np.where(np.isnan(values), MISSING_BIN, 1 + np.searchsorted(upper, values))
    return bins


def bin_table(table: Table, layout: BinLayout) -> tuple[Bins, np.ndarray, np.ndarray]:
    columns = np.empty((layout.n_columns, table.shape[0]), layout.bin_type)
    strays, conflicts = [], np.zeros(layout.n_places, np.int64)
    for rows in pages(table, PAGE_BYTES):
        page = table.read(rows).astype(np.float64)
        bins = _bins_by_feature(page, layout)
        exact = layout.exact_values[layout.offsets[layout.place_of] + bins.T]
        strays.append(strays_in(page, (page < exact) | (page > exact)))
        for column, (first, stop) in enumerate(pairwise(layout.first_place)):
            stored = bins[layout.features[first]]
            for place in range(first + 1, stop):
                feature_bins = bins[layout.features[place]]
                wants = feature_bins != layout.defaults[place]
                free = stored == layout.defaults[first]
                conflicts[place] += (wants & ~free).sum()
                shift = layout.offsets[place] - layout.offsets[first]
                stored = np.where(wants & free, shift + feature_bins, stored)
            columns[column, rows] = stored
    return Bins(layout, columns), np.concatenate(strays), conflicts
