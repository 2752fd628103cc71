"""One of XGBoost's trees: arrays by node, in which pruned nodes stay behind unlinked."""

from typing import Any

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.ensemble.fields import field, require
from gbdt_gpu.interop.readers.drafts import CodeSet, Draft, laid_out, walk
from gbdt_gpu.interop.readers.xgboost_fields import integers, optional, singles, whole

# From here on, float32 merges whole numbers, and XGBoost takes none for a code.
_CODE_LIMIT = 2**24
# Where float32 would have its next value after the largest.
_BEYOND = 2.0**128


def inclusive(bounds: np.ndarray) -> np.ndarray:
    """For each float32 above -inf, the largest float64 that still rounds to something below it."""
    below = np.nextafter(bounds, np.float32(-np.inf))
    middle = np.clip(np.array([below, bounds], np.float64), -_BEYOND, _BEYOND).sum(axis=0) / 2
    return np.where(middle.astype(np.float32) < bounds, middle, np.nextafter(middle, -np.inf))


def _code_sets(document: Any) -> dict[int, CodeSet]:
    """By XGBoost's number for the node. The codes that it lists go right."""
    nodes, codes = integers(document, "categories_nodes"), integers(document, "categories")
    starts = integers(document, "categories_segments", len(nodes))
    sizes = integers(document, "categories_sizes", len(nodes))
    require(((codes >= 0) & (codes < _CODE_LIMIT)).all(), "a category's code is out of range")
    in_turn = ((sizes >= 0) & (sizes <= len(codes))).all() and sizes.sum() == len(codes)
    require(in_turn and (starts == sizes.cumsum() - sizes).all(), "'categories' is divided wrongly")
    own = zip(nodes.tolist(), starts, sizes, strict=True)
    return {
        node: CodeSet.of(np.unique(codes[start : start + size]), False) for node, start, size in own
    }


def _vector_leaves(document: Any, count: int, width: int, leaves: np.ndarray) -> np.ndarray:
    if "leaf_weights" not in document:
        return singles(document, "base_weights", count * width).reshape(count, width)[leaves]
    # Here a leaf's right link is its place among the leaves.
    places = integers(document, "right_children")[leaves]
    require(((places >= 0) & (places < len(leaves))).all(), "a leaf's place is out of range")
    return singles(document, "leaf_weights", len(leaves) * width).reshape(-1, width)[places]


def read_tree(document: Any, n_features: int, weight: float, zero_as_missing: bool) -> list[Draft]:
    """One draft; or one for each output, if the leaves hold vectors."""
    sizes = field(document, "tree_param", dict)
    count, width = whole(sizes, "num_nodes"), max(1, whole(sizes, "size_leaf_vector", 1))
    require(count, "a tree has no nodes")
    left, right = (integers(document, f"{side}_children", count) for side in ("left", "right"))
    conditions, by_set = singles(document, "split_conditions", count), np.zeros(count, bool)
    if optional(document, "split_type", []):
        kinds = integers(document, "split_type", count)
        require(((kinds == 0) | (kinds == 1)).all(), "a 'split_type' is unknown")
        by_set = kinds == 1
    # No value is below -inf, though one is at most -inf. So the sides change places.
    turned = (conditions == -np.inf) & ~by_set & (left != NONE)
    require((right[turned] != NONE).all(), "a tree's links do not form a tree")
    order = walk(np.where(turned, right, left), np.where(turned, left, right))
    is_split, missing_left = left[order] != NONE, integers(document, "default_left", count) != 0
    thresholds = np.where(by_set, 0, np.where(turned, np.inf, inclusive(conditions)))

    def figures(name: str) -> np.ndarray:  # which early trees of vectors lack
        absent = width > 1 and name not in document
        return np.zeros(len(order)) if absent else singles(document, name, count)[order] / width

    fields = {
        "feature": integers(document, "split_indices", count)[order],
        "threshold": thresholds[order],
        "missing_left": (missing_left ^ turned)[order],
        "gain": figures("loss_changes"),
        "hessian": figures("sum_hessian"),
    }
    stored, sets = _code_sets(document) if by_set.any() else {}, {}
    for at in np.flatnonzero(by_set[order] & is_split).tolist():
        require(order[at] in stored, "a split of categories has no set")
        own = stored[order[at]]
        sets[at] = own.with_zero(bool(missing_left[order[at]])) if zero_as_missing else own
    leaves = order[~is_split]
    found = (
        _vector_leaves(document, count, width, leaves) if width > 1 else conditions[leaves, None]
    )
    values = np.zeros((width, len(order)))
    values[:, ~is_split] = found.T.astype(np.float64) * weight + 0.0
    return [Draft(laid_out(is_split, n_features, value=own, **fields), sets) for own in values]
