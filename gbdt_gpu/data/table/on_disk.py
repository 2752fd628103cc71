"""Make an `InputTable` whose values stay on disk, from whole columns or runs of sparse rows."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, cast

import numpy as np

from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.backends.tables import AnyTable, float_type
from gbdt_gpu.data.table.categories import CategoryColumn
from gbdt_gpu.data.table.columns import Column, MaskedColumn, RoundedColumn
from gbdt_gpu.data.table.inputs import InputTable
from gbdt_gpu.data.table.temporary_files import BlocksOnDisk, ColumnFile, ColumnOnDisk
from gbdt_gpu.data.table.values import TypedColumn

_PIECE_ROWS = 1 << 20


@dataclass(frozen=True)
class _Text:
    """Stands in for the Arrow array in a `RoundedColumn`."""

    pickled: ColumnOnDisk
    length: int

    def __len__(self) -> int:
        return self.length

    def take(self, rows: Any) -> Any:
        return pickle.loads(self.pickled[:].data).take(rows)


def _written(column: Column, n_rows: int, file: ColumnFile) -> Column:
    # Only integers need their gaps apart: as floats, the long ones would merge.
    if isinstance(column, MaskedColumn) and (
        column.values.dtype.kind != "f" or isinstance(column.values, RoundedColumn)
    ):
        return MaskedColumn(
            _written(column.values, n_rows, file), _written(column.absent, n_rows, file)
        )
    if isinstance(column, RoundedColumn):
        text = file.column([np.frombuffer(pickle.dumps(column.exact), np.uint8)], np.dtype("u1"))
        return RoundedColumn(_written(column.values, n_rows, file), _Text(text, n_rows))
    pieces = (column[low : low + _PIECE_ROWS] for low in range(0, n_rows, _PIECE_ROWS))
    return file.column(pieces, column.dtype)


def values_at(inputs: InputTable, position: int) -> TypedColumn | Exception:
    """One column of a dense table, or why it could not be read."""
    return inputs.faults.get(position) or inputs.column(position)


class ColumnWriter:
    """Builds a dense table from its columns, in order, each of which goes to disk at once."""

    def __init__(self, n_rows: int) -> None:
        self._file, self._n_rows = ColumnFile(), n_rows
        self._columns: list[TypedColumn | Exception] = []

    def _on_disk(self, data: Column | CategoryColumn) -> Column | CategoryColumn:
        if not isinstance(data, CategoryColumn):
            return _written(data, self._n_rows, self._file)
        codes: Any = self._file.column([data.codes], data.codes.dtype)  # an array again in `result`
        return replace(data, codes=codes)

    def add(self, column: TypedColumn | Exception) -> None:
        if isinstance(column, TypedColumn):
            column = column._replace(data=self._on_disk(column.data))
        self._columns.append(column)

    def result(self, names: tuple[str, ...] | None, is_frame: bool) -> InputTable:
        inputs = InputTable.of_columns(self._columns, self._n_rows, names)
        coded = {
            position: replace(column, codes=cast(ColumnOnDisk, column.codes).mapped())
            for position, column in inputs.coded.items()
        }
        return replace(inputs, coded=coded, is_frame=is_frame)


class SparseWriter:
    """Builds a sparse table from runs of its rows, each of which goes to disk at once."""

    def __init__(self) -> None:
        self._blocks, self._dtypes = BlocksOnDisk(), list[np.dtype]()
        self._n_rows = self._width = self._n_stored = 0

    def add(self, table: AnyTable) -> None:
        assert isinstance(table, SparseTable)
        matrix = table.matrix
        stops = matrix.indptr[1:].astype(np.int64) + self._n_stored
        arrays = matrix.data[: matrix.nnz], matrix.indices[: matrix.nnz].astype(np.int32), stops
        self._blocks.add(np.ascontiguousarray(array).view(np.uint8) for array in arrays)
        self._dtypes.append(matrix.dtype)
        self._n_rows += matrix.shape[0]
        self._n_stored += matrix.nnz
        self._width = max(self._width, matrix.shape[1])

    def _pieces(self, position: int, dtype: Any = None) -> Iterator[np.ndarray]:
        for block, stored_type in enumerate(self._dtypes):
            yield self._blocks.take([(block, position)])[0].view(dtype or stored_type)

    def result(self) -> InputTable:
        from scipy.sparse import csr_array  # slow to import

        # SciPy copies indices of any other type than the one that it would choose.
        is_small = max(self._n_rows, self._width, self._n_stored) < 2**31
        index, dtype = np.dtype("i4" if is_small else "i8"), np.result_type(*set(self._dtypes))
        file = ColumnFile()
        columns = [
            file.column(self._pieces(0), dtype),
            file.column(self._pieces(1, np.int32), index),
            file.column(chain([np.zeros(1)], self._pieces(2, np.int64)), index),
        ]
        matrix = csr_array(
            tuple(column.mapped() for column in columns), (self._n_rows, self._width)
        )
        return InputTable(SparseTable(matrix, float_type(dtype)))
