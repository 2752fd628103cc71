"""Survival: the accelerated failure time (AFT) likelihood, Cox's, and concordance.

In AFT, log(time) = score + scale * z, where z has a normal, logistic or extreme value distribution.
A label is the logarithms of two bounds, with ±NO_BOUND for a bound of zero or infinity.
"""

from typing import Any

from gbdt_gpu.formulas.elementary import absolute, at_least, clip, exp, log, safe_log, softplus
from gbdt_gpu.formulas.losses import LEAST_HESSIAN, sigmoid
from gbdt_gpu.formulas.primitives import Real, floor, formula, where

NO_BOUND = 1e6
_LOG_SQRT_TAU = 0.9189385332046727
# Further out than this, the terms of a hessian would cancel, so the derivatives stay as they are.
_REACH = 10.0
# An interval of z narrower than this is taken as a point.
_NARROW = 1e-5
# (1 + z) exp(z² / 2) P(Z > z), by falling powers of (z - 5) / (z + 5). Interpolated at Chebyshev
# points, and within 1e-14 for all z >= 0.
_TAIL_HIGH = (
    1.804723326860468e-09,
    -1.385187362901531e-08,
    -2.1284901441941505e-08,
    1.6225888174407838e-07,
    1.2022635737736475e-07,
    -1.2673628195121412e-06,
    -6.316167816876164e-08,
    9.030114739353664e-06,
    -9.900384833469623e-06,
    -5.359348339828156e-05,
    0.00018233577084698457,
)
# The series goes on here, since Numba unrolls only short loops.
_TAIL_LOW = (
    7.78736914709348e-06,
    -0.001676072724970038,
    0.006522001434376576,
    -0.01517041535107322,
    0.024536963166950282,
    -0.02640104296985181,
    0.010002352388768437,
    0.03103036842605822,
    -0.09155228183405759,
    0.4615158298500374,
)


@formula
def _small_exp(x: Real) -> Real:
    """Stops short of numbers whose products would be denormal, and so slow."""
    return exp(at_least(x, -100.0))


@formula
def _log_between(upper_tail: Real, lower_tail: Real) -> Real:
    """log(a - b), from log(a) and log(b)."""
    gap = upper_tail - lower_tail
    series = gap * (1.0 - gap * (0.5 - gap / 6.0))
    return upper_tail + safe_log(where(gap < 1e-4, series, 1.0 - _small_exp(-gap)))


@formula
def normal_log_tail(z: Real) -> Real:
    size = absolute(z)
    ratio, total = (size - 5.0) / (size + 5.0), 0.0
    for coefficient in _TAIL_HIGH:
        total = total * ratio + coefficient
    for coefficient in _TAIL_LOW:
        total = total * ratio + coefficient
    tail, power = total / (1.0 + size), -0.5 * z * z
    return where(z > 0.0, power, 0.0) + log(where(z > 0.0, tail, 1.0 - _small_exp(power) * tail))


@formula
def _mirrored(low: Real, high: Real) -> tuple[Real, Real]:
    """In a symmetric distribution, the same mass on the side where upper tails are precise."""
    return at_least(low, -high), at_least(high, -low)


# Each distribution has the log of an interval's mass; and at a point, the log of the density, with
# the first and second derivatives of its negative.


@formula
def _normal_mass(low: Real, high: Real) -> Real:
    near, far = _mirrored(low, high)
    return _log_between(normal_log_tail(near), normal_log_tail(far))


@formula
def _normal_point(z: Real) -> tuple[Real, Real, Real]:
    return -0.5 * z * z - _LOG_SQRT_TAU, z, 1.0


@formula
def _logistic_mass(low: Real, high: Real) -> Real:
    near, far = _mirrored(low, high)
    return _log_between(-softplus(near), -softplus(far))


@formula
def _logistic_point(z: Real) -> tuple[Real, Real, Real]:
    share = sigmoid(z)
    return z - 2.0 * softplus(z), 2.0 * share - 1.0, 2.0 * share * (1.0 - share)


@formula
def _extreme_mass(low: Real, high: Real) -> Real:
    start = clip(low, -300.0, 30.0)
    return _log_between(-exp(start), -exp(clip(high - (at_least(low, 30.0) - 30.0), start, 40.0)))


