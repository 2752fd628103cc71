"""The nodes of one round's trees, as arrays. Node k is the root of output k's tree."""

import numpy as np

from gbdt_gpu.backends.records import BIN_COUNT, MISSING_BIN, NONE, ROUTE, SPLIT, BinLayout
from gbdt_gpu.ensemble.trees import TREE_NODE
from gbdt_gpu.growth.units import Units


def _threshold_sets() -> np.ndarray:
    """ROUTE's `goes_left` for every threshold, indexed by [last bin to go left, missing_left]."""
    sets = np.repeat(np.tri(BIN_COUNT, dtype=bool)[:, None], 2, axis=1)
    sets[:, 0, MISSING_BIN] = False
    return np.packbits(sets, axis=2, bitorder="little").view("<u4")


_THRESHOLD_SETS = _threshold_sets()


class NodeTable:
    def __init__(self, capacity: int, n_outputs: int) -> None:
        self.n_outputs = n_outputs
        self.size = 0
        self.output = np.empty(capacity, np.int32)
        self.depth = np.empty(capacity, np.int32)
        self.left = np.empty(capacity, np.int32)
        # A node's sums; and, once it has been searched, its best split and that split's gain.
        self.split = np.empty(capacity, SPLIT)
        self.gain = np.empty(capacity)

    def _append(self, output: np.ndarray, depth: np.ndarray | int) -> np.ndarray:
        new = slice(self.size, self.size + len(output))
        self.output[new], self.depth[new], self.left[new], self.gain[new] = output, depth, NONE, 0.0
        self.size = new.stop
        return np.arange(new.start, new.stop)

    def plant(self) -> np.ndarray:
        """Start again from bare roots, and return them."""
        self.size = 0
        return self._append(np.arange(self.n_outputs), 0)

    def divide(self, parents: np.ndarray) -> np.ndarray:
        """Take the parents' best splits. Returns the children, shaped (parents, 2)."""
        depths = self.depth[parents].repeat(2) + 1
        children = self._append(self.output[parents].repeat(2), depths).reshape(-1, 2)
        left, right = children.T
        self.left[parents] = left
        for name in ("gradient", "hessian"):
            sums = self.split[name]
            sums[left] = self.split[f"left_{name}"][parents]
            sums[right] = sums[parents] - sums[left]
        return children

    def split_routes(self, parents: np.ndarray) -> np.ndarray:
        """The ROUTEs of divided nodes."""
        split = self.split
        routes = np.empty(len(parents), ROUTE)
        routes["node"], routes["left"] = parents, self.left[parents]
        routes["column"] = split["feature"][parents]
        routes["goes_left"] = _THRESHOLD_SETS[split["bin"][parents], split["missing_left"][parents]]
        return routes

    def _parents(self) -> np.ndarray:
        return np.flatnonzero(self.left[: self.size] != NONE)

    def all_routes(self) -> np.ndarray:
        routes = np.zeros(self.size, ROUTE)
        routes["node"] = routes["left"] = np.arange(self.size)
        routes["goes_left"] = _THRESHOLD_SETS[-1, 1]
        parents = self._parents()
        routes[parents] = self.split_routes(parents)
        return routes

    def to_trees(
        self, layout: BinLayout, units: Units, values: np.ndarray, leaf_rows: np.ndarray
    ) -> list[np.ndarray]:
        """One array of TREE_NODE per output, in the user's units."""
        output, parents = self.output[: self.size], self._parents()
        split, left = self.split[parents], self.left[parents]
        rows, depth = leaf_rows.copy(), self.depth[parents]
        for level in range(depth.max(initial=-1), -1, -1):
            at_level = depth == level
            rows[parents[at_level]] = rows[left[at_level]] + rows[left[at_level] + 1]

        order, sizes = np.argsort(output, kind="stable"), np.bincount(output)
        starts = np.cumsum(sizes) - sizes
        place = np.empty(self.size, np.int64)
        place[order] = np.arange(self.size) - np.repeat(starts, sizes)

        nodes = np.zeros(self.size, TREE_NODE)
        nodes["left"] = nodes["feature"] = NONE
        nodes["left"][parents] = place[left]
        nodes["feature"][parents] = split["feature"]
        nodes["threshold"][parents] = layout.upper[layout.offsets[split["feature"]] + split["bin"]]
        nodes["missing_left"][parents] = split["missing_left"]
        nodes["gain"][parents] = units.user_gains(output[parents], self.gain[parents])
        nodes["hessian"] = units.user_hessians(output, self.split["hessian"][: self.size])
        nodes["value"], nodes["rows"] = values, rows
        return np.split(nodes[order], starts[1:])
