"""Raw values to bins, stored twice: by row for histograms, and by column for routing."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cpu.ranks import fill_ranks, fill_search_tree, height_for
from gbdt_gpu.backends.cpu.runtime import thread_pool
from gbdt_gpu.backends.cpu.runtime.compiling import allocating, jit, unsigned
from gbdt_gpu.backends.cpu.runtime.intrinsics import MAX_WIDTH
from gbdt_gpu.backends.cpu.runtime.parallel import SharedCall, dispatch, this_call, worker_range
from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.records import MISSING_BIN, strays_in
from gbdt_gpu.backends.sparse import SparseBins
from gbdt_gpu.backends.tables import Table, pages

PAGE_BYTES = 2 << 20
# A tile's histogram should stay in the second-level cache, and a row of it in a cache line or two.
_TILE_BINS = 1 << 14
_BLOCK_ROWS = 256
_PACK_ROWS = 1024


class SparseFeatures(NamedTuple):
    """The sparse features' bins outside their default bins, stored by row and by feature.

    Features and histogram bins are numbered from the first sparse feature's.
    """

    # Each feature's first histogram bin and its default bin; and each histogram bin's feature.
    offsets: np.ndarray
    defaults: np.ndarray
    feature_of: np.ndarray
    # By row, as in `SparseBins`: the histogram bins.
    row_starts: np.ndarray
    row_bins: np.ndarray
    # By feature: the rows, rising, and their bins within the feature.
    column_starts: np.ndarray
    column_rows: np.ndarray
    column_bins: np.ndarray


@dataclass(frozen=True)
class Bins:
    """A binned table. A tile is a few columns, stored by row, whose histogram fits the cache."""

    layout: BinLayout
    tiles: np.ndarray  # (tiles, rows, columns of a tile)
    columns: np.ndarray  # (columns, rows)
    sparse: SparseFeatures | None = None

    @property
    def sparse_bins(self) -> SparseBins | None:
        return self.sparse and SparseBins(self.sparse.row_starts, self.sparse.row_bins)

    @property
    def arrays(self) -> list[np.ndarray]:
        """The arrays that grow with the rows."""
        return [self.tiles, self.columns, *(self.sparse or ())]

    def with_arrays(self, arrays: list[np.ndarray]) -> "Bins":
        tiles, columns, *sparse_arrays = arrays
        sparse = self.sparse and SparseFeatures._make(sparse_arrays)
        return Bins(self.layout, tiles, columns, sparse)

    @cached_property
    def row_cost(self) -> int:
        """The histogram additions for an average row."""
        n_columns, n_rows = self.columns.shape
        return n_columns + (len(self.sparse.row_bins) // n_rows if self.sparse else 0)


@jit
def _fill_search_trees(offsets: np.ndarray, upper: np.ndarray, trees: np.ndarray) -> None:
    """Of the borders between a feature's bins of present values, at twice its offset."""
    for place in range(len(offsets) - 1):
        first, stop = offsets[place], offsets[place + 1]
        fill_search_tree(upper[first + 1 : stop - 1], trees[2 * first :])


@allocating
def _bin_rows(
    page: np.ndarray,
    first_row: int,
    layout: tuple[np.ndarray, ...],
    search_trees: np.ndarray,
    tiles: np.ndarray,
    columns: np.ndarray,
    stray: np.ndarray,
    conflicts: np.ndarray,
) -> None:
    """Bin a page of rows into `tiles` and `columns`.

    `stray` marks the values that differ from the one value that their bin was believed to hold.
    `conflicts` counts each bundled feature's values that lost their row to an earlier feature. A
    block of rows takes one feature at a time, in short loops that vectorise.
    """
    offsets, _, exact_values, features, defaults, first_place = layout
    buffer, bins = np.zeros(_BLOCK_ROWS), np.empty(_BLOCK_ROWS, np.int64)
    for start in range(0, len(page), _BLOCK_ROWS):
        values = buffer[: min(_BLOCK_ROWS, len(page) - start)]
        for column in range(len(columns)):
            stored, head = columns[column, first_row + start :], first_place[column]
            for place in range(head, first_place[column + 1]):
                feature, first, stop = features[place], offsets[place], offsets[place + 1]
                for i in range(len(values)):
                    values[i] = page[unsigned(start + i), unsigned(feature)]
                height, padded = (
                    height_for(max(stop - first - 2, 0)),
                    buffer[: (len(values) + 3) & -4],
                )
                fill_ranks(search_trees[2 * first :], height, padded, bins)
                for i in range(len(values)):
                    bins[i] = MISSING_BIN if np.isnan(values[i]) else bins[i] + 1
                for i in range(0 if np.isnan(exact_values[first + 1]) else len(values)):
                    exact = exact_values[unsigned(first + bins[i])]
                    if values[i] < exact or values[i] > exact:
                        stray[start + i, feature] = True
                shift, default, free = first - offsets[head], defaults[place], defaults[head]
                lost = 0
                for i in range(len(values)):
                    wants, vacant = bins[i] != default, stored[i] == free
                    lost += wants & (not vacant)
                    stored[i] = shift + bins[i] if (place == head) | (wants & vacant) else stored[i]
                conflicts[place] += lost * (place > head)
            tile, tile_column = divmod(column, tiles.shape[2])
            for i in range(len(values)):
                row = unsigned(first_row + start + i)
                tiles[unsigned(tile), row, unsigned(tile_column)] = stored[i]


