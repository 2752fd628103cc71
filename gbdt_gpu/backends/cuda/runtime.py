"""Typed arrays and checked launches over a device, real or emulated.

CuPy checks no kernel argument, and turns an empty grid into one block. So every launch is checked
here against the signature in the kernel's source.
"""

import importlib
import numbers
import os
from functools import cache, lru_cache
from typing import Any

import numpy as np

from gbdt_gpu.backends.cuda.memory import DeviceArray, Properties
from gbdt_gpu.backends.cuda.programs import Parameter, Program

MAX_GRID = (2**31 - 1, 65_535)
# The host fills one pinned piece while the device copies the last, and waits after a few.
UPLOAD_PIECE_BYTES = 8 << 20
STAGED_BYTES = 64 << 20
# Enough blocks of 256 threads to fill a multiprocessor.
_BLOCKS_PER_MULTIPROCESSOR = 8
_BYTE = np.dtype(np.uint8)


class NoGpuError(RuntimeError):
    """A GPU cannot be used. The message says why."""


class GpuError(RuntimeError):
    """A GPU has failed at its work."""

    def __init__(self, what: str, error: Exception | None = None) -> None:
        advice = (
            "CUDA may refuse all further work in this process. Start a new one, and run "
            "`gbdt-gpu doctor`; device='cpu' gives the same model, and can resume a checkpoint"
        )
        super().__init__(f"{what} ({first_line(error)}). {advice}" if error else what)


class GpuMemoryError(MemoryError):
    """`needed` bytes could not be had on `gpu`, where `free` were left."""

    def __init__(self, gpu: "Gpu", needed: int, free: int) -> None:
        super().__init__(f"GPU {gpu.ordinal} has no room for {needed:,} bytes more")
        self.gpu, self.needed, self.free = gpu, needed, free


@cache
def _maker(dtype: np.dtype) -> Any:
    """Looking a NumPy scalar up is quicker than making one."""
    return lru_cache(1024)(dtype.type)


class Kernel:
    def __init__(self, device: Any, program: Program, name: str, shared_bytes: int) -> None:
        if shared_bytes > device.properties.shared_bytes:
            raise ValueError(f"{name} asks for {shared_bytes} bytes of shared memory: too many")
        signature = program.signatures()[name]
        self.name = name
        self.threads = signature.threads
        self._parameters = signature.parameters
        listed = list(enumerate(signature.parameters))
        self._pointers = [(index, each.dtype) for index, each in listed if each.is_pointer]
        self._scalars: list[tuple[int, Any]] = [
            (index, each.dtype.kind in "iu" and _maker(each.dtype))
            for index, each in listed
            if not each.is_pointer
        ]
        self._device = device
        self._shared_bytes = shared_bytes
        self._function = device.load(program, name, shared_bytes)

    def _checked(self, parameter: Parameter, value: Any) -> DeviceArray | np.generic | None:
        if parameter.is_pointer:
            if value is None or (isinstance(value, DeviceArray) and value.dtype == parameter.dtype):
                return value
        elif isinstance(value, numbers.Integral if parameter.dtype.kind in "iu" else float):
            # From a Python number, NumPy raises an OverflowError rather than wrap around.
            return parameter.dtype.type(value.item() if isinstance(value, np.generic) else value)
        wanted = f"{'a device array of ' * parameter.is_pointer}{parameter.dtype}"
        found = f"{type(value).__name__} {getattr(value, 'dtype', '')}"
        raise TypeError(f"{self.name}: {parameter.name} must be {wanted}, got {found}")

    def __call__(self, grid: tuple[int, int], *arguments: Any) -> None:
        if len(arguments) != len(self._parameters):
            count = len(self._parameters)
            raise TypeError(f"{self.name} takes {count} arguments, got {len(arguments)}")
        if not (0 < grid[0] <= MAX_GRID[0] and 0 < grid[1] <= MAX_GRID[1]):
            raise ValueError(f"{self.name} cannot be launched on a grid of {grid}")
        checked = list(arguments)
        # The two usual cases are told first, for speed.
        for index, dtype in self._pointers:
            if type(value := checked[index]) is not DeviceArray or value.dtype is not dtype:
                checked[index] = self._checked(self._parameters[index], value)
        for index, integer in self._scalars:
            value = checked[index]
            usual = integer and type(value) is int
            checked[index] = (
                integer(value) if usual else self._checked(self._parameters[index], value)
            )
        grid = int(grid[0]), int(grid[1])
        try:
            self._device.launch(self._function, grid, self.threads, self._shared_bytes, checked)
        except RuntimeError as error:
            raise GpuError(f"the GPU failed to launch {self.name}", error) from error


