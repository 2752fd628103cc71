"""A GPU's workspace over rows that lie in several pages, or with several workers, or both."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from gbdt_gpu.backends.cuda import binning
from gbdt_gpu.backends.cuda.fit_arrays import FitArrays
from gbdt_gpu.backends.cuda.gathered import Rows
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.paged_histograms import PagedHistograms
from gbdt_gpu.backends.cuda.paged_nodes import PagedFit, PagedResidentNodes
from gbdt_gpu.backends.cuda.runtime import Gpu, Scratch
from gbdt_gpu.backends.cuda.split import SplitSearch
from gbdt_gpu.backends.cuda.store import DeviceStore
from gbdt_gpu.backends.cuda.tuning import Tuner, TunerFor
from gbdt_gpu.backends.cuda.workspace import CudaWorkspace
from gbdt_gpu.backends.paged import PagedRows, PagedTask, without_rows
from gbdt_gpu.backends.records import SIBLING_PAIR, RowChoice
from gbdt_gpu.backends.resident import ResidentPlan


class CudaPagedWorkspace(PagedRows[CudaWorkspace]):
    """Takes its batches from the host, and so can work in step with CPU workers."""

    def __init__(self, gpu: Gpu, task: PagedTask, tuner_for: TunerFor) -> None:
        """`tuner_for` is for the histograms. The pages' other kernels keep their usual shapes."""
        untuned = partial(Tuner, gpu, (0, 0, 0))
        super().__init__(
            task,
            lambda bins, problem: CudaWorkspace(gpu, bins, replace(problem, n_slots=0), untuned),
        )
        columns, sparse_bins, problem = without_rows(task.layout, task.problem)
        bins = binning.adopt_bins(gpu, task.layout, columns, sparse_bins)
        self._totals = FitArrays(gpu, bins, problem, tuner_for)
        assert isinstance(self._store, DeviceStore)
        fits = task.most_sampled <= task.pages.sample_rows
        self._histograms = PagedHistograms(
            self._totals, self._store, self._parts, self._collective, task.most_sampled * fits
        )
        self._sibling_pairs = Scratch(gpu, problem.n_slots, SIBLING_PAIR)
        self._built = Scratch(gpu, problem.n_slots, SIBLING_PAIR)

    @cached_property
    def _search(self) -> SplitSearch:
        totals = self._totals
        n_slots, n_places = totals.problem.n_slots, totals.bins.layout.n_places
        return SplitSearch(totals.gpu, totals.histograms, self._histograms.sizes, n_slots, n_places)

    def _uploaded(self, sibling_pairs: np.ndarray) -> DeviceArray:
        return self._sibling_pairs.holding(sibling_pairs)

    def choose_rows(self, choice: RowChoice) -> None:
        super().choose_rows(choice)
        self._histograms.gather_sample()

    def choose_columns(self, columns: np.ndarray) -> None:
        self._histograms.choose_columns(columns)

    def build_histograms(self, sibling_pairs: np.ndarray) -> None:
        waiting = self._take_routes()

        def divide(rows: Rows) -> None:
            for routes in waiting:
                rows.rows.divide(routes)

        built = self._built.holding(self._lighter.alone(sibling_pairs))
        self._histograms.build(self._uploaded(sibling_pairs), built, divide)

    def subtract_histograms(self, sibling_pairs: np.ndarray) -> None:
        self._search.subtract(self._uploaded(sibling_pairs))

    def find_splits(self, sibling_pairs: np.ndarray, rules: np.ndarray | None = None) -> np.ndarray:
        splits = self._search.find(self._uploaded(sibling_pairs), rules)
        self._collective.check_device_sums()
        self._lighter.note_splits(sibling_pairs, splits)
        return splits

    def tally_splits(
        self, sibling_pairs: np.ndarray, rules: np.ndarray | None = None
    ) -> np.ndarray:
        tally = self._search.tally(self._uploaded(sibling_pairs), rules, self._n_outputs)
        self._collective.check_device_sums()
        return tally

    def _take_routes_for_scores(self) -> list[np.ndarray]:
        """A GPU walks each row down the trees, and needs no lists of rows for that."""
        self._take_routes()
        return []

    def update_scores(self, routes: np.ndarray, values: np.ndarray) -> np.ndarray:
        counts = super().update_scores(routes, values)
        self.wait()  # a worker without rows has not yet
        self._totals.histograms.tuner.end_round()
        return counts

    def wait(self) -> None:
        self._totals.gpu.wait()


class ResidentPagedWorkspace(CudaPagedWorkspace):
    """Alone, or among GPUs that sum on their devices, the node table can move there too."""

    def resident_nodes(self, plan: ResidentPlan) -> PagedResidentNodes:
        assert isinstance(self._store, DeviceStore)
        fit = PagedFit(
            totals=self._totals,
            store=self._store,
            pages=self._parts,
            histograms=self._histograms,
            collective=self._collective,
            number_rows=self._number_rows,
            forget_scores=self._forget_scores,
        )
        return PagedResidentNodes(fit, plan)
