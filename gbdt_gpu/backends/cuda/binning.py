"""Launches kernels/binning.cu and packing.cu."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cuda import programs
from gbdt_gpu.backends.cuda.launching import Arguments
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.pages import device_pages
from gbdt_gpu.backends.cuda.runtime import Gpu
from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.records import STRAY
from gbdt_gpu.backends.sparse import SparseBins
from gbdt_gpu.backends.tables import Table

# A tile is one or two of the histogram kernel's panels.
PANEL_FEATURES = 16
PANEL_BYTES = 64 << 10
# If a table has more strays than this, it is binned again with space for all.
_STRAY_CAPACITY = 1 << 19


class Places(NamedTuple):
    """A BinLayout's arrays of these names, on the device."""

    offsets: DeviceArray
    features: DeviceArray
    defaults: DeviceArray
    first_place: DeviceArray
    column_offsets: DeviceArray


def upload_places(gpu: Gpu, layout: BinLayout, into: Places | None = None) -> Places:
    targets = into._asdict() if into else {}
    return Places._make(
        gpu.upload(getattr(layout, name), targets.get(name)) for name in Places._fields
    )


@dataclass(frozen=True)
class Bins:
    layout: BinLayout
    n_rows: int
    tile_width: int
    places: Places
    tiles: DeviceArray  # (tiles, rows, tile_width)
    columns: DeviceArray  # (columns, rows)
    # The fields of `SparseBins`, if any features are sparse.
    sparse: tuple[DeviceArray, ...] = ()

    @property
    def arrays(self) -> list[DeviceArray]:
        """The arrays that grow with the rows."""
        return [self.tiles, self.columns, *self.sparse]

    def with_arrays(self, arrays: list[DeviceArray]) -> "Bins":
        return replace(self, tiles=arrays[0], columns=arrays[1], sparse=tuple(arrays[2:]))

    @property
    def arguments(self) -> Arguments:
        """For the kernels that look up a row's bin of any feature, dense or sparse."""
        starts, sparse_bins = self.sparse or (None, None)
        first = self.layout.first_sparse
        return {
            "columns": self.columns,
            "n_all_columns": self.layout.n_columns,
            "n_rows": self.n_rows,
            "tile_width": self.tile_width,
            "sparse_offsets": self.places.offsets[first:] if self.sparse else None,
            "sparse_defaults": self.places.defaults[first:] if self.sparse else None,
            "sparse_starts": starts,
            "sparse_bins": sparse_bins,
        }


def tile_width(gpu: Gpu, n_columns: int) -> int:
    two_panels = n_columns > PANEL_FEATURES and gpu.properties.shared_bytes >= 2 * PANEL_BYTES
    return PANEL_FEATURES * (2 if two_panels else 1)


def tiles_size(gpu: Gpu, n_columns: int, n_rows: int) -> int:
    width = tile_width(gpu, n_columns)
    return -(-n_columns // width) * width * n_rows


def pack(
    gpu: Gpu, columns: DeviceArray, chosen: DeviceArray, n_rows: int, tiles: DeviceArray
) -> None:
    kernel = gpu.kernel(programs.plain("packing", bin_type=columns.dtype), "pack_columns")
    width = tile_width(gpu, chosen.size)
    grid = gpu.grid_over(kernel, tiles.size // width)
    kernel(grid, columns, chosen, chosen.size, n_rows, width, tiles)


def bin_table(
    gpu: Gpu, table: Table, layout: BinLayout, threads: int
) -> tuple[Bins, np.ndarray, np.ndarray]:
    (n_rows, n_features), n_columns = table.shape, layout.n_columns
    width, places = tile_width(gpu, n_columns), upload_places(gpu, layout)
    tiles = gpu.empty(tiles_size(gpu, n_columns, n_rows), layout.bin_type)
    columns = gpu.empty(n_columns * n_rows, layout.bin_type)
    upper, exact_values = gpu.upload(layout.upper), gpu.upload(layout.exact_values)
    program = programs.for_values("binning", table.dtype, bin_type=layout.bin_type)
    kernel = gpu.kernel(program, "bin_page")
    capacity = min(_STRAY_CAPACITY, n_rows * n_features)
    while True:
        strays = gpu.empty(capacity, STRAY)
        device_counts = gpu.zeros(1 + n_features, np.uint64)
        for page, page_rows, first_row in device_pages(gpu, table, threads):
            kernel(
                gpu.grid_over(kernel, page_rows * n_columns),
                page=page,
                page_rows=page_rows,
                first_row=first_row,
                n_rows=n_rows,
                n_features=n_features,
                n_columns=n_columns,
                **places._asdict(),
                upper=upper,
                exact_values=exact_values,
                tile_width=width,
                tiles=tiles,
                columns=columns,
                strays=strays,
                stray_capacity=capacity,
                counts=device_counts,
            )
        counts = gpu.download(device_counts).astype(np.int64)
        if (n_strays := int(counts[0])) <= capacity:
            bins = Bins(layout, n_rows, width, places, tiles, columns)
            return bins, gpu.download(strays[:n_strays]), counts[1:]
        capacity = n_strays


def adopt_bins(gpu: Gpu, layout: BinLayout, columns: np.ndarray, sparse: SparseBins) -> Bins:
    (n_columns, n_rows), uploaded = columns.shape, gpu.upload(columns)
    tiles = gpu.empty(tiles_size(gpu, n_columns, n_rows), layout.bin_type)
    pack(gpu, uploaded, gpu.upload(np.arange(n_columns)), n_rows, tiles)
    sparse_arrays = tuple(map(gpu.upload, sparse)) if layout.n_sparse else ()
    places, width = upload_places(gpu, layout), tile_width(gpu, n_columns)
    return Bins(layout, n_rows, width, places, tiles, uploaded, sparse_arrays)
