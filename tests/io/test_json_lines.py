"""JSON Lines, and the formats that are refused by name."""

import gzip
import io
import json
import pickle
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from gbdt_gpu.io import json_lines
from tests.cli.samples import TABLE, X, library_model, predicted, refusal, trained

TRAIN = "train data --target y --model m.json"
RECORDS = json.loads(TABLE.to_json(orient="records", date_format="iso"))


def save(records, name="data"):
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))


def test_parts_whose_rows_leave_out_their_nulls(small_blocks):
    """As Spark writes them. The first row, alone in its part, lacks a key."""
    Path("data").mkdir()
    sparse = [{key: v for key, v in record.items() if v is not None} for record in RECORDS[3:]]
    save(sparse[:1], "data/0")
    save(sparse[1:], "data/1")
    assert trained("data").fingerprint() == library_model(TABLE[3:]).fingerprint()


def test_nested_objects_are_columns_and_lists_must_be_ignored(capsys):
    nested = [
        {
            "sale": {"price": r["price"], "n": str(r["count"])} if i else None,
            "tags": [i],
            "y": r["y"],
        }
        for i, r in enumerate(RECORDS)
    ]
    save(nested)
    assert "data, line 1, has a list in column 'tags'" in refusal(TRAIN, capsys)
    table = X[["price", "count"]][1:].reindex(X.index).set_axis(["sale.price", "sale.n"], axis=1)
    expected = library_model(table.assign(y=TABLE["y"]))
    assert trained("data", "--ignore tags").fingerprint() == expected.fingerprint()
    assert (predicted("data")["prediction"] == expected.predict(table)).all()


@pytest.mark.parametrize(
    ("last_line", "message"),
    [
        ('{"a": "oops", "y": 1}', "line 32 has 'oops'"),
        ('{"a": 1, "y"', "line 32, is no whole JSON object"),
        ('{"a": 1, "a": 2, "y": 1}', "line 32, has the key 'a' more than once"),
        ("[1, 2]", "line 32, is a JSON array"),
        ('{"a":' * 5000, "line 32, is nested too deeply"),
        (" " * json_lines.LONGEST_LINE, "line 32, is longer than the limit of 16,777,216"),
        ("\n".join(f'{{"k{n}": 1}}' for n in range(2000)), "1,001 different keys"),
    ],
    ids=lambda value: value[:20],
)
def test_faults_are_named(last_line, message, capsys):
    rows = "".join(f'{{"a": {n}.5, "y": {n}}}\n' for n in range(30))
    Path("data").write_text(f"{rows}\n{last_line}\n")
    assert message in refusal(TRAIN, capsys)


def sqlite(path):
    with closing(sqlite3.connect(path)) as connection:
        TABLE.to_sql("sales", connection)


def tar(path):
    with tarfile.open(path, "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.csv"), io.BytesIO())


def writing(content):
    return lambda path: path.write_bytes(content)


def with_numpy(function):
    return lambda path: function(content := io.BytesIO(), [1]) or writing(content.getvalue())(path)


OTHERS = {
    "Stata": lambda path: TABLE[["y"]].to_stata(path),
    "Stata file": lambda path: TABLE[["y"]].to_stata(path, version=118),
    "SQLite": sqlite,
    "tar": tar,
    "pickle": writing(pickle.dumps(TABLE)),
    "(npy)": with_numpy(np.save),
    "(npz)": with_numpy(np.savez),
    "HTML": TABLE.to_html,
    "XML": lambda path: TABLE.to_xml(path, parser="etree"),
    "JSON array": lambda path: TABLE[["y"]].to_json(path, orient="records"),
    "one JSON document": TABLE[["y"]].to_json,
    "a JSON document": lambda path: TABLE[["y"]].to_json(path, indent=2),
    "RDS": writing(gzip.compress(b"X\n\0\0\0\3\0\4\3\1")),
    "ARFF": writing(b"% Sales\n%\n\n@RELATION sales\n@ATTRIBUTE y REAL\n@DATA\n1\n"),
    "Markdown": writing(b"| a | y |\n|---|--:|\n| 1 | 2 |\n"),
}


@pytest.mark.parametrize("name", OTHERS)
def test_another_format_is_named(name, capsys):
    OTHERS[name](Path("data"))
    assert name in refusal(TRAIN, capsys)
