"""Gather batches of features on disk, as one table."""

import pickle
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.data.external.on_disk import ColumnWriter, SparseWriter, values_at
from gbdt_gpu.data.external.temporary_files import BlocksOnDisk
from gbdt_gpu.data.table.inputs import Input
from gbdt_gpu.data.table.joining import ColumnPiece, joined


def unpickled(blocks: BlocksOnDisk, position: int) -> list[Any]:
    """What each batch has pickled for one column."""
    return [pickle.loads(piece.data) for piece in blocks.column(position)]


def _form(batch: Input) -> str:
    if isinstance(batch.table, SparseTable):
        return "is sparse"
    return "has named columns" if batch.names else "is dense, without names for its columns"


class Batches:
    """Gathers batches of X on disk. Each is like the first, but named columns may be reordered."""

    def __init__(self, first: Input, number: int) -> None:
        """`first` must still be added."""
        self._names, self._width, self._is_frame = first.names, first.n_columns, first.is_frame
        self._form = _form(first)
        self._first = f"batch {number}"
        self._n_rows = 0
        self._store = SparseWriter() if isinstance(first.table, SparseTable) else BlocksOnDisk()
        # By position: what a column holds, and the batch that first showed it.
        self._kinds: dict[int, tuple[str, int]] = {}
        self._faults: dict[int, Exception] = {}
        self._is_all_text = True

    def _arranged(self, batch: Input) -> Input:
        if (form := _form(batch)) != self._form:
            raise ValueError(f"X {form}, but in {self._first} it {self._form}")
        names = set(batch.names or ())
        for name in sorted(names.symmetric_difference(self._names or ())):
            verb = "has" if name in names else "lacks"
            raise ValueError(f"X {verb} column {name!r}, unlike {self._first}")
        if (width := batch.n_columns) != self._width:
            raise ValueError(f"X has {width} columns, but in {self._first} it has {self._width}")
        return batch.arranged(self._names, width)

    def _pickled(self, batch: Input, number: int) -> Iterator[bytes]:
        for position in range(self._width):
            if isinstance(values := values_at(batch, position), Exception):
                self._faults.setdefault(position, type(values)(f"batch {number}: {values}"))
                yield b""
                continue
            piece = ColumnPiece.of(values, batch.n_rows)
            if kind := piece.kind:
                known, shown_in = self._kinds.setdefault(position, (kind, number))
                if kind != known:
                    raise TypeError(
                        f"{batch.label(position)} holds {kind}, but in batch {shown_in} it holds "
                        f"{known}; give it one type in all batches"
                    )
            yield pickle.dumps(piece, pickle.HIGHEST_PROTOCOL)

    def add(self, batch: Input, number: int) -> None:
        batch = self._arranged(batch)
        if isinstance(self._store, BlocksOnDisk):
            self._store.add(self._pickled(batch, number))
        else:
            self._store.add(batch.table)
        self._n_rows += batch.n_rows
        self._is_all_text &= batch.is_all_text

    def result(self) -> Input:
        if not isinstance(blocks := self._store, BlocksOnDisk):
            return blocks.result()
        builder = ColumnWriter(self._n_rows)
        for position in range(self._width):
            fault = self._faults.get(position)
            builder.add(fault or joined(unpickled(blocks, position)))
        return replace(builder.result(self._names, self._is_frame), is_all_text=self._is_all_text)
