"""A histogram's best split.

A candidate is a feature, the last bin that goes left, and a side for missing values. It needs
present values on both sides, except at the feature's last bin, where it sets missing values against
all present ones. The highest score wins; ties go to the lowest feature, then the lowest bin, then
to missing values going right.

A split that several nodes are to share (tallied, or pinned) may have any present bin.

Where bins are levels, a bin's candidate sends left that level alone, or it and all before it in the
order of G / (H + smoothing). In a split by sets, levels that the node lacks go with the missing
values, and those go to the heavier side if it lacks them too.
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
class Search:
    """One member of a SIBLING_PAIR, and what its search looks at."""

    layout: BinLayout
    sibling_pair: np.void
    member: int
    histogram: np.ndarray
    counts: np.ndarray | None  # rows per cell, where they matter
    rules: np.ndarray


def _level_sets(search: Search, place: int) -> np.ndarray:
    """[b, c] says whether present bin c goes left in the candidate of bin b."""
    cells = search.histogram[slice(*search.layout.offsets[place : place + 2])]
    used = (cells[:, 1] > 0) & (np.arange(len(cells)) != MISSING_BIN)
    if search.rules[place] == ONE_CATEGORY:
        return np.diag(np.arange(len(cells)) != MISSING_BIN)
    ratio = cells[:, 0] / (np.maximum(cells[:, 1], 1) + search.sibling_pair["smoothing"])
    rank = np.argsort(np.argsort(ratio, kind="stable"))
    return (rank <= rank[:, None]) & used & used[:, None]


def _left_sums(search: Search, cells: np.ndarray, first_cell: np.ndarray) -> np.ndarray:
    """What goes left for each bin: [cell, 0] without the missing values, and [cell, 1] with."""
    # The running sum may wrap around across features, which the subtraction undoes.
    running = np.cumsum(cells)
    present = running - running[first_cell]
    for place in np.flatnonzero(search.rules > BARRED):
        own = slice(*search.layout.offsets[place : place + 2])
        present[own] = _level_sets(search, int(place)) @ cells[own]
    return np.stack([present, present + cells[first_cell]], axis=1)


@np.errstate(all="ignore")
def _candidates(search: Search, shared: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Scores (NONE where not allowed), left gradients and left hessians, each shaped (cells, 2)."""
    layout, sibling_pair = search.layout, search.sibling_pair
    place = np.repeat(np.arange(layout.n_places), np.diff(layout.offsets))
    first_cell, last_cell = layout.offsets[place], layout.offsets[place + 1] - 1
    gradient, hessian = search.histogram[: layout.offsets[1]].sum(axis=0)
    left_gradient = _left_sums(search, search.histogram[:, 0], first_cell)
    left_hessian = _left_sums(search, search.histogram[:, 1], first_cell)
    sums = left_gradient, left_hessian, gradient - left_gradient, hessian - left_hessian
    terms = [each.astype(np.float64) for each in sums] + [
        sibling_pair["reg_lambda"],
        sibling_pair["reg_alpha"],
    ]
    score = split_score(*terms)

    rule = search.rules[place, None]
    lower, upper = sibling_pair["lower"][search.member], sibling_pair["upper"][search.member]
    bounded = (np.abs(rule) == RISING) | (lower > -np.inf) | (upper < np.inf)
    if bounded.any():
        terms += [lower, upper, np.where(rule < BARRED, rule, 0.0)]
        score = np.where(bounded, bounded_split_score(*terms), score)

    cell, present = np.arange(layout.n_cells), left_hessian[:, 0]
    divides = (present > 0) & (
        (present < present[last_cell]) | (cell == last_cell) | (rule[:, 0] > BARRED)
    )
    allowed = (cell > first_cell if shared else divides)[:, None] & (rule != BARRED)
    allowed = allowed & np.isfinite(score)
    allowed &= np.minimum(left_hessian, hessian - left_hessian) >= sibling_pair["min_hessian"]
    if sibling_pair["pinned"] != NONE:
        allowed &= 2 * (cell - first_cell)[:, None] + [0, 1] == sibling_pair["pinned"]
    if search.counts is not None:
        left_rows = _left_sums(search, search.counts, first_cell)
        n_rows = search.counts[: layout.offsets[1]].sum()
        allowed &= np.minimum(left_rows, n_rows - left_rows) >= sibling_pair["min_rows"]
    return np.where(allowed, score, NONE), left_gradient, left_hessian


def best_split(search: Search) -> tuple[Any, ...]:
    """The fields of a SPLIT."""
    offsets = search.layout.offsets
    score, left_gradient, left_hessian = _candidates(search, search.sibling_pair["pinned"] != NONE)
    sums = search.histogram[: offsets[1]].sum(axis=0)
    if score.max() == NONE:
        return NONE, *sums, 0, 0, NONE, 0, 0, 0
    tied = np.flatnonzero(score == score.max())
    numbers = search.layout.features[np.searchsorted(offsets, tied // 2, side="right") - 1]
    best = cell, missing_left = divmod(int(tied[numbers.argmin()]), 2)
    place = np.searchsorted(offsets, cell, side="right") - 1
    bin_, left = cell - offsets[place], np.zeros(32 * SET_WORDS, bool)
    if search.rules[place] > BARRED:
        hessians = search.histogram[offsets[place] : offsets[place + 1], 1]
        left[: len(hessians)] = _level_sets(search, int(place))[bin_]
        if search.rules[place] == CATEGORY_SETS:
            if hessians[MISSING_BIN] == 0:
                missing_left = int(2 * left_hessian[best] > sums[1])
            left[: len(hessians)][hessians == 0] = missing_left
        left[MISSING_BIN] = missing_left
    where = numbers.min(), bin_, missing_left, np.packbits(left, bitorder="little").view("<u4")
    return score[best], *sums, left_gradient[best], left_hessian[best], *where


def tally(search: Search) -> np.ndarray:
    gains = np.maximum(_candidates(search, shared=True)[0] - search.sibling_pair["floor"], 0)
    return (gains * search.sibling_pair["tally_scale"]).astype(np.int64)
