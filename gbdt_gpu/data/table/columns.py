"""Columns of numbers that stay as their library stores them, and are read a page at a time."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, Protocol

import numpy as np

from gbdt_gpu.backends.protocol import float_type

Rows = slice | np.ndarray
# From here on, float64 merges neighbouring integers.
EXACT_LIMIT = 2.0**53


class Column(Protocol):
    """A one-dimensional NumPy array is one."""

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, rows: Rows, /) -> np.ndarray: ...


@dataclass(frozen=True)
class Gappy:
    """Missing where `absent`. `values` keeps its type, so integers can still be told apart."""

    values: Column
    absent: Column

    @cached_property
    def dtype(self) -> np.dtype:
        return float_type(self.values.dtype)

    def __getitem__(self, rows: Rows) -> np.ndarray:
        return np.where(self.absent[rows], self.dtype.type(np.nan), self.values[rows])


@dataclass(frozen=True)
class Rounded:
    """Floats, of which some stand for integers that only `exact`, in Arrow text, tells apart."""

    values: Column
    exact: Any

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    def __getitem__(self, rows: Rows) -> np.ndarray:
        return self.values[rows]


class Chunked:
    """Arrays of one type, end to end."""

    def __init__(self, parts: list[np.ndarray]) -> None:
        self._parts, self.dtype = parts, parts[0].dtype
        self._starts = [0, *accumulate(map(len, parts))]

    def __getitem__(self, rows: Rows) -> np.ndarray:
        starts, parts = self._starts, self._parts
        if isinstance(rows, slice):
            low, high, _ = rows.indices(starts[-1])
            own = range(bisect_right(starts, low) - 1, bisect_right(starts, high - 1))
            pieces = [parts[i][max(0, low - starts[i]) : high - starts[i]] for i in own]
            return pieces[0] if len(pieces) == 1 else np.concatenate([parts[0][:0], *pieces])
        order, found = np.argsort(rows, kind="stable"), np.empty(len(rows), self.dtype)
        rising = rows[order]
        borders = np.searchsorted(rising, starts)
        for i in np.flatnonzero(np.diff(borders)).tolist():
            within = slice(borders[i], borders[i + 1])
            found[order[within]] = parts[i][rising[within] - starts[i]]
        return found


@dataclass(frozen=True)
class Scattered:
    """Has `values` in the rising rows `places`, and the last of `values` in all others."""

    places: np.ndarray
    values: np.ndarray
    length: int

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    def __getitem__(self, rows: Rows) -> np.ndarray:
        if not isinstance(rows, slice):
            at = np.searchsorted(self.places, rows)
            return self.values[np.where(np.append(self.places, -1)[at] == rows, at, -1)]
        low, high, _ = rows.indices(self.length)
        own = slice(*np.searchsorted(self.places, np.array([low, high], self.places.dtype)))
        found = np.full(high - low, self.values[-1])
        found[self.places[own] - low] = self.values[own]
        return found


@dataclass(frozen=True)
class Picked:
    """Row i has `values[places[i]]`."""

    values: Column
    places: np.ndarray

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    def __getitem__(self, rows: Rows) -> np.ndarray:
        return self.values[self.places[rows]]


def all_missing(n_rows: int) -> np.ndarray:
    return np.broadcast_to(np.float32(np.nan), n_rows)


def are_large(floats: np.ndarray) -> np.ndarray:
    """Which may be rounded integers."""
    sizes = np.abs(floats)
    return (sizes >= EXACT_LIMIT) & (sizes < np.inf)  # type: ignore[no-any-return]
