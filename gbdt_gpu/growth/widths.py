"""How many bits a tree's gradients get. The twin of gradient_bits() in kernels/round.cu.

Narrow gradients halve the work of a histogram, since a bin's two sums then fit 64 bits together.
Their unit is set by the largest gradient, so they are used only if the others are not far below it.
The measure is the geometric mean: unlike the plain mean, it shows a share of tiny gradients as well
as a few huge ones, and its logarithm is a sum of integers, which needs no scale and no order.

Rounding is to the nearest, and not stochastic. With this many bits that costs no accuracy, and the
order of the rows then changes no model.
"""

import math
from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.records import FRACTION_BITS, NARROW_BITS

# The bits that a typical gradient, and a typical hessian, must keep.
TYPICAL_BITS = 7
# With fewer rows there is little time to gain, and too few roundings to average out.
MIN_NARROW_ROWS = 2048


class Rounding(NamedTuple):
    """What holds for the integer gradients of all a fit's trees."""

    # The most by which sampling multiplies them.
    factor: float
    # As boosting/rounding.py decides.
    may_be_narrow: bool

    @property
    def headroom(self) -> int:
        """The bits that they leave free for the `factor`."""
        return (math.ceil(self.factor) - 1).bit_length()


def are_narrow(magnitudes: np.ndarray, rounding: Rounding) -> np.ndarray:
    """For each output, from its two MAGNITUDES. Zeros are exact at any width, and are left out."""
    count, top = magnitudes["n_nonzero"], magnitudes["largest"].view(np.int64) >> FRACTION_BITS
    lowest_mean = top - (NARROW_BITS - TYPICAL_BITS - rounding.headroom)
    fits = (magnitudes["sum_exponents"] >= count * lowest_mean) & (count >= MIN_NARROW_ROWS)
    return fits[:, 0] & fits[:, 1] & rounding.may_be_narrow
