"""A GPU, real or emulated, with its arrays and kernels; and how a process opens one."""

import importlib
import os
import threading
from collections.abc import Callable
from functools import cache
from itertools import accumulate
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from gbdt_gpu.backends.cuda.errors import GpuError, NoGpuError, first_line, reports_faults
from gbdt_gpu.backends.cuda.launching import Arguments, Kernel
from gbdt_gpu.backends.cuda.memory import DeviceArray, Properties
from gbdt_gpu.backends.cuda.programs import Program

__all__ = ["Gpu", "GpuError", "GpuMemoryError", "NoGpuError", "Scratch", "first_line", "open_gpu"]

# The host fills one pinned piece while the device copies the last, and waits after a few.
PIECE_BYTES = 4 << 20
STAGED_BYTES = 64 << 20
# More than these would only compete for the host's memory bandwidth.
COPYING_THREADS = 8
# Enough blocks of 256 threads to fill a multiprocessor.
_BLOCKS_PER_MULTIPROCESSOR = 8
_BYTE = np.dtype(np.uint8)
_ALIGNMENT = 16  # enough for every record


class GpuMemoryError(MemoryError):
    """`needed` bytes could not be had on `gpu`, where `free` were left."""

    def __init__(self, gpu: "Gpu", needed: int, free: int) -> None:
        super().__init__(f"GPU {gpu.ordinal} has no room for {needed:,} bytes more")
        self.gpu, self.needed, self.free = gpu, needed, free


