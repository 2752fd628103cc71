"""A histogram's best split.

A candidate is a feature, the last bin that goes left, and a side for missing values. It needs
present values on both sides, except at the feature's last bin, where it sets missing values against
all present ones. The highest score wins; ties go to the lowest feature, then the lowest bin, then
to missing values going right.

A split that several nodes are to share (tallied, or pinned) may have any present bin.

A node without missing values sends those of later rows to its heavier side, since either extreme
would be a poor guess. A pinned split keeps its side, which growth/tallies.py has chosen for all.

Where bins are categories, a bin's candidate sends left that category alone, or it and all before it
in the order of G / (H + smoothing). In a split by sets, categories that the node lacks go with the
missing values, and those go to the heavier side if it lacks them too.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.records import (
    BARRED,
    CATEGORY_SETS,
    MISSING_BIN,
    NONE,
    ONE_CATEGORY,
    RISING,
    SET_WORDS,
)
from gbdt_gpu.formulas.gain import bounded_split_score, split_score


@dataclass(frozen=True)
class NodeSearch:
    """One member of a SIBLING_PAIR, and what its search looks at."""

    layout: BinLayout
    pair: np.void
    member: int
    histogram: np.ndarray
    counts: np.ndarray | None  # rows per bin, where they matter
    rules: np.ndarray


def _category_sets(search: NodeSearch, place: int) -> np.ndarray:
    """[b, c] says whether present bin c goes left in the candidate of bin b."""
    gradients, hessians = search.histogram[search.layout.bin_range(place)].T
    is_present = np.arange(len(hessians)) != MISSING_BIN
    if search.rules[place] == ONE_CATEGORY:
        return np.diag(is_present)
    used = is_present & (hessians > 0)
    ratio = gradients / (np.maximum(hessians, 1) + search.pair["smoothing"])
    rank = np.argsort(np.argsort(ratio, kind="stable"))
    return (rank <= rank[:, None]) & used & used[:, None]


def _left_sums(search: NodeSearch, sums: np.ndarray, first_bin: np.ndarray) -> np.ndarray:
    """What goes left for each bin: [bin, 0] without the missing values, and [bin, 1] with."""
    # The running sum may wrap around across features, which the subtraction undoes.
    running = np.cumsum(sums)
    present = running - running[first_bin]
    for place in np.flatnonzero(search.rules >= ONE_CATEGORY).tolist():
        bins = search.layout.bin_range(place)
        present[bins] = _category_sets(search, place) @ sums[bins]
    return np.stack([present, present + sums[first_bin]], axis=1)


@np.errstate(all="ignore")
def _candidates(search: NodeSearch, shared: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Scores (NONE where not allowed), left gradients and left hessians, each shaped (bins, 2)."""
    layout, pair = search.layout, search.pair
    place = np.repeat(np.arange(layout.n_places), layout.sizes)
    first_bin, last_bin = layout.offsets[place], layout.offsets[place + 1] - 1
    gradient, hessian = search.histogram[layout.bin_range(0)].sum(axis=0)
    left_gradient = _left_sums(search, search.histogram[:, 0], first_bin)
    left_hessian = _left_sums(search, search.histogram[:, 1], first_bin)
    sums = left_gradient, left_hessian, gradient - left_gradient, hessian - left_hessian
    left_g, left_h, right_g, right_h = np.array(sums, np.float64)
    l2, l1 = pair["reg_lambda"], pair["reg_alpha"]
    score = split_score(left_g, left_h, right_g, right_h, l2, l1)

    rule = search.rules[place, None]
    lower, upper = pair["lower"][search.member], pair["upper"][search.member]
    bounded = (np.abs(rule) == RISING) | (lower > -np.inf) | (upper < np.inf)
    if bounded.any():
        direction = np.where(rule < BARRED, rule, 0.0)
        bounded_score = bounded_split_score(
            left_g, left_h, right_g, right_h, l2, l1, lower, upper, direction
        )
        score = np.where(bounded, bounded_score, score)

    bins, present = np.arange(layout.n_bins), left_hessian[:, 0]
    divides = (present > 0) & (
        (present < present[last_bin]) | (bins == last_bin) | (rule[:, 0] >= ONE_CATEGORY)
    )
    allowed = (bins > first_bin if shared else divides)[:, None] & (rule != BARRED)
    allowed = allowed & np.isfinite(score)
    allowed &= np.minimum(left_hessian, hessian - left_hessian) >= pair["min_hessian"]
    if pair["pinned"] != NONE:
        allowed[bins - first_bin != pair["pinned"]] = False
        allowed[:, 1 - pair["pinned_missing_left"]] = False
    if search.counts is not None:
        left_rows = _left_sums(search, search.counts, first_bin)
        n_rows = search.counts[layout.bin_range(0)].sum()
        allowed &= np.minimum(left_rows, n_rows - left_rows) >= pair["min_rows"]
    return np.where(allowed, score, NONE), left_gradient, left_hessian


def best_split(search: NodeSearch) -> tuple[Any, ...]:
    """The fields of a SPLIT."""
    layout = search.layout
    score, left_gradient, left_hessian = _candidates(search, search.pair["pinned"] != NONE)
    gradient, hessian = search.histogram[layout.bin_range(0)].sum(axis=0)
    if score.max() == NONE:
        return NONE, gradient, hessian, 0, 0, NONE, 0, 0, 0
    tied_bins, tied_sides = np.nonzero(score == score.max())
    places = np.searchsorted(layout.offsets, tied_bins, side="right") - 1
    winner = layout.features[places].argmin()
    place, missing_left = places[winner], tied_sides[winner]
    best = tied_bins[winner], missing_left
    bin_ = tied_bins[winner] - layout.offsets[place]
    left = np.zeros(32 * SET_WORDS, bool)
    hessians = search.histogram[layout.bin_range(place), 1]
    is_free = search.pair["pinned"] == NONE and search.rules[place] != ONE_CATEGORY
    if hessians[MISSING_BIN] == 0 and (is_free or search.rules[place] == CATEGORY_SETS):
        missing_left = 2 * left_hessian[best] > hessian
    if search.rules[place] >= ONE_CATEGORY:
        left[: len(hessians)] = _category_sets(search, place)[bin_]
        if search.rules[place] == CATEGORY_SETS:
            left[: len(hessians)][hessians == 0] = missing_left
        left[MISSING_BIN] = missing_left
    sums = gradient, hessian, left_gradient[best], left_hessian[best]
    categories = np.packbits(left, bitorder="little").view("<u4")
    return score[best], *sums, layout.features[place], bin_, missing_left, categories


def tally(search: NodeSearch) -> np.ndarray:
    gains = np.maximum(_candidates(search, shared=True)[0] - search.pair["floor"], 0)
    return (gains * search.pair["tally_scale"]).astype(np.int64)
