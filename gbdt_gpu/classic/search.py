"""The grower's search under a classic criterion.

A node's histograms, one for every two classes that it holds, are built from its rows and dropped
once it has a split. Subtraction would save little in a deep tree, most of whose nodes are small.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from gbdt_gpu.backends.records import NONE, SIBLING_PAIR, Problem
from gbdt_gpu.backends.workspace import PageWorkspace
from gbdt_gpu.classic.features import Features
from gbdt_gpu.classic.nodes import Batch, SummedNodes
from gbdt_gpu.classic.scaling import has_coarse_labels, has_coarse_weights
from gbdt_gpu.data.targets.exact_sums import scale_exponent
from gbdt_gpu.growth.pool import HistogramPool

# A policy takes a gain of 0 for no split. But an impure node is split even if that gains nothing,
# since its children may then gain, as in XOR.
_LEAST_GAIN = np.finfo(np.float64).tiny


@dataclass(frozen=True)
class Limits:
    """Weights are in the user's units, and `gain` is for each unit of the `total_weight`."""

    depth: int
    rows_to_split: int
    rows: int
    weight: float
    gain: float
    total_weight: float
    is_best_first: bool


class Splitter(Protocol):
    """The part in which the learners differ."""

    # Whether missing values have a branch of their own.
    missing_apart: bool

    def choose(self, batch: Batch) -> np.ndarray:
        """Fill in the nodes' splits, and return what they gain; -inf where there is none."""

    def continue_splits(self, parents: np.ndarray) -> None:
        """Mark as `joined`, and give splits to, the children that continue a multiway split."""


