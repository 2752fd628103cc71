"""Tell a header from the first row of a file that has none."""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise

from gbdt_gpu.io.csv.header import Header
from gbdt_gpu.io.csv.sample import NUMBER, ColumnSample, are_missing, plain_numbers, shape_of

_NamedColumn = tuple[str, ColumnSample]

# A line is no row if at most this share of the rows would look as it does.
_RARE = 0.02
_FEW_ROWS = 5
_YEAR = re.compile(r"(18|19|20)\d\d|2100")
_MOST_YEARS_APART = 60
_ANSWERS = {"yes", "no", "true", "false"}
# Every field of free text is new, so there only the word itself can tell a name from a field.
_TEXT_NOUN = (
    "(text|message|msg|sms|e?-?mail|body|subject|content|title|headline|review|comment|tweet|post"
    "|sentence|phrase|word|question|query|description|document|summary|abstract|name|id|url|domain"
    "|address|user|author|customer|company|product|item|species|country|city|file|path|sample)s?"
)
_TEXT_NAME = re.compile(rf"(\w+_|{_TEXT_NOUN} ?)?{_TEXT_NOUN}", re.I)


def _count_up(fields: Sequence[str]) -> bool:
    if len(fields) < 2 or not all(field.isdecimal() and len(field) < 10 for field in fields):
        return False
    return all(int(field) == int(fields[0]) + step for step, field in enumerate(fields))


def _are_numbered(columns: Sequence[_NamedColumn]) -> bool:
    """Names such as pandas' 0, 1, 2, or years, unless they could as well be a row."""
    names = [name for name, _ in columns]
    first_row = [field for _, column in columns for field in column.fields[:1]]
    if not _count_up(names) or _count_up(first_row):
        return False
    if not any(field.isdecimal() for _, column in columns for field in column.fields):
        return True
    recur = any(name in column.fields for name, column in columns)
    return len(names) > 2 and (names[0] == "0" or not recur)


def _is_monotonic(numbers: Sequence[float]) -> bool:
    steps = [after - before for before, after in pairwise(numbers)]
    return all(step > 0 for step in steps) or all(step < 0 for step in steps)


def _are_years(fields: Sequence[str]) -> bool:
    if not all(map(_YEAR.fullmatch, fields)):
        return False
    years = plain_numbers(fields)
    steps = (abs(after - before) for before, after in pairwise(years))
    return _is_monotonic(years) and max(steps, default=0) <= _MOST_YEARS_APART


def _is_grid(numbers: Sequence[float]) -> bool:
    """Three or more at nearly even steps, or so many in order that it is no chance."""
    if len(numbers) < 3 or not _is_monotonic(numbers):
        return False
    steps = [abs(after - before) for before, after in pairwise(numbers)]
    return len(numbers) >= 8 or max(steps) < 1.1 * min(steps)


def _distance(number: float, column: ColumnSample) -> float:
    """From the range of a column's values, in widths of that range. 0 if that is not known."""
    values = plain_numbers(column.fields)
    if len(values) < _FEW_ROWS or (low := min(values)) == (high := max(values)):
        return 0.0
    return max(low - number, number - high, 0.0) / (high - low)


def _are_an_axis(columns: Sequence[_NamedColumn], beside_name: bool) -> bool:
    """Names such as years or wavelengths: in order, and unlike the rows below them.

    `beside_name` says that another field of the line is unlikely to be data.
    """
    names = [name for name, _ in columns]
    numbers = plain_numbers(names)
    rows = list(zip(*(column.fields for _, column in columns), strict=True))
    if not rows or len(numbers) < len(names) or not _is_monotonic(numbers):
        return False
    if _are_years(names) and (len(names) > 1 or beside_name):
        return sum(map(_are_years, rows)) <= _RARE * len(rows)
    distance = min(map(_distance, numbers, (column for _, column in columns)))
    if not _is_grid(numbers):
        # The first row of a sorted file may be far from the others too.
        return beside_name and len(names) > 1 and distance > 1
    if len(rows) < _FEW_ROWS:
        return False
    is_rare = sum(_is_grid(plain_numbers(row)) for row in rows) <= _RARE * len(rows)
    if is_rare and (beside_name or len(names) > 4):
        return True
    return distance > (1 if is_rare or beside_name else 10)


def _is_unlikely_value(name: str, column: ColumnSample) -> bool:
    """Whether a word is new to a column that seldom has a new one, or is a usual name of text."""
    if column.numeric_share == 1 or column.resembles(name):
        return False
    is_closed = len(column.fields) >= _FEW_ROWS and column.chance_of_new_shape <= _RARE
    return is_closed or bool(_TEXT_NAME.fullmatch(name))


def _words_are_data(columns: Sequence[_NamedColumn], n_numeric_names: int = 0) -> bool:
    """Whether half of the names or more recur in their own columns of categories.

    Labels are often named after one class, as `spam` is, so as many clear names outweigh them.
    """
    words = [(name, column) for name, column in columns if column.numeric_share < 1]
    recurring = [name for name, column in words if column.resembles(name)]
    n_new = sum(column.is_repetitive and not column.resembles(name) for name, column in words)
    n_clear = n_numeric_names + sum(_is_unlikely_value(name, column) for name, column in words)
    could_be_names = all(
        NUMBER not in shape_of(name) and name.lower() not in _ANSWERS for name in recurring
    )
    if could_be_names and n_clear >= len(recurring):
        return False
    return len(recurring) >= max(1, n_new)


def _is_data(columns: Sequence[_NamedColumn]) -> bool:
    numbers = [
        (name, column)
        for name, column in columns
        if NUMBER in shape_of(name)
        and (column.resembles(name) if column.fields else shape_of(name) == NUMBER)
        and (column.numeric_share > 0.5 or not column.fields)
    ]
    beside_name = any(_is_unlikely_value(name, column) for name, column in columns)
    is_axis = bool(numbers) and _are_an_axis(numbers, beside_name)
    has_numbers = bool(numbers) and not is_axis and not _are_numbered(numbers)
    if any(column.numeric_share == 1 and not column.resembles(name) for name, column in columns):
        # A word above numbers is a name, unless all else says that it is a stray word.
        return has_numbers and _words_are_data(columns)
    return has_numbers or _words_are_data(columns, len(numbers) if is_axis else 0)


def looks_like_data(
    header: Header, sample: Sequence[ColumnSample], missing_words: Collection[str]
) -> bool:
    columns = zip(header.names, sample, are_missing(header.names, missing_words), strict=True)
    telling = [
        (name, column)
        for name, column, is_missing in columns
        if not is_missing and any(map(str.isalnum, name))
    ]
    return _is_data(telling)


def refuse_missing_header(
    header: Header, sample: Sequence[ColumnSample], missing_words: Collection[str], file_name: str
) -> None:
    """Only the user knows whether a line that looks like the rows below it names the columns."""
    if looks_like_data(header, sample, missing_words):
        raise ValueError(
            f"{file_name} seems to have no header: line {header.line} looks like a row of data "
            f"({[name[:20] for name in header.names[:5]]}); add a header, or pass --header-line 0 "
            f"to name the columns 0, 1, ..., or --header-line {header.line} if it is the header"
        )
