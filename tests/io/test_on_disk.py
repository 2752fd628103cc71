"""`train --memory-limit` and `read_dataset`, which must read as `train` does without the flag."""

import doctest
import os
import tracemalloc
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

import gbdt_gpu as gg
from gbdt_gpu.io import columnar, datasets, labelled
from gbdt_gpu.io.csv import reader as csv_text
from tests.cli.samples import FLAGS, PARAMS, TABLE, command, library_model, refusal, trained

pytestmark = pytest.mark.usefixtures("small_blocks")
LIMIT = "--memory-limit 1GB"
ROWS = np.arange(len(TABLE))


def assert_same(line, capsys):
    """The checkpoint has the model, and a digest of every value."""
    outcomes = []
    for number, flag in enumerate(["", LIMIT]):
        assert (
            command(f"train {line} --model m.json --checkpoint {number}.json {FLAGS} {flag}") == 0
        )
        out, err = capsys.readouterr()
        said = [text for text in out.splitlines() if not text.startswith("Time")]
        said += [text for text in err.splitlines() if text.startswith("warning")]
        outcomes.append((said, Path(f"{number}.json").read_bytes()))
    assert outcomes[0] == outcomes[1]
    return "\n".join(outcomes[0][0])


def test_text_whose_types_show_only_in_later_blocks(capsys):
    table = TABLE.assign(
        late=np.where(ROWS < 80, ROWS.astype(str), "0,5"),
        grouped=np.where(ROWS == 0, "1.234", np.where(ROWS == 89, "1.234,5", "7")),
        gaps=np.where(ROWS == 88, "NA", "3"),
        country=np.where(ROWS % 3, "NO", "NA"),
        marked=np.where(ROWS % 4, ROWS, -999),
        long=2**60 + ROWS % 3,
        w=ROWS % 5,
    )
    for year, rows in ((2023, table[:50]), (2024, table[50:].assign(**{"": ""}))):
        Path(f"data/year={year}").mkdir(parents=True)
        rows.to_csv(f"data/year={year}/a.csv", sep=";", decimal=",", index=False)
    flags = "--weight w --missing -999 --categorical-features long"
    said = assert_same(f"data --valid data --target y {flags}", capsys)
    assert "'NA' is taken as missing in 'country'" in said


