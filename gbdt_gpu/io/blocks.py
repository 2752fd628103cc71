"""A file's blocks, joined in memory, or kept on disk and read back a column at a time."""

import ctypes
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gbdt_gpu.data.external.on_disk import ColumnSpooler, values_at
from gbdt_gpu.data.external.temporary_files import Shelf
from gbdt_gpu.data.table.inputs import Input, as_input
from gbdt_gpu.data.table.sentinels import without_sentinels

Load = Callable[[], pa.ChunkedArray]


class Held(NamedTuple):
    """A column that need not be in memory."""

    type: pa.DataType
    load: Load


def concatenated(tables: Iterable[pa.Table]) -> pa.Table:
    return pa.concat_tables(list(tables), promote_options="permissive")


def _alone(column: Any) -> pa.Table:
    return pa.table([column], [""])


def _packed(column: pa.ChunkedArray) -> pa.Buffer:
    table, sink = _alone(column), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def _unpacked(piece: np.ndarray) -> pa.Table:
    return pa.ipc.open_stream(pa.py_buffer(piece)).read_all()


class ShelvedTable:
    """Gives the same columns as `concatenated` would."""

    def __init__(self, tables: Iterable[pa.Table]) -> None:
        self._shelf, self._made = Shelf(), Shelf()
        # For each block, its number of rows and its columns' positions. Most share the latter.
        self._blocks: list[tuple[int, dict[str, int]]] = []
        layouts: dict[tuple[str, ...], dict[str, int]] = {}
        for table in tables:
            keys = tuple(table.column_names)
            layouts.setdefault(keys, {key: position for position, key in enumerate(keys)})
            self._blocks.append((len(table), layouts[keys]))
            self._shelf.add(map(_packed, table.columns))
        self.column_names = list(dict.fromkeys(key for keys in layouts for key in keys))
        self._last: dict[str, pa.ChunkedArray] = {}  # it is often asked for again

    def __getitem__(self, key: str) -> pa.ChunkedArray:
        if key not in self._last:
            self._last.clear()
            places = [(at, own[key]) for at, (_, own) in enumerate(self._blocks) if key in own]
            pieces = map(_unpacked, self._shelf.take(places))
            tables = (
                next(pieces) if key in own else _alone(pa.nulls(n)) for n, own in self._blocks
            )
            self._last[key] = concatenated(tables).column(0)
        return self._last[key]

    def _load(self, number: int) -> pa.ChunkedArray:
        return _unpacked(*self._made.take([(number, 0)])).column(0)

    def put_aside(self, column: pa.ChunkedArray) -> Load:
        self._made.add([_packed(column)])
        return partial(self._load, len(self._made) - 1)


@contextmanager
def giving_memory_back() -> Iterator[None]:
    """Allocators keep what is freed, in case it is needed again. Training has no use for it."""
    yield
    pa.default_memory_pool().release_unused()
    with suppress(AttributeError):  # only glibc has this
        ctypes.CDLL(None).malloc_trim(0)


def in_memory(columns: Mapping[str, Held]) -> pa.Table:
    return pa.table({name: column.load() for name, column in columns.items()})


def on_disk(columns: Mapping[str, Held], n_rows: int, missing: tuple[str, ...]) -> Input:
    """Without the `missing` values: to take them out later would need a mask for each column."""
    spooler = ColumnSpooler(n_rows)
    for name in columns:
        alone = without_sentinels(as_input(in_memory({name: columns[name]})), missing)
        spooler.add(values_at(alone, 0))
        del alone  # before the next is read
    return spooler.result(tuple(columns), is_frame=True)
