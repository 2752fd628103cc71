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
from gbdt_gpu.formulas.gain import leaf_weight, unsplit_score

# Above any sum of gradients or hessians.
_OUT_OF_REACH = 2.0**62

_BLANK_FAMILY = np.zeros(1, FAMILY)
_BLANK_FAMILY[["sibling", "sibling_slot", "count_slot", "pinned"]] = NONE
_BLANK_FAMILY["lower"], _BLANK_FAMILY["upper"] = -np.inf, np.inf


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
    """Every attribute has one entry per output. `bounds` is (lower, upper) per node, or None."""

    @np.errstate(over="ignore")
    def __init__(self, largest: np.ndarray, penalties: Penalties, factor: float = 1.0) -> None:
        """Leaves room for sampling to multiply the `largest` gradient and hessian by `factor`."""
        exponents = scale_exponent(largest, GRADIENT_BITS) - (math.ceil(factor) - 1).bit_length()
        self.scales = np.ldexp(1.0, exponents)
        hessian = np.maximum(np.rint(largest[:, 1] * self.scales[:, 1]), 1)
        largest_hessian = np.rint(hessian * factor).astype(np.int64)
        self.gradient_exponent, self._hessian_exponent = exponents.T
        self._gain_exponent = 2 * self.gradient_exponent - self._hessian_exponent
        self.gamma = np.ldexp(penalties.gamma, self._gain_exponent)

        gradient_scale, hessian_scale = self.scales.T
        self._lambda = penalties.reg_lambda * hessian_scale
        self._alpha = np.minimum(penalties.reg_alpha * gradient_scale, _OUT_OF_REACH)
        # A FAMILY with all but its nodes and slots filled in.
        family = self.family = _BLANK_FAMILY.repeat(len(largest))
        family["plane"], family["min_rows"] = np.arange(len(largest)), penalties.min_child_samples
        least = np.ceil(penalties.min_child_weight * hessian_scale)
        family["min_hessian"] = np.minimum(np.maximum(least, 1), _OUT_OF_REACH)
        family["smoothing"] = penalties.cat_smooth * hessian_scale
        family["reg_lambda"], family["reg_alpha"] = self._lambda, self._alpha
        # A child with a larger hessian than this must have `min_child_samples` rows.
        self.doubtful_hessian = (penalties.min_child_samples - 1) * largest_hessian

    def _leaf(self, output: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, ...]:
        """A leaf formula's first arguments. A root is empty if sampling drew no row."""
        gradient, hessian = sums["gradient"].astype(np.float64), np.maximum(sums["hessian"], 1.0)
        return gradient, hessian, self._lambda[output]

    def unsplit_scores(
        self, output: np.ndarray, sums: np.ndarray, bounds: np.ndarray
    ) -> np.ndarray:
        gradient, hessian, reg_lambda = self._leaf(output, sums)
        return unsplit_score(gradient, hessian, reg_lambda, self._alpha[output], *bounds.T)

    def weights(
        self, output: np.ndarray, sums: np.ndarray, bounds: np.ndarray | None
    ) -> np.ndarray:
        gradient, hessian, reg_lambda = self._leaf(output, sums)
        weights = leaf_weight(gradient, hessian, reg_lambda, self._alpha[output])
        return weights if bounds is None else clip(weights, *bounds.T)

    def user_weights(self, output: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.ldexp(weights, (self._hessian_exponent - self.gradient_exponent)[output])

    def user_gains(self, output: np.ndarray, gains: np.ndarray) -> np.ndarray:
        return np.ldexp(gains, -self._gain_exponent[output])

    def user_hessians(self, output: np.ndarray, hessians: np.ndarray) -> np.ndarray:
        return np.ldexp(hessians.astype(np.float64), -self._hessian_exponent[output])
