"""Upper bounds on the scores of a packed tile's splits, sixteen bins at a time in float32.

A bound is so tight that mostly one feature of a tile is left to be scanned by the exact rules. It
leaves out the L1 penalty, which can only lower a score.
"""

from typing import Any, NamedTuple

import numpy as np

from gbdt_gpu.backends.cpu.histograms.packed import sums_before
from gbdt_gpu.backends.cpu.runtime import lanes
from gbdt_gpu.backends.cpu.runtime.compiling import inline, internal
from gbdt_gpu.backends.cpu.runtime.lanes import WORDS
from gbdt_gpu.backends.cpu.splits.scan import Member
from gbdt_gpu.backends.cpu.splits.screening import can_test, with_enough_rows

# A score takes about ten roundings of 2**-24 each. This covers them.
MARGIN = 2.0**-19
# Up to here, no product of a score overflows or vanishes in float32.
_LARGEST_LAMBDA = 2.0**48
_LARGEST_SUM = 2**31 - 1


class PackedNode(NamedTuple):
    """A node's packed tile, with its sums and penalties in 32 bits."""

    running: np.ndarray
    gradient: np.int32
    hessian: np.int32
    min_hessian: np.int32
    reg_lambda: np.float32


@inline
def can_bound(member: Member, siblings: np.void) -> bool:
    return bool(can_test(member, siblings) and siblings["reg_lambda"] <= _LARGEST_LAMBDA)


@inline
def packed_node(running: np.ndarray, member: Member, siblings: np.void) -> PackedNode:
    gradient, hessian = np.int32(member.total[0]), np.int32(member.total[1])
    min_hessian = np.int32(min(max(siblings["min_hessian"], 1), _LARGEST_SUM))
    return PackedNode(running, gradient, hessian, min_hessian, np.float32(siblings["reg_lambda"]))


@inline
def _scores(node: PackedNode, bin_: int, stop: int, before: tuple[np.int32, np.int32]) -> Any:
    """For a vector of thresholds from `bin_` on; 0 from `stop` on, and where a side is too light.

    What goes left is the running sums, less those `before`. Both sides' sums are exact integers.
    """
    left_gradient = lanes.load(node.running[0], bin_) - before[0]
    left_hessian = lanes.load(node.running[1], bin_) - before[1]
    right_hessian, too_light = node.hessian - left_hessian, node.min_hessian - 1
    allowed = (left_hessian > too_light) & (right_hessian > too_light)
    allowed = allowed & (stop - bin_ > lanes.lane_numbers())
    left, right = lanes.as_floats(left_gradient), lanes.as_floats(node.gradient - left_gradient)
    left_mass = lanes.as_floats(left_hessian) + node.reg_lambda
    right_mass = lanes.as_floats(right_hessian) + node.reg_lambda
    score = (left * left * right_mass + right * right * left_mass) / (left_mass * right_mass)
    return lanes.select(allowed, score, 0.0)


@inline
def has_missing(node: PackedNode, first: int) -> bool:
    return bool(node.running[1, first] != sums_before(node.running, first)[1])


@internal
def best_score(node: PackedNode, first: int, stop: int, counts: np.ndarray, min_rows: int) -> float:
    """At least that of any threshold among a feature's bins. `counts` may be empty."""
    best = lanes.full(np.float32(0))
    for missing_left in range(1 + has_missing(node, first)):
        before, low, high = sums_before(node.running, first + 1 - missing_left), 0, stop - first
        if len(counts):
            low, high = with_enough_rows(counts, missing_left, min_rows)
        for bin_ in range(first + low, first + high, WORDS):
            scores = _scores(node, bin_, first + high, before)
            best = lanes.select(scores > best, scores, best)
    return float(lanes.largest(best)) * (1 + MARGIN)


@inline
def add_gains(
    node: PackedNode, span: tuple[int, int], missing_left: int, floor: float, gains: np.ndarray
) -> None:
    """To each bin of a feature, add at least what its score has above `floor`."""
    first, stop = span
    before, lowered = sums_before(node.running, first + 1 - missing_left), floor * (1 - 2 * MARGIN)
    for bin_ in range(first, stop, WORDS):
        gain = _scores(node, bin_, stop, before) - lowered
        lanes.store(gains, bin_, lanes.load(gains, bin_) + lanes.select(gain > 0.0, gain, 0.0))
