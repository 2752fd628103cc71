"""The CUDA backend: the launch code for kernels/. Only opening a device imports a CUDA package."""
