"""Compiling with Numba, and sharing compiled calls among threads."""
