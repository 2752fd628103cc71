"""A run of a table's rows, as a table."""

import numpy as np

from gbdt_gpu.backends.tables import AnyTable, Table
from gbdt_gpu.data.table.columns import RowIndex
from gbdt_gpu.data.table.host_tables import HostTable


class _Window:
    def __init__(self, table: HostTable, rows: slice) -> None:
        self._table, self._start = table, rows.start
        self.shape = rows.stop - rows.start, table.shape[1]
        self.dtype, self.blank, self.is_by_column = table.dtype, table.blank, table.is_by_column

    def _in_table(self, rows: RowIndex) -> RowIndex:
        if not isinstance(rows, slice):
            return rows + self._start  # type: ignore[no-any-return]
        start, stop, _ = rows.indices(self.shape[0])
        return slice(self._start + start, self._start + stop)

    def read(self, rows: RowIndex) -> np.ndarray:
        return self._table.read(self._in_table(rows))

    def copy_into(self, out: np.ndarray, rows: RowIndex, columns: slice) -> None:
        self._table.copy_into(out, self._in_table(rows), columns)

    def select(self, rows: np.ndarray) -> Table:
        return self._table.select(rows + self._start)


def window(table: AnyTable, rows: slice) -> AnyTable:
    if rows.stop - rows.start == table.shape[0]:
        return table
    if isinstance(table, HostTable):  # which reads a run faster than a list of rows
        return _Window(table, rows)
    return table.select(np.arange(rows.start, rows.stop))
