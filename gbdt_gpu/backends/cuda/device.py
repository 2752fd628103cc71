"""The one class that touches CuPy, and all that the emulator replaces.

It uses CuPy's memory pools, copies and calls to the driver, and none of its kernels. All work goes
in order onto one stream, except for the copies of pages. Arguments are checked in `launching`.
Every call leaves the user's current device and stream as they were.
"""

import os
import sys
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial, wraps
from typing import Any

import cupy
import numpy as np

from gbdt_gpu.backends.cuda import compiler
from gbdt_gpu.backends.cuda.memory import DeviceArray, Properties
from gbdt_gpu.backends.cuda.programs import Program
from gbdt_gpu.backends.thread_pool import ThreadPool
from gbdt_gpu.formulas.primitives import Function

runtime, driver = cupy.cuda.runtime, cupy.cuda.driver
_current_context = driver.ctxGetCurrent
_OUT_OF_MEMORY = 2  # cudaErrorMemoryAllocation
_SHARED_WITHOUT_OPT_IN = 48 << 10


@contextmanager
def _selecting(ordinal: int) -> Iterator[None]:
    """Unlike `cupy.cuda.Device`, this opens no context on an unused GPU by going back to it."""
    previous = runtime.getDevice() if _current_context() else None
    if previous != ordinal:
        runtime.setDevice(ordinal)
    try:
        yield
    finally:
        if previous not in (None, ordinal):
            runtime.setDevice(previous)


def _on_device(method: Function) -> Function:
    """Select the GPU for one call, unless it is selected already."""

    @wraps(method)
    def selected(device: "Device", *arguments: Any) -> Any:
        if _current_context() == device.context:
            return method(device, *arguments)
        with device.selected():
            return method(device, *arguments)

    return selected  # type: ignore[return-value]


def _raise_if_out_of_memory(error: Any, nbytes: int, kind: str) -> None:
    """Of CuPy's allocators, only the device pools raise a MemoryError by themselves."""
    if error.status == _OUT_OF_MEMORY:
        raise MemoryError(f"{nbytes:,} bytes of {kind} memory cannot be had") from error


