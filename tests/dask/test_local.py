"""A fit on several GPUs of one machine, with workers that are processes on emulated cards."""

import logging
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from multiprocessing import Pipe
from pathlib import Path
from unittest import mock

import dask
import numpy as np
import psutil
import pytest
from scipy.sparse import csr_array

import gbdt_gpu as gg
from gbdt_gpu.backends.cuda import driver
from gbdt_gpu.dask.local.processes import SCHEDULER, messages
from gbdt_gpu.dask.local.tables import SetsWriter, share_of_whole
from gbdt_gpu.data.table.temporary_files import ColumnFile
from gbdt_gpu.params import parse_params
from gbdt_gpu.training.fit import fit
from gbdt_gpu.training.prepare import prepare
from gbdt_gpu.training.shared_functions import require_same_functions, signatures_for_workers
from tests import tables, workers
from tests.backends.cuda.test_foreign import OnDevice
from tests.cli.samples import TABLE, command, library_model
from tests.conftest import Place
from tests.dask.test_same_model import with_words
from tests.emulator.device import emulated_gpus
from tests.tasks import TASKS

pytestmark = pytest.mark.emulated

CPU = Place("cpu")
FEW = {"n_estimators": 4, "max_depth": 3}
PRELOAD = "tests.dask.emulated_worker"
X = tables.features(300, 4)
Y = tables.labels(X)
SCALE = 1.0


@pytest.fixture(autouse=True)
def _two_cards_and_nothing_left_behind(tmp_path, monkeypatch):
    folder = tmp_path / ("longer than a socket's path may be " * 4)
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.chdir(tmp_path)
    with emulated_gpus(), dask.config.set({"distributed.worker.preload": [PRELOAD]}):
        yield
    assert not cluster_of(psutil.Process())
    assert not list(folder.iterdir())


def cluster_of(parent):
    """Its processes, by name."""
    commands = {child: child.cmdline() for child in parent.children() if is_alive(child)}
    return {line[-4]: child for child, line in commands.items() if "local.serving" in str(line)}


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_workers_last_output_comes_before_the_model_however_late_it_is_read():
    def speaker(name, *said):
        ours, theirs = Pipe()
        for message in said:
            theirs.send(message)
        process = mock.Mock(fileno=ours.fileno, hear=ours.recv, kept_open=theirs)
        process.name = name
        return process

    speakers = [speaker(SCHEDULER, "model"), speaker("cuda:0", "a", "b", "c")]
    heard = [message for _ in range(4) for _, message in messages(speakers, 0)]
    assert heard == ["a", "b", "c", "model"]


def test_an_estimator_with_callbacks_in_the_callers_thread_on_a_private_cluster(capsys):
    train, valid = (with_words(TASKS["softmax"].arrays(n, True, seed=n)) for n in (300, 90))
    seen, ports, folder_modes = [], [], []

    def note(state):
        seen.append((state.round, state.metrics, threading.current_thread()))
        for process in cluster_of(psutil.Process()).values():
            ports.extend(process.net_connections("inet"))
            folder_modes.append(Path(process.cmdline()[-3]).stat().st_mode & 0o777)
        return state.round == 3

    def fitted(device):
        names = np.array([*"abcdefgh"])
        return gg.GBDTClassifier(**FEW, device=device, verbose=1).fit(
            train["X"],
            names[train["y"].astype(int)],
            sample_weight=train["weight"],
            eval_set=[(valid["X"], names[valid["y"].astype(int)])],
            callbacks=[gg.LearningRateSchedule(lambda number: 0.5 / (1 + number)), note],
        )

    shared, printed = fitted("cuda:all"), capsys.readouterr().err
    alone = fitted("cpu")
    assert pickle.dumps(shared.model_) == pickle.dumps(alone.model_)
    assert seen[:3] == seen[3:]
    assert (ports, folder_modes) == ([], [0o700] * 9)
    assert printed.count("round 2/4") == 1
    assert "on cuda:0 (Emulated 64 KB card) and 1 more" in printed
    assert dask.config.get("scheduler", None) is None
    assert (shared.predict_proba(valid["X"]) == alone.predict_proba(valid["X"])).all()


