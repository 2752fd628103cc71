"""Raw values to bins, stored twice: by row for histograms, and by column for routing."""

import math
from dataclasses import dataclass

import numpy as np

from gbdt_gpu.backends.cpu import threads
from gbdt_gpu.backends.cpu.compiling import jit, unsigned
from gbdt_gpu.backends.protocol import Table, pages
from gbdt_gpu.backends.records import MISSING_BIN, BinLayout, strays_in

PAGE_BYTES = 32 << 20
# A tile's histogram should stay in the second-level cache, and a row of it in a cache line or two.
_TILE_CELLS = 1 << 14
_TILE_FEATURES = 64
_BLOCK_ROWS = 256
_PACK_ROWS = 1024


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
                if value < level or value > level:
                    stray[start + i, feature] = True


def _tile_shape(layout: BinLayout, n_rows: int) -> tuple[int, int, int]:
    n_tiles = max(-(-layout.n_features // _TILE_FEATURES), -(-layout.n_cells // _TILE_CELLS))
    width = -(-layout.n_features // n_tiles)
    return -(-layout.n_features // width), n_rows, width


@jit
def _pack_rows(
    columns: np.ndarray, features: np.ndarray, tiles: np.ndarray, start: int, stop: int
) -> None:
    width = tiles.shape[2]
    for low in range(start, stop, _PACK_ROWS):
        for index, feature in enumerate(features):
            column = columns[feature, low : min(low + _PACK_ROWS, stop)]
            packed, place = tiles[index // width, low:].ravel(), index % width
            for i in range(len(column)):
                packed[unsigned(i * width + place)] = column[i]


def pack_features(
    bins: Bins, features: np.ndarray, n_threads: int, room: np.ndarray
) -> tuple[BinLayout, np.ndarray]:
    """The layout and tiles of only some features. They use the flat array `room` if it will do."""
    layout, n_rows = bins.layout.only(features), bins.columns.shape[1]
    shape = _tile_shape(layout, n_rows)
    size = math.prod(shape)
    tiles = (room[:size] if size <= len(room) else np.empty(size, bins.columns.dtype)).reshape(
        shape
    )
    workers = threads.worth(n_threads, size)
    borders = n_rows * np.arange(workers + 1) // workers
    threads.run(workers, lambda i: _pack_rows(bins.columns, features, tiles, *borders[i : i + 2]))
    return layout, tiles


def bin_table(table: Table, layout: BinLayout, n_threads: int) -> tuple[Bins, np.ndarray]:
    n_rows, n_features = table.shape
    tiles = np.zeros(_tile_shape(layout, n_rows), layout.bin_type)
    columns = np.empty((n_features, n_rows), layout.bin_type)
    workers = threads.worth(n_threads, 8 * n_rows * n_features)
    runs = pages(table, PAGE_BYTES, workers)

    def bin_page(rows: slice) -> np.ndarray:
        page, edges = table.read(rows), (layout.offsets, layout.upper, layout.levels)
        stray = np.zeros(page.shape, bool)
        _bin_rows(page, rows.start, *edges, tiles, columns, stray)
        return strays_in(page, stray)

    found = threads.run(workers, lambda worker: list(map(bin_page, runs[worker::workers])))
    return Bins(layout, tiles, columns), np.concatenate([each for own in found for each in own])
