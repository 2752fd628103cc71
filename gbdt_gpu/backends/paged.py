"""A workspace over rows that lie in several pages, or with several workers, or both.

Each page has a workspace of its own, for its rows' scores, gradients and lists. Their histograms
are added up, over pages and then over workers, and every worker searches the same totals.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.collective import Collective
from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.protocol import Backend, PageStore, PageWorkspace
from gbdt_gpu.backends.records import DIGIT_BITS, NONE, Problem, RowChoice
from gbdt_gpu.backends.totals import Totals
from gbdt_gpu.backends.vectors import Array, Vectors, lines
from gbdt_gpu.formulas.arithmetic import moved

# The pages' pools share at most this much. They only hold a histogram until it has been added.
POOL_BYTES = 32 << 20
_CELL_BYTES = 16


class Pages(NamedTuple):
    store: PageStore
    rows: Sequence[slice]


class Company(NamedTuple):
    """Who has the other rows."""

    collective: Collective
    vectors: Vectors
    # From some of this worker's rows to their numbers among all.
    numbers: Callable[[slice], np.ndarray]


class PagedWorkspace:
    def __init__(
        self, backend: Backend, layout: BinLayout, pages: Pages, problem: Problem, company: Company
    ) -> None:
        self._store, self._rows = pages
        self._collective, self._vectors, self._numbers = company
        self._n_outputs, self._n_rows = problem.n_outputs, problem.n_rows
        affordable = min(problem.n_slots, POOL_BYTES // (_CELL_BYTES * layout.n_cells))
        self._n_slots = max(1, affordable // max(1, len(self._rows)))

        def workspace(bins: object, rows: slice) -> PageWorkspace:
            labels = np.ascontiguousarray(problem.labels[..., rows])
            weights = None if problem.weights is None else problem.weights[rows]
            own = replace(problem, labels=labels, weights=weights, n_slots=self._n_slots)
            return backend.workspace(bins, own)

        self._parts = list(map(workspace, self._store.pages, self._rows))
        self._totals = Totals(backend, layout, problem)
        # Rows are divided when their page is next at hand.
        self._routes: list[np.ndarray] = []
        self._lent: Array = None

    def _visit(self) -> Generator[tuple[int, PageWorkspace], None, None]:
        waiting, self._routes = self._routes, []
        for index in self._store.visit():
            for routes in waiting:
                self._parts[index].partition(routes)
            yield index, self._parts[index]

    def _pieces(self, whole: Array, own: Array, index: int) -> Iterator[tuple[Array, Array]]:
        """For each output, a page's part of a line of all rows, and the page's own line."""
        pairs = zip(lines(whole, self._n_outputs), lines(own, self._n_outputs), strict=True)
        return ((line[self._rows[index]], part) for line, part in pairs)

    def _joined(self, by_page: Iterator[tuple[int, Array]]) -> Array:
        if len(self._parts) == 1:
            return dict(by_page)[0]
        whole = self._vectors.empty(self._n_outputs * self._n_rows)
        for index, own in by_page:
            for target, source in self._pieces(whole, own, index):
                self._vectors.apply(moved, source, 0.0, 0.0, out=target)
        return whole

    def _part_of(self, whole: Array, index: int, out: Array = None) -> Array:
        rows = self._rows[index]
        if out is None and (self._n_outputs == 1 or len(self._parts) == 1):
            return whole[rows] if self._n_outputs == 1 else whole
        out = (
            self._vectors.empty(self._n_outputs * (rows.stop - rows.start)) if out is None else out
        )
        for source, target in self._pieces(whole, out, index):
            self._vectors.apply(moved, source, 0.0, 0.0, out=target)
        return out

    def own_scores(self) -> Array:
        if self._lent is None:
            self._lent = self._joined(enumerate(part.own_scores() for part in self._parts))
        return self._lent

    def note_changed_scores(self) -> None:
        for index, part in enumerate(self._parts):
            if len(self._parts) > 1:
                self._part_of(self._lent, index, part.own_scores())
            part.note_changed_scores()
        self._lent = None

    def give_derivatives(self, gradients: Array, hessians: Array) -> None:
        for index, part in enumerate(self._parts):
            part.give_derivatives(self._part_of(gradients, index), self._part_of(hessians, index))

    def measure_gradients(self) -> np.ndarray:
        found = [np.zeros((self._n_outputs, 2)), *(p.measure_gradients() for p in self._parts)]
        return self._collective.max(np.maximum.reduce(found))  # type: ignore[no-any-return]

    def quantise_gradients(self, scales: np.ndarray) -> None:
        self._routes = []
        for part in self._parts:
            part.quantise_gradients(scales)

    @cached_property
    def _numbered(self) -> list[PageWorkspace]:
        for part, rows in zip(self._parts, self._rows, strict=True):
            part.number_rows(self._numbers(rows).astype(np.uint32))
        return self._parts

    def rank_rows(self, shifts: np.ndarray) -> None:
        for part in self._numbered:
            part.rank_rows(shifts)

    def count_digits(self, prefix: int, shift: int) -> np.ndarray:
        counts = (part.count_digits(prefix, shift) for part in self._parts)
        return self._collective.sum(sum(counts, np.zeros(1 << DIGIT_BITS, np.int64)))  # type: ignore[no-any-return]

    def choose_rows(self, choice: RowChoice) -> None:
        for part in self._numbered:
            part.choose_rows(choice)

    def choose_columns(self, columns: np.ndarray) -> None:
        """Pages still sum every column, since each would need a second copy of its bins."""
        self._totals.choose_columns(columns)

    def partition(self, routes: np.ndarray) -> None:
        self._routes.append(routes.copy())

    def _siblings_to_build(
        self, sibling_pairs: np.ndarray, first: PageWorkspace | None
    ) -> np.ndarray:
        """Those that have fewer rows in the workers' first pages. Either member would do."""
        paired, chosen = (
            np.flatnonzero(sibling_pairs["sibling"] != NONE),
            np.zeros(len(sibling_pairs), bool),
        )
        if len(paired):
            members = np.append(sibling_pairs["node"][paired], sibling_pairs["sibling"][paired])
            counts = first.count_rows(members) if first else np.zeros(len(members), np.int64)
            chosen[paired] = np.greater(*self._collective.sum(counts).reshape(2, -1))
        return chosen

    def build_histograms(self, sibling_pairs: np.ndarray) -> None:
        totals = np.zeros((len(sibling_pairs), self._totals.n_cells, 2), np.int64)
        chosen = None if self._parts else self._siblings_to_build(sibling_pairs, None)
        alone = sibling_pairs.copy()
        alone["slot"], alone["sibling"] = np.arange(len(sibling_pairs)) % self._n_slots, NONE
        for _, part in self._visit():
            if chosen is None:
                chosen = self._siblings_to_build(sibling_pairs, part)
                alone["node"][chosen] = sibling_pairs["sibling"][chosen]
            for start in range(0, len(sibling_pairs), self._n_slots):
                part.build_histograms(some := alone[start : start + self._n_slots])
                found = part.read_histograms(np.arange(len(some)))
                totals[start : start + len(some)] += found[:, self._totals.cells]
        assert chosen is not None
        self._totals.write(sibling_pairs, chosen, self._collective.sum(totals))

    def subtract_histograms(self, sibling_pairs: np.ndarray) -> None:
        self._totals.subtract(sibling_pairs)

    def find_splits(self, sibling_pairs: np.ndarray, rules: np.ndarray | None = None) -> np.ndarray:
        return self._totals.find(sibling_pairs, rules)

    def tally_splits(
        self, sibling_pairs: np.ndarray, rules: np.ndarray | None = None
    ) -> np.ndarray:
        return self._totals.tally(sibling_pairs, rules)

    def update_scores(self, routes: np.ndarray, values: np.ndarray) -> np.ndarray:
        self._lent, counts = None, np.zeros(len(routes), np.int64)
        for _, part in self._visit():
            counts += part.update_scores(routes, values)
        return self._collective.sum(counts)  # type: ignore[no-any-return]

    def add_to_scores(self, routes: np.ndarray, values: np.ndarray) -> None:
        self._lent = None
        for _, part in self._visit():
            part.add_to_scores(routes, values)

    def spread(self, routes: np.ndarray, values: np.ndarray) -> Array:
        # A traceback would keep the visit open, and the store would wait for it for ever.
        with closing(self._visit()) as pages:
            return self._joined((index, part.spread(routes, values)) for index, part in pages)

    def wait(self) -> None:
        for part in self._parts:
            part.wait()
