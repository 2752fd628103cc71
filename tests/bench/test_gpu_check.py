import subprocess
import sys

import numpy as np
import pytest

from bench import gpu_check, gpu_steps
from bench.gpu_check import Step
from gbdt_gpu.backends.cuda import histogram, partition, programs


@pytest.mark.emulated
def test_a_rehearsal_runs_every_step_and_times_the_kernels(tmp_path):
    command = [sys.executable, gpu_check.__file__, "--rehearse"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    report = (tmp_path / "gpu_report.md").read_text()
    assert done.returncode == 0, report
    assert "REHEARSAL" in report.splitlines()[0]
    for step in gpu_check.steps(rehearse=False):
        title = "The emulator's checks" if "sanitizer" in step.title else step.title
        assert f"- {title}: passed" in report
    count = sum(path.read_text().count("__global__") for path in programs.KERNELS.iterdir())
    assert report.count(f"Launched {count} of the {count} kernels") == 2
    for kernel in ("sort_sample", "build_and_search", "divide_nodes", "update_scores"):
        assert f"| {kernel} |" in report
    for shape in (*partition.SHAPES, *histogram.SEARCH_SHAPES):
        assert f"| {shape} |" in report


def test_a_kernel_that_is_never_launched_fails_the_check(emulated, capsys):
    vectors = emulated.backend.vectors
    with (
        pytest.raises(SystemExit, match=r"never launched: apply_formula, .*, scatter, ") as caught,
        gpu_steps.launching_every_kernel(),
    ):
        vectors.take(vectors.put(np.ones(2)), vectors.put(np.zeros(1)))
    assert " take," not in str(caught.value)
    assert "indexing.cu: take 1, scatter 0" in capsys.readouterr().out


def test_it_goes_on_after_a_crash_or_a_hang_and_writes_as_it_goes(tmp_path):
    report = tmp_path / "report.md"

    def python(code):
        return [sys.executable, "-c", code]

    planned = [
        Step("hang", python("import time; time.sleep(60)"), 1),
        Step("crash", python("import os; os.abort()"), 30),
        Step("absent", [], 30),
        Step("last", python(f"assert 'hang: FAILED' in open({str(report)!r}).read()"), 30),
    ]
    assert not gpu_check.run_steps(planned, report, "# Check", total_seconds=91)
    summary = report.read_text().partition("## Summary")[2]
    for line in ("crash: FAILED", "hang: FAILED: out of time", "absent: skipped", "last: passed"):
        assert line in summary


def test_the_steps_come_in_order_of_worth_and_their_limits_fit_the_whole():
    planned = gpu_check.steps(rehearse=False)
    assert sum(step.seconds for step in planned) <= gpu_check.TOTAL_SECONDS < 600
    kinds = ["Parity", "Times beside XGBoost", "Times by kernel", "Tests", "compute-sanitizer"]
    ranks = [[step.title.startswith(kind) for kind in kinds].index(True) for step in planned]
    assert ranks == sorted(ranks)
    assert set(ranks) == set(range(len(kinds)))


WITHOUT_EXTRAS = """
import sys, pytest
absent = "polars lightgbm xgboost dask distributed moto fsspec matplotlib onnx shap yaml".split()
sys.modules.update(dict.fromkeys(absent))
sys.exit(pytest.main(sys.argv[1:]))
"""


def test_only_the_gpu_tests_skip_the_files_whose_packages_are_absent():
    files = (
        "tests/io/test_remote.py",
        "tests/data/table/test_columns.py",
        "tests/backends/test_split.py",
    )

    def collect(marker):
        command = [sys.executable, "-c", WITHOUT_EXTRAS, "--co", "-qrs", "-m", marker, *files]
        return subprocess.run(command, cwd=gpu_check.ROOT, capture_output=True, text=True)

    done = collect("gpu")
    assert done.returncode == 0, done.stdout
    assert "polars is not installed" in done.stdout
    assert "2 errors" in collect("emulated").stdout
