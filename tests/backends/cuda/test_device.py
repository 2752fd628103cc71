"""The one class that the emulator replaces, checked as far as that goes without a GPU."""

import ctypes
import functools
import inspect
import re
import weakref
from unittest import mock

import numpy as np
import pytest

from gbdt_gpu.backends.cuda import programs, runtime
from tests.emulator.device import EmulatedDevice

cupy = pytest.importorskip("cupy")
from gbdt_gpu.backends.cuda import device  # noqa: E402

CudaError = cupy.cuda.runtime.CUDARuntimeError


def methods(kind):
    found = inspect.getmembers(kind, inspect.isfunction)
    return {n: list(inspect.signature(f).parameters) for n, f in found if not n.startswith("_")}


def test_the_emulator_has_the_same_methods():
    assert methods(EmulatedDevice) == methods(device.Device)


def test_every_name_that_it_takes_from_cupy_exists():
    names = set(re.findall(r"(?<![.`])\b(?:cupy|runtime)(?:\.\w+)+", inspect.getsource(device)))
    assert len(names) > 10
    for name in names:
        assert functools.reduce(getattr, name.split("."), device) is not None
    assert hasattr(cupy.RawKernel, "max_dynamic_shared_size_bytes")
    assert issubclass(cupy.cuda.runtime.CUDARuntimeError, RuntimeError)
    assert issubclass(cupy.cuda.memory.OutOfMemoryError, MemoryError)


class HostMemory(bytearray):
    @property
    def ptr(self):
        return np.frombuffer(self, np.uint8).ctypes.data


@pytest.fixture
def lazy_cupy(monkeypatch):
    """A CuPy whose stream copies only when it is waited for, and only from memory still held."""
    fake, queue, pinned = mock.MagicMock(__version__="0"), [], weakref.WeakValueDictionary()

    def pin(nbytes):
        memory = HostMemory(nbytes + 512)
        pinned[memory.ptr] = memory
        return memory

    def synchronize():
        while queue:
            target, source, nbytes, kind, _ = queue.pop(0)
            assert kind is fake.cuda.runtime.memcpyDeviceToHost or source in pinned
            ctypes.memmove(target, source, nbytes)

    fake.cuda.alloc, fake.cuda.alloc_pinned_memory = HostMemory, pin
    fake.cuda.runtime.CUDARuntimeError = CudaError
    fake.cuda.Stream().synchronize = synchronize
    fake.cuda.runtime.memcpyAsync = lambda *copy: queue.append(copy)
    fake.cuda.runtime.getDeviceProperties.return_value = {
        "name": b"card",
        "pciDomainID": 0,
        "pciBusID": 1,
        "major": 8,
        "minor": 6,
        "multiProcessorCount": 1,
        "sharedMemPerBlockOptin": 99 << 10,
    }
    monkeypatch.setattr(device, "cupy", fake)
    monkeypatch.setattr(device, "runtime", fake.cuda.runtime)
    return fake, pinned


def test_pinned_buffers_live_until_their_copies_end(lazy_cupy, monkeypatch):
    monkeypatch.setattr(runtime, "UPLOAD_PIECE_BYTES", 1000)
    gpu, host = runtime.Gpu(0, device.Device(0)), np.arange(1000.0)
    array = gpu.upload(host)
    host[:] = 0
    assert gpu.download(array).tolist() == list(range(1000))
    assert not lazy_cupy[1]


@pytest.mark.parametrize(("context", "visited"), [(0, {1}), (0xC0, {0, 1})])
def test_it_goes_back_only_to_a_gpu_that_was_in_use(lazy_cupy, context, visited):
    cuda = lazy_cupy[0].cuda
    cuda.driver.ctxGetCurrent.return_value, cuda.runtime.getDevice.return_value = context, 0
    device.Device(1).wait_for_others()
    assert {call.args[0] for call in cuda.runtime.setDevice.call_args_list} == visited


def test_dlpack_opens_no_other_gpu(lazy_cupy):
    fake, runtime = lazy_cupy[0], lazy_cupy[0].cuda.runtime
    fake.cuda.driver.ctxGetCurrent.return_value = 0
    fake.from_dlpack = lambda array: runtime.setDevice.call_args.args  # CuPy goes back to this
    assert device.Device.from_dlpack(mock.Mock(__dlpack_device__=lambda: (2, 1))) == (1,)


def test_a_pointer_is_looked_up_again_with_a_context(lazy_cupy):
    runtime = lazy_cupy[0].cuda.runtime
    runtime.pointerGetAttributes.side_effect = CudaError(1), mock.Mock(device=1)
    assert device.Device.holding(512) == 1
    runtime.memGetInfo.assert_called_once()


@pytest.mark.parametrize(("limit", "free"), [(0, 1050), (400, 100), (200, 0), (9999, 1050)])
def test_free_memory_keeps_to_the_pools_limit(lazy_cupy, limit, free):
    fake, pool = lazy_cupy[0], lazy_cupy[0].get_default_memory_pool()
    fake.cuda.runtime.memGetInfo.return_value = 1000, 2000
    pool.free_bytes, pool.used_bytes, pool.get_limit = lambda: 50, lambda: 300, lambda: limit
    assert device.Device(0).free_bytes() == free


@pytest.mark.parametrize(("status", "error"), [(2, MemoryError), (700, CudaError)])
def test_an_allocator_without_a_pool_runs_out_of_memory_too(lazy_cupy, status, error):
    assert "MemoryAllocation" in str(CudaError(2))
    lazy_cupy[0].cuda.alloc = mock.Mock(side_effect=CudaError(status))
    with pytest.raises(error):
        device.Device(0).allocate(8)


def test_a_launch_passes_cupy_a_cubin_and_typed_scalars(lazy_cupy):
    fake, gpu = lazy_cupy[0], runtime.Gpu(0, device.Device(0))
    lines = gpu.empty(5, np.uint64)
    gpu.kernel(programs.plain("fill"), "fill_lines", 64 << 10)((2, 3), None, 5, lines)
    with open(fake.RawModule.call_args.kwargs["path"], "rb") as cubin:
        assert cubin.read(4) == b"\x7fELF"
    function = fake.RawModule().get_function()
    assert function.max_dynamic_shared_size_bytes == 64 << 10
    arguments = None, 5, lines.address
    function.assert_called_once_with(
        (2, 3), (256,), arguments, shared_mem=64 << 10, stream=fake.cuda.Stream()
    )
    assert list(map(type, function.call_args.args[2])) == [type(None), np.int64, np.uint64]
