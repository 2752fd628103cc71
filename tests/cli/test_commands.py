import csv
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow.csv
import pytest

import gbdt_gpu as gg
from gbdt_gpu.cli import run
from tests import tables

X = tables.features(120, 3)
FRAME = pd.DataFrame(X, columns=["a", "b, c", "[я]"])


def command(line, *more):
    return run([*line.split(), *more])


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_train_and_predict_equal_the_library(place, spec, kind, capsys):
    y, weights = tables.labels(X), tables.weights(120)
    table = FRAME.assign(y=y, w=weights, note="text").set_axis(np.arange(120) ** 2)
    table.to_csv("data.csv", index=False) if kind == "csv" else table.to_parquet("data.parquet")
    flags = f"--n-estimators 2 --max-depth 3 --device {place.device} --weight w --ignore note"
    assert command(f"train data.{kind} --target y --model m.json {flags}") == 0
    expected = spec.train(X, y, weights, n_estimators=2, max_depth=3)
    tables.assert_same_model(gg.load("m.json"), expected)
    assert expected.fingerprint() in capsys.readouterr().out

    assert command(f"predict m.json data.{kind} --output out.{kind} --device {place.device}") == 0
    out = (
        pyarrow.csv.read_csv("out.csv").to_pandas()
        if kind == "csv"
        else pd.read_parquet("out.parquet")
    )
    assert out.to_dict("list") == {"prediction": expected.predict(X).tolist()}


@pytest.mark.parametrize(
    ("classes", "flags"),
    [
        ([0, 1], ""),
        ([False, True], ""),
        (["NA", "None", "b"], ""),
        ([1, 2, 7], "--objective softmax"),
    ],
)
def test_classes(classes, flags):
    y = np.array(classes)[tables.labels(X, "softmax").astype(int) % len(classes)]
    FRAME.assign(y=y).to_csv("data.csv", index=False)
    assert command(f"train data.csv --target y --model m.json --n-estimators 3 {flags}") == 0
    assert command("predict m.json data.csv --output out.parquet") == 0
    out, expected = pd.read_parquet("out.parquet"), gg.GBDTClassifier(n_estimators=3).fit(X, y)
    assert list(out) == ["prediction", *(f"probability_{label}" for label in classes)]
    assert out["prediction"].tolist() == expected.predict(X).tolist()
    assert (out.iloc[:, 1:].to_numpy() == expected.predict_proba(X)).all()
    assert command("predict m.json data.csv --output raw.parquet --raw") == 0
    assert (pd.read_parquet("raw.parquet").squeeze() == expected.model_.predict(X, True)).all(
        axis=None
    )


def test_logistic_takes_shares_as_labels():
    FRAME.assign(y=np.linspace(0, 1, 120)).to_csv("data.csv", index=False)
    assert (
        command("train data.csv --target y --model m.json --objective logistic --n-estimators 1")
        == 0
    )
    assert (gg.load("m.json").objective, gg.load("m.json").classes) == ("logistic", None)


def test_text_that_a_spreadsheet_would_run_is_written_inert():
    pd.DataFrame({"x": [0, 1] * 9, "y": ["=cmd()", "@sum"] * 9}).to_csv("data.csv", index=False)
    command("train data.csv --target y --model m.json --n-estimators 20")
    command("predict m.json data.csv --output out.csv")
    with open("out.csv") as file:
        assert [row[0] for row in csv.reader(file)][1:3] == ["'=cmd()", "'@sum"]


@pytest.mark.parametrize("text", ["a,b\n1,1\n,\n0,0\n", "a\n1\n\n0\n"])
def test_a_row_of_missing_values_keeps_its_place(text, tmp_path):
    model = (
        gg.GBDTRegressor(n_estimators=20)
        .fit(pd.DataFrame({"a": [0, 1, np.nan] * 5}), [0, 1, 2] * 5)
        .model_
    )
    model.save("m.json")
    (tmp_path / "data.csv").write_text(text)
    command("predict m.json data.csv --output out.csv")
    assert pd.read_csv("out.csv")["prediction"].round().tolist() == [1, 2, 0]


