"""From a grown node table to the trees that a model keeps, and back."""

from itertools import pairwise

import numpy as np

from gbdt_gpu.backends.records import NONE, SET_WORDS, SPLIT, as_bytes
from gbdt_gpu.ensemble.trees import TREE_NODE, joined
from gbdt_gpu.growth.compiling import Step
from gbdt_gpu.growth.nodes import NodeTable
from gbdt_gpu.growth.routes import is_by_categories
from gbdt_gpu.growth.units import Scales

# TREE_NODE with bytes that compiled code can reach.
_OPEN_NODE = np.dtype(
    [
        (name, ("u1", 4 * SET_WORDS) if name == "categories" else TREE_NODE[name])
        for name in TREE_NODE.names or ()
    ]
)


@Step
def _fill_nodes(
    states: np.ndarray,
    splits: np.ndarray,
    layout: tuple[np.ndarray, np.ndarray, np.ndarray],
    figures: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    starts: np.ndarray,
    positions: np.ndarray,
    out: np.ndarray,
) -> None:
    """Lay the trees end to end in `out`. It and `starts` begin as zeros."""
    (place_of, offsets, upper), (values, gains, hessians, leaf_rows) = layout, figures
    for node in range(len(out)):
        positions[node] = starts[states[node]["output"] + 1]
        starts[states[node]["output"] + 1] += 1
    for output in range(1, len(starts)):
        starts[output] += starts[output - 1]
    for node in range(len(out) - 1, -1, -1):  # children first
        left, split, start = states[node]["left"], splits[node], starts[states[node]["output"]]
        tree_node = out[start + positions[node]]
        tree_node["value"], tree_node["hessian"] = values[node], hessians[node]
        if left == NONE:
            tree_node["left"], tree_node["feature"], tree_node["rows"] = NONE, NONE, leaf_rows[node]
            continue
        tree_node["left"] = positions[left]
        tree_node["feature"] = split["feature"]
        tree_node["gain"] = gains[node]
        child = start + positions[left]
        tree_node["rows"] = out[child]["rows"] + out[child + 1]["rows"]
        tree_node["missing_left"] = split["missing_left"] != 0
        if is_by_categories(split):
            for byte in range(4 * SET_WORDS):
                word = int(split["categories"][byte >> 2])
                tree_node["categories"][byte] = word >> 8 * (byte & 3) & 255
        else:
            tree_node["threshold"] = upper[offsets[place_of[split["feature"]]] + split["bin"]]


def to_trees(
    table: NodeTable, units: Scales, values: np.ndarray, leaf_rows: np.ndarray
) -> list[np.ndarray]:
    """One array of TREE_NODE per output, in the user's units."""
    size, output = table.size, table.output[: table.size]
    gains = units.user_gains(output, table.gain[:size])
    hessians = units.user_hessians(output, table.split["hessian"][:size])
    return laid_out(table, values, gains, hessians, leaf_rows)


def to_trees_in_numpy(
    table: NodeTable, scales: Scales, values: np.ndarray, leaf_rows: np.ndarray
) -> list[np.ndarray]:
    """The same in a few NumPy calls for each depth. It is all that the host does for trees that a
    device has grown by itself, and so spares such a fit from loading Numba.
    """
    size, layout = table.size, table.layout
    output, inner = table.output[:size], np.flatnonzero(table.left[:size] != NONE)
    left, splits = table.left[inner], as_bytes(table.split)[inner].view(SPLIT)
    rows, right = leaf_rows.copy(), left + 1
    for _ in range(table.depth[:size].max()):
        rows[inner] = rows[left] + rows[right]
    order = np.argsort(output, kind="stable")
    starts, positions = np.searchsorted(output[order], np.arange(table.n_outputs + 1)), order.copy()
    positions[order] = np.arange(size)

    nodes, at = np.zeros(size, TREE_NODE), positions[inner]
    nodes["value"], nodes["rows"] = values[order], rows[order]
    nodes["hessian"] = scales.user_hessians(output, table.split["hessian"][:size])[order]
    nodes["left"] = nodes["feature"] = NONE
    nodes["left"][at] = positions[left] - starts[output[inner]]
    nodes["feature"][at], nodes["missing_left"][at] = splits["feature"], splits["missing_left"]
    nodes["gain"][at] = scales.user_gains(output[inner], table.gain[inner])
    thresholds = layout.upper[layout.offsets[layout.place_of[splits["feature"]]] + splits["bin"]]
    if (words := splits["categories"]).any():
        sets = words.astype("<u4", order="C").view(TREE_NODE["categories"])
        nodes["categories"][at] = sets.ravel()
        thresholds[words.any(axis=1)] = 0
    nodes["threshold"][at] = thresholds
    return [nodes[start:stop] for start, stop in pairwise(starts.tolist())]


def laid_out(table: NodeTable, *figures: np.ndarray) -> list[np.ndarray]:
    """The same, from the nodes' values, gains and hessians, and the leaves' rows."""
    size, layout = table.size, table.layout
    starts, nodes = np.zeros(table.n_outputs + 1, np.int64), np.zeros(size, _OPEN_NODE)
    bins, positions = (layout.place_of, layout.offsets, layout.upper), np.empty(size, np.int64)
    _fill_nodes(table.states, table.split, bins, figures, starts, positions, nodes)
    nodes = nodes.view(TREE_NODE)
    return [nodes[start:stop] for start, stop in pairwise(starts.tolist())]


@Step
def _find_bins(
    nodes: np.ndarray, places: np.ndarray, offsets: np.ndarray, upper: np.ndarray, out: np.ndarray
) -> bool:
    """False unless each threshold is where a bin ends."""
    for node in range(len(nodes)):
        if nodes[node]["left"] != NONE and not is_by_categories(out[node]):
            first, stop = offsets[places[node]], offsets[places[node] + 1]
            bin_ = first + 1
            while bin_ < stop and upper[bin_] != nodes[node]["threshold"]:
                bin_ += 1
            if bin_ == stop:
                return False
            out[node]["bin"] = bin_ - first
    return True


def from_trees(table: NodeTable, trees: list[np.ndarray]) -> np.ndarray | None:
    """Put a round's trees into `table`, and return its nodes' values.

    None if the trees do not lie on the table's bins, as they need not if another version grew them.
    """
    layout, flat, count = table.layout, joined(trees), len(trees)
    if len(flat) > table.capacity:
        return None
    # The roots come first, and then the other nodes tree by tree.
    sizes = np.array([len(tree) for tree in trees])
    roots = sizes.cumsum() - sizes
    order = np.append(roots, np.delete(np.arange(len(flat)), roots))
    shifts = (roots + count - 1 - np.arange(count)).repeat(sizes)[order]
    nodes = flat[order].view(_OPEN_NODE)
    inner, splits = nodes["left"] != NONE, table.split[: len(nodes)]
    places = layout.place_of[np.clip(nodes["feature"], 0, len(layout.place_of) - 1)]
    if (inner & (layout.features[places] != nodes["feature"])).any():
        return None
    table.size, table.left[: len(nodes)] = len(nodes), np.where(inner, nodes["left"] + shifts, NONE)
    splits["feature"], splits["missing_left"] = nodes["feature"], nodes["missing_left"]
    splits["bin"], splits["categories"] = 0, np.ascontiguousarray(nodes["categories"]).view("<u4")
    lies_on_bins = _find_bins(nodes, places, layout.offsets, layout.upper, splits)
    return nodes["value"].copy() if lies_on_bins else None
