"""Categorical columns. Levels are known by value, never by a library's codes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.data.columns import Column, Gappy, Picked
from gbdt_gpu.data.objects import as_text

Level = str | int | float


def _used(codes: np.ndarray) -> list[int]:
    return np.flatnonzero(np.bincount(codes[codes != NONE])).tolist()


@dataclass(frozen=True)
class Coded:
    """Row i has `levels[codes[i]]`, or is missing where its code is NONE. Levels are sorted."""

    levels: tuple[Level, ...]
    codes: np.ndarray
    # Whether the user has said that it is categorical, by its type or by a parameter.
    is_declared: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    def look_up(self, values: np.ndarray, missing: float) -> Column:
        """Each row's entry in `values`, which has one per level."""
        return Picked(np.append(values, np.array(missing, values.dtype)), self.codes)

    def select(self, rows: slice | np.ndarray) -> "Coded":
        """Only some rows, and only the levels that they have."""
        some = replace(self, codes=self.codes[rows])
        return some.recoded([self.levels[code] for code in _used(some.codes)])

    def recoded(self, levels: Sequence[Level]) -> "Coded":
        """The same column under other levels. Values not among them become missing."""
        if tuple(levels) == self.levels:
            return self
        place = {level: code for code, level in enumerate(levels)}
        codes = np.array([place.get(level, NONE) for level in self.levels], np.int32)
        return replace(self, levels=tuple(levels), codes=self.look_up(codes, NONE)[:])


def _plain(level: float, single: bool) -> Level | None:
    """So that 3 and 3.0 are one level, and so are 0.1 in `single` precision and in double."""
    if level != level or level in (np.inf, -np.inf):
        return None
    if level == int(level):
        return int(level)
    return float(str(np.float32(level))) if single else level


def _coded(array: Any, level_of: Callable[[Any], Any]) -> Coded:
    import pyarrow.compute as pc

    encoded = pc.dictionary_encode(array).combine_chunks()
    found = tuple(map(level_of, encoded.dictionary.to_pylist()))
    codes = encoded.indices.fill_null(NONE).to_numpy()
    return Coded(found, codes).recoded(sorted(set(found) - {None}))


def code_text(array: Any) -> Coded:
    """From a chunked Arrow array of text or bytes."""
    return _coded(array, as_text)


def code_numbers(column: Column) -> Coded:
    import pyarrow as pa  # slow to import, and numeric tables do not need it

    values, absent = (column.values, column.absent) if isinstance(column, Gappy) else (column, None)
    kind, size = values.dtype.kind, values.dtype.itemsize
    single = kind == "f" and size <= 4
    dtype = np.dtype(f"f{4 if single else 8}" if kind == "f" else f"{kind}{size}")
    array = pa.array(np.ascontiguousarray(values[:], dtype), mask=absent)
    return _coded(pa.chunked_array([array]), partial(_plain, single=single))
