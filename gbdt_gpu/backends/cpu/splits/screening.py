"""Quick tests of whether a feature in an ordinary histogram may beat the best split so far.

Few do, so such a test, without division, comes first, and only those that pass it are scanned.
"""

from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cpu.runtime.compiling import inline, jit, unsigned
from gbdt_gpu.backends.cpu.splits.scan import Member, present_sums, score_of
from gbdt_gpu.backends.records import MISSING_BIN

# The quick test aims at this share of the best score, which covers its rounding many times over.
_MARGIN = 1 - 2.0**-40
# Add a whole number below _EXACT in size to the bits of _BIAS, and the float rises by just that.
# So a vector loop can read sums as floats; it could cast them only with AVX-512.
_EXACT, _BIAS = 2.0**51, 1.5 * 2.0**52
_BIAS_BITS = int(np.float64(_BIAS).view(np.int64))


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
    """Whether a free feature's scores have the plain formula, as weights are unbounded."""
    side = member.side
    return bool(siblings["lower"][side] == -np.inf and siblings["upper"][side] == np.inf)


@inline
def target_for(member: Member, siblings: np.void, best: np.void, loses_ties: bool) -> Target:
    (gradient, hessian), l2 = member.total, siblings["reg_lambda"]
    left = best["left_gradient"], best["left_hessian"]
    if loses_ties:
        score = score_of(left[0], left[1], member.total, l2, siblings["reg_alpha"])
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
def with_enough_rows(counts: np.ndarray, missing_left: int, min_rows: int) -> tuple[int, int]:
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
    present_sums(histogram, np.int64(_BIAS_BITS), work[0], work[1])  # type: ignore[arg-type]
    sum_gradients, sum_hessians = float(target.gradient), float(target.hessian)
    for side in range(1 + (histogram[MISSING_BIN, 1] > 0)):
        low, high = 0, len(histogram)
        if len(counts):
            low, high = with_enough_rows(counts, side, min_rows)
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
