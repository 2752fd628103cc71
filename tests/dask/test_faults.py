"""Workers that die or hang, and fits that go on from a checkpoint on another cluster."""

import json
import os
import re
import shutil
import signal
import time
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import get_worker, wait
from scipy.sparse import csr_array

import gbdt_gpu as gg
from gbdt_gpu.boosting.callbacks import as_callbacks
from gbdt_gpu.dask import links
from gbdt_gpu.dask.digests import digest_of_rows
from gbdt_gpu.dask.worker import Order
from gbdt_gpu.training.checkpointing import CheckpointFile
from tests.dask.clusters import FEW, X, Y, arrays, assert_same, cut, placed
from tests.dask.test_same_model import with_words
from tests.tasks import TASKS, WAYS

LIMIT = 1.0


def run(client, params, count, *, timeout, file=None, callbacks=()):
    order = Order(params, {None: 5}, as_callbacks(callbacks), timeout=timeout)
    blocks = placed(client, {"X": X, "y": Y}, count)
    return gg.dask.training.run(client, order, {None: blocks}, file).model


@pytest.mark.parametrize(("how", "rank"), [("stopped", 0), ("stuck", 2)])
def test_a_worker_that_hangs_is_named_and_the_checkpoint_resumes(client, tmp_path, how, rank):
    address, hanging = list(client.nthreads())[rank], tmp_path / "hanging"
    victim = client.run(os.getpid)[address]

    def squared(scores, labels):
        while os.getpid() == victim and hanging.exists():
            if how == "stopped":
                os.kill(victim, signal.SIGSTOP)
            time.sleep(0.02)
        return scores - labels, np.ones_like(scores)

    def start_hanging(state):
        if state.round == 2:
            hanging.touch()

    params = FEW | {"objective": squared}
    run(client, params, 3, timeout=300)  # so that no worker is still loading code
    message = f"^the worker {re.escape(address)} has kept the others waiting for 1 s, so the fit "
    message += r"has ended at round 2; .* resumes from the checkpoint .*fit\.json$"
    file = CheckpointFile("fit.json", None)
    try:
        with pytest.raises(TimeoutError, match=message):
            run(client, params, 3, timeout=LIMIT, file=file, callbacks=start_hanging)
        others = [other for other in client.nthreads() if other != address]
        assert not any(client.run(lambda: len(gg.dask.worker._relays), workers=others).values())
    finally:
        hanging.unlink()
        os.kill(victim, signal.SIGCONT)
    assert gg.load("fit.json").n_rounds == 2

    def require_resumed(state):
        assert state.round > 2

    model = gg.dask.train(
        client, params, *arrays(), checkpoint="fit.json", callbacks=require_resumed
    )
    assert_same(model, params, {"X": X, "y": Y})


def test_a_long_set_up_and_long_callbacks_are_waited_for(client, tmp_path):
    slow_worker, flag = list(client.run(os.getpid).values())[1], tmp_path / "slept"

    def squared(scores, labels):
        if os.getpid() == slow_worker and scores.any() and not flag.exists():  # its first probe
            flag.touch()
            time.sleep(1.5 * LIMIT)
        return scores - labels, np.ones_like(scores)

    params = FEW | {"objective": squared}
    slowly = [lambda state: time.sleep(1.5 * LIMIT * (state.round == 2))]
    model = run(client, params, 3, timeout=LIMIT, callbacks=slowly)
    assert flag.exists()
    assert_same(model, params, {"X": X, "y": Y})


def test_a_letter_that_is_lost_with_its_connection_is_sent_again(client, tmp_path, caplog):
    def cut_the_next_connection(state):
        handlers = get_worker().handlers
        deliver = handlers["gbdt_gpu_deliver"]

        def cut_once(comm, **letter):
            handlers["gbdt_gpu_deliver"] = deliver
            (tmp_path / "cut").touch()
            comm.abort()

        if state.round == 2:
            handlers["gbdt_gpu_deliver"] = cut_once

    model = run(client, FEW, 3, timeout=300, callbacks=cut_the_next_connection)
    assert (tmp_path / "cut").exists()
    assert "going on from" not in caplog.text
    assert_same(model, FEW, {"X": X, "y": Y})


def test_the_time_limit_is_read_from_dasks_settings():
    assert Order({}, {}).timeout == 300
    with dask.config.set({"gbdt_gpu.timeout": "10 minutes"}):
        assert Order({}, {}).timeout == 600
    for value in (0, "soon", None):
        with (
            dask.config.set({"gbdt_gpu.timeout": value}),
            pytest.raises(ValueError, match=r"gbdt_gpu\.timeout must be a positive time"),
        ):
            Order({}, {})


