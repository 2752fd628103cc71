"""Whole fits through real CuPy, with the stand-in for CUDA beneath it. No GPU runs."""

import gc
import threading
import time
import tracemalloc
from contextlib import ExitStack
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import gbdt_gpu as gg
from gbdt_gpu.backends.collective import Collective
from gbdt_gpu.backends.cuda import nccl, runtime
from gbdt_gpu.backends.cuda.backend import CudaBackend
from gbdt_gpu.cli.demo import flights
from gbdt_gpu.data.table.host_tables import HostTable
from gbdt_gpu.training.fit import fit
from gbdt_gpu.training.selftest import verdicts
from tests import tables, workers
from tests.conftest import Place
from tests.emulator import stand_in
from tests.emulator.stand_in.process import through_cupy

CUDA, NUMPY = Place("cuda"), Place("numpy")
X = tables.features(500, 6)
Y = tables.labels(X, "softmax")
PARAMS = {"objective": "softmax", "n_estimators": 2, "max_depth": 3}


@through_cupy
def test_the_self_test_passes_and_counts_for_every_card_of_that_model():
    assert verdicts.run_self_test(runtime.open_gpu(0)) == verdicts.PASSED
    before = stand_in.counts()
    verdicts.require_card(runtime.open_gpu(1), every_kernel=True)
    assert stand_in.counts()["launches"] == before["launches"]


@through_cupy
@pytest.mark.parametrize(
    "more",
    [
        {},
        {"grow_policy": "leafwise", "max_leaves": 20, "max_depth": 0, "min_child_samples": 5},
        {"grow_policy": "symmetric"},
    ],
    ids=["depthwise", "leafwise", "symmetric"],
)
def test_models_predictions_and_shap_values_are_numpys(more):
    before = stand_in.counts()
    model = CUDA.train(X, Y, **PARAMS | more)
    expected = NUMPY.train(X, Y, **PARAMS | more)
    tables.assert_same_model(model, expected)
    assert (stand_in.counts() - before)["launches"] > 10
    assert (model.predict(X, device="cuda") == expected.predict(X, device="numpy")).all()
    shap = model.contributions(X[:50], device="cuda")
    assert np.array_equal(shap, model.contributions(X[:50], device="numpy"))


@through_cupy
def test_pages_stream_through_pinned_memory():
    kind, params = runtime.device_class(), PARAMS | {"n_estimators": 1}
    with mock.patch.object(kind, "start_copy", autospec=True, side_effect=kind.start_copy) as copy:
        model = CUDA.train(X, Y, memory_limit=30_000, **params)
    assert copy.call_count > 3
    tables.assert_same_model(model, NUMPY.train(X, Y, **params))


@through_cupy
def test_one_rank_queues_its_sums_on_the_fits_stream_and_sees_them_end():
    """NCCL needs a real card, so its communicator is a mock. Alone, a sum changes nothing."""
    gpu, collective = runtime.open_gpu(1), Collective()
    assert gpu.properties.address != runtime.open_gpu(0).properties.address
    library = gpu.device.load_nccl()
    params = PARAMS | {"subsample": 0.5}
    with (
        mock.patch.multiple(library, get_unique_id=mock.Mock(), NcclCommunicator=mock.Mock()),
        ExitStack() as held,
    ):
        assert nccl.start(gpu, library, collective, 60, held) is None
        handle = library.NcclCommunicator.return_value
        share = workers.dealt({"X": X, "y": Y}, [], [0], collective)
        model = gg.Model(fit(params, share, backend=CudaBackend(gpu)).ensemble)
        while collective.on_device._marks:  # the watchdog's thread takes them off
            collective.on_device.check()
            time.sleep(0.01)
    streams = [call.args[-1] for call in handle.allReduce.call_args_list]
    assert streams == [gpu.device._stream.ptr] * (2 + 2 * 5)
    handle.abort.assert_called_once()
    tables.assert_same_model(model, NUMPY.train(X, Y, **params))


