"""A workspace over rows that lie in several pages, or with several workers, or both.

Each page has a workspace of its own, for its rows' scores, gradients and lists. Their histograms
are added up, over pages and then over workers, and every worker searches the same totals.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.collective import Collective
from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.protocol import BinnedPage, PageStore, Trainer
from gbdt_gpu.backends.records import (
    DIGIT_BITS,
    MAGNITUDES,
    NONE,
    Problem,
    RowChoice,
    joined_magnitudes,
)
from gbdt_gpu.backends.totals import TotalsSearch
from gbdt_gpu.backends.vectors import Array, lines
from gbdt_gpu.backends.workspace import PageWorkspace
from gbdt_gpu.formulas.arithmetic import moved

# The pages' pools share at most this much. They only hold a histogram until it has been added.
POOL_BYTES = 32 << 20


class Pages(NamedTuple):
    store: PageStore
    rows: Sequence[slice]


class PagedWorkspace(TotalsSearch):
    def __init__(
        self,
        backend: Trainer,
        layout: BinLayout,
        pages: Pages,
        problem: Problem,
        collective: Collective,
        row_numbers: Callable[[slice], np.ndarray],
    ) -> None:
        """`row_numbers` gives some of this worker's rows their numbers among all workers' rows."""
        self._store, self._rows = pages
        self._collective, self._row_numbers = collective, row_numbers
        self._vectors = backend.vectors
        self._n_outputs, self._n_rows = problem.n_outputs, problem.n_rows
        affordable = min(problem.n_slots, POOL_BYTES // layout.histogram_bytes)
        self._n_slots = max(1, affordable // max(1, len(self._rows)))

        def workspace(bins: BinnedPage, rows: slice) -> PageWorkspace:
            labels = np.ascontiguousarray(problem.labels[..., rows])
            weights = None if problem.weights is None else problem.weights[rows]
            page_problem = replace(problem, labels=labels, weights=weights, n_slots=self._n_slots)
            return backend.workspace(bins, page_problem)

        self._parts = list(map(workspace, self._store.pages, self._rows))
        super().__init__(backend, layout, problem)
        # Rows are divided when their page is next at hand.
        self._routes: list[np.ndarray] = []
        # All pages' scores in one array, until they change.
        self._joined_scores: Array = None

    def _visit(self) -> Generator[tuple[int, PageWorkspace], None, None]:
        waiting, self._routes = self._routes, []
        for index in self._store.visit():
            for routes in waiting:
                self._parts[index].partition(routes)
            yield index, self._parts[index]

    def _pieces(self, whole: Array, of_page: Array, index: int) -> Iterator[tuple[Array, Array]]:
        """For each output, a page's rows in an array of all rows, and in the page's own array."""
        outputs = zip(lines(whole, self._n_outputs), lines(of_page, self._n_outputs), strict=True)
        return ((all_rows[self._rows[index]], page_rows) for all_rows, page_rows in outputs)

    def _joined(self, by_page: Iterator[tuple[int, Array]]) -> Array:
        """The pages' arrays as one. That of a single page is not copied."""
        if len(self._parts) == 1:
            return dict(by_page)[0]
        whole = self._vectors.empty(self._n_outputs * self._n_rows)
        for index, of_page in by_page:
            for target, source in self._pieces(whole, of_page, index):
                self._vectors.apply(moved, source, 0.0, 0.0, out=target)
        return whole

    def _copy_to_page(self, whole: Array, index: int, out: Array) -> Array:
        for source, target in self._pieces(whole, out, index):
            self._vectors.apply(moved, source, 0.0, 0.0, out=target)
        return out

    def _part_of(self, whole: Array, index: int) -> Array:
        rows = self._rows[index]
        if self._n_outputs == 1:
            return whole[rows]
        if len(self._parts) == 1:
            return whole
        size = self._n_outputs * (rows.stop - rows.start)
        return self._copy_to_page(whole, index, self._vectors.empty(size))

    def current_scores(self) -> Array:
        if self._joined_scores is None:
            by_page = enumerate(part.current_scores() for part in self._parts)
            self._joined_scores = self._joined(by_page)
        return self._joined_scores

    @contextmanager
    def editing_scores(self) -> Iterator[Array]:
        yield self.current_scores()
        for index, part in enumerate(self._parts):
            with part.editing_scores() as page_scores:
                if len(self._parts) > 1:
                    self._copy_to_page(self._joined_scores, index, page_scores)
        self._joined_scores = None

    def set_derivatives(self, gradients: Array, hessians: Array) -> None:
        for index, part in enumerate(self._parts):
            part.set_derivatives(self._part_of(gradients, index), self._part_of(hessians, index))

    def measure_gradients(self) -> np.ndarray:
        by_page = [part.measure_gradients() for part in self._parts]
        of_worker = joined_magnitudes(
            np.array([np.zeros((self._n_outputs, 2), MAGNITUDES), *by_page])
        )
        by_worker = self._collective.gather(of_worker.view(np.int64))
        return joined_magnitudes(np.array(by_worker).view(MAGNITUDES))

    def quantise_gradients(self, scales: np.ndarray) -> None:
        self._routes = []
        for part in self._parts:
            part.quantise_gradients(scales)

    @cached_property
    def _numbered(self) -> list[PageWorkspace]:
        for part, rows in zip(self._parts, self._rows, strict=True):
            part.number_rows(self._row_numbers(rows).astype(np.uint32))
        return self._parts

    def rank_rows(self, shifts: np.ndarray) -> None:
        for part in self._numbered:
            part.rank_rows(shifts)

    def count_digits(self, prefix: int, shift: int) -> np.ndarray:
        counts = (part.count_digits(prefix, shift) for part in self._parts)
        return self._collective.sum(sum(counts, np.zeros(1 << DIGIT_BITS, np.int64)))

    def choose_rows(self, choice: RowChoice) -> None:
        for part in self._numbered:
            part.choose_rows(choice)

    def partition(self, routes: np.ndarray) -> None:
        self._routes.append(routes.copy())

    def _siblings_to_build(self, pairs: np.ndarray, first: PageWorkspace | None) -> np.ndarray:
        """Mark the siblings that have fewer rows in the workers' first pages. Either would do."""
        paired = np.flatnonzero(pairs["sibling"] != NONE)
        chosen = np.zeros(len(pairs), bool)
        if len(paired):
            members = np.append(pairs["node"][paired], pairs["sibling"][paired])
            counts = first.count_rows(members) if first else np.zeros(len(members), np.int64)
            node_rows, sibling_rows = self._collective.sum(counts).reshape(2, -1)
            chosen[paired] = node_rows > sibling_rows
        return chosen

    def build_histograms(self, sibling_pairs: np.ndarray) -> None:
        totals = np.zeros((len(sibling_pairs), self._n_chosen_bins, 2), np.int64)
        chosen = None if self._parts else self._siblings_to_build(sibling_pairs, None)
        singles = sibling_pairs.copy()
        singles["slot"], singles["sibling"] = np.arange(len(singles)) % self._n_slots, NONE
        for _, part in self._visit():
            if chosen is None:
                chosen = self._siblings_to_build(sibling_pairs, part)
                singles["node"][chosen] = sibling_pairs["sibling"][chosen]
            for start in range(0, len(singles), self._n_slots):
                chunk = singles[start : start + self._n_slots]
                part.build_histograms(chunk)
                histograms = part.read_histograms(np.arange(len(chunk)))
                totals[start : start + len(chunk)] += histograms[:, self._chosen_bins]
        assert chosen is not None
        self._write_totals(sibling_pairs["slot"], chosen, self._collective.sum(totals))

    def update_scores(self, routes: np.ndarray, values: np.ndarray) -> np.ndarray:
        self._joined_scores = None
        counts = np.zeros(len(routes), np.int64)
        for _, part in self._visit():
            counts += part.update_scores(routes, values)
        return self._collective.sum(counts)

    def add_to_scores(self, routes: np.ndarray, values: np.ndarray) -> None:
        self._joined_scores = None
        for _, part in self._visit():
            part.add_to_scores(routes, values)

    def values_by_row(self, routes: np.ndarray, values: np.ndarray) -> Array:
        # A traceback would keep the visit open, and the store would wait for it for ever.
        with closing(self._visit()) as pages:
            return self._joined(
                (index, part.values_by_row(routes, values)) for index, part in pages
            )

    def wait(self) -> None:
        for part in self._parts:
            part.wait()
