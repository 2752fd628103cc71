"""A round's integer units, and the parameters converted into them.

Splits are scored in these units. The scales are powers of two, so that changes no comparison, and
no square overflows or vanishes however large or small the user's labels are.
"""

from dataclasses import dataclass

import numpy as np

from gbdt_gpu.backends.records import FAMILY, GRADIENT_BITS, NONE
from gbdt_gpu.data.exact import scale_exponent
from gbdt_gpu.formulas.gain import leaf_score, leaf_weight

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


class Units:
    """Every attribute has one entry per output."""

    @np.errstate(over="ignore")
    def __init__(self, bounds: np.ndarray, penalties: Penalties) -> None:
        exponents = scale_exponent(bounds, GRADIENT_BITS)
        self.scales = np.ldexp(1.0, exponents)
        self.largest_hessian = np.maximum(np.rint(bounds[:, 1] * self.scales[:, 1]), 1).astype(
            np.int64
        )
        self._gradient_exponent, self._hessian_exponent = exponents.T
        self._gain_exponent = 2 * self._gradient_exponent - self._hessian_exponent
        self._gamma = np.ldexp(penalties.gamma, self._gain_exponent)

        # A FAMILY with all but its nodes and slots filled in.
        self.family = np.zeros(len(bounds), FAMILY)
        self.family["sibling"] = self.family["sibling_slot"] = self.family["count_slot"] = NONE
        self.family["plane"] = np.arange(len(bounds))
        self.family["min_rows"] = penalties.min_child_samples
        least = np.ceil(penalties.min_child_weight * self.scales[:, 1])
        self.family["min_hessian"] = np.clip(least, 1, _OUT_OF_REACH)
        self.family["reg_lambda"] = penalties.reg_lambda * self.scales[:, 1]
        self.family["reg_alpha"] = np.minimum(
            penalties.reg_alpha * self.scales[:, 0], _OUT_OF_REACH
        )

    def _leaf(self, output: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, ...]:
        """The arguments of a leaf formula."""
        gradient, hessian = sums["gradient"].astype(np.float64), sums["hessian"].astype(np.float64)
        return (
            gradient,
            hessian,
            self.family["reg_lambda"][output],
            self.family["reg_alpha"][output],
        )

    def gains(self, output: np.ndarray, splits: np.ndarray) -> np.ndarray:
        """Each SPLIT's gain, or 0 where it is not worth taking."""
        parent = leaf_score(*self._leaf(output, splits))
        gain = splits["score"] - parent
        return np.where((gain > parent * _NOISE) & (gain >= self._gamma[output]), gain, 0.0)

    def user_weights(self, output: np.ndarray, sums: np.ndarray) -> np.ndarray:
        exponent = self._hessian_exponent - self._gradient_exponent
        return np.ldexp(leaf_weight(*self._leaf(output, sums)), exponent[output])

    def user_gains(self, output: np.ndarray, gains: np.ndarray) -> np.ndarray:
        return np.ldexp(gains, -self._gain_exponent[output])

    def user_hessians(self, output: np.ndarray, hessians: np.ndarray) -> np.ndarray:
        return np.ldexp(hessians.astype(np.float64), -self._hessian_exponent[output])
