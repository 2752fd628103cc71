"""Which nodes to split next."""

from dataclasses import dataclass

import numpy as np

from gbdt_gpu.growth.nodes import NodeTable

# A tree has fewer than 2**31 rows, so this depth bounds neither its nodes nor its levels' widths.
_FULL_DEPTH = 31


@dataclass(frozen=True)
class DepthWise:
    """Split every node that gains, level by level. A `max_depth` below 1 is no limit."""

    max_depth: int

    def max_leaves(self, n_rows: int) -> int:
        depth = self.max_depth if 0 < self.max_depth < _FULL_DEPTH else _FULL_DEPTH
        return min(2**depth, n_rows)

    def next_batch(self, nodes: NodeTable) -> np.ndarray:
        return np.flatnonzero((nodes.gain[: nodes.size] > 0) & (nodes.left[: nodes.size] < 0))

    def may_split(self, nodes: NodeTable, candidates: np.ndarray) -> np.ndarray:
        """Which of some new nodes are worth searching."""
        return nodes.depth[candidates] != self.max_depth
