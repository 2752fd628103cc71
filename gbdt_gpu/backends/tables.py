"""Tables of raw feature values, as a backend reads them."""

from typing import Protocol

import numpy as np

from gbdt_gpu.backends.sparse import SparseTable


class Table(Protocol):
    """Rows of raw feature values, read a page at a time."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def dtype(self) -> np.dtype:
        """float32 if that holds every value exactly, else float64."""

    @property
    def blank(self) -> float:
        """What the table's zeros are read as: 0, or NaN."""

    def read(self, rows: slice | np.ndarray) -> np.ndarray:
        """Some rows, as a read-only, C-contiguous host array of `dtype`."""

    @property
    def is_by_column(self) -> bool:
        """Whether a column's values lie together, as in a frame."""

    def copy_into(self, out: np.ndarray, rows: slice | np.ndarray, columns: slice) -> None:
        """As `out[...] = read(rows)[:, columns]`, without an intermediate copy if possible."""

    def select(self, rows: np.ndarray) -> "Table":
        """A table of only these rows, which shares this one's memory."""


AnyTable = Table | SparseTable


def pages(table: AnyTable, page_bytes: int, workers: int = 1) -> list[slice]:
    """Cut a table's rows into even runs of about `page_bytes` at most, as many for each worker."""
    if isinstance(table, SparseTable):
        return table.pages(max(1, page_bytes // (4 + table.dtype.itemsize)), workers)
    n_rows, n_features = table.shape
    rows_at_once = workers * max(1, page_bytes // (n_features * table.dtype.itemsize))
    count = min(n_rows, workers * -(-n_rows // rows_at_once))
    return [slice(n_rows * i // count, n_rows * (i + 1) // count) for i in range(count)]


def float_type(dtype: np.dtype) -> np.dtype:
    """The `Table.dtype` for values stored as `dtype`."""
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)
