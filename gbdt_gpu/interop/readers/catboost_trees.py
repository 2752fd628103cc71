"""CatBoost's trees. A row goes right if its float32 is above a border, or its category is equal."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.ensemble.checks import convert, require
from gbdt_gpu.interop.readers.catboost_schema import (
    FeaturesInfo,
    FloatSplit,
    Forest,
    Node,
    OneHotSplit,
    Split,
    SymmetricTree,
)
from gbdt_gpu.interop.readers.drafts import CodeSet, Draft, inclusive, laid_out

_MAX_SYMMETRIC_DEPTH = 16


class Tree(NamedTuple):
    """Its nodes come depth by depth, from left to right."""

    splits: Sequence[Split]
    split_of_node: np.ndarray  # a position in `splits`, or NONE for a leaf
    leaf_values: np.ndarray  # (leaves, outputs)
    leaf_weights: Sequence[float]


def _symmetric(stored: SymmetricTree, n_outputs: int) -> Tree:
    """The last split gives the highest bit of a leaf's number, and so is the root's."""
    splits = (stored.splits or [])[::-1]
    require(len(splits) <= _MAX_SYMMETRIC_DEPTH, "a tree has too many 'splits'")
    n_leaves, depths = 2 ** len(splits), np.arange(len(splits))
    require(len(stored.leaf_values) == n_leaves * n_outputs, "'leaf_values' has the wrong length")
    weights = stored.leaf_weights or [1.0] * n_leaves
    require(len(weights) == n_leaves, "'leaf_weights' has the wrong length")
    split_of_node = np.append(np.repeat(depths, 2**depths), np.full(n_leaves, NONE))
    return Tree(splits, split_of_node, np.reshape(stored.leaf_values, (-1, n_outputs)), weights)


def _nested(root: dict[str, Any], n_outputs: int) -> Tree:
    splits, split_of_node, values, weights = list[Split](), [], [], []
    queue: list[Any] = [root]
    for stored in queue:
        node = convert(stored, Node)
        split_of_node.append(NONE if node.split is None else len(splits))
        if node.split is not None:
            splits.append(node.split)
            queue += node.left, node.right
            continue
        values.append(node.value if isinstance(node.value, list) else [node.value])
        is_whole = node.value is not None and len(values[-1]) == n_outputs
        require(is_whole, "a leaf's 'value' has the wrong length")
        weights.append(node.weight)
    return Tree(splits, np.array(split_of_node), np.array(values, np.float64), weights)


def read_trees(forest: Forest, n_outputs: int) -> list[Tree]:
    has_one_kind = (forest.oblivious_trees is None) != (forest.trees is None)
    require(has_one_kind, "it must have either 'oblivious_trees' or 'trees'")
    symmetric = [_symmetric(tree, n_outputs) for tree in forest.oblivious_trees or ()]
    return symmetric or [_nested(root, n_outputs) for root in forest.trees or ()]


def one_hot_test(split: OneHotSplit, features: FeaturesInfo) -> tuple[int, int]:
    """The split's column, and the hash of the category that goes right."""
    in_range = split.cat_feature_index < len(features.categorical_features)
    require(in_range, "a split's feature is out of range")
    feature = features.categorical_features[split.cat_feature_index]
    return feature.flat_feature_index, split.value % 2**32


def _node_weights(is_split: np.ndarray, leaf_weights: Sequence[float]) -> np.ndarray:
    weights = np.zeros(len(is_split))
    weights[~is_split] = leaf_weights
    sums = weights.tolist()
    for rank, node in reversed(list(enumerate(np.flatnonzero(is_split).tolist()))):
        sums[node] = sums[2 * rank + 1] + sums[2 * rank + 2]
    return np.array(sums)


def _with_gains(nodes: np.ndarray) -> np.ndarray:
    """CatBoost keeps none, so a split's gain is the weighted variance of its two sides' values."""
    is_split = nodes["left"] != NONE
    left, right = nodes[nodes["left"][is_split]], nodes[nodes["left"][is_split] + 1]
    weight = left["hessian"] * right["hessian"] / nodes["hessian"][is_split]
    nodes["gain"][is_split] = np.nan_to_num(weight * (left["value"] - right["value"]) ** 2)
    return nodes


def drafts_of(
    tree: Tree, features: FeaturesInfo, code_of: Mapping[tuple[int, int], int], scale: float
) -> list[Draft]:
    """One for each output. `code_of` has the category's code for each `one_hot_test`."""
    # A last entry, at NONE, serves the leaves.
    count = len(tree.splits) + 1
    columns, borders = np.zeros(count, np.int64), np.zeros(count, np.float32)
    missing_left, code_sets = np.ones(count, bool), {}
    for at, split in enumerate(tree.splits):
        if isinstance(split, FloatSplit):
            in_range = split.float_feature_index < len(features.float_features)
            require(in_range, "a split's feature is out of range")
            feature = features.float_features[split.float_feature_index]
            columns[at], borders[at] = feature.flat_feature_index, split.border
            missing_left[at] = not (feature.has_nans and feature.nan_value_treatment == "AsTrue")
        else:
            test = one_hot_test(split, features)
            columns[at] = test[0]
            code_sets[at] = CodeSet.of(np.array([code_of[test]]), goes_left=False)
    require(np.isfinite(borders).all(), "a split's 'border' is out of range")
    of_node, is_split = tree.split_of_node, tree.split_of_node != NONE
    fields = {
        "feature": columns[of_node],
        "threshold": inclusive(np.nextafter(borders, np.float32(np.inf)))[of_node],
        "missing_left": missing_left[of_node],
        "hessian": _node_weights(is_split, tree.leaf_weights),
    }
    sets = {node: code_sets[at] for node, at in enumerate(of_node.tolist()) if at in code_sets}
    by_output = np.zeros((tree.leaf_values.shape[1], len(of_node)))
    by_output[:, ~is_split] = tree.leaf_values.T * scale + 0.0
    n_columns = len(features.float_features) + len(features.categorical_features)
    return [
        Draft(_with_gains(laid_out(is_split, n_columns, value=values, **fields)), sets)
        for values in by_output
    ]
