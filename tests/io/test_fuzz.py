"""Seeded random input for each parser: the right values, or an error that a user can act on.

GBDT_GPU_FUZZ sets how many inputs each one gets.
"""

import csv
import io
import os
import random
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

from gbdt_gpu.data.table.text import dates
from gbdt_gpu.data.table.text.numerals import read_numbers
from gbdt_gpu.data.table.text.texts import TextError
from gbdt_gpu.data.table.times import DATETIME, DURATION, TIME, ZONED
from gbdt_gpu.io import libsvm
from gbdt_gpu.io.csv import reader as csv_text
from gbdt_gpu.io.features import new_features
from gbdt_gpu.io.hints import Hints
from gbdt_gpu.io.parts import CSV, LIBSVM, Part, open_parts
from gbdt_gpu.io.source import Source
from gbdt_gpu.io.table_file import TableFile

COUNT = int(os.environ.get("GBDT_GPU_FUZZ", 300))
DATA = Path("data")
PIECES = [
    *"0123456789,;\t|\"' \n\r.:-+/#eTZ\0\x1a\xa0\ufeffé−٣²ſİ",
    *("\r\n", '""', "000", "9" * 25, "NA", "inf", "nan", "true", "qid:", "sep=", " PM", " days "),
]
TABLES = [
    'a,b,c\n1,"x, y",2024-01-31\n2.5,"two\nlines",2024-02-01\n,NA,\n',
    "Title\n\na;b;c\n1.234,5;é;31.01.2024 10:00\n0,5;true;01.02.2024 11:30\n;;\n",
    "a\tb\n12:30:00\t1 days 02:00:00\n01:02\t-1 days +23:00:00\n",
    "a\n1\n\n2\n",
]
SPARSE = ["1 1:0.5 3:-2e3\n0 2:1 # c\n\n-1\n", "2 qid:1 0:1\n1 qid:2 7:nan\n", "1:1\n\n2:1\n"]


def draws():
    return map(random.Random, range(COUNT))


def mutated(draw, text, most=4):
    for _ in range(draw.randint(0, most)):
        at = draw.randint(0, len(text))
        text = text[:at] + draw.choice(["", *PIECES]) + text[at + draw.choice([0, 0, 1, 1, 3]) :]
    return text


def write_mutated(draw, seeds):
    encoding = draw.choice(["utf-8", "utf-8", "utf-8", "utf-16", "cp1252"])
    content = mutated(draw, draw.choice(seeds), 6).encode(encoding, "replace")
    DATA.write_bytes(content[: draw.randint(0, len(content))] if draw.random() < 0.1 else content)


def outcome(read):
    """What was read, or None after a plain ValueError that names the file."""
    try:
        return read()
    except ValueError as error:
        if type(error) is not ValueError or not str(error).startswith("data"):
            raise
        return None


def column(fields):
    return pa.chunked_array([fields], pa.string())


def test_tables(monkeypatch):
    def read():
        with open_parts(DATA, None) as parts:
            hints = Hints(header_line=draw.choice([None] * 6 + [0, 2]))
            return new_features(TableFile.whole(Source("data", parts[:1], hints)), set(), [])[0]

    monkeypatch.setattr("gbdt_gpu.io.parts._kind", lambda *_: CSV)
    n_read = 0
    for draw in draws():
        monkeypatch.setattr(csv_text, "BLOCK_CHARACTERS", draw.choice([1, 30, 1000]))
        write_mutated(draw, TABLES)
        n_read += outcome(read) is not None
    assert COUNT / 10 < n_read < COUNT


def test_arrow_and_python_split_rows_alike(monkeypatch):
    def read():
        blocks = csv_text.read_fields(Part("data", DATA, CSV, {}), Hints())
        return [
            row
            for _, (columns, lines), _ in blocks
            for row in zip(lines.tolist(), *(c.to_pylist() for c in columns), strict=True)
        ]

    quickly = csv_text._split_quickly
    for draw in draws():
        rows = [["a", "b"], *([mutated(draw, "x", 2), mutated(draw, "1", 1)] for _ in range(3))]
        csv.writer(text := io.StringIO()).writerows(rows)
        DATA.write_bytes(mutated(draw, text.getvalue(), 2).encode())
        monkeypatch.setattr(csv_text, "BLOCK_CHARACTERS", draw.choice([1, 10, 1000]))
        monkeypatch.setattr(csv_text, "_split_quickly", quickly)
        result = outcome(read)
        monkeypatch.setattr(csv_text, "BLOCK_CHARACTERS", 1000)
        monkeypatch.setattr(csv_text, "_split_quickly", lambda *_: None)
        assert result == outcome(read), DATA.read_bytes()