def test_typed_columns(capsys):
    table = TABLE.assign(
        y=np.where(TABLE["y"] > TABLE["y"].median(), "high", "low"),
        long=pd.array([None, *(2**60 + ROWS[1:] % 3)]),
        huge=[Decimal(10**20 + row % 3) if row % 7 else None for row in ROWS.tolist()],
        coded=pd.Categorical(ROWS // 20),
        single=np.where(ROWS % 4, ROWS / 10, -999).astype(np.float32),
    )
    Path("data").mkdir()
    table[:50].to_parquet("data/1")
    table[50:].assign(count=0.5, città=None).to_parquet("data/2")
    table.to_feather("valid.arrow")
    flags = "--missing -999 --categorical-features long,huge,single"
    assert "2 classes" in assert_same(f"data --valid valid.arrow --target y {flags}", capsys)


def test_libsvm(capsys):
    lines = [f"{row % 3} qid:{row // 9} 0:{row % 7 or -999} {1 + row // 30}:0.5" for row in ROWS]
    Path("a.svm").write_text("\n".join(lines))
    Path("b.svm").write_text("\n".join(lines[:30] + [f"{line} 9:1" for line in lines[30:]]))
    said = assert_same("a.svm --valid b.svm --missing -999", capsys)
    assert said.count("has indices from 4 on") == 1


@pytest.mark.parametrize(
    ("last", "message"),
    [("oops,1", "line 93 has 'oops'"), ("1,", "line 93 has none"), ("4005,90", "line 93, holds")],
)
def test_errors_name_the_same_line(last, message, capsys):
    Path("a.csv").write_text("\n".join(["x,y", "", *(f"{row},1" for row in ROWS), last]))
    line = "train a.csv --target y --model m.json"
    assert message in (printed := refusal(f"{line} {LIMIT}", capsys))
    assert printed == refusal(line, capsys)


def test_the_flag_keeps_training_and_validation_rows_on_disk(monkeypatch):
    TABLE.to_parquet("a.parquet")
    kept, read = [], labelled.RawData.read
    monkeypatch.setattr(
        labelled.RawData, "read", lambda X, y, **others: kept.append(X) or read(X, y, **others)
    )
    trained("a.parquet", f"--valid a.parquet {LIMIT}")
    assert [type(X.table.source[0]).__name__ for X in kept] == ["ColumnOnDisk"] * 2


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_memory_does_not_grow_with_rows_times_columns(name, monkeypatch):
    monkeypatch.setattr(csv_text, "BLOCK_CHARACTERS", 1 << 18)
    monkeypatch.setattr(csv_text, "_HEAD_CHARACTERS", 1 << 12)
    monkeypatch.setattr(columnar, "BLOCK_BYTES", 1 << 20)
    column = np.random.default_rng(0).integers(0, 9, 30_000)
    table = pa.table({f"c{number}": column for number in range(1, 60)} | {"c0": column + 9})
    (pa.csv.write_csv if name == "a.csv" else pyarrow.parquet.write_table)(table, name)
    TABLE.to_csv("small.csv", index=False)
    gg.read_dataset("small.csv", "y")  # for the imports
    held, write = [0], os.pwrite

    def watched(*args):
        held[0] = max(held[0], pa.total_allocated_bytes())
        return write(*args)

    monkeypatch.setattr("os.pwrite", watched)
    before = pa.total_allocated_bytes()
    tracemalloc.start()
    data = gg.read_dataset(name, "c0", missing=3)
    left, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert data.training_data.features.table.shape == (30_000, 59)
    assert left + pa.total_allocated_bytes() - before < table.nbytes / 20
    assert peak + held[0] - before < table.nbytes / 2


def test_a_file_that_changes_while_it_is_read_is_refused(monkeypatch):
    TABLE.to_csv("a.csv", index=False)
    find_start = csv_text.find_start

    def overwriting(*args):
        TABLE[:50].to_csv("a.csv", index=False)
        return find_start(*args)

    monkeypatch.setattr(csv_text, "find_start", overwriting)
    with pytest.raises(ValueError, match=r"a\.csv changed while it was read"):
        gg.read_dataset("a.csv", "y")


def test_read_dataset_takes_the_commands_options():
    TABLE.assign(id=ROWS).to_csv("a.csv", sep=":", na_rep="-999", date_format="%Y%m%d", index=False)
    options = {"separator": ":", "date_format": {"day": "%Y%m%d"}}
    data = gg.read_dataset("*.csv", "y", ignore="id", missing=-999, **options)
    model = gg.train(PARAMS, data, gg.read_dataset("a.csv", like=data, **options))
    assert np.array_equal(model.predict(TABLE), library_model().predict(TABLE))
    assert model.history["valid_0"]["rmse"][-1] == model.evaluate(data)["rmse"]
    with pytest.raises(ValueError, match=r"name the column of a\.csv to predict in target"):
        gg.read_dataset("a.csv")


def test_read_dataset_numbers_classes_as_the_model_does():
    table = TABLE.assign(y=1 + ROWS % 3)
    table.to_csv("a.csv", index=False)
    table[table["y"] > 1].to_csv("b.csv", index=False)
    model = trained("a.csv", "--objective softmax")
    alone = gg.read_dataset("b.csv", "y", objective="softmax")
    assert (alone.objective, alone.classes) == ("softmax", (2, 3))
    rows = table[table["y"] > 1]
    expected = model.evaluate(gg.Dataset(rows, rows["y"]))
    assert model.evaluate(gg.read_dataset("b.csv", "y", like=model)) == expected
    assert model.evaluate(alone) == expected
    whole = gg.read_dataset("a.csv", "y", objective="softmax")
    with pytest.raises(ValueError, match=r"the classes in training are \[2, 3\]"):
        gg.train({"n_estimators": 1}, alone, whole)


def test_the_examples_in_the_docstrings():
    failed, attempted = doctest.testmod(datasets)
    assert attempted > failed == 0
