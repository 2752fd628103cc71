"""Sums over rows that do not depend on the order of the rows."""

from fractions import Fraction

import numpy as np

from gbdt_gpu.backends.collective import ALONE, Collective
from gbdt_gpu.backends.records import GRADIENT_BITS

_BITS = 62
_FLOAT_BITS = 52
_LIMB_BITS = 31
_BLOCK_ROWS = 1 << 15


def scale_exponent(largest: np.ndarray | float, bits: np.ndarray | int) -> np.ndarray:
    """The largest e with `largest * 2**e < 2**bits`, held low enough that 2**e is finite."""
    return np.minimum(bits - np.frexp(largest)[1], 1023)


def _exponent(values: np.ndarray, bits: int, collective: Collective) -> int:
    """`scale_exponent` for the largest magnitude on any worker."""
    largest = collective.max(max(values.max(initial=0), -values.min(initial=0)))
    return int(scale_exponent(float(largest), bits))


def quantise(values: np.ndarray, collective: Collective = ALONE) -> tuple[np.ndarray, int]:
    """`values * 2**e` as integers of GRADIENT_BITS bits, and e."""
    exponent = _exponent(values, GRADIENT_BITS, collective)
    return np.rint(np.ldexp(values, exponent)).astype(np.int64), exponent


def integer_weights(weights: np.ndarray, collective: Collective = ALONE) -> np.ndarray:
    """Positive weights as integers in the same proportions, none rounded down to zero."""
    return np.maximum(quantise(weights, collective)[0], 1)


def whole_weights(weights: np.ndarray, collective: Collective = ALONE) -> np.ndarray:
    """As `integer_weights` with more bits, but as whole floats of which every sum is exact."""
    bits = _FLOAT_BITS - int(collective.sum(len(weights))).bit_length()
    return np.maximum(np.rint(np.ldexp(weights, _exponent(weights, bits, collective))), 1)


def count_strata(strata: np.ndarray, collective: Collective) -> tuple[np.ndarray, np.ndarray]:
    """Each row's index among the distinct strata of all workers, and each stratum's size."""
    distinct = collective.distinct(strata)
    codes = np.searchsorted(distinct, strata)
    return codes, collective.sum(np.bincount(codes, minlength=len(distinct)))


def exact_sums(
    values: np.ndarray,
    groups: np.ndarray | None = None,
    n_groups: int = 1,
    collective: Collective = ALONE,
) -> list[Fraction]:
    """The total of each group, after rounding each value to 62 bits of the largest."""
    exponent = _exponent(values, _BITS, collective)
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
    """The weighted mean over all workers, the same in any order of the rows."""

    def total(terms: np.ndarray) -> Fraction:
        return exact_sums(terms, collective=collective)[0]

    if weights is None:
        return float(total(values) / int(collective.sum(len(values))))
    # Below 1, a weight cannot make its product overflow.
    weights = weights * 2.0 ** _exponent(weights, 0, collective)
    return float(total(values * weights) / total(weights))
