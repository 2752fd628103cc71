"""What a fit says while it works."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gbdt_gpu import cli, files
from gbdt_gpu.backends.resident import ResidentNodes
from gbdt_gpu.backends.workspace import SharesSplits, Workspace
from gbdt_gpu.training import timing
from tests import tables

X = tables.features(300, 4)
PARAMS = {"n_estimators": 2, "max_depth": 3, "sampling": "goss", "booster": "dart", "skip_drop": 0}


def test_verbose_2_accounts_for_the_whole_fit_and_changes_nothing(place, capsys, tmp_path):
    place.train(X, tables.labels(X), **PARAMS).save(tmp_path / "quiet")
    assert capsys.readouterr().err == ""
    place.train(X, tables.labels(X), **PARAMS, verbose=2).save(tmp_path / "loud")
    assert (tmp_path / "quiet").read_bytes() == (tmp_path / "loud").read_bytes()
    first, second, heading, *lines = capsys.readouterr().err.splitlines()
    assert (first, second[:9]) == ("round 1/2", "round 2/2")
    assert heading.startswith(f"gbdt_gpu: 2 trees on {place.backend.description} in ")
    seconds = {line[:24].strip(): float(line[24:].split()[0]) for line in lines}
    assert set(seconds) >= {
        "encoding and binning",
        "gradients",
        "sampling",
        "histograms",
        "split search",
        "partition",
        "scores",
    }
    assert sum(seconds.values()) == pytest.approx(float(heading.split()[-2]), abs=0.01)


@pytest.mark.parametrize(("verbose", "lines"), [(-1, 0), (0, 0), (1, 2)])
def test_lower_verbosity(spec, capsys, verbose, lines):
    spec.train(X, tables.labels(X), n_estimators=1, verbosity=verbose)
    assert len(capsys.readouterr().err.splitlines()) == lines


def test_one_line_says_why_a_first_run_waits(spec, tmp_path):
    spec.train(X, tables.labels(X), n_estimators=1).save(tmp_path / "model")
    model = f"gbdt_gpu.load({str(tmp_path / 'model')!r})"
    code = f"import gbdt_gpu; {model}.predict([[1.0] * 4], device='cpu')"
    options = {"env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, "check": True, "text": True}
    first, second = (
        subprocess.run([sys.executable, "-c", code], capture_output=True, **options).stderr
        for _ in range(2)
    )
    assert (first.count("\n"), "is compiling code for this CPU" in first, second) == (1, True, "")
    assert "cache" not in first  # of which there may be none


@pytest.fixture
def as_a_new_process(monkeypatch):
    monkeypatch.setattr(files, "_compiles_quietly", threading.Event())
    files._warn_once.cache_clear()


@pytest.mark.usefixtures("as_a_new_process")
@pytest.mark.parametrize("device", ["CPU", "GPU"])
@pytest.mark.parametrize(("verbose", "is_said"), [(0, False), (None, True), (1, True)])
def test_verbose_0_silences_compiling_in_a_fit_and_after(spec, caplog, device, verbose, is_said):
    spec.train(X, tables.labels(X), n_estimators=1, verbose=verbose).predict(X, **spec.params)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(files.say_compiling, device).result()
    assert (f"compiling code for this {device}" in caplog.text) == is_said


@pytest.mark.usefixtures("as_a_new_process")
@pytest.mark.parametrize("learner", ["gbdt", "cart"])
def test_quiet_silences_compiling(learner, caplog, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rows.csv").write_text("x,y\n" + "".join(f"{n},{n / 7}\n" for n in range(30)))
    flags = f"--learner {learner} --device numpy --quiet" + " --n-estimators 1" * (
        learner == "gbdt"
    )
    assert cli.run(f"train rows.csv --target y --model model.json {flags}".split()) == 0
    files.say_compiling("CPU")
    assert not caplog.text


def test_every_timed_operation_exists():
    """A name left behind by a renaming would move its time into "the rest" unnoticed."""
    assert set(timing._STAGES) <= {*dir(Workspace), *dir(SharesSplits), *dir(ResidentNodes)}
