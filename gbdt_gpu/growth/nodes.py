"""The nodes of one round's trees, as arrays. Node k is the root of output k's tree."""

import numpy as np

from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.records import GROWING_NODE, NONE, ROUTE, SPLIT, STATE, as_bytes
from gbdt_gpu.growth.compiling import Step
from gbdt_gpu.growth.routes import fill_routes
from gbdt_gpu.growth.units import Scales

# A GROWING_NODE whose parts NumPy copies whole, and not field by field.
_RAW_NODE = np.dtype(
    [(name, f"V{GROWING_NODE[name].itemsize}") for name in GROWING_NODE.names or ()]
)


@Step
def divide_nodes(states: np.ndarray, splits: np.ndarray, parents: np.ndarray, child: int) -> None:
    for parent in parents:
        above, split = states[parent], splits[parent]
        above["left"] = child
        for side in range(2):
            states[child + side] = above
            state = states[child + side]
            state["parent"], state["left"], state["gain"] = parent, NONE, 0.0
            state["depth"] += 1
            state["slots"][0] = state["slots"][1] = NONE
        left, right = splits[child], splits[child + 1]
        left["gradient"], left["hessian"] = split["left_gradient"], split["left_hessian"]
        right["gradient"] = split["gradient"] - left["gradient"]
        right["hessian"] = split["hessian"] - left["hessian"]
        child += 2


@Step
def _list_open(states: np.ndarray, out: np.ndarray) -> int:
    count = 0
    for node in range(len(out)):
        if states[node]["gain"] > 0 and states[node]["left"] == NONE:
            out[count] = node
            count += 1
    return count


@Step
def _link_breadth_first(states: np.ndarray, order: np.ndarray, size: int) -> int:
    """Continue `order`, which starts with `size` roots, and point the links at its positions."""
    position = 0
    while position < size:
        state = states[order[position]]
        if state["left"] != NONE:
            for side in range(2):
                order[size + side] = state["left"] + side
                states[state["left"] + side]["parent"] = position
            state["left"] = size
            size += 2
        position += 1
    return size


class NodeTable:
    def __init__(self, capacity: int, n_outputs: int, layout: BinLayout, bounded: bool) -> None:
        self.capacity = capacity
        self.n_outputs = n_outputs
        self.layout = layout
        self.size = 0
        self.states = np.empty(capacity, STATE)
        self.output, self.depth, self.parent, self.left, self.gain = (
            self.states[name] for name in ("output", "depth", "parent", "left", "gain")
        )
        self.bounds = self.states["bounds"] if bounded else None
        # A node's sums; and, once it has been searched, its best split.
        self.split = np.zeros(capacity, SPLIT)
        self._raw_states, self._raw_splits = as_bytes(self.states), as_bytes(self.split)
        self.route_type, self._storage = ROUTE[layout.bin_type], layout.storage
        bare = [(k, 0, NONE, NONE, 0, (-np.inf, np.inf), (NONE, NONE)) for k in range(n_outputs)]
        self._roots = as_bytes(np.array(bare, STATE))

    def plant(self) -> np.ndarray:
        """Start again from bare roots, and return them."""
        self.size = self.n_outputs
        self._raw_states[: self.size] = self._roots
        return np.arange(self.size)

    def overwrite(self, first: int, nodes: np.ndarray) -> None:
        """With GROWING_NODEs from a device's table."""
        raw = np.frombuffer(nodes, _RAW_NODE)
        self._raw_states[first : first + len(nodes)] = raw["state"]
        self._raw_splits[first : first + len(nodes)] = raw["split"]

    def open(self) -> np.ndarray:
        """The leaves that would gain by a split."""
        leaves = np.empty(self.size, np.int64)
        return leaves[: _list_open(self.states, leaves)]

    def renumber(self) -> np.ndarray:
        """Number the nodes that a root leads to, breadth first. Returns their old numbers."""
        order = np.arange(self.size)
        self.size = _link_breadth_first(self.states, order, self.n_outputs)
        for records in (self._raw_states, self._raw_splits):
            records[: self.size] = records[order[: self.size]]
        return order[: self.size]

    def weights(self, nodes: np.ndarray | slice, units: Scales) -> np.ndarray:
        bounds = None if self.bounds is None else self.bounds[nodes]
        return units.weights(self.output[nodes], self.split[nodes], bounds)

    def user_weights(self, units: Scales) -> np.ndarray:
        return units.user_weights(self.output[: self.size], self.weights(slice(self.size), units))

    def divide(self, parents: np.ndarray) -> None:
        """Take the parents' best splits."""
        if self.size + 2 * len(parents) > self.capacity:
            raise ValueError(f"a round's trees pass {self.capacity:,} nodes; lower max_depth")
        divide_nodes(self.states, self.split, parents, self.size)
        self.size += 2 * len(parents)

    def routes(self, nodes: np.ndarray | None = None) -> np.ndarray:
        """The ROUTEs of some nodes, or of all."""
        nodes = np.arange(self.size) if nodes is None else nodes
        routes = np.empty(len(nodes), self.route_type)
        fill_routes(self.layout.place_of, self._storage, self.states, self.split, nodes, routes)
        return routes
