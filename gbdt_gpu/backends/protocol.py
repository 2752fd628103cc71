"""What a backend does. Each operation takes a batch, and large arrays stay with the backend."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.records import Forest, Problem, RowChoice, TraversalPlan
from gbdt_gpu.backends.sparse import SparseBins, SparseTable
from gbdt_gpu.backends.vectors import Array, Vectors
from gbdt_gpu.formulas.losses import Loss


class Table(Protocol):
    """Rows of raw feature values, read a page at a time."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def dtype(self) -> np.dtype:
        """float32 if that holds every value exactly, else float64."""

    @property
    def blank(self) -> float:
        """What the table's zeros are read as: 0, or NaN."""

    def read(self, rows: slice | np.ndarray) -> np.ndarray:
        """Some rows, as a read-only, C-contiguous host array of `dtype`."""

    @property
    def is_by_column(self) -> bool:
        """Whether a column's values lie together, as in a frame."""

    def copy_into(self, out: np.ndarray, rows: slice | np.ndarray, columns: slice) -> None:
        """As `out[...] = read(rows)[:, columns]`, with no copy on the way where that can be."""

    def select(self, rows: np.ndarray) -> "Table":
        """A table of only these rows, which shares this one's memory."""


AnyTable = Table | SparseTable


def pages(table: AnyTable, page_bytes: int, workers: int = 1) -> list[slice]:
    """Cut a table's rows into even runs of about `page_bytes` at most, as many for each worker."""
    if isinstance(table, SparseTable):
        return table.pages(max(1, page_bytes // (4 + table.dtype.itemsize)), workers)
    n_rows, n_features = table.shape
    rows_per_turn = workers * max(1, page_bytes // (n_features * table.dtype.itemsize))
    count = min(n_rows, workers * -(-n_rows // rows_per_turn))
    return [slice(n_rows * i // count, n_rows * (i + 1) // count) for i in range(count)]


def float_type(dtype: np.dtype) -> np.dtype:
    """The `Table.dtype` for values stored as `dtype`."""
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


class Impurity(Protocol):
    """A workspace's operations for its problem's `criterion`. Sibling pairs here have no siblings."""

    def quantise_classes(self, weights: Array, scale: float) -> None:
        """Start a tree: store each row's weight under its class, and give all rows to node 0.

        Weights are multiplied by `scale` and rounded half to even, to at least 1.
        """

    def sum_rows(self, sibling_pairs: np.ndarray) -> np.ndarray:
        """A ROW_SUMS for each SIBLING_PAIR's `node` and `channel`."""

    def examine(
        self,
        sibling_pairs: np.ndarray,
        borders: np.ndarray,
        ordered: np.ndarray,
        of_categories: np.ndarray,
        apart: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Build some nodes' histograms. SiblingPair f has slot f.

        Returns CUTs for the `ordered` places, shaped (nodes, places); and the cells of the places
        `of_categories`, end to end, shaped (sibling_pairs, cells, 2).

        Node i has `sibling_pairs[borders[i]:borders[i + 1]]`, which are those of its channels that are not
        all zeros. The sibling_pairs of their `count_slot`s come after the last border. With `apart`,
        missing values are a third side.
        """


class Workspace(Protocol):
    """The state of one fit: scores, gradients, each node's rows, and a pool of histograms.

    A backend may put off an operation's work until a later one needs its result.
    """

    def own_scores(self) -> Array:
        """The scores themselves, a line for each output."""

    def note_changed_scores(self) -> None:
        """Must follow any writing to `own_scores()`."""

    def give_derivatives(self, gradients: Array, hessians: Array) -> None:
        """For a loss that `is_given`: the next round's, by output, not yet weighted."""

    def measure_gradients(self) -> np.ndarray:
        """The largest weighted |gradient| and |hessian| of each output, shaped (outputs, 2)."""

    def quantise_gradients(self, scales: np.ndarray) -> None:
        """Start a round: store the gradients, and give all rows to node k for each output k.

        Values are multiplied by `scales` and rounded half to even. A hessian is at least 1.
        """

    def rank_rows(self, shifts: np.ndarray) -> None:
        """Size each row as the sum over outputs k of `abs(gradient) >> shifts[k]`."""

    def count_digits(self, prefix: int, shift: int) -> np.ndarray:
        """Count ranks by their DIGIT_BITS bits from `shift` up, if those above are `prefix`."""

    def choose_rows(self, choice: RowChoice) -> None:
        """Leave only some rows in the roots."""

    def choose_columns(self, columns: np.ndarray) -> None:
        """From now on, histograms and rules follow `layout.only(columns)`.

        Routes go on naming the columns of the whole table.
        """

    def partition(self, routes: np.ndarray) -> None:
        """Hand each ROUTE's rows to its two children."""

    def build_histograms(self, sibling_pairs: np.ndarray) -> None:
        """Fill each SIBLING_PAIR's `slot` from the member with fewer rows (`node` on a tie).

        If the same array goes to the next operation, it must not change in between.
        """

    def subtract_histograms(self, sibling_pairs: np.ndarray) -> None:
        """Finish the siblings' histograms by subtraction, with no search and so no wait."""

    def find_splits(self, sibling_pairs: np.ndarray, rules: np.ndarray | None = None) -> np.ndarray:
        """Finish the siblings' histograms by subtraction, and return SPLITs shaped (sibling_pairs, 2).

        Column 0 is for `node`, and column 1 for `sibling` (unspecified where there is none).
        `rules` is shaped (sibling_pairs, 2, places); without it, all are FREE.
        """

    def tally_splits(
        self, sibling_pairs: np.ndarray, rules: np.ndarray | None = None
    ) -> np.ndarray:
        """Add up what each candidate gains in nodes without siblings: (outputs, cells, 2) int64.

        A node adds `(score - floor) * tally_scale`, rounded down, wherever that is positive.
        """

    def update_scores(self, routes: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Send every row down each output's tree and add its leaf's value to its score.

        Both arguments are indexed by node. Returns the number of rows that end in each node.
        The nodes' lists of rows may be lost.
        """

    def add_to_scores(self, routes: np.ndarray, values: np.ndarray) -> None:
        """The same without the counts, for trees that are followed by more."""

    def spread(self, routes: np.ndarray, values: np.ndarray) -> Array:
        """What `add_to_scores` would add, in a new array."""

    def wait(self) -> None:
        """Finish all work that has been put off."""


class PageWorkspace(Workspace, Protocol):
    """A backend's own, over one piece of binned table."""

    def impurity(self) -> Impurity:
        """To be called once, before any other operation."""

    def number_rows(self, numbers: np.ndarray) -> None:
        """From now on, rows are ranked and drawn by these uint32 numbers, and not by position."""

    def count_rows(self, nodes: np.ndarray) -> np.ndarray:
        """Of nodes that are not yet partitioned."""

    def write_histograms(self, slots: np.ndarray, histograms: np.ndarray) -> None:
        """In place of building them. No feature may be listed.

        A sibling_pair whose `sibling` equals its `node` then takes `slot` for the built member's.
        """

    def read_scores(self) -> np.ndarray:
        """A host copy, shaped (outputs, rows)."""

    def read_gradients(self) -> np.ndarray:
        """A host copy, shaped (channels, rows, 2)."""

    def read_rows(self, node: int) -> np.ndarray:
        """The rows of a node that is not yet partitioned, in any order."""

    def read_histograms(self, slots: np.ndarray) -> np.ndarray:
        """A host copy, shaped (slots, cells, 2)."""


class PageStore(Protocol):
    """Keeps the pages of a binned table, of which only some may fit in the backend's memory."""

    # What workspaces take. Their bins may be read only while a visit has yielded their index.
    pages: list[Any]
    # The bytes that lie in each kind of memory, the backend's own first.
    places: dict[str, int]

    def add(self, bins: Any) -> None: ...

    def seal(self) -> None:
        """Follows the last `add`."""

    def visit(self) -> Iterator[int]: ...

    def verify(self) -> None:
        """Raise an OSError if a page on disk is not as it was written."""


class HeldTable(Protocol):
    """Raw values that stay with a backend, to be scored again and again."""

    def add(self, forest: Forest, scores: Array) -> None:
        """Add the trees, without the base scores, to a line for each output."""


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
        room: float,
    ) -> SampleCuts:
        """`weights` are those rows' integers, and `limits` each feature's most bins for present
        values. It works in `room` bytes, or in what one feature needs.
        """


class Backend(Protocol):
    """A place to compute."""

    @property
    def vectors(self) -> Vectors: ...

    @property
    def name(self) -> str:
        """`numpy`, `cpu` or `cuda:N`. Backends of one name can share binned data."""

    @property
    def description(self) -> str:
        """The name, with details for people."""

    def selected(self) -> AbstractContextManager[None]:
        """Goes around a run of operations, to spare each from making its GPU the current one."""

    def histogram_budget(self) -> int:
        """Bytes that a workspace may spend on histograms. This never changes a model."""

    def free_bytes(self) -> int | None:
        """None if its memory is the host's."""

    def bin_bytes(self, layout: BinLayout) -> int:
        """What a row's stored columns take."""

    def page_store(self, room: float, host_room: float) -> PageStore:
        """With `room` bytes of the backend's memory; and for a GPU, `host_room` of the host's."""

    def counts_by_itself(self, layout: BinLayout) -> bool:
        """Whether `find_splits` holds a SIBLING_PAIR's `min_rows` even without a `count_slot`."""

    def bin_table(self, table: Table, layout: BinLayout) -> tuple[Any, np.ndarray, np.ndarray]:
        """Bin by a layout that has every feature in a column.

        Returns the binned table, a STRAY for each value that is not its cell's level, and the
        number of rows in which each place loses to an earlier one of its bundle.
        """

    def adopt_bins(self, layout: BinLayout, columns: np.ndarray, entries: SparseBins) -> Any:
        """Take in a table that the host has binned. `columns` is shaped (columns, rows)."""

    def workspace(self, bins: Any, problem: Problem) -> PageWorkspace:
        """Set up a fit on a binned table, which it does not change."""

    def hold(self, table: AnyTable) -> HeldTable: ...

    def predict(
        self, table: AnyTable, forest: Forest, loss: Loss | None, start: np.ndarray | None = None
    ) -> np.ndarray:
        """The loss's predictions, or raw scores without one, shaped (outputs, rows).

        `start` has that shape too, takes the place of the base scores, and may be overwritten.
        """

    def contributions(self, table: Table, traversal: TraversalPlan, values: np.ndarray) -> None:
        """Write SHAP values over the zeros of `values`, shaped (rows, outputs, columns)."""
