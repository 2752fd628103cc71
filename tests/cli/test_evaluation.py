"""`evaluate`, `train --valid`, and the columns that objectives need beside the labels."""

import json

import numpy as np
import pandas as pd
import pyarrow.csv
import pytest
from sklearn.datasets import dump_svmlight_file

import gbdt_gpu as gg
from gbdt_gpu.cli import run
from tests import tables
from tests.conftest import Place
from tests.tasks import TASKS, fit

CPU = Place("cpu")
SMALL = "--n-estimators 3 --max-depth 3"


def command(line):
    return run(line.split())


def write(name, arrays):
    """A column for each of a task's arrays, with `y2` as a second column of labels."""
    columns = {key: values for key, values in arrays.items() if key != "X"}
    if columns["y"].ndim == 2:
        columns["y"], columns["y2"] = columns["y"].T
    pd.DataFrame(arrays["X"], columns=[*"abcd"]).assign(**columns).to_csv(name, index=False)


def read(name):
    return pyarrow.csv.read_csv(name).to_pandas()


def test_early_stopping_and_evaluate_equal_the_library(capsys):
    task, words = TASKS["logistic"], np.array(["no", "yes"])
    for name, seed in (("train.csv", 0), ("valid.csv", 1)):
        arrays = task.arrays(200, seed=seed)
        write(name, arrays | {"y": words[arrays["y"].astype(int)]})
    flags = "--valid valid.csv --early-stopping-rounds 3 --eval-metric auc,logloss --max-depth 3"
    assert command(f"train train.csv --target y --model m.json --n-estimators 100 {flags}") == 0
    valid, printed = task.data(200, seed=1), capsys.readouterr()
    expected = fit(CPU, task, task.data(200), valid, n_estimators=100, early_stopping_rounds=3)
    tables.assert_same_model(gg.load("m.json"), expected)
    assert f"Best round:   {expected.best_round}\n" in printed.out
    assert "valid.csv logloss" in printed.err

    assert command("evaluate m.json valid.csv --target y --metric auc --metric error --json") == 0
    assert json.loads(capsys.readouterr().out) == expected.evaluate(valid, ["auc", "error"])
    assert command("evaluate m.json valid.csv --target y") == 0
    assert capsys.readouterr().out == f"logloss  {expected.evaluate(valid)['logloss']:.10g}\n"


@pytest.mark.parametrize(
    ("name", "roles", "flags", "header"),
    [
        ("two targets", "--target y2", "", "prediction_0,prediction_1"),
        ("two labels", "--target y2", "", "probability_0,probability_1"),
        ("soft labels, scaled", "", "--objective logistic --scale-pos-weight 3", "prediction"),
        (
            "quantiles",
            "",
            "--objective quantile --quantile-alpha 0.1,0.5 --quantile-alpha 0.8",
            "prediction_0.1,prediction_0.5,prediction_0.8",
        ),
        ("lambdarank", "--qid qid", "--lambdarank-truncation-level 10", "prediction"),
        ("cox", "--event event", "--objective cox", "prediction"),
        (
            "aft, normal",
            "--target y2",
            "--objective aft --aft-loss-distribution-scale 1.2",
            "prediction",
        ),
    ],
)
def test_each_kind_of_task(name, roles, flags, header, capsys):
    task, roles = TASKS[name], f"--target y --weight weight {roles}"
    write("data.csv", arrays := task.arrays(200, weighted=True))
    assert command(f"train data.csv --model m.json {roles} {flags} {SMALL} --quiet") == 0
    assert tuple(capsys.readouterr()) == ("", "")
    expected = fit(CPU, task, gg.Dataset(**arrays))
    tables.assert_same_model(gg.load("m.json"), expected)
    assert command(f"evaluate m.json data.csv {roles} --json") == 0
    assert json.loads(capsys.readouterr().out) == expected.evaluate(gg.Dataset(**arrays))
    assert command("predict m.json data.csv --output out.csv") == 0
    assert ",".join(read("out.csv")) == header
    assert (read("out.csv").to_numpy() == expected.predict(arrays["X"]).reshape(200, -1)).all()


def test_exposure_is_never_forgotten(capsys):
    exposure = 1.0 + np.arange(200) % 3
    write("data.csv", TASKS["poisson"].arrays(200) | {"years": exposure})
    flags = f"--objective poisson --exposure years {SMALL}"
    assert command(f"train data.csv --target y --model m.json {flags}") == 0
    for line in ("predict m.json data.csv --output out.csv", "evaluate m.json data.csv --target y"):
        assert command(line) == 1
        assert "--exposure" in capsys.readouterr().err
    assert command("predict m.json data.csv --output counts.csv --exposure years") == 0
    assert command("predict m.json data.csv --output rates.csv --no-offsets") == 0
    assert (read("counts.csv") / read("rates.csv")).to_numpy()[:, 0] == pytest.approx(exposure)


def test_more_rounds_fewer_rounds_and_leaves():
    task = TASKS["squared_error"]
    write("data.csv", arrays := task.arrays(200))
    assert command(f"train data.csv --target y --model half.json {SMALL}") == 0
    assert command(f"train data.csv --target y --model m.json --init-model half.json {SMALL}") == 0
    expected = fit(CPU, task, task.data(200), n_estimators=6)
    tables.assert_same_model(gg.load("m.json"), expected)
    assert command("predict m.json data.csv --output out.csv --rounds 3") == 0
    assert (read("out.csv")["prediction"] == gg.load("half.json").predict(arrays["X"])).all()
    assert command("predict m.json data.csv --output out.csv --leaves") == 0
    assert (read("out.csv").to_numpy() == expected.predict_leaves(arrays["X"])).all()


def test_a_libsvm_file_with_queries_is_ranked():
    X, y, qid = TASKS["pairwise"].arrays(200).values()
    X = np.round(np.nan_to_num(X), 2)
    dump_svmlight_file(X, y, "data.svm", query_id=qid)
    assert command(f"train data.svm --model m.json {SMALL}") == 0
    expected = gg.GBDTRanker(n_estimators=3, max_depth=3).fit(X, y, qid=qid).model_
    tables.assert_same_model(gg.load("m.json"), expected)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--valid absent.csv", "absent.csv"),
        ("--valid narrow.csv", "'d'"),
        ("--valid data.csv --eval-metric rsme", "did you mean 'rmse'"),
        ("--exposure a", "log link"),
        ("--objective gamma", "'gamma' needs labels above 0"),
    ],
)
def test_mistakes_are_named(flags, message, capsys):
    write("data.csv", TASKS["squared_error"].arrays(50))
    read("data.csv").drop(columns="d").to_csv("narrow.csv", index=False)
    assert command(f"train data.csv --target y --model m.json {flags}") == 1
    assert message in capsys.readouterr().err