def test_the_command_with_a_table_on_disk_and_a_checkpoint(capsys, caplog):
    TABLE.to_csv("t.csv", index=False)
    line = "train t.csv --target y --model m.json --n-estimators 3 --max-depth 4 --checkpoint kept"
    assert command(f"{line} --device cuda:1,0 --memory-limit 1GB") == 0
    assert re.search("Device: +1 x cuda:[01] .*, 1 x cuda:[01] ", capsys.readouterr().out)
    assert gg.load("m.json").fingerprint() == library_model().fingerprint()
    assert command(f"{line} --device cuda:all") == 0
    assert "is finished at round 3" in caplog.text


def test_a_dead_worker_is_one_error_and_checkpoints_pass_between_one_device_and_several():
    def train(device, callback=None):
        options = {"checkpoint": "kept", "checkpoint_every": 1, "callbacks": callback}
        return gg.train(FEW | {"n_estimators": 30, "device": device}, gg.Dataset(X, Y), **options)

    def interrupt(state):
        if state.round == 3:
            raise KeyboardInterrupt

    rounds = []

    def kill_once_saved(state):
        rounds.append(state.round)
        if Path("kept").read_bytes() == first:
            time.sleep(0.3)  # the client fetches rounds now and then
        elif worker := cluster_of(psutil.Process()).get("cuda:1"):
            worker.kill()

    with pytest.raises(KeyboardInterrupt):
        train("cpu", interrupt)
    first = Path("kept").read_bytes()
    with pytest.raises(RuntimeError, match="the worker for cuda:1 was killed by signal 9"):
        train("cuda:0,1", kill_once_saved)
    later_rounds = []
    resumed = train("cpu", lambda state: later_rounds.append(state.round))
    assert rounds[0] == 3 < later_rounds[0] <= rounds[-1] + 1
    os.remove("kept")
    assert pickle.dumps(resumed) == pickle.dumps(train("cpu"))


SCRIPT = """
import time
import gbdt_gpu as gg
from tests.emulator.device import emulated_gpus

def squared_error(scores, labels):
    return scores.get() - labels.get(), labels.get() * 0 + 1

def wait(state):
    print("training", flush=True)
    time.sleep(60)

print("started")
with emulated_gpus():
    params = {"n_estimators": 5, "device": "cuda:all", "objective": squared_error}
    gg.train(params, gg.Dataset([[1], [2], [3], [4]], [0, 0, 1, 1]), callbacks=wait)
"""


def test_a_script_needs_no_main_guard_and_leaves_nothing_if_it_is_killed():
    Path("script.py").write_text(SCRIPT)
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    environment["DASK_DISTRIBUTED__WORKER__PRELOAD"] = repr([PRELOAD])
    with subprocess.Popen(
        [sys.executable, "script.py"], env=environment, stdout=subprocess.PIPE, text=True
    ) as script:
        assert [script.stdout.readline() for _ in range(2)] == ["started\n", "training\n"]
        cluster = cluster_of(psutil.Process(script.pid))
        script.send_signal(signal.SIGKILL)
    assert set(cluster) == {"scheduler", "cuda:0", "cuda:1"}
    wait_until(lambda: not any(map(is_alive, cluster.values())))


def in_batches(table):
    return gg.dataset_from_batches((table[a : a + 100], Y[a : a + 100]) for a in (0, 100, 200))


