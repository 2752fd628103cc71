"""What NVIDIA driver this machine has. This uses the standard library alone.

Run as a script, it prints the extra that suits the driver, or nothing where there is none.
"""

import ctypes
import sys
from functools import cache
from pathlib import Path

# CUDA 13 dropped the cards before this compute capability.
_OLDEST_FOR_CUDA13 = 75
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # of CUdevice_attribute


@cache
def _library() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None


def cuda_version() -> tuple[int, int] | None:
    """The newest CUDA that the driver runs, or None without a driver. This does not start CUDA."""
    library, version = _library(), ctypes.c_int()
    if library is None or library.cuDriverGetVersion(ctypes.byref(version)) != 0:
        return None
    return version.value // 1000, version.value % 1000 // 10


def release() -> str:
    """The kernel module's own account of its version, where the system shows it."""
    try:
        return Path("/proc/driver/nvidia/version").read_text().partition("\n")[0]
    except OSError:
        return ""


def _first_architecture() -> int | None:
    library, device, major, minor = _library(), ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    if library is None or library.cuInit(0) or library.cuDeviceGet(ctypes.byref(device), 0):
        return None
    library.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, device)
    library.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, device)
    return 10 * major.value + minor.value


def suitable_extra() -> str | None:
    version = cuda_version()
    if version is None or version[0] < 12:
        return None
    old_card = (_first_architecture() or _OLDEST_FOR_CUDA13) < _OLDEST_FOR_CUDA13
    return "cuda12" if version[0] == 12 or old_card else "cuda13"


if __name__ == "__main__":
    print(suitable_extra() or "")
