"""Operations on whole arrays that stay with a backend. Objectives and metrics are made of these.

An array is flat and float64, indices included. It has a `size`, and a slice of it is a view.
Several outputs lie one after another in one array, and have equal lengths.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from gbdt_gpu.formulas.losses import Loss

Array = Any
Formula = Callable[..., Any]

# The most arguments of a formula that is applied.
MAX_ARGUMENTS = 6
# Running sums go in blocks of this many.
RUNNING_BLOCK = 64
# A total's terms are rounded to TOTAL_BITS of the largest, and added in two limbs.
TOTAL_BITS, LIMB_BITS = 62, 31


@dataclass(frozen=True)
class Runs:
    """Run r is the elements from `borders[r]` to `borders[r + 1]`. None is empty."""

    borders: Array
    longest: int


class Vectors(Protocol):
    def put(self, host: np.ndarray) -> Array:
        """A copy of some numbers."""

    def get(self, array: Array) -> np.ndarray:
        """A host copy."""

    def empty(self, size: int) -> Array: ...

    def zeros(self, size: int) -> Array: ...

    def apply(self, formula: Formula, *inputs: Array | float, out: Any = None) -> Any:
        """An array, or a pair as the formula has. `out` is of that kind, and may be an input."""

    def take(self, values: Array, index: Array) -> Array:
        """`values[index]`."""

    def scatter(self, values: Array, index: Array, out: Array) -> None:
        """`out[index] = values`, where no index repeats."""

    def largest(self, values: Array) -> float:
        """The largest magnitude, or NaN if there is one."""

    def totals(self, values: Array, groups: Array | None = None, n_groups: int = 1) -> np.ndarray:
        """Each group's sum, on the host, whatever the order. See `from_limbs`."""

    def limbs(
        self, values: Array, groups: Array | None, n_groups: int, largest: float
    ) -> np.ndarray:
        """What `totals` passes to `from_limbs`, if the `largest` magnitude may lie elsewhere."""

    def running(self, values: Array) -> Array:
        """The sums of the first 0, 1, ..., `size` values.

        Each is the sum in order within its RUNNING_BLOCK, plus the running sum of the blocks.
        """

    def run_sums(self, values: Array, runs: Runs) -> Array:
        """Each run's values, added in order."""

    def order(self, keys: Array, runs: Runs | None = None) -> Array:
        """The indices that sort each run, stably; or the whole, with ties in any order."""

    def ties(self, keys: Array, runs: Runs | None = None) -> tuple[Array, Array]:
        """For keys sorted within runs: where those equal to each begin, and where they stop."""

    def quantiles(
        self, values: Array, weights: Array | None, groups: Array, n_groups: int, quantile: float
    ) -> np.ndarray:
        """In each group, the least value up to which `weight / total >= quantile`.

        That is 0 in a group without weight. Weights are whole numbers that add up to less than
        2**53. The result is on the host.
        """

    def pair_sums(
        self, formula: Formula, scores: Array, gains: Array, discounts: Array, runs: Runs, top: int
    ) -> tuple[Array, Array, Array]:
        """Each row's gradient, hessian, and sum of |gradient|, over its pairs within its run.

        Scores fall along a run, and `discounts` go by position in it. A pair's first row is among
        the `top` positions. The formula takes its differences from the second in score, gain and
        discount, and the run's range of scores. The second row gets the opposite gradient.
        A row sums its earlier partners in order, and its later ones apart, and then adds the two.
        """

    def project(self, values: Array, factors: np.ndarray) -> Array:
        """Each row's values times their outputs' `factors`, added in order from 0.0."""

    def largest_by_output(self, values: Array, weights: Array | None, n_outputs: int) -> np.ndarray:
        """As `largest`, of each output's values times the rows' weights."""

    def leaf_sums(
        self, values: Array, weights: Array | None, leaves: Array, n_leaves: int, scales: np.ndarray
    ) -> np.ndarray:
        """The int64 sums, shaped (outputs, leaves), of `value * weight * scale`, each rounded half
        to even. `leaves` has each row's leaf, and `scales` each output's scale.
        """

    def add_by_leaf(self, scores: Array, leaves: Array, values: Array, n_outputs: int) -> None:
        """Add some trees to the scores, in order. `leaves` is shaped (trees, rows), and counts
        through `values`, which are shaped (all trees' leaves, outputs).
        """

    def respond(self, loss: Loss, scores: Array, n_outputs: int) -> Array:
        """The loss's predictions, in a new array."""

    def lend(self, array: Array, n_outputs: int) -> Any:
        """A copy for a user's function, as NumPy or CuPy has it: (rows,), or (rows, outputs)."""

    def call(self, function: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        """Call a user's function, which may work on what it was lent."""

    def adopt(self, matrix: Any) -> Array:
        """The columns, one after another, of a two-dimensional NumPy array or `ForeignArray`."""


def lines(array: Array, n_outputs: int) -> list[Array]:
    """A view of each output's part of an array."""
    length = array.size // n_outputs
    return [array[k * length : (k + 1) * length] for k in range(n_outputs)]


def total_exponent(largest: float) -> int:
    """Terms are multiplied by 2 to this power, and rounded half to even."""
    return min(TOTAL_BITS - math.frexp(largest)[1], 1023)


@np.errstate(over="ignore")
def from_limbs(limbs: np.ndarray, largest: float) -> np.ndarray:
    """Totals from the int64 sums of their terms' upper and lower limbs, shaped (groups, 2).

    If the `largest` magnitude of a term is not finite, all totals are that.
    """
    if not math.isfinite(largest):
        return np.full(len(limbs), largest)
    whole = [float((high << LIMB_BITS) + low) for high, low in limbs.tolist()]
    return np.ldexp(whole, -total_exponent(largest))
