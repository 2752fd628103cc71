"""Find a CSV file's separator and header among its first lines."""

import csv
import itertools
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from gbdt_gpu.io.hints import Hints

SPACES = " "  # as a separator, any run of spaces and tabs
_SEPARATORS = ",;\t|"
_HEAD_RECORDS = 50
_EXCEL_SEPARATOR = re.compile(r'"?sep=([\t -!#-~])"?\n')
_QUOTED_OR_TAB = re.compile(r'("[^"]*")|\t')
_NUMERIC = re.compile(r"[-+.,:/\d\s]+")


class Header(NamedTuple):
    separator: str
    names: list[str]
    line: int  # where it ends; 0 in a file without one
    n_comments: int = 0  # the lines of comments at the top
    has_row_names: bool = False  # whether the first column only numbers or names the rows

    @property
    def n_lines_above_rows(self) -> int:
        return max(self.line, self.n_comments)


class Record(NamedTuple):
    end: int
    fields: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.fields))


def _with_plain_gaps(line: str) -> str:
    if "\t" in line:
        line = _QUOTED_OR_TAB.sub(lambda match: match[1] or " ", line)
    return line.rstrip(" \n") + "\n"


def split_lines(lines: Iterable[str], separator: str) -> Any:
    lines = map(_with_plain_gaps, lines) if separator == SPACES else lines
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def first_records(lines: list[str], separator: str, skipped: int) -> list[Record]:
    reader, records = split_lines(lines[skipped:], separator), []
    with suppress(csv.Error):  # reading the rows meets it again, and names the line
        for row in itertools.islice(filter(None, reader), _HEAD_RECORDS):
            records.append(Record(skipped + reader.line_num, [field.strip() for field in row]))
    return records


def typical_width(records: list[Record]) -> int:
    widths = sorted(len(record.fields) for record in records if record.fields != [""])
    return widths[len(widths) // 2] if widths else 0


def _below_padding(records: list[Record], index: int) -> int:
    """A spreadsheet pads notes and the names of groups to the table's width."""
    most = max(record.filled for record in records)
    if records[index].filled >= most - 1:
        return index
    later, record = next((i, r) for i, r in enumerate(records) if r.filled >= most - 1)
    names = {field for field in record.fields if field and not _NUMERIC.fullmatch(field)}
    return later if later > index and len(names) == record.filled else index


def _header_index(records: list[Record]) -> int | None:
    """The first record that is not empty, a title or a comment."""
    width = typical_width(records)
    for index, record in enumerate(records):
        short = len(record.fields) < width and record.filled < max(2, width - 1)
        # Of two columns, only the first goes without a name: it is a frame's index.
        padded = record.fields[1:] == [""] and any(later.filled == 2 for later in records[index:])
        remark = (short or padded) and index < len(records) - 1
        if record.filled >= min(2, max(1, width - 1)) and not remark:
            return _below_padding(records, index)
    return None


def find_header(lines: list[str], hints: Hints, name: str) -> Header:
    """With --header-line 0, it is the first row."""
    told = _EXCEL_SEPARATOR.fullmatch(lines[0]) if lines else None
    skipped = hints.header_line - 1 if hints.header_line else int(bool(told))
    candidates = []
    for separator in hints.separator or (told[1] if told else _SEPARATORS):
        records = first_records(lines, separator, skipped)
        index = _header_index(records) if hints.header_line is None else 0
        if index is not None and records:
            end, names = records[index]
            fits = len(names) == typical_width(records) > 1
            # Decimal commas can outnumber semicolons, but then the header lies further down.
            rank = fits, -index if fits else 0, len(names)
            candidates.append((rank, Header(separator, names, end)))
    if not candidates and hints.header_line:
        raise ValueError(f"{name} has no line {hints.header_line}, which --header-line names")
    if not candidates:
        raise ValueError(f"{name} is empty; it needs a header and rows")
    if hints.header_line == 0 and sum(fits for (fits, _, _), _ in candidates) > 1:
        raise ValueError(f"{name} has no header to show its separator; pass --separator")
    return max(candidates, key=lambda candidate: candidate[0])[1]
