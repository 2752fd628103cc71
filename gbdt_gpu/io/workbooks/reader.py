"""Read a workbook's sheet in blocks, as columns of text, with the number of each row."""

import json
import subprocess
import sys
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

import pyarrow.compute as pc

from gbdt_gpu import extras
from gbdt_gpu.io.copies import Copier
from gbdt_gpu.io.csv import reader as csv_reader
from gbdt_gpu.io.csv.header import Header
from gbdt_gpu.io.csv.reader import Fields
from gbdt_gpu.io.hints import Hints
from gbdt_gpu.io.parts import Part
from gbdt_gpu.io.unpacking import open_bytes
from gbdt_gpu.io.workbooks import converter
from gbdt_gpu.io.workbooks.converter import (
    LINE_BREAK,
    MOST_BYTES,
    REFUSED,
    SIZE_RULE,
    FormattedCells,
)
from gbdt_gpu.io.workbooks.number_formats import unit_of


class CellUnit(NamedTuple):
    """A currency or percent sign that a number format shows, and a place where it does."""

    unit: str
    file_name: str
    row: int


class Sheet(NamedTuple):
    text: Part  # as CSV
    formatted: list[FormattedCells]

    def units(self, header: Header, name: str) -> Iterator[CellUnit]:
        """Those of a column's cells below the header."""
        for column, number_format, first_row, last_row in self.formatted:
            is_in_column = header.names[column] == name and last_row > header.line
            if is_in_column and (unit := unit_of(number_format)):
                row = first_row if first_row > header.line else last_row
                yield CellUnit(unit, self.text.name, row)


def _stored_bytes(part: Part) -> bytes:
    content = bytearray()
    with open_bytes(part.content, part.name) as file:
        while chunk := file.read(1 << 20):
            content += chunk
            if len(content) > MOST_BYTES:
                raise ValueError(f"{part.name} is too large: {SIZE_RULE}")
    return bytes(content)


def read_sheet(part: Part, hints: Hints, copier: Copier) -> Sheet:
    extras.require("python_calamine", "excel", f"reading {part.name}")
    # A decimal comma is asked for because of numbers that are stored as text. The others follow.
    arguments = json.dumps({"sheet_name": hints.sheet, "decimal_mark": hints.decimal or "."})
    command = [sys.executable, "-P", converter.__file__, arguments]
    result = subprocess.run(command, input=_stored_bytes(part), capture_output=True)
    message = result.stderr.decode(errors="replace").strip()
    if result.returncode == REFUSED:
        raise ValueError(f"{part.name} {message}")
    if "PanicException" in message:
        reason = message.rpartition("PanicException: ")[2]
        raise ValueError(f"{part.name} cannot be read as {part.kind}: {reason}")
    if result.returncode:
        raise ValueError(f"{part.name} is too large for the memory that it may take: {SIZE_RULE}")
    listing, _, text = result.stdout.partition(b"\n")
    formatted = [FormattedCells(*fields) for fields in json.loads(listing)]
    # With the mark, the first cell cannot be mistaken for the start of a compressed file.
    content = copier.copy(["\N{BYTE ORDER MARK}".encode(), text])
    return Sheet(part._replace(content=content), formatted)


def read_fields(
    sheet: Sheet, hints: Hints, feature_names: Collection[str]
) -> Iterator[tuple[Header, Fields, bool]]:
    """As for a CSV file."""
    hints = replace(hints, separator=",", encoding=None)
    blocks = csv_reader.read_fields(sheet.text, hints, feature_names)
    for header, (columns, rows), is_last in blocks:
        names = [name.replace(LINE_BREAK, "\n") for name in header.names]
        columns = [pc.replace_substring(column, LINE_BREAK, "\n") for column in columns]
        yield header._replace(names=names), (columns, rows), is_last
