"""Raw values to bins, stored twice: by row for histograms, and by column for routing."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cpu.runtime import thread_pool as threads
from gbdt_gpu.backends.cpu.runtime.compiling import allocating, inline, jit, unsigned
from gbdt_gpu.backends.cpu.runtime.intrinsics import MAX_WIDTH
from gbdt_gpu.backends.cpu.runtime.parallel import Team, lead, part, this_call
from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.protocol import Table, pages
from gbdt_gpu.backends.records import MISSING_BIN, strays_in
from gbdt_gpu.backends.sparse import SparseBins

PAGE_BYTES = 2 << 20
# A tile's histogram should stay in the second-level cache, and a row of it in a cache line or two.
_TILE_CELLS = 1 << 14
_BLOCK_ROWS = 256
_PACK_ROWS = 1024


class Listed(NamedTuple):
    """The listed features' entries, twice over. Features and cells count from the first listed."""

    offsets: np.ndarray
    defaults: np.ndarray
    feature_of: np.ndarray  # each cell
    # By row, as in `SparseBins`.
    starts: np.ndarray
    cells: np.ndarray
    # By feature, with rising rows.
    column_starts: np.ndarray
    rows: np.ndarray
    bins: np.ndarray


@dataclass(frozen=True)
class Bins:
    layout: BinLayout
    tiles: np.ndarray  # (tiles, rows, columns of a tile)
    columns: np.ndarray  # (columns, rows)
    listed: Listed | None = None

    @property
    def entries(self) -> SparseBins | None:
        return self.listed and SparseBins(self.listed.starts, self.listed.cells)

    @property
    def arrays(self) -> list[np.ndarray]:
        """Those that grow with the rows."""
        return [self.tiles, self.columns, *(self.listed or ())]

    def with_arrays(self, arrays: list[np.ndarray]) -> "Bins":
        return Bins(self.layout, arrays[0], arrays[1], self.listed and Listed(*arrays[2:]))

    @cached_property
    def row_cost(self) -> int:
        """The histogram additions for an average row."""
        n_columns, n_rows = self.columns.shape
        return n_columns + (len(self.listed.cells) // n_rows if self.listed else 0)


@inline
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


@allocating
def _bin_rows(
    page: np.ndarray,
    first_row: int,
    layout: tuple[np.ndarray, ...],
    tiles: np.ndarray,
    columns: np.ndarray,
    stray: np.ndarray,
    conflicts: np.ndarray,
) -> None:
    offsets, upper, levels, features, defaults, first_place = layout
    buffer, found = np.empty(_BLOCK_ROWS), np.empty(_BLOCK_ROWS, np.int64)
    for start in range(0, len(page), _BLOCK_ROWS):
        values = buffer[: min(_BLOCK_ROWS, len(page) - start)]
        for column in range(len(columns)):
            stored, head = columns[column, first_row + start :], first_place[column]
            for place in range(head, first_place[column + 1]):
                feature, first, stop = features[place], offsets[place], offsets[place + 1]
                for i in range(len(values)):
                    values[i] = page[unsigned(start + i), unsigned(feature)]
                _search(upper[first + 1 : stop], values, found)
                for i in range(len(values)):
                    found[i] = MISSING_BIN if np.isnan(values[i]) else found[i] + 1
                for i in range(0 if np.isnan(levels[first + 1]) else len(values)):
                    level = levels[unsigned(first + found[i])]
                    if values[i] < level or values[i] > level:
                        stray[start + i, feature] = True
                shift, own_default, free = first - offsets[head], defaults[place], defaults[head]
                lost = 0
                for i in range(len(values)):
                    wants, vacant = found[i] != own_default, stored[i] == free
                    lost += wants & (not vacant)
                    stored[i] = (
                        shift + found[i] if (place == head) | (wants & vacant) else stored[i]
                    )
                conflicts[place] += lost * (place > head)
            tile, across = divmod(column, tiles.shape[2])
            for i in range(len(values)):
                tiles[unsigned(tile), unsigned(first_row + start + i), unsigned(across)] = stored[i]


def _tile_shape(layout: BinLayout, n_rows: int) -> tuple[int, int, int]:
    n_columns, n_cells = layout.n_columns, int(layout.column_offsets[-1])
    width = -(-n_columns // max(-(-n_columns // MAX_WIDTH), -(-n_cells // _TILE_CELLS)))
    return -(-n_columns // width), n_rows, width


@jit
def _pack_rows(team: Team, columns: np.ndarray, chosen: np.ndarray, tiles: np.ndarray) -> None:
    if lead(team, this_call()):
        return
    (start, stop), width = part(team, columns.shape[1]), tiles.shape[2]
    for low in range(start, stop, _PACK_ROWS):
        for index, number in enumerate(chosen):
            column = columns[number, low : min(low + _PACK_ROWS, stop)]
            packed, across = tiles[index // width, low:].reshape(-1), index % width
            for i in range(len(column)):
                packed[unsigned(i * width + across)] = column[i]


def pack(
    layout: BinLayout, columns: np.ndarray, chosen: np.ndarray, n_threads: int, room: np.ndarray
) -> np.ndarray:
    """Tiles of the `chosen` columns, which have `layout`. They use the flat `room` if it does."""
    shape = _tile_shape(layout, columns.shape[1])
    size = math.prod(shape)
    tiles = (room[:size] if size <= len(room) else np.empty(size, columns.dtype)).reshape(shape)
    _pack_rows(threads.team_for(n_threads, size), columns, chosen, tiles)
    return tiles


def bin_table(
    table: Table, layout: BinLayout, n_threads: int
) -> tuple[Bins, np.ndarray, np.ndarray]:
    n_rows, n_features = table.shape
    tiles = np.zeros(_tile_shape(layout, n_rows), layout.bin_type)
    columns = np.empty((layout.n_columns, n_rows), layout.bin_type)
    workers = threads.worth_waking(n_threads, 8 * n_rows * n_features)
    runs, conflicts = pages(table, PAGE_BYTES, workers), np.zeros((workers, n_features), np.int64)

    def bin_page(worker: int, rows: slice) -> np.ndarray:
        page = table.read(rows)
        stray = np.zeros(page.shape, bool)
        _bin_rows(page, rows.start, layout.arrays, tiles, columns, stray, conflicts[worker])
        return strays_in(page, stray)

    strays = np.concatenate(threads.share(workers, runs, bin_page))
    return Bins(layout, tiles, columns), strays, conflicts.sum(axis=0)


@jit
def _transpose(listed: Listed) -> None:
    """Fill in the copy by feature, whose `column_starts` begin as zeros."""
    ends = listed.column_starts
    for cell in listed.cells:
        ends[listed.feature_of[cell]] += 1
    for feature in range(1, len(ends)):
        ends[feature] += ends[feature - 1]
    for row in range(len(listed.starts) - 2, -1, -1):
        for cell in listed.cells[listed.starts[row] : listed.starts[row + 1]]:
            feature = listed.feature_of[cell]
            ends[feature] -= 1
            listed.rows[ends[feature]] = row
            listed.bins[ends[feature]] = cell - listed.offsets[feature]


def adopt_bins(layout: BinLayout, columns: np.ndarray, entries: SparseBins, n_threads: int) -> Bins:
    tiles = pack(layout, columns, np.arange(len(columns)), n_threads, np.empty(0))
    if not layout.n_sparse:
        return Bins(layout, tiles, columns)
    first, count = layout.first_sparse, len(entries.cells)
    listed = Listed(
        layout.offsets[first:] - layout.offsets[first],
        layout.defaults[first:],
        np.arange(layout.n_sparse, dtype=np.uint32).repeat(layout.sizes[first:]),
        *entries,
        np.zeros(layout.n_sparse + 1, np.int64),
        np.empty(count, np.uint32),
        np.empty(count, layout.bin_type),
    )
    _transpose(listed)
    return Bins(layout, tiles, columns, listed)
