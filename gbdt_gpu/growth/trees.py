"""From a grown node table to the trees that a model keeps."""

from itertools import pairwise

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.ensemble.trees import TREE_NODE
from gbdt_gpu.growth.nodes import NodeTable
from gbdt_gpu.growth.units import Units


def _node_rows(left: np.ndarray, depth: np.ndarray, leaf_rows: np.ndarray) -> np.ndarray:
    """Each pass settles one more level."""
    rows, parents = leaf_rows.copy(), (left != NONE).nonzero()[0]
    left = left[parents]
    right = left + 1
    for _ in range(depth.max()):
        rows[parents] = rows[left] + rows[right]
    return rows


def to_trees(
    table: NodeTable, units: Units, values: np.ndarray, leaf_rows: np.ndarray
) -> list[np.ndarray]:
    """One array of TREE_NODE per output, in the user's units."""
    size, layout = table.size, table.layout
    output, left = table.output[:size], table.left[:size]
    parents = (left != NONE).nonzero()[0]
    split, order = table.split.take(parents), output.argsort(kind="stable")
    starts = output[order].searchsorted(np.arange(table.n_outputs + 1))
    place = np.empty(size, np.int64)
    place[order] = np.arange(size)

    nodes = np.zeros(size, TREE_NODE)
    nodes["left"] = nodes["feature"] = NONE
    nodes["left"][parents] = place[left[parents]] - starts[output[parents]]
    nodes["feature"][parents] = split["feature"]
    first_cells = layout.offsets[layout.place_of[split["feature"]]]
    nodes["threshold"][parents] = layout.upper[first_cells + split["bin"]]
    if np.count_nonzero(levels := split["levels"]):
        nodes["threshold"][parents[levels.any(axis=1)]] = 0
        nodes["levels"][parents] = levels.astype("<u4").view(TREE_NODE["levels"])[:, 0]
    nodes["missing_left"][parents] = split["missing_left"]
    nodes["gain"][parents] = units.user_gains(output[parents], table.gain[parents])
    nodes["hessian"] = units.user_hessians(output, table.split["hessian"][:size])
    nodes["value"], nodes["rows"] = values, _node_rows(left, table.depth[:size], leaf_rows)
    nodes, ends = nodes.take(order), starts.tolist()
    return [nodes[start:stop] for start, stop in pairwise(ends)]
