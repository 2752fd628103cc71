"""Line searches on the true loss, for many groups of rows at once.

The losses are convex, so a search looks for the step at which the slope is zero. Slopes are exact
sums, and the rest is a few exactly rounded operations, so every backend finds the same step.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.vectors import Array, lines
from gbdt_gpu.data.targets.rows import TargetRows
from gbdt_gpu.formulas.arithmetic import moved, slopes_along

_TOLERANCE = 1e-10
_MOST_TRIALS = 100
# From this trial on, every second one halves its bracket, in case the secants are creeping.
_PATIENCE = 12

# Takes a step for each group of rows, and gives the slope of each group's loss after it.
Slope = Callable[[np.ndarray], np.ndarray]


class Line(NamedTuple):
    """A line search to be done: one step is sought for each group of rows, such as a leaf.

    A score moves by its group's step times its `direction`, or times 1 without one. The first three
    arrays have a value for each output and row. `reach` is each group's longest step.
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
    slope: Slope, at_zero: np.ndarray, first: np.ndarray, reach: np.ndarray
) -> np.ndarray:
    """Where each of some rising functions is zero, by secants kept within a bracket.

    `at_zero` has their values at 0, and `first` the distances to try first. Each result is within
    `reach` of 0.
    """
    side, done = -np.sign(at_zero), at_zero == 0
    low, high = np.zeros(len(side)), np.full(len(side), np.inf)
    last, at_last = low, -np.abs(at_zero)
    trial = np.where(done, 0, np.minimum(np.where((first > 0) & (first < np.inf), first, 1), reach))
    for attempt in range(_MOST_TRIALS):
        at_trial = side * slope(side * trial)
        falls_short = at_trial < 0  # not so if it overflows
        low, high = np.where(falls_short, trial, low), np.where(falls_short, high, trial)
        secant = trial - at_trial * ((trial - last) / (at_trial - at_last))
        farthest = np.minimum(8 * trial, reach)
        usable = (secant > low) & (secant < np.minimum(high, farthest))
        usable &= attempt < _PATIENCE or attempt % 2 == 1
        following = np.where(usable, secant, np.where(high < np.inf, low / 2 + high / 2, farthest))
        done |= np.abs(at_trial) <= _TOLERANCE * np.abs(at_zero)
        done |= np.abs(following - trial) <= _TOLERANCE * trial
        if done.all():
            break
        last, at_last, trial = trial, at_trial, np.where(done, trial, following)
    return side * trial + 0.0  # type: ignore[no-any-return]


def search(
    derivatives: Callable[[TargetRows, Array], tuple[Array, Array]], rows: TargetRows, line: Line
) -> np.ndarray:
    """For each group, the step that minimises the loss which has these `derivatives`."""
    vectors, n_groups, n_outputs = rows.vectors, len(line.reach), line.n_outputs
    direction = 1.0 if line.direction is None else line.direction
    directions = [1.0] * n_outputs if line.direction is None else lines(direction, n_outputs)
    groups = line.groups if n_groups > 1 else None

    def derivatives_by_step(scores: Array) -> tuple[Array, Array]:
        gradients, hessians = derivatives(rows, scores)
        for gradient, hessian, along in zip(
            lines(gradients, n_outputs), lines(hessians, n_outputs), directions, strict=True
        ):
            out = gradient, hessian
            vectors.apply(slopes_along, gradient, hessian, along, rows.weights, out=out)
        return gradients, hessians

    def slope(steps: np.ndarray) -> np.ndarray:
        row_steps = steps[0] if groups is None else vectors.take(vectors.put(steps), groups)
        gradients = derivatives_by_step(vectors.apply(moved, line.scores, row_steps, direction))[0]
        return vectors.totals(gradients, groups, n_groups) + line.penalty * steps

    at_zero, curvature = (
        vectors.totals(terms, groups, n_groups) for terms in derivatives_by_step(line.scores)
    )
    with np.errstate(all="ignore"):
        return find_zeros(slope, at_zero, np.abs(at_zero) / (curvature + line.penalty), line.reach)
