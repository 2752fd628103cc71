"""Which node's histograms lie in which of a workspace's slots."""

from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.growth.compiling import Step, helper
from gbdt_gpu.growth.nodes import NodeTable

# A node may have a histogram of its gradients, and one of its row counts.
GRADIENTS, COUNTS = range(2)
# A split is lopsided if a child has less than one part in this many of the hessian.
_LOPSIDED = 8


class Children(NamedTuple):
    members: np.ndarray
    # Those that need a slot for gradients. The first `n_paired` have a sibling that inherited one.
    needing_slots: np.ndarray
    n_paired: int
    # Left children whose siblings inherited a slot of counts.
    lopsided: np.ndarray


@helper
def release(state: np.void, owners: np.ndarray) -> None:
    for kind in range(2):
        if state["slots"][kind] != NONE:
            owners[state["slots"][kind]] = NONE
            state["slots"][kind] = NONE


@helper
def lighter_hessian(split: np.void) -> int:
    return int(min(split["left_hessian"], split["hessian"] - split["left_hessian"]))


@Step
def _release(states: np.ndarray, owners: np.ndarray, nodes: np.ndarray) -> None:
    for node in nodes:
        release(states[node], owners)


@Step
def provide_slots(
    states: np.ndarray, owners: np.ndarray, kind: int, nodes: np.ndarray, served: np.ndarray
) -> tuple[int, int]:
    """The number of nodes that got a slot, and of those for which there was none."""
    slot = n_served = n_left = 0
    for node in nodes:
        if states[node]["slots"][kind] != NONE:
            continue
        while slot < len(owners) and owners[slot] != NONE:
            slot += 1
        if slot == len(owners):
            n_left += 1
        else:
            owners[slot], states[node]["slots"][kind], served[n_served] = node, slot, node
            n_served += 1
    return n_served, n_left


@Step
def hand_down(
    states: np.ndarray, splits: np.ndarray, owners: np.ndarray, parents: np.ndarray, out: np.ndarray
) -> tuple[int, int]:
    """Fill the rows of `out` with the arrays of Children, and count the paired and lopsided."""
    n_paired = n_lopsided = 0
    end = 2 * len(parents)
    for parent in parents:
        end -= states[parent]["slots"][GRADIENTS] != NONE
    for index in range(len(parents)):
        state, split = states[parents[index]], splits[parents[index]]
        left, slots = state["left"], state["slots"]
        out[0, 2 * index], out[0, 2 * index + 1] = left, left + 1
        if slots[GRADIENTS] == NONE:
            end -= 2
            out[1, end], out[1, end + 1] = left, left + 1
        else:
            out[1, n_paired] = left
            n_paired += 1
        counted = slots[COUNTS] != NONE and lighter_hessian(split) < split["hessian"] // _LOPSIDED
        if counted:
            out[2, n_lopsided] = left
            n_lopsided += 1
        for kind in range(1 + counted):
            if slots[kind] != NONE:
                owners[slots[kind]], states[left + 1]["slots"][kind] = left + 1, slots[kind]
                slots[kind] = NONE
        release(state, owners)
    return n_paired, n_lopsided


@Step
def spare_deepest(
    states: np.ndarray, owners: np.ndarray, max_depth: int, parents: np.ndarray, out: np.ndarray
) -> int:
    """List and count the parents whose children are to be searched. The others lose their slots.

    Rows are only divided for the sake of a search, so the deepest nodes are spared that too.
    """
    count = 0
    for parent in parents:
        if states[parent]["depth"] + 1 == max_depth:
            release(states[parent], owners)
        else:
            out[count] = parent
            count += 1
    return count


class HistogramPool:
    """When slots run out, some nodes lose theirs; both their children are then built from rows."""

    def __init__(self, n_slots: int, nodes: NodeTable) -> None:
        self._nodes = nodes
        self.owners = np.full(n_slots, NONE, np.int64)

    def clear(self) -> None:
        """Goes with planting new roots."""
        self.owners.fill(NONE)

    def release(self, nodes: np.ndarray) -> None:
        _release(self._nodes.states, self.owners, nodes)

    def provide(self, kind: int, nodes: np.ndarray, keep: np.ndarray) -> np.ndarray:
        """Give a slot to each of `nodes` that lacks one, and return those.

        If need be, the slots are taken from nodes other than those to `keep`.
        """
        served, states = np.empty(len(nodes), np.int64), self._nodes.states
        count, lacking = provide_slots(states, self.owners, kind, nodes, served)
        if lacking:
            # The lightest nodes cost the least to build again.
            others = self.owners[~np.isin(self.owners, keep)]
            self.release(others[np.argsort(self._nodes.split["hessian"][others])[:lacking]])
            count += provide_slots(states, self.owners, kind, nodes, served[count:])[0]
        return served[:count]

    def hand_down(self, parents: np.ndarray) -> Children:
        """Pass divided nodes' gradients to their right children; counts only if lopsided."""
        nodes, out = self._nodes, np.empty((3, 2 * len(parents)), np.int64)
        n_paired, n_lopsided = hand_down(nodes.states, nodes.split, self.owners, parents, out)
        needing_slots = out[1, : 2 * len(parents) - n_paired]
        return Children(out[0], needing_slots, n_paired, out[2, :n_lopsided])
