"""Keep a file's blocks of rows on disk, and read them back a column at a time."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gbdt_gpu.data.table.inputs import InputTable, as_input
from gbdt_gpu.data.table.on_disk import ColumnWriter, values_at
from gbdt_gpu.data.table.sentinels import without_sentinels
from gbdt_gpu.data.table.temporary_files import BlocksOnDisk

Load = Callable[[], pa.ChunkedArray]


class LazyColumn(NamedTuple):
    """A column that need not be in memory."""

    type: pa.DataType
    load: Load


def concatenated(tables: Iterable[pa.Table]) -> pa.Table:
    return pa.concat_tables(list(tables), promote_options="permissive")


def _serialized(column: pa.ChunkedArray) -> pa.Buffer:
    table, sink = pa.table({"": column}), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def _deserialized(piece: np.ndarray) -> pa.Table:
    return pa.ipc.open_stream(pa.py_buffer(piece)).read_all()


class DiskTable:
    """A table in a temporary file. It gives the same columns as `concatenated` would."""

    def __init__(self, tables: Iterable[pa.Table]) -> None:
        self._stored, self._derived = BlocksOnDisk(), BlocksOnDisk()
        # For each block, its number of rows and its columns' positions. Most share the latter.
        self._blocks: list[tuple[int, dict[str, int]]] = []
        layouts: dict[tuple[str, ...], dict[str, int]] = {}
        for table in tables:
            keys = tuple(table.column_names)
            layouts.setdefault(keys, {key: position for position, key in enumerate(keys)})
            self._blocks.append((len(table), layouts[keys]))
            self._stored.add(map(_serialized, table.columns))
        self.column_names = list(dict.fromkeys(key for keys in layouts for key in keys))
        self._last: dict[str, pa.ChunkedArray] = {}  # it is often asked for again
        self._kept_rows: pa.Array | None = None

    def filter(self, marks: np.ndarray) -> "DiskTable":
        """As Arrow's, but in place, and only once. The other rows stay on disk."""
        self._kept_rows = pa.array(marks)
        self._last.clear()
        return self

    def __getitem__(self, key: str) -> pa.ChunkedArray:
        if key not in self._last:
            self._last.clear()
            places = [(i, keys[key]) for i, (_, keys) in enumerate(self._blocks) if key in keys]
            pieces = map(_deserialized, self._stored.take(places))
            column = concatenated(
                next(pieces) if key in keys else pa.table({"": pa.nulls(n_rows)})
                for n_rows, keys in self._blocks
            ).column(0)
            self._last[key] = column if self._kept_rows is None else column.filter(self._kept_rows)
        return self._last[key]

    def _load(self, number: int) -> pa.ChunkedArray:
        return _deserialized(self._derived.take([(number, 0)])[0]).column(0)

    def put_aside(self, column: pa.ChunkedArray) -> Load:
        """Write a parsed column to disk too, and return the function that reads it back."""
        self._derived.add([_serialized(column)])
        return partial(self._load, len(self._derived) - 1)


def in_memory(columns: Mapping[str, LazyColumn]) -> pa.Table:
    return pa.table({name: column.load() for name, column in columns.items()})


def on_disk(columns: Mapping[str, LazyColumn], n_rows: int, missing: tuple[str, ...]) -> InputTable:
    """Take the `missing` values out now. To do so later would need a mask for each column."""
    writer = ColumnWriter(n_rows)
    for name, column in columns.items():
        writer.add(values_at(without_sentinels(as_input(in_memory({name: column})), missing), 0))
    return writer.result(tuple(columns), is_frame=True)
