"""Raw values to bins, stored twice: by row for histograms, and by column for routing."""

from dataclasses import dataclass

import numpy as np

from gbdt_gpu.backends.cpu import threads
from gbdt_gpu.backends.cpu.compiling import jit, unsigned
from gbdt_gpu.backends.protocol import Table, pages
from gbdt_gpu.backends.records import BIN, MISSING_BIN, BinLayout

PAGE_BYTES = 32 << 20
# A tile's histogram, 4 KB a feature, should stay in the second-level cache.
MAX_TILE_WIDTH = 64
_BLOCK_ROWS = 256


@dataclass(frozen=True)
class Bins:
    layout: BinLayout
    tiles: np.ndarray  # (tiles, rows, features of a tile)
    columns: np.ndarray  # (features, rows)


@jit
def _search(upper: np.ndarray, values: np.ndarray, found: np.ndarray) -> None:
    """Each value's place among a feature's present bins. Searching in step hides load latency."""
    for i in range(len(values)):
        found[i] = 0
    remaining = len(upper)
    while remaining > 1:
        half = remaining // 2
        for i in range(len(values)):
            found[i] += half * (upper[unsigned(found[i] + half - 1)] < values[i])
        remaining -= half


@jit
def _bin_rows(
    page: np.ndarray,
    first_row: int,
    offsets: np.ndarray,
    upper: np.ndarray,
    levels: np.ndarray,
    tiles: np.ndarray,
    columns: np.ndarray,
    stray: np.ndarray,
) -> None:
    buffer, found = np.empty(_BLOCK_ROWS), np.empty(_BLOCK_ROWS, np.int64)
    for start in range(0, len(page), _BLOCK_ROWS):
        values = buffer[: min(_BLOCK_ROWS, len(page) - start)]
        for feature in range(page.shape[1]):
            first, stop = offsets[feature], offsets[feature + 1]
            tile, place = divmod(feature, tiles.shape[2])
            for i in range(len(values)):
                values[i] = page[unsigned(start + i), feature]
            _search(upper[first + 1 : stop], values, found)
            for i in range(len(values)):
                value, row = values[i], unsigned(first_row + start + i)
                bin_ = MISSING_BIN if np.isnan(value) else found[i] + 1
                tiles[unsigned(tile), row, unsigned(place)] = columns[feature, row] = bin_
                level = levels[unsigned(first + bin_)]
                stray[row] |= (value < level) | (value > level)


def bin_table(table: Table, layout: BinLayout, n_threads: int) -> tuple[Bins, np.ndarray]:
    n_rows, n_features = table.shape
    n_tiles = -(-n_features // MAX_TILE_WIDTH)
    tiles = np.zeros((n_tiles, n_rows, -(-n_features // n_tiles)), BIN)
    columns = np.empty((n_features, n_rows), BIN)
    stray = np.zeros(n_rows, bool)
    workers = threads.worth(n_threads, 8 * n_rows * n_features)
    runs = pages(table, PAGE_BYTES, workers)

    def bin_pages(worker: int) -> None:
        for rows in runs[worker::workers]:
            edges = layout.offsets, layout.upper, layout.levels
            _bin_rows(table.read(rows), rows.start, *edges, tiles, columns, stray)

    threads.run(workers, bin_pages)
    return Bins(layout, tiles, columns), np.flatnonzero(stray)
