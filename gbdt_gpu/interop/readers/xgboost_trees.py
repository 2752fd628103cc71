"""One of XGBoost's trees: arrays by node, in which pruned nodes stay behind unlinked."""

from itertools import accumulate

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.ensemble.checks import convert, require
from gbdt_gpu.interop.readers.drafts import CodeSet, Draft, inclusive, laid_out, walk
from gbdt_gpu.interop.readers.xgboost_schema import Tree, TreeSizes


def _array(tree: Tree, key: str, dtype: type, count: int) -> np.ndarray:
    require(len(getattr(tree, key)) == count, f"{key!r} has the wrong length")
    return np.array(getattr(tree, key), dtype)


def _code_sets(tree: Tree) -> dict[int, CodeSet]:
    """By XGBoost's number for the node. The codes that it lists go right."""
    ends = [0, *accumulate(tree.categories_sizes)]
    is_divided = ends == [*tree.categories_segments, len(tree.categories)]
    require(is_divided and len(ends) == len(tree.categories_nodes) + 1, "sets are divided wrongly")
    return {
        node: CodeSet.of(np.unique(tree.categories[ends[at] : ends[at + 1]]), goes_left=False)
        for at, node in enumerate(tree.categories_nodes)
    }


def _vector_leaves(tree: Tree, width: int, leaves: np.ndarray) -> np.ndarray:
    if tree.leaf_weights is None:
        key, count, places = "base_weights", len(tree.left_children), leaves
    else:  # here a leaf's right link is its place among the leaves
        key, count, places = "leaf_weights", len(leaves), np.array(tree.right_children)[leaves]
        require(((places >= 0) & (places < count)).all(), "a leaf's place is out of range")
    return _array(tree, key, np.float32, count * width).reshape(count, width)[places]


def read_tree(tree: Tree, n_features: int, weight: float, zero_as_missing: bool) -> list[Draft]:
    """One draft; or one for each output, if the leaves hold vectors."""
    sizes = convert(tree.tree_param, TreeSizes, strict=False)
    count, width = sizes.num_nodes, max(1, sizes.size_leaf_vector)
    left, right = (_array(tree, f"{side}_children", np.int64, count) for side in ("left", "right"))
    conditions = _array(tree, "split_conditions", np.float32, count)
    missing_left = _array(tree, "default_left", bool, count)
    by_set = _array(tree, "split_type", bool, count) if tree.split_type else np.zeros(count, bool)
    # No value is below -inf, though one is at most -inf. So the sides change places.
    mirrored = (conditions == -np.inf) & ~by_set & (left != NONE)
    require((right[mirrored] != NONE).all(), "a tree's links do not form a tree")
    order = walk(np.where(mirrored, right, left), np.where(mirrored, left, right))
    is_split = left[order] != NONE
    fields = {
        "feature": _array(tree, "split_indices", np.int64, count)[order],
        "threshold": np.where(by_set, 0, np.where(mirrored, np.inf, inclusive(conditions)))[order],
        "missing_left": (missing_left ^ mirrored)[order],
    }
    for name, key in {"gain": "loss_changes", "hessian": "sum_hessian"}.items():
        if width == 1 or getattr(tree, key):  # early trees of vectors lack these
            fields[name] = _array(tree, key, np.float32, count)[order] / width
    stored_sets, sets = _code_sets(tree) if by_set.any() else {}, {}
    for at in np.flatnonzero(by_set[order] & is_split).tolist():
        require(order[at] in stored_sets, "a split of categories has no set")
        codes = stored_sets[order[at]]
        sets[at] = codes.with_zero(bool(missing_left[order[at]])) if zero_as_missing else codes
    leaves = order[~is_split]
    leaf_values = _vector_leaves(tree, width, leaves) if width > 1 else conditions[leaves, None]
    by_output = np.zeros((width, len(order)))
    by_output[:, ~is_split] = leaf_values.T.astype(np.float64) * np.float32(weight) + 0.0
    return [Draft(laid_out(is_split, n_features, value=row, **fields), sets) for row in by_output]
