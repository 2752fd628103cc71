"""Arithmetic that every backend shares, written once as branch-free Python.

NumPy broadcasts a formula, Numba compiles it, and `tracing` prints it as CUDA C++. A formula may
use only + - * /, comparisons joined by & and |, other formulas and the functions in `primitives`.
All of these are exactly rounded, so the three give the same bits. It may be defined in any module.

Mark one with `@formula`, and run it over whole arrays with `Vectors.apply`.
"""
