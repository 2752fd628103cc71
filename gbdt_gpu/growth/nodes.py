"""The nodes of one round's trees, as arrays. Node k is the root of output k's tree."""

import numpy as np

from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.records import NONE, SPLIT
from gbdt_gpu.ensemble.trees import TREE_NODE
from gbdt_gpu.growth.routes import leaf_routes, split_routes
from gbdt_gpu.growth.units import Units


class NodeTable:
    def __init__(self, capacity: int, n_outputs: int, layout: BinLayout) -> None:
        self.capacity = capacity
        self.n_outputs = n_outputs
        self.layout = layout
        self.size = 0
        self.output = np.empty(capacity, np.int32)
        self.depth = np.empty(capacity, np.int32)
        self.parent = np.empty(capacity, np.int32)
        self.left = np.empty(capacity, np.int32)
        # The least and the greatest weight that a node and those below it may have.
        self.bounds = np.empty((capacity, 2))
        # A node's sums; and, once it has been searched, its best split and that split's gain.
        self.split = np.empty(capacity, SPLIT)
        self.gain = np.empty(capacity)

    def plant(self) -> np.ndarray:
        """Start again from bare roots, and return them."""
        self.size, roots = self.n_outputs, np.arange(self.n_outputs)
        self.output[roots], self.depth[roots], self.bounds[roots] = roots, 0, (-np.inf, np.inf)
        self.parent[roots] = self.left[roots] = NONE
        return roots

    def open(self) -> np.ndarray:
        """The leaves that would gain by a split."""
        return np.flatnonzero((self.gain[: self.size] > 0) & (self.left[: self.size] == NONE))

    def path(self, node: int) -> tuple[int, ...]:
        """The turns from the root: 0 for left, and 1 for right."""
        turns = []
        while (parent := self.parent[node]) != NONE:
            turns.append(int(node - self.left[parent]))
            node = parent
        return tuple(reversed(turns))

    def renumber(self) -> None:
        """Number the nodes level by level, and drop those that no root leads to."""
        levels = [np.arange(self.n_outputs)]
        while len(left := self.left[levels[-1]][self.left[levels[-1]] != NONE]):
            levels.append((left[:, None] + np.arange(2)).ravel())
        order = np.concatenate(levels)
        place = np.full(self.size + 1, NONE)  # the extra one maps NONE to itself
        place[order] = np.arange(len(order))
        self.size = len(order)
        for links in (self.parent, self.left):
            links[: self.size] = place[links[order]]
        for values in (self.output, self.depth, self.bounds, self.split, self.gain):
            values[: self.size] = values[order]

    def weights(self, nodes: np.ndarray | slice, units: Units) -> np.ndarray:
        return units.weights(self.output[nodes], self.split[nodes], self.bounds[nodes])

    def user_weights(self, units: Units) -> np.ndarray:
        return units.user_weights(self.output[: self.size], self.weights(slice(self.size), units))

    def divide(self, parents: np.ndarray) -> np.ndarray:
        """Take the parents' best splits. Returns the children, shaped (parents, 2)."""
        new, above = slice(self.size, self.size + 2 * len(parents)), parents.repeat(2)
        self.size = new.stop
        self.parent[new], self.left[new], self.gain[new] = above, NONE, 0.0
        self.output[new], self.bounds[new] = self.output[above], self.bounds[above]
        self.depth[new] = self.depth[above] + 1
        children = np.arange(new.start, new.stop).reshape(-1, 2)
        left, right = children.T
        self.left[parents] = left
        for name in ("gradient", "hessian"):
            sums = self.split[name]
            sums[left] = self.split[f"left_{name}"][parents]
            sums[right] = sums[parents] - sums[left]
        return children

    def split_routes(self, parents: np.ndarray) -> np.ndarray:
        """The ROUTEs of divided nodes."""
        return split_routes(self.layout, parents, self.left[parents], self.split[parents])

    def _parents(self) -> np.ndarray:
        return np.flatnonzero(self.left[: self.size] != NONE)

    def all_routes(self) -> np.ndarray:
        routes, parents = leaf_routes(self.layout, self.size), self._parents()
        routes[parents] = self.split_routes(parents)
        return routes

    def to_trees(self, units: Units, values: np.ndarray, leaf_rows: np.ndarray) -> list[np.ndarray]:
        """One array of TREE_NODE per output, in the user's units."""
        layout, output, parents = self.layout, self.output[: self.size], self._parents()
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
        first_cells = layout.offsets[layout.place_of[split["feature"]]]
        nodes["threshold"][parents] = layout.upper[first_cells + split["bin"]]
        by_set = split["levels"].any(axis=1)
        nodes["threshold"][parents[by_set]] = 0
        nodes["levels"][parents] = split["levels"].astype("<u4").view(TREE_NODE["levels"])[:, 0]
        nodes["missing_left"][parents] = split["missing_left"]
        nodes["gain"][parents] = units.user_gains(output[parents], self.gain[parents])
        nodes["hessian"] = units.user_hessians(output, self.split["hessian"][: self.size])
        nodes["value"], nodes["rows"] = values, rows
        return np.split(nodes[order], starts[1:])