@formula
def _extreme_point(z: Real) -> tuple[Real, Real, Real]:
    power = exp(clip(z, -100.0, 30.0))
    return clip(z, -NO_BOUND, 30.0) - power, power - 1.0, power


@formula
def _derivatives(
    mass: Any, point: Any, score: Real, lower: Real, upper: Real, scale: Real
) -> tuple[Real, Real]:
    low, high = (lower - score) / scale, (upper - score) / scale
    shift = at_least(low - _REACH, 0.0) - at_least(-_REACH - high, 0.0)
    low, high = low - shift, high - shift
    exact = high - low < _NARROW
    log_mass = mass(low, where(exact, low + 1.0, high))
    log_low, low_slope, curvature = point(low)
    log_high, high_slope, _ = point(high)
    at_low, at_high = _small_exp(log_low - log_mass), _small_exp(log_high - log_mass)
    gradient = at_high - at_low
    hessian = at_high * high_slope - at_low * low_slope + gradient * gradient
    hessian = at_least(where(exact, curvature, hessian), LEAST_HESSIAN)
    return where(exact, -low_slope, gradient) / scale, hessian / (scale * scale)


@formula
def _loss(mass: Any, point: Any, score: Real, lower: Real, upper: Real, scale: Real) -> Real:
    low, high = (lower - score) / scale, (upper - score) / scale
    # An exact time has a density, by time and not by z.
    exact = log(scale) + lower - point(low)[0]
    return where(lower < upper, -mass(low, high), exact)


@formula
def normal_derivatives(score: Real, lower: Real, upper: Real, scale: Real) -> tuple[Real, Real]:
    return _derivatives(_normal_mass, _normal_point, score, lower, upper, scale)


@formula
def normal_loss(score: Real, lower: Real, upper: Real, scale: Real, weight: Real) -> Real:
    return _loss(_normal_mass, _normal_point, score, lower, upper, scale) * weight


@formula
def log_logistic_derivatives(
    score: Real, lower: Real, upper: Real, scale: Real
) -> tuple[Real, Real]:
    return _derivatives(_logistic_mass, _logistic_point, score, lower, upper, scale)


@formula
def log_logistic_loss(score: Real, lower: Real, upper: Real, scale: Real, weight: Real) -> Real:
    return _loss(_logistic_mass, _logistic_point, score, lower, upper, scale) * weight


@formula
def extreme_derivatives(score: Real, lower: Real, upper: Real, scale: Real) -> tuple[Real, Real]:
    return _derivatives(_extreme_mass, _extreme_point, score, lower, upper, scale)


@formula
def extreme_loss(score: Real, lower: Real, upper: Real, scale: Real, weight: Real) -> Real:
    return _loss(_extreme_mass, _extreme_point, score, lower, upper, scale) * weight


AFT_DERIVATIVES = {
    "normal": normal_derivatives,
    "logistic": log_logistic_derivatives,
    "extreme": extreme_derivatives,
}
AFT_LOSSES = {"normal": normal_loss, "logistic": log_logistic_loss, "extreme": extreme_loss}


@formula
def hazard(score: Real, weight: Real) -> Real:
    return exp(clip(score, -300.0, 300.0)) * weight


@formula
def hazard_step(event: Real, at_risk: Real) -> Real:
    return event / at_least(at_risk, 1e-300)


@formula
def cox_derivatives(score: Real, event: Real, baseline: Real) -> tuple[Real, Real]:
    """The hessian leaves out a row's own share of its risk sets, and so bounds the true one."""
    expected = hazard(score, baseline)
    return expected - event, at_least(expected, LEAST_HESSIAN)


@formula
def cox_loss(score: Real, event: Real, at_risk: Real) -> Real:
    return (safe_log(at_risk) - clip(score, -300.0, 300.0)) * event


@formula
def by_half(rank: Real, scale: Real, weight: Real, event: Real) -> tuple[Real, Real]:
    """A row's weighted event if `rank * scale` has an odd whole part, and its weight if not."""
    odd = floor(rank * scale) - 2.0 * floor(rank * scale * 0.5)
    return odd * weight * event, (1.0 - odd) * weight
