"""Runs kernels/ and the real launch code on the CPU. It shows logic, never speed.

g++ compiles each kernel file against `cuda.h`, with a hook on every load and store. `scheduler.cpp`
runs a fiber per CUDA thread, in shuffled order, and `checker.cpp` judges each access. `device.py`
stands in for the one class that touches CuPy; `stand_in/` goes beneath real CuPy instead.
"""
