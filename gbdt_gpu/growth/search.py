"""Finding nodes' best splits through a workspace, within the capacity of its histogram pool."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.records import BARRED, MAX_NODES, RULE, SIBLING_PAIR
from gbdt_gpu.backends.workspace import SharesSplits, Workspace
from gbdt_gpu.growth import tallies
from gbdt_gpu.growth.constraints import FeatureRules
from gbdt_gpu.growth.nodes import NodeTable
from gbdt_gpu.growth.pairs import fill_pairs, store_gainers, store_splits
from gbdt_gpu.growth.pool import COUNTS, GRADIENTS, HistogramPool, spare_deepest
from gbdt_gpu.growth.units import Units

_MAX_SLOTS = 1 << 16


class Demand(NamedTuple):
    """The most splits that one tree makes, undone ones too, and histograms that it holds."""

    splits: int
    histograms: int


@dataclass(frozen=True)
class Capacity:
    """What a workspace must provide for a grower."""

    max_nodes: int
    n_slots: int
    count_channel: bool

    @classmethod
    def plan(
        cls,
        n_outputs: int,
        demand: Demand,
        layout: BinLayout,
        budget: int,
        count_channel: bool,
    ) -> "Capacity":
        """`budget` is the bytes that histograms may take."""
        slots_per_node = 1 + count_channel
        wanted = slots_per_node * n_outputs * demand.histograms
        affordable = min(budget // layout.histogram_bytes, _MAX_SLOTS)
        n_slots = max(2 * slots_per_node, min(wanted, affordable))
        max_nodes = min(n_outputs * (2 * demand.splits + 1), MAX_NODES)
        return cls(max_nodes, n_slots, count_channel)

    def chunks(self, nodes: np.ndarray, slots_per_node: int = 1) -> list[np.ndarray]:
        """As many nodes at a time as there are slots for. Row counts take as many again."""
        step = self.n_slots // (1 + self.count_channel) // slots_per_node
        if 0 < len(nodes) <= step:
            return [nodes]
        return [nodes[start : start + step] for start in range(0, len(nodes), step)]


@dataclass(frozen=True)
class Search:
    """One round's searches. Those that return nothing record their results in `nodes`."""

    workspace: Workspace
    capacity: Capacity
    pool: HistogramPool
    nodes: NodeTable
    rules: FeatureRules
    units: Units
    max_depth: int
    # The workspace again, if it can do this by itself.
    sharing: SharesSplits | None

    def search_nodes(self, members: np.ndarray) -> None:
        """Search roots, or search nodes again."""
        for chunk in self.capacity.chunks(members):
            built = self._build(GRADIENTS, chunk, chunk)
            # A backend does less if it searches the same pairs that it has just built.
            self._record(built if len(built) == len(chunk) else self._pairs(chunk), chunk)

    def search_children(self, parents: np.ndarray) -> None:
        """Divide the rows of divided nodes, and search both children of each.

        Siblings are one pair if their parent's histogram is still there to subtract from.
        """
        self.rules.inherit(parents, self.units)
        states, searched = self.nodes.states, np.empty_like(parents)
        parents = searched[
            : spare_deepest(states, self.pool.owners, self.max_depth, parents, searched)
        ]
        for chunk in self.capacity.chunks(parents, slots_per_node=2):
            self.workspace.partition(self.nodes.routes(chunk))
            members, needing_slots, n_paired, lopsided = self.pool.hand_down(chunk)
            if len(lopsided):
                self._subtract_counts(lopsided, members)
            self.pool.provide(GRADIENTS, needing_slots, members)
            pairs = self._pairs(needing_slots, GRADIENTS, n_paired)
            self.workspace.build_histograms(pairs)
            self._record(pairs, members)

    def share(self, leaves: np.ndarray) -> np.ndarray:
        """Offer each output's leaves, which are together, the one split that gains most over them.

        Returns those that gain by it, and so take it.
        """
        scales, chunks = np.empty(self.nodes.n_outputs), self.capacity.chunks(leaves)
        tallies.fill_scales(self.nodes.states, leaves, scales)
        if self.sharing and len(chunks) == 1:
            pairs = self._tallying(leaves, scales)
            return self._gainers(
                pairs, self.sharing.find_shared_splits(pairs, self.rules.of(pairs))
            )
        tally = np.zeros((), np.int64)
        for chunk in chunks:
            pairs = self._tallying(chunk, scales)
            tally = tally + self.workspace.tally_splits(pairs, self.rules.of(pairs))
        places, candidates = tallies.best_candidates(
            tally, self.rules.layout, self.rules.tables.rules
        )
        return np.concatenate([self._pinned(chunk, places, candidates) for chunk in chunks])

    def _tallying(self, leaves: np.ndarray, scales: np.ndarray) -> np.ndarray:
        self._build(GRADIENTS, leaves, leaves)
        pairs = self._counted(leaves, leaves)
        tallies.prepare_tally(self.nodes.split, self.units.gamma, scales, pairs)
        return pairs

    def _pinned(self, leaves: np.ndarray, places: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """Those that gain by their output's candidate, which is 2 * bin + missing_left."""
        self._build(GRADIENTS, leaves, leaves)
        pairs, output = self._counted(leaves, leaves), self.nodes.output[leaves]
        pairs["pinned"], pairs["pinned_missing_left"] = np.divmod(candidates[output], 2)
        rules = self.rules.of(pairs)
        if rules is None:
            rules = np.zeros((len(leaves), 2, self.rules.layout.n_places), RULE)
        rules[:, 0][np.arange(rules.shape[2]) != places[output, None]] = BARRED
        return self._gainers(pairs, self.workspace.find_splits(pairs, rules))

    def _gainers(self, pairs: np.ndarray, results: np.ndarray) -> np.ndarray:
        nodes, gainers = self.nodes, np.empty(len(pairs), np.int64)
        count = store_gainers(nodes.states, nodes.split, self.units.gamma, pairs, results, gainers)
        return gainers[:count]

    def _pairs(
        self, nodes: np.ndarray, kind: int = GRADIENTS, n_paired: int = 0, counted: bool = False
    ) -> np.ndarray:
        pairs = np.empty(len(nodes), SIBLING_PAIR)
        fill_pairs(self.nodes.states, self.units.blank_pairs, nodes, kind, n_paired, counted, pairs)
        return pairs

    def _build(self, kind: int, members: np.ndarray, keep: np.ndarray) -> np.ndarray:
        """Build those of the nodes' histograms that the pool lacks, and return their pairs."""
        pairs = self._pairs(self.pool.provide(kind, members, keep), kind)
        if len(pairs):
            self.workspace.build_histograms(pairs)
        return pairs

    def _subtract_counts(self, left: np.ndarray, keep: np.ndarray) -> None:
        """After a lopsided split, subtracting counts costs far less than counting again.

        Sparse data makes long chains of such splits, and many of them doubtful.
        """
        self.pool.provide(COUNTS, left, keep)
        pairs = self._pairs(left, COUNTS, len(left))
        self.workspace.build_histograms(pairs)
        self.workspace.subtract_histograms(pairs)

    def _counted(self, members: np.ndarray, keep: np.ndarray) -> np.ndarray:
        """A pair for each node, with a histogram of row counts if rows are limited."""
        if self.capacity.count_channel:
            self._build(COUNTS, members, keep)
        return self._pairs(members, counted=True)

    def _record(self, pairs: np.ndarray, members: np.ndarray) -> None:
        """Search; and again with row counts, where a child may have too few rows."""
        results = self.workspace.find_splits(pairs, self.rules.of(pairs))
        nodes, doubtful = self.nodes, np.empty(len(members), np.int64)
        count = store_splits(
            nodes.states,
            nodes.split,
            self.pool.owners,
            self.units.gamma,
            self.units.doubtful_hessian,
            pairs,
            results,
            doubtful,
        )
        if count and self.capacity.count_channel:
            self._record(self._counted(doubtful[:count], members), members)
