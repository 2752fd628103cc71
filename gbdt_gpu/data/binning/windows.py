"""A run of a table's rows, as a table."""

from dataclasses import dataclass

import numpy as np

from gbdt_gpu.backends.protocol import AnyTable, Table
from gbdt_gpu.data.table.host_tables import HostTable


@dataclass(frozen=True)
class _Window:
    table: Table
    rows: slice

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.stop - self.rows.start, self.table.shape[1]

    @property
    def dtype(self) -> np.dtype:
        return self.table.dtype

    @property
    def blank(self) -> float:
        return self.table.blank

    @property
    def is_by_column(self) -> bool:
        return self.table.is_by_column

    def _in_table(self, rows: slice | np.ndarray) -> slice | np.ndarray:
        if not isinstance(rows, slice):
            return rows + self.rows.start  # type: ignore[no-any-return]
        start, stop, _ = rows.indices(self.shape[0])
        return slice(self.rows.start + start, self.rows.start + stop)

    def read(self, rows: slice | np.ndarray) -> np.ndarray:
        return self.table.read(self._in_table(rows))

    def copy_into(self, out: np.ndarray, rows: slice | np.ndarray, columns: slice) -> None:
        self.table.copy_into(out, self._in_table(rows), columns)

    def select(self, rows: np.ndarray) -> Table:
        return self.table.select(rows + self.rows.start)


def window(table: AnyTable, rows: slice) -> AnyTable:
    if rows.stop - rows.start == table.shape[0]:
        return table
    if isinstance(table, HostTable):  # which reads a run faster than a list of rows
        return _Window(table, rows)
    return table.select(np.arange(rows.start, rows.stop))
