"""Launches kernels/histogram.cu."""

from gbdt_gpu.backends.cuda import programs
from gbdt_gpu.backends.cuda.binning import PANEL_BYTES, PANEL_FEATURES, Bins
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.partition import Partition
from gbdt_gpu.backends.cuda.records import CELL
from gbdt_gpu.backends.cuda.runtime import MAX_GRID, Gpu


class Histograms:
    def __init__(self, gpu: Gpu, bins: Bins, n_slots: int) -> None:
        self.pool = gpu.empty(n_slots * bins.layout.n_cells, CELL)
        self._gpu = gpu
        self._bins = bins
        panels = bins.tile_width // PANEL_FEATURES
        self._clear = gpu.kernel(programs.histogram(panels), "clear_histograms")
        self._build = gpu.kernel(
            programs.histogram(panels), "build_histograms", panels * PANEL_BYTES
        )

    def build(self, families: DeviceArray, rows: Partition, quanta: DeviceArray) -> None:
        gpu, bins, n_cells = self._gpu, self._bins, self._bins.layout.n_cells
        grid = gpu.each(self._clear, n_cells, min(families.size, MAX_GRID[1]))
        self._clear(grid, families, families.size, n_cells, self.pool)
        self._build(
            (gpu.properties.multiprocessors, 1),
            families,
            families.size,
            rows.spans,
            rows.order,
            bins.tiles,
            quanta,
            bins.n_rows,
            bins.layout.n_features,
            bins.offsets,
            n_cells,
            self.pool,
        )
