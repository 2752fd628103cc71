"""Launches kernels/histogram.cu and wide_histogram.cu, and packing.cu for chosen features."""

import numpy as np

from gbdt_gpu.backends.cuda import programs
from gbdt_gpu.backends.cuda.binning import PANEL_BYTES, PANEL_FEATURES, Bins, tile_width
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.partition import Partition
from gbdt_gpu.backends.cuda.records import CELL
from gbdt_gpu.backends.cuda.runtime import MAX_GRID, Gpu, Scratch
from gbdt_gpu.backends.records import WIDE_BIN


class Histograms:
    """The pool. `layout` and `offsets` are those of the chosen features."""

    def __init__(self, gpu: Gpu, bins: Bins, n_slots: int) -> None:
        self.pool = gpu.empty(n_slots * bins.layout.n_cells, CELL)
        self.layout, self.offsets = bins.layout, bins.offsets
        self._gpu = gpu
        self._bins = bins
        self._tiles, self._tile_width = bins.tiles, bins.tile_width
        self._features = gpu.upload(np.arange(bins.layout.n_features, dtype=np.int64))
        self._chosen_offsets = gpu.empty(bins.offsets.size, np.int64)
        self._packed = Scratch(gpu, 0, bins.tiles.dtype)

    def choose_features(self, features: np.ndarray) -> None:
        gpu, bins = self._gpu, self._bins
        self.layout = bins.layout.only(features)
        self.offsets = gpu.upload(self.layout.offsets, self._chosen_offsets)
        chosen = gpu.upload(features.astype(np.int64), self._features)
        if bins.columns.dtype == WIDE_BIN:
            return  # that kernel reads the columns
        width = self._tile_width = tile_width(gpu, len(features))
        tile_rows = -(-len(features) // width) * bins.n_rows
        self._tiles = self._packed.take(tile_rows * width)
        pack = gpu.kernel(programs.packing(), "pack_features")
        grid = gpu.each(pack, tile_rows)
        pack(grid, bins.columns, chosen, len(features), bins.n_rows, width, self._tiles)

    def build(self, families: DeviceArray, rows: Partition, quanta: DeviceArray) -> None:
        gpu, bins, n_cells = self._gpu, self._bins, self.layout.n_cells
        clear = gpu.kernel(programs.fill(), "clear_histograms")
        grid = gpu.each(clear, n_cells, min(families.size, MAX_GRID[1]))
        clear(grid, families, families.size, n_cells, self.pool)
        if bins.columns.dtype == WIDE_BIN:
            build = gpu.kernel(programs.wide_histogram(), "build_wide_histograms", PANEL_BYTES)
            source = [bins.columns, self._features]
        else:
            panels = self._tile_width // PANEL_FEATURES
            build = gpu.kernel(programs.histogram(panels), "build_histograms", panels * PANEL_BYTES)
            source = [self._tiles]
        work = families, families.size, rows.spans, rows.order, *source, quanta, bins.n_rows
        cells = self.layout.n_features, self.offsets, n_cells, self.pool
        build((gpu.properties.multiprocessors, 1), *work, *cells)
