"""One table in one or many files, as a series of blocks whose rows know where they came from."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gbdt_gpu.data.table.text.cells import shown_in
from gbdt_gpu.io import columnar
from gbdt_gpu.io.casting import checked_cast, common_schema
from gbdt_gpu.io.csv.footers import FooterCheck, filled_rows, refuse_repeated_header
from gbdt_gpu.io.csv.header import Header
from gbdt_gpu.io.csv.reader import read_cells
from gbdt_gpu.io.hints import Hints
from gbdt_gpu.io.parts import CSV, Part
from gbdt_gpu.io.terminal import warn


class Block(NamedTuple):
    part: Part
    table: pa.Table
    places: np.ndarray  # each row's line in a text file, or its number in another, from 1

    def filled_rows(self) -> np.ndarray:
        """Marks the rows of a text file that have a cell of their own, beside a partition's."""
        in_file = self.table.drop_columns(
            list(self.part.partition.keys() & self.table.column_names)
        )
        return filled_rows(in_file.columns or self.table.columns)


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


class Source:
    def __init__(
        self,
        name: str,
        parts: Sequence[Part],
        hints: Hints,
        categories: Mapping[str, Collection[object]] | None = None,
    ) -> None:
        """`categories` has each feature of the model, if there is one, with its categories."""
        self.name, self.parts, self.hints = name, parts, hints
        self._categories = categories or {}
        self.is_text = parts[0].kind == CSV
        self.headers: dict[str, Header] = {}
        # The columns whose cells are text that has no type yet.
        self.untyped: set[str] = set()
        # In a cluster's piece, the columns that its file has as a categorical type.
        self.categorical: set[str] = set()
        # What one block decides about a column, such as its decimal mark, binds the later ones.
        self.marks: dict[str, str] = {}
        self.orders: dict[str, str] = {}
        # What the columns show of their notation, for a model to keep.
        self.styles: dict[str, str] = {}
        self._warned: set[str] = set()
        self._surveys: dict[tuple[str, ...], dict[str, set[str]]] = {}

    def warn_once(self, subject: str, message: str) -> None:
        """A column or a file gets one warning, not one in each block."""
        if subject not in self._warned:
            self._warned.add(subject)
            warn(message)

    def _common_types(self) -> Mapping[str, pa.DataType]:
        if self.is_text or len(self.parts) == 1:
            return {}
        return common_types((part.name, columnar.read_schema(part)) for part in self.parts)

    def _text_blocks(self, part: Part) -> Iterator[Block]:
        footer = FooterCheck(part.name, self._categories)
        read = partial(read_cells, part, self.hints, feature_names=self._categories.keys())
        for header, (columns, lines), is_last in read():
            refuse_repeated_header(columns, lines, header, part.name)
            footer.add(columns, lines)
            self.headers[part.name] = header
            self.untyped.update(keys := _keys(header.names))
            if is_last:  # before the block is typed, or a footer's words would be stray ones
                footer.finish(header, read_again=lambda: (cells for _, cells, _ in read()))
            yield Block(part, pa.table(columns, keys), lines)

    def _blocks_of(self, part: Part, types: Mapping[str, pa.DataType]) -> Iterator[Block]:
        if self.is_text:
            yield from self._text_blocks(part)
            return
        first = 1
        for table in columnar.read_tables(part):
            yield Block(part, with_types(table, types, part.name), first + np.arange(len(table)))
            first += len(table)

    def _with_partition(self, block: Block) -> Block:
        table = block.table
        for name, cell in block.part.partition.items():
            if name not in table.column_names:
                self.untyped.add(name)
                table = table.append_column(name, pa.repeat(pa.scalar(cell), len(table)))
        return block._replace(table=table)

    def blocks(self) -> Iterator[Block]:
        """At least one. All have the named columns of the first, in its order."""
        types, keys = self._common_types(), None
        for part in self.parts:
            for block in map(self._with_partition, self._blocks_of(part, types)):
                own = block.table.column_names
                keys = own if keys is None else keys
                if odd := sorted(key for key in {*own} ^ {*keys} if name_of(key)):
                    raise ValueError(
                        f"{self.parts[0].name} and {part.name} must have the same columns, "
                        f"but only one has {name_of(odd[0])!r}"
                    )
                order = {key: position for position, key in enumerate(keys)}
                arranged = sorted(own, key=lambda key: order.get(key, len(order)))
                yield block._replace(table=block.table.select(arranged))

    def survey(self, signs: Mapping[str, str], name: str) -> set[str]:
        """Which of some patterns the table shows: in one column, or failing that in the others.

        This reads from the start as far as the first block that shows any, so the answer does not
        depend on which block asks.
        """
        key = tuple(signs.values())
        if key not in self._surveys:
            for block in self.blocks():
                names = self.untyped.intersection(block.table.column_names)
                self._surveys[key] = {own: shown_in(block.table[own], signs) for own in names}
                if any(self._surveys[key].values()):
                    break
        return self._surveys[key].get(name) or set().union(*self._surveys[key].values())
