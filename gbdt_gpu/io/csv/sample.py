"""What the first rows of a CSV file look like, to judge whether another line is one of them."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice

import pyarrow as pa

from gbdt_gpu.data.table.text.cells import spelled_missing
from gbdt_gpu.io.csv.header import Header, split_lines

NUMBER = "0"
_SAMPLE_ROWS = 1000
_SEVERAL_CELLS = 5
_SHAPE_CHARACTERS = 60
_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?([.,]?\d([\d.,'\s]*)(e[-+]?\d+)?|inf(inity)?)", re.I)
# Not 1,234, whose comma may be of either kind.
_PLAIN_NUMBER = re.compile(r"(?!-?[1-9]\d{0,2},\d{3}$)-?\d+([.,]\d*)?(e[-+]?\d+)?", re.I | re.A)
_DIGITS = re.compile(r"\d+")
_LETTER = re.compile(r"[^\W\d]")


def shape_of(cell: str) -> str:
    """Numbers have one shape. So have `2024-01-31` and `1999-12-01`, or `A17` and `A3`."""
    start = cell[:_SHAPE_CHARACTERS]
    return NUMBER if _NUMBER.fullmatch(start) else _DIGITS.sub(NUMBER, start)


def plain_numbers(cells: Iterable[str]) -> list[float]:
    """Of the cells that can be read without knowing the file's notation."""
    return [float(cell.replace(",", ".")) for cell in cells if _PLAIN_NUMBER.fullmatch(cell)]


def are_missing(cells: Sequence[str], missing_words: Collection[str]) -> list[bool]:
    usual = spelled_missing(pa.array(cells, pa.string())).to_pylist()
    return [is_usual or cell in missing_words for cell, is_usual in zip(cells, usual, strict=True)]


class ColumnSample:
    def __init__(self, cells: Sequence[str], missing_words: Collection[str]) -> None:
        self.cells, self._missing_words = cells, missing_words

    @cached_property
    def _shapes(self) -> set[str]:
        return set(map(shape_of, self.cells))

    @cached_property
    def _shape_counts(self) -> Counter[str]:
        """Without missing values."""
        pairs = zip(self.cells, are_missing(self.cells, self._missing_words), strict=True)
        return Counter(shape_of(cell) for cell, is_missing in pairs if not is_missing)

    @cached_property
    def numeric_share(self) -> float:
        """Of cells with digits and no letters, as numbers and most dates are."""
        counts = self._shape_counts
        numeric = (shape for shape in counts if NUMBER in shape and not _LETTER.search(shape))
        return sum(counts[shape] for shape in numeric) / max(1, counts.total())

    @property
    def is_repetitive(self) -> bool:
        """Whether one more cell would most likely resemble one of these."""
        return 0 < 2 * len(self._shape_counts) <= self._shape_counts.total()

    @property
    def chance_of_new_shape(self) -> float:
        """That one more cell resembles none of these: the share of lone shapes (Good-Turing)."""
        counts = self._shape_counts
        return sum(count == 1 for count in counts.values()) / counts.total() if counts else 1.0

    @cached_property
    def often_has_line_breaks(self) -> bool:
        return sum("\n" in cell for cell in self.cells) >= _SEVERAL_CELLS

    def resembles(self, cell: str) -> bool:
        return shape_of(cell) in self._shapes


def sample_columns(
    lines: Sequence[str], header: Header, missing_words: Collection[str]
) -> list[ColumnSample]:
    """From a file's first `lines`."""
    rows = []
    with suppress(csv.Error):  # reading the rows meets it again, and names the line
        for cells in islice(split_lines(lines[header.line :], header.separator), _SAMPLE_ROWS):
            if len(cells) == len(header.names):
                rows.append([cell.strip().lstrip("\N{BYTE ORDER MARK}") for cell in cells])
    # A few copies of the header come from joining files, and are refused as such.
    if rows.count(header.names) <= max(1, len(rows) // 3):
        rows = [row for row in rows if row != header.names]
    columns = zip(*rows, strict=True) if rows else [()] * len(header.names)
    return [ColumnSample(cells, missing_words) for cells in columns]
