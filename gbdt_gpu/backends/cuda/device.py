"""The one class that touches CuPy, and all that the emulator replaces.

It uses CuPy's memory pools, copies and launcher, and none of its kernels. All work goes in order
onto one stream, except for the copies of pages. Arguments are checked in `launching`, not here.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import cupy
import numpy as np

from gbdt_gpu.backends.cuda import compiler
from gbdt_gpu.backends.cuda.memory import DeviceArray, Properties
from gbdt_gpu.backends.cuda.programs import Program

runtime = cupy.cuda.runtime
_OUT_OF_MEMORY = 2  # cudaErrorMemoryAllocation


@contextmanager
def _current(ordinal: int) -> Iterator[None]:
    """Unlike `cupy.cuda.Device`, this opens no context on an unused GPU by going back to it."""
    previous = runtime.getDevice() if cupy.cuda.driver.ctxGetCurrent() else ordinal
    runtime.setDevice(ordinal)
    try:
        yield
    finally:
        runtime.setDevice(previous)


@contextmanager
def _allocating(nbytes: int, kind: str) -> Iterator[None]:
    """Of CuPy's allocators, only the device pools raise a MemoryError by themselves."""
    try:
        yield
    except runtime.CUDARuntimeError as error:
        if error.status != _OUT_OF_MEMORY:
            raise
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
        with _current(int(array.__dlpack_device__()[1])):  # or CuPy would go back to GPU 0
            return cupy.from_dlpack(array)

    def __init__(self, ordinal: int) -> None:
        self._ordinal = ordinal
        with _current(self._ordinal):
            self._stream = cupy.cuda.Stream(non_blocking=True)
            self._copier = cupy.cuda.Stream(non_blocking=True)
        # Pinned buffers that copies may still be reading.
        self._staged: list[Any] = []
        found = runtime.getDeviceProperties(ordinal)
        versions = runtime.driverGetVersion(), cupy.__version__, compiler.nvrtc_version()
        self.properties = Properties(
            name=found["name"].decode(),
            architecture=10 * found["major"] + found["minor"],
            multiprocessors=found["multiProcessorCount"],
            shared_bytes=found["sharedMemPerBlockOptin"],
            identity=repr((found["name"], found["pciDomainID"], found["pciBusID"], *versions)),
        )

    def free_bytes(self) -> int:
        """Within any limit that the user has set on CuPy's pool."""
        with _current(self._ordinal):
            pool = cupy.get_default_memory_pool()
            free, limit = runtime.memGetInfo()[0] + pool.free_bytes(), pool.get_limit()
            return int(min(free, max(0, limit - pool.used_bytes())) if limit else free)

    def allocate(self, nbytes: int) -> tuple[int, Any]:
        """An address, and an object that frees it when dropped. Raises a MemoryError."""
        # The pool hands freed memory out again only for the stream that it was allocated on.
        with _current(self._ordinal), self._stream, _allocating(nbytes, "device"):
            pointer = cupy.cuda.alloc(nbytes)
        return int(pointer.ptr), pointer

    def release_unused(self) -> None:
        """Give the memory that the pool keeps back to the driver, for other programs."""
        self.wait()
        with _current(self._ordinal):
            cupy.get_default_memory_pool().free_all_blocks()

    def zero(self, target: DeviceArray) -> None:
        with _current(self._ordinal):
            runtime.memsetAsync(target.address, 0, target.nbytes, self._stream.ptr)

    def upload(self, target: DeviceArray, source: np.ndarray) -> None:
        """Queue a copy of `source`, a flat array of bytes, which is free to change on return."""
        with _current(self._ordinal):
            with _allocating(len(source), "pinned host"):
                pinned = cupy.cuda.alloc_pinned_memory(len(source))
            np.frombuffer(pinned, np.uint8, len(source))[:] = source
            kind = runtime.memcpyHostToDevice
            runtime.memcpyAsync(target.address, pinned.ptr, len(source), kind, self._stream.ptr)
        self._staged.append(pinned)

    def pinned(self, nbytes: int) -> np.ndarray:
        """Bytes of host memory for `start_copy`. Raises a MemoryError."""
        # Not from the pool, which would round the size up to a power of two, and never free it.
        try:
            with _current(self._ordinal):
                memory = cupy.cuda.PinnedMemory(nbytes)
        except runtime.CUDARuntimeError as error:
            raise MemoryError(f"{nbytes:,} bytes of host memory cannot be pinned") from error
        return np.frombuffer(cupy.cuda.PinnedMemoryPointer(memory, 0), np.uint8, nbytes)

    def start_copy(self, target: DeviceArray, source: np.ndarray) -> Any:
        """From pinned memory, beside the other work. Until `finish_copy`, nothing may use `target`
        or change `source`.
        """
        with _current(self._ordinal):
            address, kind = source.ctypes.data, runtime.memcpyHostToDevice
            runtime.memcpyAsync(target.address, address, len(source), kind, self._copier.ptr)
            return self._copier.record()

    def finish_copy(self, copy: Any) -> None:
        with _current(self._ordinal):
            copy.synchronize()

    def download(self, target: np.ndarray, source: DeviceArray) -> None:
        """Copy into a contiguous array, and wait for that and all earlier work."""
        with _current(self._ordinal):
            address, kind = target.ctypes.data, runtime.memcpyDeviceToHost
            runtime.memcpyAsync(address, source.address, source.nbytes, kind, self._stream.ptr)
        self.wait()

    def wait(self) -> None:
        """Wait for our own work."""
        staged, self._staged = self._staged, []
        with _current(self._ordinal):
            self._stream.synchronize()
        staged.clear()

    def mark(self) -> Any:
        """An event, at this point of the stream."""
        with _current(self._ordinal):
            event = cupy.cuda.Event()
            event.record(self._stream)
        return event

    def milliseconds(self, start: Any, stop: Any) -> float:
        """The time between two marks, both of which the stream has passed."""
        with _current(self._ordinal):
            return float(cupy.cuda.get_elapsed_time(start, stop))

    def wait_for_others(self) -> None:
        """Wait for all work on the device, on any library's streams."""
        with _current(self._ordinal):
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
        with _current(self._ordinal):
            try:
                yield
            finally:
                runtime.deviceSynchronize()

    def load(self, program: Program, kernel: str, shared_bytes: int) -> Any:
        """A handle to a kernel, which may be launched with `shared_bytes` of dynamic memory."""
        path = compiler.cubin_path(program, self.properties.architecture)
        with _current(self._ordinal):
            function = cupy.RawModule(path=str(path)).get_function(kernel)
            if shared_bytes:
                function.max_dynamic_shared_size_bytes = shared_bytes
        return function

    def launch(
        self,
        function: Any,
        grid: tuple[int, int],
        threads: int,
        shared_bytes: int,
        arguments: Sequence[DeviceArray | np.generic | None],
    ) -> None:
        # CuPy passes a NumPy scalar as its own bytes, and None as a null pointer.
        values = [np.uint64(a.address) if isinstance(a, DeviceArray) else a for a in arguments]
        with _current(self._ordinal):
            function(grid, (threads,), tuple(values), shared_mem=shared_bytes, stream=self._stream)
