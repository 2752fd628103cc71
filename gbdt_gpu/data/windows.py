"""A run of a table's rows, as a table."""

from dataclasses import dataclass

import numpy as np

from gbdt_gpu.backends.protocol import AnyTable, Table
from gbdt_gpu.data.tables import HostTable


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

    def read(self, rows: slice | np.ndarray) -> np.ndarray:
        if not isinstance(rows, slice):
            return self.table.read(rows + self.rows.start)
        start, stop, _ = rows.indices(self.shape[0])
        return self.table.read(slice(self.rows.start + start, self.rows.start + stop))

    def select(self, rows: np.ndarray) -> Table:
        return self.table.select(rows + self.rows.start)


def window(table: AnyTable, rows: slice) -> AnyTable:
    if rows.stop - rows.start == table.shape[0]:
        return table
    if isinstance(table, HostTable):  # which reads a run faster than a list of rows
        return _Window(table, rows)
    return table.select(np.arange(rows.start, rows.stop))
