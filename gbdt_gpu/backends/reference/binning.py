"""Raw values to bins."""

from dataclasses import dataclass

import numpy as np

from gbdt_gpu.backends.protocol import Table, pages
from gbdt_gpu.backends.records import MISSING_BIN, BinLayout, strays_in

PAGE_BYTES = 32 << 20


@dataclass(frozen=True)
class Bins:
    layout: BinLayout
    columns: np.ndarray  # (features, rows)


def bin_table(table: Table, layout: BinLayout) -> tuple[Bins, np.ndarray]:
    columns = np.empty(table.shape[::-1], layout.bin_type)
    strays = []
    for rows in pages(table, PAGE_BYTES):
        page = table.read(rows).astype(np.float64)
        for feature, values in enumerate(page.T):
            first, stop = layout.offsets[feature : feature + 2]
            bins = 1 + np.searchsorted(layout.upper[first + 1 : stop], values, side="left")
            bins[np.isnan(values)] = MISSING_BIN
            columns[feature, rows] = bins
        levels = layout.levels[layout.offsets[:-1] + columns[:, rows].T]
        strays.append(strays_in(page, (page < levels) | (page > levels)))
    return Bins(layout, columns), np.concatenate(strays)
