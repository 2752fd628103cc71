"""What a backend does, as one protocol for each role. `Backend`, at the end, has them all.

workspace.py has the operations of a fit, and vectors.py those on flat arrays.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol, Self, TypeVar, runtime_checkable

import numpy as np

from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.records import Forest, Problem, TraversalPlan
from gbdt_gpu.backends.sparse import SparseBins
from gbdt_gpu.backends.tables import AnyTable, Table
from gbdt_gpu.backends.vectors import Array, Vectors
from gbdt_gpu.backends.workspace import PageWorkspace
from gbdt_gpu.formulas.losses import Loss


class Device(Protocol):
    """A place to compute, and its memory."""

    @property
    def name(self) -> str:
        """`numpy`, `cpu` or `cuda:N`. Backends of one name can share binned data."""

    @property
    def description(self) -> str:
        """The name, with details for people."""

    @property
    def vectors(self) -> Vectors: ...

    @property
    def uses_host_memory(self) -> bool: ...

    def free_bytes(self) -> float:
        """What is free on a GPU. On the host, all that the process may have."""

    def selected(self) -> AbstractContextManager[None]:
        """Goes around a run of operations, to spare each from making its GPU the current one."""


class BinnedPage(Protocol):
    """Binned rows, in a form that only the backend that made them can read."""

    @property
    def arrays(self) -> list[Array]:
        """The arrays that grow with the rows, which a `PageStore` may move elsewhere."""

    def with_arrays(self, arrays: list[Array]) -> Self: ...


# One backend's kind of `BinnedPage`.
Page = TypeVar("Page", bound=BinnedPage)


class PageStore(Protocol[Page]):
    """Keeps the pages of a binned table, of which only some may fit in the backend's memory."""

    # What workspaces take. Their bins may be read only while a visit has yielded their index.
    pages: list[Page]
    # The bytes that lie in each kind of memory, the backend's own first.
    places: dict[str, int]

    def add(self, bins: Page) -> None: ...

    def seal(self) -> None:
        """Follows the last `add`."""

    def visit(self, routed: Collection[int] | None = None) -> Iterator[int]:
        """In place of a page that is not as it was written to disk, this raises an OSError.

        With `routed`, the caller only builds histograms, and follows routes by those columns.
        """


class Binner(Protocol[Page]):
    """Turns raw values into bins, and keeps them."""

    def bin_bytes(self, layout: BinLayout) -> int:
        """The bytes that a row's stored columns take."""

    def bin_table(self, table: Table, layout: BinLayout) -> tuple[Page, np.ndarray, np.ndarray]:
        """Bin by a layout that has every feature in a column.

        Returns the binned table, a STRAY for each value that is not its bin's exact value, and the
        number of rows in which each place loses to an earlier one of its bundle.
        """

    def adopt_bins(self, layout: BinLayout, columns: np.ndarray, sparse: SparseBins) -> Page:
        """Take in a table that the host has binned. `columns` is shaped (columns, rows)."""

    def page_store(self, budget: float, host_budget: float) -> PageStore[Page]:
        """With `budget` bytes of the backend's memory; and for a GPU, `host_budget` of the host."""


class SampleCuts(NamedTuple):
    """What a sample of rows says of each feature, by the rules in data/binning/edges.py."""

    # Its values that are not the table's blank, and its distinct values other than NaN.
    n_filled: np.ndarray
    n_distinct: np.ndarray
    # End to end: its distinct values, if they are within its limit; or else its thresholds.
    n_numbers: np.ndarray
    numbers: np.ndarray
    # From a feature to the positions in the sample at which it is filled.
    filled_rows: Callable[[int], np.ndarray]


@runtime_checkable
class CutsSamples(Protocol):
    """A backend that finds bin edges on its own device."""

    def cut_sample(
        self,
        table: Table,
        rows: slice | np.ndarray,
        weights: np.ndarray | None,
        limits: np.ndarray,
        budget: float,
    ) -> SampleCuts:
        """`weights` are those rows' integers, and `limits` each feature's most bins for present
        values. It works in `budget` bytes, or in what one feature needs.
        """


class Trainer(Device, Binner[Page], Protocol[Page]):
    """Fits trees to the tables that it has binned."""

    def histogram_budget(self) -> int:
        """Bytes that a workspace may spend on histograms. This never changes a model."""

    def counts_by_itself(self, layout: BinLayout) -> bool:
        """Whether every search holds a SIBLING_PAIR's `min_rows` even without a `count_slot`."""

    def workspace(self, bins: Page, problem: Problem) -> PageWorkspace:
        """Set up a fit on a binned table, which it does not change."""


class HeldTable(Protocol):
    """Raw values that stay with a backend, to be scored again and again."""

    def add(self, forest: Forest, scores: Array) -> None:
        """Add the trees, without the base scores, to each output's scores."""


class Predictor(Protocol):
    """Sends raw values down finished trees."""

    def hold(self, table: AnyTable) -> HeldTable: ...

    def predict(
        self, table: AnyTable, forest: Forest, loss: Loss | None, start: np.ndarray | None = None
    ) -> np.ndarray:
        """The loss's predictions, or raw scores without one, shaped (outputs, rows).

        `start` has that shape too, takes the place of the base scores, and may be overwritten.
        """

    def contributions(self, table: Table, traversal: TraversalPlan, values: np.ndarray) -> None:
        """Write SHAP values over the zeros of `values`, shaped (rows, outputs, columns)."""


class Backend(Trainer[Page], Predictor, Protocol[Page]):
    """Every role. The NumPy, CPU and CUDA backends give the same bits in each."""
