"""Grow one round's trees, all outputs together, a batch of nodes at a time."""

from dataclasses import dataclass

import numpy as np

from gbdt_gpu.backends.protocol import Workspace
from gbdt_gpu.backends.records import NONE, BinLayout
from gbdt_gpu.growth.nodes import NodeTable
from gbdt_gpu.growth.policy import DepthWise
from gbdt_gpu.growth.pool import HistogramPool
from gbdt_gpu.growth.units import Units

_CELL_BYTES = 16
_MAX_SLOTS = 1 << 16


@dataclass(frozen=True)
class Room:
    """What a workspace must provide for a grower."""

    n_outputs: int
    max_nodes: int
    n_slots: int
    count_plane: bool

    @classmethod
    def plan(
        cls, n_outputs: int, max_leaves: int, layout: BinLayout, budget: int, count_plane: bool
    ) -> "Room":
        slots_per_node = 1 + count_plane
        wanted = slots_per_node * n_outputs * max(1, max_leaves // 2)
        affordable = min(budget // (_CELL_BYTES * layout.n_cells), _MAX_SLOTS)
        n_slots = max(2 * slots_per_node, min(wanted, affordable))
        return cls(n_outputs, n_outputs * (2 * max_leaves - 1), n_slots, count_plane)

    @property
    def nodes_at_once(self) -> int:
        return self.n_slots // (1 + self.count_plane)


class Grower:
    def __init__(self, workspace: Workspace, policy: DepthWise, room: Room) -> None:
        self._workspace = workspace
        self._policy = policy
        self._room = room
        self._nodes = NodeTable(room.max_nodes, room.n_outputs)
        self._pool = HistogramPool(room.n_slots, room.max_nodes)

    def grow(self, units: Units) -> NodeTable:
        """Grow on the workspace's current gradients. The table is reused by the next call."""
        nodes, at_once = self._nodes, self._room.nodes_at_once
        self._pool.release(np.arange(nodes.size))
        roots = nodes.plant()
        for start in range(0, len(roots), at_once):
            some = roots[start : start + at_once]
            self._search(self._lone_families(some, units, keep=some), units)

        while len(batch := self._policy.next_batch(nodes)):
            children = nodes.divide(batch)
            # Rows are only divided for the sake of a search, so the last level is spared.
            fertile = self._policy.may_split(nodes, children).any(axis=1)
            self._pool.release(batch[~fertile])
            batch = batch[fertile]
            for start in range(0, len(batch), at_once // 2):
                parents = batch[start : start + at_once // 2]
                self._workspace.partition(nodes.split_routes(parents))
                self._search(self._child_families(parents, units), units)
        return nodes

    def _lone_families(self, members: np.ndarray, units: Units, keep: np.ndarray) -> np.ndarray:
        families = units.family[self._nodes.output[members]]
        families["node"] = members
        families["slot"] = self._pool.vacant(len(members), keep)
        self._pool.assign(members, families["slot"])
        return families

    def _child_families(self, parents: np.ndarray, units: Units) -> np.ndarray:
        """Siblings share a family if their parent's histogram is still there to subtract from."""
        left, inherited = self._nodes.left[parents], self._pool.slot_of[parents]
        kept = inherited != NONE
        heirs, inherited = left[kept] + 1, inherited[kept]
        self._pool.release(parents)
        self._pool.assign(heirs, inherited)
        members = np.concatenate([left[kept], left[~kept], left[~kept] + 1])
        families = self._lone_families(members, units, keep=heirs)
        families["sibling"][: len(heirs)] = heirs
        families["sibling_slot"][: len(heirs)] = inherited
        return families

    def _search(self, families: np.ndarray, units: Units) -> None:
        nodes = self._nodes
        self._workspace.build_histograms(families)
        found = self._workspace.find_splits(families)
        paired = families["sibling"] != NONE
        members = np.concatenate([families["node"], families["sibling"][paired]])
        splits = np.concatenate([found[:, 0], found[paired, 1]])
        gains = units.gains(nodes.output[members], splits)
        if self._room.count_plane:
            self._enforce_row_counts(members, splits, gains, units)
        nodes.split[members], nodes.gain[members] = splits, gains
        self._pool.release(members[gains == 0])

    def _enforce_row_counts(
        self, members: np.ndarray, splits: np.ndarray, gains: np.ndarray, units: Units
    ) -> None:
        """Search again, with row counts, wherever a split may leave a child too few rows.

        No row's hessian exceeds the largest, so a child's hessian usually proves it large enough,
        and most nodes never pay for a histogram of counts.
        """
        output = self._nodes.output[members]
        lighter = np.minimum(splits["left_hessian"], splits["hessian"] - splits["left_hessian"])
        proof = (units.family["min_rows"] - 1) * units.largest_hessian
        doubtful = (gains > 0) & (lighter <= proof[output])
        if not doubtful.any():
            return
        output = output[doubtful]
        families = units.family[output]
        families["node"] = members[doubtful]
        families["slot"] = self._pool.slot_of[families["node"]]
        families["count_slot"] = self._pool.vacant(len(families), keep=members)
        counting = families.copy()
        counting["slot"], counting["plane"] = families["count_slot"], self._room.n_outputs
        self._workspace.build_histograms(counting)
        splits[doubtful] = self._workspace.find_splits(families)[:, 0]
        gains[doubtful] = units.gains(output, splits[doubtful])
