"""Elementary functions. exp and log are ours: NumPy's, LLVM's and CUDA's differ in the last bit."""

import math

from gbdt_gpu.formulas.primitives import Real, binary_exponent, floor, formula, power_of_two, where

# ln 2 in two parts. The first ends in enough zero bits that its product with an exponent is exact.
_LN2_HIGH = 0.6931471803691238
_LN2_LOW = 1.9082149292705877e-10
_LOG2_E = 1.4426950408889634
_SQRT2 = 1.4142135623730951

_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(23, 0, -2))


@formula
def at_least(x: Real, low: Real) -> Real:
    return where(x > low, x, low)


@formula
def clip(x: Real, low: Real, high: Real) -> Real:
    return at_least(where(x < high, x, high), low)


@formula
def absolute(x: Real) -> Real:
    return at_least(x, -x)


@formula
def sign(x: Real) -> Real:
    return where(x > 0.0, 1.0, where(x < 0.0, -1.0, 0.0))


@formula
def exp(x: Real) -> Real:
    """e**x, with x held within ±700 so that the result is a finite normal number."""
    x = clip(x, -700.0, 700.0)
    k = floor(x * _LOG2_E + 0.5)
    remainder = (x - k * _LN2_HIGH) - k * _LN2_LOW
    total = 0.0
    for coefficient in _EXP_SERIES:
        total = total * remainder + coefficient
    return total * power_of_two(k)


@formula
def log(x: Real) -> Real:
    """The natural logarithm, for x from 1e-300 to 1e300."""
    k = binary_exponent(x * _SQRT2)
    mantissa = x * power_of_two(-k)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    total = 0.0
    for coefficient in _ATANH_SERIES:
        total = total * (ratio * ratio) + coefficient
    return k * _LN2_HIGH + (total * ratio + k * _LN2_LOW)


@formula
def safe_log(x: Real) -> Real:
    return log(clip(x, 1e-300, 1e300))


@formula
def softplus(x: Real) -> Real:
    """log(1 + e**x), to 2e-16 absolute."""
    return at_least(x, 0.0) + log(1.0 + exp(-absolute(x)))
