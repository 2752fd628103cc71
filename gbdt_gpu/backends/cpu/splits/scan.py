"""One feature's best split. The rules are in reference/split.py."""

from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cpu.runtime.compiling import inline, internal, unsigned
from gbdt_gpu.backends.cpu.splits.categories import (
    order_categories,
    record_categories,
    sum_categories,
)
from gbdt_gpu.backends.records import (
    BARRED,
    BIN_COUNT,
    CATEGORY_SETS,
    FREE,
    MISSING_BIN,
    NONE,
    ONE_CATEGORY,
    SET_WORDS,
)
from gbdt_gpu.formulas.gain import bounded_split_score, split_score

# Scratch space for one feature. Its rows hold the running gradients and hessians, the scores, the
# order of the categories, and two of running row counts.
WORK_SHAPE = 6, max(BIN_COUNT.values())


class Member(NamedTuple):
    """One member of a sibling pair: its side of the pair, and its sums."""

    side: int
    total: tuple[int, int]


class Feature(NamedTuple):
    """One feature of a member. `counts` may be empty; so is `tally`, unless gains are added."""

    number: int
    rule: int
    histogram: np.ndarray
    counts: np.ndarray
    tally: np.ndarray


@inline
def no_split(total: tuple[int, int], best: np.void) -> None:
    """Reset a SPLIT."""
    best["score"] = best["feature"] = NONE
    best["gradient"], best["hessian"] = total
    best["left_gradient"] = best["left_hessian"] = best["bin"] = best["missing_left"] = 0
    for word in range(SET_WORDS):
        best["categories"][word] = 0


@inline
def score_of(g: int, h: int, total: tuple[int, int], l2: float, l1: float) -> float:
    return split_score(float(g), float(h), float(total[0] - g), float(total[1] - h), l2, l1)


@inline
def present_sums(
    histogram: np.ndarray, start: int, gradients: np.ndarray, hessians: np.ndarray
) -> None:
    """What each bin's threshold sends left of the present values, added to `start`."""
    gradients[0] = hessians[0] = gradient = hessian = start
    for bin_ in range(1, len(histogram)):
        gradient += histogram[unsigned(bin_), 0]
        hessian += histogram[unsigned(bin_), 1]
        gradients[unsigned(bin_)], hessians[unsigned(bin_)] = gradient, hessian