class ImpuritySearch:
    limits: Limits

    def __init__(
        self,
        workspace: PageWorkspace,
        problem: Problem,
        features: Features,
        nodes: SummedNodes,
        splitter: Splitter,
        defers_coarse: bool,
    ) -> None:
        """With `defers_coarse`, a node that needs finer scales is marked, and not split."""
        self.nodes, self.pool = nodes, HistogramPool(0, nodes)
        self.workspace, self.impurity = workspace, workspace.impurity()
        self._problem, self._defers_coarse = problem, defers_coarse
        self._features, self._splitter = features, splitter

    def add_leaves(self, members: np.ndarray) -> None:
        """Search leaves whose rows have just been rounded at their own scales."""
        may_hold = np.ones((len(members), self._problem.n_summed_channels), bool)
        self._sum_and_search(members, may_hold, defers_coarse=False)

    def search_children(self, parents: np.ndarray) -> None:
        """Divide these nodes' rows, and search their children."""
        nodes, notes = self.nodes, self.nodes.notes
        self.workspace.partition(nodes.routes(parents))
        self._splitter.continue_splits(parents)
        members, above = (nodes.left[parents, None] + [0, 1]).ravel(), parents.repeat(2)
        notes["depth"][members] = notes["depth"][above] + ~notes["joined"][members]
        for name in ("weight_exponent", "label_exponent"):
            notes[name][members] = notes[name][above]
        self._sum_and_search(members, nodes.sums[above].any(axis=2), self._defers_coarse)

    def _least_weights(self, members: np.ndarray) -> np.ndarray:
        """The least weight of a side, in each node's units, less an allowance for rounding."""
        least = self.nodes.in_integer_units(self.limits.weight, members) * (1 - 2.0**-28)
        return np.ceil(np.clip(least, 1, 2.0**61)).astype(np.int64)  # type: ignore[no-any-return]

    def _requests(self, members: np.ndarray, channels: np.ndarray) -> np.ndarray:
        """A SIBLING_PAIR without a sibling for each node and channel, each in a slot of its own."""
        requests = np.zeros(len(members), SIBLING_PAIR)
        requests["node"], requests["channel"] = members, channels
        requests["slot"] = np.arange(len(members))
        requests["sibling"] = requests["sibling_slot"] = requests["count_slot"] = NONE
        requests["min_hessian"] = self._least_weights(members)
        requests["min_rows"] = self.limits.rows
        return requests

    def _sum_and_search(
        self, members: np.ndarray, may_hold: np.ndarray, defers_coarse: bool
    ) -> None:
        """Sum new nodes' rows in the channels they may hold, and search those that may split."""
        nodes, notes, limits = self.nodes, self.nodes.notes, self.limits
        owner, channels = np.nonzero(may_hold)
        row_sums = self.impurity.sum_rows(self._requests(members[owner], channels))
        nodes.sums[members[owner], channels] = row_sums["pair"]
        notes["rows"][members[owner]] = row_sums["rows"]
        sums, rows = nodes.sums[members], notes["rows"][members]
        if self._problem.n_classes:
            weights, impure = sums.sum(axis=(1, 2)), np.count_nonzero(sums, axis=(1, 2)) > 1
        else:
            weights, impure = sums[:, 0, 1], row_sums["varies"] > 0
        nodes.split["hessian"][members], joined = weights, notes["joined"][members]
        nodes.gain[members[joined]] = _LEAST_GAIN
        may_split = impure & ~joined & (notes["depth"][members] < limits.depth)
        may_split &= rows >= max(limits.rows_to_split, 2 * limits.rows)
        coarse = may_split & has_coarse_weights(weights, rows) & defers_coarse
        notes["coarse"][members] = coarse
        may_split &= ~coarse & (weights >= 2 * self._least_weights(members))
        for chunk in self._chunks(members[may_split]):
            gains = self._splitter.choose(self._examine(chunk))
            if defers_coarse and not self._problem.n_classes:
                notes["coarse"][chunk] = self._has_coarse_labels(chunk, gains)
            has_split = np.isfinite(gains) & ~notes["coarse"][chunk]
            self._offer(chunk[has_split], gains[has_split])

    def _has_coarse_labels(self, members: np.ndarray, gains: np.ndarray) -> np.ndarray:
        sum_gradients, sum_weights = self.nodes.sums[members, 0].T
        rows = self.nodes.notes["rows"][members]
        # Two rows have only one split, whose gain matters only if it is compared.
        matters = (rows > 2) | self.limits.is_best_first | (self.limits.gain > 0)
        return matters & has_coarse_labels(gains, sum_gradients, sum_weights, rows)  # type: ignore[no-any-return]

    def _offer(self, members: np.ndarray, gains: np.ndarray) -> None:
        """Give the policy those splits that gain enough, in units that all nodes share.

        It gets the gains' square roots, which have their order and never leave the range of floats.
        """
        notes, limits = self.nodes.notes[members], self.limits
        shift = int(scale_exponent(limits.total_weight, 0))
        roots = np.sqrt(np.ldexp(np.maximum(gains, 0), shift - notes["weight_exponent"]))
        with np.errstate(over="ignore"):
            roots = np.ldexp(roots, -notes["label_exponent"])
        taken = roots >= math.sqrt(limits.gain * math.ldexp(limits.total_weight, shift))
        self.nodes.gain[members[taken]] = np.maximum(roots[taken], _LEAST_GAIN)

    def _chunks(self, members: np.ndarray) -> Iterator[np.ndarray]:
        """As many nodes at a time as there are slots for."""
        n_slots = self.nodes.sums[members].any(axis=2).sum(axis=1) + self._problem.count_channel
        ends, start = np.cumsum(n_slots), 0
        while start < len(members):
            slots_before = ends[start] - n_slots[start]
            stop = np.searchsorted(ends, slots_before + self._problem.n_slots, "right")
            yield members[start:stop]
            start = int(stop)

    def _examine(self, members: np.ndarray) -> Batch:
        features, problem, count = self._features, self._problem, len(members)
        owner, channels = np.nonzero(self.nodes.sums[members].any(axis=2))
        borders = np.searchsorted(owner, np.arange(count + 1))
        counted = count * problem.count_channel
        channels = np.append(channels, np.full(counted, problem.n_summed_channels))
        requests = self._requests(np.append(members[owner], members[:counted]), channels)
        if counted:
            requests["count_slot"][: len(owner)] = len(owner) + owner
        cuts, histograms = self.impurity.examine(
            requests, borders, features.ordered, features.categorical, self._splitter.missing_apart
        )
        return Batch(members, requests, borders, cuts, histograms)
