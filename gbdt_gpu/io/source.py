"""One table in one or many files, as a series of blocks whose rows know where they came from."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gbdt_gpu.data.table.text.texts import shown_in
from gbdt_gpu.io import columnar, json_lines
from gbdt_gpu.io.casting import checked_cast, common_schema
from gbdt_gpu.io.copies import Copier
from gbdt_gpu.io.csv.footers import Categories, FooterCheck, filled_rows, refuse_repeated_header
from gbdt_gpu.io.csv.header import Header
from gbdt_gpu.io.csv.reader import Fields, read_fields
from gbdt_gpu.io.hints import Hints
from gbdt_gpu.io.parts import CSV, JSON_LINES, WORKBOOK, Part
from gbdt_gpu.io.terminal import warn
from gbdt_gpu.io.workbooks import reader as workbooks


class Block(NamedTuple):
    part: Part
    table: pa.Table
    places: np.ndarray  # each row's line in a text file, or its number in another, from 1

    def filled_rows(self) -> np.ndarray:
        """Mark the rows that have a value in the file itself, beside those of a partition."""
        names = self.table.column_names
        in_file = [self.table[i] for i, name in enumerate(names) if name not in self.part.partition]
        return filled_rows(in_file or self.table.columns)


def name_of(key: str) -> str:
    return key.partition("\0")[0]


def _keys(names: Sequence[str]) -> list[str]:
    """Arrow cannot join tables with a repeated name, so each repeat gets a mark for `name_of`."""
    seen: Counter[str] = Counter()
    keys = []
    for name in names:
        keys.append(f"{name}\0{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return keys


def common_types(schemas: Iterable[tuple[str, pa.Schema]]) -> dict[str, pa.DataType]:
    """Files may hold a column as integers here, as floats there, or as nothing but nulls."""
    common = pa.schema([])
    for name, schema in schemas:
        try:
            keyed = pa.schema(zip(_keys(schema.names), schema.types, strict=True))
            common = common_schema(common, keyed)
        except pa.ArrowException as error:
            raise ValueError(f"{name} is unlike the files before it: {error}") from error
    return dict(zip(common.names, common.types, strict=True))


def with_types(table: pa.Table, types: Mapping[str, pa.DataType], file_name: str) -> pa.Table:
    columns = {}
    for key, column in zip(_keys(table.column_names), table.columns, strict=True):
        try:
            columns[key] = checked_cast(column, types.get(key, column.type))
        except pa.ArrowException as error:
            raise ValueError(
                f"{file_name}: column {name_of(key)!r} holds {column.type}, with a value that "
                f"does not fit the {types[key]} that the other files need ({error}); "
                "give it one type in all files"
            ) from error
    return pa.table(columns)


def require_same_columns(first_file: str, other_file: str, odd: Iterable[str]) -> None:
    """`odd` has the names of the columns that only one of the files has."""
    for name in sorted(odd):
        rule = f"must have the same columns, but only one has {name!r}"
        raise ValueError(f"{first_file} and {other_file} {rule}")


class Source:
    """`categories` has each feature of the model, if there is one, with its categories."""

    def __init__(
        self, name: str, parts: Sequence[Part], hints: Hints, categories: Categories | None = None
    ) -> None:
        self.name, self.parts, self.hints, self._categories = name, parts, hints, categories or {}
        # Whether its values are read as text, and then judged.
        self.is_text = parts[0].kind in (CSV, JSON_LINES, WORKBOOK)
        self.row_noun = "line" if parts[0].kind in (CSV, JSON_LINES) else "row"
        self._copier, self._sheets = Copier(), dict[str, workbooks.Sheet]()
        self.headers: dict[str, Header] = {}
        # The columns of text that may yet be read as numbers or times.
        self.untyped: set[str] = set()
        # What one block decides about a column, such as its decimal mark, binds the later ones.
        self.marks: dict[str, str | None] = {}
        self.orders: dict[str, str | None] = {}
        # What the columns show of their notation, for a model to keep.
        self.styles: dict[str, str] = {}
        self.units: dict[str, str] = {}
        self._warned: set[str] = set()
        self._surveys: dict[tuple[str, ...], dict[str, set[str]]] = {}

    def warn_once(self, subject: str, message: str) -> None:
        """A column or a file gets one warning, not one in each block."""
        if subject not in self._warned:
            self._warned.add(subject)
            warn(message)

    @cached_property
    def _json_keys(self) -> json_lines.Keys:
        return json_lines.find_keys(self.parts, self.hints)

    def refuse_lists(self, name: str) -> None:
        """A key of JSON Lines may hold lists, as long as nothing uses it."""
        if self.parts[0].kind == JSON_LINES and (place := self._json_keys.lists.get(name)):
            advice = "give each item a key of its own, or leave the column out with --ignore"
            raise ValueError(f"{place}, has a list in column {name!r}; {advice}")

    def cell_units(self, name: str) -> Iterator[workbooks.CellUnit]:
        """What the number formats show in a column, in the workbooks that have been read."""
        for file_name, sheet in self._sheets.items():
            yield from sheet.units(self.headers[file_name], name)

    def _read_fields(self, part: Part) -> Iterator[tuple[Header, Fields, bool]]:
        if part.kind == JSON_LINES:
            return json_lines.read_fields(part, self.hints, self._json_keys)
        if part.kind == CSV:
            return read_fields(part, self.hints, self._categories.keys())
        if part.name not in self._sheets:
            self._sheets[part.name] = workbooks.read_sheet(part, self.hints, self._copier)
        return workbooks.read_fields(self._sheets[part.name], self.hints, self._categories.keys())

    def _text_blocks(self, part: Part) -> Iterator[Block]:
        footer = FooterCheck(part.name, self._categories)
        read = partial(self._read_fields, part)
        for header, (columns, lines), is_last in read():
            refuse_repeated_header(columns, lines, header, part.name)
            footer.add(columns, lines)
            self.headers[part.name] = header
            self.untyped.update(keys := _keys(header.names))
            if is_last:  # before the block is typed, or a footer's words would be stray ones
                footer.finish(header, read_again=lambda: (fields for _, fields, _ in read()))
            yield Block(part, pa.table(columns, keys), lines)

    def _typed_blocks(self, part: Part, types: Mapping[str, pa.DataType]) -> Iterator[Block]:
        first = 1
        for table in columnar.read_tables(part):
            yield Block(part, with_types(table, types, part.name), first + np.arange(len(table)))
            first += len(table)

    def _with_partition(self, block: Block) -> pa.Table:
        table = block.table
        for name, text in block.part.partition.items():
            if name not in table.column_names:
                self.untyped.add(name)
                table = table.append_column(name, pa.repeat(pa.scalar(text), len(table)))
        return table

    def blocks(self) -> Iterator[Block]:
        """At least one. All have the named columns of the first, in its order."""
        types, order = {}, dict[str, int]()
        if not self.is_text and len(self.parts) > 1:
            types = common_types((part.name, columnar.read_schema(part)) for part in self.parts)
        for part in self.parts:
            blocks = self._text_blocks(part) if self.is_text else self._typed_blocks(part, types)
            for block in blocks:
                keys = (table := self._with_partition(block)).column_names
                if not order:
                    order |= {key: position for position, key in enumerate(keys)}
                odd = filter(None, map(name_of, order.keys() ^ keys))
                require_same_columns(self.parts[0].name, part.name, odd)
                keys.sort(key=lambda key: order.get(key, len(order)))
                yield block._replace(table=table.select(keys))

    def survey(self, signs: Mapping[str, str], name: str) -> set[str]:
        """Which of some patterns the table shows: in one column, or failing that in the others.

        This reads from the start as far as the first block that shows any, so the answer does not
        depend on which block asks.
        """
        key = tuple(signs.values())
        if key not in self._surveys:
            for block in self.blocks():
                names = self.untyped.intersection(block.table.column_names)
                self._surveys[key] = {n: shown_in(block.table[n], signs) for n in names}
                if any(self._surveys[key].values()):
                    break
        return self._surveys[key].get(name) or set().union(*self._surveys[key].values())