def _tile_shape(layout: BinLayout, n_rows: int) -> tuple[int, int, int]:
    n_columns, n_bins = layout.n_columns, int(layout.column_offsets[-1])
    width = -(-n_columns // max(-(-n_columns // MAX_WIDTH), -(-n_bins // _TILE_BINS)))
    return -(-n_columns // width), n_rows, width


@jit
def _pack_rows(
    call: SharedCall, columns: np.ndarray, chosen: np.ndarray, tiles: np.ndarray
) -> None:
    """Transpose the `chosen` columns into tiles, a block of rows at a time to stay in cache."""
    if dispatch(call, this_call()):
        return
    (start, stop), width = worker_range(call, columns.shape[1]), tiles.shape[2]
    for low in range(start, stop, _PACK_ROWS):
        for index, source in enumerate(chosen):
            column = columns[source, low : min(low + _PACK_ROWS, stop)]
            packed, tile_column = tiles[index // width, low:].reshape(-1), index % width
            for i in range(len(column)):
                packed[unsigned(i * width + tile_column)] = column[i]


def pack(
    layout: BinLayout, columns: np.ndarray, chosen: np.ndarray, n_threads: int, buffer: np.ndarray
) -> np.ndarray:
    """Tiles of the `chosen` columns, which have `layout`; in the flat `buffer`, if they fit."""
    shape = _tile_shape(layout, columns.shape[1])
    size = math.prod(shape)
    tiles = (buffer[:size] if size <= len(buffer) else np.empty(size, columns.dtype)).reshape(shape)
    _pack_rows(thread_pool.shared_call_for(n_threads, size), columns, chosen, tiles)
    return tiles


def bin_table(
    table: Table, layout: BinLayout, n_threads: int
) -> tuple[Bins, np.ndarray, np.ndarray]:
    """The bins of a dense table, its STRAY values, and each feature's conflicts in its bundle."""
    n_rows, n_features = table.shape
    tiles = np.zeros(_tile_shape(layout, n_rows), layout.bin_type)
    columns = np.empty((layout.n_columns, n_rows), layout.bin_type)
    workers = thread_pool.worth_waking(n_threads, 8 * n_rows * n_features)
    runs, conflicts = pages(table, PAGE_BYTES, workers), np.zeros((workers, n_features), np.int64)
    search_trees = np.empty(2 * layout.n_bins)
    _fill_search_trees(layout.offsets, np.array(layout.upper), search_trees)

    def bin_page(worker: int, rows: slice) -> np.ndarray:
        page = table.read(rows)
        stray = np.zeros(page.shape, bool)
        _bin_rows(
            page, rows.start, layout.arrays, search_trees, tiles, columns, stray, conflicts[worker]
        )
        return strays_in(page, stray)

    strays = np.concatenate(thread_pool.map_in_threads(workers, runs, bin_page))
    return Bins(layout, tiles, columns), strays, conflicts.sum(axis=0)


@jit
def _transpose(sparse: SparseFeatures) -> None:
    """Fill in the copy by feature with a counting sort. Its `column_starts` begin as zeros."""
    ends = sparse.column_starts
    for bin_ in sparse.row_bins:
        ends[sparse.feature_of[bin_]] += 1
    for feature in range(1, len(ends)):
        ends[feature] += ends[feature - 1]
    for row in range(len(sparse.row_starts) - 2, -1, -1):
        for bin_ in sparse.row_bins[sparse.row_starts[row] : sparse.row_starts[row + 1]]:
            feature = sparse.feature_of[bin_]
            ends[feature] -= 1
            sparse.column_rows[ends[feature]] = row
            sparse.column_bins[ends[feature]] = bin_ - sparse.offsets[feature]


def adopt_bins(
    layout: BinLayout, columns: np.ndarray, sparse_bins: SparseBins, n_threads: int
) -> Bins:
    """From bins that were computed elsewhere."""
    tiles = pack(layout, columns, np.arange(len(columns)), n_threads, np.empty(0))
    if not layout.n_sparse:
        return Bins(layout, tiles, columns)
    first, (row_starts, row_bins) = layout.first_sparse, sparse_bins
    sparse = SparseFeatures(
        offsets=layout.offsets[first:] - layout.offsets[first],
        defaults=layout.defaults[first:],
        feature_of=np.arange(layout.n_sparse, dtype=np.uint32).repeat(layout.sizes[first:]),
        row_starts=row_starts,
        row_bins=row_bins,
        column_starts=np.zeros(layout.n_sparse + 1, np.int64),
        column_rows=np.empty(len(row_bins), np.uint32),
        column_bins=np.empty(len(row_bins), layout.bin_type),
    )
    _transpose(sparse)
    return Bins(layout, tiles, columns, sparse)
