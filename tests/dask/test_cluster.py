"""On Dask's own clusters, with workers that are processes on loopback."""

import gc
import os
import signal
import sys
import threading
import time
from contextlib import nullcontext, suppress
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, Security, get_task_stream
from scipy.sparse import csr_array
from sklearn.datasets import dump_svmlight_file

import gbdt_gpu as gg
from gbdt_gpu.backends import spill
from gbdt_gpu.dask import links
from tests import tables
from tests.cli.samples import FLAGS, TABLE, command, refusal
from tests.dask.clusters import FEW, LOOPBACK, X, Y, arrays, assert_same, cut, placed
from tests.dask.test_same_model import with_words
from tests.tasks import TASKS, WAYS


def frames(arguments, count):
    return {
        name: dd.from_pandas(pd.DataFrame(values), count)
        if name == "X"
        else dd.from_pandas(pd.Series(values), count)
        for name, values in arguments.items()
    }


@pytest.mark.parametrize(
    ("count", "name", "way"),
    [(1, "l1", "sampled"), (2, "lambdarank", "goss"), (3, "softmax", "dart")],
)
def test_one_two_and_three_workers(client, count, name, way):
    arguments, valid = (with_words(TASKS[name].arrays(400, True, seed=seed)) for seed in (0, 1))
    arguments["y"][:5] = 3 if name == "softmax" else 0  # a class that one worker has
    params = FEW | TASKS[name].params | WAYS[way] | {"early_stopping_rounds": 2}
    sets = {None: placed(client, arguments, count), "valid_0": placed(client, valid, count)}
    order = gg.dask.worker.Order(params, dict.fromkeys(sets, 5))
    with get_task_stream(client) as stream:
        model, devices, sent = gg.dask.training.run(client, order, sets, None)
    assert_same(model, params, arguments, valid)
    assert devices == f"{count} x cpu (1 thread)"
    assert min(sent) > 10_000 or sent == [0]
    assert sum(record["key"].startswith("gbdt_gpu") for record in stream.data) <= count


