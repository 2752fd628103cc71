"""What `predict` writes, and what happens when a command cannot write."""

import csv
import errno
import gzip
import lzma
import os
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pytest

import gbdt_gpu as gg
from gbdt_gpu.io.csv import reader as csv_text
from tests.cli.samples import FLAGS, PARAMS, TABLE, X, command, library_model, predicted, refusal

IDS = [f"{number:04}" for number in range(len(TABLE))]
PREDICT = "predict m.json data.csv --device cpu"


@pytest.fixture(autouse=True)
def model(_in_scratch_folder, small_blocks):
    TABLE.assign(id=IDS).to_csv("data.csv", index=False)
    (model := library_model()).save("m.json")
    return model


def read(name):
    if name.endswith((".parquet", ".arrow")):
        return pd.read_parquet(name) if name.endswith(".parquet") else pd.read_feather(name)
    with lzma.open(name) if name.endswith(".xz") else pa.input_stream(name) as file:
        rows = csv.reader(file.read().decode().splitlines(), delimiter=",\t"[".tsv" in name])
    return pd.DataFrame(columns=next(rows), data=list(rows)).astype({"prediction": float})


@pytest.mark.parametrize(
    "ending", ["csv", "tsv", "csv.gz", "tsv.bz2", "csv.xz", "csv.zst", "parquet", "arrow"]
)
def test_ids_and_order_are_kept(ending, model):
    assert command(f"{PREDICT} --keep id --output out.{ending}") == 0
    out = read(f"out.{ending}")
    assert out.to_dict("list") == {"id": IDS, "prediction": model.predict(X).tolist()}


def test_kept_columns_keep_their_types_beside_leaves(model):
    TABLE.to_parquet("data.parquet")
    out = predicted("data.parquet", "--leaves --keep day --keep count")
    pd.testing.assert_frame_equal(out[["day", "count"]], TABLE[["day", "count"]])
    assert (out.iloc[:, 2:].to_numpy() == model.predict_leaves(X)).all()


def test_a_model_without_names_takes_the_columns_that_are_not_kept():
    features = X[["price", "count"]]
    (model := gg.train(PARAMS, gg.Dataset(features.to_numpy(), TABLE["y"]))).save("m.json")
    for table, kept in ((features, "count"), (features.assign(id=IDS), "id")):
        table.to_csv("data.csv", index=False)
        out = predicted("data.csv", f"--keep {kept}")
        assert out[kept].tolist() == table[kept].astype(str).tolist()
        assert (out["prediction"] == model.predict(features.to_numpy())).all()


def test_each_block_is_written_before_the_rest_is_read(monkeypatch):
    events, split, write = [], csv_text._split_quickly, pyarrow.csv.write_csv
    monkeypatch.setattr(csv_text, "_split_quickly", lambda *a: events.append("r") or split(*a))
    monkeypatch.setattr(pyarrow.csv, "write_csv", lambda *a: events.append("w") or write(*a))
    assert command(f"{PREDICT} --output out.csv") == 0
    assert len(events) > 20
    assert "".join(events) == "rw" * (len(events) // 2)


def test_a_file_without_rows_gives_a_header():
    TABLE[:0].assign(id=[]).to_csv("data.csv", index=False)
    assert command(f"{PREDICT} --keep id --output out.csv") == 0
    assert Path("out.csv").read_text() == '"id","prediction"\n'


@pytest.mark.parametrize("kind", ["str", "category"])
def test_kept_text_and_names_are_no_formulas(kind):
    fields = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=x", " =x", "＝1", "-5", "a=b"]
    X[:9].assign(**{"=id": pd.array(fields, kind)}).to_parquet("data.parquet")
    assert command("predict m.json data.parquet --keep =id --output out.csv") == 0
    with open("out.csv", encoding="utf-8") as file:
        result = [row[0] for row in csv.reader(file)]
    assert result == ["'=id", *(f"'{field}" for field in fields[:7]), *fields[7:]]
    assert predicted("data.parquet", "--keep =id")["=id"].tolist() == fields


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{PREDICT} --output out.csv --keep di", "no column 'di' (--keep)"),
        (f"{PREDICT} --output out.xlsx", "end it in .csv"),
        (f"{PREDICT} --output .", "it is a folder"),
        ("predict m.json *.csv --output data.csv", "also an input"),
        ("predict m.json odd.parquet --output out.csv --keep prediction", "rename it"),
        ("predict m.json odd.parquet --output out.csv --keep list", "write Parquet"),
    ],
)
def test_faults_are_named(line, message, capsys):
    X.assign(prediction=1, list=[[1]] * len(X)).to_parquet("odd.parquet")
    assert message in refusal(line, capsys)
    assert sorted(os.listdir()) == ["data.csv", "m.json", "odd.parquet"]


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
@pytest.mark.parametrize("cut", [False, True])
def test_a_late_fault_leaves_the_earlier_file(output, cut, capsys):
    content = Path("data.csv").read_bytes()
    damaged = gzip.compress(content)[:-9] if cut else content + b"oops,1,a,true,,1,1\n"
    Path("data.csv").write_bytes(damaged)
    Path(output).write_text("earlier")
    message = refusal(f"{PREDICT} --output {output}", capsys)
    assert ("cannot be unpacked" if cut else "line 92 has 'oops'") in message
    assert (Path(output).read_text(), len(os.listdir())) == ("earlier", 3)


@pytest.mark.parametrize(
    "line",
    [
        *(
            f"{PREDICT} --output out.{ending}"
            for ending in ("csv", "csv.gz", "csv.zst", "parquet", "arrow")
        ),
        f"train data.csv --target y --ignore id {FLAGS} --quiet --model out.json",
    ],
)
def test_a_write_that_fails_leaves_the_earlier_file(line, capsys):
    resource = pytest.importorskip("resource")
    assert command(line) == 0
    earlier = (output := Path(line.split()[-1])).read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(earlier) // 2, limits[1]))
    try:
        message = refusal(line, capsys)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert message == f"error: {output}: {os.strerror(errno.EFBIG)}"
    assert (output.read_bytes(), len(os.listdir())) == (earlier, 3)


@pytest.mark.parametrize("model_path", ["no/m.json", "data.csv/m.json", "/proc/m.json", "m" * 300])
def test_an_unwritable_model_is_reported_before_the_data_is_read(model_path, capsys):
    message = refusal(f"train absent.csv --target y --model {model_path}", capsys)
    assert model_path in message
