"""Best first: always split the leaf that gains most, but without waiting for one split at a time.

The best-first queue is replayed over the gains known so far, and the nodes that the replay takes
are split at once. That reveals more gains, and may push nodes out again, so the splits that the
last replay does not take are undone. Taking simply the top gains would be wrong, since a child can
gain more than its parent.
"""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.growth.compiling import Step, helper
from gbdt_gpu.growth.policies.base import AnySearch, LevelQueue, Policy, QueuedDemand, register
from gbdt_gpu.growth.pool import release

# A node waits for a later batch if this many splits below each one before it would push it out.
# At 255 leaves, that undoes about 80 splits in place of 220, for two more batches.
_EXPECTED_BELOW = 2
# A device splits whole levels unseen, as long as they make at most this part of the splits.
_UNSEEN_PART = 8
# Its table starts with room for this many times the splits that are kept, and grows if need be.
_TRIED_AT_FIRST = 3


@helper
def _precedes(states: np.ndarray, one: int, other: int) -> bool:
    """The queue's order, for nodes of which neither is above the other. Ties go left to right."""
    if states[one]["gain"] != states[other]["gain"]:
        return bool(states[one]["gain"] > states[other]["gain"])
    while states[one]["parent"] != states[other]["parent"]:
        if states[one]["depth"] > states[other]["depth"]:
            one = states[one]["parent"]
        else:
            other = states[other]["parent"]
    return one < other


@helper
def _settle(states: np.ndarray, heap: np.ndarray, size: int, hole: int, node: int) -> None:
    """Put a node in a binary heap that has a hole: sink the hole, and raise the node from there."""
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        if child + 1 < size and _precedes(states, heap[child + 1], heap[child]):
            child += 1
        heap[hole], hole = heap[child], child
    while hole > 0 and _precedes(states, node, heap[(hole - 1) // 2]):
        heap[hole], hole = heap[(hole - 1) // 2], (hole - 1) // 2
    heap[hole] = node


@helper
def _undo(states: np.ndarray, owners: np.ndarray, stack: np.ndarray, size: int) -> None:
    """Make leaves of some nodes for good: more gains can only raise the bar."""
    while size:
        size -= 1
        state = states[stack[size]]
        if state["left"] != NONE:
            stack[size], stack[size + 1] = state["left"], state["left"] + 1
            size += 2
        state["left"], state["gain"] = NONE, 0.0
        release(state, owners)


@Step
def _replay(
    states: np.ndarray, owners: np.ndarray, n_outputs: int, max_splits: int, out: np.ndarray
) -> int:
    """List in `out[0]` the nodes to divide next, and return their number."""
    count, heap = 0, out[1]
    for root in range(n_outputs):
        heap[0], size = root, int(states[root]["gain"] > 0)
        first = count
        for taken in range(max_splits):
            if size == 0:
                break
            node, left, size = heap[0], states[heap[0]]["left"], size - 1
            _settle(states, heap, size, 0, heap[size])
            if left == NONE:
                if taken + _EXPECTED_BELOW * (count - first) < max_splits:
                    out[0, count] = node
                    count += 1
                continue
            for child in range(left, left + 2):
                if states[child]["gain"] > 0:
                    size += 1
                    _settle(states, heap, size, size - 1, child)
        _undo(states, owners, heap, size)
    return count


@register
class LeafWise(Policy[AnySearch]):
    name = "leafwise"
    aliases = ("lossguide",)
    defaults: ClassVar = {"max_depth": 0, "max_leaves": 31}

    def demand(self) -> tuple[int, int]:
        # Each batch settles at least one split, and tries no more than are left.
        tried = self.max_splits * (self.max_splits + 1) // 2
        held = min(2 * self.max_splits, self.possible_splits) + 1
        return min(tried, self.possible_splits), held

    def queued_demand(self) -> QueuedDemand | None:
        most = self.max_splits
        nodes = 2 * _TRIED_AT_FIRST * most + 1
        return QueuedDemand(self.demand()[1], nodes, most, most) if most else None

    def queue(self, levels: LevelQueue) -> None:
        depth = 1
        while 2**depth - 1 <= self.max_splits // _UNSEEN_PART and depth != self.max_depth:
            levels.split_open(self.max_splits)
            depth += 1

    def batches(self, search: AnySearch) -> Iterator[np.ndarray]:
        nodes, owners = search.nodes, search.pool.owners
        while True:
            out = np.empty((2, nodes.size), np.int64)
            if not (count := _replay(nodes.states, owners, nodes.n_outputs, self.max_splits, out)):
                break
            yield out[0, :count]
        nodes.renumber()
