"""One feature's best split. The rules are in reference/split.py.

Few features beat the best split found so far. So a quick test, without division, comes first, and
only those that pass it are scored by the rules.
"""

from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cpu.runtime.compiling import inline, internal, jit, unsigned
from gbdt_gpu.backends.cpu.splits.categories import order_levels, record_levels, sum_levels
from gbdt_gpu.backends.records import BARRED, BIN_COUNT, CATEGORY_SETS, FREE, MISSING_BIN, NONE
from gbdt_gpu.formulas.gain import bounded_split_score, split_score

WORK_SHAPE = 6, max(BIN_COUNT.values())
# The quick test's bar is this share of the best score, which covers its rounding many times over.
_MARGIN = 1 - 2.0**-40
# Add a whole number below _EXACT in size to the bits of _BIAS, and the float rises by just that.
# So a vector loop can read sums as floats; it could cast them only with AVX-512.
_EXACT, _BIAS = 2.0**51, 1.5 * 2.0**52
_BIAS_BITS = int(np.float64(_BIAS).view(np.int64))


class Member(NamedTuple):
    """One member of a sibling_pair. `counts`, `rules` and `tally` may be empty."""

    side: int
    total: tuple[int, int]
    cells: np.ndarray
    counts: np.ndarray
    rules: np.ndarray
    tally: np.ndarray


class Bar(NamedTuple):
    """What the quick test needs."""

    gradient: int
    hessian: int
    min_hessian: int
    reg_lambda: float
    score: float
    # The sums on one side of a split that would tie with the best and lose. Sparse data has many.
    tie: tuple[int, int]


@inline
def can_test(member: Member, sibling_pair: np.void) -> bool:
    """Whether scores are at most the plain formula's, and only the best one matters."""
    free = (
        sibling_pair["lower"][member.side] == -np.inf
        and sibling_pair["upper"][member.side] == np.inf
    )
    return bool(free and len(member.tally) == 0)


@inline
def bar_for(member: Member, sibling_pair: np.void, best: np.void, loses_ties: bool) -> Bar:
    (gradient, hessian), l2 = member.total, sibling_pair["reg_lambda"]
    left = best["left_gradient"], best["left_hessian"]
    if loses_ties:
        sums = float(left[0]), float(left[1]), float(gradient - left[0]), float(hessian - left[1])
        loses_ties = split_score(*sums, l2, sibling_pair["reg_alpha"]) == best["score"]
    tie = left if loses_ties else (0, 0)
    return Bar(gradient, hessian, sibling_pair["min_hessian"], l2, best["score"] * _MARGIN, tie)


@inline
def _clears(bar: Bar, gradient: int, hessian: int) -> bool:
    """Whether a split with these sums on one side may reach the bar. An overflow says yes."""
    own, other = float(gradient), float(bar.gradient - gradient)
    mass, other_mass = hessian + bar.reg_lambda, (bar.hessian - hessian) + bar.reg_lambda
    below = own * own * other_mass + other * other * mass < bar.score * (mass * other_mass)
    below &= bar.score * (mass * other_mass) < np.inf
    return (min(hessian, bar.hessian - hessian) >= bar.min_hessian) & (not below)


@inline
def _beats(bar: Bar, gradient: int, hessian: int) -> bool:
    own = (gradient == bar.tie[0]) & (hessian == bar.tie[1])
    other = (bar.gradient - gradient == bar.tie[0]) & (bar.hessian - hessian == bar.tie[1])
    return _clears(bar, gradient, hessian) & (not own) & (not other)


