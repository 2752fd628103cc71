"""Until the CPU's code is compiled, `device="auto"` leaves small tasks to NumPy."""

import logging
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import gbdt_gpu as gg
from gbdt_gpu.backends.cpu import backend as cpu_backend
from gbdt_gpu.backends.cuda import driver
from gbdt_gpu.training import first_runs
from tests import tables

X = tables.features(300, 4)
PARAMS = {"n_estimators": 5, "max_depth": 3}


@pytest.fixture(autouse=True)
def _no_gpu_and_a_small_allowance(monkeypatch, tmp_path, caplog):
    monkeypatch.setattr(driver, "cuda_version", lambda: None)
    monkeypatch.setenv("GBDT_GPU_CACHE", str(tmp_path))
    monkeypatch.setattr(first_runs, "ALLOWANCE_SECONDS", 0.05)
    monkeypatch.setattr(first_runs, "allowance", first_runs.Allowance())
    caplog.set_level(logging.INFO, "gbdt_gpu")


@pytest.fixture
def _uncompiled(monkeypatch):
    monkeypatch.setattr(cpu_backend, "is_compiled", lambda function: False)


def train(**params):
    return gg.train(PARAMS | params, gg.Dataset(X, tables.labels(X)))


def choices(caplog):
    return re.findall(r"'auto' chose (\w+)", caplog.text)


def test_the_readmes_first_example_compiles_nothing(tmp_path):
    example = (Path(__file__).parents[2] / "README.md").read_text("utf-8").split("```")[1]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, "-W", "error", "-c", example.removeprefix("python")]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert not list(tmp_path.rglob("*.nbc"))


@pytest.mark.usefixtures("_uncompiled")
def test_the_allowance_lasts_across_processes_and_changes_no_model(monkeypatch, caplog):
    expected = train(device="cpu")
    for _ in range(5):
        monkeypatch.setattr(first_runs, "allowance", first_runs.Allowance())
        tables.assert_same_model(train(), expected)
    assert choices(caplog) == ["numpy"] * 2 + ["cpu"] * 3


@pytest.mark.usefixtures("_uncompiled")
def test_it_runs_out_even_if_the_cache_cannot_be_written(monkeypatch, tmp_path, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("GBDT_GPU_CACHE", str(tmp_path / "file"))
    for _ in range(5):
        train()
    assert choices(caplog) == ["numpy"] * 4 + ["cpu"]


@pytest.mark.usefixtures("_uncompiled")
def test_a_larger_fit_compiles_and_so_does_a_process_that_only_predicts(caplog):
    model = train(n_estimators=50)
    model.predict(X[:1])
    train().predict(X[:1])
    assert choices(caplog) == ["cpu", "cpu", "numpy", "numpy"]


@pytest.mark.usefixtures("_uncompiled")
@pytest.mark.parametrize(
    ("params", "n_valid"), [({}, 100_000), ({"booster": "dart"}, 1), ({"objective": "quantile"}, 1)]
)
def test_what_a_fit_does_besides_growing_counts_too(params, n_valid, caplog):
    valid = tables.features(n_valid, 4)
    gg.train(
        PARAMS | params, gg.Dataset(X, tables.labels(X)), gg.Dataset(valid, tables.labels(valid))
    )
    assert choices(caplog) == ["cpu"]


def test_compiled_code_is_always_used(caplog):
    train(device="cpu")
    train()
    assert choices(caplog) == ["cpu"]
    check = "from gbdt_gpu.backends.cpu import backend; assert not backend.uncompiled_code(False)"
    subprocess.run([sys.executable, "-c", check], check=True)
