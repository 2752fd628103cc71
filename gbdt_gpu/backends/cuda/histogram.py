"""Launches the kernels that build histograms: of dense and sparse features."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cuda import binning, programs
from gbdt_gpu.backends.cuda.binning import PANEL_BYTES, PANEL_FEATURES, Bins
from gbdt_gpu.backends.cuda.launching import MAX_GRID, Arguments, Kernel
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.records import BIN_SUMS
from gbdt_gpu.backends.cuda.runtime import Gpu, Scratch
from gbdt_gpu.backends.cuda.tuning import Launch, TunerFor
from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.records import WIDE_BIN, Problem


class HistogramShape(NamedTuple):
    panels: int  # of 16 columns, that a block sums at once
    threads: int
    blocks: int  # on a multiprocessor at once
    waves: int  # of such blocks: more waves mean fewer rows for each block


def shapes(tile_width: int, shared_bytes: int) -> tuple[HistogramShape, ...]:
    panels = tile_width // PANEL_FEATURES
    choices = [(panels, 1024, 1, 1), (panels, 1024, 1, 3), (panels, 512, 1, 1)]
    if shared_bytes > 2 * PANEL_BYTES:
        choices.append((1, 512, 2, 1))
    return tuple(map(HistogramShape._make, choices))


class SearchShape(NamedTuple):
    """The shape of `build_and_search`, which has one block on a multiprocessor at a time."""

    waves: int


SEARCH_SHAPES = SearchShape(1), SearchShape(3)


def batch_arguments(
    sibling_pairs: DeviceArray, n_on_device: DeviceArray | None = None
) -> Arguments:
    """With `n_on_device`, only so many of `sibling_pairs` count, which the host does not know."""
    return {
        "sibling_pairs": sibling_pairs,
        "n_sibling_pairs": sibling_pairs.size,
        "n_on_device": n_on_device,
    }


class Histograms:
    """The pool of histogram slots. `layout` and `arguments` describe the chosen `columns`."""

    def __init__(
        self, gpu: Gpu, bins: Bins, problem: Problem, rows: Arguments, tuner_for: TunerFor
    ) -> None:
        """`rows` has the nodes' lists of rows, and their `quanta`."""
        self._is_wide = bins.columns.dtype == WIDE_BIN
        # The kernel for wide bins reads columns.
        self.reads_tiles, self.has_chosen = not self._is_wide, False
        choices = shapes(bins.tile_width, gpu.properties.shared_bytes)
        self.tuner = tuner_for("build_histograms", choices[:1] if self._is_wide else choices)
        self.pool = gpu.empty(problem.n_slots * bins.layout.n_bins, BIN_SUMS)
        self._gpu, self._bins, self._rows = gpu, bins, rows
        self.columns = self._columns = gpu.upload(np.arange(bins.layout.n_columns))
        self._chosen_places = binning.Places._make(gpu.empty(a.size, a.dtype) for a in bins.places)
        self._packed = Scratch(gpu, 0, bins.tiles.dtype)
        self._use(bins.layout, bins.places, bins.tiles)

    def _use(self, layout: BinLayout, places: binning.Places, tiles: DeviceArray) -> None:
        self.layout = layout
        self.arguments: Arguments = places._asdict() | {
            "n_columns": layout.n_columns,
            "n_places": layout.n_places,
            "slot_size": layout.n_bins,
            "pool": self.pool,
            "tiles": tiles,
            "chosen_columns": self._columns,
        }

    def choose_columns(self, columns: np.ndarray) -> None:
        gpu, bins = self._gpu, self._bins
        layout, tiles = bins.layout.only(columns), bins.tiles
        places = binning.upload_places(gpu, layout, self._chosen_places)
        self.columns, self.has_chosen = gpu.upload(columns.astype(np.int64), self._columns), True
        if self.reads_tiles:
            tiles = self._packed.take(binning.tiles_size(gpu, len(columns), bins.n_rows))
            binning.pack(gpu, bins.columns, self.columns, bins.n_rows, tiles)
        self._use(layout, places, tiles)

    def runs_of(self, slots: np.ndarray) -> Iterator[tuple[slice, DeviceArray]]:
        """Each run of consecutive slots: its part of `slots`, and its part of the pool."""
        size = self.layout.n_bins
        for start, stop in pairwise([0, *np.flatnonzero(np.diff(slots) != 1) + 1, len(slots)]):
            in_pool = self.pool.part(int(slots[start]) * size, (stop - start) * size)
            yield slice(start, stop), in_pool

    def _dense_kernel(self, shape: HistogramShape) -> Kernel:
        if self._is_wide:
            program = programs.plain("wide_histogram", bin_type=WIDE_BIN)
            return self._gpu.kernel(program, "build_wide_histograms", PANEL_BYTES)
        width = binning.tile_width(self._gpu, self.layout.n_columns)
        panels = min(shape.panels, width // PANEL_FEATURES)
        program = programs.histogram(width, panels, shape.threads, shape.blocks)
        return self._gpu.kernel(program, "build_histograms", panels * PANEL_BYTES)

    def clearing(
        self, sibling_pairs: DeviceArray, n_on_device: DeviceArray | None = None
    ) -> Launch:
        kernel = self._gpu.kernel(programs.plain("fill"), "clear_histograms")
        grid = self._gpu.grid_over(kernel, self.layout.n_bins, min(sibling_pairs.size, MAX_GRID[1]))
        return kernel.bind(grid, **batch_arguments(sibling_pairs, n_on_device), **self.arguments)

    def build(self, sibling_pairs: DeviceArray, n_on_device: DeviceArray | None = None) -> None:
        arguments = batch_arguments(sibling_pairs, n_on_device) | self.arguments | self._rows
        self.add(arguments, reset=self.clearing(sibling_pairs, n_on_device))
        self.restore_defaults(arguments)

    def add(self, arguments: Arguments, reset: Launch | None) -> None:
        """Add some rows to a batch's slots. With a `reset` to clear them, the launch is tuned."""
        gpu, layout = self._gpu, self.layout

        def prepare(shape: HistogramShape) -> Launch:
            grid = gpu.properties.multiprocessors * shape.blocks * shape.waves, 1
            return self._dense_kernel(shape).bind(grid, **arguments)

        if reset:
            self.tuner.run(prepare, reset)
        else:
            prepare(self.tuner.best)()
        if layout.n_sparse:
            add = gpu.kernel(programs.plain("sparse_histogram"), "build_sparse_histograms")
            grid = gpu.grid(arguments["n_rows"])
            add(grid, **arguments, first_sparse_bin=layout.column_offsets[-1])

    def restore_defaults(self, arguments: Arguments) -> None:
        """Fill in the bins that bundles and sparse features leave out, once all rows are added."""
        gpu, layout, n_pairs = self._gpu, self.layout, arguments["n_sibling_pairs"]
        if layout.has_bundles:
            restore = gpu.kernel(programs.plain("defaults"), "restore_bundles")
            restore((n_pairs * layout.n_columns, 1), **arguments)
        if layout.n_sparse:
            restore = gpu.kernel(programs.plain("defaults"), "restore_sparse")
            grid = gpu.grid_over(restore, layout.n_sparse, min(n_pairs, MAX_GRID[1]))
            restore(grid, **arguments, first_sparse=layout.first_sparse)
