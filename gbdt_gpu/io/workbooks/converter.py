"""A script that turns a workbook on standard input into one sheet's CSV on standard output.

A first line, of JSON, lists the sheet's `FormattedCells`.

It has a process and a memory cap of its own. Calamine holds a whole sheet, for which a small file
can ask gigabytes, and it aborts when memory runs out. To start quickly, the script imports nothing
of this package.
"""

import csv
import io
import json
import re
import sys
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import time, timedelta
from itertools import islice
from typing import Any, NamedTuple
from xml.etree import ElementTree

MOST_BYTES = 1 << 30
MOST_CELLS = 20_000_000
SIZE_RULE = (
    f"a workbook may unpack to {MOST_BYTES >> 30} GiB, and a sheet may span {MOST_CELLS:,} cells; "
    "delete any stray cells far from the table, or save it as CSV"
)
# It stands for a line break within a cell, so that a line's number is that of its row.
LINE_BREAK = "\x1e"
# The exit status if standard error has a message for the user.
REFUSED = 3

# Calamine takes 32 bytes for each cell that a sheet spans, and more for those with a value.
_BASE_MEMORY, _MEMORY_PER_BYTE = (256 << 20) + 32 * MOST_CELLS, 8
_TOO_LARGE = f"is too large: {SIZE_RULE}"
_FORMULA = re.compile(
    rb"<(?:\w+:)?c\b([^>]*)>\s*<(?:\w+:)?f\b[^>]*?(?:/>|>[^<]*<[^>]*>)\s*(?:<(?:\w+:)?v>([^<]*))?"
)
_STYLED_NUMBER = re.compile(
    rb'<(?:\w+:)?c(?=[^>]* s="([1-9]\d*)")(?![^>]* t="[^n])[^>]*? r="([A-Z]+)(\d+)"[^>]*(?<!/)>'
    rb"\s*<(?:\w+:)?[fv]\b"
)
# The built-in formats of currencies depend on the reader's locale, so files spell them out.
_BUILT_IN_FORMATS = {"9": "0%", "10": "0.00%"}


class FormattedCells(NamedTuple):
    """The numbers in one column that have one number format."""

    column: int  # in the CSV, from 0
    number_format: str
    first_row: int
    last_row: int


class RefusalError(Exception):
    """Its text follows the name of the file."""


def _unpacked_size(content: bytes) -> int:
    if not content.startswith(b"PK"):
        return len(content)
    return sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist())


def _cap_memory(n_bytes: int) -> None:
    with suppress(ImportError, ValueError):  # on Windows, or under a lower cap
        import resource

        soft_cap, hard_cap = resource.getrlimit(resource.RLIMIT_AS)
        if not 0 <= soft_cap < n_bytes:
            resource.setrlimit(resource.RLIMIT_AS, (n_bytes, hard_cap))


def _load_sheet(workbook: Any, name: str) -> Any:
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
    if sheet.end and (sheet.end[0] + 1) * sheet.width > MOST_CELLS:
        raise RefusalError(_TOO_LARGE)
    return sheet


def _holds_table(sheet: Any) -> bool:
    """As opposed to a title or a column of notes."""
    wide_rows = (row for row in sheet.iter_rows() if len(row) - row.count("") > 1)
    return len(list(islice(wide_rows, 2))) == 2


