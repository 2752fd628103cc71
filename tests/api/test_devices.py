"""Choosing a device, and the self-test that guards a GPU."""

import logging
import sys
from dataclasses import replace

import pytest

import gbdt_gpu as gg
from bench.gpu_steps import launching_every_kernel
from gbdt_gpu.api import devices, selftest
from gbdt_gpu.backends.cuda import driver, runtime
from gbdt_gpu.cli import run
from gbdt_gpu.params import parse_params
from tests import tables
from tests.emulator.device import EmulatedDevice, emulated_gpus

X = tables.features(50, 3)


def train(device):
    return gg.train({"device": device, "n_estimators": 2}, gg.Dataset(X, tables.labels(X)))


@pytest.fixture(autouse=True)
def _no_verdicts(tmp_path, monkeypatch):
    monkeypatch.setenv("GBDT_GPU_CACHE", str(tmp_path))
    monkeypatch.setattr(selftest, "_verdicts", {})


class Miscompiling(EmulatedDevice):
    """Runs without a fault, and always sends missing values left."""

    def load(self, program, kernel, shared_bytes):
        headers = tuple((n, t.replace("(i16)missing_left,", "(i16)1,")) for n, t in program.headers)
        return super().load(replace(program, headers=headers), kernel, shared_bytes)


def test_without_a_driver_auto_takes_the_cpu_and_cuda_raises(monkeypatch, caplog):
    monkeypatch.setattr(driver, "cuda_version", lambda: None)
    with caplog.at_level(logging.INFO, "gbdt_gpu"):
        train("auto")
    assert "chose cpu" in caplog.text
    assert "no NVIDIA driver" in caplog.text
    with pytest.raises(RuntimeError, match=r"no NVIDIA driver.*doctor"):
        train("cuda")


@pytest.mark.parametrize(("expected", "lines"), [("", 0), ("1", 1)])
def test_where_a_gpu_is_expected_auto_says_once_that_there_is_none(
    monkeypatch, caplog, expected, lines
):
    monkeypatch.setattr(driver, "cuda_version", lambda: None)
    monkeypatch.setenv("GBDT_GPU_EXPECTED", expected)
    devices._say_no_gpu.cache_clear()
    assert [devices.choose_backend(parse_params({})).name for _ in range(2)] == ["cpu", "cpu"]
    assert caplog.text.count("using the CPU, because there is no NVIDIA driver") == lines


def test_without_cupy_or_numba_auto_falls_back_to_numpy(monkeypatch):
    monkeypatch.setattr(driver, "cuda_version", lambda: (13, 0))
    monkeypatch.setattr(runtime, "_load_device_class", runtime._load_device_class.__wrapped__)
    for module in ("cuda.device", "cpu.backend"):
        monkeypatch.setitem(sys.modules, f"gbdt_gpu.backends.{module}", None)
    with pytest.warns(RuntimeWarning, match="using NumPy"):
        assert train("auto").fingerprint() == train("numpy").fingerprint()
    with pytest.raises(RuntimeError, match="CuPy cannot be imported"):
        train("cuda")


def test_the_self_test_passes_and_launches_every_kernel(cuda):
    with launching_every_kernel():
        assert selftest.run_self_test(cuda.backend) == selftest.PASSED


@pytest.mark.emulated
def test_the_verdict_is_kept_for_each_gpu_driver_and_build(monkeypatch, caplog):
    runs = []
    monkeypatch.setattr(selftest, "_compare", lambda backend: runs.append(1) or selftest.PASSED)

    def runs_after(device):
        selftest._verdicts.clear()  # as in a new process
        train(device)
        return len(runs)

    with emulated_gpus(), caplog.at_level(logging.INFO, "gbdt_gpu"):
        assert [runs_after(device) for device in ("auto", "cuda", "cuda:1")] == [1, 1, 2]
        monkeypatch.setattr(driver, "release", lambda: "a newer driver")
        assert runs_after("cuda") == 3
        monkeypatch.setattr(selftest, "source_digest", lambda *folders: "another build")
        assert runs_after("cuda") == 4
        with pytest.raises(RuntimeError, match="no GPU number 2"):
            train("cuda:2")
    assert "chose cuda:0" in caplog.text


@pytest.mark.emulated
def test_a_gpu_that_computes_wrongly_is_never_used(capsys):
    with emulated_gpus(Miscompiling):
        with pytest.raises(RuntimeError, match=r"self-test .* differ from NumPy"):
            train("cuda")
        selftest._verdicts.clear()
        launches = runtime.open_gpu().device.counts["launch"]
        with pytest.warns(RuntimeWarning, match="using the CPU, because the self-test"):
            assert train("auto").fingerprint() == train("numpy").fingerprint()
        assert runtime.open_gpu().device.counts["launch"] == launches
        assert run(["doctor"]) == 1
    assert "Self-test: failed" in capsys.readouterr().out


@pytest.mark.emulated
def test_a_self_test_that_could_not_run_is_tried_again(monkeypatch):
    with emulated_gpus():
        with monkeypatch.context() as patch:
            patch.setattr("tests.emulator.device.MEMORY_BYTES", 0)
            with pytest.raises(RuntimeError, match="MemoryError"):
                train("cuda")
        assert train("cuda").fingerprint() == train("numpy").fingerprint()
