"""Rows of a text file that are no data: totals or statistics at its end, and its header again."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdt_gpu.reading.csv_header import Header
from gbdt_gpu.reading.csv_sample import NUMBER, shape_of
from gbdt_gpu.reading.csv_text import Cells

ADVICE = "delete it, or move it up if it is data"
_TOTAL = (
    "((grand|sub|overall|running|column)[- ]?)?(totals?|sum)|((row|record|total) )?count"
    "|total (rows|records|general|général|geral)|(number|no\\.) of (rows|records)"
    "|summe|gesamt(summe|ergebnis)?|anzahl|totaal|totale|totalt|summa|somme|suma|razem"
    "|итого|всего|合计|总计|合計|総計|합계"
)
_STATISTIC = (
    "((overall|weighted) )?(average|avg|mean)|median|min(imum)?|max(imum)?|variance|std|stdev"
    "|stddev|(std?\\.?|standard) dev(iation)?|overall|summary|mittelwert|durchschnitt|moyenne"
    "|promedio"
)
# As in "Total:", "Count = 400" and "Mean (all)".
_ENDING = r"\.?\s*([:=][\s\d.,]*|\s[\d.,]+|\(.*\):?)?"
_TOTAL_CAPTION = re.compile(f"({_TOTAL}){_ENDING}", re.I)
_CAPTION = re.compile(f"({_TOTAL}|{_STATISTIC}){_ENDING}", re.I)
_LONG_CAPTION = re.compile(rf"({_TOTAL}|{_STATISTIC})\s.*", re.I)
_FIRST_NAMES = {"Max": max, "Min": min}
_LAST_ROWS = 20


def refuse_repeated_header(
    columns: list[pa.ChunkedArray], lines: np.ndarray, header: Header, name: str
) -> None:
    """As where files were joined. A row of data may equal the header, but then such are common."""
    if len(columns) < 2 or all(own.isdecimal() or not own for own in header.names):
        return
    alike, counts = np.ones(len(lines), bool), []
    for column, own in zip(columns[::-1], header.names[::-1], strict=True):
        spellings = [own, f"\N{BYTE ORDER MARK}{own}", f'\N{BYTE ORDER MARK}"{own}"']
        found = pc.is_in(column, pa.array(spellings))
        if not pc.any(found).as_py():
            return
        alike &= found.to_numpy()
        counts.append(pc.sum(found).as_py())
    if alike.sum() == min(counts) <= max(1, len(lines) // 3):
        raise ValueError(
            f"{name}, line {lines[alike.argmax()]}, repeats the header; delete it, "
            "or pass the files apart in a folder"
        )


def filled_rows(columns: Iterable[pa.ChunkedArray]) -> np.ndarray:
    """Marks the rows of text in which some cell is not empty."""
    filled = [pc.not_equal(column, "").fill_null(False).to_numpy() for column in columns]
    return np.logical_or.reduce(filled)  # type: ignore[no-any-return]


class _Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[int]:
        return [position for position, cell in enumerate(self.cells) if cell]

    def caption_position(self) -> int | None:
        """Of the cell that names a summary. Only a row of totals may have a number before it."""
        first, *later = self.filled
        if _CAPTION.fullmatch(self.cells[first]):
            return first
        # "Total sales" in a row with gaps; but not the film "Total Recall".
        if _LONG_CAPTION.fullmatch(self.cells[first]) and not all(self.cells[first:]):
            return first
        is_numbered = later and shape_of(self.cells[first]) == NUMBER
        return later[0] if is_numbered and _TOTAL_CAPTION.fullmatch(self.cells[later[0]]) else None


def _plain_numbers(cells: Iterable[str]) -> list[float]:
    return [float(cell) for cell in cells if re.fullmatch(r"-?[0-9]+(\.[0-9]*)?", cell)]


def _is_person(row: _Row, position: int, rows_above: list[_Row]) -> bool:
    """Max among other names, whose numbers are not the greatest."""
    extreme = _FIRST_NAMES.get(row.cells[position])
    names = {other.cells[position] for other in rows_above}
    if extreme is None or 2 * len(names) <= len(rows_above) or re.search(r"\d", "".join(names)):
        return False
    for index, cell in enumerate(row.cells):
        for number in _plain_numbers([cell]):
            above = _plain_numbers(other.cells[index] for other in rows_above)
            if extreme([number, *above]) != number:
                return True
    return False


class FooterCheck:
    """Sees one file's blocks, and then refuses last rows with a caption such as Total or Count.

    The caption is a category instead if the rows above have it, or a model's `categories`.
    """

    def __init__(self, file_name: str, categories: Mapping[str, Collection[object]]) -> None:
        self._file_name, self._categories = file_name, categories
        self._last_rows: list[_Row] = []

    def add(self, columns: list[pa.ChunkedArray], lines: np.ndarray) -> None:
        rows = np.flatnonzero(filled_rows(columns))[-_LAST_ROWS:]
        cells = zip(*(column.take(rows).to_pylist() for column in columns), strict=True)
        added = map(_Row, lines[rows].tolist(), map(list, cells))
        self._last_rows = [*self._last_rows, *added][-_LAST_ROWS:]

    def _captioned_rows(self) -> Iterator[tuple[_Row, int]]:
        """From the last row upwards, past notes of one cell. The first row sums up nothing."""
        for index, row in reversed(list(enumerate(self._last_rows))[1:]):
            position = row.caption_position()
            if position is not None and not _is_person(row, position, self._last_rows[:index]):
                yield row, position
            elif len(row.filled) > 1 or len(row.cells) == 1:
                return

    def finish(self, header: Header, read_again: Callable[[], Iterable[Cells]]) -> None:
        captioned = list(self._captioned_rows())
        suspects = [
            (row, position)
            for row, position in captioned
            if row.cells[position] not in self._categories.get(header.names[position], ())
            and sum(other.cells[position] == row.cells[position] for other, _ in captioned) == 1
        ]
        for columns, lines in read_again() if suspects else ():
            suspects = [
                (row, position)
                for row, position in suspects
                if not (
                    pc.equal(columns[position], row.cells[position]).to_numpy() & (lines < row.line)
                ).any()
            ]
            if not suspects:
                return
        for row, position in suspects[-1:]:
            raise ValueError(
                f"{self._file_name}, line {row.line}, has {row.cells[position][:60]!r} and looks "
                f"like a footer of totals or statistics; {ADVICE}"
            )
