"""Launches kernels/binning.cu and packing.cu."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cuda import programs
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.pages import device_pages
from gbdt_gpu.backends.cuda.runtime import Gpu
from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.protocol import Table
from gbdt_gpu.backends.records import STRAY
from gbdt_gpu.backends.sparse import SparseBins

# A tile is one or two of the histogram kernel's panels.
PANEL_FEATURES = 16
PANEL_BYTES = 64 << 10
# If a table has more strays than this, it is binned again with room for all.
_STRAY_ROOM = 1 << 19


class Places(NamedTuple):
    """A BinLayout's arrays of these names, on the device."""

    offsets: DeviceArray
    features: DeviceArray
    defaults: DeviceArray
    first_place: DeviceArray
    column_offsets: DeviceArray


def upload_places(gpu: Gpu, layout: BinLayout, into: Places | None = None) -> Places:
    rooms = into or [None] * len(Places._fields)
    return Places(*map(gpu.upload, (getattr(layout, name) for name in Places._fields), rooms))


@dataclass(frozen=True)
class Bins:
    layout: BinLayout
    n_rows: int
    tile_width: int
    places: Places
    tiles: DeviceArray  # (tiles, rows, tile_width)
    columns: DeviceArray  # (columns, rows)
    # The fields of `SparseBins`, where some features are listed.
    entries: tuple[DeviceArray, ...] = ()

    @property
    def arrays(self) -> list[DeviceArray]:
        """Those that grow with the rows."""
        return [self.tiles, self.columns, *self.entries]

    def with_arrays(self, arrays: list[DeviceArray]) -> "Bins":
        return replace(self, tiles=arrays[0], columns=arrays[1], entries=tuple(arrays[2:]))

    @property
    def listed(self) -> tuple[DeviceArray | None, ...]:
        """The fields of the kernels' `Listed`."""
        if not self.entries:
            return (None,) * 4
        first, count = self.layout.first_sparse, self.layout.n_sparse
        own = self.places.offsets.part(first, count + 1), self.places.defaults.part(first, count)
        return *own, *self.entries


def tile_width(gpu: Gpu, n_columns: int) -> int:
    two_panels = n_columns > PANEL_FEATURES and gpu.properties.shared_bytes >= 2 * PANEL_BYTES
    return PANEL_FEATURES * (2 if two_panels else 1)


def tiles_size(gpu: Gpu, n_columns: int, n_rows: int) -> int:
    width = tile_width(gpu, n_columns)
    return -(-n_columns // width) * width * n_rows


def pack(
    gpu: Gpu, columns: DeviceArray, chosen: DeviceArray, n_rows: int, tiles: DeviceArray
) -> None:
    kernel = gpu.kernel(programs.packing(columns.dtype), "pack_columns")
    width = tile_width(gpu, chosen.size)
    grid = gpu.each(kernel, tiles.size // width)
    kernel(grid, columns, chosen, chosen.size, n_rows, width, tiles)


def bin_table(
    gpu: Gpu, table: Table, layout: BinLayout, threads: int
) -> tuple[Bins, np.ndarray, np.ndarray]:
    (n_rows, n_features), n_columns = table.shape, layout.n_columns
    width, places = tile_width(gpu, n_columns), upload_places(gpu, layout)
    tiles = gpu.empty(tiles_size(gpu, n_columns, n_rows), layout.bin_type)
    columns = gpu.empty(n_columns * n_rows, layout.bin_type)
    edges = *places[:4], gpu.upload(layout.upper), gpu.upload(layout.exact_values)
    kernel = gpu.kernel(programs.binning(table.dtype, layout.bin_type), "bin_page")
    room = min(_STRAY_ROOM, n_rows * n_features)
    while True:
        strays, counts = gpu.empty(room, STRAY), gpu.zero(gpu.empty(1 + n_features, np.uint64))
        for page in device_pages(gpu, table, threads):
            stores = width, tiles, columns, strays, room, counts
            sizes = n_rows, n_features, n_columns
            kernel(gpu.each(kernel, page[1] * n_columns), *page, *sizes, *edges, *stores)
        found = gpu.download(counts).astype(np.int64)
        if found[0] <= room:
            bins = Bins(layout, n_rows, width, places, tiles, columns)
            return bins, gpu.download(strays.part(0, found[0])), found[1:]
        room = int(found[0])


def adopt_bins(gpu: Gpu, layout: BinLayout, columns: np.ndarray, entries: SparseBins) -> Bins:
    (n_columns, n_rows), uploaded = columns.shape, gpu.upload(columns)
    tiles = gpu.empty(tiles_size(gpu, n_columns, n_rows), layout.bin_type)
    pack(gpu, uploaded, gpu.upload(np.arange(n_columns)), n_rows, tiles)
    listed = tuple(map(gpu.upload, entries)) if layout.n_sparse else ()
    places, width = upload_places(gpu, layout), tile_width(gpu, n_columns)
    return Bins(layout, n_rows, width, places, tiles, uploaded, listed)
