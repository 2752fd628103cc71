"""Check and time the CUDA path on a real GPU: `python bench/gpu_check.py`.

It runs from a bare checkout with no network, and ends within 10 minutes. Each step is a process
with a time limit, so a crash or a hang costs only that step. The report grows as the steps end.
"""

import argparse
import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
TOTAL_SECONDS = 590
_TAIL_LINES = 150


class Step(NamedTuple):
    title: str
    command: list[str]  # empty if a tool is absent
    seconds: int
    markdown: bool = False


def _sanitizer() -> str | None:
    folders = os.environ.get("PATH", ""), f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/bin"
    return shutil.which("compute-sanitizer", path=os.pathsep.join(folders))


def steps(rehearse: bool) -> list[Step]:
    """In order of worth, so that a run that is cut short has given the first.

    Their limits add up to no more than TOTAL_SECONDS. What one does not use passes to the next.
    """
    part = [sys.executable, "-m", "bench.gpu_steps", *["--rehearse"] * rehearse]
    cases = [*part, "small-cases"]
    tests = ["-m", "emulated", "tests/backends/test_predict.py"] if rehearse else ["-m", "gpu"]
    if not rehearse and importlib.util.find_spec("xdist"):
        tests += ["-n", "auto", "--maxprocesses", "8"]  # most of their time goes to NumPy's side
    pytest = [sys.executable, "-m", "pytest", "-q", "--tb=short", "--maxfail=20", *tests]

    def sanitize(tool: str) -> list[Step]:
        if rehearse:  # the emulator makes all four kinds of check in one run
            return [Step("The emulator's checks", cases, 20)] if tool == "memcheck" else []
        command = [_sanitizer() or "", "--tool", tool, "--error-exitcode", "1", *cases]
        return [Step(f"compute-sanitizer {tool}", command if command[0] else [], 25)]

    def race(shape: str, seconds: int) -> Step:
        title = f"Times beside XGBoost: {shape} (generated data)"
        return Step(title, [*part, "race", shape], seconds, markdown=True)

    planned = [
        Step("Parity: the machine, and the self-test of every kernel", [*part, "doctor"], 30),
        Step("Parity with the CPU, on larger tables", [*part, "parity"], 70, markdown=True),
        Step("Parity in pages, and their time", [*part, "pages"], 25, markdown=True),
        Step("Parity with NCCL on all cards, and its time", [*part, "nccl"], 35, markdown=True),
        race("tall", 50),
        race("classes", 50),
        race("wide", 90),
        Step("Times by kernel (generated data)", [*part, "kernels"], 40, markdown=True),
        Step("Tests", pytest, 100),
        *sanitize("memcheck"),
        *sanitize("racecheck"),
        *sanitize("initcheck"),
        *sanitize("synccheck"),
    ]
    # A first rehearsal waits for g++ to compile every program.
    return [step._replace(seconds=TOTAL_SECONDS) for step in planned] if rehearse else planned


def _execute(command: list[str], seconds: float) -> tuple[str, str]:
    """The outcome, and all that was printed."""
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": path, "PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1"}
    environment["GBDT_GPU_REQUIRED"] = "1"
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            command, cwd=ROOT, env=environment, stdout=log, stderr=log, start_new_session=True
        )
        try:
            status = process.wait(seconds)
            outcome = f"FAILED with status {status}" if status else "passed"
        except subprocess.TimeoutExpired:
            outcome = "FAILED: out of time"
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
        log.seek(0)
        return outcome, log.read().decode(errors="replace")


def run_steps(
    planned: list[Step], report: Path, heading: str, total_seconds: float = TOTAL_SECONDS
) -> bool:
    """Return whether none failed."""
    # Steps that were left out give their time to the others.
    deadline = time.monotonic() + max(0, total_seconds - sum(step.seconds for step in planned))
    summary = []
    with report.open("w", encoding="utf-8") as file:

        def write(text: str) -> None:
            for stream in (file, sys.stdout):
                print(text, end="\n\n", file=stream, flush=True)

        write(heading)
        for step in planned:
            write(f"## {step.title}")
            start = time.monotonic()
            deadline += step.seconds
            if step.command:
                outcome, output = _execute(step.command, deadline - start)
            else:
                outcome, output = "skipped: the tool is not installed", ""
            if tail := "\n".join(output.splitlines()[-_TAIL_LINES:]):
                write(tail if step.markdown and outcome == "passed" else f"```\n{tail}\n```")
            summary.append(f"- {step.title}: {outcome} ({time.monotonic() - start:.0f} s)")
            write(summary[-1])
        write("\n".join(["## Summary\n", *summary]))
    return not any("FAILED" in line for line in summary)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--report", type=Path, default=Path("gpu_report.md"))
    parser.add_argument("--only", default="", help="run the steps whose titles contain this")
    parser.add_argument("--rehearse", action="store_true", help="use the emulator and tiny sizes")
    options = parser.parse_args()
    planned = [
        step for step in steps(options.rehearse) if options.only.lower() in step.title.lower()
    ]
    if not planned:
        parser.error(f"no step's title contains {options.only!r}")
    heading = "# GPU check"
    if options.rehearse:
        heading += (
            ": REHEARSAL\n\nThis ran on the CPU emulator, with its own checks in place of "
            "compute-sanitizer's. No time below says anything about a GPU."
        )
    sys.exit(0 if run_steps(planned, options.report, heading) else 1)


if __name__ == "__main__":
    main()
