"""Read CSV and Parquet files into Arrow tables."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from gbdt_gpu.cli.csv_text import read_text_columns
from gbdt_gpu.params import suggestion

_MISSING = pa.array(["", "na", "n/a", "nan", "-nan", "null", "none", "#n/a", "<na>", "?", "\\n"])
_BOOLEANS = pa.array(["false", "true"])
_DECIMAL = r"^[+-]?\d*[{}]\d+([eE][+-]?\d+)?$"
_DIGITS = r"^[^\pL]*\d([eE][+-]?\d+)?[^\pL]*$"
# These could be thousands as well as decimals.
_GROUPED = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"


def _any(marks: pa.ChunkedArray) -> bool:
    return bool(pc.any(marks).as_py())


def _cast(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray | None:
    try:
        return column.cast(kind)
    except pa.ArrowInvalid:
        return None


def _shows_decimal_mark(table: pa.Table, mark: str) -> bool:
    """Whether some cell, such as 0,5, can only be a number with that decimal mark."""
    for column in table.columns:
        marked = column.filter(pc.match_substring_regex(column, _DECIMAL.format(mark)))
        if _any(pc.invert(pc.match_substring_regex(marked, _GROUPED))):
            return True
    return False


def _decimal_mark(table: pa.Table, separator: str) -> str:
    """A point or a comma; or neither, in a file with semicolons where no cell settles it."""
    if separator != "," and _shows_decimal_mark(table, ","):
        return ","
    return "." if separator != ";" or _shows_decimal_mark(table, ".") else ""


def _as_numbers(text: pa.ChunkedArray, decimal_mark: str) -> pa.ChunkedArray | None:
    text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
    if decimal_mark != "." and _any(pc.match_substring(text, ".")):
        return None
    if decimal_mark == ",":
        text = pc.replace_substring(text, ",", ".")
    integers = _cast(text, pa.int64())
    return _cast(text, pa.float64()) if integers is None else integers


def _without_missing(text: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(pc.is_in(pc.ascii_lower(text), _MISSING), None, text)


def _tidied(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """One spelling for texts that look the same. Only the distinct ones pass through Python."""
    distinct = pc.unique(text)
    tidy = [
        normalize("NFC", each).replace("\N{NO-BREAK SPACE}", " ") for each in distinct.to_pylist()
    ]
    return pa.array(tidy, pa.string()).take(pc.index_in(text, distinct))


def mostly_digits(text: pa.ChunkedArray) -> bool:
    """Whether text is more likely numbers with a fault than names."""
    return bool(pc.mean(pc.match_substring_regex(text, _DIGITS), min_count=0).as_py() > 0.5)


def _is_parquet(path: Path) -> bool:
    if not path.is_file():  # a pipe can be read only once
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


class TableFile:
    """A table from a file. A CSV file's columns get their types as they are asked for."""

    def __init__(self, path: Path, keep_empty_rows: bool) -> None:
        self.path = path
        self._from_text = not _is_parquet(path)
        self._decimal_mark = "."
        if self._from_text:
            table, separator = read_text_columns(path)
            self._table = _without_blanks(table, keep_empty_rows)
            self._decimal_mark = _decimal_mark(table, separator)
        else:
            try:
                self._table = pyarrow.parquet.ParquetFile(path).read()
            except (pa.ArrowException, OSError) as error:
                raise ValueError(f"{path} cannot be read as Parquet: {error}") from error
        # pandas stores a frame's index as columns, which are no data.
        index = (self._table.schema.pandas_metadata or {}).get("index_columns", [])
        self.names = [
            n for n in self._table.column_names if not (n in index and n.startswith("__"))
        ]

    def require(self, names: Sequence[str], role: str) -> None:
        counts = Counter(self.names)
        for name in names:
            if counts[name] > 1:
                raise ValueError(f"{self.path} has more than one column named {name!r}")
            if counts[name] == 0:
                hint = suggestion(name, counts) or f"; its first columns are {self.names[:10]}"
                raise ValueError(f"{self.path} has no column {name!r} ({role}){hint}")

    def column(self, name: str) -> pa.ChunkedArray:
        column = self._table[name]
        if pa.types.is_dictionary(column.type):
            return column.cast(column.type.value_type)
        if not self._from_text:
            return column
        present = _without_missing(column)
        if (numbers := _as_numbers(present, self._decimal_mark)) is not None:
            return numbers
        truth = pc.index_in(pc.ascii_lower(present), _BOOLEANS)
        if truth.null_count == present.null_count:
            return truth.cast(pa.bool_())
        return self.words(name)

    def words(self, name: str) -> pa.ChunkedArray:
        """A CSV column as text, whatever it looks like. Here "None" and "NA" are words too."""
        if not self._from_text:
            return self.column(name)
        words = _tidied(self._table[name])
        return pc.if_else(pc.equal(words, ""), None, words)

    def levels(self, name: str) -> pa.ChunkedArray:
        """A column declared categorical: numbers, unless cells such as 7 and 007 would merge."""
        column = self.column(name)
        if not self._from_text:
            return column
        merges = pc.count_distinct(column) != pc.count_distinct(_without_missing(self._table[name]))
        return self.words(name) if merges else column

    def words_among(self, name: str, known: Sequence[str]) -> pa.ChunkedArray:
        """A CSV file's cells are trimmed and tidied, which `known` levels may not have been."""
        words = self.words(name)
        if not self._from_text:
            return words
        tidy = _tidied(pc.utf8_trim_whitespace(pa.array(known, pa.string()))).to_pylist()
        spelling = dict(zip(tidy, known, strict=True))
        spelling |= {level: level for level in known}
        places = pc.index_in(words, pa.array(list(spelling), pa.string()))
        return pa.array(list(spelling.values()), pa.string()).take(places)

    def _first_word(self, name: str) -> str:
        """Where a CSV column stops being numbers."""
        text = _without_missing(self._table[name])
        low, high = 0, len(text)  # the first `low` cells are numbers, and the first `high` are not
        while high - low > 1:
            middle = (low + high) // 2
            if _as_numbers(text[low:middle], self._decimal_mark) is None:
                high = middle
            else:
                low = middle
        cell = text[low].as_py()
        doubt = ", which could be thousands or decimals" if re.match(_GROUPED, cell) else ""
        return f"data row {low + 1} has {cell!r}{doubt}"

    def numbers(self, name: str, advice: str) -> pa.ChunkedArray:
        column = self.column(name)
        kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal
        if column.null_count == len(column) or any(is_kind(column.type) for is_kind in kinds):
            return column
        if self._from_text:
            found = self._first_word(name)
        else:
            found = f"it holds {'text' if 'string' in str(column.type) else column.type}"
        raise ValueError(f"{self.path}: column {name!r} must hold numbers, but {found}; {advice}")

    def numbers_or_words(self, name: str, advice: str) -> pa.ChunkedArray:
        """A stray word must not turn a CSV column of numbers into categories."""
        column = self.column(name)
        if not self._from_text or not pa.types.is_string(column.type):
            return column
        return self.numbers(name, advice) if mostly_digits(_without_missing(column)) else column


def _without_blanks(table: pa.Table, keep_rows: bool) -> pa.Table:
    """Drop what spreadsheets leave: unnamed empty columns, and rows of empty cells."""
    filled = [pc.not_equal(column, "").to_numpy() for column in table.columns]
    table = table.select(
        [i for i, name in enumerate(table.column_names) if name or filled[i].any()]
    )
    rows = np.logical_or.reduce(filled)
    return table if keep_rows or rows.all() else table.filter(rows)
