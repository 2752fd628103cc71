"""Which node's histogram lies in which of a workspace's slots."""

import numpy as np

from gbdt_gpu.backends.records import NONE


class HistogramPool:
    """When slots run out, some nodes lose theirs; both their children are then built from rows."""

    def __init__(self, n_slots: int, max_nodes: int) -> None:
        self._owner = np.full(n_slots, NONE, np.int64)
        self.slot_of = np.full(max_nodes, NONE, np.int32)

    def clear(self) -> None:
        self.release(self._owner[self._owner != NONE])

    def vacant(self, count: int, keep: np.ndarray) -> np.ndarray:
        """`count` slots with no owner, if need be taken from nodes other than those to `keep`."""
        free = np.flatnonzero(self._owner == NONE)
        if len(free) < count:
            # The newest nodes will be the last to need theirs.
            evictable = np.setdiff1d(self._owner[self._owner != NONE], keep)
            self.release(evictable[len(free) - count :])
            free = np.flatnonzero(self._owner == NONE)
        return free[:count]

    def assign(self, nodes: np.ndarray, slots: np.ndarray) -> None:
        self._owner[slots] = nodes
        self.slot_of[nodes] = slots

    def release(self, nodes: np.ndarray) -> None:
        slots = self.slot_of[nodes]
        self._owner[slots[slots != NONE]] = NONE
        self.slot_of[nodes] = NONE
