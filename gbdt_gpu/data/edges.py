"""Where one feature's bins end."""

import numpy as np


def _midpoints(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """Thresholds t with below <= t < above, halfway where there is such a number."""
    with np.errstate(invalid="ignore"):
        middle = below / 2 + above / 2
    return np.where((below <= middle) & (middle < above), middle, below) + 0.0


def distinct_values(
    values: np.ndarray, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The present values in ascending order, and the total integer weight of each."""
    if weights is None:
        values = np.sort(values)
    else:
        order = np.argsort(values)
        values, weights = values[order], weights[order]
    values = values[: np.searchsorted(values, values.dtype.type(np.nan))]
    is_last = np.ones(len(values), bool)
    is_last[:-1] = values[1:] != values[:-1]
    ends = np.flatnonzero(is_last)
    running = ends + 1 if weights is None else np.cumsum(weights)[ends]
    return values[ends].astype(np.float64), np.diff(running, prepend=0)


def _percentile_cuts(mass: np.ndarray, n_bins: int) -> np.ndarray:
    """The indices of the distinct values after which a bin ends. Integer arithmetic throughout.

    A value that would fill more than two bins gets one to itself, and the others share the
    remaining bins by weight. So a column that is mostly zero still resolves its other values.
    """
    heavy = np.flatnonzero(mass > 2 * int(mass.sum()) // n_bins)
    forced = np.union1d(heavy - 1, heavy)
    forced = forced[(forced >= 0) & (forced < len(mass) - 1)]
    light = mass.copy()
    light[heavy] = 0
    running = np.cumsum(light)
    shares = n_bins - len(forced)
    targets = -(-running[-1] * np.arange(1, shares) // shares)
    cuts = np.union1d(forced, np.searchsorted(running, targets))
    return cuts[cuts < len(mass) - 1]


def upper_edges(distinct: np.ndarray, mass: np.ndarray, n_bins: int) -> np.ndarray:
    """The largest value of each of at most `n_bins` bins; the last is +inf."""
    few = len(distinct) <= n_bins
    cuts = np.arange(len(distinct) - 1) if few else _percentile_cuts(mass, n_bins)
    return np.append(_midpoints(distinct[cuts], distinct[cuts + 1]), np.inf)
