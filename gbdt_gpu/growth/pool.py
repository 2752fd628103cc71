"""Which node's histograms lie in which of a workspace's slots."""

import numpy as np

from gbdt_gpu.backends.records import NONE

# A node may have a histogram of its gradients, and one of its row counts.
GRADIENTS, COUNTS = range(2)


class HistogramPool:
    """When slots run out, some nodes lose theirs; both their children are then built from rows."""

    def __init__(self, n_slots: int, hessians: np.ndarray, counts: bool) -> None:
        """`hessians` is a view of each node's sum."""
        self._hessians = hessians
        # With one more at the end, which takes what is written for the slot NONE.
        self._marks = np.full(n_slots + 1, NONE, np.int64)
        self._owner = self._marks[:-1]
        self.slot_of = list(np.full((1 + counts, len(hessians)), NONE, np.int64))

    def clear(self) -> None:
        self.release(self._owner[self._owner != NONE])

    def vacant(self, count: int, *keep: np.ndarray) -> np.ndarray:
        """`count` slots with no owner, if need be taken from nodes other than those to `keep`."""
        free = (self._owner == NONE).nonzero()[0]
        if len(free) < count:
            # The lightest nodes cost the least to build again.
            owners = self._owner[
                (self._owner != NONE) & ~np.isin(self._owner, np.concatenate(keep))
            ]
            self.release(owners[np.argsort(self._hessians[owners])[: count - len(free)]])
            free = (self._owner == NONE).nonzero()[0]
        return free[:count]

    def assign(self, kind: int, nodes: np.ndarray, slots: np.ndarray) -> None:
        self._owner[slots] = nodes
        self.slot_of[kind][nodes] = slots

    def release(self, nodes: np.ndarray) -> None:
        for slot_of in self.slot_of if len(nodes) else ():
            self._marks[slot_of[nodes]] = NONE
            slot_of[nodes] = NONE
