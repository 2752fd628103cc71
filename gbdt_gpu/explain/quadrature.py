"""Gauss-Legendre rules on (0, 1), with the same bits on every machine."""

import math
from decimal import Context, Decimal, localcontext
from functools import cache

import numpy as np

_NEWTON_STEPS = 7


def _legendre(degree: int, x: Decimal) -> tuple[Decimal, Decimal]:
    """The polynomial's value and slope."""
    before, value = Decimal(1), x
    for n in range(2, degree + 1):
        before, value = value, ((2 * n - 1) * x * value - (n - 1) * before) / n
    return value, degree * (x * value - before) / (x * x - 1)


@cache
def rule(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The points and weights that integrate any polynomial below degree `2 * count`.

    NumPy's come from LAPACK, whose last bits vary. These are found to 50 digits, and then rounded.
    """
    points, weights = np.empty(count), np.empty(count)
    with localcontext(Context(prec=50, traps=[])):
        for index in range(count):
            x = Decimal(math.cos(math.pi * (index + 0.75) / (count + 0.5)))
            for _ in range(_NEWTON_STEPS):
                value, slope = _legendre(count, x)
                x -= value / slope
            points[index], weights[index] = (1 - x) / 2, 1 / ((1 - x * x) * slope * slope)
    return points, weights
