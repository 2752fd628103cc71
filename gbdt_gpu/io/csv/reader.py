"""Read a CSV file in blocks, as columns of text, with the line on which each row begins.

Arrow splits a block in which every line is one whole row. Any other block (fields with line breaks,
blank lines, a fault) goes through Python's reader, which is slower but counts lines.
"""

import csv
import io
import re
from collections.abc import Collection, Iterator
from itertools import chain
from operator import length_hint
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gbdt_gpu.io.csv.header import SPACES, Header, split_lines
from gbdt_gpu.io.csv.missing_header import refuse_missing_header
from gbdt_gpu.io.csv.quotes import QuoteCheck
from gbdt_gpu.io.csv.sample import sample_columns
from gbdt_gpu.io.csv.start import find_start
from gbdt_gpu.io.hints import Hints
from gbdt_gpu.io.parts import Part
from gbdt_gpu.io.unpacking import ENCODING_ADVICE, open_text

BLOCK_CHARACTERS = 8 << 20
_HEAD_CHARACTERS = 1 << 20
_LONGEST_FIELD = 16 << 20

Fields = tuple[list[pa.ChunkedArray], np.ndarray]


def _whole_lines(text: IO[str], size: int) -> str:
    block = text.read(size) + text.readline()
    return block if not block or block.endswith("\n") else block + "\n"


def _refuse_nul(text: str, first_line: int, name: str) -> None:
    """NUL is valid UTF-8, but no table has it. A damaged file does, and so does UTF-16."""
    if (index := text.find("\0")) >= 0:
        line = first_line + text.count("\n", 0, index)
        raise ValueError(f"{name}, line {line}, is not text (it has a NUL byte); {ENCODING_ADVICE}")


def _split_at_spaces(block: str, width: int, first: int) -> Fields | None:
    if not block or any(character in block for character in '"\v\f'):
        return None
    lines = pc.utf8_trim(pa.array(block.split("\n")[:-1]), " \t")
    rows = pc.ascii_split_whitespace(lines)
    if not pc.all(pc.equal(pc.list_value_length(rows), width)).as_py():
        return None
    columns = [pa.chunked_array([pc.list_element(rows, position)]) for position in range(width)]
    return columns, first + np.arange(len(rows))


