"""Rows of a text file that are no data: totals, statistics or notes at its end, or its header."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdt_gpu.io.csv.header import Header
from gbdt_gpu.io.csv.reader import Fields
from gbdt_gpu.io.csv.sample import NUMBER, plain_numbers, shape_of

# For each feature of a model, its categories.
Categories = Mapping[str, Collection[object]]
ADVICE = "delete it, or move it up if it is data"
_TOTAL = (
    "((grand|sub|overall|running|column)[- ]?)?(totals?|sum)|((row|record|total) )?count"
    "|total (rows|records|general|général|geral)|(number|no\\.) of (rows|records)"
    "|records|rows|observations|obs|entries|sample size|n[ _]?(rows|obs)"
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
# Captions only among other captions, as in pandas' describe().
_MINOR_CAPTION = re.compile(r"[\d.,]+ ?%|unique|top|freq|n|sd|mode|range|q[13]", re.I)
_COUNT_CAPTION = re.compile(rf"(n|#|no|nr){_ENDING}", re.I)
# As in "400 rows", "(400 rows affected)" and "[400 rows x 3 columns]".
_ROW_COUNT = re.compile(
    r"[(\[]?(n ?= ?\d+|\d[\d.,]* (rows?|row\(s\)|records?|lines|entries|observations|results"
    r"|zeilen|datensätze|lignes|filas)\b.*)[)\]]?",
    re.I,
)
_NOTE = re.compile(
    r"(data )?(sources?|(foot)?notes?|quelle|fuente|fonte|bron)\s*(:|$)|©|copyright\b|\*+ ?\w|# "
    r"|(generated|exported|printed|created|downloaded|(last )?updated)( on| at| by| \d|:|$)"
    r"|\W*end of (report|file|data|table)",
    re.I,
)
# With fewer rows above it, a row too easily holds their number, or a new word, by chance.
_LEAST_ABOVE = 10
_FIRST_NAMES = {"Max": max, "Min": min}
_LAST_ROWS = 40


def refuse_repeated_header(
    columns: list[pa.ChunkedArray], lines: np.ndarray, header: Header, file_name: str
) -> None:
    """As where files were joined. A row of data may equal the header, but then such are common."""
    if len(columns) < 2 or all(name.isdecimal() or not name for name in header.names):
        return
    alike, counts = np.ones(len(lines), bool), []
    for column, name in zip(columns[::-1], header.names[::-1], strict=True):
        spellings = [name, f"\N{BYTE ORDER MARK}{name}", f'\N{BYTE ORDER MARK}"{name}"']
        is_name = pc.is_in(column, pa.array(spellings)).to_numpy()
        if not is_name.any():
            return
        alike &= is_name
        counts.append(is_name.sum())
    if alike.sum() == min(counts) <= max(1, len(lines) // 3):
        raise ValueError(
            f"{file_name}, line {lines[alike.argmax()]}, repeats the header; delete it, "
            "or pass the files apart in a folder"
        )


def filled_rows(columns: Iterable[pa.ChunkedArray]) -> np.ndarray:
    """Marks the rows of text in which some field is not empty."""
    filled = [pc.not_equal(column, "").fill_null(False).to_numpy() for column in columns]
    return np.logical_or.reduce(filled)  # type: ignore[no-any-return]


class _Row(NamedTuple):
    line: int
    n_above: int
    fields: list[str]

    @property
    def filled(self) -> list[int]:
        return [position for position, field in enumerate(self.fields) if field]

    @property
    def words(self) -> list[int]:
        return [position for position in self.filled if shape_of(self.fields[position]) != NUMBER]

    @property
    def numbers(self) -> dict[int, float]:
        fields = enumerate(self.fields)
        return {i: number for i, field in fields for number in plain_numbers([field])}


def _counting_columns(row: _Row, previous: _Row) -> set[int]:
    """Those in which the number is one more than before, as a row's id is."""
    before = previous.numbers
    return {i for i, number in row.numbers.items() if before.get(i) == number - 1}


