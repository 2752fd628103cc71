"""A workspace over rows that lie in several pages, or with several workers, or both.

Each page has a workspace of its own, for its rows' scores, gradients and lists. Their histograms
are added up, over pages and then over workers, and every worker searches the same totals. A GPU
does that in cuda/paged.py, and the other backends in totals.py.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any, Generic, NamedTuple, Protocol, TypeVar, runtime_checkable

import numpy as np

from gbdt_gpu.backends.collective import Collective
from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.protocol import PageStore
from gbdt_gpu.backends.records import (
    DIGIT_BITS,
    MAGNITUDES,
    NONE,
    Problem,
    RowChoice,
    joined_magnitudes,
)
from gbdt_gpu.backends.sparse import SparseBins
from gbdt_gpu.backends.vectors import Array, Vectors, lines
from gbdt_gpu.backends.workspace import PageWorkspace, Workspace
from gbdt_gpu.formulas.arithmetic import moved

# Histograms that are still being added up take about this much, beside the pool.
POOL_BYTES = 32 << 20

Part = TypeVar("Part", bound=PageWorkspace)


class Pages(NamedTuple):
    store: PageStore
    rows: Sequence[slice]
    # A GPU has memory set aside to gather this many sampled rows.
    sample_rows: int = 0


class PagedTask(NamedTuple):
    layout: BinLayout
    pages: Pages
    problem: Problem
    collective: Collective
    # Those of the rows. A worker without any has NumPy's, whatever its backend.
    vectors: Vectors
    # Gives some of this worker's rows their numbers among all workers' rows.
    row_numbers: Callable[[slice], np.ndarray]
    # The most of this worker's rows that a round samples; 0 without sampling.
    most_sampled: int


@runtime_checkable
class AddsPagesUp(Protocol):
    """A backend that adds the pages' histograms up on its own device."""

    def paged_workspace(self, task: PagedTask) -> Workspace: ...


def without_rows(layout: BinLayout, problem: Problem) -> tuple[np.ndarray, SparseBins, Problem]:
    """The columns, sparse bins and problem of one unused row, for a workspace that searches."""
    columns = np.zeros((layout.n_columns, 1), layout.bin_type)
    no_sparse_bins = SparseBins(np.zeros(2, np.int64), np.empty(0, np.uint32))
    labels = np.zeros((*problem.labels.shape[:-1], 1))
    return columns, no_sparse_bins, replace(problem, labels=labels, weights=None)


class LighterSiblings:
    """Which member of each sibling pair to build from rows: that with the lower sum of hessians.

    Either would do, if all pages and workers agree. They know the hessians without an exchange.
    """

    def __init__(self, max_nodes: int) -> None:
        # By a node, for its children; and by the first of two siblings.
        self._right_child_is_lighter = np.zeros(max_nodes, bool)
        self._sibling_is_lighter = np.zeros(max_nodes, bool)

    def note_splits(self, sibling_pairs: np.ndarray, splits: np.ndarray) -> None:
        nodes = np.stack([sibling_pairs["node"], sibling_pairs["sibling"]], axis=1)
        is_lighter = 2 * splits["left_hessian"] > splits["hessian"]
        self._right_child_is_lighter[nodes[nodes != NONE]] = is_lighter[nodes != NONE]

    def note_routes(self, routes: np.ndarray) -> None:
        self._sibling_is_lighter[routes["left"]] = self._right_child_is_lighter[routes["node"]]

    def alone(self, sibling_pairs: np.ndarray) -> np.ndarray:
        """The members to build, as SIBLING_PAIRs without siblings whose slots are 0, 1, ..."""
        nodes, siblings = sibling_pairs["node"], sibling_pairs["sibling"]
        built = sibling_pairs.copy()
        built["node"] = np.where(
            (siblings != NONE) & self._sibling_is_lighter[nodes], siblings, nodes
        )
        built["slot"], built["sibling"] = np.arange(len(built)), NONE
        return built


class PagedRows(Generic[Part]):
    """All of a `Workspace` but its histograms and their search."""

    def __init__(self, task: PagedTask, workspace_of: Callable[[Any, Problem], Part]) -> None:
        """`workspace_of` makes one for a page's bins."""
        problem = task.problem
        self._store, self._rows = task.pages.store, task.pages.rows
        self._collective, self._row_numbers = task.collective, task.row_numbers
        self._vectors = task.vectors
        self._n_outputs, self._n_rows = problem.n_outputs, problem.n_rows

        def problem_of(rows: slice) -> Problem:
            labels = np.ascontiguousarray(problem.labels[..., rows])
            weights = None if problem.weights is None else problem.weights[rows]
            return replace(problem, labels=labels, weights=weights)

        self._parts = list(map(workspace_of, self._store.pages, map(problem_of, self._rows)))
        self._lighter, self._is_numbered = LighterSiblings(problem.max_nodes), False
        # Rows are divided when their page is next at hand.
        self._routes: list[np.ndarray] = []
        # All pages' scores in one array, until they change.
        self._joined_scores: Array = None

    def _take_routes(self) -> list[np.ndarray]:
        waiting, self._routes = self._routes, []
        return waiting

    def _take_routes_for_scores(self) -> list[np.ndarray]:
        return self._take_routes()

    def _visit(
        self, waiting: Sequence[np.ndarray], *followed: np.ndarray
    ) -> Generator[tuple[int, Part], None, None]:
        """Divide each page's rows by the `waiting` routes. The caller may follow more."""
        routed = {
            column for routes in (*waiting, *followed) for column in routes["column"].tolist()
        }
        for index in self._store.visit(routed):
            for routes in waiting:
                self._parts[index].partition(routes)
            yield index, self._parts[index]

    def _forget_scores(self) -> None:
        self._joined_scores = None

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
        self._forget_scores()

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

    def _number_rows(self) -> None:
        for part, rows in () if self._is_numbered else zip(self._parts, self._rows, strict=True):
            part.number_rows(self._row_numbers(rows).astype(np.uint32))
        self._is_numbered = True

    def rank_rows(self, shifts: np.ndarray) -> None:
        self._number_rows()
        for part in self._parts:
            part.rank_rows(shifts)

    def count_digits(self, prefix: int, shift: int) -> np.ndarray:
        counts = (part.count_digits(prefix, shift) for part in self._parts)
        return self._collective.sum(sum(counts, np.zeros(1 << DIGIT_BITS, np.int64)))

    def choose_rows(self, choice: RowChoice) -> None:
        self._number_rows()
        for part in self._parts:
            part.choose_rows(choice)

    def partition(self, routes: np.ndarray) -> None:
        self._routes.append(routes.copy())
        self._lighter.note_routes(routes)

    def update_scores(self, routes: np.ndarray, values: np.ndarray) -> np.ndarray:
        self._forget_scores()
        counts = np.zeros(len(routes), np.int64)
        for _, part in self._visit(self._take_routes_for_scores(), routes):
            counts += part.update_scores(routes, values)
        return self._collective.sum(counts)

    def add_to_scores(self, routes: np.ndarray, values: np.ndarray) -> None:
        self._forget_scores()
        for _, part in self._visit(self._take_routes_for_scores(), routes):
            part.add_to_scores(routes, values)

    def values_by_row(self, routes: np.ndarray, values: np.ndarray) -> Array:
        # A traceback would keep the visit open, and the store would wait for it for ever.
        with closing(self._visit(self._take_routes_for_scores(), routes)) as pages:
            return self._joined(
                (index, part.values_by_row(routes, values)) for index, part in pages
            )

    def wait(self) -> None:
        for part in self._parts:
            part.wait()