GOOD = "a,b,y\n1,2,3\n4,5,6\n7,8,9\n"
TRAIN = "train data.csv --target y --model new.json"


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        (GOOD, "train absent.csv --target y --model new.json", "absent.csv: No such file"),
        (GOOD, "train data.csv --target yy --model new.json", "no column 'yy'"),
        (GOOD, "train data.csv --target y --model no/new.json", "does not exist"),
        (GOOD, "train data.csv --target y --model data.csv", "also an input"),
        (GOOD, "train data.csv --model new.json", "--target"),
        (GOOD, f"{TRAIN} --max-dept 3", "--max-dept"),
        (GOOD, f"{TRAIN} --max-depth deep", "--max-depth"),
        (GOOD, f"{TRAIN} --learning-rate -1", "learning_rate"),
        (GOOD, f"{TRAIN} --objective logistic", "2 classes"),
        (GOOD, f"{TRAIN} --device cuda:99", "cuda:99"),
        (GOOD, f"{TRAIN} --ignore a --ignore b", "no feature"),
        (GOOD, "predict data.csv data.csv --output out.csv", "not a model file"),
        ("b\n1\n", "predict named.json data.csv --output out.csv", "no column 'a'"),
        ("1.5\n2\n", "predict plain.json data.csv --output out.csv", "add a header"),
        ("", TRAIN, "is empty"),
        ("a,y\n", TRAIN, "no rows"),
        ("PAR1 and no more", TRAIN, "as Parquet"),
        ("a,a,y\n1,2,3\n", TRAIN, "more than one column named 'a'"),
        (",a,y\n0,2,3\n", TRAIN, "no name"),
        (
            "a,b,y\n1,2,3,\n3,4,5,\n6,7,8,\n",
            TRAIN,
            "line 2, has 4 fields, but the header on line 1 has 3",
        ),
        (GOOD + "1,2\n", TRAIN, "line 5, has 2 fields"),
        (GOOD + "```\n", TRAIN, "has 3; it begins with '```'; complete it or delete it"),
        (GOOD + "1,2\0,3\n", TRAIN, "line 5, is not text"),
        (GOOD + "1,oops,3\n", TRAIN, "'b' must hold numbers, but line 5 has 'oops'"),
        (GOOD + "1,2,oops\n", TRAIN, "'y' must hold numbers, but line 5 has 'oops'"),
        (GOOD + "1,2,\n", TRAIN, "line 5 has none"),
        ("a;y\n1,234;1\n", TRAIN, "has '1,234'"),
        ("a;y\n1.234;1\n", TRAIN, "'1.234', which could be thousands or decimals"),
    ],
)
def test_a_fault_takes_one_line_and_writes_nothing(text, line, message, tmp_path, capsys):
    (tmp_path / "data.csv").write_text(text)
    for name, table in (("named", pd.DataFrame({"a": [1]})), ("plain", [[1]])):
        gg.train({"n_estimators": 0}, gg.Dataset(table, [1])).save(f"{name}.json")
    assert command(line) != 0
    (printed,) = capsys.readouterr().err.splitlines()
    assert message in printed
    assert {path.name for path in tmp_path.iterdir()} == {"data.csv", "named.json", "plain.json"}
    assert (tmp_path / "data.csv").read_text() == text


def test_the_exit_status_reaches_the_shell():
    done = subprocess.run([sys.executable, "-m", "gbdt_gpu", *TRAIN.split()], capture_output=True)
    assert (done.returncode, done.stderr) == (1, b"error: data.csv: No such file or directory\n")


def test_the_demo_learns_flight_delays(capsys):
    assert command("demo --n-estimators 20") == 0
    printed = capsys.readouterr().out
    assert 0.72 < float(re.search(r"Held-out AUC: ([\d.]+)", printed)[1]) < 0.9
    assert re.search(r"Device: +\w+.*\nTime: +[\d.]+ s\nFingerprint: +[0-9a-f]{64}", printed)


def test_text_columns_are_categories_and_stay_text(tmp_path, capsys):
    (tmp_path / "data.csv").write_text("code,zip,y\n" + "007,1,1\nab,2,5\ncd,3,9\n" * 9)
    assert command(f"{TRAIN} --categorical-features zip") == 0
    assert "Categorical:  'code', 'zip'" in capsys.readouterr().out
    (tmp_path / "new.csv").write_text("zip,code\n1,007\n")
    assert command("predict new.json new.csv --output out.csv") == 0
    assert pd.read_csv("out.csv")["prediction"].round().tolist() == [1]


def test_declared_codes_that_are_equal_as_numbers_stay_apart(tmp_path):
    (tmp_path / "data.csv").write_text("version,y\n" + "1.1,1\n1.10,5\n" * 9)
    command(f"{TRAIN} --categorical-features version")
    command("predict new.json data.csv --output out.csv")
    assert pd.read_csv("out.csv")["prediction"].round().tolist() == [1, 5] * 9


def test_categories_that_pandas_read_with_their_spaces_are_found(tmp_path):
    (tmp_path / "data.csv").write_text("y,word\n" + "1, a\n5, b\n9, c\n" * 9)
    table = pd.read_csv("data.csv")
    gg.GBDTRegressor(n_estimators=20).fit(table[["word"]], table["y"]).model_.save("m.json")
    command("predict m.json data.csv --output out.csv")
    assert pd.read_csv("out.csv")["prediction"].round().tolist() == [1, 5, 9] * 9
