"""One of LightGBM's trees: arrays by split and by leaf, where the link ~k leads to leaf k."""

from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.ensemble.checks import require
from gbdt_gpu.interop.readers.drafts import CodeSet, Draft, laid_out, walk
from gbdt_gpu.interop.readers.lightgbm_text import Section

# In a decision_type, the lowest two bits; and the number in the next two.
_BY_SET, _DEFAULT_LEFT = 1, 2
_NONE_MISSING, _ZERO_MISSING, _NAN_MISSING = 0, 1, 2
# LightGBM reads any value of at most this size as 0.
_TINY = float(np.float32(1e-35))


class Zeros(NamedTuple):
    """What a tree's splits of numbers ask of `zero_as_missing`."""

    missing: bool
    ordinary: bool


def _code_sets(section: Section) -> list[CodeSet]:
    """The codes whose bits are set go left."""
    if not (count := section.integer("num_cat")):
        return []
    require(count > 0, "'num_cat' is negative")
    ends, words = section.integers("cat_boundaries", count + 1), section.integers("cat_threshold")
    rising = (ends[:-1] <= ends[1:]).all() and ends[0] == 0 and ends[-1] == len(words)
    require(rising, "'cat_boundaries' does not divide 'cat_threshold'")
    require(((words >= 0) & (words < 2**32)).all(), "'cat_threshold' is out of range")
    sets = np.split(words.astype("<u4"), ends[1:-1])
    bits = (np.unpackbits(part.view(np.uint8), bitorder="little") for part in sets)
    return [CodeSet.of(np.flatnonzero(flags), goes_left=True) for flags in bits]


def _links(section: Section, name: str, n_splits: int) -> np.ndarray:
    """With the leaves numbered after the splits."""
    links = section.integers(name, n_splits)
    require(((links >= ~n_splits) & (links < n_splits)).all(), f"{name!r} is out of range")
    return np.append(np.where(links < 0, n_splits + ~links, links), np.full(n_splits + 1, NONE))


def _lone_leaf(value: np.ndarray) -> Draft:
    """Versions differ in which of its other arrays they leave empty."""
    fields = {"feature": np.zeros(1), "threshold": np.zeros(1), "value": value}
    return Draft(laid_out(np.zeros(1, bool), 0, **fields), {})


def read_tree(section: Section, n_features: int, factor: float) -> tuple[Draft, Zeros]:
    is_linear = "is_linear" in section and section.integer("is_linear")
    require(not is_linear, "it has linear trees, which have no equal here (linear_tree)")
    n_splits = section.integer("num_leaves") - 1
    require(n_splits >= 0, "a tree has no leaves")
    values = section.floats("leaf_value", n_splits + 1) * factor + 0.0
    if not n_splits:
        return _lone_leaf(values), Zeros(False, False)
    order = walk(*(_links(section, f"{side}_child", n_splits) for side in ("left", "right")))
    require(len(order) == 2 * n_splits + 1, "a tree's links do not form a tree")

    def in_order(splits: np.ndarray, leaves: np.ndarray | None = None) -> np.ndarray:
        leaves = np.zeros(n_splits + 1, splits.dtype) if leaves is None else leaves
        return np.append(splits, leaves)[order]

    kinds = section.integers("decision_type", n_splits)
    stored = section.floats("threshold", n_splits)
    require(((kinds >= 0) & (kinds >> 2 <= _NAN_MISSING)).all(), "a 'decision_type' is unknown")
    by_set, rule = kinds & _BY_SET > 0, kinds >> 2
    thresholds = np.where(stored < 0, np.nextafter(-_TINY, -1), _TINY)
    thresholds = np.where((stored >= -_TINY) & (stored < _TINY), thresholds, stored)
    # Where nothing was missing in training, NaN counts as 0. No set has NaN.
    missing_left = np.where(rule == _NONE_MISSING, stored >= 0, kinds & _DEFAULT_LEFT > 0) & ~by_set
    # What is missing in the splits that send missing values the other way than zero.
    apart = rule[(missing_left != (stored >= 0)) & ~by_set]
    leaf_rows = section.integers("leaf_count", len(values))
    fields = {
        "feature": in_order(section.integers("split_feature", n_splits)),
        "threshold": in_order(thresholds),
        "missing_left": in_order(missing_left),
        "gain": in_order(section.floats("split_gain", n_splits)),
        "value": in_order(np.zeros(n_splits), values),
        "rows": in_order(section.integers("internal_count", n_splits), leaf_rows),
    }
    if "leaf_weight" in section:  # from 2.3 on
        leaf_hessians = section.floats("leaf_weight", len(values))
        fields["hessian"] = in_order(section.floats("internal_weight", n_splits), leaf_hessians)
    # A split of categories has its set's number for a threshold.
    pool, numbers = _code_sets(section), in_order(stored)
    require(np.isin(stored[by_set], range(len(pool))).all(), "a split of categories has no set")
    sets = {at: pool[int(numbers[at])] for at in np.flatnonzero(in_order(by_set)).tolist()}
    draft = Draft(laid_out(order < n_splits, n_features, **fields), sets)
    return draft, Zeros(_ZERO_MISSING in apart, _NAN_MISSING in apart)
