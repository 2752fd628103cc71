"""One feature's best split. The rules are in reference/split.py.

Few features beat the best split found so far. So a quick test, without division, comes first, and
only those that pass it are scored by the rules.
"""

from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cpu.runtime.compiling import inline, internal, jit, unsigned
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
)
from gbdt_gpu.formulas.gain import bounded_split_score, split_score

# Scratch space for one feature. Its rows hold the running gradients and hessians, the scores, the
# order of the categories, and two of running row counts.
WORK_SHAPE = 6, max(BIN_COUNT.values())
# The quick test aims at this share of the best score, which covers its rounding many times over.
_MARGIN = 1 - 2.0**-40
# Add a whole number below _EXACT in size to the bits of _BIAS, and the float rises by just that.
# So a vector loop can read sums as floats; it could cast them only with AVX-512.
_EXACT, _BIAS = 2.0**51, 1.5 * 2.0**52
_BIAS_BITS = int(np.float64(_BIAS).view(np.int64))


class Member(NamedTuple):
    """One member of a sibling pair. `counts`, `rules` and `tally` may be empty."""

    side: int
    total: tuple[int, int]
    histogram: np.ndarray
    counts: np.ndarray
    rules: np.ndarray
    tally: np.ndarray


class Target(NamedTuple):
    """What the quick test compares a split with: the node's sums and the score to reach."""

    gradient: int
    hessian: int
    min_hessian: int
    reg_lambda: float
    score: float
    # The sums on one side of a split that would tie with the best and lose. Sparse data has many.
    tie: tuple[int, int]


@inline
def can_test(member: Member, siblings: np.void) -> bool:
    """Whether the quick test applies: weights are unbounded, and only the best score matters."""
    free = siblings["lower"][member.side] == -np.inf and siblings["upper"][member.side] == np.inf
    return bool(free and len(member.tally) == 0)


@inline
def _split_score(g: int, h: int, total: tuple[int, int], l2: float, l1: float) -> float:
    return split_score(float(g), float(h), float(total[0] - g), float(total[1] - h), l2, l1)


@inline
def target_for(member: Member, siblings: np.void, best: np.void, loses_ties: bool) -> Target:
    (gradient, hessian), l2 = member.total, siblings["reg_lambda"]
    left = best["left_gradient"], best["left_hessian"]
    if loses_ties:
        score = _split_score(left[0], left[1], member.total, l2, siblings["reg_alpha"])
        loses_ties = score == best["score"]
    tie = left if loses_ties else (0, 0)
    return Target(gradient, hessian, siblings["min_hessian"], l2, best["score"] * _MARGIN, tie)


@inline
def _may_reach(target: Target, gradient: int, hessian: int) -> bool:
    """Whether a split with these sums on one side may reach the target. An overflow says yes."""
    side_gradient, other_gradient = float(gradient), float(target.gradient - gradient)
    divisor = hessian + target.reg_lambda
    other_divisor = (target.hessian - hessian) + target.reg_lambda
    numerator = side_gradient * side_gradient * other_divisor
    numerator += other_gradient * other_gradient * divisor
    bar = target.score * (divisor * other_divisor)
    below = (numerator < bar) & (bar < np.inf)
    return (min(hessian, target.hessian - hessian) >= target.min_hessian) & (not below)


@inline
def _may_beat(target: Target, gradient: int, hessian: int) -> bool:
    ties_left = (gradient == target.tie[0]) & (hessian == target.tie[1])
    other_gradient, other_hessian = target.gradient - gradient, target.hessian - hessian
    ties_right = (other_gradient == target.tie[0]) & (other_hessian == target.tie[1])
    return _may_reach(target, gradient, hessian) & (not ties_left) & (not ties_right)


@inline
def may_win(histogram: np.ndarray, first: int, stop: int, default: int, target: Target) -> bool:
    """The quick test for a few bins. It sums from both ends, and never reads the default bin."""
    missing = (histogram[first, 0], histogram[first, 1]) if default != MISSING_BIN else (0, 0)
    may_reach = missing[1] > 0 and _may_beat(target, missing[0], missing[1])
    for step in range(-1, 2, 2):
        bin_ = first + 1 if step > 0 else stop - 1
        end = stop if step > 0 and default == MISSING_BIN else first + default
        gradient = hessian = 0
        while bin_ != end:
            gradient += histogram[unsigned(bin_), 0]
            hessian += histogram[unsigned(bin_), 1]
            may_reach |= _may_beat(target, gradient, hessian)
            if missing[1] > 0:
                may_reach |= _may_beat(target, gradient + missing[0], hessian + missing[1])
            bin_ += step
    return may_reach


@inline
def _present_sums(
    histogram: np.ndarray, start: int, gradients: np.ndarray, hessians: np.ndarray
) -> None:
    """What each bin's threshold sends left of the present values, added to `start`."""
    gradients[0] = hessians[0] = gradient = hessian = start
    for bin_ in range(1, len(histogram)):
        gradient += histogram[unsigned(bin_), 0]
        hessian += histogram[unsigned(bin_), 1]
        gradients[unsigned(bin_)], hessians[unsigned(bin_)] = gradient, hessian


