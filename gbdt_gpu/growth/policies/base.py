"""What a policy declares, and what the grower needs of it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from gbdt_gpu.growth.compiling import Step
from gbdt_gpu.growth.nodes import NodeTable
from gbdt_gpu.growth.pool import HistogramPool
from gbdt_gpu.growth.search import Demand
from gbdt_gpu.params import Params
from gbdt_gpu.params.parsing import add_grow_policy

# A tree has fewer than 2**31 rows, so this depth bounds neither its nodes nor its width.
_FULL_DEPTH = 31
# Deeper trees are seldom full, and most of the work queued for them would be for nothing.
_DEEPEST_QUEUED = 16


class AnySearch(Protocol):
    """What a search has, whatever its criterion. It records splits and gains in `nodes`."""

    @property
    def nodes(self) -> NodeTable: ...

    @property
    def pool(self) -> HistogramPool: ...

    def search_children(self, parents: np.ndarray) -> None:
        """Divide the rows of divided nodes, and search both children of each."""


class DepthQueue(Protocol):
    """Work for a device that holds the node table. Each call adds a depth, and none waits."""

    def split_open(self, max_splits: int) -> None:
        """Split the newest leaves that gain, from the left, up to so many splits in each tree."""

    def split_alike(self) -> None:
        """Offer all of a tree's open leaves the one split that gains most over them."""


class QueuedDemand(NamedTuple):
    """The most that one tree needs of a device's node table."""

    slots: int
    nodes: int
    # The nodes that one batch divides, and those of them whose children it searches.
    divisions: int
    searched: int


class Batching(NamedTuple):
    """The limits for a policy's `next_batch`; and its space, with an entry for each node."""

    n_outputs: int
    max_splits: int
    limits_leaves: bool
    max_depth: int
    batch: np.ndarray
    numbers: np.ndarray
    reals: np.ndarray


SearchType = TypeVar("SearchType", bound=AnySearch, contravariant=True)


class Policy(ABC, Generic[SearchType]):
    # The value of `grow_policy` that chooses it, and other spellings of that.
    name: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    # Other parameters' defaults, where this policy is chosen.
    defaults: ClassVar[Mapping[str, Any]] = {}
    # Whether several nodes take one split, through `Search.share`. Never by sets of categories.
    shares_splits: ClassVar[bool] = False
    # Optional: a Step of the nodes' STATEs, the pool's owners and a Batching. It lists the next of
    # `batches` from those alone, and counts it. With it, a CPU grows small trees in one call.
    next_batch: ClassVar[Step | None] = None

    def __init__(self, max_depth: int, max_leaves: int, n_rows: int) -> None:
        """A `max_depth` or `max_leaves` below 1 is no limit."""
        self.max_depth = max_depth
        depth = max_depth if 0 < max_depth < _FULL_DEPTH else _FULL_DEPTH
        self.possible_splits = min(2**depth, n_rows) - 1
        self.max_splits = min(self.possible_splits, max_leaves - 1 if max_leaves > 0 else n_rows)
        self.limits_leaves = self.max_splits < self.possible_splits
        self._batching: Batching | None = None

    @staticmethod
    def check(params: Params) -> None:
        """Raise a ValueError for parameters that this policy cannot follow."""

    def demand(self) -> Demand:
        return Demand(self.max_splits, self.max_splits // (1 if self.limits_leaves else 2) + 1)

    def queued_demand(self) -> QueuedDemand | None:
        """None unless the policy has a `queue`, and can use it with these limits."""
        return None

    def _demand_of_all_depths(self) -> QueuedDemand | None:
        """For a `queue` that reaches `max_depth`."""
        if not (self.max_splits and 0 < self.max_depth <= _DEEPEST_QUEUED):
            return None
        last_leaves = min(2 ** (self.max_depth - 1), self.max_splits + 1)
        searched = min(2 ** max(0, self.max_depth - 2), self.max_splits + 1)
        return QueuedDemand(last_leaves, 2 * self.max_splits + 1, last_leaves, searched)

    def queue(self, depths: DepthQueue) -> None:
        """Queue the depths that need no look at their gains. They must be ones that `batches`
        would make, or can undo: if they end short of `max_depth`, it goes on from them.
        """
        raise NotImplementedError

    def _listed_batch(self, search: SearchType) -> np.ndarray:
        """The result of `next_batch`, in space that the next call reuses."""
        assert self.next_batch is not None
        nodes, batching = search.nodes, self._batching
        if batching is None or len(batching.batch) < nodes.size:
            batching = self._batching = new_batching(self, nodes.n_outputs, 2 * nodes.size)
        count = self.next_batch(nodes.states[: nodes.size], search.pool.owners, batching)
        return batching.batch[:count]

    @abstractmethod
    def batches(self, search: SearchType) -> Iterator[np.ndarray]:
        """Yield nodes to split. After each batch, the grower divides them and searches below.

        The nodes come from `search.nodes.open()`, which leaves out those at `max_depth`. Keeping
        each output's tree within `max_splits` is up to the policy. One that undoes splits ends
        with `search.nodes.renumber()`.
        """


def new_batching(policy: Policy, n_outputs: int, n_nodes: int) -> Batching:
    (batch, numbers), reals = np.empty((2, n_nodes), np.int64), np.empty(n_nodes)
    return Batching(
        n_outputs=n_outputs,
        max_splits=policy.max_splits,
        limits_leaves=policy.limits_leaves,
        max_depth=policy.max_depth,
        batch=batch,
        numbers=numbers,
        reals=reals,
    )


POLICIES: dict[str, type[Policy]] = {}
Kind = TypeVar("Kind", bound=type[Policy])


def register(kind: Kind) -> Kind:
    """Make a policy a value of `grow_policy`: in Python, as a flag and on the reference page."""
    POLICIES[kind.name] = kind
    add_grow_policy(kind.name, kind.aliases, kind.defaults, kind.check)
    return kind
