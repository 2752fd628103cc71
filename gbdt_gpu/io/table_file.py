"""Some or all rows of a table. A column of text is parsed when it is asked for."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdt_gpu.data.table.categories import with_same_number
from gbdt_gpu.data.table.text import codes, dates, judging, numerals
from gbdt_gpu.data.table.text.texts import TextError, blanked, spelled_missing, tally, tidied
from gbdt_gpu.data.table.times import DATETIME, NOUNS
from gbdt_gpu.ensemble.trees import STYLES
from gbdt_gpu.io.blocks import DiskTable, LazyColumn, Load, concatenated
from gbdt_gpu.io.csv.footers import filled_rows
from gbdt_gpu.io.csv.sums import SumCheck
from gbdt_gpu.io.notes import near_misses
from gbdt_gpu.io.parts import JSON_LINES, WORKBOOK
from gbdt_gpu.io.source import Block, Source, name_of
from gbdt_gpu.params import suggestion

_NUMERIC = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal
_LONGEST_QUOTE = 60


def _without_empty_rows(block: Block) -> Block:
    rows = block.filled_rows()
    return block if rows.all() else Block(block.part, block.table.filter(rows), block.places[rows])


def _compact(places: np.ndarray) -> np.ndarray | range:
    """Consecutive numbers take no memory as a range."""
    is_run = len(places) and places[-1] - places[0] == len(places) - 1
    return range(places[0], places[-1] + 1) if is_run else places


class TableFile:
    """Columns by name. An *untyped* one is text that may yet be read as numbers or times."""

    def __init__(self, source: Source, blocks: Iterable[Block], on_disk: bool = False) -> None:
        self.path, self.source, self._hints = source.name, source, source.hints
        self._origins: list[tuple[str, np.ndarray | range]] = []
        tables = map(self._noted, blocks)
        self._table = table = DiskTable(tables) if on_disk else concatenated(tables)
        # Spreadsheets leave empty columns without a name.
        unnamed = [k for k in table.column_names if not name_of(k) and k in source.untyped]
        empty = {key for key in unnamed if not filled_rows([table[key]]).any()}
        keys = [key for key in table.column_names if key not in empty]
        self.names = list(map(name_of, keys))
        self._keys = dict(zip(self.names, keys, strict=True))
        self._counts = Counter(self.names)
        self.require(list(self._hints.date_formats), "--date-format")

    def _noted(self, block: Block) -> pa.Table:
        self._origins.append((block.part.name, _compact(block.places)))
        return block.table

    @classmethod
    def whole(cls, source: Source, on_disk: bool = False) -> "TableFile":
        """All rows, but for a text file's rows of empty fields."""
        blocks = source.blocks()
        return cls(source, map(_without_empty_rows, blocks) if source.is_text else blocks, on_disk)

    def keep_rows(self, marks: np.ndarray) -> None:
        """Leave the other rows out, before any column is read for good."""
        self._table, start = self._table.filter(marks), 0
        for index, (path, places) in enumerate(self._origins):
            kept = marks[start : (start := start + len(places))]
            self._origins[index] = path, _compact(np.asarray(places)[kept])

    def lazy_column(self, name: str, read: Load) -> LazyColumn:
        """What `read` makes of a column. Only parsing text is too slow to be done again."""
        column = read()
        if not isinstance(self._table, DiskTable):
            return LazyColumn(column.type, lambda: column)
        load = self._table.put_aside(column) if self.is_untyped(name) else read
        return LazyColumn(column.type, load)

    def __len__(self) -> int:
        return sum(len(places) for _, places in self._origins)

    def refuse_sums(self, columns: Iterable[pa.ChunkedArray]) -> None:
        """Refuse a text file whose last row holds the totals of these parsed columns."""
        if self.source.is_text:
            check = SumCheck()
            check.add(columns, self._origins)
            check.finish()

    def require(self, names: Sequence[str], role: str) -> None:
        for name in names:
            if self._counts[name] > 1:
                raise ValueError(f"{self.path} has more than one column named {name!r}")
            if self._counts[name] == 0:
                raise ValueError(f"{self.path} has no column {name!r} ({role}){self._hint(name)}")
            self.source.refuse_lists(name)

    def _hint(self, name: str) -> str:
        alike = [other for other in self.names if other.casefold() == name.casefold()]
        if hint := suggestion(alike[0] if alike else name, self.names):
            return hint
        shown = f"; its first columns are {[other[:_LONGEST_QUOTE] for other in self.names[:10]]}"
        if not (header := self.source.headers.get(self._origins[0][0])) or not header.line:
            return shown
        other_flag = "--sheet" if self.source.parts[0].kind == WORKBOOK else "--separator"
        place = f"{self.source.row_noun} {header.line}"
        return f"{shown}, from {place}; if not, pass --header-line or {other_flag}"

    def fault(self, name: str, rule: str, row: int, value: str) -> ValueError:
        """Such as "a.csv: column 'x' must hold numbers, but line 7 has 'oops'"."""
        for path, places in self._origins:
            if row < len(places):
                place = f"{self.source.row_noun} {places[row]}"
                return ValueError(f"{path}: column {name!r} must {rule}, but {place} has {value}")
            row -= len(places)
        raise IndexError(row)

    @contextmanager
    def _naming_the_line(self, name: str, noun: str, advice: str) -> Iterator[None]:
        """Replace a `TextError` by an error for the user."""
        try:
            yield
        except TextError as error:
            text = self.stored(name)[error.row].as_py()
            value = repr(text[:_LONGEST_QUOTE]) + "..." * (len(text) > _LONGEST_QUOTE)
            if error.doubt:
                value += f", which {error.doubt}; {error.remedy}"
            else:
                value += f"; if that means no value, pass it in --missing; otherwise {advice}"
            raise self.fault(name, f"hold {noun}", error.row, value) from None

    def is_untyped(self, name: str) -> bool:
        return self._keys[name] in self.source.untyped

    def is_stored_text(self, name: str) -> bool:
        """Whether it is a text column of Parquet or Arrow, which is not parsed unless marked."""
        return not self.is_untyped(name) and pa.types.is_string(self.stored(name).type)

    def stored(self, name: str) -> pa.ChunkedArray:
        """As the file has it."""
        return self._table[self._keys[name]]

    def decoded(self, name: str) -> pa.ChunkedArray:
        """As the file has it, but with a dictionary's values in place of their indices."""
        column = self.stored(name)
        is_dictionary = pa.types.is_dictionary(column.type)
        return column.cast(column.type.value_type) if is_dictionary else column

    def _filled(self, name: str) -> pa.ChunkedArray:
        """The texts, with null for those that are empty or that the user calls missing."""
        texts = self.stored(name)
        return blanked(texts, pc.is_in(texts, pa.array(["", *self._hints.missing])))

    def _present(self, name: str) -> pa.ChunkedArray:
        """As `_filled`, with null also for the usual spellings of a missing value, such as NA."""
        texts = self._filled(name)
        texts = texts if self.source.is_text else pc.utf8_trim_whitespace(texts)
        return blanked(texts, spelled_missing(texts))

    def missing_spellings(self, name: str) -> set[str]:
        """The column's words, such as NA, that would be missing values among numbers."""
        texts = self._filled(name)
        return set(pc.unique(texts.filter(spelled_missing(texts))).to_pylist())

    def _note_style(self, name: str, style: str | None) -> None:
        if style in STYLES:
            self.source.styles[name] = style

    def _parse_numbers(self, name: str, texts: pa.ChunkedArray) -> pa.ChunkedArray:
        source, mark = self.source, self._hints.decimal or self.source.marks.get(name)
        separators = {h.separator for h in source.headers.values()} or numerals.NO_SEPARATOR
        trained = numerals.trained_mark(self._hints.styles, name)
        survey = partial(source.survey, name=name)
        try:
            numbers = numerals.read_numbers(texts, mark, separators, survey, trained)
        except TextError as error:
            return numerals.read_booleans(texts, error)
        source.marks[name] = numbers.decided
        self._note_style(name, numbers.shown)
        return numbers.values

    def column(self, name: str) -> pa.ChunkedArray:
        """Numbers or booleans if every value is one, and otherwise words."""
        if self.is_untyped(name):
            with suppress(TextError):
                return self._parse_numbers(name, self._present(name))
        return self.words(name)

    def words(self, name: str) -> pa.ChunkedArray:
        """Text as text, whatever it looks like. Here "None" and "NA" are words too."""
        return tidied(self._filled(name)) if self.is_untyped(name) else self.decoded(name)

    def categories(self, name: str) -> pa.ChunkedArray:
        """A column declared categorical: numbers, unless values such as 7 and 007 would merge."""
        column = self.column(name)
        if not self.is_untyped(name):
            return column
        merges = pc.count_distinct(column) != pc.count_distinct(self._present(name))
        return self.words(name) if merges else column

    def codes(self, name: str) -> pa.ChunkedArray:
        """For categories that are numbers, among which a word is an unseen category."""
        if not self.is_untyped(name):
            return self.decoded(name)
        texts = self._present(name)
        with suppress(TextError):
            return self._parse_numbers(name, texts)
        are_words = pc.invert(pc.or_(numerals.are_numbers(texts), numerals.are_booleans(texts)))
        with self._naming_the_line(name, "numbers", "correct it"):
            numbers = self._parse_numbers(name, blanked(texts, are_words))
        # Words and nothing else are another column, which is an error.
        return numbers if numbers.null_count < len(numbers) else self.numbers(name)

    def words_among(self, name: str, known: Sequence[str], keeps_unseen: bool) -> pa.ChunkedArray:
        """Match a file's words, which are trimmed and tidied, to `known` ones that may not be.

        A known word in another case stays as it is, for the model to match as it would a frame's.
        So does any other word if `keeps_unseen`, unless it spells a missing value, as NULL does.
        Workbooks and JSON store numbers without their spelling, so there 2134 is 02134.
        """
        words = self.words(name)
        if not self.is_untyped(name):
            return words
        categories = pa.array(known, pa.string())
        # Of equal spellings the first is found, so a category's exact one wins.
        spellings = pa.concat_arrays([categories, tidied(pc.utf8_trim_whitespace(categories))])
        places = pc.index_in(words, spellings)
        if unmatched := pc.unique(words.filter(places.is_null())).drop_null().to_pylist():
            caseless = {category.strip().casefold() for category in known}
            unseen = pa.array([w for w in unmatched if w.casefold() not in caseless], pa.string())
            same_numbers = with_same_number(unmatched, known)
            if same_numbers and self.source.parts[0].kind in (WORKBOOK, JSON_LINES):
                matches = pa.array(same_numbers.values(), pa.string())
                words = pc.coalesce(
                    matches.take(pc.index_in(words, pa.array(same_numbers.keys()))), words
                )
                same_numbers = {}
            for warning in near_misses(unseen, categories, same_numbers):
                self.source.warn_once(name, f"{self.path}: column {name!r} {warning}")
            missing = unseen.filter(spelled_missing(unseen)) if keeps_unseen else unseen
            words = blanked(words, pc.is_in(words, missing))
        return pc.coalesce(pa.concat_arrays([categories, categories]).take(places), words)

    def _typed(
        self, name: str, noun: str, advice: str, tests: Sequence[Callable]
    ) -> pa.ChunkedArray:
        """A column that has its type already, which must pass one of the `tests`."""
        column = self.decoded(name)
        if column.null_count == len(column) or any(test(column.type) for test in tests):
            return column
        kind = "text" if self.is_stored_text(name) else self.stored(name).type
        fault = f"must hold {noun}, but it holds {kind}; {advice}"
        raise ValueError(f"{self.path}: column {name!r} {fault}")

    def numbers(self, name: str, advice: str = "correct it") -> pa.ChunkedArray:
        if not self.is_untyped(name):
            return self._typed(name, "numbers", advice, _NUMERIC)
        with self._naming_the_line(name, "numbers", advice):
            return self._parse_numbers(name, self._present(name))

    def times(self, name: str, kind: str | None, advice: str) -> pa.ChunkedArray:
        """Of one of the kinds in `data.table.times`; or if None, dates with or without a zone."""
        noun, source = NOUNS[kind or DATETIME], self.source
        if not self.is_untyped(name):
            return self._typed(name, noun, advice, [pa.types.is_temporal])
        texts, order = self._present(name), self._hints.date_order or source.orders.get(name)
        survey, trained = partial(source.survey, name=name), self._hints.styles.get(name)
        with self._naming_the_line(name, noun, f"pass --date-order or --date-format, or {advice}"):
            if form := self._hints.date_formats.get(name):
                self._note_style(name, dates.order_in(form))
                return dates.read_formatted(texts, kind, form)
            values, source.orders[name] = dates.read_times(texts, kind, order, survey, trained)
        self._note_style(name, source.orders[name])
        return values

    def inferred(self, name: str) -> pa.ChunkedArray:
        """Numbers, times or words. A stray word must not make words of numbers or times."""
        if not self.is_untyped(name):
            return self.stored(name)
        advice = "correct it, or name the column in --ignore or --categorical-features"
        if name in self._hints.date_formats:
            return self.times(name, None, advice)
        texts = self._present(name)
        try:
            numbers = self._parse_numbers(name, texts)
            if not codes.numbers_are_codes(texts):
                return numbers
            self.source.styles.pop(name, None)
        except TextError:
            if kind := dates.guess_kind(texts):
                return self.times(name, None if kind == DATETIME else kind, advice)
            distinct, row_counts = tally(texts)
            if judging.are_faulty_numbers(distinct, row_counts):
                return self.numbers(name, advice)  # which fails, and names the line
        return self.words(name)
