"""Some or all rows of a table. Columns of text cells get their types as they are asked for."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdt_gpu.data.table.text import dates
from gbdt_gpu.data.table.text.cells import (
    CellError,
    blanked,
    first,
    folded,
    spelled_missing,
    tidied,
)
from gbdt_gpu.data.table.text.codes import numbers_are_codes
from gbdt_gpu.data.table.text.judging import are_faulty_numbers
from gbdt_gpu.data.table.text.numerals import (
    NO_SEPARATOR,
    are_booleans,
    are_numbers,
    read_booleans,
    read_numbers,
    trained_mark,
)
from gbdt_gpu.data.table.times import DATETIME, NOUNS
from gbdt_gpu.ensemble.trees import STYLES
from gbdt_gpu.io.blocks import Held, Load, ShelvedTable, concatenated
from gbdt_gpu.io.csv.footers import filled_rows
from gbdt_gpu.io.csv.sums import FileRows, SumCheck
from gbdt_gpu.io.source import Block, Source, name_of
from gbdt_gpu.params import suggestion

_NUMERIC = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal
_LONGEST_QUOTE = 60


def _without_empty_rows(block: Block) -> Block:
    rows = block.filled_rows()
    return block if rows.all() else Block(block.part, block.table.filter(rows), block.places[rows])


def _not_in_any_case(words: pa.Array, known: Sequence[str]) -> pa.Array:
    caseless = {category.strip().casefold() for category in known} if len(words) else set()
    others = [word for word in words.to_pylist() if word.casefold() not in caseless]
    return pa.array(others, pa.string())


def _compact(places: np.ndarray) -> np.ndarray | range:
    is_run = len(places) and places[-1] - places[0] == len(places) - 1
    return range(places[0], places[-1] + 1) if is_run else places


class TableFile:
    def __init__(self, source: Source, blocks: Iterable[Block], on_disk: bool = False) -> None:
        self.path, self.source, self._hints = source.name, source, source.hints
        self._origins: list[tuple[str, np.ndarray | range]] = []
        self.is_on_disk, tables = on_disk, map(self._noted, blocks)
        self._table = table = ShelvedTable(tables) if on_disk else concatenated(tables)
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
        """For rows with labels, so rows of empty cells are left out."""
        blocks = source.blocks()
        return cls(source, map(_without_empty_rows, blocks) if source.is_text else blocks, on_disk)

    def hold(self, name: str, read: Load) -> Held:
        """What `read` makes of a column. Only for text is that too slow to be done again."""
        column = read()
        if not isinstance(self._table, ShelvedTable):
            return Held(column.type, lambda: column)
        return Held(column.type, self._table.put_aside(column) if self.is_untyped(name) else read)

    def __len__(self) -> int:
        return sum(len(places) for _, places in self._origins)

    def refuse_sums(self, columns: Iterable[pa.ChunkedArray]) -> None:
        """From some of the file's columns, with their types."""
        if not self.source.is_text:
            return
        origins, start = [], 0
        for path, places in self._origins:
            if len(places):
                origins.append(FileRows(path, slice(start, start + len(places)), places[-1]))
            start += len(places)
        check = SumCheck()
        check.add(columns, origins)
        check.finish()

    def require(self, names: Sequence[str], role: str) -> None:
        for name in names:
            if self._counts[name] > 1:
                raise ValueError(f"{self.path} has more than one column named {name!r}")
            if self._counts[name] == 0:
                raise ValueError(f"{self.path} has no column {name!r} ({role}){self._hint(name)}")

    def _hint(self, name: str) -> str:
        alike = [own for own in self.names if own.casefold() == name.casefold()]
        if hint := suggestion(alike[0] if alike else name, self.names):
            return hint
        shown = f"; its first columns are {[own[:_LONGEST_QUOTE] for own in self.names[:10]]}"
        if not (header := self.source.headers.get(self._origins[0][0])) or not header.line:
            return shown
        return f"{shown}, from line {header.line}; if not, pass --header-line or --separator"

    def fault(self, name: str, rule: str, row: int, found: str) -> ValueError:
        """Such as "a.csv: column 'x' must hold numbers, but line 7 has 'oops'"."""
        for path, places in self._origins:
            if row < len(places):
                place = f"{'line' if self.source.is_text else 'row'} {places[row]}"
                return ValueError(f"{path}: column {name!r} must {rule}, but {place} has {found}")
            row -= len(places)
        raise IndexError(row)

    def _unreadable(self, name: str, noun: str, error: CellError, advice: str) -> ValueError:
        cell = self.stored(name)[error.row].as_py()
        found = repr(cell[:_LONGEST_QUOTE]) + "..." * (len(cell) > _LONGEST_QUOTE)
        if error.doubt:
            found += f", which {error.doubt}; {error.remedy}"
        else:
            found += f"; if that means no value, pass it in --missing; otherwise {advice}"
        return self.fault(name, f"hold {noun}", error.row, found)

    def is_untyped(self, name: str) -> bool:
        return self._keys[name] in self.source.untyped

    def stored(self, name: str) -> pa.ChunkedArray:
        """As the file has it."""
        return self._table[self._keys[name]]

    def decoded(self, name: str) -> pa.ChunkedArray:
        column = self.stored(name)
        is_coded = pa.types.is_dictionary(column.type)
        return column.cast(column.type.value_type) if is_coded else column

    def _given(self, name: str) -> pa.ChunkedArray:
        """The cells, without those that are empty or that the user calls missing."""
        cells = self.stored(name)
        return blanked(cells, pc.is_in(cells, pa.array(["", *self._hints.missing])))

    def _present(self, name: str) -> pa.ChunkedArray:
        cells = self._given(name)
        cells = cells if self.source.is_text else pc.utf8_trim_whitespace(cells)
        return blanked(cells, spelled_missing(cells))

    def missing_spellings(self, name: str) -> set[str]:
        """The cells, such as NA, that would be missing values among numbers."""
        cells = self._given(name)
        return set(pc.unique(cells.filter(spelled_missing(cells))).to_pylist())

    def _note_style(self, name: str, style: str | None) -> None:
        if style in STYLES:
            self.source.styles[name] = style

    def _as_numbers(self, name: str, cells: pa.ChunkedArray | None = None) -> pa.ChunkedArray:
        """Of the column's cells that are present, unless `cells` are given."""
        cells, source = self._present(name) if cells is None else cells, self.source
        separators = {header.separator for header in source.headers.values()} or NO_SEPARATOR
        mark = self._hints.decimal or source.marks.get(name)
        survey, trained = partial(source.survey, name=name), trained_mark(self._hints.styles, name)
        try:
            numbers, mark, shown = read_numbers(cells, mark, separators, survey, trained)
        except CellError as error:
            return read_booleans(cells, error)
        if mark:
            source.marks[name] = mark
        self._note_style(name, shown)
        return numbers

    def column(self, name: str) -> pa.ChunkedArray:
        """Numbers or booleans if every cell is one, and otherwise words."""
        if not self.is_untyped(name):
            return self.decoded(name)
        try:
            return self._as_numbers(name)
        except CellError:
            return self.words(name)

    def words(self, name: str) -> pa.ChunkedArray:
        """Cells as text, whatever they look like. Here "None" and "NA" are words too."""
        return tidied(self._given(name)) if self.is_untyped(name) else self.decoded(name)

    def categories(self, name: str) -> pa.ChunkedArray:
        """A column declared categorical: numbers, unless cells such as 7 and 007 would merge."""
        column = self.column(name)
        if not self.is_untyped(name):
            return column
        merges = pc.count_distinct(column) != pc.count_distinct(self._present(name))
        return self.words(name) if merges else column

    def codes(self, name: str) -> pa.ChunkedArray:
        """For levels that are numbers, among which a word is an unseen level."""
        if not self.is_untyped(name):
            return self.decoded(name)
        with suppress(CellError):
            return self._as_numbers(name)
        cells = self._present(name)
        are_words = pc.invert(pc.or_(are_numbers(cells), are_booleans(cells)))
        try:
            found = self._as_numbers(name, blanked(cells, are_words))
            # Words and nothing else are another column.
            return found if found.null_count < len(found) else self._as_numbers(name)
        except CellError as error:
            raise self._unreadable(name, "numbers", error, "correct it") from None

    def words_among(self, name: str, known: Sequence[str], keeps_unseen: bool) -> pa.ChunkedArray:
        """Cells are trimmed and tidied, which the `known` categories may not have been.

        A known word in another case stays as it is, for the model to match as it would a frame's.
        So does any other word if `keeps_unseen`, unless it spells a missing value, as NULL does.
        """
        words = self.words(name)
        if not self.is_untyped(name):
            return words
        levels = pa.array(known, pa.string())
        # Of equal entries the first is found, so a level's own spelling wins.
        spellings = pa.concat_arrays([levels, tidied(pc.utf8_trim_whitespace(levels))])
        places = pc.index_in(words, spellings)
        unseen = _not_in_any_case(pc.unique(words.filter(places.is_null())).drop_null(), known)
        self._warn_of_lookalike(name, unseen, levels)
        missing = unseen.filter(spelled_missing(unseen)) if keeps_unseen else unseen
        words = blanked(words, pc.is_in(words, missing))
        return pc.coalesce(pa.concat_arrays([levels, levels]).take(places), words)

    def _warn_of_lookalike(self, name: str, unseen: pa.Array, levels: pa.Array) -> None:
        if not len(unseen):
            return
        alike = levels.take(pc.index_in(folded(unseen), folded(levels)))
        if (at := first(alike.is_valid())) is not None:
            word, level = (own[at].as_py()[:_LONGEST_QUOTE] for own in (unseen, alike))
            self.source.warn_once(
                name,
                f"{self.path}: column {name!r} has {word!r} where training had {level!r}; "
                "it is another category unless it is spelled alike",
            )

    def _mistyped(self, name: str, noun: str, advice: str) -> ValueError:
        found = "text" if pa.types.is_string(kind := self.stored(name).type) else kind
        return ValueError(
            f"{self.path}: column {name!r} must hold {noun}, but it holds {found}; {advice}"
        )

    def numbers(self, name: str, advice: str) -> pa.ChunkedArray:
        if self.is_untyped(name):
            try:
                return self._as_numbers(name)
            except CellError as error:
                raise self._unreadable(name, "numbers", error, advice) from None
        column = self.decoded(name)
        if column.null_count == len(column) or any(is_kind(column.type) for is_kind in _NUMERIC):
            return column
        raise self._mistyped(name, "numbers", advice)

    def times(self, name: str, kind: str | None, advice: str) -> pa.ChunkedArray:
        """Of one of the kinds in `data.times`; or if None, dates with or without a zone."""
        noun, source = NOUNS[kind or DATETIME], self.source
        if not self.is_untyped(name):
            column = self.decoded(name)
            if column.null_count == len(column) or pa.types.is_temporal(column.type):
                return column
            raise self._mistyped(name, noun, advice)
        cells, order = self._present(name), self._hints.date_order or source.orders.get(name)
        survey, trained = partial(source.survey, name=name), self._hints.styles.get(name)
        try:
            if form := self._hints.date_formats.get(name):
                self._note_style(name, dates.order_in(form))
                return dates.read_formatted(cells, kind, form)
            values, order = dates.read_times(cells, kind, order, survey, trained)
        except CellError as error:
            advice = f"pass --date-order or --date-format, or {advice}"
            raise self._unreadable(name, noun, error, advice) from None
        if order:
            source.orders[name] = order
        self._note_style(name, order)
        return values

    def inferred(self, name: str, advice: str) -> pa.ChunkedArray:
        """Numbers, times or words. A stray word must not turn one of the first into the last."""
        if not self.is_untyped(name):
            return self.stored(name)
        if name in self._hints.date_formats:
            return self.times(name, None, advice)
        cells = self._present(name)
        try:
            numbers = self._as_numbers(name, cells)
            if not numbers_are_codes(cells):
                return numbers
            self.source.styles.pop(name, None)
        except CellError as error:
            if kind := dates.guess_kind(cells):
                return self.times(name, None if kind == DATETIME else kind, advice)
            counted = pc.value_counts(cells.drop_null())
            distinct = pa.chunked_array([counted.field("values")])
            if are_faulty_numbers(distinct, counted.field("counts").to_numpy()):
                raise self._unreadable(name, "numbers", error, advice) from None
        return self.words(name)