class Device:
    @staticmethod
    def count() -> int:
        """Raises a RuntimeError where there is no driver or no GPU."""
        return int(runtime.getDeviceCount())

    @staticmethod
    def current() -> int:
        return int(runtime.getDevice())

    @staticmethod
    def holding(address: int) -> int:
        """The device whose memory holds an address; negative if none does."""
        try:
            return int(runtime.pointerGetAttributes(address).device)
        except runtime.CUDARuntimeError:
            # Some drivers refuse a thread without a context. CuPy always opens one, in this way.
            runtime.memGetInfo()
            return int(runtime.pointerGetAttributes(address).device)

    @staticmethod
    def from_dlpack(array: Any) -> Any:
        """A view that has `__cuda_array_interface__`."""
        with _selecting(int(array.__dlpack_device__()[1])):  # or CuPy would go back to GPU 0
            return cupy.from_dlpack(array)

    def __init__(self, ordinal: int) -> None:
        self._ordinal = ordinal
        with self.selected():
            self._stream = cupy.cuda.Stream(non_blocking=True)
            self._copier = cupy.cuda.Stream(non_blocking=True)
            self.context = _current_context()
        # Pinned buffers that copies may still be reading.
        self._staged: list[np.ndarray] = []
        card = runtime.getDeviceProperties(ordinal)
        model = {
            "name": card["name"].decode(),
            "architecture": 10 * card["major"] + card["minor"],
            "multiprocessors": card["multiProcessorCount"],
            "shared_bytes": card["sharedMemPerBlockOptin"],
        }
        versions = runtime.driverGetVersion(), cupy.__version__, compiler.nvrtc_version()
        self.properties = Properties(
            **model,
            identity=repr((*model.values(), *versions)),
            # A virtual machine often has all its cards on one bus.
            address=f"{card['pciDomainID']:x}.{card['pciBusID']:x}.{card['pciDeviceID']:x}",
        )

    def selected(self) -> AbstractContextManager[None]:
        """Within this the GPU is the current one, which spares each call from selecting it."""
        return _selecting(self._ordinal)

    @_on_device
    def free_bytes(self) -> int:
        """The free memory, within any limit that the user has set on CuPy's pool."""
        pool = cupy.get_default_memory_pool()
        free, limit = runtime.memGetInfo()[0] + pool.free_bytes(), pool.get_limit()
        return int(min(free, max(0, limit - pool.used_bytes())) if limit else free)

    @_on_device
    def allocate(self, nbytes: int) -> tuple[int, Any]:
        """An address, and an object that frees it when dropped. Raises a MemoryError."""
        # The pool hands freed memory out again only for the stream that it was allocated on.
        # Leaving a `with` block would forget a stream that the user had chosen with `use()`.
        users_stream = cupy.cuda.get_current_stream()
        self._stream.use()
        try:
            pointer = cupy.cuda.alloc(nbytes)
        except runtime.CUDARuntimeError as error:
            _raise_if_out_of_memory(error, nbytes, "device")
            raise
        finally:
            users_stream.use()
        return int(pointer.ptr), pointer

    @_on_device
    def release_unused(self) -> None:
        """Give the memory that the pool keeps back to the driver, for other programs."""
        self.wait()
        cupy.get_default_memory_pool().free_all_blocks()

    @_on_device
    def zero(self, target: DeviceArray) -> None:
        runtime.memsetAsync(target.address, 0, target.nbytes, self._stream.ptr)

    @_on_device
    def staging(self, nbytes: int) -> np.ndarray:
        """Bytes of pinned host memory for one `upload`. Raises a MemoryError."""
        try:
            return np.frombuffer(cupy.cuda.alloc_pinned_memory(nbytes), np.uint8, nbytes)
        except runtime.CUDARuntimeError as error:
            _raise_if_out_of_memory(error, nbytes, "pinned host")
            raise

    @_on_device
    def upload(self, target: DeviceArray, staged: np.ndarray) -> None:
        """Queue a copy of a `staging` buffer, which must not change from now on."""
        address, kind = staged.ctypes.data, runtime.memcpyHostToDevice
        runtime.memcpyAsync(target.address, address, len(staged), kind, self._stream.ptr)
        self._staged.append(staged)

    @_on_device
    def pinned(self, nbytes: int) -> np.ndarray:
        """Bytes of host memory for `start_copy`. Raises a MemoryError."""
        # Not from the pool, which would round the size up to a power of two, and never free it.
        try:
            memory = cupy.cuda.PinnedMemory(nbytes)
        except runtime.CUDARuntimeError as error:
            raise MemoryError(f"{nbytes:,} bytes of host memory cannot be pinned") from error
        return np.frombuffer(cupy.cuda.PinnedMemoryPointer(memory, 0), np.uint8, nbytes)

    @_on_device
    def start_copy(self, target: DeviceArray, source: np.ndarray) -> Any:
        """Copy from pinned memory, in parallel with the other work. Until `finish_copy`, nothing
        may use `target` or change `source`.
        """
        address, kind = source.ctypes.data, runtime.memcpyHostToDevice
        runtime.memcpyAsync(target.address, address, len(source), kind, self._copier.ptr)
        return self._copier.record()

    @_on_device
    def finish_copy(self, copy: Any) -> None:
        copy.synchronize()

    @_on_device
    def download(self, target: np.ndarray, source: DeviceArray) -> None:
        """Copy into a contiguous array, and wait for that and all earlier work."""
        address, kind = target.ctypes.data, runtime.memcpyDeviceToHost
        runtime.memcpyAsync(address, source.address, source.nbytes, kind, self._stream.ptr)
        self._synchronize()

    @_on_device
    def wait(self) -> None:
        """Wait for our own work."""
        self._synchronize()

    def _synchronize(self) -> None:
        """`wait`, for a caller that has selected the GPU, and so need not check again."""
        staged, self._staged = self._staged, []
        self._stream.synchronize()
        staged.clear()

    @_on_device
    def mark(self) -> Any:
        """An event, at this point of the stream."""
        event = cupy.cuda.Event()
        event.record(self._stream)
        return event

    @_on_device
    def has_passed(self, mark: Any) -> bool:
        """Any thread may ask, and none waits."""
        return bool(mark.done)

    def stream_address(self) -> int:
        return int(self._stream.ptr)

    @staticmethod
    def load_nccl() -> Any:
        """`cupy.cuda.nccl`, or None if its library is not installed."""
        # Or NCCL would connect, and take device memory, in the first all-reduce of each size: once
        # the fit has shared the memory out, and too late to turn to Dask's connections.
        os.environ.setdefault("NCCL_RUNTIME_CONNECT", "0")
        with warnings.catch_warnings(action="ignore"):  # CuPy would say so in five lines
            from cupy.cuda import nccl
        return nccl if nccl.available else None

    @_on_device
    def milliseconds(self, start: Any, stop: Any) -> float:
        """The time between two marks, both of which the stream has passed."""
        return float(cupy.cuda.get_elapsed_time(start, stop))

    @_on_device
    def wait_for_others(self) -> None:
        """Wait for all work on the device, on any library's streams."""
        runtime.deviceSynchronize()

    def expose(self, array: DeviceArray, shape: tuple[int, ...]) -> Any:
        """A CuPy array over the same memory, stored by column."""
        memory = cupy.cuda.UnownedMemory(array.address, array.nbytes, array.owner, self._ordinal)
        pointer = cupy.cuda.MemoryPointer(memory, 0)
        return cupy.ndarray(shape, array.dtype, pointer, order="F")

    @contextmanager
    def handed_over(self) -> Iterator[None]:
        """For other code's work on this device, on whichever streams it likes."""
        self.wait()
        with self.selected():
            try:
                yield
            finally:
                self.wait_for_others()

    def compile(self, programs: Collection[Program]) -> None:
        """Compile into the cache, where `load` finds them. `load` also reports any failure."""
        cubin_path = partial(compiler.cubin_path, architecture=self.properties.architecture)
        with suppress(RuntimeError), ThreadPool(len(programs)) as pool:
            list(pool.map(cubin_path, programs))

    @_on_device
    def load(self, program: Program, kernel: str, shared_bytes: int) -> Any:
        """A handle to a kernel, which may be launched with `shared_bytes` of dynamic memory."""
        path = compiler.cubin_path(program, self.properties.architecture)
        function = cupy.RawModule(path=str(path)).get_function(kernel)
        # All loads of a kernel share this limit, so a smaller size must not lower it.
        if shared_bytes > _SHARED_WITHOUT_OPT_IN:
            function.max_dynamic_shared_size_bytes = shared_bytes
        return function.kernel  # this device's, whichever is current later

    def bind(
        self,
        function: Any,
        threads: int,
        shared_bytes: int,
        arguments: Sequence[DeviceArray | np.generic | None],
    ) -> Callable[[tuple[int, int]], None]:
        """A launch with these arguments, which takes its grid and may be made many times."""
        # Calling a CuPy kernel converts every argument anew, which takes far longer than a launch.
        values = np.frombuffer(b"".join(map(_as_word, arguments)), np.uint64)
        addresses = np.arange(len(values), dtype=np.uint64) * 8 + values.ctypes.data
        call = function.ptr, threads, shared_bytes, addresses.ctypes.data
        return partial(self._launch, call, (function, values, addresses))

    @_on_device
    def _launch(self, call: tuple[int, ...], kept_alive: Any, grid: tuple[int, int]) -> None:
        """`kept_alive` owns the memory at the addresses in `call`."""
        function, threads, shared_bytes, arguments = call
        driver.launchKernel(
            function, grid[0], grid[1], 1, threads, 1, 1,
            shared_bytes, self._stream.ptr, arguments, 0,
        )  # fmt: skip


def _as_word(argument: DeviceArray | np.generic | None) -> bytes:
    if isinstance(argument, np.generic):
        return argument.tobytes().ljust(8, b"\0")
    return (0 if argument is None else argument.address).to_bytes(8, sys.byteorder)
