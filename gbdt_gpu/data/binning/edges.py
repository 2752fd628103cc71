"""Where features' bins end. Everything here takes many features at once, laid end to end.

kernels/edges.cu is its twin for a GPU.
"""

from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.layout import borders, runs
from gbdt_gpu.backends.protocol import SampleCuts

# The exact value of a feature of which no value has been seen, so that any counts as new.
UNSEEN = float.fromhex("0x1.5555555555555p1023")
# So many values at each end of a feature may be sentinels, if it has bins to spare.
_SENTINELS = 4


class Distinct(NamedTuple):
    """Feature f has `values[starts[f]:starts[f + 1]]`, rising, each with its integer weight."""

    starts: np.ndarray
    values: np.ndarray
    weights: np.ndarray


class BinEdges(NamedTuple):
    """Each feature's number of bins, and their `upper` and `exact_values` as in a `BinLayout`."""

    sizes: np.ndarray
    upper: np.ndarray
    exact_values: np.ndarray


def distinct_values(starts: np.ndarray, values: np.ndarray, weights: np.ndarray | None) -> Distinct:
    """From each feature's values, sorted with NaN last. NaN is left out."""
    is_last = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=is_last[:-1])
    is_last[starts[starts > 0] - 1] = True
    ends = np.flatnonzero(is_last)
    mass = np.diff(ends + 1 if weights is None else np.cumsum(weights)[ends], prepend=0)
    values = values[ends]
    if (missing := np.isnan(values)).any():
        ends, values, mass = ends[~missing], values[~missing], mass[~missing]
    return Distinct(np.searchsorted(ends, starts), values, mass)


def distinct_of_pairs(
    n_features: int, features: np.ndarray, values: np.ndarray, weights: np.ndarray | None
) -> Distinct:
    """From values in any order, each with its feature."""
    order = np.argsort(values)
    # NumPy sorts 16-bit integers by radix.
    keys = features[order].astype(np.min_scalar_type(n_features))
    order = order[np.argsort(keys, kind="stable")]
    starts = borders(np.bincount(features, minlength=n_features))
    return distinct_values(starts, values[order], None if weights is None else weights[order])


def midpoints(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """Thresholds t with below <= t < above, halfway where there is such a number."""
    below, above = below.astype(np.float64), above.astype(np.float64)
    with np.errstate(invalid="ignore"):
        middle = below / 2 + above / 2
    return np.where((below <= middle) & (middle < above), middle, below) + 0.0


def _sentinel_cuts(distinct: Distinct, n_bins: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Cuts that set apart outermost values such as -999, however rare they are.

    They lie beyond a gap that is wider than a bin's worth of the values inside it, or beyond zero.
    """
    starts, values, _ = distinct
    low, high = starts[features, None], starts[features + 1, None] - 1
    reach = np.maximum((high - low) // n_bins[features, None], 2 * _SENTINELS)
    inward = np.array([1, -1])[:, None, None]
    outer = np.stack([low, high]) + inward * np.arange(_SENTINELS)  # (ends, features, depths)
    steps = outer, outer + inward, outer + inward * (1 + reach)
    far, near, inner = (inward * values[step].astype(np.float64) for step in steps)
    with np.errstate(over="ignore"):
        apart = (near - far > inner - near) | ((far <= 0) & (near >= 0))
    apart = np.logical_or.accumulate(apart[..., ::-1], axis=2)[..., ::-1]
    return np.minimum(outer, outer + inward)[apart]  # type: ignore[no-any-return]


def _cuts(distinct: Distinct, n_bins: np.ndarray) -> np.ndarray:
    """The indices of the values after which a bin ends. Weights are added as integers.

    A value that would fill more than two bins gets one to itself, and the others share the
    remaining bins by weight. So a column that is mostly zero still resolves its other values.
    If there are bins enough, every value gets one.
    """
    starts, _, mass = distinct
    counts = np.diff(starts)
    few = counts <= n_bins
    last = starts[1:][counts > 0] - 1
    running = borders(mass)
    limit = np.where(few, 0, 2 * np.diff(running[starts]) // n_bins)
    cut = mass > (limit if len(limit) == 1 else limit.repeat(counts))
    if cut.any():
        running = borders(mass * ~cut)
        cut[:-1] |= cut[1:].copy()
        cut[last] = False
    spare = n_bins - np.diff(np.searchsorted(np.flatnonzero(cut), starts))
    cut[_sentinel_cuts(distinct, n_bins, np.flatnonzero(~few & (spare > 6 * _SENTINELS)))] = True
    shares = np.where(few, 1, n_bins - np.diff(np.searchsorted(np.flatnonzero(cut), starts)))
    features = np.arange(len(shares)).repeat(shares - 1)
    steps = runs(np.ones_like(shares), shares - 1)
    before = running[starts]
    targets = before[features] - (-np.diff(before)[features] * steps // shares[features])
    cut[np.searchsorted(running, targets) - 1] = True
    cut[last] = False
    return np.flatnonzero(cut)


def find_edges(distinct: Distinct, n_bins: np.ndarray) -> BinEdges:
    """At most `n_bins[f]` bins for the present values of each feature f."""
    starts, values, _ = distinct
    cuts = _cuts(distinct, n_bins)
    n_cuts, counts = np.diff(np.searchsorted(cuts, starts)), np.diff(starts)
    few = counts <= n_bins
    thresholds = midpoints(values[cuts], values[cuts + 1])
    return _edges(n_cuts, thresholds, few, counts[few], values[runs(starts[:-1][few], counts[few])])


def _edges(
    n_cuts: np.ndarray,
    thresholds: np.ndarray,
    few: np.ndarray,
    n_values: np.ndarray,
    values: np.ndarray,
) -> BinEdges:
    """The features marked `few` have a bin for each of their `values`."""
    offsets = borders(n_cuts + 2)
    first = offsets[:-1]
    upper, exact_values = np.full(offsets[-1], np.inf), np.full(offsets[-1], np.nan)
    upper[first] = np.nan
    upper[runs(first + 1, n_cuts)] = thresholds
    exact_values[first[few] + 1] = UNSEEN
    exact_values[runs(first[few] + 1, n_values)] = values
    return BinEdges(n_cuts + 2, upper, exact_values)


def edges_of_cuts(cuts: SampleCuts, n_bins: np.ndarray) -> BinEdges:
    """As `find_edges`, from what a device has made of a sample with these limits."""
    few, numbers = cuts.n_distinct <= n_bins, cuts.numbers
    n_cuts = np.where(few, np.maximum(cuts.n_numbers - 1, 0), cuts.n_numbers)
    indices = runs(borders(cuts.n_numbers)[:-1], n_cuts)
    is_value = few.repeat(n_cuts)
    thresholds = numbers[indices]
    thresholds[is_value] = midpoints(thresholds[is_value], numbers[indices[is_value] + 1])
    return _edges(n_cuts, thresholds, few, cuts.n_numbers[few], numbers[few.repeat(cuts.n_numbers)])
