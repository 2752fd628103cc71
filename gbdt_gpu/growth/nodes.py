"""The nodes of one round's trees, as arrays. Node k is the root of output k's tree."""

import numpy as np

from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.records import NONE, SPLIT, as_bytes
from gbdt_gpu.growth.routes import leaf_routes, split_routes
from gbdt_gpu.growth.units import Units


class NodeTable:
    """Each batch costs calls to NumPy, not time per node, so this and its users keep those few.

    Records move by `take` and `put`, which copy bytes, where indexing would go field by field.
    """

    def __init__(self, capacity: int, n_outputs: int, layout: BinLayout, bounded: bool) -> None:
        self.capacity = capacity
        self.n_outputs = n_outputs
        self.layout = layout
        self.size = 0
        self.output, self.depth, self.parent, self.left = np.empty((4, capacity), np.int64)
        # The least and the greatest weight that a node and those below it may have, if any do.
        self.bounds = np.empty((capacity, 2)) if bounded else None
        # A node's sums; and, once it has been searched, its best split and that split's gain.
        self.split = np.empty(capacity, SPLIT)
        self.gain = np.empty(capacity)
        self._sums = [
            (self.split[name], self.split[f"left_{name}"]) for name in ("gradient", "hessian")
        ]

    def plant(self) -> np.ndarray:
        """Start again from bare roots, and return them."""
        self.size, roots = self.n_outputs, np.arange(self.n_outputs)
        self.output[roots], self.depth[roots] = roots, 0
        self.parent[roots] = self.left[roots] = NONE
        if self.bounds is not None:
            self.bounds[roots] = -np.inf, np.inf
        return roots

    def bounds_of(self, nodes: np.ndarray | slice) -> np.ndarray | None:
        return None if self.bounds is None else self.bounds[nodes]

    def open(self) -> np.ndarray:
        """The leaves that would gain by a split."""
        return ((self.gain[: self.size] > 0) & (self.left[: self.size] == NONE)).nonzero()[0]

    def path(self, node: int) -> tuple[int, ...]:
        """The turns from the root: 0 for left, and 1 for right."""
        turns = []
        while (parent := self.parent[node]) != NONE:
            turns.append(int(node - self.left[parent]))
            node = parent
        return tuple(reversed(turns))

    def renumber(self) -> None:
        """Number the nodes level by level, and drop those that no root leads to."""
        order, lefts = list(range(self.n_outputs)), self.left[: self.size].tolist()
        for node in order:  # a chain of splits has too many levels to take them by the array
            if (left := lefts[node]) != NONE:
                order += left, left + 1
        kept, place = np.array(order), np.full(self.size + 1, NONE)  # the extra one maps NONE
        self.size = len(order)
        place[kept] = np.arange(self.size)
        for links in (self.parent, self.left):
            links[: self.size] = place[links[kept]]
        for values in (self.output, self.depth, self.bounds, self.gain):
            if values is not None:
                values[: self.size] = values[kept]
        as_bytes(self.split)[: self.size] = as_bytes(self.split.take(kept))

    def weights(self, nodes: np.ndarray | slice, units: Units) -> np.ndarray:
        return units.weights(self.output[nodes], self.split[nodes], self.bounds_of(nodes))

    def user_weights(self, units: Units) -> np.ndarray:
        return units.user_weights(self.output[: self.size], self.weights(slice(self.size), units))

    def divide(self, parents: np.ndarray) -> np.ndarray:
        """Take the parents' best splits. Returns the left children; the right ones follow them."""
        start, above = self.size, parents.repeat(2)
        self.size = stop = start + len(above)
        self.parent[start:stop], self.left[start:stop], self.gain[start:stop] = above, NONE, 0.0
        self.output[start:stop], self.depth[start:stop] = self.output[above], self.depth[above] + 1
        if self.bounds is not None:
            self.bounds[start:stop] = self.bounds[above]
        self.left[parents] = left = np.arange(start, stop, 2)
        for sums, left_sums in self._sums:
            sums[start:stop:2] = own = left_sums[parents]
            sums[start + 1 : stop : 2] = sums[parents] - own
        return left

    def split_routes(self, parents: np.ndarray) -> np.ndarray:
        """The ROUTEs of divided nodes."""
        return split_routes(self.layout, parents, self.left[parents], self.split.take(parents))

    def all_routes(self) -> np.ndarray:
        routes, parents = (
            leaf_routes(self.layout, self.size),
            (self.left[: self.size] != NONE).nonzero()[0],
        )
        routes.put(parents, self.split_routes(parents))
        return routes
