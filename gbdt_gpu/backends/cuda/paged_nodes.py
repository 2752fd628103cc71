"""The node table on the device, over rows that lie in pages or with several workers.

Every worker keeps the whole table, and searches the same sums. A round makes one all-reduce for the
gradients' magnitudes, one for each batch of histograms, and one for the leaves' rows.
"""

from collections.abc import Callable, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.collective import Collective
from gbdt_gpu.backends.cuda.fit_arrays import FitArrays
from gbdt_gpu.backends.cuda.gathered import Rows
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.paged_histograms import PagedHistograms
from gbdt_gpu.backends.cuda.resident import CudaResidentNodes
from gbdt_gpu.backends.cuda.store import DeviceStore
from gbdt_gpu.backends.records import MAGNITUDES, SIBLING_PAIR
from gbdt_gpu.backends.resident import Report, ResidentPlan, RowSample


class PagedFit(NamedTuple):
    """What the table shares with its workspace."""

    # It has the pool and the gradients' scales, and every node in it is empty.
    totals: FitArrays
    store: DeviceStore
    pages: Sequence[FitArrays]
    histograms: PagedHistograms
    collective: Collective
    # To be called before rows are sampled, and when the scores change.
    number_rows: Callable[[], None]
    forget_scores: Callable[[], None]


class PagedResidentNodes(CudaResidentNodes):
    def __init__(self, paged: PagedFit, plan: ResidentPlan) -> None:
        super().__init__(paged.totals, plan, may_fuse=False)
        gpu, table = self._gpu, self._table
        self._paged, self._on_device = paged, paged.collective.on_device
        gpu.zero(paged.totals.rows.spans)
        for page in paged.pages:
            page.gradients.share_scales(paged.totals.gradients.scales)
        self._built = gpu.empty(table.sibling_pairs.size, SIBLING_PAIR)
        size = table.magnitudes.size
        self._by_worker = gpu.empty(paged.collective.size * size, MAGNITUDES)
        self._of_worker = self._by_worker.part(paged.collective.rank * size, size)

    def _sum(self, integers: DeviceArray) -> None:
        if self._on_device:
            self._on_device.sum(integers)

    def _store_gradients(self, **options: DeviceArray) -> None:
        for page in self._paged.pages:
            page.gradients.store(page.rows.order, page.rows.spans, **options)

    def _measure_gradients(self) -> None:
        """Each worker fills its own part of an array of zeros, so a sum hands all parts to all."""
        gpu, magnitudes = self._gpu, self._table.magnitudes
        gpu.zero(self._by_worker)
        self._store_gradients(magnitudes=self._of_worker)
        self._sum(self._by_worker.view(np.int64))
        kernel = gpu.kernel(self._paged.histograms.program, "join_magnitudes")
        grid = gpu.grid_over(kernel, magnitudes.size)
        kernel(grid, self._by_worker, self._paged.collective.size, magnitudes.size, magnitudes)

    def sample_rows(self, sample: RowSample) -> None:
        paged = self._paged
        paged.number_rows()
        choosers = [page.chooser for page in paged.pages]
        self._fit.chooser.sample(sample, self._table.shifts, choosers, self._sum)
        paged.histograms.gather_sample()

    def _choose_columns(self, columns: np.ndarray) -> None:
        self._paged.histograms.choose_columns(columns)

    def divide_nodes(self) -> None:
        """This only adds the children. A page's rows are divided when it is next at hand."""
        self._bound(self._bind_division, self._divide_tuner.best, self._fit)()

    def build_and_scan(self, most: int, is_roots: bool, stores: bool) -> None:
        gpu, table, histograms = self._gpu, self._table, self._paged.histograms
        self._rules.choose(table.sibling_pairs, most, table.n_searched)
        n_built = most * (1 + self._fit.problem.count_channel)
        kernel = gpu.kernel(histograms.program, "list_built")
        kernel(gpu.grid_over(kernel, n_built), **table.arguments, built=self._built)

        def divide(rows: Rows) -> None:
            if not is_roots:  # the kernel adds the same children again, which changes nothing
                self._bound(self._bind_division, self._divide_tuner.best, rows)()

        pairs, built = table.sibling_pairs[:n_built], self._built[:n_built]
        histograms.build(pairs, built, divide, table)
        self._scan_pool(most, histograms.sizes)

    def _update_scores(self) -> None:
        self._paged.forget_scores()
        with closing(self._paged.store.visit()) as visit:
            for index in visit:
                self._bound(self._bind_update, self._paged.pages[index])()
        self._sum(self._table.leaf_rows)

    def read_report(self, most_nodes: int) -> Report:
        report = super().read_report(most_nodes)
        self._paged.collective.check_device_sums()
        return report

    def read_nodes(self, first: int, stop: int) -> np.ndarray:
        nodes = super().read_nodes(first, stop)
        self._paged.collective.check_device_sums()
        return nodes