class Gpu:
    def __init__(self, ordinal: int, device: Any, guard: "Guard | None" = None) -> None:
        """`guard` is called before any kernel is first handed out, and may raise."""
        self._guard = guard
        # The traits of the programs that the work at hand will need, as far as they are known.
        self.expected: dict[str, Any] = {}
        self.ordinal = ordinal
        self.device = device
        self.properties: Properties = device.properties
        self._kernels: dict[tuple[Program, str, int], Kernel] = {}
        self._compiled: set[Program] = set()
        self._staged_bytes = 0
        # Held by the one fit that may sum over workers on it.
        self.all_reducing = threading.Lock()
        # By Forest or TraversalPlan, its copy on the device.
        self.models: WeakKeyDictionary[Any, Arguments] = WeakKeyDictionary()

    def kernel(self, program: Program, name: str, shared_bytes: int = 0) -> Kernel:
        key = program, name, shared_bytes
        if (kernel := self._kernels.get(key)) is None:
            if self._guard:
                self._guard(self, program, name)
            kernel = self._kernels[key] = Kernel(self.device, program, name, shared_bytes)
        return kernel

    def compile(self, programs: list[Program]) -> None:
        """Compile in parallel now, and not one by one as the kernels are asked for."""
        if wanted := set(programs) - self._compiled:
            self.device.compile(wanted)
            self._compiled |= wanted

    def kernels_launched(self) -> set[tuple[Program, str]]:
        return {key[:2] for key, kernel in self._kernels.items() if kernel.has_run}

    def grid(self, blocks: int, height: int = 1) -> tuple[int, int]:
        """For a kernel that loops over its work: `blocks` by `height`, or as many as can run."""
        resident = self.properties.multiprocessors * _BLOCKS_PER_MULTIPROCESSOR
        return min(blocks, -(-resident // height)), height

    def grid_over(self, kernel: Kernel, count: int, height: int = 1) -> tuple[int, int]:
        """The grid for a kernel whose threads loop over `count` elements, for each blockIdx.y."""
        return self.grid(-(-count // kernel.threads), height)

    @reports_faults
    def free_bytes(self) -> int:
        return int(self.device.free_bytes())

    @reports_faults
    def wait(self) -> None:
        self._staged_bytes = 0
        self.device.wait()

    @reports_faults
    def wait_for_others(self) -> None:
        self.device.wait_for_others()

    @reports_faults
    def empty(self, size: int, dtype: Any) -> DeviceArray:
        dtype = np.dtype(dtype)
        try:
            address, owner = self.device.allocate(n_bytes := max(1, int(size) * dtype.itemsize))
        except MemoryError as error:
            raise GpuMemoryError(self, n_bytes, self.device.free_bytes()) from error
        return DeviceArray(address, int(size), dtype, owner)

    @reports_faults
    def zero(self, array: DeviceArray) -> DeviceArray:
        self.device.zero(array)
        return array

    def zeros(self, size: int, dtype: Any) -> DeviceArray:
        return self.zero(self.empty(size, dtype))

    @reports_faults
    def upload(self, host: np.ndarray, into: DeviceArray | None = None) -> DeviceArray:
        """Copy to a new array, or to the start of `into`, and return the part that was written."""
        if into is not None and into.dtype != host.dtype:
            raise TypeError(f"cannot upload {host.dtype} into {into.dtype}")
        array = self.empty(host.size, host.dtype) if into is None else into.part(0, host.size)
        source = np.ndarray(host.nbytes, _BYTE, np.ascontiguousarray(host))
        for start in range(0, len(source), PIECE_BYTES):
            piece = source[start : start + PIECE_BYTES]
            staged = self.staging(len(piece))
            staged[:] = piece
            self.send(staged, DeviceArray(array.address + start, len(piece), _BYTE, array.owner))
        return array

    def upload_together(self, arrays: dict[str, np.ndarray]) -> dict[str, DeviceArray]:
        """Upload flat arrays in one copy, which is quicker if they are small."""
        padded = [-(-array.nbytes // _ALIGNMENT) * _ALIGNMENT for array in arrays.values()]
        starts = list(accumulate(padded, initial=0))
        host = np.zeros(starts.pop(), _BYTE)
        for array, start in zip(arrays.values(), starts, strict=True):
            host[start : start + array.nbytes] = np.ascontiguousarray(array).view(_BYTE).ravel()
        whole = self.upload(host)
        return {
            name: whole.part(start, array.nbytes).view(array.dtype)
            for (name, array), start in zip(arrays.items(), starts, strict=True)
        }

    @reports_faults
    def staging(self, nbytes: int) -> np.ndarray:
        """Pinned bytes of host memory, to be filled and then passed to `send`."""
        return self.device.staging(nbytes)  # type: ignore[no-any-return]

    @reports_faults
    def send(self, staged: np.ndarray, target: DeviceArray) -> None:
        if self._staged_bytes >= STAGED_BYTES:
            self.wait()
        self.device.upload(target, staged)
        self._staged_bytes += len(staged)

    @reports_faults
    def download(self, array: DeviceArray, pinned: bool = False) -> np.ndarray:
        """A copy to `pinned` memory is quicker, but should not be kept for long."""
        size, dtype = array.size, array.dtype
        host = self.staging(array.nbytes).view(dtype) if pinned else np.empty(size, dtype)
        if array.size:
            self._staged_bytes = 0
            self.device.download(host, array)
        return host


Guard = Callable[[Gpu, Program, str], None]
_guard: Guard | None = None


def guard_kernels(guard: Guard) -> None:
    """Have `guard` approve each kernel on every GPU that `open_gpu` returns."""
    global _guard
    _guard = guard


def _ask_guard(gpu: Gpu, program: Program, kernel: str) -> None:
    if _guard:
        _guard(gpu, program, kernel)


class Scratch:
    """Device memory that is reused, and replaced by a larger piece only if it has to be."""

    def __init__(self, gpu: Gpu, size: int, dtype: Any, zeroed: bool = False) -> None:
        """Its first use allocates `size` elements or more. With `zeroed`, they start as zeros."""
        self._gpu, self._least, self._dtype, self._zeroed = gpu, size, dtype, zeroed
        self._array: DeviceArray | None = None

    def take(self, size: int) -> DeviceArray:
        if self._array is None or size > self._array.size:
            self._array = self._gpu.empty(max(size, self._least), self._dtype)
            self._least = 2 * self._array.size
            if self._zeroed:
                self._gpu.zero(self._array)
        return self._array.part(0, size)

    def holding(self, host: np.ndarray) -> DeviceArray:
        return self._gpu.upload(host, self.take(host.size))


@cache
def load_device_class() -> tuple[Any, int]:
    try:
        device_class = importlib.import_module("gbdt_gpu.backends.cuda.device").Device
    except ImportError as error:
        raise NoGpuError(f"CuPy cannot be imported ({first_line(error)})") from error
    try:
        device_class.count()
    except RuntimeError as error:
        raise NoGpuError(f"CUDA finds no GPU ({first_line(error)})") from error
    return device_class, os.getpid()


def device_class() -> Any:
    """`device.Device`, once CUDA is known to work in this process."""
    loaded_class, process = load_device_class()
    if process != os.getpid():
        raise NoGpuError(
            "CUDA cannot be used in a process forked after its first use; "
            "start workers with multiprocessing's 'spawn' method"
        )
    return loaded_class


@cache
def _open(device_type: Any, ordinal: int) -> Gpu:
    if ordinal >= device_type.count():
        raise NoGpuError(f"there is no GPU number {ordinal}: CUDA finds {device_type.count()}")
    try:
        return Gpu(ordinal, device_type(ordinal), _ask_guard)
    except (ImportError, RuntimeError) as error:
        raise NoGpuError(f"GPU {ordinal} cannot be opened ({first_line(error)})") from error


def open_gpu(ordinal: int | None = None) -> Gpu:
    """The process's one `Gpu` of that number; by default, CUDA's current one."""
    device_type = device_class()
    return _open(device_type, device_type.current() if ordinal is None else ordinal)
