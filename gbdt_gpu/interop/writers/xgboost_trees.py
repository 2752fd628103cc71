"""XGBoost's trees, which work in float32 and send a value left if it is below a condition."""

from typing import Any

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.interop.writers.splits import ColumnTree, positive_covers

FLOAT32 = np.finfo(np.float32)
_NO_PARENT = 2**31 - 1


@np.errstate(over="ignore")
def conditions(thresholds: np.ndarray) -> np.ndarray:
    """The least float32 above each, so that `x < condition` wherever `x <= threshold`."""
    nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, nearest, np.nextafter(nearest, np.float32(np.inf)))


def _in_range(values: np.ndarray) -> np.ndarray:
    return np.clip(values, FLOAT32.min, FLOAT32.max).astype(np.float32)  # type: ignore[no-any-return]


def _with_conditions(tree: ColumnTree) -> ColumnTree:
    """A split that sends every present value left is mirrored, with the condition -inf.

    No condition is above +inf, and XGBoost takes no empty set.
    """
    nodes, sets = tree.nodes.copy(), {at: codes for at, codes in tree.sets.items() if len(codes)}
    all_left = (nodes["left"] != NONE) & ~tree.by_set & (nodes["threshold"] == np.inf)
    all_left[list(tree.sets.keys() - sets.keys())] = True
    nodes["threshold"] = np.where(all_left, -np.inf, conditions(nodes["threshold"]))
    return ColumnTree(nodes, sets).mirrored(all_left)


def tree_document(
    number: int, tree: ColumnTree, n_features: int, as_zero: np.ndarray
) -> dict[str, Any]:
    """In the columns that `as_zero` flags, missing values go where zero does."""
    tree = _with_conditions(tree)
    nodes, by_set = tree.nodes, sorted(tree.sets)
    left, is_leaf, values = nodes["left"], nodes["left"] == NONE, _in_range(nodes["value"])
    zero_left = nodes["threshold"] > 0
    zero_left[by_set] = [0 not in tree.sets[at] for at in by_set]
    missing_left = np.where(as_zero[nodes["feature"]], zero_left, nodes["missing_left"])
    parents = np.full(len(nodes), _NO_PARENT, np.int32)
    parents[left[~is_leaf]] = parents[left[~is_leaf] + 1] = np.flatnonzero(~is_leaf)
    sets = [tree.sets[at] for at in by_set]
    sizes = np.array(list(map(len, sets)), np.int64)
    return {
        "base_weights": values,
        "categories": np.concatenate([sizes[:0], *sets]).astype(np.int32),
        "categories_nodes": np.array(by_set, np.int32),
        "categories_segments": np.cumsum(sizes) - sizes,
        "categories_sizes": sizes,
        "default_left": (missing_left & ~is_leaf).astype(np.uint8),
        "id": number,
        "left_children": left,
        "loss_changes": _in_range(nodes["gain"]),
        "parents": parents,
        "right_children": np.where(is_leaf, left, left + 1),
        "split_conditions": np.where(is_leaf, values, nodes["threshold"]).astype(np.float32),
        "split_indices": np.maximum(nodes["feature"], 0),
        "split_type": tree.by_set.astype(np.uint8),
        # XGBoost's SHAP weighs paths by this, so with rows here it gives the model's own values.
        "sum_hessian": _in_range(positive_covers(nodes, 1e-12)),
        "tree_param": {
            "num_deleted": "0",
            "num_feature": str(n_features),
            "num_nodes": str(len(nodes)),
            "size_leaf_vector": "1",
        },
    }
