"""The few operations, beyond arithmetic, that a formula may use.

These are their NumPy forms. Their Numba forms are in backends/cpu/runtime/compiling.py, and their
CUDA forms in kernels/common.cuh.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from gbdt_gpu.formulas.tracing import Symbol

# A float, an array of float64, or a Symbol.
Real = Any
Function = TypeVar("Function", bound=Callable[..., Any])

# The formulas that the CPU backend has yet to register with Numba.
NEW_FORMULAS: list[Callable[..., Any]] = []


def formula(function: Function) -> Function:
    """Mark a function as one that compiled code may call."""
    NEW_FORMULAS.append(function)
    return function


def where(condition: Real, if_true: Real, if_false: Real) -> Real:
    if isinstance(condition, Symbol):
        return condition.select(if_true, if_false)
    return np.where(condition, if_true, if_false)


def floor(x: Real) -> Real:
    return x.apply("floor") if isinstance(x, Symbol) else np.floor(x)


def power_of_two(k: Real) -> Real:
    """2**k, for a whole k from -1022 to 1023."""
    if isinstance(k, Symbol):
        return k.apply("power_of_two")
    return ((np.asarray(k).astype(np.int64) + 1023) << 52).view(np.float64)


def binary_exponent(x: Real) -> Real:
    """floor(log2(x)), for a positive normal x."""
    if isinstance(x, Symbol):
        return x.apply("binary_exponent")
    return ((np.asarray(x, np.float64).view(np.int64) >> 52) - 1023).astype(np.float64)