def _caption_position(row: _Row, previous: _Row) -> int | None:
    """Of the field that names a summary, in whichever column."""
    first = row.filled[0]
    if _CAPTION.fullmatch(row.fields[first]):
        return first
    # "Total sales" in a row with gaps; but not the film "Total Recall".
    if _LONG_CAPTION.fullmatch(row.fields[first]) and not all(row.fields[first:]):
        return first
    if not row.words:
        return None
    caption = row.fields[position := row.words[0]]
    if _COUNT_CAPTION.fullmatch(caption) and row.n_above >= _LEAST_ABOVE:
        is_below_number = position in previous.numbers
        ids = set() if is_below_number else _counting_columns(row, previous)
        if any(number == row.n_above for i, number in row.numbers.items() if i not in ids):
            return position
    if position in row.filled[:2] and _TOTAL_CAPTION.fullmatch(caption):
        return position
    # After numbers, a word such as Average is more often a category.
    is_apart = len(row.words) == 1 and not _counting_columns(row, previous)
    is_caption = is_apart and row.n_above >= _LEAST_ABOVE and _CAPTION.fullmatch(caption)
    return position if is_caption else None


def _is_note(row: _Row, rows_above: list[_Row]) -> bool:
    """Text such as "Source: ONS", as opposed to a row in which most values are missing."""
    text = row.fields[position := row.filled[0]]
    column = [other.fields[position] for other in rows_above if other.fields[position]]
    is_alone = len(row.filled) == 1
    is_sparse = len(row.filled) == 2 and (len(row.fields) > 2 or text.endswith(":"))
    for matches in (_NOTE.match, _ROW_COUNT.fullmatch) if is_alone or is_sparse else ():
        if matches(text) and 4 * sum(map(bool, map(matches, column))) <= len(column):
            return True
    if not is_alone or len(row.fields) == 1 or not row.words:
        return False
    # Other notes may be among the rows above, so only fuller rows show what the column is like.
    column = [other.fields[position] for other in rows_above if len(other.filled) > 1]
    words = text.split()
    if len(column) < 3 or len(words) < 2:
        return False
    if all(shape_of(field) == NUMBER for field in column):
        return shape_of(words[0]) != NUMBER or len(words) > 2
    if ": " in text and not any(": " in field for field in column):
        return True
    is_sentence = len(words) > 3 or (len(words) == 3 and words[-1].islower())
    return is_sentence and len(words) > 2 * max(len(field.split()) for field in column)


def _is_row_count(row: _Row, rows_above: list[_Row]) -> bool:
    """Whether all its numbers say how many rows are above it, whatever its caption."""
    numbers = row.numbers
    if row.n_above < _LEAST_ABOVE or len(row.words) > 1 or {*numbers.values()} != {row.n_above}:
        return False
    # An id reaches that number too, and a column may have it as a usual value.
    above = [other.numbers for other in rows_above]
    n_unusual = sum(
        all(abs(other.get(position, 0) - row.n_above) > 1 for other in above)
        for position in numbers
    )
    has_caption = any(
        _COUNT_CAPTION.fullmatch(row.fields[position])
        or all(other.fields[position] != row.fields[position] for other in rows_above)
        for position in row.words
    )
    return n_unusual > 0 and (len(numbers) > 1 or (has_caption and not all(row.fields)))


def _start_of_description(rows: list[_Row]) -> _Row | None:
    """The `count` row of pandas' describe(), known by its numbers: it may have no captions."""
    # Columns of text put the rows unique, top and freq between count and mean.
    for length in range(8, min(12, len(rows))):
        start, counts = rows[-length], rows[-length].numbers
        statistics = [row.numbers for row in rows[-7:]]
        columns = [
            [numbers[position] for numbers in statistics]
            for position in counts
            if all(position in numbers for numbers in statistics)
        ]
        are_described = [
            ranks == sorted(ranks)
            and ranks[0] < mean < ranks[-1]
            and 0 < std < ranks[-1] - ranks[0]
            for mean, std, *ranks in columns
            if std or ranks[0] != ranks[-1]
        ]
        is_count = max(counts.values(), default=0) == start.n_above >= _LEAST_ABOVE
        if is_count and are_described and all(are_described):
            return start
    return None


