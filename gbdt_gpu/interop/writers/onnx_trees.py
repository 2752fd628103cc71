"""An ensemble as the attributes of ONNX's TreeEnsemble operator."""

from typing import Any

import numpy as np

from gbdt_gpu.backends.records import MAX_SET_CATEGORIES, NONE
from gbdt_gpu.ensemble.trees import Ensemble, category_sets, joined

_AT_MOST, _MEMBER = 0, 6
# Some versions of onnxruntime take a root for a lone leaf if its children have the same number,
# though one is a leaf and the other a split. After so many unused leaves, they never have.
_SPARE_LEAVES = 2


def _members(ensemble: Ensemble, splits: np.ndarray, words: np.ndarray) -> np.ndarray:
    """For each split of categories, those that go the other way than missing values, then NaN."""
    counts = np.zeros(splits["feature"].max() + 1, np.int64)
    for feature, count in ensemble.encoding.category_counts(MAX_SET_CATEGORIES + 1).items():
        counts[feature : feature + 1] = count
    left = np.unpackbits(words.view(np.uint8), axis=1, bitorder="little") > 0
    in_set = left != splits["missing_left"][:, None]
    in_set &= np.arange(left.shape[1]) <= counts[splits["feature"], None]
    in_set[:, 0] = ~in_set[:, 1:].any(axis=1)  # no category is 0, and no set may be empty
    numbers = np.nonzero(np.column_stack([in_set, np.ones(len(in_set), bool)]))[1]
    return np.where(numbers == left.shape[1], np.nan, numbers)


def _with_a_split(tree: np.ndarray) -> np.ndarray:
    """A lone leaf is written twice below a split, since runtimes disagree on the shorter form."""
    if len(tree) > 1:
        return tree
    stump = tree.repeat(3)
    stump["left"][0], stump["feature"][0] = 1, 0
    return stump


def tree_attributes(ensemble: Ensemble, positions: np.ndarray) -> dict[str, Any]:
    """`positions` says where each feature is in the operator's input."""
    trees, count = list(map(_with_a_split, ensemble.trees)), len(ensemble.base_scores)
    nodes, sizes = joined(trees), np.array(list(map(len, trees)))
    roots, tree_of = np.cumsum(sizes) - sizes, np.arange(len(sizes)).repeat(sizes)
    is_leaf = nodes["left"] == NONE
    # Splits and leaves are numbered apart.
    numbers = np.where(is_leaf, _SPARE_LEAVES + np.cumsum(is_leaf), np.cumsum(~is_leaf)) - 1
    splits, left = nodes[~is_leaf], (roots[tree_of] + nodes["left"])[~is_leaf]
    by_set, words = category_sets(splits)
    modes = np.full(len(splits), _AT_MOST, np.uint8)
    modes[by_set] = _MEMBER
    # Missing values never go with a set's members: onnxruntime merges nested sets, and would lose
    # that of the inner one.
    mirrored = (modes == _MEMBER) & splits["missing_left"]
    if_true, if_false = left + mirrored, left + ~mirrored
    lists = {
        "tree_roots": numbers[roots],
        "nodes_featureids": positions[splits["feature"]],
        "nodes_missing_value_tracks_true": splits["missing_left"] & ~mirrored,
        "nodes_truenodeids": numbers[if_true],
        "nodes_trueleafs": is_leaf[if_true],
        "nodes_falsenodeids": numbers[if_false],
        "nodes_falseleafs": is_leaf[if_false],
        "leaf_targetids": np.pad(tree_of[is_leaf] % count, (_SPARE_LEAVES, 0)),
    }
    return {key: values.astype(np.int64).tolist() for key, values in lists.items()} | {
        "n_targets": count,
        "nodes_modes": modes,
        "nodes_splits": splits["threshold"],
        "membership_values": _members(ensemble, splits[by_set], words) if len(by_set) else None,
        "leaf_weights": np.pad(nodes["value"][is_leaf], (_SPARE_LEAVES, 0)),
    }
