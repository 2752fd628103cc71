"""A stand-in for `gbdt_gpu.backends.cuda.device.Device`, at least as strict as hardware."""

import ctypes
import itertools
import threading
import time
import weakref
from collections import Counter
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from unittest import mock

import numpy as np

from gbdt_gpu.backends.cuda import driver, runtime
from gbdt_gpu.backends.cuda.memory import DeviceArray, Properties
from tests.emulator import build, nccl

# Few multiprocessors, so that small tables already give a block several pieces of work.
CARDS = (
    Properties("Emulated 64 KB card", 75, 2, 64 << 10, "emulated 64"),
    Properties("Emulated 227 KB card", 90, 3, 227 << 10, "emulated 227"),
)
MEMORY_BYTES = 2 << 30
_ALIGNMENT = 256
_INVALID_DEVICE = -2
_SHARED_WITHOUT_OPT_IN = 48 << 10

_lock = threading.Lock()
_seeds = itertools.count(1)
_allocations, _listing = weakref.WeakSet(), threading.Lock()


class KernelFault(AssertionError):
    """No RuntimeError, which the runtime would report as a fault of the GPU."""


class Allocation:
    """Dirty memory, with a note of which bytes have been written."""

    def __init__(self, ordinal, nbytes):
        memory = np.full(nbytes + 3 * _ALIGNMENT, 0xA5, np.uint8)
        skip = _ALIGNMENT + -memory.ctypes.data % _ALIGNMENT
        self.ordinal = ordinal
        self.data = memory[skip : skip + nbytes]
        self.address = self.data.ctypes.data
        self.written = np.zeros(nbytes, np.uint8)
        # Whether another library may still be writing it.
        self.is_busy = False
        with _listing:
            _allocations.add(self)


def _live_allocations():
    with _listing:
        return list(_allocations)


def _allocation_at(address):
    for allocation in _live_allocations():
        if 0 <= address - allocation.address < len(allocation.data):
            return allocation
    raise KernelFault(f"{address:#x} is not device memory")


def live_bytes():
    return sum(len(allocation.data) for allocation in _live_allocations())


@dataclass(frozen=True)
class Function:
    name: str
    entry: object
    parameters: list  # as "c8" for a const pointer, or "i4"
    threads: int
    shared_bytes: int


@dataclass(frozen=True, eq=False)
class Copy:
    target: DeviceArray
    source: np.ndarray
    content: np.ndarray


def _overlap(one, other):
    """Whether two spans of memory, each an address and a size, overlap."""
    return one[0] < sum(other) and other[0] < sum(one)


class Exposed:
    """In place of a CuPy array. It has no arithmetic, and the host can only `get` a copy."""

    def __init__(self, device, array, shape):
        self.device, self.array, self.shape = device, array, shape
        self.__cuda_array_interface__ = {
            "shape": shape,
            "typestr": array.dtype.str,
            "strides": (array.dtype.itemsize, array.dtype.itemsize * shape[0])[: len(shape)],
            "data": (array.address, False),
            "version": 3,
        }

    def get(self):
        self.device.download(host := np.empty(self.array.size, self.array.dtype), self.array)
        return host.reshape(self.shape, order="F")


