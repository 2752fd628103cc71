"""What the first rows of a CSV file look like, to judge whether another line is one of them."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice

import pyarrow as pa

from gbdt_gpu.data.table.text.texts import spelled_missing
from gbdt_gpu.io.csv.header import Header, split_lines

NUMBER = "0"
_SAMPLE_ROWS = 1000
_SEVERAL_FIELDS = 5
_SHAPE_CHARACTERS = 60
_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?([.,]?\d([\d.,'\s]*)(e[-+]?\d+)?|inf(inity)?)", re.I)
# Not 1,234, whose comma may be of either kind.
_PLAIN_NUMBER = re.compile(r"(?!-?[1-9]\d{0,2},\d{3}$)-?\d+([.,]\d*)?(e[-+]?\d+)?", re.I | re.A)
_DIGITS = re.compile(r"\d+")
_LETTER = re.compile(r"[^\W\d]")


def shape_of(field: str) -> str:
    """Numbers have one shape. So have `2024-01-31` and `1999-12-01`, or `A17` and `A3`."""
    start = field[:_SHAPE_CHARACTERS]
    return NUMBER if _NUMBER.fullmatch(start) else _DIGITS.sub(NUMBER, start)


def plain_numbers(fields: Iterable[str]) -> list[float]:
    """Of the fields that can be read without knowing the file's notation."""
    return [float(field.replace(",", ".")) for field in fields if _PLAIN_NUMBER.fullmatch(field)]


def are_missing(fields: Sequence[str], missing_words: Collection[str]) -> list[bool]:
    usual = spelled_missing(pa.array(fields, pa.string())).to_pylist()
    return [
        is_usual or field in missing_words for field, is_usual in zip(fields, usual, strict=True)
    ]


class ColumnSample:
    def __init__(self, fields: Sequence[str], missing_words: Collection[str]) -> None:
        self.fields, self._missing_words = fields, missing_words

    @cached_property
    def _shapes(self) -> set[str]:
        return set(map(shape_of, self.fields))

    @cached_property
    def _shape_counts(self) -> Counter[str]:
        """Without missing values."""
        pairs = zip(self.fields, are_missing(self.fields, self._missing_words), strict=True)
        return Counter(shape_of(field) for field, is_missing in pairs if not is_missing)

    @cached_property
    def numeric_share(self) -> float:
        """Of fields with digits and no letters, as numbers and most dates are."""
        counts = self._shape_counts
        numeric = (shape for shape in counts if NUMBER in shape and not _LETTER.search(shape))
        return sum(counts[shape] for shape in numeric) / max(1, counts.total())

    @property
    def is_repetitive(self) -> bool:
        """Whether one more field would most likely resemble one of these."""
        return 0 < 2 * len(self._shape_counts) <= self._shape_counts.total()

    @property
    def chance_of_new_shape(self) -> float:
        """That one more field resembles none of these: the share of lone shapes (Good-Turing)."""
        counts = self._shape_counts
        return sum(count == 1 for count in counts.values()) / counts.total() if counts else 1.0

    @cached_property
    def often_has_line_breaks(self) -> bool:
        return sum("\n" in field for field in self.fields) >= _SEVERAL_FIELDS

    def resembles(self, field: str) -> bool:
        return shape_of(field) in self._shapes


def sample_columns(
    lines: Sequence[str], header: Header, missing_words: Collection[str]
) -> list[ColumnSample]:
    """From a file's first `lines`."""
    rows, below = [], lines[header.n_lines_above_rows :]
    with suppress(csv.Error):  # reading the rows meets it again, and names the line
        for fields in islice(split_lines(below, header.separator), _SAMPLE_ROWS):
            if len(fields) == len(header.names):
                rows.append([field.strip().lstrip("\N{BYTE ORDER MARK}") for field in fields])
    # A few copies of the header come from joining files, and are refused as such.
    if rows.count(header.names) <= max(1, len(rows) // 3):
        rows = [row for row in rows if row != header.names]
    columns = zip(*rows, strict=True) if rows else [()] * len(header.names)
    return [ColumnSample(fields, missing_words) for fields in columns]
