"""Which node's histograms lie in which of a workspace's slots."""

import numpy as np

from gbdt_gpu.backends.records import NONE

# A node may have a histogram of its gradients, and one of its row counts.
GRADIENTS, COUNTS = range(2)


class HistogramPool:
    """When slots run out, some nodes lose theirs; both their children are then built from rows."""

    def __init__(self, n_slots: int, hessians: np.ndarray) -> None:
        """`hessians` is a view of each node's sum."""
        self._hessians = hessians
        self._owner = np.full(n_slots, NONE, np.int64)
        self.slot_of = np.full((2, len(hessians)), NONE, np.int32)

    def clear(self) -> None:
        self.release(self._owner[self._owner != NONE])

    def vacant(self, count: int, keep: np.ndarray) -> np.ndarray:
        """`count` slots with no owner, if need be taken from nodes other than those to `keep`."""
        free = np.flatnonzero(self._owner == NONE)
        if len(free) < count:
            # The lightest nodes cost the least to build again.
            owners = self._owner[(self._owner != NONE) & ~np.isin(self._owner, keep)]
            self.release(owners[np.argsort(self._hessians[owners])[: count - len(free)]])
            free = np.flatnonzero(self._owner == NONE)
        return free[:count]

    def assign(self, kind: int, nodes: np.ndarray, slots: np.ndarray) -> None:
        self._owner[slots] = nodes
        self.slot_of[kind, nodes] = slots

    def release(self, nodes: np.ndarray) -> None:
        slots = self.slot_of[:, nodes]
        self._owner[slots[slots != NONE]] = NONE
        self.slot_of[:, nodes] = NONE
