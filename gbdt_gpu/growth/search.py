"""Finding nodes' best splits through a workspace, within the room that its histogram pool has."""

from dataclasses import dataclass

import numpy as np

from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.protocol import Workspace
from gbdt_gpu.backends.records import BARRED, NONE, RULE
from gbdt_gpu.growth.constraints import FeatureRules
from gbdt_gpu.growth.nodes import NodeTable
from gbdt_gpu.growth.pool import COUNTS, GRADIENTS, HistogramPool
from gbdt_gpu.growth.units import Units

_CELL_BYTES = 16
_MAX_SLOTS = 1 << 16
_MAX_NODES = 2**31 - 1
# A split is lopsided if a child has less than one part in this many of the hessian.
_LOPSIDED = 8


def _lighter_hessian(splits: np.ndarray) -> np.ndarray:
    return np.minimum(splits["left_hessian"], splits["hessian"] - splits["left_hessian"])


@dataclass(frozen=True)
class Room:
    """What a workspace must provide for a grower."""

    n_outputs: int
    max_nodes: int
    n_slots: int
    count_plane: bool

    @classmethod
    def plan(
        cls,
        n_outputs: int,
        demand: tuple[int, int],
        layout: BinLayout,
        budget: int,
        count_plane: bool,
    ) -> "Room":
        """`demand` is the most splits that one tree makes, and the most histograms it holds."""
        slots_per_node = 1 + count_plane
        wanted = slots_per_node * n_outputs * demand[1]
        affordable = min(budget // (_CELL_BYTES * layout.n_cells), _MAX_SLOTS)
        n_slots = max(2 * slots_per_node, min(wanted, affordable))
        max_nodes = min(n_outputs * (2 * demand[0] + 1), _MAX_NODES)
        return cls(n_outputs, max_nodes, n_slots, count_plane)

    def chunks(self, nodes: np.ndarray, each: int = 1) -> list[np.ndarray]:
        """As many nodes at a time as there are slots for, if `each` histograms come of one."""
        step = self.n_slots // (1 + self.count_plane) // each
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

    def alone(self, members: np.ndarray) -> None:
        """Search roots, or search nodes again."""
        for some in self.room.chunks(members):
            self._record(self._resident(some), some)

    def children(self, parents: np.ndarray) -> None:
        """Divide the rows of divided nodes, and search both children of each."""
        for some in self.room.chunks(parents, each=2):
            self.workspace.partition(self.nodes.split_routes(some))
            families, members = self._child_families(some)
            self.workspace.build_histograms(families)
            self._record(families, members)

    def tally(self, members: np.ndarray, scales: np.ndarray) -> np.ndarray:
        """What each candidate gains over these nodes, net of gamma, times its output's scale."""
        nodes, total = self.nodes, np.zeros((), np.int64)
        for some in self.room.chunks(members):
            families, output = self._counted(self._resident(some), some), nodes.output[some]
            unsplit = self.units.unsplit_scores(
                output, nodes.split.take(some), nodes.bounds_of(some)
            )
            families["floor"], families["tally_scale"] = (
                unsplit + self.units.gamma[output],
                scales[output],
            )
            total = total + self.workspace.tally_splits(families, self._rules(families))
        return total

    def pinned(self, members: np.ndarray, places: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """Offer each node its output's one split, and return those that gain and so take it."""
        takers = []
        for some in self.room.chunks(members):
            families, output = self._counted(self._resident(some), some), self.nodes.output[some]
            families = families.copy()  # the workspace may remember the array that it built
            families["pinned"] = candidates[output]
            rules = self._rules(families)
            if rules is None:
                rules = np.zeros((len(some), 2, self.rules.layout.n_places), RULE)
            rules[:, 0][np.arange(rules.shape[2]) != places[output, None]] = BARRED
            splits = self.workspace.find_splits(families, rules)[:, 0]
            gains = self._gains(some, splits)
            self._store(some[gains > 0], splits[gains > 0], gains[gains > 0])
            takers.append(some[gains > 0])
        return np.concatenate(takers)

    def _families(self, members: np.ndarray) -> np.ndarray:
        families = self.units.family.take(self.nodes.output[members])
        families["node"], families["slot"] = members, self.pool.slot_of[GRADIENTS][members]
        if self.nodes.bounds is not None:
            families["lower"][:, 0], families["upper"][:, 0] = self.nodes.bounds[members].T
        return families

    def _resident(self, members: np.ndarray) -> np.ndarray:
        """A family for each node, whose histogram is built unless the pool has it."""
        absent = self.pool.slot_of[GRADIENTS][members] == NONE
        self.pool.assign(GRADIENTS, members[absent], self.pool.vacant(absent.sum(), members))
        families = self._families(members)
        if absent.any():
            self.workspace.build_histograms(families if absent.all() else families[absent])
        return families

    def _child_families(self, parents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Siblings share a family if their parent's histogram is still there to subtract from.

        Also returns the members, family by family. Those with siblings come first.
        """
        pool, bounds = self.pool, self.nodes.bounds
        firsts = left = self.nodes.left[parents]
        inherited, *counts = (slot_of[parents] for slot_of in pool.slot_of)
        pool.release(parents)
        if np.count_nonzero(lost := inherited == NONE):
            firsts = np.concatenate([left[~lost], left[lost], left[lost] + 1])
            left, inherited = left[~lost], inherited[~lost]
        heirs = left + 1
        pool.assign(GRADIENTS, heirs, inherited)
        if counts and np.count_nonzero(counted := counts[0] != NONE):
            self._hand_down_counts(parents[counted], counts[0][counted], keep=heirs)
        pool.assign(GRADIENTS, firsts, pool.vacant(len(firsts), firsts, heirs))
        families = self._families(firsts)
        paired = families[: len(heirs)]
        paired["sibling"], paired["sibling_slot"] = heirs, inherited
        if bounds is not None:
            paired["lower"][:, 1], paired["upper"][:, 1] = bounds[heirs].T
        members = np.empty(len(firsts) + len(heirs), np.int64)
        pairs, members[2 * len(heirs) :] = members[: 2 * len(heirs)], firsts[len(heirs) :]
        pairs[::2], pairs[1::2] = left, heirs
        return families, members

    def _hand_down_counts(self, parents: np.ndarray, slots: np.ndarray, keep: np.ndarray) -> None:
        """After a lopsided split, subtracting counts costs far less than counting again.

        Sparse data makes long chains of such splits, and many of them doubtful.
        """
        splits = self.nodes.split.take(parents)
        lopsided = _lighter_hessian(splits) < splits["hessian"] // _LOPSIDED
        if not lopsided.any():
            return
        left, slots = self.nodes.left[parents[lopsided]], slots[lopsided]
        self.pool.assign(COUNTS, left + 1, slots)
        self.pool.assign(COUNTS, left, self.pool.vacant(len(left), keep))
        families = self._counting(left)
        families["sibling"], families["sibling_slot"] = left + 1, slots
        self.workspace.build_histograms(families)
        barred = np.full((len(left), 2, self.rules.layout.n_places), BARRED, RULE)
        self.workspace.find_splits(families, barred)

    def _counting(self, members: np.ndarray) -> np.ndarray:
        families = self._families(members)
        families["slot"], families["plane"] = (
            self.pool.slot_of[COUNTS][members],
            self.room.n_outputs,
        )
        return families

    def _counted(self, families: np.ndarray, keep: np.ndarray) -> np.ndarray:
        """Give families without siblings a histogram of row counts, if rows are limited."""
        if self.room.count_plane:
            members = families["node"]
            if len(absent := members[self.pool.slot_of[COUNTS][members] == NONE]):
                self.pool.assign(COUNTS, absent, self.pool.vacant(len(absent), keep))
                self.workspace.build_histograms(self._counting(absent))
            families["count_slot"] = self.pool.slot_of[COUNTS][members]
        return families

    def _rules(self, families: np.ndarray) -> np.ndarray | None:
        if self.rules.all_free:
            return None
        members = families["node"].repeat(2)
        np.maximum(members[::2], families["sibling"], out=members[1::2])
        return self.rules.of(members).reshape(len(families), 2, -1)

    def _gains(self, members: np.ndarray, splits: np.ndarray) -> np.ndarray:
        return self.units.gains(self.nodes.output[members], splits, self.nodes.bounds_of(members))

    def _store(self, members: np.ndarray, splits: np.ndarray, gains: np.ndarray) -> None:
        self.nodes.split.put(members, splits)
        self.nodes.gain[members] = gains

    def _find(self, families: np.ndarray, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Store the members' splits and gains, and return them."""
        splits = self.workspace.find_splits(families, self._rules(families)).ravel()
        if len(members) < len(splits):
            n_paired = 2 * (len(members) - len(families))
            places = np.arange(len(members))
            splits = splits.take(np.maximum(places, 2 * places - n_paired))
        gains = self._gains(members, splits)
        self._store(members, splits, gains)
        return splits, gains

    def _record(self, families: np.ndarray, members: np.ndarray) -> None:
        splits, gains = self._find(families, members)
        if self.room.count_plane:
            # No row's hessian exceeds the largest, so a child's hessian usually proves that it has
            # enough rows, and most nodes never pay for a histogram of counts.
            light = (
                _lighter_hessian(splits) <= self.units.doubtful_hessian[self.nodes.output[members]]
            )
            if len(doubtful := members[light & (gains > 0)]):
                self._find(self._counted(self._families(doubtful), keep=members), doubtful)
                gains = self.nodes.gain[members]
        if np.count_nonzero(gains) < len(gains):
            self.pool.release(members[gains == 0])
