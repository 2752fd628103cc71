"""What the grower needs of a policy."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Generic, Protocol, TypeVar

import numpy as np

from gbdt_gpu.growth.nodes import NodeTable
from gbdt_gpu.growth.pool import HistogramPool

# A tree has fewer than 2**31 rows, so this depth bounds neither its nodes nor its levels' widths.
_FULL_DEPTH = 31


class AnySearch(Protocol):
    """What a search has, whatever its criterion. It records splits and gains in `nodes`."""

    @property
    def nodes(self) -> NodeTable: ...

    @property
    def pool(self) -> HistogramPool: ...

    def alone(self, members: np.ndarray) -> None:
        """Search roots."""

    def children(self, parents: np.ndarray) -> None:
        """Divide the rows of divided nodes, and search both children of each."""


Needed = TypeVar("Needed", bound=AnySearch, contravariant=True)


class Policy(ABC, Generic[Needed]):
    def __init__(self, max_depth: int, max_leaves: int, n_rows: int) -> None:
        """A `max_depth` or `max_leaves` below 1 is no limit."""
        self.max_depth = max_depth
        depth = max_depth if 0 < max_depth < _FULL_DEPTH else _FULL_DEPTH
        self._possible_splits = min(2**depth, n_rows) - 1
        self.max_splits = min(self._possible_splits, max_leaves - 1 if max_leaves > 0 else n_rows)

    def demand(self) -> tuple[int, int]:
        """The most splits that one tree makes, undone ones too, and histograms that it holds."""
        unlimited = self.max_splits == self._possible_splits
        return self.max_splits, self.max_splits // (1 + unlimited) + 1

    @abstractmethod
    def batches(self, search: Needed) -> Iterator[np.ndarray]:
        """Yield nodes to split. After each batch, the grower divides them and searches below."""
