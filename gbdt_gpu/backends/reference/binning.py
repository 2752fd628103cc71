"""Raw values to bins."""

from dataclasses import dataclass

import numpy as np

from gbdt_gpu.backends.protocol import Table, pages
from gbdt_gpu.backends.records import BIN, MISSING_BIN, BinLayout

PAGE_BYTES = 32 << 20


@dataclass(frozen=True)
class Bins:
    layout: BinLayout
    columns: np.ndarray  # (features, rows)


def bin_table(table: Table, layout: BinLayout) -> tuple[Bins, np.ndarray]:
    columns = np.empty(table.shape[::-1], BIN)
    stray = np.zeros(table.shape[0], bool)
    for rows in pages(table, PAGE_BYTES):
        for feature, values in enumerate(table.read(rows).astype(np.float64).T):
            first, stop = layout.offsets[feature : feature + 2]
            bins = 1 + np.searchsorted(layout.upper[first + 1 : stop], values, side="left")
            bins[np.isnan(values)] = MISSING_BIN
            columns[feature, rows] = bins
            level = layout.levels[first + bins]
            stray[rows] |= (values < level) | (values > level)
    return Bins(layout, columns), np.flatnonzero(stray)
