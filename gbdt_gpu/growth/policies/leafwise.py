"""Best first: always split the leaf that gains most, but without waiting for one split at a time.

The best-first queue is replayed over the gains known so far, and every node that the replay takes
is split at once. That reveals more gains, and may push nodes out again, so the few splits that the
last replay does not take are undone. Taking simply the top gains would be wrong, since a child can
gain more than its parent.
"""

import heapq
from collections.abc import Iterator
from itertools import repeat

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.growth.nodes import NodeTable
from gbdt_gpu.growth.policies.base import Policy
from gbdt_gpu.growth.search import Search


def _queue_order(nodes: NodeTable, tied: np.ndarray) -> Iterator[int]:
    """The order in which the queue takes some nodes. Equal gains go from left to right."""
    numbers, losses = tied.tolist(), (-nodes.gain[tied]).tolist()
    # Paths are slow to find, and matter only where gains are equal.
    paths = map(nodes.path, numbers) if len(set(losses)) < len(losses) else repeat(())
    entries = zip(losses, paths, numbers, nodes.left[tied].tolist(), strict=False)
    waiting = dict(zip(numbers, entries, strict=True))
    parents = zip(numbers, nodes.parent[tied].tolist(), strict=True)
    queue = sorted(waiting[node] for node, parent in parents if parent not in waiting)
    while queue:
        _, _, node, left = heapq.heappop(queue)
        yield node
        for child in (left, left + 1) if left != NONE else ():
            if child in waiting:
                heapq.heappush(queue, waiting[child])


def _left_out(
    nodes: NodeTable, candidates: np.ndarray, weakest: np.ndarray, count: int
) -> np.ndarray:
    """One tree's candidates, less the first `count` that the queue would take.

    It takes nodes in the order of the weakest gain on their path from the root. So it only has to
    be run among the nodes that share the weakest gain at which the count runs out.
    """
    if len(candidates) <= count:
        return candidates[:0]
    own = weakest[candidates]
    edge = np.sort(own)[-count]
    out = candidates[own < edge]
    if excess := len(candidates) - len(out) - count:
        order = list(_queue_order(nodes, candidates[own == edge]))
        return np.concatenate([out, order[-excess:]])
    return out


class LeafWise(Policy):
    def demand(self) -> tuple[int, int]:
        # Each batch settles at least one split, and tries no more than are left.
        tried = self.max_splits * (self.max_splits + 1) // 2
        return min(tried, self._possible_splits), min(
            2 * self.max_splits, self._possible_splits
        ) + 1

    def batches(self, search: Search) -> Iterator[np.ndarray]:
        nodes = search.nodes
        weakest, known = np.empty(nodes.capacity), 0
        weakest[: nodes.size] = nodes.gain[: nodes.size]
        while True:
            candidates = weakest[: nodes.size].nonzero()[0]
            for output in range(nodes.n_outputs if len(candidates) > self.max_splits else 0):
                own = candidates[nodes.output[candidates] == output]
                # More gains can only raise the bar, so a node that is left out stays out.
                out = _left_out(nodes, own, weakest, self.max_splits)
                weakest[out], nodes.left[out] = 0, NONE
                search.pool.release(out)
            # The nodes before `known` are all divided or left out.
            batch, known = known + weakest[known : nodes.size].nonzero()[0], nodes.size
            if not len(batch):
                break
            yield batch
            new = slice(known, nodes.size)
            np.minimum(nodes.gain[new], weakest[nodes.parent[new]], out=weakest[new])
        nodes.renumber()
