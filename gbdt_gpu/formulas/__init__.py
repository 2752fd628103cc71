"""Arithmetic that every backend shares, written once as branch-free Python.

NumPy broadcasts a formula, Numba compiles it, and `tracing` prints it as CUDA C++. A formula may
use only + - * /, comparisons, other formulas and the functions in `primitives`. All of these are
exactly rounded, so the three give the same bits.
"""

# Each module adds its own to `primitives.FORMULAS`, which must be whole before any is compiled.
from gbdt_gpu.formulas import arithmetic, gain, losses, random, ranking, survival  # noqa: F401
