"""Growth in a node table that lives on the device: whole depths are queued, and read at the end.

A policy that must see gains to choose its next batch gets them in one wait for each batch.
"""

import numpy as np

from gbdt_gpu.backends.records import DIVISION, NONE
from gbdt_gpu.backends.resident import Report, ResidentNodes, ResidentPlan
from gbdt_gpu.growth.compiling import Step
from gbdt_gpu.growth.nodes import NodeTable
from gbdt_gpu.growth.pool import GRADIENTS, HistogramPool, release


class TableFullError(Exception):
    """The policy has tried more splits than the device's table can hold."""


@Step
def _list_divisions(
    states: np.ndarray, owners: np.ndarray, parents: np.ndarray, max_depth: int, out: np.ndarray
) -> int:
    """First those whose children are to be searched, with their slots. Returns their number."""
    for holder in owners:
        if holder != NONE and states[holder]["gain"] == 0:
            release(states[holder], owners)
    n_searched, end, slot = 0, len(parents), 0
    for parent in parents:
        state = states[parent]
        if state["depth"] + 1 == max_depth:
            end -= 1
            division = out[end]
            division["slot"] = division["sibling_slot"] = NONE
            release(state, owners)
        else:
            while owners[slot] != NONE:
                slot += 1
            division = out[n_searched]
            n_searched += 1
            division["slot"], division["sibling_slot"] = slot, state["slots"][GRADIENTS]
            owners[slot], owners[division["sibling_slot"]] = state["left"], state["left"] + 1
            state["slots"][GRADIENTS] = NONE
        division["node"], division["left"] = parent, state["left"]
    return n_searched


class ResidentSearch:
    """A policy's `DepthQueue`; and after `read`, its `AnySearch`."""

    def __init__(
        self,
        device: ResidentNodes,
        plan: ResidentPlan,
        nodes: NodeTable,
        pool: HistogramPool,
        max_depth: int,
    ) -> None:
        self.device, self.plan, self.nodes, self.pool = device, plan, nodes, pool
        self._max_depth = max_depth
        # That of the deepest nodes which the queued work can make.
        self._depth = 0

    def _most_nodes_at(self, depth: int, limit: int) -> int:
        return min(self.nodes.n_outputs << max(depth, 0), limit)

    def _search_newest(self, max_splits: int = 0) -> None:
        most = self._most_nodes_at(self._depth - 1, self.plan.max_searched)
        goes_on = self._depth + 1 != self._max_depth
        self.device.build_and_scan(most, is_roots=self._depth == 0, stores=goes_on)
        self.device.choose_splits(most, max_splits, searches=goes_on)

    def plant(self) -> None:
        self._depth = 0
        self.device.plant_roots()

    def split_open(self, max_splits: int) -> None:
        self._search_newest(max_splits)
        self.device.divide_nodes()
        self._depth += 1

    def split_alike(self) -> None:
        self._search_newest()
        most_leaves = self._most_nodes_at(self._depth, self.plan.max_divisions)
        self.device.share_splits(most_leaves, self._depth, self._depth + 1 != self._max_depth)
        self.device.divide_nodes()
        self._depth += 1

    @property
    def is_finished(self) -> bool:
        return 0 < self._max_depth == self._depth

    def read(self) -> Report:
        """Wait for the queued work, and copy the table to the host."""
        nodes = self.nodes
        if not self.is_finished:
            self._search_newest()
        report = self.device.read_report(nodes.n_outputs << self._depth + 1)
        nodes.size = len(report.nodes)
        nodes.overwrite(0, report.nodes)
        if not self.is_finished:
            slots = nodes.states["slots"][: nodes.size, GRADIENTS]
            holders = np.flatnonzero(slots != NONE)
            self.pool.clear()
            self.pool.owners[slots[holders]] = holders
        return report

    def search_children(self, parents: np.ndarray) -> None:
        nodes, device = self.nodes, self.device
        if nodes.size > self.plan.max_nodes:
            raise TableFullError
        divisions = np.empty(len(parents), DIVISION)
        n_searched = _list_divisions(
            nodes.states, self.pool.owners, parents, self._max_depth, divisions
        )
        device.list_divisions(divisions, n_searched)
        device.divide_nodes()
        if n_searched:
            device.build_and_scan(n_searched, is_roots=False, stores=True)
            device.choose_splits(n_searched)
        first = nodes.size - 2 * len(parents)
        nodes.overwrite(first, device.read_nodes(first, nodes.size))
