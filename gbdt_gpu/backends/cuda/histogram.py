"""Launches the kernels that build histograms: of columns and listed features, and defaults."""

import numpy as np

from gbdt_gpu.backends.cuda import binning, programs
from gbdt_gpu.backends.cuda.binning import PANEL_BYTES, PANEL_FEATURES, Bins
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.partition import Partition
from gbdt_gpu.backends.cuda.records import CELL
from gbdt_gpu.backends.cuda.runtime import MAX_GRID, Gpu, Scratch
from gbdt_gpu.backends.records import WIDE_BIN


class Histograms:
    """The pool. `layout` and `places` are those of the chosen columns."""

    def __init__(self, gpu: Gpu, bins: Bins, n_slots: int) -> None:
        self.pool = gpu.empty(n_slots * bins.layout.n_cells, CELL)
        self.layout, self.places = bins.layout, bins.places
        self._gpu = gpu
        self._bins = bins
        self._tiles = bins.tiles
        self._columns = gpu.upload(np.arange(bins.layout.n_columns))
        self._chosen_places = binning.Places(*(gpu.empty(a.size, a.dtype) for a in bins.places))
        self._packed = Scratch(gpu, 0, bins.tiles.dtype)

    def choose_columns(self, columns: np.ndarray) -> None:
        gpu, bins = self._gpu, self._bins
        self.layout = bins.layout.only(columns)
        self.places = binning.upload_places(gpu, self.layout, self._chosen_places)
        chosen = gpu.upload(columns.astype(np.int64), self._columns)
        if bins.columns.dtype != WIDE_BIN:  # that kernel reads the columns
            self._tiles = self._packed.take(binning.tiles_size(gpu, len(columns), bins.n_rows))
            binning.pack(gpu, bins.columns, chosen, bins.n_rows, self._tiles)

    def build(self, families: DeviceArray, rows: Partition, quanta: DeviceArray) -> None:
        gpu, bins, layout = self._gpu, self._bins, self.layout
        lines, slots = min(families.size, MAX_GRID[1]), (layout.n_cells, self.pool)
        clear = gpu.kernel(programs.fill(), "clear_histograms")
        clear(gpu.each(clear, layout.n_cells, lines), families, families.size, *slots)

        if bins.columns.dtype == WIDE_BIN:
            build = gpu.kernel(programs.wide_histogram(), "build_wide_histograms", PANEL_BYTES)
            source = [bins.columns, self._columns]
        else:
            panels = binning.tile_width(gpu, layout.n_columns) // PANEL_FEATURES
            build = gpu.kernel(programs.histogram(panels), "build_histograms", panels * PANEL_BYTES)
            source = [self._tiles]
        work, pairs = (families, families.size, rows.spans, rows.order), (quanta, bins.n_rows)
        columns = layout.n_columns, self.places.column_offsets
        build((gpu.properties.multiprocessors, 1), *work, *source, *pairs, *columns, *slots)

        cells = self.places.offsets, self.places.defaults, *slots
        if layout.has_bundles:
            restore = gpu.kernel(programs.defaults(), "restore_bundles")
            grid = families.size * layout.n_columns, 1
            restore(grid, families, layout.n_columns, self.places.first_place, *cells)
        if layout.n_listed:
            add = gpu.kernel(programs.listed_histogram(), "add_entries")
            add(
                gpu.grid(bins.n_rows),
                *work,
                *bins.entries,
                *pairs,
                layout.column_offsets[-1],
                *slots,
            )
            restore = gpu.kernel(programs.defaults(), "restore_listed")
            grid = gpu.each(restore, layout.n_listed, lines)
            restore(grid, families, families.size, layout.first_listed, layout.n_places, *cells)