def test_the_digest_is_that_of_the_rows_however_they_are_cut(client):
    def digest(arguments, *cuts):
        ends = zip((0, *cuts), (*cuts, 400), strict=True)
        blocks = [{name: values[a:b] for name, values in arguments.items()} for a, b in ends]
        return digest_of_rows(client, client.scatter(blocks, hash=False))

    rows = with_words(TASKS["lambdarank"].arrays(400))  # some columns are blank in the first rows
    days = [f"{1 + row // 15:02}/02/2020" for row in range(400)]
    rows |= {"weight": np.arange(400) // 50, "base_margin": Y, "time": np.array(days)}
    whole = digest(rows)
    assert digest(rows, 40, 40, 41, 250) == whole
    swapped = np.r_[399, 1:399, 0]
    changed = [{name: rows[name][swapped]} for name in ("qid", "weight", "base_margin", "time")]
    changed += [{"y": rows["y"] + 1}, {"X": rows["X"].rename(columns={"a": "z"})}]
    changed += [{"X": rows["X"].replace("up", "UP")}]
    changed += [{name: values.take(swapped, 0) for name, values in rows.items()}]
    assert len({whole, *(digest(rows | change, 40) for change in changed)}) == 1 + len(changed)
    sparse = {"X": csr_array(np.nan_to_num(X)), "y": Y}
    assert digest(sparse) == digest(sparse, 7, 300) != digest(sparse | {"X": -sparse["X"]})


def test_a_released_checkpoint_resumes_and_then_serves_any_partitions(client):
    """Release 1c0ed3b wrote it, on these three partitions, and was stopped after two rounds."""
    shutil.copy(Path(__file__).parent / "stored" / "checkpoint_1.json", "fit.json")
    earlier, n = gg.load("fit.json"), np.arange(120)
    table = pd.DataFrame({"a": n * 37 % 101 / 10, "b": [f"k{k % 3}" for k in n]})
    table = table.assign(y=n * 37 % 101 // 20 + n % 3 * 1.0, w=1.0 + n % 2)

    def resumed(rows):
        params, columns = FEW | {"max_depth": 2}, (rows[["a", "b"]], rows.y)
        return gg.dask.train(client, params, *columns, rows.w, valid=columns, checkpoint="fit.json")

    with pytest.raises(ValueError, match="other training data"):
        resumed(dd.from_pandas(table.assign(w=1.0), 3))
    model = resumed(dd.from_pandas(table, 3))
    assert (earlier.n_rounds, model.n_rounds) == (2, 4)
    assert [tree.tolist() for tree in model.ensemble.trees[:2]] == [
        tree.tolist() for tree in earlier.ensemble.trees
    ]
    assert resumed(cut(table, 50)).fingerprint() == model.fingerprint()
    # Later releases must find the same digest.
    inputs = json.loads(Path("fit.json").read_text())["checkpoint"]["inputs"]
    assert inputs["training data"] == "605fa157ddbad34668e3"


def test_one_worker_fits_a_table_that_the_trials_take_whole(client, tmp_path):
    arguments, valid = (with_words(TASKS["logistic"].arrays(n, True)) for n in (400, 400))
    arguments["weight"][::7] = 0
    params, flag = {"objective": "logistic", "max_depth": 2, "device": "cpu"}, tmp_path / "broke"
    params |= {"learning_rate": 0.3}

    def breaking(state):
        if state.round == 3 and not flag.exists():
            flag.touch()
            raise links.BrokenOffError("a cable is loose")
        return state.round == 5

    sets = {None: placed(client, arguments, 3), "valid_0": placed(client, valid, 2)}
    callbacks = as_callbacks(breaking)
    order = Order(params, dict.fromkeys(sets, 5), callbacks)
    model, devices, sent = gg.dask.training.run(client, order, sets, None)
    assert flag.exists()
    assert_same(model, params, arguments, valid, callbacks=callbacks)
    assert devices == "1 x cpu (1 thread)"
    assert sent[0] < 10_000  # no histograms


def test_a_fit_that_gets_nowhere_is_given_up(client):
    def cut_off(scores, labels):
        raise links.BrokenOffError("a cable is loose")

    with pytest.raises(RuntimeError, match="keeps breaking off: a cable is loose"):
        gg.dask.train(client, FEW | {"objective": cut_off}, *arrays())


def test_partitions_that_cannot_be_computed_again(client):
    blocks = placed(client, {"X": X, "y": Y}, 2)
    client.cancel(blocks[0])
    with pytest.raises(RuntimeError, match="partitions are lost"):
        gg.dask.training.run(
            client,
            gg.dask.worker.Order(FEW, {None: 5}),
            {None: blocks},
            None,
        )


def killer(flag, victim):
    """A loss that kills its own process once, in the third round."""
    calls = []

    def squared(scores, labels):
        if calls or not scores.any():  # the first round's are zeros; those before it are probes
            calls.append(None)
        if len(calls) == 3 and victim in (None, os.getpid()) and not Path(flag).exists():
            Path(flag).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return scores - labels, np.ones_like(scores)

    return squared


def test_a_killed_worker_costs_no_completed_round(client, tmp_path, caplog):
    shared = client.persist([da.from_array(X, (40, -1)) + 0, da.from_array(Y, 40) + 0])
    with client.as_current():
        wait(shared)
    holder = next(iter(client.who_has(shared[0]).values()))[0]
    loss = killer(tmp_path / "killed", client.run(os.getpid)[holder])
    params = (
        FEW
        | WAYS["sampled"]
        | {"objective": loss, "eval_metric": "rmse", "early_stopping_rounds": 9}
    )
    model = gg.dask.train(client, params, *shared)
    assert f"{holder} has gone; going on from round 2" in caplog.text
    assert_same(model, params, {"X": X, "y": Y})


def test_the_only_worker_with_rows_is_killed(client, tmp_path, caplog):
    params = FEW | {"objective": killer(tmp_path / "killed", None)}
    model = gg.dask.train(client, params, da.from_array(X, -1), Y)
    assert "has gone; going on from round" in caplog.text
    assert_same(model, params, {"X": X, "y": Y})
