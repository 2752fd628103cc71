"""Best first: always split the leaf that gains most, but without waiting for one split at a time.

The best-first queue is replayed over the gains known so far, and every node that the replay takes
is split at once. That reveals more gains, and may push nodes out again, so the few splits that the
last replay does not take are undone. Taking simply the top gains would be wrong, since a child can
gain more than its parent.
"""

import heapq
from collections.abc import Iterator

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.growth.nodes import NodeTable
from gbdt_gpu.growth.policies.base import Policy
from gbdt_gpu.growth.search import Search


def _queue_order(nodes: NodeTable, tied: list[int]) -> Iterator[int]:
    """The order in which the queue takes some nodes. Equal gains go from left to right."""
    waiting = set(tied)

    def entry(node: int) -> tuple[float, tuple[int, ...], int]:
        return -nodes.gain[node], nodes.path(node), node

    queue = [entry(node) for node in tied if nodes.parent[node] not in waiting]
    heapq.heapify(queue)
    while queue:
        node = heapq.heappop(queue)[2]
        yield node
        left = int(nodes.left[node])
        for child in {left, left + 1} & waiting if left != NONE else ():
            heapq.heappush(queue, entry(child))


def _replay(
    nodes: NodeTable, candidates: np.ndarray, weakest: np.ndarray, count: int
) -> np.ndarray:
    """The first `count` of one tree's candidates that the queue would take.

    It takes nodes in the order of the weakest gain on their path from the root. So it only has to
    be run among the nodes that share the weakest gain at which the count runs out.
    """
    if len(candidates) <= count:
        return candidates
    own = weakest[candidates]
    edge = np.partition(own, -count)[-count]
    sure, tied = candidates[own > edge], candidates[own == edge]
    if len(sure) + len(tied) > count:
        tied = np.fromiter(_queue_order(nodes, tied.tolist()), np.int64, count - len(sure))
    return np.concatenate([sure, tied])


class LeafWise(Policy):
    def demand(self) -> tuple[int, int]:
        # Each batch settles at least one split, and tries no more than are left.
        tried = self.max_splits * (self.max_splits + 1) // 2
        return min(tried, self._possible_splits), min(
            2 * self.max_splits, self._possible_splits
        ) + 1

    def batches(self, search: Search) -> Iterator[np.ndarray]:
        nodes = search.nodes
        weakest = nodes.gain[: nodes.size].copy()
        while True:
            candidates = np.flatnonzero(weakest > 0)
            output = nodes.output[candidates]
            trees = (candidates[output == k] for k in range(nodes.n_outputs))
            taken = np.concatenate([_replay(nodes, own, weakest, self.max_splits) for own in trees])
            # More gains can only raise the bar, so a node that is left out stays out.
            out = np.ones(len(weakest), bool)
            out[taken] = False
            out = candidates[out[candidates]]
            weakest[out], nodes.left[out] = 0, NONE
            search.pool.release(out)
            batch = np.sort(taken[nodes.left[taken] == NONE])
            if not len(batch):
                break
            yield batch
            new = slice(len(weakest), nodes.size)
            weakest = np.append(weakest, np.minimum(nodes.gain[new], weakest[nodes.parent[new]]))
        nodes.renumber()
