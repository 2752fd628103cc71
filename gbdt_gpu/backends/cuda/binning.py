"""Launches kernels/binning.cu."""

from dataclasses import dataclass

import numpy as np

from gbdt_gpu.backends.cuda import programs
from gbdt_gpu.backends.cuda.foreign import device_pages
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.runtime import Gpu
from gbdt_gpu.backends.protocol import Table
from gbdt_gpu.backends.records import STRAY, BinLayout

# A tile is one or two of the histogram kernel's panels.
PANEL_FEATURES = 16
PANEL_BYTES = 64 << 10
# If a table has more strays than this, it is binned again with room for all.
_STRAY_ROOM = 1 << 20


@dataclass(frozen=True)
class Bins:
    layout: BinLayout
    n_rows: int
    tile_width: int
    offsets: DeviceArray
    tiles: DeviceArray  # (tiles, rows, tile_width)
    columns: DeviceArray  # (features, rows)


def tile_width(gpu: Gpu, n_features: int) -> int:
    two_panels = n_features > PANEL_FEATURES and gpu.properties.shared_bytes >= 2 * PANEL_BYTES
    return PANEL_FEATURES * (2 if two_panels else 1)


def bin_table(gpu: Gpu, table: Table, layout: BinLayout) -> tuple[Bins, np.ndarray]:
    n_rows, n_features = table.shape
    width = tile_width(gpu, n_features)
    tiles = gpu.empty(-(-n_features // width) * n_rows * width, layout.bin_type)
    columns = gpu.empty(n_features * n_rows, layout.bin_type)
    edges = [gpu.upload(part) for part in (layout.offsets, layout.upper, layout.levels)]
    kernel = gpu.kernel(programs.binning(table.dtype, layout.bin_type), "bin_page")
    room = _STRAY_ROOM
    while True:
        strays, count = gpu.empty(room, STRAY), gpu.zero(gpu.empty(1, np.uint64))
        for page in device_pages(gpu, table):
            stores = width, tiles, columns, strays, room, count
            kernel(gpu.each(kernel, page[0].size), *page, n_rows, n_features, *edges, *stores)
        found = int(gpu.download(count)[0])
        if found <= room:
            bins = Bins(layout, n_rows, width, edges[0], tiles, columns)
            return bins, gpu.download(strays.part(0, found))
        room = found