class EmulatedDevice:
    @staticmethod
    def count():
        return len(CARDS)

    @staticmethod
    def current():
        return 0

    @staticmethod
    def holding(address):
        """Only another library's array is asked about, and its stream may not have finished."""
        try:
            allocation = _allocation_at(address)
        except KernelFault:
            return _INVALID_DEVICE
        allocation.is_busy = True
        return allocation.ordinal

    @staticmethod
    def from_dlpack(array):
        return array.__dlpack__()  # the tests' arrays hand over a view in place of a capsule

    def __init__(self, ordinal):
        self._ordinal = ordinal
        # Those past the last are more of the same, for a test that makes its own devices.
        self.properties = replace(CARDS[ordinal % len(CARDS)], address=f"0.{ordinal}")
        nccl.devices[self.stream_address()] = self
        # Calls and launches by name, and the kernels' COUNTERS.
        self.counts = Counter()
        # Copies that are in transit, and the arrays of the work that has not been waited for.
        self._copies, self._in_use = [], set()
        self._pinned, self._staging = weakref.WeakValueDictionary(), weakref.WeakValueDictionary()

    @contextmanager
    def selected(self):
        previous, nccl.selected.device = getattr(nccl.selected, "device", None), self
        try:
            yield
        finally:
            nccl.selected.device = previous

    def stream_address(self):
        return id(self)

    @staticmethod
    def load_nccl():
        return nccl

    def free_bytes(self):
        return MEMORY_BYTES - live_bytes()

    def allocate(self, nbytes):
        assert type(nbytes) is int
        if nbytes > self.free_bytes():
            raise MemoryError(f"out of memory allocating {nbytes:,} bytes")
        self.counts["allocate"] += 1
        allocation = Allocation(self._ordinal, nbytes)
        return allocation.address, allocation

    def release_unused(self):
        self.counts["release"] += 1

    def _bytes(self, array):
        """The memory behind an array, and its marks."""
        allocation = (
            array.owner if isinstance(array.owner, Allocation) else _allocation_at(array.address)
        )
        start = array.address - allocation.address
        if (
            allocation.ordinal != self._ordinal
            or not 0 <= start <= len(allocation.data) - array.nbytes
        ):
            raise KernelFault("an array lies outside its allocation, or on another device")
        if allocation.is_busy and allocation is not array.owner:
            raise KernelFault("another library's array is read before its stream was waited for")
        span = array.address, array.nbytes
        if any(_overlap(span, (copy.target.address, copy.target.nbytes)) for copy in self._copies):
            raise KernelFault("a buffer is used before its copy has finished")
        if self._pinned:
            self._in_use.add(span)
        return allocation.data[start : start + array.nbytes], allocation.written[
            start : start + array.nbytes
        ]

    def zero(self, target):
        self.counts["fill"] += 1
        data, written = self._bytes(target)
        data[:], written[:] = 0, 1

    def staging(self, nbytes):
        memory = np.full(nbytes, 0xA5, np.uint8)
        self._staging[id(memory)] = memory
        return memory

    def upload(self, target, staged):
        if self._staging.pop(id(staged), None) is not staged:
            raise KernelFault("an upload from memory that is not a fresh staging buffer")
        staged.flags.writeable = False
        self._write(target, staged)

    def _write(self, target, source):
        assert (source.dtype, source.shape) == (np.uint8, (target.nbytes,))
        data, written = self._bytes(target)
        data[:], written[:] = source, 1
        self.counts["upload"] += 1
        self.counts["bytes up"] += target.nbytes

    def pinned(self, nbytes):
        memory = np.full(nbytes, 0xA5, np.uint8)
        self._pinned[id(memory)] = memory
        return memory

    def start_copy(self, target, source):
        """Nothing arrives until `finish_copy`."""
        if id(source if source.base is None else source.base) not in self._pinned:
            raise KernelFault("a copy from memory that is not pinned would not overlap")
        if any(_overlap(span, (target.address, target.nbytes)) for span in self._in_use):
            raise KernelFault("a copy overwrites a buffer that earlier work may still use")
        self._bytes(target)
        self._in_use.discard((target.address, target.nbytes))
        self._copies.append(Copy(target, source, source.copy()))
        return self._copies[-1]

    def finish_copy(self, copy):
        self._copies.remove(copy)
        if (copy.source != copy.content).any():
            raise KernelFault("a host buffer is reused before its copy has finished")
        self._write(copy.target, copy.content)
        self._in_use.discard((copy.target.address, copy.target.nbytes))
        self.counts["page"] += 1

    def download(self, target, source):
        data, written = self._bytes(source)
        if not written.all():
            raise KernelFault("a download of uninitialised memory")
        target.view(np.uint8)[:] = data
        self.counts["bytes down"] += source.nbytes
        self.wait()

    def wait(self):
        self.counts["sync"] += 1
        self._in_use.clear()

    def mark(self):
        return time.perf_counter(), self.counts["sync"]

    def has_passed(self, mark):
        return True

    def milliseconds(self, start, stop):
        if self.counts["sync"] == stop[1]:
            raise KernelFault("an event was read before the stream was waited for")
        return (stop[0] - start[0]) * 1000

    def wait_for_others(self):
        self.wait()
        for allocation in _live_allocations():
            allocation.is_busy &= allocation.ordinal != self._ordinal

    def expose(self, array, shape):
        return Exposed(self, array, shape)

    @contextmanager
    def handed_over(self):
        self.wait()
        yield
        self.wait_for_others()

    def compile(self, programs):
        """`load` does that."""

    def load(self, program, kernel, shared_bytes):
        if shared_bytes > self.properties.shared_bytes:
            raise KernelFault(f"{kernel}: too much shared memory")
        library = build.compiled(program)
        describe = getattr(library, f"describe_{kernel}")
        describe.restype = ctypes.c_char_p
        text = describe().decode()
        parameters = [text[start : start + 2] for start in range(0, len(text), 2)]
        threads = program.signatures()[kernel].threads
        return Function(
            kernel, getattr(library, f"run_{kernel}"), parameters, threads, shared_bytes
        )

    def _pack(self, function, arguments):
        values, arrays = [], []
        if len(arguments) != len(function.parameters):
            raise KernelFault(f"{function.name}: wrong number of arguments")
        for index, (wanted, argument) in enumerate(
            zip(function.parameters, arguments, strict=True)
        ):
            if wanted[0] in "cp" and argument is None:
                values.append(np.zeros(1, np.uint64))
            elif wanted[0] in "cp" and isinstance(argument, DeviceArray):
                marks = self._bytes(argument)[1].ctypes.data
                values.append(np.array([argument.address], np.uint64))
                arrays.append(
                    (
                        argument.address,
                        argument.nbytes,
                        marks,
                        argument.dtype.itemsize,
                        wanted[0] == "c",
                    )
                )
            elif isinstance(argument, np.generic) and argument.dtype.str[1:] == wanted:
                values.append(np.array([argument]))
            else:
                raise KernelFault(
                    f"{function.name}: argument {index} must be {wanted}, got {argument!r}"
                )
        return values, np.array(arrays, np.uint64)

    def bind(self, function, threads, shared_bytes, arguments):
        return lambda grid: self._launch(function, grid, threads, shared_bytes, arguments)

    def _launch(self, function, grid, threads, shared_bytes, arguments):
        fits = 0 < grid[0] < 2**31 and 0 < grid[1] < 2**16
        if not fits or threads % 32 or not 0 < threads <= min(function.threads, 1024):
            raise KernelFault(f"{function.name}: cannot launch {grid} blocks of {threads} threads")
        if shared_bytes > (function.shared_bytes or _SHARED_WITHOUT_OPT_IN):
            raise KernelFault(f"{function.name}: too much shared memory without opting in")
        values, arrays = self._pack(function, arguments)
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        library = build.runtime()
        with _lock:
            fault = library.launch(
                function.entry,
                pointers,
                ctypes.c_void_p(arrays.ctypes.data),
                len(arrays),
                grid[0],
                grid[1],
                threads,
                ctypes.c_ulong(shared_bytes),
                ctypes.c_ulong(self.properties.shared_bytes),
                next(_seeds),
            )
            for name in build.COUNTERS:
                self.counts[function.name, name] += getattr(library, build.COUNTERS[name])()
        self.counts.update(["launch", function.name])
        self.counts["launch beside a copy"] += bool(self._copies)
        if fault:
            raise KernelFault(f"{function.name}: {fault.decode()}")


@contextmanager
def emulated_gpus(device_class=EmulatedDevice, self_test=False):
    """Within this, `cuda:0` and `cuda:1` are the two CARDS.

    Without the `self_test`, a kernel's fault shows in the test of its own operation.
    """
    with (
        nullcontext() if self_test else mock.patch.object(runtime, "_guard", None),
        mock.patch.object(runtime, "device_class", return_value=device_class),
        mock.patch.object(driver, "cuda_version", return_value=(13, 0)),
    ):
        yield
