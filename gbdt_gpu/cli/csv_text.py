"""Read a CSV file as columns of text: find its encoding, its separator and its header."""

import codecs
import csv
import io
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

_SEPARATORS = ",;\t|"
_HEAD_BYTES = 1 << 20
_HEAD_RECORDS = 50
_BLOCK_BYTES = 16 << 20


def _as_utf8(content: bytes, path: Path) -> bytes:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16").encode()
    if b"\0" in content[:_HEAD_BYTES]:
        raise ValueError(f"{path} is neither Parquet nor text; save it as CSV (UTF-8) or Parquet")
    content = content.removeprefix(codecs.BOM_UTF8)
    try:
        if not content.isascii():
            content.decode()
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace").encode()
    return content


def _records(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """The first records, each with the number of lines up to its end."""
    reader = csv.reader(lines, delimiter=separator)
    try:
        return [(reader.line_num, record) for record in itertools.islice(reader, _HEAD_RECORDS)]
    except csv.Error:
        return []


def _typical_width(records: list[tuple[int, list[str]]]) -> int:
    widths = sorted(len(record) for _, record in records if record)
    return widths[len(widths) // 2] if widths else 0


def _header_index(records: list[tuple[int, list[str]]]) -> int | None:
    """The first record that is not empty, a title or a comment."""
    width = _typical_width(records)
    for index, (_, record) in enumerate(records):
        filled = sum(bool(cell.strip()) for cell in record)
        remark = len(record) < width and filled < max(2, width - 1) and index < len(records) - 1
        if filled >= min(2, max(1, width - 1)) and not remark:
            return index
    return None


def _find_header(lines: list[str], path: Path) -> tuple[str, list[str], int]:
    """The separator, the columns' names, and the number of lines before the data."""
    found = []
    for separator in _SEPARATORS:
        records = _records(lines, separator)
        if (index := _header_index(records)) is not None:
            end, names = records[index]
            fits = len(names) == _typical_width(records) > 1
            # Decimal commas can outnumber semicolons, but then the header lies further down.
            found.append(((fits, -index if fits else 0, len(names)), separator, names, end))
    if not found:
        raise ValueError(f"{path} is empty; it needs a header and rows")
    _, separator, names, end = max(found, key=lambda each: each[0])
    return separator, [name.strip() for name in names], end


def _parse(body: pa.Buffer, width: int, separator: str) -> pa.Table:
    """Arrow's threads get no Python object: to let go of one as Python exits aborts the process."""
    numbers = [str(number) for number in range(width)]

    def read(handler: Callable[[Any], str] | None) -> pa.Table:
        return pyarrow.csv.read_csv(
            body,
            pyarrow.csv.ReadOptions(
                column_names=numbers, block_size=_BLOCK_BYTES, use_threads=handler is None
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=width > 1,  # in a lone column, one is a missing value
                invalid_row_handler=handler,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(numbers, pa.string())),
        )

    try:
        return read(None)
    except pa.ArrowInvalid:
        return read(lambda row: "error" if row.text.strip() else "skip")


def read_text_columns(path: Path) -> tuple[pa.Table, str]:
    """The cells, with the spaces around them cut, and the separator."""
    content = _as_utf8(path.read_bytes(), path)
    head = io.StringIO(content[:_HEAD_BYTES].decode(errors="ignore"), newline="").readlines()
    separator, names, n_lines = _find_header(head, path)
    body = pa.BufferOutputStream()
    body.write(memoryview(content)[len("".join(head[:n_lines]).encode()) :] or b"\n")
    del content
    try:
        table = _parse(body.getvalue(), len(names), separator)
    except pa.ArrowInvalid as error:
        raise ValueError(f"{path} cannot be read as CSV: {error}") from error
    columns = [pc.utf8_trim_whitespace(column) for column in table.columns]
    return pa.table(columns, names), separator
