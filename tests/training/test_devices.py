"""Choosing a device, and the self-test that guards a GPU."""

import logging
import sys
from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import pytest
from sklearn.model_selection import KFold

import gbdt_gpu as gg
from bench.budget.compiled import every_program
from bench.gpu_steps import launching_every_kernel
from gbdt_gpu.backends.cuda import driver, programs, runtime
from gbdt_gpu.cli import run
from gbdt_gpu.formulas.losses import GIVEN
from gbdt_gpu.params import parse_params
from gbdt_gpu.training import devices
from gbdt_gpu.training.selftest import verdicts
from tests import tables
from tests.emulator.device import EmulatedDevice, emulated_gpus, live_bytes

X = tables.features(50, 3)


def train(device):
    return gg.train(
        {"device": device, "n_estimators": 2, "max_depth": 2}, gg.Dataset(X, tables.labels(X))
    )


@pytest.fixture(autouse=True)
def _no_verdicts(tmp_path, monkeypatch):
    monkeypatch.setenv("GBDT_GPU_CACHE", str(tmp_path))
    monkeypatch.setattr(verdicts, "_known", {})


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
    monkeypatch.setattr(devices, "_reasons_said", set())
    assert [devices.choose_backend(parse_params({})).name for _ in range(2)] == ["cpu", "cpu"]
    assert caplog.text.count("using the CPU, because there is no NVIDIA driver") == lines


def test_without_cupy_or_numba_auto_falls_back_to_numpy(monkeypatch):
    monkeypatch.setattr(driver, "cuda_version", lambda: (13, 0))
    monkeypatch.setattr(runtime, "load_device_class", runtime.load_device_class.__wrapped__)
    for module in ("cuda.device", "cpu.backend"):
        monkeypatch.setitem(sys.modules, f"gbdt_gpu.backends.{module}", None)
    with pytest.warns(RuntimeWarning, match="using NumPy"):
        assert train("auto").fingerprint() == train("numpy").fingerprint()
    with pytest.raises(RuntimeError, match="CuPy cannot be imported"):
        train("cuda")


def test_the_self_test_passes_and_launches_every_kernel(cuda):
    with launching_every_kernel():
        assert verdicts.run_self_test(cuda.backend.gpu) == verdicts.PASSED


@contextmanager
def in_a_new_process(kind=EmulatedDevice):
    """With the self-test, and cards on which nothing has been loaded."""
    with (
        mock.patch.object(verdicts, "_known", {}),
        emulated_gpus(type("Unused", (kind,), {}), self_test=True),
    ):
        yield


@pytest.fixture
def checks_run(monkeypatch):
    names, run_check = [], verdicts.run_check

    def watched(gpu, check):
        names.append(check.work.__name__)
        return run_check(gpu, check)

    monkeypatch.setattr(verdicts, "run_check", watched)
    return names


@pytest.mark.emulated
def test_each_kernel_is_checked_when_first_needed_and_once_for_a_model_of_card(checks_run):
    with in_a_new_process():
        model = train("cuda")
        assert checks_run == ["filling", "binning", "growth"]
        model.predict(X, device="cuda")
        model.predict(X.astype("f4"), device="cuda")
        assert checks_run[3:] == ["prediction"] * 2
    with in_a_new_process():
        train("cuda").predict(X, device="cuda")
    assert len(checks_run) == 5


@pytest.mark.emulated
def test_another_model_of_card_driver_or_build_is_checked_anew(checks_run, monkeypatch, caplog):
    def checks_after(device):
        with in_a_new_process():
            devices.choose_backend(parse_params({"device": device}))
        return len(checks_run)

    with caplog.at_level(logging.INFO, "gbdt_gpu"):
        assert [checks_after(device) for device in ("auto", "cuda", "cuda:1")] == [1, 1, 2]
    assert "chose cuda:0" in caplog.text
    monkeypatch.setattr(driver, "release", lambda: "a newer driver")
    assert checks_after("cuda") == 3
    monkeypatch.setattr(verdicts, "_build", lambda: "another build")
    assert checks_after("cuda") == 4
    with pytest.raises(RuntimeError, match="no GPU number 2"):
        checks_after("cuda:2")


@pytest.mark.emulated
def test_a_kernels_check_runs_its_very_variant():
    """The last variant of each file is the least like the default."""
    with in_a_new_process():
        gpu = runtime.open_gpu(1)
        for program in {p.name: p for p in [*every_program(), programs.gradients(GIVEN)]}.values():
            for kernel in program.signatures().keys() - {"softmax_norms"}:  # only softmax has it
                assert gpu.kernel(program, kernel).name == kernel


@pytest.mark.emulated
def test_a_gpu_that_computes_wrongly_is_never_used(capsys):
    with in_a_new_process(Miscompiling), pytest.raises(RuntimeError, match="differ from NumPy"):
        train("cuda")
    with in_a_new_process(Miscompiling):
        with pytest.warns(RuntimeWarning, match="using the CPU, because the self-test"):
            assert train("auto").fingerprint() == train("numpy").fingerprint()
        assert runtime.open_gpu().device.counts["launch"] == 0
        assert run(["doctor"]) == 1
    assert "Self-test: failed" in capsys.readouterr().out


@pytest.mark.emulated
def test_a_fit_whose_kernel_fails_its_check_starts_again_on_the_cpu():
    with in_a_new_process(Miscompiling):
        with pytest.warns(RuntimeWarning, match="using the CPU, because the self-test"):
            assert train("auto").fingerprint() == train("numpy").fingerprint()
        assert runtime.open_gpu().device.counts["bin_page"] > 0


@pytest.mark.emulated
def test_cv_starts_again_with_folds_that_can_be_listed_only_once():
    params, data = {"n_estimators": 2, "max_depth": 2}, gg.Dataset(X, tables.labels(X))
    with in_a_new_process(Miscompiling), pytest.warns(RuntimeWarning, match="using the CPU"):
        result = gg.cv(params, data, KFold(2).split(X))
    assert result.mean == gg.cv(params | {"device": "numpy"}, data, KFold(2)).mean


@pytest.mark.emulated
def test_a_wrong_result_is_not_held_against_another_card_of_that_model():
    class Sibling(EmulatedDevice):
        def __init__(self, ordinal):
            super().__init__(ordinal)
            self.properties = replace(self.properties, address="another")

    with in_a_new_process(Miscompiling), pytest.raises(RuntimeError, match="differ from NumPy"):
        train("cuda")
    with in_a_new_process(Sibling):
        assert train("cuda").fingerprint() == train("numpy").fingerprint()


@pytest.mark.emulated
def test_a_check_without_memory_within_a_fit_is_a_lack_of_memory(monkeypatch):
    with in_a_new_process():
        devices.choose_backend(parse_params({"device": "cuda"}))
        monkeypatch.setattr("tests.emulator.device.MEMORY_BYTES", live_bytes() + 30_000)
        with pytest.raises(MemoryError, match="out of memory"):
            train("auto")


@pytest.mark.emulated
def test_a_self_test_that_could_not_run_is_tried_again(monkeypatch):
    with in_a_new_process():
        with monkeypatch.context() as patch:
            patch.setattr("tests.emulator.device.MEMORY_BYTES", 0)
            with pytest.raises(RuntimeError, match="MemoryError"):
                train("cuda")
        assert train("cuda").fingerprint() == train("numpy").fingerprint()
