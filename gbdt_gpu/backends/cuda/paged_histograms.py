"""Histograms that are added up on the device, over pages and workers. See kernels/pages.cu."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing

import numpy as np

from gbdt_gpu.backends.collective import Collective
from gbdt_gpu.backends.cuda import binning, programs
from gbdt_gpu.backends.cuda.fit_arrays import FitArrays
from gbdt_gpu.backends.cuda.gathered import GatheredRows, Rows
from gbdt_gpu.backends.cuda.histogram import batch_arguments
from gbdt_gpu.backends.cuda.launching import MAX_GRID
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.node_table import DeviceNodeTable
from gbdt_gpu.backends.cuda.records import BIN_SUMS, SPAN
from gbdt_gpu.backends.cuda.runtime import Scratch
from gbdt_gpu.backends.cuda.store import DeviceStore


class PagedHistograms:
    """Fills the pool of `totals`, which has no rows of its own."""

    def __init__(
        self,
        totals: FitArrays,
        store: DeviceStore,
        pages: Sequence[FitArrays],
        collective: Collective,
        sample_capacity: int,
    ) -> None:
        """With a `sample_capacity`, sampled rows are gathered, and there are never more."""
        self._gpu, self._histograms = totals.gpu, totals.histograms
        self._store, self._pages, self._collective = store, pages, collective
        self.program = programs.plain("pages", bin_type=totals.bins.layout.bin_type)
        # For the search, in place of spans.
        self.sizes = self._gpu.zeros(totals.problem.max_nodes, SPAN)
        self._batch_sums = Scratch(self._gpu, 0, BIN_SUMS)
        self._sample = None
        if sample_capacity:
            self._sample = GatheredRows(pages[0], sample_capacity, len(pages))
        # The tiles of a round's chosen columns, for one page at a time.
        self._packed = Scratch(self._gpu, 0, totals.bins.tiles.dtype)
        self._packed_rows: Rows | None = None
        self._most_page_rows = max((page.bins.n_rows for page in pages), default=0)

    def choose_columns(self, columns: np.ndarray) -> None:
        self._histograms.choose_columns(columns)
        self._packed_rows = None

    def gather_sample(self) -> None:
        """Once the pages have chosen their rows."""
        if self._sample is None:
            return
        may_be_aborted = self._collective.on_device is not None
        with closing(self._store.visit(with_tiles=False)) as visit:
            for index in visit:
                self._sample.append(index, self._pages[index], may_be_aborted)
        self._packed_rows = None

    def _visit(self) -> Generator[Rows, None, None]:
        if self._sample:
            yield self._sample
            return
        reads_tiles = self._histograms.reads_tiles and not self._histograms.has_chosen
        with closing(self._store.visit(with_tiles=reads_tiles)) as visit:
            yield from (self._pages[index] for index in visit)

    def _tiles_of(self, rows: Rows) -> DeviceArray:
        histograms, bins = self._histograms, rows.bins
        is_sample = rows is self._sample
        if not histograms.reads_tiles or not (histograms.has_chosen or is_sample):
            return bins.tiles
        size = binning.tiles_size(self._gpu, histograms.columns.size, bins.n_rows)
        # For the longest page at once, since scratch memory that must grow doubles.
        most = binning.tiles_size(self._gpu, histograms.columns.size, self._most_page_rows)
        tiles = (bins.tiles if is_sample else self._packed.take(most))[:size]
        if rows is not self._packed_rows:
            binning.pack(self._gpu, bins.columns, histograms.columns, bins.n_rows, tiles)
            self._packed_rows = rows
        return tiles

    def _sum_over_workers(self, sums: DeviceArray) -> None:
        collective, integers = self._collective, sums.view(np.int64)
        if collective.on_device:
            collective.on_device.sum(integers)
        elif collective.size > 1:
            of_worker = self._gpu.download(integers).reshape(-1, self._histograms.layout.n_bins, 2)
            self._gpu.upload(collective.sum(of_worker), integers)

    def build(
        self,
        sibling_pairs: DeviceArray,
        built: DeviceArray,
        divide: Callable[[Rows], None],
        table: DeviceNodeTable | None = None,
    ) -> None:
        """`built` is as `list_built` makes it. `divide` brings some rows' nodes up to date.

        With a `table`, only as many of the pairs count as its batch has.
        """
        gpu, histograms = self._gpu, self._histograms
        sums = gpu.zero(self._batch_sums.take(built.size * histograms.layout.n_bins))
        n_on_device = table.n_built if table else None
        batch = histograms.arguments | batch_arguments(built, n_on_device) | {"pool": sums}
        with closing(self._visit()) as visit:
            for index, rows in enumerate(visit):
                divide(rows)
                arguments = batch | rows.row_arguments | {"tiles": self._tiles_of(rows)}
                # Only the first page's launch can be repeated, to time its shapes.
                is_timed = index == 0 and histograms.tuner.is_timing
                histograms.add(arguments, reset=(lambda: gpu.zero(sums)) if is_timed else None)
        histograms.restore_defaults(batch)
        self._sum_over_workers(sums)
        kernel = gpu.kernel(self.program, "store_histograms")
        kernel(
            gpu.grid_over(kernel, histograms.layout.n_bins, min(built.size, MAX_GRID[1])),
            **batch_arguments(sibling_pairs),
            **histograms.arguments,
            built=built,
            batch=table.arguments["batch"] if table else None,
            batch_sums=sums,
            sizes=self.sizes,
        )