ROWS = np.arange(len(X))
FRAME = with_words({"X": X})["X"]
SPARSE = csr_array(np.where(X > 0, X, 0))
GRADES = (Y > 1) * 1
# The first worker's rows would all have a weight of zero.
WEIGHTS = (ROWS > 110) * (ROWS % 7)
DATASETS = {
    "by column": lambda: (gg.Dataset(np.asfortranarray(X)[:, ::2], Y, base_margin=ROWS / 99), {}),
    "frame": lambda: (gg.Dataset(FRAME, Y, WEIGHTS, time=ROWS), {"early_stopping_rounds": 1}),
    "sparse": lambda: (gg.Dataset(SPARSE, Y, groups=ROWS % 9), {"validation_fraction": 0.3}),
    "queries": lambda: (gg.Dataset(X, GRADES, qid=ROWS // 210), {"objective": "lambdarank"}),
    "frame on disk": lambda: (in_batches(FRAME), {}),
    "sparse on disk": lambda: (in_batches(SPARSE), {}),
    "on a card": lambda: (gg.Dataset(OnDevice(Place("cuda:1"), X), Y, WEIGHTS), {}),
}


@pytest.mark.parametrize("name", DATASETS)
def test_every_kind_of_table_is_shared_out(name):
    data, params = DATASETS[name]()
    params = FEW | params | CPU.params
    stored = SetsWriter({None: data.training_data}, file := ColumnFile()).write()
    if name == "frame on disk":  # its numbers are not copied
        assert file.size < X.size * 4 + Y.nbytes

    def job(collective):
        share = share_of_whole(stored.load()[None], collective.rank, collective)
        return gg.Model(fit(params, share, backend=CPU.backend).ensemble)

    assert pickle.dumps(workers.together(3, job)[0]) == pickle.dumps(gg.train(params, data))


def centred(scores, labels):
    errors = scores.get() - labels.get()
    return errors - errors.mean() / 2, np.ones(len(errors))


def counting(calls):
    def objective(scores, labels):
        calls.append(None)
        return (scores.get() - labels.get()) / len(calls), np.ones(scores.shape)

    return objective


def locked(lock):
    return lambda labels, predictions: float(lock.locked())


@pytest.mark.parametrize(
    ("params", "reason"),
    [
        (lambda: {"objective": "cox"}, "'cox' needs all rows"),
        (
            lambda: {"objective": centred, "eval_metric": "rmse"},
            "does not treat each row on its own",
        ),
        (
            lambda: {"objective": counting([]), "eval_metric": "rmse"},
            "keeps something from call to call",
        ),
        (lambda: {"eval_metric": locked(threading.Lock())}, "cannot be copied to another process"),
    ],
)
def test_a_fit_that_cannot_be_shared_takes_the_first_card_and_says_why(params, reason, caplog):
    data = gg.Dataset(X, np.abs(Y) + 1)
    listed = gg.train(FEW | params() | {"device": "cuda:1,0"}, data, data)
    assert re.search(f"only cuda:1 is used, because .*{reason}", caplog.text)
    assert pickle.dumps(listed) == pickle.dumps(
        gg.train(FEW | params() | {"device": "cuda:1"}, data, data)
    )


def test_other_work_takes_the_first_card(caplog):
    caplog.set_level(logging.INFO, "gbdt_gpu")
    params, data = FEW | {"device": "cuda:1,0"}, gg.Dataset(X, Y)
    gg.save_dataset(data, "bins")
    model = gg.train(params, gg.load_dataset("bins"))
    assert "a saved dataset's bins cannot be shared out" in caplog.text
    assert (model.predict(X, device="cuda:1,0") == CPU.train(X, Y, **FEW).predict(X)).all()
    gg.cv(params, data, 2)
    assert caplog.text.count("runs on one GPU, cuda:1") == 3


def scaled_error(labels, predictions):
    return SCALE * np.abs(labels - predictions).mean()


def test_a_function_that_differs_in_a_worker_is_refused(monkeypatch):
    data = gg.Dataset(X, Y).training_data
    prepared = prepare(FEW | CPU.params | {"eval_metric": scaled_error}, data, {"test": data})
    signatures = signatures_for_workers(prepared)
    require_same_functions(CPU.backend, prepared, signatures)
    monkeypatch.setitem(globals(), "SCALE", 2.0)
    with pytest.raises(ValueError, match="metric 'scaled_error' gives other values in a GPU's"):
        require_same_functions(CPU.backend, prepared, signatures)


def test_lists_of_cards_and_their_errors(monkeypatch):
    def train(device):
        return gg.train(FEW | {"device": device}, gg.Dataset(X, Y))

    assert parse_params({"device": "gpu:2, gpu:00"}).device == "cuda:2,0"
    with pytest.raises(ValueError, match="names GPU 1 more than once"):
        train("cuda:1,0,1")
    with pytest.raises(RuntimeError, match="there is no GPU number 2: CUDA finds 2"):
        train("cuda:0,2")
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ImportError, match=r"several GPUs needs the extra gbdt-gpu\[dask\]"):
        train("cuda:all")
    with monkeypatch.context() as patch:  # one card needs no cluster
        patch.setattr("tests.emulator.device.EmulatedDevice.count", lambda: 1)
        assert train("cuda:all").fingerprint() == train("cpu").fingerprint()
    with monkeypatch.context() as patch:
        patch.setattr(driver, "cuda_version", lambda: None)
        with pytest.raises(RuntimeError, match="'cuda:all' cannot be used: there is no NVIDIA"):
            train("cuda:all")
