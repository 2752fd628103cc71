"""Tables that hold only their stored entries, raw and binned."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gbdt_gpu.backends.collective import ALONE, Collective

_BLOCK_ENTRIES = 1 << 20


class SparsePage(NamedTuple):
    """Row i has the entries `starts[i]` to `starts[i + 1]`, by rising feature. None is blank."""

    starts: np.ndarray  # int64
    features: np.ndarray  # int32
    values: np.ndarray


class SparseBins(NamedTuple):
    """Row i has `bins[starts[i]:starts[i + 1]]`, rising, counted from the first sparse bin."""

    starts: np.ndarray  # int64
    bins: np.ndarray  # uint32


def is_filled(values: np.ndarray, blank: float) -> np.ndarray:
    """Which values are not `blank`, which is 0 or NaN."""
    return values != 0 if blank == 0 else values == values


@dataclass(frozen=True)
class SparseTable:
    """A SciPy CSR matrix, whose rows may be unsorted or repeat a column. It is never changed."""

    matrix: Any
    dtype: np.dtype
    # What absent entries and stored zeros stand for: 0, or NaN.
    blank: float = 0.0
    kept: np.ndarray | None = None
    # The matrix's columns that are the table's features, if not all are. The others are empty.
    used: np.ndarray | None = None
    # Whether stored zeros are numbers, though absent entries are NaN, as in XGBoost.
    keeps_zeros: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        n_rows, width = map(int, self.matrix.shape)
        n_rows = n_rows if self.kept is None else len(self.kept)
        return n_rows, width if self.used is None else len(self.used)

    def select(self, rows: np.ndarray) -> "SparseTable":
        return replace(self, kept=rows if self.kept is None else self.kept[rows])

    def whole_column(self, position: int) -> np.ndarray:
        """One column of the matrix, including the rows that are not `kept`."""
        starts, indices, values = self.matrix.indptr, self.matrix.indices, self.matrix.data
        stored = np.flatnonzero(indices == position)
        column = np.zeros(len(starts) - 1, values.dtype)
        np.add.at(column, np.searchsorted(starts, stored, side="right") - 1, values[stored])
        if self.keeps_zeros:
            is_stored = np.diff(np.searchsorted(stored, starts)) > 0
            return np.where(is_stored, column, self.dtype.type("nan"))
        return column

    def without_unused(self, collective: Collective = ALONE) -> "SparseTable":
        """Only the features that have an entry, if only in a row that is not kept; at least one."""
        used, indices = np.zeros(self.shape[1], bool), self.matrix.indices
        for start in range(0, len(indices), _BLOCK_ENTRIES):
            used[indices[start : start + _BLOCK_ENTRIES]] = True
        used = collective.max(used)
        used[0] |= not used.any()
        return self if used.all() else replace(self, used=np.flatnonzero(used))

    @cached_property
    def _numbers(self) -> np.ndarray:
        """The inverse of `used`."""
        numbers = np.zeros(self.matrix.shape[1], np.int32)
        numbers[self.used] = np.arange(self.shape[1])
        return numbers

    def pages(self, page_entries: int, workers: int = 1) -> list[slice]:
        """Runs of rows with at most about `page_entries` entries, as many for each worker."""
        sizes = np.diff(self.matrix.indptr)
        ends = np.cumsum(1 + (sizes if self.kept is None else sizes[self.kept]), dtype=np.int64)
        if not len(ends):
            return []
        count = workers * -(-int(ends[-1]) // (workers * page_entries))
        stops = np.unique(1 + np.searchsorted(ends, ends[-1] * np.arange(1, count + 1) // count))
        return list(map(slice, [0, *stops[:-1].tolist()], stops.tolist()))

    def sparse_page(self, rows: slice | np.ndarray) -> SparsePage:
        rows = rows if self.kept is None else self.kept[rows]
        whole = isinstance(rows, slice) and rows.indices(self.shape[0]) == (0, self.shape[0], 1)
        page = self.matrix.copy() if whole else self.matrix[rows]
        page.sum_duplicates()
        page.data = page.data.astype(self.dtype, copy=False)
        if self.keeps_zeros:
            kept = np.flatnonzero(~np.isnan(page.data))
            page.indptr = np.searchsorted(kept, page.indptr)
            page.indices, page.data = page.indices[kept], page.data[kept]
        else:
            if self.blank != 0:
                page.data[np.isnan(page.data)] = 0
            page.eliminate_zeros()
        indices = page.indices if self.used is None else self._numbers[page.indices]
        indices = indices.astype(np.int32, copy=False)
        return SparsePage(page.indptr.astype(np.int64), indices, np.ascontiguousarray(page.data))
