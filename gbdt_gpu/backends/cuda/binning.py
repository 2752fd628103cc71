"""Launches kernels/binning.cu."""

from dataclasses import dataclass

import numpy as np

from gbdt_gpu.backends.cuda import programs
from gbdt_gpu.backends.cuda.foreign import device_pages
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.runtime import Gpu
from gbdt_gpu.backends.protocol import Table
from gbdt_gpu.backends.records import BIN, BinLayout

# A tile is one or two of the histogram kernel's panels.
PANEL_FEATURES = 16
PANEL_BYTES = 64 << 10


@dataclass(frozen=True)
class Bins:
    layout: BinLayout
    n_rows: int
    tile_width: int
    offsets: DeviceArray
    tiles: DeviceArray  # (tiles, rows, tile_width)
    columns: DeviceArray  # (features, rows)


def bin_table(gpu: Gpu, table: Table, layout: BinLayout) -> tuple[Bins, np.ndarray]:
    n_rows, n_features = table.shape
    two_panels = n_features > PANEL_FEATURES and gpu.properties.shared_bytes >= 2 * PANEL_BYTES
    width = PANEL_FEATURES * (2 if two_panels else 1)
    tiles = gpu.empty(-(-n_features // width) * n_rows * width, BIN)
    columns = gpu.empty(n_features * n_rows, BIN)
    stray = gpu.zero(gpu.empty(-(-n_rows // 32), np.uint32))
    edges = [gpu.upload(part) for part in (layout.offsets, layout.upper, layout.levels)]
    kernel = gpu.kernel(programs.binning(table.dtype), "bin_page")
    for page in device_pages(gpu, table):
        grid = gpu.each(kernel, page[0].size)
        kernel(grid, *page, n_rows, n_features, *edges, width, tiles, columns, stray)
    strays = np.flatnonzero(np.unpackbits(gpu.download(stray).view(np.uint8), bitorder="little"))
    return Bins(layout, n_rows, width, edges[0], tiles, columns), strays
