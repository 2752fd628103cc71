"""The command under `ulimit`, in a process of its own."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import gbdt_gpu as gg
from tests.cli.samples import TABLE, library_model, refusal

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap")
PROGRAM = Path(sys.executable).with_name("gbdt-gpu")
TRAIN = "train data.csv --target y --model m.json"
AMPLE = 64_000


def start(words, mebibytes):
    return subprocess.Popen(
        words,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (mebibytes << 20,) * 2),
    )


def in_place_of_the_command(code):
    program = f"""
import os, threading, time, gbdt_gpu_launcher as launcher
def command():
    {code}
launcher._run_command, launcher._STUCK_SECONDS = command, 0.1
launcher.main()
"""
    return start([sys.executable, "-c", program], AMPLE)


def assert_one_line(process, mebibytes):
    (line,) = process.communicate(timeout=60)[1].splitlines()
    assert line.startswith(f"error: out of memory under a cap of {mebibytes:,} MiB")
    assert process.returncode == 1


@pytest.mark.parametrize("mebibytes", [60, 260, 450])
def test_too_low_a_cap_takes_one_line(mebibytes):
    TABLE.to_csv("data.csv", index=False)
    assert_one_line(start([PROGRAM, *f"{TRAIN} --device cpu".split()], mebibytes), mebibytes)


@pytest.mark.parametrize(
    "code", ["os.write(2, b'LLVM ERROR\\nwhat()\\n'); os.abort()", "threading.Event().wait()"]
)
def test_so_do_an_abort_and_a_deadlock(code):
    assert_one_line(in_place_of_the_command(code), AMPLE)


def test_an_ample_cap_changes_nothing():
    TABLE.to_csv("data.csv", index=False)
    flags = "--n-estimators 3 --max-depth 4 --device numpy --quiet"
    process = start([PROGRAM, *f"{TRAIN} {flags}".split()], AMPLE)
    assert (process.communicate(timeout=60), process.returncode) == (("", ""), 0)
    assert gg.load("m.json").fingerprint() == library_model().fingerprint()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_both_processes(number):
    process = in_place_of_the_command("print(flush=True); time.sleep(600)")
    process.stdout.readline()
    os.kill(process.pid, number)
    assert process.communicate(timeout=60) == ("", "")  # which waits for the child's pipes too
    assert process.returncode == -number


def test_a_memory_error_within_another_says_what_to_do(monkeypatch, capsys):
    def read(*_, **__):
        raise ValueError("data.csv cannot be read") from MemoryError()

    monkeypatch.setattr(sys.modules["gbdt_gpu.cli.train"], "read_whole", read)
    assert refusal(TRAIN, capsys).startswith("error: out of memory; give it more")