def test_frames_with_text_auc_and_early_stopping(client):
    arguments, valid = (
        with_words(TASKS["logistic"].arrays(400, True, seed=seed)) for seed in (0, 1)
    )
    params = FEW | {"objective": "logistic", "eval_metric": "auc", "early_stopping_rounds": 1}
    shared = frames(arguments, 5)
    shared = {
        name: values[shared["X"].index.to_series() // 80 != 2] for name, values in shared.items()
    }
    model = gg.dask.train(client, params, **shared, valid=[frames(valid, 2)])
    kept = np.arange(400) // 80 != 2
    assert_same(model, params, {name: values[kept] for name, values in arguments.items()}, valid)
    predictions = gg.dask.predict(client, model, shared["X"]).compute(scheduler=client)
    assert (predictions == model.predict(arguments["X"][kept])).all()


def test_arrays_in_any_chunks_with_callbacks_and_an_initial_model(client):
    first, rates = gg.train(FEW, gg.Dataset(X, Y)), gg.LearningRateSchedule(lambda n: 1 / n)
    others = {"callbacks": [rates, lambda state: state.round == 7], "init_model": first}
    model = gg.dask.train(client, FEW, *arrays(), valid=arrays(), **others)
    assert_same(model, FEW, {"X": X, "y": Y}, {"X": X, "y": Y}, **others)
    predictions = gg.dask.predict(client, model, arrays()[0], base_margin=arrays()[1])
    assert predictions.shape == (400,)
    assert (predictions.compute(scheduler=client) == model.predict(X, base_margin=Y)).all()


def test_columns_of_a_frame_that_is_read_from_files(client, tmp_path):
    table = pd.DataFrame(X, columns=[*"abcde"]).assign(y=Y)
    for at in range(4):
        table[100 * at : 100 * at + 100].to_parquet(f"{at}.parquet")
    frame = dd.read_parquet(tmp_path)
    labels = frame.pop("y")
    assert_same(gg.dask.train(client, FEW, frame, labels), FEW, {"X": table[[*"abcde"]], "y": Y})


INDEXES = {
    "numbers": np.arange(400),
    "shuffled": np.random.default_rng(0).permutation(400),
    "repeated text": [f"k{row % 7}" for row in range(400)],
}


@pytest.mark.parametrize("index", INDEXES)
def test_labels_weights_and_offsets_take_the_partitions_of_the_frame(client, index):
    columns = {"y": Y, "weight": tables.weights(400), "base_margin": Y[::-1] / 2}
    table = pd.DataFrame(X, INDEXES[index], [*"abcde"])
    series = {name: pd.Series(values, table.index) for name, values in columns.items()}
    shared = {
        "X": cut(table, 100, 100, 300),
        "y": cut(series["y"], 0, 150, 399),
        "weight": da.from_array(columns["weight"], 77),
        "base_margin": cut(series["base_margin"], 250),
    }
    model = gg.dask.train(client, FEW, **shared, valid=[shared])
    assert_same(model, FEW, {"X": table, **columns}, {"X": table, **columns})
    lazy = gg.dask.predict(client, model, shared["X"], base_margin=shared["base_margin"])
    expected = model.predict(table, base_margin=columns["base_margin"])
    assert (lazy.compute(scheduler="threads") == expected).all()
    with pytest.raises(ValueError, match="trained with a base_margin"):
        gg.dask.predict(client, model, shared["X"])
    rates = gg.dask.predict(client, model, shared["X"], base_margin=0).compute(scheduler="sync")
    assert (rates == model.predict(table, base_margin=0)).all()


def test_queries_and_arrays_of_unknown_sizes_are_aligned(client):
    arguments = TASKS["lambdarank"].arrays(400, False, seed=0)
    params = FEW | TASKS["lambdarank"].params
    shared = {
        "X": cut(pd.DataFrame(arguments["X"]), 100).to_dask_array(),
        "y": cut(pd.Series(arguments["y"]), 10, 20).to_dask_array(),
        "qid": cut(pd.Series(arguments["qid"]), 300),
    }
    assert_same(gg.dask.train(client, params, **shared), params, {n: arguments[n] for n in shared})


def test_groups_by_name_and_times_as_a_series_in_python_and_the_command(client, tmp_path):
    table = pd.DataFrame(X, columns=[*"abcde"]).assign(shop=[f"s{n % 70}" for n in range(400)])
    days, params = pd.Series(np.arange(400) // 7), FEW | {"early_stopping_rounds": 2}
    expected = gg.train(params, gg.Dataset(table, Y, groups="shop", time=days))
    told = {"groups": "shop", "time": cut(days, 300)}
    model = gg.dask.train(client, params, cut(table, 100), cut(pd.Series(Y), 100), **told)
    tables.assert_same_model(model, expected)
    table.assign(y=Y, day=days).to_parquet("rows.parquet", row_group_size=150)
    table.assign(y=Y, day=days).to_csv("rows.csv", index=False)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in params.items()]
    flags += ["--target=y", "--group=shop", "--time=day", "--ignore=day", "--model=m.json"]
    for path in ("rows.parquet", "rows.csv"):
        assert (
            command(f"train {path} {' '.join(flags)} --scheduler {client.scheduler.address}") == 0
        )
        tables.assert_same_model(gg.load("m.json"), expected)


def test_indexes_that_count_each_partitions_rows_are_paired_by_position(client):
    table = pd.DataFrame(X, columns=[*"abcde"])
    rows, labels = cut(table, 100), cut(pd.Series(Y), 300)
    model = gg.dask.train(client, FEW, rows.reset_index(drop=True), labels.reset_index(drop=True))
    assert_same(model, FEW, {"X": table, "y": Y})


@pytest.mark.parametrize(
    ("index", "border", "message"),
    [
        (np.arange(400), 100, "y has the index of X in another order"),
        (INDEXES["shuffled"][::-1], 250, "y has the index of X in another order"),
        (INDEXES["shuffled"] + 1, 250, "y has other partitions than X, and another index"),
    ],
)
def test_labels_of_other_rows_are_refused(client, index, border, message):
    rows = cut(pd.DataFrame(X, INDEXES["shuffled"]), 100)
    with pytest.raises(ValueError, match=message):
        gg.dask.train(client, FEW, rows, cut(pd.Series(Y, index), border))


def squared_error_of(factor):
    def objective(scores, labels):
        return scores - factor * labels, np.ones_like(scores)

    return objective


@pytest.mark.parametrize("is_finished", [True, False])
def test_a_checkpoint_knows_its_custom_objective_by_more_than_its_name(client, is_finished):
    def interrupt(state):
        if state.round == 3:
            raise links.BrokenOffError("a cable is loose")

    def fit(factor, **options):
        params = FEW | {"objective": squared_error_of(factor)}
        return gg.dask.train(
            client, params, *arrays(), checkpoint="fit.json", checkpoint_every=1, **options
        )

    with nullcontext() if is_finished else pytest.raises(RuntimeError, match="breaking off"):
        fit(1, callbacks=None if is_finished else interrupt)
    assert gg.load("fit.json").n_rounds == (4 if is_finished else 2)
    saved = Path("fit.json").read_bytes()
    with pytest.raises(ValueError, match="another objective of the same name"):
        fit(2)
    assert Path("fit.json").read_bytes() == saved
    assert_same(fit(1), FEW | {"objective": squared_error_of(1)}, {"X": X, "y": Y})


def test_a_damaged_page_reaches_no_checkpoint(client):
    def damage(state):
        for pages in (held for held in gc.get_objects() if type(held) is spill.SpillFile):
            with suppress(ValueError):  # closed
                os.pwrite(pages._file.fileno(), bytes(16), 0)
        time.sleep(0.3 * (state.round > 1))  # for the client to fetch the round before

    options = {"callbacks": damage, "checkpoint": "fit.json", "checkpoint_every": 1}
    with pytest.raises(OSError, match=r"page .* is damaged"):
        gg.dask.train(client, FEW | {"memory_limit": 1}, *arrays(), **options)
    if Path("fit.json").exists():  # with the one round from before the damage
        sound = gg.train(FEW | {"n_estimators": 1}, gg.Dataset(X, Y))
        tables.assert_same_model(gg.load("fit.json"), sound)


def test_sparse_chunks(client):
    dense = tables.sparse_features(400)
    X_and_y = da.from_array(dense, (150, -1)).map_blocks(csr_array), tables.sparse_labels(dense)
    assert_same(gg.dask.train(client, FEW, *X_and_y), FEW, {"X": csr_array(dense), "y": X_and_y[1]})


def test_an_error_on_one_worker_reaches_the_caller(client):
    def broken(scores, labels):
        if (labels == Y[0]).any():
            raise ZeroDivisionError("no luck") from KeyError("the cause")
        return scores - labels, np.ones_like(scores)

    with pytest.raises(ZeroDivisionError, match=r"(?s)no luck.*on the Dask worker tcp") as caught:
        gg.dask.train(client, FEW | {"objective": broken}, *arrays())
    assert isinstance(caught.value.__cause__, KeyError)
    with pytest.raises(ValueError, match="'poisson' needs labels of 0 or more"):
        gg.dask.train(client, FEW | {"objective": "poisson"}, *arrays())
    with pytest.raises(ZeroDivisionError):
        gg.dask.train(client, FEW, arrays()[0].map_blocks(lambda _: 1 // 0, meta=X), Y)
    assert not any(client.run(lambda: len(links._mailboxes)).values())


def test_an_interrupted_fit_frees_the_workers_and_resumes_from_its_file(client):
    def slow(state):
        time.sleep(0.1 * (not Path(state_file).with_suffix(".go").exists()))

    def interrupt():
        while not Path(state_file).exists():
            time.sleep(0.02)
        os.kill(os.getpid(), signal.SIGINT)

    if threading.current_thread() is not threading.main_thread():
        pytest.skip("only the main thread gets signals")
    state_file, params = str(Path("fit.json").absolute()), FEW | {"n_estimators": 40}
    kept = {"checkpoint": state_file, "checkpoint_every": 1, "callbacks": slow}
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        gg.dask.train(client, params, *arrays(), **kept)
    signal.signal(signal.SIGINT, earlier)
    assert 0 < gg.load(state_file).n_rounds < 40
    Path("fit.go").touch()
    assert_same(gg.dask.train(client, params, *arrays(), **kept), params, {"X": X, "y": Y})
    assert not any(client.run(lambda: len(links._mailboxes)).values())
    with pytest.raises(ValueError, match="other training data"):
        gg.dask.train(client, params, arrays()[0], arrays()[1] + 1, **kept)


def test_a_kept_traceback_does_not_keep_the_workers_going(client, monkeypatch):
    def interrupt(tasks, *patience):
        if patience:
            raise KeyboardInterrupt

    monkeypatch.setattr("distributed.wait", interrupt)
    with pytest.raises(KeyboardInterrupt) as caught:
        gg.dask.train(client, FEW, *arrays())
    assert caught.traceback
    deadline = time.monotonic() + 10  # the client's own thread lets go of them
    while any(str(key).startswith("gbdt_gpu") for key in list(client.futures)):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def write(kind):
    table = TABLE.assign(y=np.where(TABLE.y > 2.5, "high", "low"), w=np.arange(90) % 3)
    if kind == "groups":
        table.to_parquet("data", row_group_size=20)
    elif kind == "folders":
        table.assign(part=np.resize(["NA", "FR", "007"], 90)).to_parquet(
            "data", partition_cols="part"
        )
    elif kind == "labels in folders":
        table.assign(y=np.resize(["007", "01"], 90)).to_parquet("data", partition_cols="y")
    elif kind == "unlike files":
        Path("data").mkdir()
        table["count"] /= 10
        table[:40].astype({"count": "f4"}).to_parquet("data/0")
        table[40:][table.columns[::-1]].to_parquet("data/1")
    elif kind == "csv":
        table.to_csv("data", sep=";", decimal=",", na_rep="NA", index=False)
    else:
        dump_svmlight_file(np.nan_to_num(X), Y > 0, "data")
        return ""
    return "--target y --weight w --categorical-features count --missing 3"


@pytest.mark.parametrize(
    "kind", ["groups", "folders", "labels in folders", "unlike files", "csv", "libsvm"]
)
def test_the_command_writes_the_file_of_one_process(client, kind, capsys):
    line = f"train data {write(kind)} --valid data {FLAGS}"
    assert command(f"{line} --model one.json") == 0
    alone = capsys.readouterr().out
    assert command(f"{line} --model many.json --scheduler {client.scheduler.address}") == 0
    assert Path("many.json").read_bytes() == Path("one.json").read_bytes()
    assert (
        capsys.readouterr().out.split("Device")[0].splitlines()[1:]
        == alone.split("Device")[0].splitlines()[1:]
    )


def test_the_commands_checkpoint_serves_any_number_of_workers(client, capsys, monkeypatch):
    line = f"train data {write('csv')} {FLAGS} --model m.json --checkpoint fit.json"
    line += f" --scheduler {client.scheduler.address}"
    assert command(line) == 0
    monkeypatch.setattr(Client, "nthreads", lambda _: {"one": 1})
    assert command(line) == 0
    assert "other training data" in refusal(f"{line} --ignore ok", capsys)


def test_the_commands_errors_take_one_line(client, capsys):
    TABLE.assign(y=TABLE.y.where(np.arange(90) != 50)).to_parquet("t", row_group_size=20)
    line = f"train t --model m.json --scheduler {client.scheduler.address}"
    assert "but row 51 has none" in refusal(f"{line} --target y", capsys)
    assert "no column 'z'" in refusal(f"{line} --target z", capsys)
    assert "not for --learner" in refusal(f"{line} --target y --learner cart", capsys)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda: (X, Y), "X must be a Dask array"),
        (lambda: (arrays()[0], arrays()[1][:9]), "400 rows, but y has 9"),
        (lambda: (dd.from_array(X, 100), arrays()[1][:-1]), "400 rows, but y has 399"),
        (lambda: (arrays()[0][:0], arrays()[1][:0]), "from 1 to"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input(client, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gg.dask.train(client, FEW, *arguments())


def test_the_extra_is_named_without_dask(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ImportError, match=r"gbdt-gpu\[dask\]"):
        gg.dask.train(None, {}, X, Y)


def test_workers_speak_tls_if_the_cluster_does():
    secure = {"security": Security.temporary(), "protocol": "tls://", "processes": False}
    arguments = {"X": tables.features(400, 30), "y": Y}
    with (
        LocalCluster(n_workers=2, **LOOPBACK | secure) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        order = gg.dask.worker.Order(FEW, {None: 5})
        model, _, sent = gg.dask.training.run(
            client, order, {None: placed(client, arguments, 2)}, None
        )
        used = client.run(lambda dask_worker: list(dask_worker.rpc.available))
    assert len(sent) == 2
    assert all(
        other in used[one] and other.startswith("tls://") for one, other in (used, list(used)[::-1])
    )
    assert_same(model, FEW, arguments)


def test_a_model_is_refitted_and_calibrated_and_gives_intervals(client):
    model, (rows, labels) = gg.train(FEW, gg.Dataset(X, -Y)), arrays()
    refitted = gg.dask.refit(client, model, rows, labels, decay_rate=0.5, device="cpu")
    tables.assert_same_model(refitted, model.refit(X, Y, decay_rate=0.5))
    names = np.where(Y > 0, "yes", "no")
    classifier = gg.GBDTClassifier(**FEW).fit(X, names[::-1]).model_
    refitted = gg.dask.refit(client, classifier, rows, da.from_array(names, 90), device="cpu")
    tables.assert_same_model(refitted, classifier.refit(X, names))
    calibrated = gg.dask.calibrate(client, model, rows, labels, device="cpu")
    ends = client.compute(gg.dask.predict(client, calibrated, rows, interval=0.8)).result()
    assert np.array_equal(ends, model.calibrate(X, Y).predict_interval(X, 0.8))


def test_vector_leaves_reach_the_client_round_by_round(client):
    params = FEW | {"multi_strategy": "multi_output_tree", "n_estimators": 12}
    y, slowly = np.c_[Y, Y**2], [lambda state: time.sleep(0.1)]
    kept = {"checkpoint": "checkpoint.json", "checkpoint_every": 1, "callbacks": slowly}
    model = gg.dask.train(client, params, arrays()[0], da.from_array(y, 90), **kept)
    tables.assert_same_model(model, gg.train(params, gg.Dataset(X, y)))
