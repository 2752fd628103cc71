"""Finding nodes' best splits through a workspace, within the room that its histogram pool has."""

from dataclasses import dataclass

import numpy as np

from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.records import BARRED, MAX_NODES, RULE, SIBLING_PAIR
from gbdt_gpu.backends.workspace import Workspace
from gbdt_gpu.growth.constraints import FeatureRules
from gbdt_gpu.growth.nodes import NodeTable
from gbdt_gpu.growth.pool import COUNTS, GRADIENTS, HistogramPool
from gbdt_gpu.growth.sibling_pairs import fill_sibling_pairs, store_gainers, store_splits
from gbdt_gpu.growth.units import Units

_CELL_BYTES = 16
_MAX_SLOTS = 1 << 16


@dataclass(frozen=True)
class Room:
    """What a workspace must provide for a grower."""

    max_nodes: int
    n_slots: int
    count_channel: bool

    @classmethod
    def plan(
        cls,
        n_outputs: int,
        demand: tuple[int, int],
        layout: BinLayout,
        budget: int,
        count_channel: bool,
    ) -> "Room":
        """`demand` is the most splits that one tree makes, and the most histograms it holds."""
        slots_per_node = 1 + count_channel
        wanted = slots_per_node * n_outputs * demand[1]
        affordable = min(budget // (_CELL_BYTES * layout.n_cells), _MAX_SLOTS)
        n_slots = max(2 * slots_per_node, min(wanted, affordable))
        max_nodes = min(n_outputs * (2 * demand[0] + 1), MAX_NODES)
        return cls(max_nodes, n_slots, count_channel)

    def chunks(self, nodes: np.ndarray, each: int = 1) -> list[np.ndarray]:
        """As many nodes at a time as there are slots for, if `each` histograms come of one."""
        step = self.n_slots // (1 + self.count_channel) // each
        if 0 < len(nodes) <= step:
            return [nodes]
        return [nodes[start : start + step] for start in range(0, len(nodes), step)]


@dataclass(frozen=True)
class Search:
    """One round's searches. Those that return nothing record their results in `nodes`."""

    workspace: Workspace
    room: Room
    pool: HistogramPool
    nodes: NodeTable
    rules: FeatureRules
    units: Units
    max_depth: int

    def alone(self, members: np.ndarray) -> None:
        """Search roots, or search nodes again."""
        for some in self.room.chunks(members):
            built = self._build(GRADIENTS, some, some)
            # A backend does less if it searches the very array that it has built from.
            self._record(built if len(built) == len(some) else self._sibling_pairs(some), some)

    def children(self, parents: np.ndarray) -> None:
        """Divide the rows of divided nodes, and search both children of each.

        Siblings share a sibling_pair if their parent's histogram is still there to subtract from.
        """
        self.rules.inherit(parents, self.units)
        # Rows are only divided for the sake of a search, so the last level is spared.
        if np.count_nonzero(last := self.nodes.depth[parents] == self.max_depth - 1):
            self.pool.release(parents[last])
            parents = parents[~last]
        for some in self.room.chunks(parents, each=2):
            self.workspace.partition(self.nodes.routes(some))
            members, unhoused, n_paired, lopsided = self.pool.hand_down(some)
            if len(lopsided):
                self._subtract_counts(lopsided, members)
            self.pool.provide(GRADIENTS, unhoused, members)
            sibling_pairs = self._sibling_pairs(unhoused, GRADIENTS, n_paired)
            self.workspace.build_histograms(sibling_pairs)
            self._record(sibling_pairs, members)

    def tally(self, members: np.ndarray, scales: np.ndarray) -> np.ndarray:
        """What each candidate gains over these nodes, net of gamma, times its output's scale."""
        total = np.zeros((), np.int64)
        for some in self.room.chunks(members):
            self._build(GRADIENTS, some, some)
            sibling_pairs, output = self._counted(some, some), self.nodes.output[some]
            bounds = self.nodes.states["bounds"][some]
            unsplit = self.units.unsplit_scores(output, self.nodes.split.take(some), bounds)
            sibling_pairs["floor"] = unsplit + self.units.gamma[output]
            sibling_pairs["tally_scale"] = scales[output]
            total = total + self.workspace.tally_splits(sibling_pairs, self._rules(sibling_pairs))
        return total

    def pinned(self, members: np.ndarray, places: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """Offer each node its output's one split, and return those that gain and so take it."""
        nodes, takers = self.nodes, []
        for some in self.room.chunks(members):
            self._build(GRADIENTS, some, some)
            sibling_pairs, output = self._counted(some, some), nodes.output[some]
            sibling_pairs["pinned"] = candidates[output]
            rules = self._rules(sibling_pairs)
            if rules is None:
                rules = np.zeros((len(some), 2, self.rules.layout.n_places), RULE)
            rules[:, 0][np.arange(rules.shape[2]) != places[output, None]] = BARRED
            found, gained = (
                self.workspace.find_splits(sibling_pairs, rules),
                np.empty(len(some), bool),
            )
            store_gainers(nodes.states, nodes.split, self.units.gamma, sibling_pairs, found, gained)
            takers.append(some[gained])
        return np.concatenate(takers)

    def _sibling_pairs(
        self, nodes: np.ndarray, kind: int = GRADIENTS, n_paired: int = 0, counted: bool = False
    ) -> np.ndarray:
        sibling_pairs = np.empty(len(nodes), SIBLING_PAIR)
        fill_sibling_pairs(
            self.nodes.states,
            self.units.sibling_pair,
            nodes,
            kind,
            n_paired,
            counted,
            sibling_pairs,
        )
        return sibling_pairs

    def _build(self, kind: int, members: np.ndarray, keep: np.ndarray) -> np.ndarray:
        """Build those of the nodes' histograms that the pool lacks, and return their sibling_pairs."""
        sibling_pairs = self._sibling_pairs(self.pool.provide(kind, members, keep), kind)
        if len(sibling_pairs):
            self.workspace.build_histograms(sibling_pairs)
        return sibling_pairs

    def _subtract_counts(self, left: np.ndarray, keep: np.ndarray) -> None:
        """After a lopsided split, subtracting counts costs far less than counting again.

        Sparse data makes long chains of such splits, and many of them doubtful.
        """
        self.pool.provide(COUNTS, left, keep)
        sibling_pairs = self._sibling_pairs(left, COUNTS, len(left))
        self.workspace.build_histograms(sibling_pairs)
        self.workspace.subtract_histograms(sibling_pairs)

    def _counted(self, members: np.ndarray, keep: np.ndarray) -> np.ndarray:
        """A sibling_pair for each node, with a histogram of row counts if rows are limited."""
        if self.room.count_channel:
            self._build(COUNTS, members, keep)
        return self._sibling_pairs(members, counted=True)

    def _rules(self, sibling_pairs: np.ndarray) -> np.ndarray | None:
        if self.rules.all_free:
            return None
        if not self.rules.vary:
            return self.rules.fixed(len(sibling_pairs))
        members = sibling_pairs["node"].repeat(2)
        np.maximum(members[::2], sibling_pairs["sibling"], out=members[1::2])
        return self.rules.of(members).reshape(len(sibling_pairs), 2, -1)

    def _record(self, sibling_pairs: np.ndarray, members: np.ndarray) -> None:
        """Search; and again with row counts, where a child may have too few rows."""
        found = self.workspace.find_splits(sibling_pairs, self._rules(sibling_pairs))
        table = self.nodes.states, self.nodes.split, self.pool.owners
        limits = self.units.gamma, self.units.doubtful_hessian
        doubtful = np.empty(len(members), np.int64)
        count = store_splits(*table, *limits, sibling_pairs, found, doubtful)
        if count and self.room.count_channel:
            self._record(self._counted(doubtful[:count], members), members)
