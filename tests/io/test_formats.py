"""Kinds of file, compression, folders and patterns."""

import bz2
import datetime
import gzip
import io
import json
import lzma
import os
import tempfile
import threading
import zipfile
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gbdt_gpu as gg
from gbdt_gpu.io.hints import Hints
from gbdt_gpu.io.listing import find_files
from gbdt_gpu.io.parts import open_parts
from gbdt_gpu.io.source import Source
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
    "ndjson": lambda table: table.to_json(orient="records", lines=True, date_format="iso").encode(),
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
    [*((kind, "") for kind in KINDS), *zip(KINDS, [*list(PACKERS)[1:], ".zst"], strict=True)],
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


@pytest.mark.parametrize("data", ["_t", "_t/**", "_t/*", "_t/**/*.csv*", "_t/*/*"])
def test_hidden_and_unfinished_files_are_skipped(data):
    finished = ["_day=1/a.csv", "b/0.csv"]
    others = ["_temporary/1.csv", "b/_temporary/0/1.csv", ".staging=1/1.csv", "b/~$0.csv"]
    for name in (*finished, *others, "b/1.csv._COPYING_", "b/1.csv.tmp", "b/0.csv~"):
        write(f"_t/{name}", b"a")
    assert find_files(Path(data))[1] == [Path("_t", name) for name in finished]
    assert find_files(Path("_t/*/_temp*/**/*.csv"))[1] == [Path("_t/b/_temporary/0/1.csv")]


@pytest.mark.parametrize("data", ["lake", "lake/**/*.parquet", "lake/t/data/*", "lake/t/data/y=1"])
@pytest.mark.parametrize(
    ("log", "name"),
    [
        ("_delta_log/0.json", "Delta"),
        (".hoodie/a", "Hudi"),
        ("metadata/1.metadata.json", "Iceberg"),
    ],
)
def test_a_table_with_a_log_is_refused_from_any_folder(data, log, name):
    write("lake/t/data/y=1/0.parquet", b"")
    write("lake/t/metadata/notes.txt", b"")
    assert find_files(Path(data))
    write(f"lake/t/{log}", b"{}")
    with pytest.raises(ValueError, match=f"lake/t is an? {name} table"):
        find_files(Path(data))


def column_of_files(*arrays, **options):
    Path("data").mkdir()
    for number, array in enumerate(arrays):
        pq.write_table(pa.table({"a": array}), f"data/{number}", **options)
    with open_parts(Path("data"), None) as parts:
        blocks = Source("data", parts, Hints()).blocks()
        return [value for block in blocks for value in block.table["a"].to_pylist()]


FAR_DATES = [datetime.datetime(1, 1, 1), datetime.datetime(9999, 12, 31, 23, 59, 59, 999_999)]


@pytest.mark.parametrize("store_schema", [False, True])
def test_far_dates_in_int96(store_schema):
    options = {"use_deprecated_int96_timestamps": True, "store_schema": store_schema}
    assert column_of_files(pa.array(FAR_DATES), **options) == FAR_DATES


def test_far_dates_beside_a_file_in_nanoseconds():
    dates = column_of_files(pa.array([1001], pa.timestamp("ns")), pa.array(FAR_DATES))
    assert dates == [datetime.datetime(1970, 1, 1, microsecond=1), *FAR_DATES]


def test_decimals_beside_floats_become_the_nearest():
    decimals = [Decimal(number) / 100 for number in range(200)]
    assert column_of_files(pa.array(decimals), [0.5]) == [*map(float, decimals), 0.5]


@pytest.mark.parametrize("arrays", [(pa.array([2**63], pa.uint64()), [-1]), ([2**53 + 1], [0.5])])
def test_a_value_that_the_common_type_would_change_is_refused(arrays):
    with pytest.raises(ValueError, match=r"data/0: column 'a'.*one type in all files"):
        column_of_files(*arrays)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_no_copy_has_a_name_that_a_kill_could_leave(monkeypatch):
    Path("temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", "temporary")
    os.mkfifo("data")
    content = gzip.compress(TABLE.to_parquet())
    threading.Thread(target=write, args=("data", content), daemon=True).start()
    with open_parts(Path("data"), None):
        assert not os.listdir("temporary")


def test_a_name_with_brackets_is_no_pattern(clean):
    write("data[1].csv", KINDS["csv"](TABLE))
    assert trained("data[1].csv").fingerprint() == clean.fingerprint()


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize(("kind", "ending"), [*(("csv", e) for e in PACKERS), ("parquet", ".gz")])
def test_a_pipe(kind, ending, clean):
    os.mkfifo("data")
    content = PACKERS[ending](KINDS[kind](TABLE))
    threading.Thread(target=write, args=("data", content), daemon=True).start()
    assert trained("data").fingerprint() == clean.fingerprint()


@pytest.mark.parametrize(
    ("kind", "ending"), [*(("csv", e) for e in PACKERS if e), ("parquet", ""), ("arrow", "")]
)
def test_a_file_cut_short_is_refused(kind, ending, capsys):
    write("data", PACKERS[ending](KINDS[kind](TABLE))[:-30])
    assert "data cannot be" in refusal(TRAIN, capsys)


@pytest.mark.parametrize("ending", [".gz", ".bz2", ".xz", ".zst"])
def test_damage_after_the_first_stream_is_refused(ending, capsys):
    first, second = map(PACKERS[ending], (KINDS["csv"](TABLE), b"1,1,a,True,,1\n"))
    write("data", first + b"?" + second[1:])
    assert "data cannot be unpacked" in refusal(TRAIN, capsys)


@pytest.mark.parametrize(
    ("ending", "n_zeros"), [(".gz", 512), (".bz2", 0), (".xz", 4), (".xz", 200_000), (".zst", 0)]
)
def test_every_stream_is_read_even_after_padding(ending, n_zeros, clean):
    content = KINDS["csv"](TABLE)
    streams = map(PACKERS[ending], (content[:1000], content[1000:]))
    write("data", b"".join(stream + bytes(n_zeros) for stream in streams))
    assert trained("data").fingerprint() == clean.fingerprint()


def test_the_content_decides_the_compression_and_not_the_name(clean):
    """A browser unpacks a download and keeps its name. pzstd begins with a frame to skip."""
    write("data.csv.gz", content := KINDS["csv"](TABLE))
    assert trained("data.csv.gz").fingerprint() == clean.fingerprint()
    write("data", b"\x50\x2a\x4d\x18" + bytes(4) + PACKERS[".zst"](content))
    assert trained("data").fingerprint() == clean.fingerprint()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"data": zipped(b"", ["a", "b"])}, "holds 2 files"),
        ({"data": zipped(b"", ["xl/workbook.xml", "b"])}, "cannot be read as an Excel workbook"),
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
