import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gbdt_gpu as gg
from gbdt_gpu.cli import run
from tests import tables

X = tables.sparse_features(200)
X = X[:, : np.flatnonzero((X != 0).any(axis=0))[-1] + 1]


def text(X, y):
    pairs = (" ".join(f"{i}:{v!r}" for i, v in enumerate(row) if v != 0) for row in X.tolist())
    return "".join(f"{label} {row}\n" for label, row in zip(y, pairs, strict=True))


def predictions(data):
    assert run(["predict", "m.json", data, "--output", "out.parquet"]) == 0
    return pd.read_parquet("out.parquet")


def test_train_and_predict_equal_the_library(place, spec):
    y = tables.sparse_labels(X)
    Path("data").write_text(text(X, y))
    flags = f"--n-estimators 2 --zero-as-missing --device {place.device}"
    assert run(f"train data --model m.json {flags}".split()) == 0
    expected = spec.train(X, y, n_estimators=2, zero_as_missing=True)
    tables.assert_same_model(gg.load("m.json"), expected)
    assert (predictions("data")["prediction"] == expected.predict(X)).all()


@pytest.mark.parametrize("classes", [("0", "1"), ("-1", "+1")])
def test_two_classes(classes):
    y = tables.sparse_labels(X, "logistic").astype(int)
    Path("data.txt").write_text(text(X, np.array(classes)[y]))
    assert run(["train", "data.txt", "--model", "m.json", "--n-estimators", "3"]) == 0
    out = predictions("data.txt")
    assert list(out) == ["prediction", *(f"probability_{int(label)}" for label in classes)]
    assert (
        out.iloc[:, 2] == gg.GBDTClassifier(n_estimators=3).fit(X, y).predict_proba(X)[:, 1]
    ).all()


def test_comments_queries_empty_rows_windows_and_gzip():
    lines = "\ufeff# a title\r\n5 qid:3\r\n\r\n7 qid:3 2:0.5\t4:-1 # a remark\r\n9 qid:1 1:1e3"
    Path("data.gz").write_bytes(gzip.compress(lines.encode()))
    assert (
        run(["train", "data.gz", "--model", "m.json", "--objective", "l2", "--n-estimators=3"]) == 0
    )
    dense = [[0, 0, 0, 0, 0], [0, 0, 0.5, 0, -1], [0, 1e3, 0, 0, 0]]
    tables.assert_same_model(
        gg.load("m.json"), gg.train({"n_estimators": 3}, gg.Dataset(dense, [5, 7, 9]))
    )


def test_a_file_to_predict_may_be_narrower_wider_or_unlabelled(capsys):
    Path("data").write_text("1.5 1:1\n3 2:1\n7 3:1\n")
    assert run(["train", "data", "--model", "m.json", "--n-estimators=3"]) == 0
    expected = predictions("data")["prediction"].tolist()
    Path("narrow").write_text("1:1\n\n2:1\n")
    result = predictions("narrow")["prediction"].tolist()
    assert (len(result), result[::2]) == (3, expected[:2])
    assert "warning" not in capsys.readouterr().err
    Path("wide").write_text("0 2:1 9:4\n")
    assert predictions("wide")["prediction"].tolist() == expected[1:2]
    assert "indices from 4 on" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("1 1:1\n\n0 2:x\n", "", "line 3"),
        ("1 1:1\n0 3:1 2:1\n", "", "line 2"),
        ("1 1:1\n2:1\n", "", "line 2"),
        ("1 1:1\n0 5\n", "", "line 2"),
        ("1 1:1\n0 99999999999:1\n", "", "line 2"),
        ("1 1:1\nnan 1:2\n", "", "line 2"),
        ("1 qid:1 1:1\n# a remark\n0 1:2\n", "", "line 3, has no qid"),
        ("# nothing\n", "", "no rows"),
        ("1 1:1\n", "--target y", "takes no --target"),
        ("1 1:1\n", "--weight w", "takes no --weight"),
    ],
)
def test_faults_are_named(content, flags, message, capsys):
    Path("data.libsvm").write_text(content)
    assert run(f"train data.libsvm --model m.json {flags}".split()) == 1
    assert message in capsys.readouterr().err


def test_another_encoding_must_be_named(capsys):
    Path("data").write_bytes("1 1:1\n3 1:2 # Тверь\n".encode("cp1251"))
    train = ["train", "data", "--model", "m.json", "--n-estimators=1"]
    assert run(train) == 1
    assert "line 2, is not text in UTF-8" in capsys.readouterr().err
    assert run([*train, "--encoding", "cp1251"]) == 0


def test_categories_are_named_by_index():
    Path("data").write_text("1 1:7\n3 1:8\n")
    assert (
        run(["train", "data", "--model", "m.json", "--categorical-features=1", "--n-estimators=1"])
        == 0
    )
    assert gg.load("m.json").ensemble.encoding.categories == {1: (7, 8)}


def test_a_table_needs_a_target(capsys):
    Path("data.svm.csv").write_text("a,b\n1 2:30,2\n")
    assert run(["train", "data.svm.csv", "--model", "m.json"]) == 2
    assert "--target" in capsys.readouterr().err
