"""Rows without a label."""

from pathlib import Path

import numpy as np
import pytest

import gbdt_gpu as gg
from tests.cli.samples import FLAGS, PARAMS, TABLE, command, library_model, refusal, trained

DROP = "--drop-missing-labels"
IS_LABELLED = TABLE.index % 10 != 4
CLASSES = TABLE.assign(y=np.where(TABLE["y"] > 2.7, "high", "low"))


@pytest.mark.parametrize(
    ("table", "label", "ending", "flags"),
    [
        (TABLE, None, "csv", ""),
        (TABLE, "NA", "csv", "--memory-limit 1GB"),
        (TABLE, -9, "parquet", "--missing -9"),
        (CLASSES, None, "parquet", "--memory-limit 1GB"),
        (CLASSES, "NA", "csv", ""),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_they_are_counted_or_left_out(table, label, ending, flags, small_blocks, capsys):
    gappy = table.assign(y=table["y"].where(IS_LABELLED, label))
    gappy["città"] = gappy["città"].where(IS_LABELLED, "Oslo")
    getattr(gappy, f"to_{ending}")("data", index=False)
    getattr(table[IS_LABELLED], f"to_{ending}")("clean", index=False)
    message = refusal(f"train data --target y --model m.json {flags}", capsys)
    assert ("line 6 has" if ending == "csv" else "row 5 has") in message
    assert message.endswith(f"9 of 90 rows have no label; to leave such rows out, pass {DROP}")
    expected = trained("clean", "--valid clean")
    assert "9 of 90" in refusal("evaluate m.json data --target y --missing -9", capsys)
    model = trained("data", f"--valid data {DROP} {flags}")
    assert "9 of 90 rows have no label, and are left out" in capsys.readouterr().out
    assert model.fingerprint() == expected.fingerprint()
    assert model.history["data"] == expected.history["clean"]


def test_later_faults_keep_their_lines(capsys):
    Path("data").write_text("a,y\n1,\n2,1\n3,\n4,2\n5,3\noops,4\n")
    assert "line 7 has 'oops'" in refusal(f"train data --target y --model m.json {DROP}", capsys)
    Path("data").write_text("a,y\n1,\n2,\n")
    assert "would leave none" in refusal(f"train data --target y --model m.json {DROP}", capsys)


def test_na_is_a_class_among_other_codes():
    Path("data").write_text("a,y\n" + "1,EU\n2,NA\n" * 9)
    assert gg.read_dataset("data", "y").classes == ("EU", "NA")


def test_in_python():
    TABLE.assign(y=TABLE["y"].where(IS_LABELLED)).to_csv("data", index=False)
    data = gg.read_dataset("data", "y", drop_missing_labels=True)
    model = gg.train(PARAMS, data, gg.read_dataset("data", like=data))
    assert model.fingerprint() == library_model(TABLE[IS_LABELLED]).fingerprint()


def test_a_cluster_counts_those_of_all_pieces(capsys):
    distributed = pytest.importorskip("distributed")
    is_labelled = IS_LABELLED & (TABLE.index >= 20)
    CLASSES.assign(y=CLASSES["y"].where(is_labelled)).to_parquet("data", row_group_size=20)
    expected = trained("data", DROP).fingerprint()
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, processes=False, **loopback) as cluster:
        flag = f"--scheduler {cluster.scheduler_address}"
        assert "27 of 90 rows" in refusal(f"train data --target y --model m.json {flag}", capsys)
        assert trained("data", f"--valid data {DROP} {flag}").fingerprint() == expected
    assert "27 of 90 rows have no label, and are left out" in capsys.readouterr().out


def test_in_libsvm(capsys):
    rows = [f"{number % 7} 0:{number}\n" for number in range(40)]
    Path("clean").write_text("".join(rows))
    Path("data").write_text("".join([*rows[:5], "0:3\n", "nan 0:4\n", *rows[5:]]))
    assert "line 6 is missing; 2 of 42 rows" in refusal("train data --model m.json", capsys)
    assert command(f"train data --model m.json {FLAGS} {DROP}") == 0
    assert command(f"train clean --model clean.json {FLAGS}") == 0
    assert gg.load("m.json").fingerprint() == gg.load("clean.json").fingerprint()
