"""Tables of numbers in host memory, and what is done alike to those of any kind."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from gbdt_gpu.backends.cuda.foreign import DeviceTable
from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.backends.tables import AnyTable, float_type
from gbdt_gpu.data.table import sparse
from gbdt_gpu.data.table.columns import Column, IndexedColumn, RowIndex


@dataclass(frozen=True)
class HostTable:
    """A `Table` of numbers in host memory: a matrix, or a frame's columns."""

    source: np.ndarray | tuple[Column, ...]
    dtype: np.dtype
    shape: tuple[int, int]
    # The rows of `source` that the table has, if not all. Selecting rows copies nothing.
    kept: np.ndarray | None = None
    # What zeros are read as: 0, or NaN.
    blank: float = 0.0

    def _source_rows(self, rows: RowIndex) -> RowIndex:
        return rows if self.kept is None else self.kept[rows]

    def read(self, rows: RowIndex) -> np.ndarray:
        if isinstance(self.source, tuple):
            page = np.ascontiguousarray(self.read_columns(rows, slice(None)).T)
        else:
            page = self.source[self._source_rows(rows)]
            page = self._blanked(np.require(page, self.dtype, ["C", "A"])).view()
        page.flags.writeable = False
        return page

    def read_columns(self, rows: RowIndex, columns: slice) -> np.ndarray:
        """A new array shaped (columns, rows), from a frame's columns."""
        rows = self._source_rows(rows)
        page = np.array([column[rows] for column in self.source[columns]], self.dtype)
        return self._blanked(page)

    @property
    def is_by_column(self) -> bool:
        source = self.source
        return isinstance(source, tuple) or abs(source.strides[0]) < abs(source.strides[1])

    def copy_into(self, out: np.ndarray, rows: RowIndex, columns: slice) -> None:
        rows = self._source_rows(rows)
        if isinstance(self.source, tuple):
            for target, column in zip(out.T, self.source[columns], strict=True):
                target[:] = column[rows]
        else:
            out[...] = self.source[rows, columns]
        if self.blank != 0:
            out[out == 0] = self.blank

    def _blanked(self, page: np.ndarray) -> np.ndarray:
        return page if self.blank == 0 else np.where(page == 0, self.blank, page)

    def whole_column(self, position: int) -> Column:
        """A column of `source`, including the rows that are not kept."""
        return self.source[position] if isinstance(self.source, tuple) else self.source[:, position]

    def select(self, rows: np.ndarray) -> "HostTable":
        kept = rows if self.kept is None else self.kept[rows]
        return replace(self, shape=(len(rows), self.shape[1]), kept=kept)


def from_matrix(matrix: np.ndarray) -> HostTable:
    return HostTable(matrix, float_type(matrix.dtype), (matrix.shape[0], matrix.shape[1]))


def kept_column(table: HostTable | DeviceTable | SparseTable, position: int) -> Column:
    """One column, with only the rows that the table has."""
    column = table.whole_column(position)
    return column if table.kept is None else IndexedColumn(column, table.kept)


def home_gpu(table: AnyTable) -> int | None:
    """The number of the GPU that holds the table, if one does."""
    return table.array.ordinal if isinstance(table, DeviceTable) else None


def on_host(table: DeviceTable) -> HostTable:
    """A copy of the array that the user has on a GPU."""
    whole = from_matrix(table.array.to_host())
    return whole if table.kept is None else whole.select(table.kept)


def for_backend(table: AnyTable, backend: Backend) -> AnyTable:
    """The same table, brought to the host if it is on a GPU that is not the backend's."""
    if not isinstance(table, DeviceTable) or backend.name == f"cuda:{table.array.ordinal}":
        return table
    host = with_columns(on_host(table), table.made)
    return host if table.blank == 0 else with_zeros_missing(host)


def with_zeros_missing(table: AnyTable) -> AnyTable:
    assert isinstance(table, HostTable | DeviceTable | SparseTable)
    return replace(table, blank=np.nan)


def with_columns(table: AnyTable, columns: Mapping[int, Column]) -> AnyTable:
    """The table with some columns replaced, or added just past its end. Each has all its rows."""
    if not columns:
        return table
    width = max(table.shape[1], max(columns) + 1)
    if isinstance(table, SparseTable):
        return sparse.with_columns(table, columns, width)
    if isinstance(table, DeviceTable):
        return replace(table, made={**table.made, **columns})
    assert isinstance(table, HostTable)
    merged = tuple(columns[i] if i in columns else kept_column(table, i) for i in range(width))
    return HostTable(merged, np.dtype(np.float64), (table.shape[0], width))