@inline
def may_win(cells: np.ndarray, first: int, stop: int, default: int, bar: Bar) -> bool:
    """The quick test for a few bins. It sums from both ends, and never reads the default's cell."""
    missing = (cells[first, 0], cells[first, 1]) if default != MISSING_BIN else (0, 0)
    found = missing[1] > 0 and _beats(bar, missing[0], missing[1])
    for step in range(-1, 2, 2):
        cell = first + 1 if step > 0 else stop - 1
        end = stop if step > 0 and default == MISSING_BIN else first + default
        gradient = hessian = 0
        while cell != end:
            gradient += cells[unsigned(cell), 0]
            hessian += cells[unsigned(cell), 1]
            found |= _beats(bar, gradient, hessian)
            if missing[1] > 0:
                found |= _beats(bar, gradient + missing[0], hessian + missing[1])
            cell += step
    return found


@inline
def _present_sums(
    cells: np.ndarray, start: int, gradients: np.ndarray, hessians: np.ndarray
) -> None:
    """What each bin's threshold sends left of the present values, added to `start`."""
    gradients[0] = hessians[0] = gradient = hessian = start
    for bin_ in range(1, len(cells)):
        gradient += cells[unsigned(bin_), 0]
        hessian += cells[unsigned(bin_), 1]
        gradients[unsigned(bin_)], hessians[unsigned(bin_)] = gradient, hessian


@inline
def _with_enough_rows(counts: np.ndarray, missing_left: int, least: int) -> tuple[int, int]:
    """The range of thresholds that leave each side `least` rows."""
    missing, low, high = counts[MISSING_BIN, 0], 0, len(counts) - 1
    left, right = missing_left * missing, (1 - missing_left) * missing
    while left < least and low < high:
        low += 1
        left += counts[unsigned(low), 0]
    while right < least and high >= low:
        right += counts[unsigned(high), 0]
        high -= 1
    return low, high + 1


@jit
def any_bin_may_win(
    cells: np.ndarray, counts: np.ndarray, least_rows: int, bar: Bar, work: np.ndarray
) -> bool:
    """The quick test for many bins, in a loop that vectorises. Sums too large for it say yes."""
    l2, least, found = bar.reg_lambda, float(bar.min_hessian), 0
    if max(abs(bar.gradient), abs(cells[MISSING_BIN, 0]), bar.hessian, l2) >= _EXACT:
        return True
    _present_sums(cells, np.int64(_BIAS_BITS), work[0], work[1])  # type: ignore[arg-type]
    all_gradient, all_hessian = float(bar.gradient), float(bar.hessian)
    for side in range(1 + (cells[MISSING_BIN, 1] > 0)):
        low, high = _with_enough_rows(counts, side, least_rows) if len(counts) else (0, len(cells))
        gradients, hessians = work[0, low:high].view(np.float64), work[1, low:high].view(np.float64)
        gradient_zero = _BIAS - side * cells[MISSING_BIN, 0]
        hessian_zero = _BIAS - side * cells[MISSING_BIN, 1]
        for i in range(len(gradients)):
            own, hessian = gradients[i] - gradient_zero, hessians[i] - hessian_zero
            other, other_hessian = all_gradient - own, all_hessian - hessian
            mass, other_mass = hessian + l2, other_hessian + l2
            high_enough = own * own * other_mass + other * other * mass >= bar.score * (
                mass * other_mass
            )
            allowed = (hessian >= least) & (other_hessian >= least)
            found |= (high_enough & allowed) | (abs(gradients[i] - _BIAS) >= _EXACT)
    return found != 0


