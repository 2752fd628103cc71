"""The grower's search under a classic criterion.

A node's histograms, one for every two classes that it holds, are built from its rows and dropped
once it has a split. Subtraction would save little in a deep tree, most of whose nodes are small.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from gbdt_gpu.backends.protocol import PageWorkspace
from gbdt_gpu.backends.records import FAMILY, NONE, Problem
from gbdt_gpu.classic.features import Features
from gbdt_gpu.classic.nodes import Batch, SummedNodes
from gbdt_gpu.growth.pool import HistogramPool

# A policy takes a gain of 0 for no split. But an impure node is split even if that gains nothing,
# since its children may then gain, as in XOR.
_LEAST_GAIN = np.finfo(np.float64).tiny


@dataclass(frozen=True)
class Limits:
    """Weights and gains are in the planes' integer units."""

    depth: int
    rows_to_split: int
    rows: int
    weight: int
    gain: float


class Splitter(Protocol):
    """The part in which the learners differ."""

    # Whether missing values have a branch of their own.
    apart: bool

    def choose(self, batch: Batch) -> np.ndarray:
        """Fill in the nodes' splits, and return what they gain; -inf where there is none."""

    def go_on(self, parents: np.ndarray) -> None:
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
    ) -> None:
        self.nodes, self.pool = nodes, HistogramPool(0, nodes)
        self.impurity = workspace.impurity()
        self._workspace, self._problem = workspace, problem
        self._features, self._splitter = features, splitter

    def alone(self, members: np.ndarray) -> None:
        self._settle(members, np.ones((len(members), self._problem.n_summed_planes), bool))

    def children(self, parents: np.ndarray) -> None:
        nodes, notes = self.nodes, self.nodes.notes
        self._workspace.partition(nodes.routes(parents))
        self._splitter.go_on(parents)
        members, above = (nodes.left[parents, None] + [0, 1]).ravel(), parents.repeat(2)
        notes["depth"][members] = notes["depth"][above] + ~notes["joined"][members]
        self._settle(members, nodes.sums[above].any(axis=2))

    def _families(self, members: np.ndarray, planes: np.ndarray) -> np.ndarray:
        families = np.zeros(len(members), FAMILY)
        families["node"], families["plane"] = members, planes
        families["slot"] = np.arange(len(members))
        families["sibling"] = families["sibling_slot"] = families["count_slot"] = NONE
        families["min_hessian"], families["min_rows"] = self.limits.weight, self.limits.rows
        families["reg_lambda"] = np.nan  # so that the CPU keeps nothing for the booster's search
        return families

    def _settle(self, members: np.ndarray, may_hold: np.ndarray) -> None:
        """Sum new nodes' rows in the planes that they may hold, and search those that may split."""
        nodes, notes, limits = self.nodes, self.nodes.notes, self.limits
        owner, planes = np.nonzero(may_hold)
        found = self.impurity.sum_rows(self._families(members[owner], planes))
        nodes.sums[members[owner], planes] = found["pair"]
        notes["rows"][members[owner]] = found["rows"]
        sums, rows = nodes.sums[members], notes["rows"][members]
        if self._problem.n_classes:
            weights, impure = sums.sum(axis=(1, 2)), np.count_nonzero(sums, axis=(1, 2)) > 1
        else:
            weights, impure = sums[:, 0, 1], found["varies"] > 0
        nodes.split["hessian"][members], joined = weights, notes["joined"][members]
        nodes.gain[members[joined]] = _LEAST_GAIN
        large = (rows >= max(limits.rows_to_split, 2 * limits.rows)) & (
            weights >= 2 * limits.weight
        )
        wanted = impure & large & ~joined & (notes["depth"][members] < limits.depth)
        for some in self._chunks(members[wanted]):
            gains = self._splitter.choose(self._look_at(some))
            taken = np.isfinite(gains) & (np.maximum(gains, 0) >= limits.gain)
            nodes.gain[some[taken]] = np.maximum(gains[taken], _LEAST_GAIN)

    def _chunks(self, members: np.ndarray) -> Iterator[np.ndarray]:
        """As many nodes at a time as there are slots for."""
        each = self.nodes.sums[members].any(axis=2).sum(axis=1) + self._problem.count_plane
        ends, start = np.cumsum(each), 0
        while start < len(members):
            stop = np.searchsorted(ends, ends[start] - each[start] + self._problem.n_slots, "right")
            yield members[start:stop]
            start = int(stop)

    def _look_at(self, members: np.ndarray) -> Batch:
        features, problem, count = self._features, self._problem, len(members)
        owner, planes = np.nonzero(self.nodes.sums[members].any(axis=2))
        borders, counted = np.searchsorted(owner, np.arange(count + 1)), count * problem.count_plane
        planes = np.append(planes, np.full(counted, problem.n_summed_planes))
        families = self._families(np.append(members[owner], members[:counted]), planes)
        if counted:
            families["count_slot"][: len(owner)] = len(owner) + owner
        wanted = features.ordered, features.of_levels, self._splitter.apart
        return Batch(members, families, borders, *self.impurity.examine(families, borders, *wanted))
