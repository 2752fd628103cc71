"""Too little memory, and a GPU that fails."""

import gc
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gbdt_gpu as gg
from gbdt_gpu.backends import host_memory
from gbdt_gpu.backends.cuda import runtime
from tests import tables
from tests.conftest import Place
from tests.emulator import device

X = tables.features(300, 4)
Y = tables.labels(X)
PARAMS = {"n_estimators": 2, "max_depth": 2}


def works(place):
    """Each kind of work that holds memory on a GPU."""
    data, params = gg.Dataset(X, Y), PARAMS | place.params
    model = Place("cpu").train(X, Y, **PARAMS)
    return {
        "train": lambda: gg.train(params, data, [data]).fingerprint(),
        "cv": lambda: gg.cv(params, data, 2).mean,
        "predict": lambda: model.predict(X, **place.params).tolist(),
        "evaluate": lambda: model.evaluate(data, **place.params),
    }


def baseline(place):
    place.train(X, Y, **PARAMS)
    place.backend.gpu.models.clear()  # those of earlier tests, which a failure would free too
    gc.collect()
    return device.live_bytes()


@pytest.mark.parametrize("work", ["train", "cv", "predict", "evaluate"])
def test_a_gpu_out_of_memory_says_how_much_and_frees_what_it_held(emulated, work, monkeypatch):
    held, run, spare = baseline(emulated), works(emulated)[work], 1000
    attempts = 0
    while (attempts := attempts + 1) < 20:
        monkeypatch.setattr(device, "MEMORY_BYTES", held + spare)
        try:
            result = run()
            break
        except MemoryError as error:
            assert device.live_bytes() == held  # though the error is still at hand
            sizes = re.search(r"least ([\d,.]+) (\w+), and .* is free.*device='cpu'", str(error))
        needed = float(sizes[1].replace(",", "")) * {"bytes": 1, "MB": 1e6}[sizes[2]]
        assert needed > 0.95 * spare
        spare = int(max(needed, 3 * spare))
    assert attempts > 1
    assert emulated.backend.gpu.device.counts["release"] >= attempts - 1
    assert result == works(Place("numpy"))[work]()


@pytest.mark.parametrize(
    ("call", "message"), [("_launch", "to launch \\w+"), ("download", "failed")]
)
@pytest.mark.parametrize("share", [0.0, 0.6, 0.95])
def test_a_failing_gpu_is_reported_and_the_cpu_resumes(emulated, call, message, share, tmp_path):
    held, gpu = baseline(emulated), emulated.backend.gpu.device
    real, calls, params = getattr(gpu, call), [], PARAMS | {"n_estimators": 4}
    saving = {"checkpoint": tmp_path / "kept", "checkpoint_every": 1}

    def counted(*arguments):
        calls.append(None)
        if len(calls) == failing:
            raise RuntimeError("CUDA_ERROR_LAUNCH_FAILED: unspecified launch failure")
        real(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gpu, call, counted)
        failing, data = None, gg.Dataset(X, Y)
        expected = emulated.train(X, Y, **params)
        failing = len(calls) + 1 + int(share * len(calls))
        with pytest.raises(RuntimeError, match=f"{message} .*LAUNCH_FAILED.*device='cpu'") as error:
            gg.train(params | emulated.params, data, **saving)
    assert error.tb
    assert device.live_bytes() == held
    assert saving["checkpoint"].exists() == (share > 0)
    tables.assert_same_model(gg.train(params | {"device": "cpu"}, data, **saving), expected)


def test_a_gpu_in_a_forked_process_is_refused_with_advice(monkeypatch):
    monkeypatch.setattr(runtime, "load_device_class", lambda: (object, os.getppid()))
    monkeypatch.setattr("gbdt_gpu.backends.cuda.driver.cuda_version", lambda: (13, 0))
    with pytest.raises(RuntimeError, match=r"forked.*'spawn'"):
        Place("cuda").train(X, Y)
    tables.assert_same_model(*(Place(name).train(X, Y, **PARAMS) for name in ("auto", "cpu")))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.arange(20_000) / 7, "whole numbers .*regression"),
        (np.arange(20_000), "20,000 classes; .*regression"),
        (np.arange(20_000) % 4000, "4,000 different numbers .*regression"),
    ],
)
def test_a_quantity_is_not_classified(y, message):
    with pytest.raises(ValueError, match=message):
        gg.GBDTClassifier().fit(y[:, None], y)


def test_work_that_cannot_fit_is_refused(monkeypatch):
    assert 2**28 < host_memory.host_bytes() < 2**50
    monkeypatch.setattr(host_memory, "host_bytes", lambda: 4e9)
    y = np.arange(100_000) % 9000
    with pytest.raises(ValueError, match=r"9,000 outputs needs at least 18\.0 GB .* 4\.0 GB"):
        gg.GBDTClassifier(device="cpu").fit(y[:, None], y)
    model = Place("cpu").train([[0]], [0], objective="softmax", num_class=9000, n_estimators=0)
    with pytest.raises(MemoryError, match="fewer rows at a time"):
        model.predict(y[:, None])


def test_limits_are_named(monkeypatch):
    for shape, limit in [
        ((2**31, 1), "2,147,483,647 rows"),
        ((1, 2**27 + 1), "134,217,728 features"),
    ]:
        with pytest.raises(ValueError, match=limit):
            gg.Dataset(np.broadcast_to(0.0, shape), [0])
    monkeypatch.setattr("gbdt_gpu.ensemble.trees.MAX_NODES", 9)
    with pytest.raises(ValueError, match="9 nodes"):
        Place("cpu").train(X, Y, **PARAMS).predict(X)


@pytest.mark.skipif(not os.path.exists("/proc/self/task"), reason="needs Linux")
def test_small_fits_leave_host_memory_as_it_was():
    """In a new process: other tests leave threads and caches behind, which allocate too."""
    command = [sys.executable, "-m", "tests.training.leaks"]
    growth = json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]))
    allowed = np.array([8 << 10, 100, 0, 0])
    assert (growth["plain"] <= allowed).all()
    # The measure would show one small array kept from each fit.
    assert growth["planted leak"][0] > allowed[0]


def test_small_fits_leave_device_memory_as_it_was(emulated):
    """Without the collector's help, and to the byte, so a few fits show what a thousand would."""
    held = baseline(emulated)
    gc.disable()
    try:
        for work in works(emulated).values():
            work()
        del work
        assert device.live_bytes() == held
    finally:
        gc.enable()
