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
from gbdt_gpu.growth.policies.base import (
    AnySearch,
    Batching,
    DepthQueue,
    Policy,
    QueuedDemand,
    register,
)
from gbdt_gpu.growth.pool import release
from gbdt_gpu.growth.search import Demand

# A node waits for a later batch if this many splits below each one before it would push it out.
# At 255 leaves, that undoes about 80 splits in place of 220, for two more batches.
_EXPECTED_BELOW = 2
# A device splits whole depths unseen, as long as they make at most this part of the splits.
_UNSEEN_PART = 8
# Its table at first holds this many times the splits that are kept, and grows if need be.
_TRIED_AT_FIRST = 3


@helper
def _lies_left_of(states: np.ndarray, one: int, other: int) -> bool:
    """For nodes of which neither is above the other. Equal gains are taken from left to right."""
    while states[one]["parent"] != states[other]["parent"]:
        if states[one]["depth"] > states[other]["depth"]:
            one = states[one]["parent"]
        else:
            other = states[other]["parent"]
    return one < other


@helper
def _settle(
    states: np.ndarray, heap: np.ndarray, gains: np.ndarray, size: int, hole: int, node: int
) -> None:
    """Put a node in a binary heap that has a hole: sink the hole, and raise the node from there.

    `gains` has those of the heap's nodes, which spares each step a load that the next waits for.
    """
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        if child + 1 < size:
            if gains[child + 1] == gains[child]:
                child += int(_lies_left_of(states, heap[child + 1], heap[child]))
            else:  # cannot be predicted, so it is added and not branched on
                child += int(gains[child + 1] > gains[child])
        heap[hole], gains[hole], hole = heap[child], gains[child], child
    gain = states[node]["gain"]
    while hole > 0:
        above = (hole - 1) >> 1
        if gain < gains[above]:
            break
        if gain == gains[above] and not _lies_left_of(states, node, heap[above]):
            break
        heap[hole], gains[hole], hole = heap[above], gains[above], above
    heap[hole], gains[hole] = node, gain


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
def _replay(states: np.ndarray, owners: np.ndarray, batching: Batching) -> int:
    count, max_splits, heap, gains = 0, batching.max_splits, batching.numbers, batching.reals
    for root in range(batching.n_outputs):
        heap[0], size = root, int(states[root]["gain"] > 0)
        first = count
        for taken in range(max_splits):
            if size == 0:
                break
            node, left, is_replaced = heap[0], states[heap[0]]["left"], False
            if left != NONE:  # the first child to gain takes its parent's place
                for child in range(left, left + 2):
                    if states[child]["gain"] > 0:
                        size += int(is_replaced)
                        _settle(states, heap, gains, size, (size - 1) * int(is_replaced), child)
                        is_replaced = True
            elif taken + _EXPECTED_BELOW * (count - first) < max_splits:
                batching.batch[count] = node
                count += 1
            if not is_replaced:
                size -= 1
                _settle(states, heap, gains, size, 0, heap[size])
        _undo(states, owners, heap, size)
    return count


@register
class LeafWise(Policy[AnySearch]):
    name = "leafwise"
    aliases = ("lossguide",)
    defaults: ClassVar = {"max_depth": 0, "max_leaves": 31}
    next_batch = _replay

    def demand(self) -> Demand:
        # Each batch settles at least one split, and tries no more than are left.
        tried = self.max_splits * (self.max_splits + 1) // 2
        held = min(2 * self.max_splits, self.possible_splits) + 1
        return Demand(splits=min(tried, self.possible_splits), histograms=held)

    def queued_demand(self) -> QueuedDemand | None:
        most = self.max_splits
        nodes = 2 * _TRIED_AT_FIRST * most + 1
        return QueuedDemand(self.demand().histograms, nodes, most, most) if most else None

    def queue(self, depths: DepthQueue) -> None:
        depth = 1
        while 2**depth - 1 <= self.max_splits // _UNSEEN_PART and depth != self.max_depth:
            depths.split_open(self.max_splits)
            depth += 1

    def batches(self, search: AnySearch) -> Iterator[np.ndarray]:
        while len(batch := self._listed_batch(search)):
            yield batch
        search.nodes.renumber()
