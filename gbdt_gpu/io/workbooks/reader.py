"""Read a workbook's sheet in blocks, as columns of text, with the number of each row."""

import json
import subprocess
import sys
from collections.abc import Collection, Iterator
from dataclasses import replace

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
from gbdt_gpu.io.workbooks.converter import LINE_BREAK, MOST_BYTES, REFUSED, SIZE_RULE


def _stored_bytes(part: Part) -> bytes:
    content = bytearray()
    with open_bytes(part.content, part.name) as file:
        while chunk := file.read(1 << 20):
            content += chunk
            if len(content) > MOST_BYTES:
                raise ValueError(f"{part.name} is too large: {SIZE_RULE}")
    return bytes(content)


def as_csv(part: Part, hints: Hints, copier: Copier) -> Part:
    """The part, with the text of its sheet in place of the workbook."""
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
    # With the mark, the first cell cannot be mistaken for the start of a compressed file.
    return part._replace(content=copier.copy(["\N{BYTE ORDER MARK}".encode(), result.stdout]))


def read_fields(
    sheet: Part, hints: Hints, feature_names: Collection[str]
) -> Iterator[tuple[Header, Fields, bool]]:
    """As for a CSV file, from the result of `as_csv`."""
    hints = replace(hints, separator=",", encoding=None)
    for header, (columns, rows), is_last in csv_reader.read_fields(sheet, hints, feature_names):
        names = [name.replace(LINE_BREAK, "\n") for name in header.names]
        columns = [pc.replace_substring(column, LINE_BREAK, "\n") for column in columns]
        yield header._replace(names=names), (columns, rows), is_last
