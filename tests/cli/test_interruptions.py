"""The command in a process of its own, which is signalled or killed.

GBDT_GPU_KILLS sets the number of kills.
"""

import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import gbdt_gpu as gg
from gbdt_gpu.io.writing import write_tables
from tests.cli.samples import command

KILLS = int(os.environ.get("GBDT_GPU_KILLS", "3"))
TRAIN = (
    "train data.csv --target y --model m.json --n-estimators 2000 --early-stopping-rounds 20 "
    "--learning-rate 0.03 --subsample 0.7 --colsample-bynode 0.7 --max-depth 3 --device cpu"
)
ENDLESS = "train data.csv --target y --model m.json --n-estimators 99999999 --device cpu"
KEPT = "--checkpoint kept.json --checkpoint-every"


@pytest.fixture(autouse=True)
def _data(_in_scratch_folder):
    chance = np.random.default_rng(0)
    table = pd.DataFrame(chance.normal(size=(1500, 3)), columns=[*"abc"])
    table["shop"] = [f"s{number}" for number in chance.integers(0, 50, 1500)]
    score = table["a"] * table["b"] + table["c"] + chance.normal(size=1500) / 2
    table.assign(y=np.where(score > 0, "yes", "no")).to_csv("data.csv", index=False)


def start(line):
    return subprocess.Popen(
        [sys.executable, "-m", "gbdt_gpu", *line.split()],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def wait_for_a_round(process):
    assert any(line.startswith("round") for line in process.stderr)


def test_killed_at_random_and_run_again_it_ends_with_the_same_file():
    assert command(TRAIN) == 0
    expected, chance, kills, resumed = Path("m.json").read_bytes(), random.Random(0), 0, 0
    assert 50 < gg.load("m.json").best_round < 1900
    while kills < KILLS:
        for name in ("m.json", "kept.json"):
            Path(name).unlink(missing_ok=True)
        for _ in range(min(5, KILLS - kills)):
            device = chance.choice(["numpy", "cpu --n-jobs 1", "cpu --n-jobs 2"])
            with start(f"{TRAIN} {KEPT} {chance.choice([1, 1, 7])} --device {device}") as process:
                if any(line.startswith("round") for line in process.stderr):
                    time.sleep(chance.random() / 5)
                process.kill()
            kills += process.returncode == -signal.SIGKILL
        resumed += Path("kept.json").exists() and not Path("m.json").exists()
        assert command(f"{TRAIN} {KEPT} 50") == 0
        assert Path("m.json").read_bytes() == expected
        assert not list(Path().glob(".*.tmp"))
    assert resumed


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_killed_while_it_reads_it_leaves_nothing_and_loses_nothing(number, monkeypatch):
    assert command(f"{TRAIN} --n-estimators 3 {KEPT} 1") == 0
    Path("temporary").mkdir()
    os.mkfifo("pipe.csv")
    monkeypatch.setenv("TMPDIR", os.path.abspath("temporary"))
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    line = f"{TRAIN} {KEPT} 1".replace("data.csv", "pipe.csv")
    with start(line) as process, open("pipe.csv", "wb") as pipe:
        # More than a pipe holds, so the command has read some, and waits for the end.
        pipe.write(Path("data.csv").read_bytes() * 30)
        pipe.flush()
        process.send_signal(number)
        assert process.wait(timeout=60) == -number
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before


def test_killed_while_it_replays_a_checkpoint_it_still_goes_on_from_it():
    with start(f"{ENDLESS} {KEPT} 99999999") as process:
        wait_for_a_round(process)
        process.terminate()
    n_rounds, content = gg.load("kept.json").n_rounds, Path("kept.json").read_bytes()
    for _ in range(2):
        with start(f"{ENDLESS} {KEPT} 99999999") as process:
            assert any(f"goes on at round {n_rounds}\n" in line for line in process.stderr)
            process.kill()
        assert Path("kept.json").read_bytes() == content


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, -15), (signal.SIGINT, 130)])
def test_a_signal_checkpoints_first(number, status):
    with start(f"{ENDLESS} {KEPT} 99999999") as process:
        wait_for_a_round(process)
        process.send_signal(number)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == status
    assert gg.load("kept.json").classes == ("no", "yes")
    assert not Path("m.json").exists()


def test_ctrl_c_leaves_the_earlier_model():
    Path("m.json").write_text("earlier")
    with start(ENDLESS) as process:
        wait_for_a_round(process)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert (process.returncode, Path("m.json").read_text()) == (130, "earlier")


def test_closed_output_and_errors_do_not_cost_the_model():
    reader, writer = os.pipe()
    os.close(reader)
    words = [sys.executable, "-m", "gbdt_gpu", *f"{TRAIN} --n-estimators 2".split()]
    status = subprocess.run(words, stdout=writer, stderr=writer).returncode
    os.close(writer)
    assert (status, gg.load("m.json").classes) == (0, ("no", "yes"))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_removes_the_draft_of_predictions(number, monkeypatch):
    def tables():
        yield pa.table({"id": [1]})
        assert len(os.listdir()) == 2
        signal.getsignal(number)(number, None)

    at_the_end = []
    monkeypatch.setattr(signal, "raise_signal", lambda _: at_the_end.extend(os.listdir()))
    monkeypatch.setattr(os, "_exit", sys.exit)
    earlier = signal.signal(number, signal.SIG_DFL)
    with pytest.raises(SystemExit):
        write_tables(tables(), Path("out.csv"))
    signal.signal(number, earlier)
    assert at_the_end == ["data.csv"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--checkpoint-every 5", "pass --checkpoint"),
        ("--checkpoint ./m.json", "different files"),
        ("--checkpoint data.csv", "also an input"),
        ("--checkpoint no/kept.json", "does not exist"),
        (f"{KEPT} 5 --random-state 1", "random_state=0, not 1"),
        (f"{KEPT} 5 --ignore a", "other training data"),
    ],
)
def test_what_is_refused(flags, message, capsys):
    assert command(f"{TRAIN} --n-estimators 2 {KEPT} 1") == 0
    assert command(f"{TRAIN} --n-estimators 2 {flags}") == 1
    assert message in capsys.readouterr().err
