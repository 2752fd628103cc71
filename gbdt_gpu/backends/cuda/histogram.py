"""Launches the kernels that build histograms: of columns and listed features, and defaults."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cuda import binning, programs
from gbdt_gpu.backends.cuda.binning import PANEL_BYTES, PANEL_FEATURES, Bins
from gbdt_gpu.backends.cuda.launching import MAX_GRID, Kernel
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.partition import Partition
from gbdt_gpu.backends.cuda.records import CELL
from gbdt_gpu.backends.cuda.runtime import Gpu, Scratch
from gbdt_gpu.backends.cuda.tuning import Launch, TunerFor
from gbdt_gpu.backends.records import WIDE_BIN, Problem


class HistogramShape(NamedTuple):
    panels: int  # of 16 columns, that a block sums at once
    threads: int
    blocks: int  # on a multiprocessor at once
    waves: int  # of such blocks: more waves mean fewer rows for each block


def shapes(tile_width: int, shared_bytes: int) -> tuple[HistogramShape, ...]:
    panels = tile_width // PANEL_FEATURES
    found = [(panels, 1024, 1, 1), (panels, 1024, 1, 3), (panels, 512, 1, 1)]
    found += [(1, 512, 2, 1)] * (shared_bytes > 2 * PANEL_BYTES)
    return tuple(HistogramShape(*each) for each in found)


class SearchShape(NamedTuple):
    """Of the kernel that also scans, which has one block on a multiprocessor at a time."""

    waves: int


SEARCH_SHAPES = SearchShape(1), SearchShape(3)


class Histograms:
    """The pool. `layout` and `places` are those of the chosen columns."""

    def __init__(self, gpu: Gpu, bins: Bins, problem: Problem, tuner_for: TunerFor) -> None:
        choices = shapes(bins.tile_width, gpu.properties.shared_bytes)
        choices = choices[:1] if bins.columns.dtype == WIDE_BIN else choices
        self.tuner = tuner_for("build_histograms", choices)
        self.pool = gpu.empty(problem.n_slots * bins.layout.n_cells, CELL)
        self.layout, self.places = bins.layout, bins.places
        self._gpu = gpu
        self._bins = bins
        self.tiles = bins.tiles
        self._columns = gpu.upload(np.arange(bins.layout.n_columns))
        self._chosen_places = binning.Places(*(gpu.empty(a.size, a.dtype) for a in bins.places))
        self._packed = Scratch(gpu, 0, bins.tiles.dtype)

    def choose_columns(self, columns: np.ndarray) -> None:
        gpu, bins = self._gpu, self._bins
        self.layout = bins.layout.only(columns)
        self.places = binning.upload_places(gpu, self.layout, self._chosen_places)
        chosen = gpu.upload(columns.astype(np.int64), self._columns)
        if bins.columns.dtype != WIDE_BIN:  # that kernel reads the columns
            self.tiles = self._packed.take(binning.tiles_size(gpu, len(columns), bins.n_rows))
            binning.pack(gpu, bins.columns, chosen, bins.n_rows, self.tiles)

    def runs_of(self, slots: np.ndarray) -> Iterator[tuple[slice, DeviceArray]]:
        """Each run of some slots that follow one another, and its cells."""
        n_cells = self.layout.n_cells
        for start, stop in pairwise([0, *np.flatnonzero(np.diff(slots) != 1) + 1, len(slots)]):
            cells = self.pool.part(int(slots[start]) * n_cells, (stop - start) * n_cells)
            yield slice(start, stop), cells

    def _column_kernel(self, shape: HistogramShape) -> tuple[Kernel, tuple[DeviceArray, ...]]:
        """The kernel, and the arguments from which it takes its bins."""
        gpu, bins = self._gpu, self._bins
        if bins.columns.dtype == WIDE_BIN:
            kernel = gpu.kernel(programs.wide_histogram(), "build_wide_histograms", PANEL_BYTES)
            return kernel, (bins.columns, self._columns)
        width = binning.tile_width(gpu, self.layout.n_columns)
        panels = min(shape.panels, width // PANEL_FEATURES)
        program = programs.histogram(width, panels, shape.threads, shape.blocks)
        return gpu.kernel(program, "build_histograms", panels * PANEL_BYTES), (self.tiles,)

    def clearing(
        self, sibling_pairs: DeviceArray, n_on_device: DeviceArray | None = None
    ) -> Launch:
        kernel = self._gpu.kernel(programs.plain("fill"), "clear_histograms")
        grid = self._gpu.each(kernel, self.layout.n_cells, min(sibling_pairs.size, MAX_GRID[1]))
        return kernel.bind(
            grid, sibling_pairs, sibling_pairs.size, n_on_device, self.layout.n_cells, self.pool
        )

    def build(
        self,
        sibling_pairs: DeviceArray,
        rows: Partition,
        quanta: DeviceArray,
        n_on_device: DeviceArray | None = None,
    ) -> None:
        """With `n_on_device`, only so many of `sibling_pairs` count."""
        gpu, bins, layout = self._gpu, self._bins, self.layout
        lines, slots = min(sibling_pairs.size, MAX_GRID[1]), (layout.n_cells, self.pool)
        batch = sibling_pairs, sibling_pairs.size, n_on_device
        work, pairs = (*batch, rows.spans, rows.order), (quanta, bins.n_rows)
        columns = layout.n_columns, self.places.column_offsets
        clear = self.clearing(sibling_pairs, n_on_device)

        def prepare(shape: HistogramShape) -> Launch:
            kernel, source = self._column_kernel(shape)
            grid = gpu.properties.multiprocessors * shape.blocks * shape.waves, 1

            def launch() -> None:
                clear()
                kernel(grid, *work, *source, *pairs, *columns, *slots)

            return launch

        self.tuner.run(prepare)
        cells = self.places.offsets, self.places.defaults, *slots
        if layout.has_bundles:
            restore = gpu.kernel(programs.plain("defaults"), "restore_bundles")
            grid = sibling_pairs.size * layout.n_columns, 1
            restore(grid, *batch, layout.n_columns, self.places.first_place, *cells)
        if layout.n_sparse:
            add = gpu.kernel(programs.plain("listed_histogram"), "add_entries")
            first_cell = layout.column_offsets[-1]
            add(gpu.grid(bins.n_rows), *work, *bins.entries, *pairs, first_cell, *slots)
            restore = gpu.kernel(programs.plain("defaults"), "restore_listed")
            grid = gpu.each(restore, layout.n_sparse, lines)
            restore(grid, *batch, layout.first_sparse, layout.n_places, *cells)