class Gpu:
    def __init__(self, ordinal: int, device: Any) -> None:
        self.ordinal = ordinal
        self.device = device
        self.properties: Properties = device.properties
        self._kernels: dict[tuple[Program, str, int], Kernel] = {}
        self._staged_bytes = 0

    def kernel(self, program: Program, name: str, shared_bytes: int = 0) -> Kernel:
        key = program, name, shared_bytes
        return self._kernels.get(key) or self._kernels.setdefault(key, Kernel(self.device, *key))

    def grid(self, blocks: int, lines: int = 1) -> tuple[int, int]:
        """For a kernel that loops over its work: `blocks` for each line, or as many as can run."""
        resident = self.properties.multiprocessors * _BLOCKS_PER_MULTIPROCESSOR
        return min(blocks, -(-resident // lines)), lines

    def each(self, kernel: Kernel, count: int, lines: int = 1) -> tuple[int, int]:
        """The grid for a kernel whose threads loop over `count` elements of each line."""
        return self.grid(-(-count // kernel.threads), lines)

    def empty(self, size: int, dtype: Any) -> DeviceArray:
        dtype = np.dtype(dtype)
        try:
            address, owner = self.device.allocate(n_bytes := max(1, int(size) * dtype.itemsize))
        except MemoryError as error:
            raise GpuMemoryError(self, n_bytes, self.device.free_bytes()) from error
        return DeviceArray(address, int(size), dtype, owner)

    def zero(self, array: DeviceArray) -> DeviceArray:
        self.device.zero(array)
        return array

    def upload(self, host: np.ndarray, into: DeviceArray | None = None) -> DeviceArray:
        """Copy to a new array, or to the start of `into`, and return the part that was written."""
        if into is not None and into.dtype != host.dtype:
            raise TypeError(f"cannot upload {host.dtype} into {into.dtype}")
        array = self.empty(host.size, host.dtype) if into is None else into.part(0, host.size)
        source = np.ndarray(host.nbytes, _BYTE, np.ascontiguousarray(host))
        for start in range(0, len(source), UPLOAD_PIECE_BYTES):
            if self._staged_bytes >= STAGED_BYTES:
                self._staged_bytes = 0
                self.device.wait()
            piece = source[start : start + UPLOAD_PIECE_BYTES]
            target = DeviceArray(array.address + start, len(piece), _BYTE, array.owner)
            self.device.upload(target, piece)
            self._staged_bytes += len(piece)
        return array

    def download(self, array: DeviceArray) -> np.ndarray:
        host = np.empty(array.size, array.dtype)
        if array.size:
            self._staged_bytes = 0
            try:
                self.device.download(host, array)
            except RuntimeError as error:  # where a kernel's fault shows
                raise GpuError("work on the GPU has failed", error) from error
        return host


class Scratch:
    """Device memory that is reused, and replaced by a larger piece only if it has to be."""

    def __init__(self, gpu: Gpu, size: int, dtype: Any) -> None:
        self._gpu = gpu
        self._array = gpu.empty(size, dtype)

    def take(self, size: int) -> DeviceArray:
        if size > self._array.size:
            self._array = self._gpu.empty(max(size, 2 * self._array.size), self._array.dtype)
        return self._array.part(0, size)

    def holding(self, host: np.ndarray) -> DeviceArray:
        return self._gpu.upload(host, self.take(host.size))


@cache
def _load_device_class() -> tuple[Any, int]:
    try:
        device_class = importlib.import_module("gbdt_gpu.backends.cuda.device").Device
    except ImportError as error:
        raise NoGpuError(f"CuPy cannot be imported ({first_line(error)})") from error
    try:
        device_class.count()
    except RuntimeError as error:
        raise NoGpuError(f"CUDA finds no GPU ({first_line(error)})") from error
    return device_class, os.getpid()


def first_line(error: Exception) -> str:
    return next((line for line in str(error).splitlines() if any(map(str.isalpha, line))), "")


def device_class() -> Any:
    """`device.Device`, once CUDA is known to work in this process."""
    found, process = _load_device_class()
    if process != os.getpid():
        raise NoGpuError(
            "CUDA cannot be used in a process forked after its first use; "
            "start workers with multiprocessing's 'spawn' method"
        )
    return found


@cache
def _open(kind: Any, ordinal: int) -> Gpu:
    if ordinal >= kind.count():
        raise NoGpuError(f"there is no GPU number {ordinal}: CUDA finds {kind.count()}")
    try:
        return Gpu(ordinal, kind(ordinal))
    except (ImportError, RuntimeError) as error:
        raise NoGpuError(f"GPU {ordinal} cannot be opened ({first_line(error)})") from error


def open_gpu(ordinal: int | None = None) -> Gpu:
    """The process's one `Gpu` of that number; by default, CUDA's current one."""
    kind = device_class()
    return _open(kind, kind.current() if ordinal is None else ordinal)