def _split_quickly(block: str, header: Header, first: int) -> Fields | None:
    if header.separator == SPACES:
        return _split_at_spaces(block, len(header.names), first)
    width, count = len(header.names), block.count("\n")
    blanks = width > 1 and (block.startswith("\n") or "\n\n" in block)
    spaced = ' "' in block and re.search(rf'(^|[\n{re.escape(header.separator)}]) +"', block)
    if blanks or spaced or block.startswith("\N{BYTE ORDER MARK}"):
        return None
    # Arrow's threads get no Python object: to let go of one as Python exits aborts the process.
    body = pa.BufferOutputStream()
    body.write(block.encode())
    body.write(b"\n")  # one more row, unless a quote is still open
    numbers = [str(number) for number in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            body.getvalue(),
            pyarrow.csv.ReadOptions(column_names=numbers, block_size=4 << 20),
            pyarrow.csv.ParseOptions(
                delimiter=header.separator, newlines_in_values=True, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(numbers, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    return (table[:count].columns, first + np.arange(count)) if len(table) == count + 1 else None


def _misfit(name: str, line: int, fields: list[str], header: Header) -> ValueError:
    model = f"the header on line {header.line}" if header.line else "the first row"
    count = f"{len(fields)} field{'s' * (len(fields) > 1)}"
    remedy = (
        f"put quotes around fields with {header.separator!r}"
        if len(fields) > len(header.names)
        else f"it begins with {fields[0][:40]!r}; complete it or delete it"
    )
    if header.separator == SPACES and len(fields) < len(header.names):
        remedy += ", or put quotes around names with a space"
    return ValueError(
        f"{name}, line {line}, has {count}, but {model} has {len(header.names)}; {remedy}, "
        "or pass --separator or --header-line"
    )


def _noted(text: IO[str], lines: list[str]) -> Iterator[str]:
    for line in text:
        lines.append(line)
        yield line


def _split_carefully(
    block: str, rest: IO[str], header: Header, first: int, name: str, check: QuoteCheck
) -> tuple[Fields, int]:
    """Also the number of lines read: the last row may go on in `rest`."""
    width, count, past_end = len(header.names), block.count("\n"), iter(["\n"])
    raw = io.StringIO(block).readlines()
    reader = split_lines(chain(raw, _noted(rest, raw), past_end), header.separator)
    rows, lines, line = [], [], first
    unclosed = "opens a quote that is never closed; close it, or double it inside quotes"
    try:
        while reader.line_num < count:
            line, fields = first + reader.line_num, next(reader)
            if not length_hint(past_end):
                raise ValueError(f"{name}, line {line}, {unclosed}")
            if first + reader.line_num > line + 1:
                _refuse_nul(record := "".join(raw[line - first : reader.line_num]), line, name)
                check(record, line)
            # In a lone column, a blank line is a missing value.
            if len(fields) == width or (width == 1 and not fields):
                rows.append(fields or [""])
                lines.append(line)
            elif "".join(fields).strip(" \t\x1a"):
                raise _misfit(name, line, fields, header)
    except csv.Error as error:
        raise ValueError(f"{name}, line {line}, has a field too long, or {unclosed}") from error
    columns = zip(*rows, strict=True) if rows else [()] * width
    fields = [pa.chunked_array([pa.array(column, pa.string())]) for column in columns]
    return (fields, np.array(lines, np.int64)), reader.line_num


def _are_features(header: Header, feature_names: Collection[str]) -> bool:
    """Names of one character, such as 0 and 1, could be a row's fields by chance."""
    return any(len(name) > 1 for name in feature_names) and {*feature_names} <= {*header.names}


def _read_header(
    part: Part, hints: Hints, feature_names: Collection[str]
) -> tuple[Header, QuoteCheck]:
    with open_text(part.content, part.name, hints.encoding) as text:
        head = io.StringIO(_whole_lines(text, _HEAD_CHARACTERS)).readlines()
        while len(head) < (hints.header_line or 0) and (line := text.readline()):
            head.append(line)
    _refuse_nul("".join(head), 1, part.name)
    header = find_start(head, hints, part.name, feature_names)
    sample = sample_columns(head, header, hints.missing)
    check = QuoteCheck(header, sample, part.name)
    check("".join(head[header.n_comments : header.line]), header.n_comments + 1)
    if hints.header_line is None and not _are_features(header, feature_names):
        refuse_missing_header(header, sample, hints.missing, part.name)
    return header, check


def read_fields(
    part: Part, hints: Hints, feature_names: Collection[str] = ()
) -> Iterator[tuple[Header, Fields, bool]]:
    """At least one block, and whether it is the last. The spaces around fields are cut.

    A line with a model's `feature_names` is a header, even if they are numbers.
    """
    csv.field_size_limit(_LONGEST_FIELD)
    header, check = _read_header(part, hints, feature_names)
    kept = slice(int(header.has_row_names), None)
    kept_header = header._replace(names=header.names[kept])
    with open_text(part.content, part.name, hints.encoding) as text:
        for _ in range(header.n_lines_above_rows):
            text.readline()
        first, block = header.n_lines_above_rows + 1, _whole_lines(text, BLOCK_CHARACTERS)
        while True:
            _refuse_nul(block, first, part.name)
            if fields := _split_quickly(block, header, first):
                count = len(fields[1])
            else:
                fields, count = _split_carefully(block, text, header, first, part.name, check)
            first, block = first + count, _whole_lines(text, BLOCK_CHARACTERS)
            columns = list(map(pc.utf8_trim_whitespace, fields[0][kept]))
            yield kept_header, (columns, fields[1]), not block
            if not block:
                return
