"""Find the header of columns that runs of spaces separate, as R and pandas print them."""

import re
from collections.abc import Collection

from gbdt_gpu.io.csv.header import SPACES, Header, Record, first_records, typical_width

_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_HAS_NUMBER = re.compile(rf"(^|\s){_NUMBER}(\s|$)")
_FIRST_FIELD = re.compile(r'\s*("[^"]*"|[^"\s]+)\s')
# Not 1 234, which may be one number.
_SEVERAL_NUMBERS = re.compile(rf"(^| ){_NUMBER}( +{_NUMBER} +|  +){_NUMBER}( |$)")


def _has_number(record: Record) -> bool:
    return any(map(_HAS_NUMBER.fullmatch, record.fields))


def _have_row_names(header: Record, rows: list[Record], lines: list[str]) -> bool:
    """Whether the header lacks a name for the first column, and not for a field with a space."""
    header_line, row_lines = lines[header.end - 1], [lines[row.end - 1] for row in rows]
    widths = {len(row.fields) for row in rows}
    lacks_one_name = widths == {len(header.fields) + 1}
    # A printed table leaves the space above them empty. In aligned columns, that counts even where
    # a name with a space makes up the number, so that the rows are refused and not shifted.
    is_aligned = {len(line.rstrip()) for line in row_lines} == {len(header_line.rstrip())}
    indent = len(header_line) - len(header_line.lstrip())
    if (lacks_one_name or is_aligned) and all(_FIRST_FIELD.match(r[:indent]) for r in row_lines):
        return True
    # R's write.table puts them in quotes.
    return lacks_one_name and all(line.startswith('"') for line in (header_line, *row_lines))


def find_spaced_header(lines: list[str], header_line: int | None) -> Header | None:
    """A title has any number of words, so the header is found from the rows below it."""
    records = first_records(lines, SPACES, skipped=max(0, (header_line or 0) - 1))
    if not records:
        return None
    width, index = typical_width(records), 0
    if header_line is None:
        fit = [len(record.fields) == width for record in records]
        index = next(i for i in range(len(fit)) if all(fit[i : i + 2]) or not any(fit[i + 1 :]))
        # A line with a number is taken for a row, so the header is above it, fit or not.
        while index and _has_number(records[index]):
            if records[index - 1].end + 1 < records[index].end:
                break
            index -= 1
    header, rows = records[index], records[index + 1 :]
    has_row_names = header_line != 0 and _have_row_names(header, rows, lines)
    names = [""] * has_row_names + header.fields
    return Header(SPACES, names, header.end, has_row_names=has_row_names)


def is_spaced(
    lines: list[str], usual: Header, spaced: Header, feature_names: Collection[str]
) -> bool:
    """Whether spaces suit the lines better than the best of the `usual` separators does."""
    widths = [len(row.fields) for row in first_records(lines, SPACES, skipped=spaced.line)]
    if len(spaced.names) < 2 or min(widths, default=0) < 2:
        return False
    if len(usual.names) == 1:
        return usual.names[0] not in feature_names
    # That separator may be in a title, or in the rows' text; or be a tab among the spaces.
    fits = 2 * widths.count(len(spaced.names)) > len(widths)
    if usual.line == spaced.line:
        return fits and any(map(_SEVERAL_NUMBERS.search, usual.names))
    if usual.line < spaced.line:
        rows = first_records(lines, usual.separator, skipped=usual.line)
        return fits and typical_width(rows) == 1
    return fits and any(map(_HAS_NUMBER.search, usual.names))
