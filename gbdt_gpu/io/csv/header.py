"""Find a CSV file's separator and header among its first lines."""

import csv
import itertools
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from gbdt_gpu.io.hints import Hints

_SEPARATORS = ",;\t|"
_HEAD_RECORDS = 50
_EXCEL_SEPARATOR = re.compile(r'"?sep=([\t -!#-~])"?\n')
_NUMERIC = re.compile(r"[-+.,:/\d\s]+")


class Header(NamedTuple):
    separator: str
    names: list[str]
    line: int  # where it ends; 0 in a file without one


class _Record(NamedTuple):
    end: int
    fields: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.fields))


def split_lines(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _records(lines: list[str], separator: str, skipped: int) -> list[_Record]:
    reader, records = split_lines(lines[skipped:], separator), []
    with suppress(csv.Error):  # reading the rows meets it again, and names the line
        for row in itertools.islice(filter(None, reader), _HEAD_RECORDS):
            records.append(_Record(skipped + reader.line_num, [field.strip() for field in row]))
    return records


def _typical_width(records: list[_Record]) -> int:
    widths = sorted(len(record.fields) for record in records if record.fields != [""])
    return widths[len(widths) // 2] if widths else 0


def _below_padding(records: list[_Record], index: int) -> int:
    """A spreadsheet pads notes and the names of groups to the table's width."""
    most = max(record.filled for record in records)
    if records[index].filled >= most - 1:
        return index
    later, record = next((i, r) for i, r in enumerate(records) if r.filled >= most - 1)
    names = {field for field in record.fields if field and not _NUMERIC.fullmatch(field)}
    return later if later > index and len(names) == record.filled else index


def _header_index(records: list[_Record]) -> int | None:
    """The first record that is not empty, a title or a comment."""
    width = _typical_width(records)
    for index, record in enumerate(records):
        short = len(record.fields) < width and record.filled < max(2, width - 1)
        # Of two columns, only the first goes without a name: it is a frame's index.
        padded = record.fields[1:] == [""] and any(later.filled == 2 for later in records[index:])
        remark = (short or padded) and index < len(records) - 1
        if record.filled >= min(2, max(1, width - 1)) and not remark:
            return _below_padding(records, index)
    return None


def find_header(lines: list[str], hints: Hints, name: str) -> Header:
    told = _EXCEL_SEPARATOR.fullmatch(lines[0]) if lines else None
    skipped = hints.header_line - 1 if hints.header_line else int(bool(told))
    candidates = []
    for separator in hints.separator or (told[1] if told else _SEPARATORS):
        records = _records(lines, separator, skipped)
        index = _header_index(records) if hints.header_line is None else 0
        if index is not None and records:
            end, names = records[index]
            fits = len(names) == _typical_width(records) > 1
            # Decimal commas can outnumber semicolons, but then the header lies further down.
            rank = fits, -index if fits else 0, len(names)
            candidates.append((rank, Header(separator, names, end)))
    if not candidates and hints.header_line:
        raise ValueError(f"{name} has no line {hints.header_line}, which --header-line names")
    if not candidates:
        raise ValueError(f"{name} is empty; it needs a header and rows")
    header = max(candidates, key=lambda candidate: candidate[0])[1]
    if hints.header_line != 0:
        return header
    if sum(fits for (fits, _, _), _ in candidates) > 1:
        raise ValueError(f"{name} has no header to show its separator; pass --separator")
    return Header(header.separator, [str(number) for number in range(len(header.names))], 0)
