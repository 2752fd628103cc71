"""Raw values to bins."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.protocol import Table, pages
from gbdt_gpu.backends.records import MISSING_BIN, strays_in
from gbdt_gpu.backends.sparse import SparseBins

PAGE_BYTES = 32 << 20


@dataclass(frozen=True)
class Bins:
    layout: BinLayout
    columns: np.ndarray  # (columns, rows)
    entries: SparseBins | None = None

    @property
    def arrays(self) -> list[np.ndarray]:
        """Those that grow with the rows."""
        return [self.columns, *(self.entries or ())]

    def with_arrays(self, arrays: list[np.ndarray]) -> "Bins":
        return Bins(self.layout, arrays[0], self.entries and SparseBins(*arrays[1:]))


def _own_bins(page: np.ndarray, layout: BinLayout) -> np.ndarray:
    """Shaped (features, rows)."""
    bins = np.empty(page.shape[::-1], np.int64)
    for place, feature in enumerate(layout.features):
        upper, values = (
            layout.upper[layout.offsets[place] + 1 : layout.offsets[place + 1]],
            page[:, feature],
        )
        bins[feature] = np.where(np.isnan(values), MISSING_BIN, 1 + np.searchsorted(upper, values))
    return bins


def bin_table(table: Table, layout: BinLayout) -> tuple[Bins, np.ndarray, np.ndarray]:
    columns = np.empty((layout.n_columns, table.shape[0]), layout.bin_type)
    strays, conflicts = [], np.zeros(layout.n_places, np.int64)
    for rows in pages(table, PAGE_BYTES):
        page = table.read(rows).astype(np.float64)
        bins = _own_bins(page, layout)
        levels = layout.exact_values[layout.offsets[layout.place_of] + bins.T]
        strays.append(strays_in(page, (page < levels) | (page > levels)))
        for column, (first, stop) in enumerate(pairwise(layout.first_place)):
            stored = bins[layout.features[first]]
            for place in range(first + 1, stop):
                own = bins[layout.features[place]]
                wants, free = own != layout.defaults[place], stored == layout.defaults[first]
                conflicts[place] += (wants & ~free).sum()
                shift = layout.offsets[place] - layout.offsets[first]
                stored = np.where(wants & free, shift + own, stored)
            columns[column, rows] = stored
    return Bins(layout, columns), np.concatenate(strays), conflicts