@inline
def _with_enough_rows(counts: np.ndarray, missing_left: int, min_rows: int) -> tuple[int, int]:
    """The range of thresholds that leave each side `min_rows` rows."""
    missing, low, high = counts[MISSING_BIN, 0], 0, len(counts) - 1
    left, right = missing_left * missing, (1 - missing_left) * missing
    while left < min_rows and low < high:
        low += 1
        left += counts[unsigned(low), 0]
    while right < min_rows and high >= low:
        right += counts[unsigned(high), 0]
        high -= 1
    return low, high + 1


@jit
def any_bin_may_win(
    histogram: np.ndarray, counts: np.ndarray, min_rows: int, target: Target, work: np.ndarray
) -> bool:
    """The quick test for many bins, in a loop that vectorises. Sums too large for it say yes."""
    l2, min_hessian, may_reach = target.reg_lambda, float(target.min_hessian), 0
    if max(abs(target.gradient), abs(histogram[MISSING_BIN, 0]), target.hessian, l2) >= _EXACT:
        return True
    _present_sums(histogram, np.int64(_BIAS_BITS), work[0], work[1])  # type: ignore[arg-type]
    sum_gradients, sum_hessians = float(target.gradient), float(target.hessian)
    for side in range(1 + (histogram[MISSING_BIN, 1] > 0)):
        low, high = 0, len(histogram)
        if len(counts):
            low, high = _with_enough_rows(counts, side, min_rows)
        gradients, hessians = work[0, low:high].view(np.float64), work[1, low:high].view(np.float64)
        gradient_zero = _BIAS - side * histogram[MISSING_BIN, 0]
        hessian_zero = _BIAS - side * histogram[MISSING_BIN, 1]
        for i in range(len(gradients)):
            gradient, hessian = gradients[i] - gradient_zero, hessians[i] - hessian_zero
            other_gradient, other_hessian = sum_gradients - gradient, sum_hessians - hessian
            divisor, other_divisor = hessian + l2, other_hessian + l2
            numerator = gradient * gradient * other_divisor
            numerator += other_gradient * other_gradient * divisor
            high_enough = numerator >= target.score * (divisor * other_divisor)
            allowed = (hessian >= min_hessian) & (other_hessian >= min_hessian)
            may_reach |= (high_enough & allowed) | (abs(gradients[i] - _BIAS) >= _EXACT)
    return may_reach != 0


@inline
def _score_bins(
    member: Member,
    siblings: np.void,
    rule: int,
    missing: tuple[int, int],
    work: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Score each bin's split, with the sums `missing` on the left. NONE if it is not allowed."""
    gradients, hessians = work[0], work[1]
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
            scores[bin_] = _split_score(g, h, total, l2, l1)
    is_symmetric, all_present = siblings["pinned"] != NONE or len(member.tally) > 0, hessians[last]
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
    member: Member,
    counts: np.ndarray,
    siblings: np.void,
    candidate: tuple[int, int, int, int],
    work: np.ndarray,
    best: np.void,
) -> None:
    """Replace `best` if a feature has a better split.

    `candidate` is the feature's number, its rule, and the start and stop of its bins. Summing,
    scoring and finding the best are loops of their own, so that the last two vectorise.
    """
    feature, rule, first, stop = candidate
    histogram, tally = member.histogram[first:stop], member.tally[first:stop]
    scores, order = work[2].view(np.float64)[: stop - first], work[3, :0]
    if rule == CATEGORY_SETS:
        order = work[3, : order_categories(histogram, siblings["smoothing"], scores, work[3])]
    for summed, work_row in ((histogram, 0), (counts, 4)):
        _present_sums(summed, np.int64(0), work[work_row], work[work_row + 1])  # type: ignore[arg-type]
        if rule >= ONE_CATEGORY and len(summed):
            sum_categories(summed, rule, order, work[work_row], work[work_row + 1])
    is_symmetric = siblings["pinned"] != NONE or len(tally) > 0
    for missing_left in range(1 + (is_symmetric or histogram[MISSING_BIN, 1] > 0)):
        missing = missing_left * histogram[MISSING_BIN, 0], missing_left * histogram[MISSING_BIN, 1]
        _score_bins(member, siblings, rule, missing, work, scores)
        _limit_rows(counts, work[4], missing_left, siblings["min_rows"], scores)
        if is_symmetric:
            _tally_and_pin(siblings, tally, missing_left, scores)
        bin_ = _first_best(scores, best["score"])
        if bin_ == NONE:
            continue
        if scores[bin_] > best["score"] or (feature, bin_) < (best["feature"], best["bin"]):
            best["score"], best["feature"], best["bin"] = scores[bin_], feature, bin_
            best["missing_left"] = missing_left
            best["left_gradient"] = work[0, bin_] + missing[0]
            best["left_hessian"] = work[1, bin_] + missing[1]
    if best["feature"] == feature:
        record_categories(histogram, rule, order, best)