@through_cupy
@pytest.mark.parametrize("order", ["C", "F"])
def test_cupys_arrays_are_read_where_they_are(order):
    import cupy

    with cupy.cuda.Device(1):
        there = cupy.asarray(X) if order == "C" else cupy.asarray(X.T.copy()).T
        labels = cupy.asarray(Y)
    fitted = gg.GBDTClassifier(n_estimators=2, max_depth=3).fit(there, labels)
    expected = NUMPY.train(X, Y, **PARAMS)
    tables.assert_same_model(fitted.model_, expected)
    before = stand_in.counts()
    assert (fitted.predict_proba(there) == expected.predict(X, device="numpy")).all()
    moved = stand_in.counts() - before
    assert moved["launches"] > 0
    assert moved["bytes_up"] < X.nbytes / 4


@through_cupy
def test_running_out_of_memory_says_how_much_and_leaves_the_gpu_usable():
    expected = CUDA.train(X, Y, **PARAMS)
    gc.collect()
    runtime.open_gpu().device.release_unused()
    held = stand_in.counts()["used_bytes"]
    stand_in.setup().memory_bytes = held + 20_000
    try:
        with pytest.raises(MemoryError, match=r"out of memory: this needs at least .*device='cpu'"):
            CUDA.train(X, Y, **PARAMS)
        assert stand_in.counts()["used_bytes"] <= held
    finally:
        stand_in.setup().memory_bytes = stand_in.MEMORY_BYTES
    tables.assert_same_model(CUDA.train(X, Y, **PARAMS), expected)


@through_cupy
def test_a_frame_is_copied_only_into_pinned_buffers_on_several_threads():
    values = np.random.default_rng(0).random((400_000, 12), np.float32)
    frame = pd.DataFrame({f"x{k}": values[:, k].copy() for k in range(12)})
    threads, copy_into = set(), HostTable.copy_into
    both_copy = threading.Barrier(2, timeout=30)

    def watched(table, out, rows, columns):
        if threading.get_ident() not in threads:
            threads.add(threading.get_ident())
            both_copy.wait()
        copy_into(table, out, rows, columns)

    backend, table = (
        CudaBackend(runtime.open_gpu(), threads=2),
        gg.Dataset(frame, values[:, 0]).training_data.features.table,
    )
    backend.hold(table.select(np.arange(99)))  # with any self-test
    tracemalloc.start()  # it sees NumPy's arrays, and not pinned memory
    with mock.patch.object(HostTable, "copy_into", watched), stand_in.mode(stand_in.Mode.REPLAY):
        before = stand_in.counts()
        backend.hold(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (stand_in.counts() - before)["bytes_up"] == values.nbytes
    assert peak < values[:, 0].nbytes / 4
    assert len(threads) == 2


@through_cupy
def test_the_demos_flights_give_the_cpus_model_in_one_wait_a_round():
    table, late = flights()
    rows = np.arange(0, len(late), 200)
    table, late, waits = table.take(rows), late[rows], []
    assert table["wind_gust"].null_count
    params = {"objective": "logistic", "n_estimators": 3, "max_depth": 8, "learning_rate": 0.1}
    note = [lambda _: waits.append(stand_in.counts()["syncs"])]
    model = gg.train(params | {"device": "cuda"}, gg.Dataset(table, late), callbacks=note)
    expected = gg.train(params | {"device": "cpu"}, gg.Dataset(table, late))
    tables.assert_same_model(model, expected)
    assert np.diff(waits).tolist() == [1, 1]
    assert (model.predict(table, device="cuda") == expected.predict(table, device="cpu")).all()


@through_cupy
def test_a_small_batch_leaves_a_large_one_its_shared_memory():
    wide = tables.features(3200, 28).astype(np.float32)
    model = NUMPY.train(wide, tables.labels(wide), n_estimators=8, max_depth=3)
    for rows in (wide, wide[:10], wide):
        assert (model.predict(rows, device="cuda") == model.predict(rows, device="numpy")).all()
