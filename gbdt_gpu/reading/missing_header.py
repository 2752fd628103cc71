"""Tell a header from the first row of a file that has none."""

from collections.abc import Collection, Sequence

from gbdt_gpu.reading.csv_header import Header
from gbdt_gpu.reading.csv_sample import NUMBER, ColumnSample, are_missing, shape_of

_NamedColumn = tuple[str, ColumnSample]


def _count_up(cells: Sequence[str]) -> bool:
    if len(cells) < 2 or not all(cell.isdecimal() and len(cell) < 10 for cell in cells):
        return False
    return all(int(cell) == int(cells[0]) + step for step, cell in enumerate(cells))


def _are_numbered(columns: Sequence[_NamedColumn]) -> bool:
    """Names such as pandas' 0, 1, 2, or years, unless they could as well be a row."""
    names = [name for name, _ in columns]
    first_row = [cell for _, column in columns for cell in column.cells[:1]]
    if not _count_up(names) or _count_up(first_row):
        return False
    if not any(cell.isdecimal() for _, column in columns for cell in column.cells):
        return True
    return len(names) > 2 and (
        names[0] == "0" or not any(name in column.cells for name, column in columns)
    )


def _words_are_data(columns: Sequence[_NamedColumn]) -> bool:
    """Whether half of the names or more recur in their own columns of categories."""
    votes = [
        column.resembles(name)
        for name, column in columns
        if column.numeric_share < 1 and (column.is_repetitive or column.resembles(name))
    ]
    return 2 * sum(votes) >= len(votes) > 0


def _is_data(columns: Sequence[_NamedColumn]) -> bool:
    numbers = [
        (name, column)
        for name, column in columns
        if NUMBER in shape_of(name)
        and (column.resembles(name) if column.cells else shape_of(name) == NUMBER)
        and (column.numeric_share > 0.5 or not column.cells)
    ]
    has_numbers = bool(numbers) and not _are_numbered(numbers)
    if any(column.numeric_share == 1 and not column.resembles(name) for name, column in columns):
        # A word above numbers is a name, unless all else says that it is a stray word.
        return has_numbers and _words_are_data(columns)
    return has_numbers or _words_are_data(columns)


def refuse_missing_header(
    header: Header, sample: Sequence[ColumnSample], missing_words: Collection[str], file_name: str
) -> None:
    """Only the user knows whether a line that looks like the rows below it names the columns."""
    telling = [
        (name, column)
        for name, column, is_missing in zip(
            header.names, sample, are_missing(header.names, missing_words), strict=True
        )
        if not is_missing and any(map(str.isalnum, name))
    ]
    if _is_data(telling):
        raise ValueError(
            f"{file_name} seems to have no header: line {header.line} looks like a row of data "
            f"({[name[:20] for name in header.names[:5]]}); add a header, or pass --header-line 0 "
            f"to name the columns 0, 1, ..., or --header-line {header.line} if it is the header"
        )