@inline
def _score_bins(
    member: Member,
    sibling_pair: np.void,
    rule: int,
    extra: tuple[int, int],
    work: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Score each bin, with `extra` on the left beside the running sums of present values."""
    gradients, hessians, total, last = work[0], work[1], member.total, len(scores) - 1
    l2, l1, least = (
        sibling_pair["reg_lambda"],
        sibling_pair["reg_alpha"],
        sibling_pair["min_hessian"],
    )
    lower, upper = sibling_pair["lower"][member.side], sibling_pair["upper"][member.side]
    direction = float(rule if rule < BARRED else FREE)
    # Two loops, since each vectorises only without the choice between the formulas inside it.
    if direction != FREE or lower > -np.inf or upper < np.inf:
        for bin_ in range(len(scores)):
            g, h = gradients[bin_] + extra[0], hessians[bin_] + extra[1]
            sums = float(g), float(h), float(total[0] - g), float(total[1] - h)
            scores[bin_] = bounded_split_score(*sums, l2, l1, lower, upper, direction)
    else:
        for bin_ in range(len(scores)):
            g, h = gradients[bin_] + extra[0], hessians[bin_] + extra[1]
            sums = float(g), float(h), float(total[0] - g), float(total[1] - h)
            scores[bin_] = split_score(*sums, l2, l1)
    shared, all_present = sibling_pair["pinned"] != NONE or len(member.tally) > 0, hessians[last]
    for bin_ in range(len(scores)):
        own, score = hessians[bin_], scores[bin_]
        allowed = shared | ((own > 0) & ((own < all_present) | (bin_ == last) | (rule > BARRED)))
        allowed &= (min(own + extra[1], total[1] - own - extra[1]) >= least) & (score < np.inf)
        scores[bin_] = score if allowed else NONE
    scores[MISSING_BIN] = NONE


@inline
def _limit_rows(
    counts: np.ndarray, left_rows: np.ndarray, missing_left: int, least: int, scores: np.ndarray
) -> None:
    n_rows = 0
    for bin_ in range(len(counts)):
        n_rows += counts[bin_, 0]
    for bin_ in range(len(counts)):
        left = left_rows[bin_] + missing_left * counts[MISSING_BIN, 0]
        if min(left, n_rows - left) < least:
            scores[bin_] = NONE


@inline
def _share(sibling_pair: np.void, tally: np.ndarray, missing_left: int, scores: np.ndarray) -> None:
    """Add the gains to a tally, and leave only a pinned candidate."""
    for bin_ in range(len(scores)):
        if len(tally) and scores[bin_] > sibling_pair["floor"]:
            gain = (scores[bin_] - sibling_pair["floor"]) * sibling_pair["tally_scale"]
            tally[bin_, missing_left] += np.int64(gain)
        if 2 * bin_ + missing_left != sibling_pair["pinned"]:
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
    sibling_pair: np.void,
    place: tuple[int, int, int, int],
    work: np.ndarray,
    best: np.void,
) -> None:
    """Improve `best` by the feature whose number, rule, first cell and end are `place`."""
    feature, rule, first, stop = place
    cells, tally = member.cells[first:stop], member.tally[first:stop]
    scores, order = work[2].view(np.float64)[: stop - first], work[3, :0]
    if rule == CATEGORY_SETS:
        order = work[3, : order_levels(cells, sibling_pair["smoothing"], scores, work[3])]
    for summed, line in ((cells, 0), (counts, 4)):
        _present_sums(summed, np.int64(0), work[line], work[line + 1])  # type: ignore[arg-type]
        if rule > BARRED and len(summed):
            sum_levels(summed, rule, order, work[line], work[line + 1])
    shared = sibling_pair["pinned"] != NONE or len(tally) > 0
    for missing_left in range(1 + (shared or cells[MISSING_BIN, 1] > 0)):
        extra = missing_left * cells[MISSING_BIN, 0], missing_left * cells[MISSING_BIN, 1]
        _score_bins(member, sibling_pair, rule, extra, work, scores)
        _limit_rows(counts, work[4], missing_left, sibling_pair["min_rows"], scores)
        if shared:
            _share(sibling_pair, tally, missing_left, scores)
        bin_ = _first_best(scores, best["score"])
        if bin_ == NONE:
            continue
        if scores[bin_] > best["score"] or (feature, bin_) < (best["feature"], best["bin"]):
            best["score"], best["feature"], best["bin"] = scores[bin_], feature, bin_
            best["missing_left"] = missing_left
            best["left_gradient"] = work[0, bin_] + extra[0]
            best["left_hessian"] = work[1, bin_] + extra[1]
    if best["feature"] == feature:
        record_levels(cells, rule, order, best)
