import subprocess
import sys

import pytest

from bench import gpu_check, race
from bench.gpu_check import Step
from bench.tables import Shape, generate
from gbdt_gpu.backends.cuda import programs
from gbdt_gpu.backends.records import NARROW_BIN


@pytest.mark.emulated
def test_a_rehearsal_runs_every_step_and_times_the_kernels(tmp_path):
    command = [sys.executable, gpu_check.__file__, "--rehearse"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    report = (tmp_path / "gpu_report.md").read_text()
    assert done.returncode == 0, report
    assert "REHEARSAL" in report.splitlines()[0]
    for step in gpu_check.steps(rehearse=False):
        assert f"- {step.title}: passed" in report
    for program in (programs.histogram(1), programs.split(), programs.partition(NARROW_BIN, False)):
        for kernel in program.signatures():
            assert f"| {kernel} |" in report


def test_it_goes_on_after_a_crash_or_a_hang_and_writes_as_it_goes(tmp_path):
    report = tmp_path / "report.md"

    def python(code):
        return [sys.executable, "-c", code]

    planned = [
        Step("crash", python("import os; os.abort()"), 30),
        Step("hang", python("import time; time.sleep(60)"), 1),
        Step("absent", [], 30),
        Step("last", python(f"assert 'hang: FAILED' in open({str(report)!r}).read()"), 30),
    ]
    assert not gpu_check.run_steps(planned, report, "# Check")
    summary = report.read_text().partition("## Summary")[2]
    for line in ("crash: FAILED", "hang: FAILED: out of time", "absent: skipped", "last: passed"):
        assert line in summary


def test_the_race_reports_both_libraries():
    pytest.importorskip("xgboost")
    shape = Shape(300, 14, classes=3, indicators=4)
    ours, theirs = race.race(
        shape, generate(shape), race.shared_params(shape, "cpu", 1), 2, 1, True
    )
    assert "gbdt_gpu" in ours
    assert theirs.endswith("| 1.00 |")
