"""Rows whose weights dwarf the others'.

The loss takes every weight as it is given. But what is to describe the table as a whole, such as
its bins, the first score and the defaults, would then describe those few rows alone.
"""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from gbdt_gpu.backends.collective import ALONE, Collective
from gbdt_gpu.backends.records import GRADIENT_BITS
from gbdt_gpu.data.targets.exact_sums import count_strata, exact_sums
from gbdt_gpu.data.targets.targets import Targets

# A capped row weighs at most this many average rows, or this share of them all if that is more.
_MOST_ROWS, _LARGEST_SHARE = 10, Fraction(1, 500)
_MOST_PASSES = 50
# A weight so many powers of two below the largest is all but lost in the integer sums.
_RESOLVED_BITS = GRADIENT_BITS - 2
# Weights that fade smoothly, as with age, are meant to vanish. A gap of so many bits is no fading.
_GAP_BITS = 10
_LEAST_EXPONENT, _N_EXPONENTS = -1073, 2098


def capped_weights(
    weights: np.ndarray, strata: np.ndarray | None = None, collective: Collective = ALONE
) -> np.ndarray:
    """The same array, unless some row outweighs much of its stratum, such as its class."""
    codes, sizes = None, [int(collective.sum(len(weights)))]
    if strata is not None:
        codes, counts = count_strata(strata, collective)
        sizes = counts.tolist()
    shares = [max(_LARGEST_SHARE, Fraction(_MOST_ROWS, size)) for size in sizes]
    heaviest = Fraction(float(collective.max(weights.max(initial=0))))
    # Capping lowers the total, and with that the cap.
    for _ in range(_MOST_PASSES):
        totals = exact_sums(weights, codes, len(sizes), collective)
        pairs = zip(shares, totals, strict=True)
        caps = np.array([float(min(share * total, heaviest) or heaviest) for share, total in pairs])
        row_caps = caps[0] if codes is None else caps[codes]
        if not collective.max((weights / 1.01 > row_caps).any()):
            break
        weights = np.minimum(weights, row_caps)
    return weights


def with_capped_weights(targets: Targets, strata: np.ndarray | None = None) -> Targets:
    """The same object, if no weight needs a cap."""
    if targets.weights is None:
        return targets
    weights = capped_weights(targets.weights, strata, targets.collective)
    return targets if weights is targets.weights else replace(targets, weights=weights)


def refuse_outweighed_rows(targets: Targets) -> None:
    """Raise a ValueError if some weights are so large that most rows could not be learned from."""
    if targets.weights is None:
        return
    exponents = np.frexp(targets.weights)[1] - _LEAST_EXPONENT
    counts = targets.collective.sum(np.bincount(exponents, minlength=_N_EXPONENTS))
    median = int(np.searchsorted(np.cumsum(counts), targets.n_total / 2, side="right"))
    upper_half = np.flatnonzero(counts[median:])
    if upper_half[-1] > _RESOLVED_BITS and np.diff(upper_half).max() > _GAP_BITS:
        largest = float(targets.collective.max(targets.weights.max(initial=0)))
        raise ValueError(
            f"the largest weight, {largest:g}, is over {2.0**_RESOLVED_BITS:.0e} times that of "
            "most rows, so nothing could be learned from those; lower the largest weights, or give "
            "a weight of 0 to rows that are not to count"
        )
