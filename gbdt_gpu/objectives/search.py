"""Line searches on the true loss, for many groups of rows at once.

The losses are convex, so a search looks for the step at which the slope is zero. Slopes are exact
sums, and the rest is a few exactly rounded operations, so every backend finds the same step.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.vectors import Array, lines
from gbdt_gpu.data.targets.rows import Rows
from gbdt_gpu.formulas.arithmetic import moved, slopes_along

_TOLERANCE = 1e-10
_MOST_TRIALS = 100
# From this trial on, every second one halves its bracket, in case the secants are creeping.
_PATIENCE = 12

# From a step for each group, the slope of each one's loss.
Slope = Callable[[np.ndarray], np.ndarray]


class Line(NamedTuple):
    """Scores move by their group's step times their direction, or times 1 without one.

    The arrays have a line for each output. `reach` is each group's longest step.
    """

    scores: Array
    direction: Array | None
    groups: Array
    reach: np.ndarray
    n_outputs: int
    # Half of this times a step's square is added to the loss.
    penalty: float = 0.0


class LeafSums(NamedTuple):
    """For each of some leaves: its sums of weighted derivatives, and its output's base score."""

    gradient: np.ndarray
    hessian: np.ndarray
    base_score: np.ndarray


@np.errstate(all="ignore")
def find_zeros(
    slope: Slope,
    at_zero: np.ndarray,
    first: np.ndarray,
    reach: np.ndarray,
) -> np.ndarray:
    """Where each of some rising functions is zero, by secants kept within a bracket.

    `first` is the distance to try first. Each result is within `reach` of 0.
    """
    side, done = -np.sign(at_zero), at_zero == 0
    low, high = np.zeros(len(side)), np.full(len(side), np.inf)
    last, at_last = low, -np.abs(at_zero)
    trial = np.where(done, 0, np.minimum(np.where((first > 0) & (first < np.inf), first, 1), reach))
    for turn in range(_MOST_TRIALS):
        found = side * slope(side * trial)
        short = found < 0  # not so if it overflows
        low, high = np.where(short, trial, low), np.where(short, high, trial)
        secant = trial - found * ((trial - last) / (found - at_last))
        farthest = np.minimum(8 * trial, reach)
        usable = (secant > low) & (secant < np.minimum(high, farthest))
        usable &= turn < _PATIENCE or turn % 2 == 1
        following = np.where(usable, secant, np.where(high < np.inf, low / 2 + high / 2, farthest))
        done |= np.abs(found) <= _TOLERANCE * np.abs(at_zero)
        done |= np.abs(following - trial) <= _TOLERANCE * trial
        if done.all():
            break
        last, at_last, trial = trial, found, np.where(done, trial, following)
    return side * trial + 0.0  # type: ignore[no-any-return]


def search(
    derivatives: Callable[[Rows, Array], tuple[Array, Array]], rows: Rows, line: Line
) -> np.ndarray:
    v, n_groups, count = rows.vectors, len(line.reach), line.n_outputs
    direction = 1.0 if line.direction is None else line.direction
    directions = [1.0] * count if line.direction is None else lines(direction, count)
    groups = line.groups if n_groups > 1 else None

    def along(scores: Array) -> tuple[Array, Array]:
        found = derivatives(rows, scores)
        for own, *pair in zip(directions, *(lines(each, count) for each in found), strict=True):
            v.apply(slopes_along, *pair, own, rows.weights, out=tuple(pair))
        return found

    def slope(steps: np.ndarray) -> np.ndarray:
        each = steps[0] if groups is None else v.take(v.put(steps), groups)
        gradients = along(v.apply(moved, line.scores, each, direction))[0]
        return v.totals(gradients, groups, n_groups) + line.penalty * steps

    at_zero, curvature = (v.totals(each, groups, n_groups) for each in along(line.scores))
    with np.errstate(all="ignore"):
        return find_zeros(slope, at_zero, np.abs(at_zero) / (curvature + line.penalty), line.reach)
