"""Columns of numbers that stay as their library stores them, and are read a page at a time."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, Protocol

import numpy as np

from gbdt_gpu.backends.tables import float_type

RowIndex = slice | np.ndarray
# From here on, float64 merges neighbouring integers.
EXACT_LIMIT = 2.0**53


class Column(Protocol):
    """Numbers that can be read for some rows at a time. A one-dimensional NumPy array is one."""

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, rows: RowIndex, /) -> np.ndarray: ...


@dataclass(frozen=True)
class MaskedColumn:
    """`values`, with NaN where `absent`. They keep their type, so long integers stay distinct."""

    values: Column
    absent: Column

    @cached_property
    def dtype(self) -> np.dtype:
        return float_type(self.values.dtype)

    def __getitem__(self, rows: RowIndex) -> np.ndarray:
        return np.where(self.absent[rows], self.dtype.type(np.nan), self.values[rows])


def unmasked(column: Column) -> tuple[Column, np.ndarray | None]:
    """A column's values in their stored type, and which are absent, if it has a mask."""
    return (column.values, column.absent[:]) if isinstance(column, MaskedColumn) else (column, None)


@dataclass(frozen=True)
class _Wrapper:
    """A column that draws its numbers from `values`."""

    values: Column

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype


@dataclass(frozen=True)
class RoundedColumn(_Wrapper):
    """Floats, some of which are rounded integers. `exact` has every value as Arrow text."""

    exact: Any

    def __getitem__(self, rows: RowIndex) -> np.ndarray:
        return self.values[rows]


class ChunkedColumn:
    """Arrays of one type, end to end."""

    def __init__(self, parts: list[np.ndarray]) -> None:
        self._parts, self.dtype = parts, parts[0].dtype
        self._starts = [0, *accumulate(map(len, parts))]

    def __getitem__(self, rows: RowIndex) -> np.ndarray:
        starts, parts = self._starts, self._parts
        if isinstance(rows, slice):
            low, high, _ = rows.indices(starts[-1])
            chunks = range(bisect_right(starts, low) - 1, bisect_right(starts, high - 1))
            pieces = [parts[i][max(0, low - starts[i]) : high - starts[i]] for i in chunks]
            return pieces[0] if len(pieces) == 1 else np.concatenate([parts[0][:0], *pieces])
        order = np.argsort(rows, kind="stable")
        page = np.empty(len(rows), self.dtype)
        rising = rows[order]
        borders = np.searchsorted(rising, starts)
        for i in np.flatnonzero(np.diff(borders)).tolist():
            within = slice(borders[i], borders[i + 1])
            page[order[within]] = parts[i][rising[within] - starts[i]]
        return page


@dataclass(frozen=True)
class SparseColumn(_Wrapper):
    """Has `values` in the rising `stored_rows`, and the last of `values` in all other rows."""

    values: np.ndarray
    stored_rows: np.ndarray
    length: int

    def __getitem__(self, rows: RowIndex) -> np.ndarray:
        stored = self.stored_rows
        if not isinstance(rows, slice):
            indices = np.searchsorted(stored, rows)
            return self.values[np.where(np.append(stored, -1)[indices] == rows, indices, -1)]
        low, high, _ = rows.indices(self.length)
        start, stop = np.searchsorted(stored, np.array([low, high], stored.dtype))
        page = np.full(high - low, self.values[-1])
        page[stored[start:stop] - low] = self.values[start:stop]
        return page


@dataclass(frozen=True)
class IndexedColumn(_Wrapper):
    """Row i has `values[indices[i]]`, which is looked up only when the row is read."""

    indices: np.ndarray

    def __getitem__(self, rows: RowIndex) -> np.ndarray:
        return self.values[self.indices[rows]]


def all_missing(n_rows: int) -> np.ndarray:
    return np.broadcast_to(np.float32(np.nan), n_rows)


def are_large(floats: np.ndarray) -> np.ndarray:
    """Which floats are so large that they may be rounded integers."""
    sizes = np.abs(floats)
    return (sizes >= EXACT_LIMIT) & (sizes < np.inf)  # type: ignore[no-any-return]
