"""A GPU's workspace, for a table or one page of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from gbdt_gpu.backends.cuda import binning
from gbdt_gpu.backends.cuda.fit_arrays import FitArrays
from gbdt_gpu.backends.cuda.impurity import CudaImpurity
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.partition import reserved_nodes
from gbdt_gpu.backends.cuda.resident import CudaResidentNodes
from gbdt_gpu.backends.cuda.runtime import Gpu, Scratch
from gbdt_gpu.backends.cuda.split import SplitSearch
from gbdt_gpu.backends.cuda.tuning import TunerFor
from gbdt_gpu.backends.records import (
    MAGNITUDES,
    ROUTE,
    SIBLING_PAIR,
    Problem,
    RowChoice,
)
from gbdt_gpu.backends.resident import ResidentPlan


class CudaWorkspace(FitArrays):
    def __init__(self, gpu: Gpu, bins: binning.Bins, problem: Problem, tuner_for: TunerFor) -> None:
        super().__init__(gpu, bins, problem, tuner_for)
        self._n_outputs = problem.n_outputs
        self._routes = Scratch(gpu, reserved_nodes(problem), ROUTE[bins.columns.dtype])
        self._values = Scratch(gpu, reserved_nodes(problem), np.float64)
        self._sibling_pairs = Scratch(gpu, problem.n_slots, SIBLING_PAIR)
        # Whether updating the scores also measures the next round's gradients, to spare a wait.
        self._measures_ahead = False
        self._uploaded_bytes: bytes | None = None
        self._magnitude_words = 2 * problem.n_outputs * MAGNITUDES.itemsize // 4
        # The gradients' MAGNITUDES and then the leaves' rows, which come to the host in one copy.
        self._report = Scratch(gpu, self._magnitude_words + reserved_nodes(problem), np.uint32)
        self._magnitudes: np.ndarray | None = None

    @cached_property
    def _search(self) -> SplitSearch:
        """A page's workspace never searches, and so is spared this one's memory."""
        n_slots, n_places = self.problem.n_slots, self.bins.layout.n_places
        return SplitSearch(self.gpu, self.histograms, self.rows.spans, n_slots, n_places)

    def _new_report(self, n_nodes: int) -> DeviceArray:
        return self.gpu.zero(self._report.take(self._magnitude_words + n_nodes))

    def _measure(self, report: DeviceArray) -> np.ndarray:
        """Keep the magnitudes, and return the rest of the report."""
        size = self._magnitude_words
        self.gradients.measure(report.part(0, size).view(MAGNITUDES))
        downloaded = self.gpu.download(report)
        self._magnitudes = downloaded[:size].view(MAGNITUDES).reshape(-1, 2)
        return downloaded[size:]

    def current_scores(self) -> DeviceArray:
        return self.scores.array

    @contextmanager
    def editing_scores(self) -> Iterator[DeviceArray]:
        yield self.scores.array
        self.scores.normalise()
        self._magnitudes = None

    def set_derivatives(self, gradients: DeviceArray, hessians: DeviceArray) -> None:
        self.gradients.give(gradients, hessians)
        self._magnitudes = None

    def measure_gradients(self) -> np.ndarray:
        self._measures_ahead = not self.problem.loss.is_given
        if self._magnitudes is None:
            self._measure(self._new_report(0))
        assert self._magnitudes is not None
        return self._magnitudes

    def quantise_gradients(self, scales: np.ndarray) -> None:
        self.gpu.upload(scales, self.gradients.scales)
        self.gradients.store(self.rows.order, self.rows.spans)

    def number_rows(self, numbers: np.ndarray) -> None:
        self.chooser.numbers = self.gpu.upload(numbers)

    def rank_rows(self, shifts: np.ndarray) -> None:
        self.chooser.rank(shifts)

    def count_digits(self, prefix: int, shift: int) -> np.ndarray:
        return self.chooser.count_digits(prefix, shift)

    def choose_rows(self, choice: RowChoice) -> None:
        self.chooser.choose(choice)

    def choose_columns(self, columns: np.ndarray) -> None:
        self.histograms.choose_columns(columns)

    def partition(self, routes: np.ndarray) -> None:
        self.rows.divide(routes)

    def _uploaded(self, sibling_pairs: np.ndarray) -> DeviceArray:
        """A search often follows the build of the same pairs, which then go up only once."""
        if (contents := sibling_pairs.tobytes()) != self._uploaded_bytes:
            self._uploaded_pairs = self._sibling_pairs.holding(sibling_pairs)
            self._uploaded_bytes = contents
        return self._uploaded_pairs

    def build_histograms(self, sibling_pairs: np.ndarray) -> None:
        self.histograms.build(self._uploaded(sibling_pairs))

    def subtract_histograms(self, sibling_pairs: np.ndarray) -> None:
        self._search.subtract(self._uploaded(sibling_pairs))

    def find_splits(self, sibling_pairs: np.ndarray, rules: np.ndarray | None = None) -> np.ndarray:
        return self._search.find(self._uploaded(sibling_pairs), rules)

    def tally_splits(
        self, sibling_pairs: np.ndarray, rules: np.ndarray | None = None
    ) -> np.ndarray:
        return self._search.tally(self._uploaded(sibling_pairs), rules, self._n_outputs)

    def _add(
        self, routes: np.ndarray, values: np.ndarray, totals: DeviceArray | None = None
    ) -> DeviceArray:
        """Add trees to the scores, or to `totals`. Returns a report that has the leaves' rows."""
        report = self._new_report(len(routes))
        counts = report[self._magnitude_words :]
        uploaded = self._routes.holding(routes)
        self.bind_update(uploaded, self._values.holding(values), counts, totals=totals)()
        return report

    def update_scores(self, routes: np.ndarray, values: np.ndarray) -> np.ndarray:
        report = self._add(routes, values)
        counts = report[self._magnitude_words :]
        leaf_rows = self._measure(report) if self._measures_ahead else self.gpu.download(counts)
        self.rows.tuner.end_round()
        self.histograms.tuner.end_round()
        return leaf_rows.astype(np.int64)

    def add_to_scores(self, routes: np.ndarray, values: np.ndarray) -> None:
        self._add(routes, values)
        self._magnitudes = None

    def values_by_row(self, routes: np.ndarray, values: np.ndarray) -> DeviceArray:
        totals = self.gpu.zeros(self.scores.array.size, np.float64)
        self._add(routes, values, totals)
        return totals

    def resident_nodes(self, plan: ResidentPlan) -> CudaResidentNodes:
        return CudaResidentNodes(self, plan)

    def impurity(self) -> CudaImpurity:
        return CudaImpurity(self)

    def wait(self) -> None:
        self.gpu.wait()

    def read_histograms(self, slots: np.ndarray) -> np.ndarray:
        pieces = [self.gpu.download(on_device) for _, on_device in self.histograms.runs_of(slots)]
        return np.concatenate(pieces).view(np.int64).reshape(len(slots), -1, 2)
