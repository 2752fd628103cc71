"""A classic tree's node table, and the batches of its nodes that a split is chosen for."""

from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.formulas.impurity import Criterion
from gbdt_gpu.growth.nodes import NodeTable

# `depth` counts a multiway split once. A threshold may lie anywhere in a run of bins that are empty
# in its node, so it is kept beside the bin. `joined` and `gaps` are as in `Details`.
# A node's integer sums are of weights times 2**`weight_exponent`, and of labels times
# 2**`label_exponent`. A `coarse` leaf waits for finer scales, as scaling.py explains.
_NOTE = np.dtype(
    [
        *((name, "i8") for name in ("rows", "depth")),
        ("threshold", "f8"),
        *((name, "i4") for name in ("weight_exponent", "label_exponent")),
        *((name, "?") for name in ("joined", "gaps", "coarse")),
    ]
)


class SummedNodes(NodeTable):
    """A node table with each node's `sums`, a pair for each channel.

    A SPLIT's `hessian` is here its node's weight.
    """

    def __init__(self, capacity: int, layout: BinLayout, n_channels: int) -> None:
        super().__init__(capacity, 1, layout, bounded=False)
        self.notes = np.zeros(capacity, _NOTE)
        self.sums = np.zeros((1, n_channels, 2), np.int64)

    def plant(self) -> np.ndarray:
        self.notes[: self.size], self.sums[: self.size] = 0, 0
        return super().plant()

    def divide(self, parents: np.ndarray) -> None:
        super().divide(parents)
        if self.size > len(self.sums):
            self.sums = np.pad(self.sums, ((0, self.size), (0, 0), (0, 0)))

    def renumber(self) -> np.ndarray:
        before, order = self.size, super().renumber()
        for array in (self.notes, self.sums):
            array[: self.size], array[self.size : before] = array[order], 0
        return order

    def in_integer_units(self, weight: float, members: np.ndarray) -> np.ndarray:
        """One of the user's weights, as each of these nodes would add it up."""
        with np.errstate(over="ignore"):
            return np.ldexp(weight, self.notes["weight_exponent"][members])  # type: ignore[no-any-return]

    def scores(self, criterion: Criterion, members: np.ndarray) -> np.ndarray:
        """What a split that gained nothing would score."""
        sums = self.sums[members].reshape(len(members), -1)
        parts = sums if criterion.of_classes else sums[:, :1]
        terms = criterion.term(parts * 1.0, self.split["hessian"][members, None] * 1.0)
        return np.cumsum(terms, axis=1)[:, -1]  # type: ignore[no-any-return]


class Batch(NamedTuple):
    """Nodes, and what their histograms say."""

    members: np.ndarray
    # A SIBLING_PAIR without a sibling for each histogram. Node i has `borders[i]` to
    # `borders[i + 1]`, one for each channel that it holds.
    requests: np.ndarray
    borders: np.ndarray
    # The best CUTs, shaped (nodes, ordered features).
    cuts: np.ndarray
    # The categorical features' bins, end to end, shaped (requests, bins, 2).
    histograms: np.ndarray
