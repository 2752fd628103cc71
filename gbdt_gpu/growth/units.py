"""A round's integer units, and the parameters converted into them.

Splits are scored in these units. The scales are powers of two, so that changes no comparison, and
no square overflows or vanishes however large or small the user's labels are.
"""

from functools import cached_property

import numpy as np

from gbdt_gpu.backends.records import GRADIENT_BITS, NARROW_BITS, NONE, SIBLING_PAIR, Penalties
from gbdt_gpu.data.targets.exact_sums import scale_exponent
from gbdt_gpu.formulas.gain import bounded_weight, leaf_weight
from gbdt_gpu.growth.compiling import Step
from gbdt_gpu.growth.widths import Rounding, are_narrow

# Above any sum of gradients or hessians.
_OUT_OF_REACH = 2.0**62

_BLANK_SIBLING_PAIR = np.zeros(1, SIBLING_PAIR)
_BLANK_SIBLING_PAIR[["sibling", "sibling_slot", "count_slot", "pinned"]] = NONE
_BLANK_SIBLING_PAIR["lower"], _BLANK_SIBLING_PAIR["upper"] = -np.inf, np.inf


@Step
def _convert(
    largest: np.ndarray,
    penalties: tuple[float, float, float, float, float],
    min_rows: int,
    factor: float,
    exponents: np.ndarray,
    out: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
) -> None:
    reg_lambda, reg_alpha, gamma, min_child_weight, cat_smooth = penalties
    scales, gammas, doubtful_hessians, pairs = out
    for output in range(len(largest)):
        (gradient_exponent, hessian_exponent), pair = exponents[output], pairs[output]
        gradient_scale = scales[output, 0] = np.ldexp(1.0, gradient_exponent)
        hessian_scale = scales[output, 1] = np.ldexp(1.0, hessian_exponent)
        gammas[output] = np.ldexp(gamma, 2 * gradient_exponent - hessian_exponent)
        hessian = max(np.rint(largest[output, 1] * hessian_scale), 1.0)
        doubtful_hessians[output] = (min_rows - 1) * np.int64(np.rint(hessian * factor))
        least = np.ceil(min_child_weight * hessian_scale)
        pair["channel"], pair["min_rows"] = output, min_rows
        pair["min_hessian"] = np.int64(min(max(least, 1.0), _OUT_OF_REACH))
        pair["smoothing"] = cat_smooth * hessian_scale
        pair["reg_lambda"] = reg_lambda * hessian_scale
        pair["reg_alpha"] = min(reg_alpha * gradient_scale, _OUT_OF_REACH)


class Scales:
    """Each output's two powers of two, and the conversions from them to the user's units.

    `bounds` is (lower, upper) per node, or None.
    """

    def __init__(self, magnitudes: np.ndarray, penalties: Penalties, rounding: Rounding) -> None:
        self._penalties = penalties
        self.is_narrow = are_narrow(magnitudes, rounding)
        bits = np.where(self.is_narrow, NARROW_BITS, GRADIENT_BITS).astype(np.int32)[:, None]
        self._exponents = scale_exponent(magnitudes["largest"], bits) - rounding.headroom
        self.gradient_exponent, self._hessian_exponent = self._exponents.T

    @cached_property
    def _lambda(self) -> np.ndarray:
        return self._penalties.reg_lambda * np.ldexp(1.0, self._hessian_exponent)

    @cached_property
    def _alpha(self) -> np.ndarray:
        scaled = self._penalties.reg_alpha * np.ldexp(1.0, self.gradient_exponent)
        return np.minimum(scaled, _OUT_OF_REACH)

    def _leaf(self, output: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, ...]:
        """A leaf formula's first arguments. A root is empty if sampling drew no row."""
        gradient, hessian = sums["gradient"].astype(np.float64), np.maximum(sums["hessian"], 1.0)
        return gradient, hessian, self._lambda[output]

    def weights(
        self, output: np.ndarray, sums: np.ndarray, bounds: np.ndarray | None
    ) -> np.ndarray:
        gradient, hessian, reg_lambda = self._leaf(output, sums)
        if bounds is None:
            return leaf_weight(gradient, hessian, reg_lambda, self._alpha[output])
        return bounded_weight(gradient, hessian, reg_lambda, self._alpha[output], *bounds.T)

    def user_weights(self, output: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.ldexp(weights, (self._hessian_exponent - self.gradient_exponent)[output])

    def user_gains(self, output: np.ndarray, gains: np.ndarray) -> np.ndarray:
        return np.ldexp(gains, (self._hessian_exponent - 2 * self.gradient_exponent)[output])

    def user_gradients(self, output: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        return np.ldexp(gradients.astype(np.float64), -self.gradient_exponent[output])

    def user_hessians(self, output: np.ndarray, hessians: np.ndarray) -> np.ndarray:
        return np.ldexp(hessians.astype(np.float64), -self._hessian_exponent[output])


class Units(Scales):
    """With the parameters that a search needs. Every attribute has one entry per output."""

    @np.errstate(over="ignore")
    def __init__(self, magnitudes: np.ndarray, penalties: Penalties, rounding: Rounding) -> None:
        super().__init__(magnitudes, penalties, rounding)
        largest = np.ascontiguousarray(magnitudes["largest"])
        self.scales, self.gamma = np.empty(largest.shape), np.empty(len(largest))
        # A child with a larger hessian than this must have `min_child_samples` rows.
        self.doubtful_hessian = np.empty(len(largest), np.int64)
        # A SIBLING_PAIR with all but its nodes and slots filled in.
        self.blank_pairs = _BLANK_SIBLING_PAIR.repeat(len(largest))
        self.blank_pairs["is_narrow"] = self.is_narrow
        out = self.scales, self.gamma, self.doubtful_hessian, self.blank_pairs
        min_rows = penalties.min_child_samples
        _convert(largest, penalties.reals, min_rows, float(rounding.factor), self._exponents, out)
        self._lambda, self._alpha = self.blank_pairs["reg_lambda"], self.blank_pairs["reg_alpha"]