def _is_person(row: _Row, position: int, rows_above: list[_Row]) -> bool:
    """Max among other names, whose numbers are not the greatest."""
    extreme = _FIRST_NAMES.get(row.fields[position])
    names = {other.fields[position] for other in rows_above}
    if extreme is None or 2 * len(names) <= len(rows_above) or re.search(r"\d", "".join(names)):
        return False
    for index, field in enumerate(row.fields):
        for number in plain_numbers([field]):
            above = plain_numbers(other.fields[index] for other in rows_above)
            if extreme([number, *above]) != number:
                return True
    return False


class FooterCheck:
    """Sees one file's blocks, and then refuses last rows of totals, statistics or notes.

    A caption is a category instead if the rows above have it, or a model's `categories`.
    """

    def __init__(self, file_name: str, categories: Categories) -> None:
        self._file_name, self._categories = file_name, categories
        self._last_rows: list[_Row] = []
        self._n_rows = 0

    def add(self, columns: list[pa.ChunkedArray], lines: np.ndarray) -> None:
        filled = np.flatnonzero(filled_rows(columns))
        rows = filled[-_LAST_ROWS:]
        self._n_rows += len(filled)
        fields = zip(*(column.take(rows).to_pylist() for column in columns), strict=True)
        n_above = range(self._n_rows - len(rows), self._n_rows)
        added = map(_Row, lines[rows].tolist(), n_above, map(list, fields))
        self._last_rows = [*self._last_rows, *added][-_LAST_ROWS:]

    def _ending(self) -> Iterator[tuple[_Row, list[_Row]]]:
        """Rows that may be a footer, from the last upwards, each with some rows above it."""
        for index in range(len(self._last_rows) - 1, 0, -1):
            row, rows_above = self._last_rows[index], self._last_rows[:index]
            yield row, rows_above
            is_minor = _MINOR_CAPTION.fullmatch(row.fields[(row.words or row.filled)[0]])
            goes_on = len(row.filled) == 1 or is_minor or self._caption(row, rows_above) is not None
            if not goes_on or len(row.fields) == 1:
                return

    @staticmethod
    def _caption(row: _Row, rows_above: list[_Row]) -> int | None:
        position = _caption_position(row, rows_above[-1])
        if position is not None and not _is_person(row, position, rows_above):
            return position
        return row.filled[0] if _is_note(row, rows_above) else None

    def _first_captioned(
        self, header: Header, read_again: Callable[[], Iterable[Fields]]
    ) -> _Row | None:
        captioned = [
            (row, position)
            for row, rows_above in self._ending()
            if (position := self._caption(row, rows_above)) is not None
        ]
        suspects = [
            (row, position)
            for row, position in captioned
            if row.fields[position] not in self._categories.get(header.names[position], ())
            and sum(other.fields[position] == row.fields[position] for other, _ in captioned) == 1
        ]
        for columns, lines in read_again() if suspects else ():
            suspects = [
                (row, i)
                for row, i in suspects
                if not (pc.equal(columns[i], row.fields[i]).to_numpy() & (lines < row.line)).any()
            ]
            if not suspects:
                break
        return suspects[-1][0] if suspects else None

    def finish(self, header: Header, read_again: Callable[[], Iterable[Fields]]) -> None:
        starts = [
            self._first_captioned(header, read_again),
            _start_of_description(self._last_rows),
            *(row for row, rows_above in self._ending() if _is_row_count(row, rows_above)),
        ]
        if start := min(filter(None, starts), default=None):
            caption = start.fields[(start.words or start.filled)[0]]
            last_line = self._last_rows[-1].line
            extent = f" that ends on line {last_line}" if last_line > start.line else ""
            raise ValueError(
                f"{self._file_name}, line {start.line}, has {caption[:60]!r} and looks like a "
                f"footer of totals, statistics or notes{extent}; {ADVICE}"
            )
