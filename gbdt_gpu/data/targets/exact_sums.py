"""Sums over rows that do not depend on the order of the rows."""

from fractions import Fraction

import numpy as np

from gbdt_gpu.backends.collective import ALONE, Collective
from gbdt_gpu.backends.records import GRADIENT_BITS

_BITS = 62
_FLOAT_BITS = 52
_LIMB_BITS = 31
_BLOCK_ROWS = 1 << 15


def scale_exponent(largest: np.ndarray | float, bits: int) -> np.ndarray:
    """The largest e with `largest * 2**e < 2**bits`, held low enough that 2**e is finite."""
    return np.minimum(bits - np.frexp(largest)[1], 1023)


def _largest(values: np.ndarray, collective: Collective) -> float:
    return float(collective.max(max(values.max(initial=0), -values.min(initial=0))))


def quantise(values: np.ndarray, collective: Collective = ALONE) -> tuple[np.ndarray, int]:
    """`values * 2**e` as integers of GRADIENT_BITS bits, and e."""
    exponent = int(scale_exponent(_largest(values, collective), GRADIENT_BITS))
    return np.rint(np.ldexp(values, exponent)).astype(np.int64), exponent


def integer_weights(weights: np.ndarray, collective: Collective = ALONE) -> np.ndarray:
    """Positive weights as integers in the same proportions, none rounded down to zero."""
    return np.maximum(quantise(weights, collective)[0], 1)


def whole_weights(weights: np.ndarray, collective: Collective = ALONE) -> np.ndarray:
    """The same with more bits, as floats of which every sum is exact."""
    bits = _FLOAT_BITS - int(collective.sum(len(weights))).bit_length()
    return np.maximum(
        np.rint(np.ldexp(weights, scale_exponent(_largest(weights, collective), bits))), 1
    )


def exact_sums(
    values: np.ndarray,
    groups: np.ndarray | None = None,
    n_groups: int = 1,
    collective: Collective = ALONE,
) -> list[Fraction]:
    """The total of each group, after rounding each value to 62 bits of the largest."""
    exponent = int(scale_exponent(_largest(values, collective), _BITS))
    limbs = np.zeros((2, n_groups), np.int64)
    for start in range(0, len(values), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        whole = np.rint(values[block] * 2.0**exponent).astype(np.int64)
        parts = whole >> _LIMB_BITS, whole & ((1 << _LIMB_BITS) - 1)
        for total, part in zip(limbs, parts, strict=True):
            if groups is None:
                total += part.sum()
            else:
                np.add.at(total, groups[block], part)
    unit = Fraction(2) ** -exponent
    return [((high << _LIMB_BITS) + low) * unit for high, low in collective.sum(limbs).T.tolist()]


def exact_mean(
    values: np.ndarray, weights: np.ndarray | None = None, collective: Collective = ALONE
) -> float:
    if weights is None:
        return float(
            exact_sums(values, collective=collective)[0] / int(collective.sum(len(values)))
        )
    # Below 1, a weight cannot make its product overflow.
    weights = weights * 2.0 ** int(scale_exponent(_largest(weights, collective), 0))
    return float(
        exact_sums(values * weights, collective=collective)[0]
        / exact_sums(weights, collective=collective)[0]
    )
