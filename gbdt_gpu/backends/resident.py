"""A node table that lives on a device, so that the grower can queue work without waiting.

The results are those of the `Workspace` operations and the grower's own bookkeeping, bit for bit.
No operation waits, but for the two that read.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from gbdt_gpu.backends.records import Penalties


@dataclass(frozen=True)
class FeatureChoice:
    """Which features a node may use, where that differs among nodes."""

    # (groups, features): the features on one path must lie within one group. Empty if any may.
    groups: np.ndarray
    # The column from which each feature was made.
    sources: np.ndarray
    # How many of its tree's features a depth draws, and a node of those. 0 is all.
    depth_count: int
    node_count: int


@dataclass(frozen=True)
class ResidentPlan:
    """What holds for all rounds of a fit. The sizes are for all outputs together."""

    penalties: Penalties
    # The bits that gradients leave free, for sampling to scale them up.
    headroom: int
    may_be_narrow: bool
    # Each feature's RULE, wherever it may be used.
    rules: np.ndarray
    feature_choice: FeatureChoice | None
    max_nodes: int
    # The most nodes that a batch divides, and the most of those whose children it searches.
    max_divisions: int
    max_searched: int
    shares_splits: bool
    # If it is given, a leaf's `log_link_step` takes the place of its weight.
    label_share: float | None = None


class RowSample(NamedTuple):
    """A `RowChoice` whose cutoff is still to be found: the rank that `n_top` rows reach."""

    key: int
    limit: int
    n_top: int
    factor: float


class LeafStep(NamedTuple):
    """A leaf adds its weight, held within ±`longest`, times `learning_rate` and `share`."""

    longest: float
    learning_rate: float
    share: float


class Report(NamedTuple):
    # As from `Workspace.measure_gradients`.
    magnitudes: np.ndarray
    nodes: np.ndarray  # GROWING_NODE
    # Only after `add_leaves`: the rows that end in each node.
    leaf_rows: np.ndarray


class ResidentNodes(Protocol):
    """The device holds a current *batch*: the roots, or the children of some DIVISIONs.

    Only the device may know its size, so `most` is a bound on its number of DIVISIONs or roots.
    """

    def plant_roots(self) -> None:
        """Start a round: store the gradients at their scales, and make the roots the batch."""

    def sample_rows(self, sample: RowSample) -> None: ...

    def draw_features(
        self, key: int, of_tree: np.ndarray | None, columns: np.ndarray | None
    ) -> None:
        """For a plan with a `feature_choice`. `of_tree` marks each output's features, unless they
        have all. `columns` is as in `Workspace.choose_columns`, if they have changed.
        """

    def build_and_scan(self, most: int, is_roots: bool, stores: bool) -> None:
        """Find each feature's best split. Histograms need only be kept if it `stores`."""

    def choose_splits(self, most: int, max_splits: int = 0, searches: bool = False) -> None:
        """Record each node's best split and its gain.

        With `max_splits`, the nodes that gain are the next to be divided, as in depth-wise growth.
        `searches` says whether their children are to be searched.
        """

    def share_splits(self, most_leaves: int, depth: int, searches: bool) -> None:
        """The leaves that take their tree's one split for `depth` are the next to be divided."""

    def list_divisions(self, divisions: np.ndarray, n_searched: int) -> None:
        """These are the next to be divided. Only the first ones' children are to be searched."""

    def divide_nodes(self) -> None:
        """Add the children, divide the rows, and make those to be searched the batch."""

    def add_leaves(self, step: LeafStep) -> None:
        """Add the finished trees to the scores."""

    def read_report(self, most_nodes: int) -> Report: ...

    def read_nodes(self, first: int, stop: int) -> np.ndarray: ...

    def wait(self) -> None: ...


@runtime_checkable
class KeepsNodes(Protocol):
    """A workspace whose device can hold the node table."""

    def resident_nodes(self, plan: ResidentPlan) -> ResidentNodes:
        """It shares the workspace's scores, gradients, rows and pool. Half of the pool's slots are
        for row counts, if the problem has a `count_channel`.
        """