def _only_table(workbook: Any, listing: str) -> Any:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    tables, others = list[Any](), list[Any]()
    for entry in workbook.sheets_metadata:
        is_shown = (entry.typ, entry.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
        if is_shown and (sheet := _load_sheet(workbook, entry.name)).end:
            (tables if _holds_table(sheet) else others).append(sheet)
        if len(tables) > 1:
            break
    if len(candidates := tables or others) != 1:
        fault = "several sheets" if candidates else "no visible sheet"
        raise RefusalError(f"has {fault} with data; name one of {listing} in --sheet")
    return candidates[0]


def _chosen_sheet(workbook: Any, name: str | None) -> Any:
    listing = str(workbook.sheet_names[:50])
    if name is None:
        return _only_table(workbook, listing)
    # Excel ignores the case of a sheet's name.
    matches = [other for other in workbook.sheet_names if other.casefold() == name.casefold()]
    if not matches:
        raise RefusalError(f"has no sheet {name!r}; name one of {listing} in --sheet")
    if not (sheet := _load_sheet(workbook, matches[0])).end:
        raise RefusalError(f"has nothing in its sheet {name!r}; name one of {listing} in --sheet")
    return sheet


def _rows(sheet: Any) -> Iterator[list[Any]]:
    """From row 1 and the first column in use. A cell that is merged downwards fills its rows."""
    first_column = sheet.start[1]
    last_rows: dict[int, dict[int, int]] = defaultdict(dict)  # by first row and column
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        if bottom > top and 0 <= left - first_column < sheet.width:
            last_rows[top][left - first_column] = bottom
    merged: dict[int, tuple[Any, int]] = {}  # by column, the value and its last row
    for number, row in enumerate(sheet.iter_rows(preserve_errors=True)):
        for column, bottom in last_rows.pop(number, {}).items():
            merged[column] = row[column], bottom
        for column, (value, bottom) in merged.items():
            if number <= bottom:
                row[column] = value
        yield row if number >= sheet.start[0] else []


def _duration(span: timedelta) -> str:
    minutes, rest = divmod(abs(span), timedelta(minutes=1))
    sign, seconds = "-" * (span.days < 0), f"{rest.total_seconds():09.6f}".removesuffix(".000000")
    return f"{sign}{minutes // 60}:{minutes % 60:02}:{seconds}"


def _spelled(value: Any, decimal_mark: str) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", decimal_mark)
    if isinstance(value, str):
        return value.replace("\r\n", "\n").replace("\r", "\n").replace("\n", LINE_BREAK)
    if isinstance(value, timedelta):
        return _duration(value)
    return str(getattr(value, "value", value))  # an error's value is such as #DIV/0!


def _letters(column: int) -> str:
    """A for 0, and AB for 27."""
    letters = ""
    while column >= 0:
        letters, column = chr(ord("A") + column % 26) + letters, column // 26 - 1
    return letters


def _pad_with_zeros(row: list[Any], row_number: int, padded: list[FormattedCells]) -> None:
    """A postcode such as 02134 is often the number 2134 in the format 00000."""
    for column, zeros, first_row, last_row in padded:
        is_number = first_row <= row_number <= last_row and isinstance(row[column], float)
        if is_number and row[column].is_integer():
            row[column] = f"{row[column]:0{len(zeros)}.0f}"


def _write_csv(sheet: Any, formatted: list[FormattedCells], decimal_mark: str) -> list[str]:
    """Returns the name of each column's first cell with a time of day."""
    time_cells: dict[int, str] = {}
    padded = [cells for cells in formatted if re.fullmatch("00+", cells.number_format)]
    with open(sys.stdout.fileno(), "w", encoding="utf-8", newline="", closefd=False) as output:
        print(json.dumps(formatted), file=output)
        writer, size = csv.writer(output, lineterminator="\n"), 0
        for number, row in enumerate(_rows(sheet)):
            if row.count("") == len(row):
                output.write("," * (len(row) - 1) + "\n")
                continue
            _pad_with_zeros(row, number + 1, padded)
            size += writer.writerow([_spelled(value, decimal_mark) for value in row])
            if size > MOST_BYTES:  # many cells may share one long text
                raise RefusalError(_TOO_LARGE)
            if time in map(type, row):
                for column, value in enumerate(row, sheet.start[1]):
                    if isinstance(value, time) and column not in time_cells:
                        time_cells[column] = f"{_letters(column)}{number + 1}"
    return list(time_cells.values())


def _sheet_xml(archive: zipfile.ZipFile, name: str) -> bytes:
    entries = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    entry = next(entry for entry in entries if entry.get("name") == name)
    link_id = next(value for key, value in entry.items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(link.attrib["Target"] for link in links if link.get("Id") == link_id)
    return archive.read("xl/" + target.removeprefix("/").removeprefix("xl/"))


def _number_formats(archive: zipfile.ZipFile) -> dict[bytes, str]:
    """By the index of a cell's style. Plain built-in formats are left out."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    root = ElementTree.fromstring(archive.read("xl/styles.xml"))
    custom = root.iterfind("{*}numFmts/{*}numFmt")
    codes = _BUILT_IN_FORMATS | {f.attrib["numFmtId"]: f.attrib["formatCode"] for f in custom}
    ids = (style.get("numFmtId", "") for style in root.iterfind("{*}cellXfs/{*}xf"))
    return {b"%d" % index: codes[id_] for index, id_ in enumerate(ids) if id_ in codes}


def _formatted_cells(xml: bytes, formats: dict[bytes, str], sheet: Any) -> list[FormattedCells]:
    """Calamine gives values, but not their formats."""
    rows: dict[tuple[bytes, str], list[bytes]] = {}  # the first and the last
    for cell in _STYLED_NUMBER.finditer(xml) if formats else ():
        style, letters, row = cell.groups()
        if style in formats:
            rows.setdefault((letters, formats[style]), [row, row])[1] = row
    columns = {_letters(sheet.start[1] + i).encode(): i for i in range(sheet.width)}
    return [
        FormattedCells(columns[letters], number_format, int(first), int(last))
        for (letters, number_format), (first, last) in rows.items()
        if letters in columns
    ]


def _refuse_uncalculated(xml: bytes, awaits_calculation: bool) -> None:
    """A program that writes formulas leaves their results out, or stores 0 for all of them.

    Calamine would take them as empty, or as 0.
    """
    suspect, all_zero = None, awaits_calculation
    for formula in _FORMULA.finditer(xml) if b"<f" in xml or b":f" in xml else ():
        attributes, result = formula.groups()
        if not result and b't="str"' not in attributes:
            suspect, all_zero = attributes, True
            break
        suspect, all_zero = suspect or attributes, all_zero and result == b"0"
    if suspect is not None and all_zero:
        cell = re.search(r'\br="(\w+)"', suspect.decode())
        raise RefusalError(
            f"has a formula without a result{f' in cell {cell[1]}' if cell else ''}; "
            "recalculate the workbook in a spreadsheet program, and save it"
        )


def _refuse_early_dates(xml: bytes, time_cells: list[str]) -> None:
    """Calamine takes a date before 1900 as a time of day."""
    negative = rf' r="({"|".join(time_cells)})"[^>]*>\s*<v>-'.encode()
    if time_cells and (cell := re.search(negative, xml)):
        raise RefusalError(
            f"has a date before 1900 in cell {cell[1].decode()}, which Excel cannot hold; "
            "store such dates as text, or save the table as CSV"
        )


def _xml_archive(content: bytes) -> zipfile.ZipFile | None:
    """None for the binary formats, .xls and .xlsb."""
    archive = zipfile.ZipFile(io.BytesIO(content)) if content.startswith(b"PK") else None
    return archive if archive and "xl/workbook.xml" in archive.namelist() else None


def _convert(content: bytes, sheet_name: str | None, decimal_mark: str) -> None:
    from python_calamine import CalamineWorkbook

    if (size := _unpacked_size(content)) > MOST_BYTES:
        raise RefusalError(_TOO_LARGE)
    _cap_memory(_BASE_MEMORY + _MEMORY_PER_BYTE * size)
    sheet = _chosen_sheet(CalamineWorkbook.from_filelike(io.BytesIO(content)), sheet_name)
    xml, formatted = b"", []
    if archive := _xml_archive(content):
        xml = _sheet_xml(archive, sheet.name)
        _refuse_uncalculated(xml, b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml"))
        formatted = _formatted_cells(xml, _number_formats(archive), sheet)
    _refuse_early_dates(xml, time_cells=_write_csv(sheet, formatted, decimal_mark))


def _fault(error: Exception) -> str:
    if isinstance(error, RefusalError):
        return str(error)
    if "Cell limit exceeded" in str(error):
        return _TOO_LARGE
    if type(error).__name__ == "PasswordError":
        return "has a password; save it without one"
    return f"cannot be read as an Excel workbook: {error}"


def main() -> None:
    try:
        _convert(sys.stdin.buffer.read(), **json.loads(sys.argv[1]))
    except (MemoryError, ImportError):
        raise
    except Exception as error:
        sys.stderr.buffer.write(_fault(error).encode(errors="replace"))
        sys.exit(REFUSED)


if __name__ == "__main__":
    main()
