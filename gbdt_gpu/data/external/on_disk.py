"""Make an `Input` whose values stay on disk: from whole columns, or from runs of sparse rows."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from gbdt_gpu.backends.protocol import AnyTable, float_type
from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.data.external.temporary_files import Shelf, Spool, Spooled
from gbdt_gpu.data.table.categories import Coded
from gbdt_gpu.data.table.columns import Column, Gappy, Rounded, all_missing
from gbdt_gpu.data.table.host_tables import HostTable
from gbdt_gpu.data.table.inputs import Input
from gbdt_gpu.data.table.values import Values

_PIECE_ROWS = 1 << 20


@dataclass(frozen=True)
class _Text:
    """Stands in for the Arrow array in a `Rounded`."""

    pickled: Spooled
    length: int

    def __len__(self) -> int:
        return self.length

    def take(self, rows: Any) -> Any:
        return pickle.loads(self.pickled[:].data).take(rows)


def _spooled(column: Column, n_rows: int, spool: Spool) -> Column:
    # Only integers need their gaps apart: as floats, the long ones would merge.
    if isinstance(column, Gappy) and (
        column.values.dtype.kind != "f" or isinstance(column.values, Rounded)
    ):
        return Gappy(_spooled(column.values, n_rows, spool), _spooled(column.absent, n_rows, spool))
    if isinstance(column, Rounded):
        text = spool.column([np.frombuffer(pickle.dumps(column.exact), np.uint8)], np.dtype("u1"))
        return Rounded(_spooled(column.values, n_rows, spool), _Text(text, n_rows))
    pieces = (column[low : low + _PIECE_ROWS] for low in range(0, n_rows, _PIECE_ROWS))
    return spool.column(pieces, column.dtype)


def values_at(given: Input, position: int) -> Values | Exception:
    """One column of a dense table, or why it could not be read."""
    if position in given.faults:
        return given.faults[position]
    data = given.coded[position] if position in given.coded else given.table.whole_column(position)
    return Values(data, given.times.get(position))


class ColumnSpooler:
    """Takes a table's columns in order, and holds none of them."""

    def __init__(self, n_rows: int) -> None:
        self._spool, self._n_rows = Spool(), n_rows
        self._columns: list[Column] = []
        self._coded: dict[int, Any] = {}
        self._times: dict[int, str] = {}
        self._faults: dict[int, Exception] = {}

    def add(self, values: Values | Exception) -> None:
        position = len(self._columns)
        self._columns.append(all_missing(self._n_rows))
        if isinstance(values, Exception):
            self._faults[position] = values
            return
        data, time = values
        if time:
            self._times[position] = time
        if isinstance(data, Coded):
            codes = self._spool.column([data.codes], data.codes.dtype)
            self._coded[position] = data.categories, codes, data.is_declared
        else:
            self._columns[position] = _spooled(data, self._n_rows, self._spool)

    def result(self, names: tuple[str, ...] | None, is_frame: bool) -> Input:
        columns = tuple(self._columns)
        dtype = np.result_type(*{float_type(column.dtype) for column in columns})
        coded = {
            position: Coded(levels, codes.mapped(), is_declared)
            for position, (levels, codes, is_declared) in self._coded.items()
        }
        table = HostTable(columns, dtype, (self._n_rows, len(columns)))
        return Input(table, names, coded, self._times, self._faults, is_frame)


class SparseSpooler:
    """Takes sparse tables that are to lie one below the other, and holds none of them."""

    def __init__(self) -> None:
        self._shelf, self._dtypes = Shelf(), list[np.dtype]()
        self._n_rows = self._width = self._n_entries = 0

    def add(self, table: AnyTable) -> None:
        assert isinstance(table, SparseTable)
        matrix = table.matrix
        stops = matrix.indptr[1:].astype(np.int64) + self._n_entries
        arrays = matrix.data[: matrix.nnz], matrix.indices[: matrix.nnz].astype(np.int32), stops
        self._shelf.add(np.ascontiguousarray(array).view(np.uint8) for array in arrays)
        self._dtypes.append(matrix.dtype)
        self._n_rows += matrix.shape[0]
        self._n_entries += matrix.nnz
        self._width = max(self._width, matrix.shape[1])

    def _pieces(self, position: int, dtype: Any = None) -> Iterator[np.ndarray]:
        for block, own in enumerate(self._dtypes):
            yield self._shelf.take([(block, position)])[0].view(dtype or own)

    def result(self) -> Input:
        from scipy.sparse import csr_array  # slow to import

        # SciPy copies indices of any other type than the one that it would choose.
        is_small = max(self._n_rows, self._width, self._n_entries) < 2**31
        index, dtype = np.dtype("i4" if is_small else "i8"), np.result_type(*set(self._dtypes))
        spool = Spool()
        columns = [
            spool.column(self._pieces(0), dtype),
            spool.column(self._pieces(1, np.int32), index),
            spool.column(chain([np.zeros(1)], self._pieces(2, np.int64)), index),
        ]
        matrix = csr_array(tuple(each.mapped() for each in columns), (self._n_rows, self._width))
        return Input(SparseTable(matrix, float_type(dtype)))
