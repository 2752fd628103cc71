"""The CPU backend: Numba functions that release the GIL, on a plain thread pool."""
