"""A round's integer units, and the parameters converted into them.

Splits are scored in these units. The scales are powers of two, so that changes no comparison, and
no square overflows or vanishes however large or small the user's labels are.
"""

import math
from dataclasses import dataclass

import numpy as np

from gbdt_gpu.backends.records import FAMILY, GRADIENT_BITS, NONE
from gbdt_gpu.data.exact import scale_exponent
from gbdt_gpu.formulas.elementary import clip
from gbdt_gpu.formulas.gain import bounded_leaf, leaf_cost, leaf_score, leaf_weight

# A gain below this share of the parent's score is rounding error.
_NOISE = 2.0**-46
# Above any sum of gradients or hessians.
_OUT_OF_REACH = 2.0**62


@dataclass(frozen=True)
class Penalties:
    """In the user's units."""

    reg_lambda: float
    reg_alpha: float
    gamma: float
    min_child_weight: float
    min_child_samples: int
    cat_smooth: float


class Units:
    """Every attribute has one entry per output. `bounds` arguments are (lower, upper) per node."""

    @np.errstate(over="ignore")
    def __init__(self, largest: np.ndarray, penalties: Penalties, factor: float = 1.0) -> None:
        """Leaves room for sampling to multiply the `largest` gradient and hessian by `factor`."""
        exponents = scale_exponent(largest, GRADIENT_BITS) - (math.ceil(factor) - 1).bit_length()
        self.scales = np.ldexp(1.0, exponents)
        hessian = np.maximum(np.rint(largest[:, 1] * self.scales[:, 1]), 1)
        self.largest_hessian = np.rint(hessian * factor).astype(np.int64)
        self.gradient_exponent, self._hessian_exponent = exponents.T
        self._gain_exponent = 2 * self.gradient_exponent - self._hessian_exponent
        self.gamma = np.ldexp(penalties.gamma, self._gain_exponent)

        # A FAMILY with all but its nodes and slots filled in.
        family = self.family = np.zeros(len(largest), FAMILY)
        family["sibling"] = family["sibling_slot"] = family["count_slot"] = family["pinned"] = NONE
        family["lower"], family["upper"] = -np.inf, np.inf
        family["plane"] = np.arange(len(largest))
        family["min_rows"] = penalties.min_child_samples
        least = np.ceil(penalties.min_child_weight * self.scales[:, 1])
        family["min_hessian"] = np.clip(least, 1, _OUT_OF_REACH)
        family["smoothing"] = penalties.cat_smooth * self.scales[:, 1]
        family["reg_lambda"] = penalties.reg_lambda * self.scales[:, 1]
        family["reg_alpha"] = np.minimum(penalties.reg_alpha * self.scales[:, 0], _OUT_OF_REACH)

    def _leaf(self, output: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, ...]:
        """The arguments of a leaf formula. A root is empty if sampling drew no row."""
        gradient, hessian = sums["gradient"].astype(np.float64), np.maximum(sums["hessian"], 1.0)
        return (
            gradient,
            hessian,
            self.family["reg_lambda"][output],
            self.family["reg_alpha"][output],
        )

    def unsplit_scores(
        self, output: np.ndarray, sums: np.ndarray, bounds: np.ndarray
    ) -> np.ndarray:
        """The score at which a split of each node would gain nothing."""
        terms = self._leaf(output, sums)
        bounded = np.isfinite(bounds).any(axis=1)
        if not bounded.any():
            return leaf_score(*terms)
        # Bounded scores count from a weight whose penalty two leaves pay twice.
        penalty = leaf_cost(clip(0.0, *bounds.T), 0.0, 0.0, *terms[2:])
        return np.where(bounded, bounded_leaf(*terms, *bounds.T)[1] + penalty, leaf_score(*terms))

    def gains(self, output: np.ndarray, splits: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        """Each SPLIT's gain, or 0 where it is not worth taking."""
        parent = self.unsplit_scores(output, splits, bounds)
        gain = splits["score"] - parent
        return np.where((gain > parent * _NOISE) & (gain >= self.gamma[output]), gain, 0.0)

    def weights(self, output: np.ndarray, sums: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        return clip(leaf_weight(*self._leaf(output, sums)), *bounds.T)

    def user_weights(self, output: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.ldexp(weights, (self._hessian_exponent - self.gradient_exponent)[output])

    def user_gains(self, output: np.ndarray, gains: np.ndarray) -> np.ndarray:
        return np.ldexp(gains, -self._gain_exponent[output])

    def user_hessians(self, output: np.ndarray, hessians: np.ndarray) -> np.ndarray:
        return np.ldexp(hessians.astype(np.float64), -self._hessian_exponent[output])
