"""Kinds of file, compression, folders and patterns."""

import bz2
import gzip
import io
import json
import lzma
import os
import threading
import zipfile
from pathlib import Path

import pyarrow as pa
import pytest

import gbdt_gpu as gg
from tests.cli.samples import FLAGS, TABLE, X, command, library_model, predicted, refusal, trained


def zipped(content, names=("data", "__MACOSX/._data")):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, content)
    return packed.getvalue()


def ipc(table, opener):
    table = pa.Table.from_pandas(table.astype({"città": "category"}))
    with opener(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table, max_chunksize=20)
    return sink.getvalue().to_pybytes()


PACKERS = {
    "": bytes,
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda content: pa.compress(content, "zstd", asbytes=True),
    ".zip": zipped,
}
KINDS = {
    "csv": lambda table: table.to_csv(index=False).encode(),
    "tsv": lambda table: table.to_csv(index=False, sep="\t").encode(),
    "parquet": lambda table: table.to_parquet(row_group_size=40),
    "arrow": lambda table: ipc(table, pa.ipc.new_file),
    "arrows": lambda table: ipc(table, pa.ipc.new_stream),
}
TRAIN = "train data --target y --model m.json"


@pytest.fixture(scope="module")
def clean():
    return library_model()


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content)


@pytest.mark.parametrize(
    ("kind", "ending"),
    [*((kind, "") for kind in KINDS), *zip(KINDS, list(PACKERS)[1:], strict=True), ("csv", ".zst")],
)
def test_every_command_reads_every_kind(kind, ending, clean, small_blocks, capsys):
    write(name := f"data.{kind}{ending}", PACKERS[ending](KINDS[kind](TABLE)))
    model = trained(name, f"--valid {name}")
    assert model.fingerprint() == clean.fingerprint()
    assert (predicted(name)["prediction"] == clean.predict(X)).all()
    capsys.readouterr()
    assert command(f"evaluate m.json {name} --target y --json --device cpu") == 0
    expected = clean.evaluate(gg.Dataset(X, TABLE["y"]), device="cpu")
    assert json.loads(capsys.readouterr().out) == expected
    assert model.history[name]["rmse"][-1] == expected["rmse"]


@pytest.mark.parametrize("ending", PACKERS)
def test_libsvm_in_parts_and_blocks(ending, small_blocks):
    rows = [f"{i % 7} {i // 30}:{i}.5\n".encode() for i in range(90)]
    write("whole", b"".join(rows))
    for part in (0, 1):
        write(f"data/{part}", PACKERS[ending](b"".join(rows[45 * part : 45 * part + 45])))
    assert command(f"train whole --model a.json {FLAGS}") == 0
    assert command(f"train data --model m.json {FLAGS}") == 0
    assert gg.load("m.json").fingerprint() == gg.load("a.json").fingerprint()
    dense = [[i + 0.5 if at == i // 30 else 0 for at in range(3)] for i in range(90)]
    assert (predicted("data")["prediction"] == gg.load("a.json").predict(dense)).all()


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize("data", ["data", "data/*", "data/**/part-*"])
def test_parts_come_in_the_order_of_their_numbers(kind, data, clean):
    # Alone, the fourth row has no type for some columns.
    last = TABLE[4:][TABLE.columns[::-1]].astype({"count": float})
    for number, rows in ((10, last), (1, TABLE[:3]), (2, TABLE[3:4].assign(**{"città": None}))):
        write(f"data/part-{number}.{kind}", KINDS[kind](rows))
    for name in ("_SUCCESS", ".part-1.crc"):
        write(f"data/{name}", b"\0")
    write("data/part-3", b"")
    assert trained(data).fingerprint() == clean.fingerprint()
    assert (predicted(data)["prediction"] == clean.predict(X)).all()


@pytest.mark.parametrize("data", ["data", "data/*/*/*.parquet"])
def test_the_names_of_folders_are_columns(data):
    table = TABLE.dropna(subset="città").sort_values(["count", "città"], kind="stable")
    table = table[["price", "ok", "day", "y", "count", "città"]]
    table.to_parquet("data", partition_cols=["count", "città"], index=False)
    assert trained(data).fingerprint() == library_model(table).fingerprint()
    assert predicted(data, "--keep città")["città"].tolist() == table["città"].tolist()


def test_a_name_with_brackets_is_no_pattern(clean):
    write("data[1].csv", KINDS["csv"](TABLE))
    assert trained("data[1].csv").fingerprint() == clean.fingerprint()


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_pipe(kind, clean):
    os.mkfifo("data")
    content = gzip.compress(KINDS[kind](TABLE))
    threading.Thread(target=write, args=("data", content), daemon=True).start()
    assert trained("data").fingerprint() == clean.fingerprint()


@pytest.mark.parametrize(
    ("kind", "ending"), [*(("csv", e) for e in PACKERS if e), ("parquet", ""), ("arrow", "")]
)
def test_a_file_cut_short_is_refused(kind, ending, capsys):
    write("data", PACKERS[ending](KINDS[kind](TABLE))[:-30])
    assert "data cannot be" in refusal(TRAIN, capsys)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"data": zipped(b"", ["a", "b"])}, "holds 2 files"),
        ({"data": zipped(b"", ["xl/workbook.xml", "b"])}, "save it as CSV"),
        ({"data/_SUCCESS": b""}, "data holds no files"),
        ({"data/_delta_log/0.json": b"{}"}, "Delta"),
        ({"data/a.csv": b"a,y\n1,2\n", "data/b": TABLE.to_parquet()}, "data/b as Parquet"),
        ({"data/1.csv": b"a,y\n1,2\n", "data/2.csv": b"b,y\n1,2\n"}, "only one has 'a'"),
        ({"data/1.csv": b"a,y\n1,2\n", "data/2.csv": b"a,y\n1,2\n3,\n"}, "2.csv: column 'y'"),
        (
            {"data/1": TABLE.to_parquet(), "data/2": TABLE.assign(count="x").to_parquet()},
            "data/2 is unlike the files before it",
        ),
        ({"data": TABLE.assign(y=TABLE["price"]).to_parquet()}, "row 4 has none"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faults_are_named(files, message, capsys):
    for name, content in files.items():
        write(name, content)
    assert message in refusal(TRAIN, capsys)


def test_a_path_cannot_control_the_terminal(capsys):
    assert "\\x1b[2J* matches no files" in refusal(TRAIN.replace("data", "\x1b[2J*"), capsys)
