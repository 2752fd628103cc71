"""The one class that touches CuPy, through real CuPy and the stand-in for CUDA. No GPU runs."""

import inspect
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import gbdt_gpu as gg
from gbdt_gpu.backends.cuda import runtime
from tests import tables
from tests.emulator import stand_in
from tests.emulator.device import EmulatedDevice
from tests.emulator.stand_in.process import through_cupy

X = tables.features(200, 3)


def methods(kind):
    functions = inspect.getmembers(kind, inspect.isfunction)
    return {n: list(inspect.signature(f).parameters) for n, f in functions if not n.startswith("_")}


@through_cupy
def test_the_emulator_has_the_same_methods():
    assert methods(EmulatedDevice) == methods(runtime.device_class())


@through_cupy
def test_pinned_buffers_live_until_their_copies_end():
    gpu, host = runtime.open_gpu(), np.arange(1000.0)
    with mock.patch.object(runtime, "PIECE_BYTES", 1000):
        array = gpu.upload(host)
    host[:] = 0
    assert gpu.download(array).tolist() == list(range(1000))


@through_cupy
def test_the_stand_in_notices_a_pinned_buffer_that_is_reused_too_early():
    gpu = runtime.open_gpu()
    staged, array = gpu.staging(8), gpu.empty(8, np.uint8)
    staged[:] = 1
    gpu.send(staged, array)
    staged[:] = 2
    assert gpu.download(array).tolist() == [2] * 8


@through_cupy
@pytest.mark.parametrize("device", ["cuda:0", "cuda:1"])
@pytest.mark.parametrize("chosen_by", ["use", "with"])
def test_the_users_stream_and_device_stay_current_after_errors_too(device, chosen_by):
    import cupy

    stream, seen = cupy.cuda.Stream(), []

    def note(_=None):
        seen.append((cupy.cuda.get_current_stream(), cupy.cuda.runtime.getDevice()))

    def work():
        data = gg.Dataset(X, tables.labels(X))
        params = {"device": device, "n_estimators": 2, "max_depth": 2}
        gg.train(params, data, [data], callbacks=[note]).predict(X, device=device)
        note()
        with pytest.raises(ValueError, match="overflow"):
            gg.train(params | {"learning_rate": 1e308, "n_estimators": 3}, data)
        note()
        with pytest.raises(MemoryError):
            runtime.open_gpu(int(device[-1])).empty(1 << 40, np.uint8)
        note()

    if chosen_by == "with":
        with stream:
            work()
    else:
        stream.use()
        work()
        cupy.cuda.Stream.null.use()
    assert seen == [(stream, 0)] * 5
    assert cupy.cuda.get_current_stream() == cupy.cuda.Stream.null


@through_cupy
def test_a_new_thread_opens_no_gpu_but_the_one_it_uses():
    import cupy

    gpu = runtime.open_gpu(1)

    def work():
        before = stand_in.counts()["set_device_calls"]
        gpu.wait()
        return cupy.cuda.runtime.getDevice(), stand_in.counts()["set_device_calls"] - before

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(work).result() == (1, 1)


@through_cupy
def test_an_array_is_found_on_its_gpu_through_dlpack_too():
    import cupy

    kind = runtime.device_class()
    with cupy.cuda.Device(1):
        array = cupy.asarray(X)
    assert kind.from_dlpack(array).data.ptr == array.data.ptr
    assert (kind.holding(array.data.ptr), kind.current()) == (1, 0)
    assert kind.holding(X.ctypes.data) < 0
    # As a driver does that refuses a thread without a context.
    answers = cupy.cuda.runtime.CUDARuntimeError(1), mock.Mock(device=1)
    with mock.patch.object(cupy.cuda.runtime, "pointerGetAttributes", side_effect=answers):
        assert kind.holding(512) == 1


@through_cupy
def test_free_memory_keeps_to_the_pools_limit():
    import cupy

    gpu, pool = runtime.open_gpu(), cupy.get_default_memory_pool()
    assert gpu.free_bytes() > 1 << 30
    pool.set_limit(pool.used_bytes() + 4096)
    try:
        assert gpu.free_bytes() == 4096
    finally:
        pool.set_limit(0)


@through_cupy
def test_an_allocator_without_a_pool_runs_out_of_memory_too():
    import cupy

    gpu, allocator = runtime.open_gpu(), cupy.cuda.get_allocator()
    cupy.cuda.set_allocator(None)
    try:
        with pytest.raises(runtime.GpuMemoryError):
            gpu.empty(1 << 40, np.uint8)
        broken = cupy.cuda.runtime.CUDARuntimeError(700)
        with (
            mock.patch.object(cupy.cuda, "alloc", side_effect=broken),
            pytest.raises(runtime.GpuError),
        ):
            gpu.empty(8, np.uint8)
    finally:
        cupy.cuda.set_allocator(allocator)
