"""Gather batches of features on disk, as one table."""

import pickle
from collections.abc import Iterator
from dataclasses import replace

from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.data.external.on_disk import ColumnSpooler, SparseSpooler, values_at
from gbdt_gpu.data.external.temporary_files import Shelf
from gbdt_gpu.data.table.inputs import Input
from gbdt_gpu.data.table.joining import Piece, joined


def _form(given: Input) -> str:
    if isinstance(given.table, SparseTable):
        return "is sparse"
    return "has named columns" if given.names else "is dense, without names for its columns"


class Batches:
    """Each must be like the first. Named columns may come in any order."""

    def __init__(self, first: Input, number: int) -> None:
        """`first` must still be added."""
        self._names, self._width, self._is_frame = first.names, first.table.shape[1], first.is_frame
        self._form, self._first, self._n_rows = _form(first), f"batch {number}", 0
        self._store = SparseSpooler() if isinstance(first.table, SparseTable) else Shelf()
        # By position: what a column holds, and the batch that first showed it.
        self._kinds: dict[int, tuple[str, int]] = {}
        self._faults: dict[int, Exception] = {}
        self._is_all_text = True

    def _arranged(self, given: Input) -> Input:
        if (form := _form(given)) != self._form:
            raise ValueError(f"X {form}, but in {self._first} it {self._form}")
        own = set(given.names or ())
        for name in sorted(own.symmetric_difference(self._names or ())):
            verb = "has" if name in own else "lacks"
            raise ValueError(f"X {verb} column {name!r}, unlike {self._first}")
        if (width := given.table.shape[1]) != self._width:
            raise ValueError(f"X has {width} columns, but in {self._first} it has {self._width}")
        return given.arranged(self._names, width)

    def _pickled(self, given: Input, number: int) -> Iterator[bytes]:
        for position in range(self._width):
            if isinstance(values := values_at(given, position), Exception):
                self._faults.setdefault(position, type(values)(f"batch {number}: {values}"))
                yield b""
                continue
            piece = Piece.of(values, given.table.shape[0])
            if kind := piece.kind:
                known, shown_in = self._kinds.setdefault(position, (kind, number))
                if kind != known:
                    raise TypeError(
                        f"{given.label(position)} holds {kind}, but in batch {shown_in} it holds "
                        f"{known}; give it one type in all batches"
                    )
            yield pickle.dumps(piece, pickle.HIGHEST_PROTOCOL)

    def add(self, given: Input, number: int) -> None:
        given = self._arranged(given)
        if isinstance(self._store, Shelf):
            self._store.add(self._pickled(given, number))
        else:
            self._store.add(given.table)
        self._n_rows += given.table.shape[0]
        self._is_all_text &= given.is_all_text

    def result(self) -> Input:
        if not isinstance(shelf := self._store, Shelf):
            return shelf.result()
        spooler = ColumnSpooler(self._n_rows)
        for position in range(self._width):
            fault = self._faults.get(position)
            spooler.add(fault or joined([pickle.loads(own.data) for own in shelf.column(position)]))
        return replace(spooler.result(self._names, self._is_frame), is_all_text=self._is_all_text)