@inline
def _score_bins(
    member: Member,
    siblings: np.void,
    feature: Feature,
    missing: tuple[int, int],
    work: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Score each bin's split, with the sums `missing` on the left. NONE if it is not allowed."""
    gradients, hessians, rule = work[0], work[1], feature.rule
    total, last = member.total, len(scores) - 1
    l2, l1, min_hessian = siblings["reg_lambda"], siblings["reg_alpha"], siblings["min_hessian"]
    lower, upper = siblings["lower"][member.side], siblings["upper"][member.side]
    direction = float(rule if rule < BARRED else FREE)
    # Two loops, since each vectorises only without the choice between the formulas inside it.
    if direction != FREE or lower > -np.inf or upper < np.inf:
        for bin_ in range(len(scores)):
            g, h = gradients[bin_] + missing[0], hessians[bin_] + missing[1]
            right_g, right_h = float(total[0] - g), float(total[1] - h)
            scores[bin_] = bounded_split_score(
                float(g), float(h), right_g, right_h, l2, l1, lower, upper, direction
            )
    else:
        for bin_ in range(len(scores)):
            g, h = gradients[bin_] + missing[0], hessians[bin_] + missing[1]
            scores[bin_] = score_of(g, h, total, l2, l1)
    is_symmetric, all_present = siblings["pinned"] != NONE or len(feature.tally) > 0, hessians[last]
    for bin_ in range(len(scores)):
        present, score = hessians[bin_], scores[bin_]
        divides = (present > 0) & (
            (present < all_present) | (bin_ == last) | (rule >= ONE_CATEGORY)
        )
        lighter = min(present + missing[1], total[1] - present - missing[1])
        allowed = (is_symmetric | divides) & (lighter >= min_hessian) & (score < np.inf)
        scores[bin_] = score if allowed else NONE
    scores[MISSING_BIN] = NONE


@inline
def _limit_rows(
    counts: np.ndarray, left_rows: np.ndarray, missing_left: int, min_rows: int, scores: np.ndarray
) -> None:
    """Strike out the splits that leave a side fewer than `min_rows` rows."""
    n_rows = 0
    for bin_ in range(len(counts)):
        n_rows += counts[bin_, 0]
    for bin_ in range(len(counts)):
        left = left_rows[bin_] + missing_left * counts[MISSING_BIN, 0]
        if min(left, n_rows - left) < min_rows:
            scores[bin_] = NONE


@inline
def _tally_and_pin(
    siblings: np.void, tally: np.ndarray, missing_left: int, scores: np.ndarray
) -> None:
    """For symmetric trees: add the gains to a tally, and strike out all but a pinned split."""
    for bin_ in range(len(scores)):
        if len(tally) and scores[bin_] > siblings["floor"]:
            gain = (scores[bin_] - siblings["floor"]) * siblings["tally_scale"]
            tally[bin_, missing_left] += np.int64(gain)
        if bin_ != siblings["pinned"] or missing_left != siblings["pinned_missing_left"]:
            scores[bin_] = NONE


@inline
def _first_best(scores: np.ndarray, at_least: float) -> int:
    """The lowest bin of the highest score; NONE if that is below `at_least`."""
    # As integers, scores keep their order, and the search for the largest vectorises.
    ranks = scores.view(np.int64)
    top = ranks[0]
    for bin_ in range(len(ranks)):
        top = max(top, ranks[bin_])
    if np.int64(top).view(np.float64) < max(at_least, 0.0):
        return NONE
    bin_ = 0
    while ranks[bin_] != top:
        bin_ += 1
    return bin_


@internal
def scan_feature(
    member: Member, feature: Feature, siblings: np.void, work: np.ndarray, best: np.void
) -> None:
    """Replace `best` if a feature has a better split.

    Summing, scoring and finding the best are loops of their own, so that the last two vectorise.
    """
    number, rule, histogram, counts, tally = feature
    scores, order = work[2].view(np.float64)[: len(histogram)], work[3, :0]
    if rule == CATEGORY_SETS:
        order = work[3, : order_categories(histogram, siblings["smoothing"], scores, work[3])]
    for summed, work_row in ((histogram, 0), (counts, 4)):
        present_sums(summed, np.int64(0), work[work_row], work[work_row + 1])  # type: ignore[arg-type]
        if rule >= ONE_CATEGORY and len(summed):
            sum_categories(summed, rule, order, work[work_row], work[work_row + 1])
    is_symmetric = siblings["pinned"] != NONE or len(tally) > 0
    for missing_left in range(1 + (is_symmetric or histogram[MISSING_BIN, 1] > 0)):
        missing = missing_left * histogram[MISSING_BIN, 0], missing_left * histogram[MISSING_BIN, 1]
        _score_bins(member, siblings, feature, missing, work, scores)
        _limit_rows(counts, work[4], missing_left, siblings["min_rows"], scores)
        if is_symmetric:
            _tally_and_pin(siblings, tally, missing_left, scores)
        bin_ = _first_best(scores, best["score"])
        if bin_ == NONE:
            continue
        if scores[bin_] > best["score"] or (number, bin_) < (best["feature"], best["bin"]):
            best["score"], best["feature"], best["bin"] = scores[bin_], number, bin_
            best["missing_left"] = missing_left
            best["left_gradient"] = work[0, bin_] + missing[0]
            best["left_hessian"] = work[1, bin_] + missing[1]
    if best["feature"] == number:
        if rule < ONE_CATEGORY and histogram[MISSING_BIN, 1] == 0 and not is_symmetric:
            best["missing_left"] = 2 * best["left_hessian"] > best["hessian"]
        record_categories(histogram, rule, order, best)