def test_libsvm(monkeypatch):
    def read():
        with open_parts(DATA, None) as (part,):
            part = part._replace(kind=LIBSVM)
            if draw.random() < 0.5:
                labels = libsvm.read_labelled([part], None, None, "data", (blocks := []).append)[0]
                return [(libsvm.stacked(blocks), labels)] if blocks else []
            return [
                block[:2] for block in libsvm.read_blocks([part], None, None, needs_labels=False)
            ]

    n_read = 0
    for draw in draws():
        monkeypatch.setattr(libsvm, "BLOCK_BYTES", draw.choice([1, 1000]))
        write_mutated(draw, SPARSE)
        n_read += (blocks := outcome(read)) is not None
        for features, labels in blocks or ():
            features.check_format(full_check=True)
            assert features.shape[0] == len(labels)
    assert COUNT / 10 < n_read < COUNT


def test_numbers():
    for draw in draws():
        mark, gap = draw.choice(
            [(".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", " ")]
        )
        values = [
            Decimal(draw.randint(-(size := 10 ** draw.randint(1, 8)), size)).scaleb(
                -draw.randint(0, 4)
            )
            for _ in range(draw.randint(1, 3))
        ]
        fields = [f"{value:,f}".translate({44: gap, 46: mark}) for value in values]
        stated_mark = draw.choice([None, mark])
        intact = draw.random() < 0.5
        fields = fields if intact else [mutated(draw, field, 2) for field in fields]
        # Only between semicolons is there no custom that 1.234 has decimals.
        separators = {";" if intact else draw.choice(",;\t")}
        try:
            result = read_numbers(
                column([*fields, None]), stated_mark, separators, lambda _: set()
            )[0]
        except TextError as error:
            fault = error.row, error.doubt
        else:
            assert result.null_count == 1, fields
            assert not intact or result.to_pylist() == [*map(float, values), None], fields
            continue
        assert fault[0] < len(fields)
        assert not intact or (stated_mark is None and "thousands or decimals" in fault[1]), fields


FORMS = [
    *("%Y-%m-%d %H:%M:%S", "%Y/%m/%dT%H:%M:%S.%f", "%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p"),
    *("%d.%m.%Y, %H:%M:%S", "%a, %d %b %Y %H:%M:%S", "%B %d, %Y %H:%M:%S"),
]
OTHERS = [
    "0001-01-01 00:00+01",
    "1/2/24 1:02Z",
    "2024-01-31T10:00:00-05:30",
    "1:02 pm",
    "2 days 1:02",
]


@pytest.mark.parametrize("intact", [True, False])
def test_dates(intact):
    for draw in draws():
        form = draw.choice(FORMS if intact else FORMS + OTHERS)
        values = [datetime(1900, 1, 1) + timedelta(0, draw.randrange(2**33)) for _ in range(2)]
        fields = [mutated(draw, value.strftime(form), 0 if intact else 2) for value in values]
        kind = dates.guess_kind(column(fields))
        assert not intact or kind == DATETIME, fields
        kind = kind if intact else draw.choice([kind, None, DATETIME, ZONED, TIME, DURATION])
        order = None if intact else draw.choice([None, "dmy", "mdy", "ymd"])
        try:
            result = dates.read_times(column([*fields, None]), kind, order, lambda _: set())[0]
        except TextError as error:
            fault = error.row, error.doubt
        else:
            assert result.null_count == 1, fields
            assert not intact or result.to_pylist() == [*values, None], fields
            continue
        assert fault[0] < len(fields)
        assert not intact or ("day or the month" in fault[1] and max(v.day for v in values) <= 12)
