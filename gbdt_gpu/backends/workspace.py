"""The state of one fit on a backend, as one protocol for each role that it plays in a round.

Each operation takes a batch, and large arrays stay with the backend. A backend may put off an
operation's work until a later one needs its result.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from gbdt_gpu.backends.records import RowChoice
from gbdt_gpu.backends.vectors import Array


class Scores(Protocol):
    """The training rows' raw scores, one output after another."""

    def current_scores(self) -> Array:
        """The scores, to be read. It may be no copy: write through `editing_scores`."""

    def editing_scores(self) -> AbstractContextManager[Array]:
        """The scores, to be written. What depends on them is refreshed when the block ends."""

    def update_scores(self, routes: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Send every row down each output's tree and add its leaf's value to its score.

        Both arguments are indexed by node. Returns the number of rows that end in each node.
        The nodes' lists of rows may be lost.
        """

    def add_to_scores(self, routes: np.ndarray, values: np.ndarray) -> None:
        """The same without the counts, for trees that are followed by more."""

    def values_by_row(self, routes: np.ndarray, values: np.ndarray) -> Array:
        """What `add_to_scores` would add, in a new array."""


class RoundGradients(Protocol):
    """Each row's gradient and hessian, which a round stores as integers."""

    def set_derivatives(self, gradients: Array, hessians: Array) -> None:
        """For a loss that `is_given`: the next round's, by output, not yet weighted."""

    def measure_gradients(self) -> np.ndarray:
        """The MAGNITUDES of each output's weighted gradients and hessians, shaped (outputs, 2).

        It may overwrite the stored gradients. The scores must not change before they are quantised.
        """

    def quantise_gradients(self, scales: np.ndarray) -> None:
        """Start a round: store the gradients, and give all rows to node k for each output k.

        Values are multiplied by `scales` and rounded half to even. A hessian is at least 1.
        """


class RowSampling(Protocol):
    """The choice of the rows that a round's trees are grown on."""

    def rank_rows(self, shifts: np.ndarray) -> None:
        """Size each row as the sum over outputs k of `abs(gradient) >> shifts[k]`."""

    def count_digits(self, prefix: int, shift: int) -> np.ndarray:
        """Count ranks by their DIGIT_BITS bits from `shift` up, if those above are `prefix`."""

    def choose_rows(self, choice: RowChoice) -> None:
        """Leave only some rows in the roots."""


class SplitFinding(Protocol):
    """Each node's rows, a pool of histograms, and the search for splits in them."""

    def choose_columns(self, columns: np.ndarray) -> None:
        """From now on, histograms and rules follow `layout.only(columns)`.

        Routes go on naming the columns of the whole table.
        """

    def partition(self, routes: np.ndarray) -> None:
        """Hand each ROUTE's rows to its two children."""

    def build_histograms(self, sibling_pairs: np.ndarray) -> None:
        """Fill each SIBLING_PAIR's `slot` from the member with fewer rows (`node` on a tie)."""

    def subtract_histograms(self, sibling_pairs: np.ndarray) -> None:
        """Finish the siblings' histograms by subtraction, with no search and so no wait."""

    def find_splits(self, sibling_pairs: np.ndarray, rules: np.ndarray | None = None) -> np.ndarray:
        """Finish the siblings' histograms by subtraction, and return SPLITs shaped (pairs, 2).

        Column 0 is for `node`, and column 1 for `sibling` (unspecified where there is none).
        `rules` is shaped (pairs, 2, places); without it, all are FREE.
        """

    def tally_splits(
        self, sibling_pairs: np.ndarray, rules: np.ndarray | None = None
    ) -> np.ndarray:
        """Add up what each candidate gains in nodes without siblings: (outputs, bins, 2) int64.

        A node adds `(score - floor) * tally_scale`, rounded down, wherever that is positive.
        """


class Workspace(Scores, RoundGradients, RowSampling, SplitFinding, Protocol):
    """All that boosting needs."""

    def wait(self) -> None:
        """Finish all work that has been put off."""


@runtime_checkable
class SharesSplits(Protocol):
    """A workspace that finds a symmetric tree's split by itself, and so needs no whole tally."""

    def find_shared_splits(self, leaves: np.ndarray, rules: np.ndarray | None = None) -> np.ndarray:
        """As `find_splits`, with each output's leaves pinned to its candidate of highest tally.

        `leaves` are all the SIBLING_PAIRs of a tally, those of one output together. A leaf's
        penalties and limits must stay the same for as long as its histogram does.
        """


class CompiledSearch(NamedTuple):
    """A workspace's operations as functions that compiled code can call, with `state` first."""

    state: Any
    # Of (routes, sibling_pairs, rules, build, out): `partition`; `build_histograms` if `build`; and
    # `find_splits`, into `out`. The rules have no places if all are FREE.
    search: Callable[..., None]
    # Of (leaves, rules, out): `find_shared_splits`.
    share: Callable[..., None]


@runtime_checkable
class CompilesSearch(Protocol):
    """A workspace in which compiled code can grow whole trees."""

    def suits_one_call(self) -> bool:
        """Only without histograms of counts, and if no round would keep Ctrl-C waiting."""

    def compiled_search(self, shares_splits: bool) -> CompiledSearch:
        """For use at once, on this thread. Only with `shares_splits` may `share` be called."""

    def note_partition(self, routes: np.ndarray) -> None:
        """Learn which ROUTEs a compiled search has been given."""


class Impurity(Protocol):
    """The search under a classic criterion. Its SIBLING_PAIRs are single nodes."""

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
        """Build some nodes' histograms. SIBLING_PAIR i has slot i.

        Returns CUTs for the `ordered` places, shaped (nodes, places); and the bins of the places
        `of_categories`, end to end, shaped (pairs, bins, 2).

        Node i has `sibling_pairs[borders[i]:borders[i + 1]]`, one for each of its channels that is
        not all zeros. The pairs of their `count_slot`s come after the last border. With `apart`,
        missing values are a third side.
        """


class PageWorkspace(Workspace, Protocol):
    """What a backend makes for one page of a binned table, which is often the whole table.

    The added operations let `PagedRows` combine several, and classic trees grow in one.
    """

    def impurity(self) -> Impurity:
        """For a problem that has a `criterion`."""

    def number_rows(self, numbers: np.ndarray) -> None:
        """From now on, rows are ranked and drawn by these uint32 numbers, and not by position."""

    def read_histograms(self, slots: np.ndarray) -> np.ndarray:
        """A host copy, shaped (slots, bins, 2)."""


class TakesHistograms(SplitFinding, Protocol):
    """A workspace in host memory, which can search histograms that were built elsewhere."""

    def write_histograms(self, slots: np.ndarray, histograms: np.ndarray) -> None:
        """Fill slots in place of building them, in a layout without sparse features.

        They are then searched with node 0 as both members of each pair, as in totals.py.
        """
