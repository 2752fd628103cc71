"""Categorical columns. Levels are known by value, never by a library's codes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gbdt_gpu.backends.records import NONE

Level = str | int | float


def _used(codes: np.ndarray) -> list[int]:
    return np.flatnonzero(np.bincount(codes[codes != NONE])).tolist()


@dataclass(frozen=True)
class Coded:
    """Row i has `levels[codes[i]]`, or is missing where its code is NONE. Levels are sorted."""

    levels: tuple[Level, ...]
    codes: np.ndarray

    def __len__(self) -> int:
        return len(self.codes)

    def look_up(self, values: np.ndarray, missing: float) -> np.ndarray:
        """Each row's entry in `values`, which has one per level."""
        return np.append(values, missing)[self.codes]

    def select(self, rows: np.ndarray) -> "Coded":
        """Only some rows, and only the levels that they have."""
        codes = self.codes[rows]
        used = _used(codes)
        return Coded(self.levels, codes).recoded([self.levels[code] for code in used])

    def recoded(self, levels: Sequence[Level]) -> "Coded":
        """The same column under other levels. Values not among them become missing."""
        place = {level: code for code, level in enumerate(levels)}
        codes = np.array([place.get(level, NONE) for level in self.levels], np.int32)
        return Coded(tuple(levels), self.look_up(codes, NONE))


def _plain(level: Any, single: bool) -> Level | None:
    """So that 3 and 3.0 are one level, and so are 0.1 in `single` precision and in double."""
    if level is None or level != level or level in (np.inf, -np.inf):
        return None
    if not isinstance(level, int | float):
        return str(level)  # text, or such things as intervals and dates
    if level == int(level):
        return int(level)
    return float(str(np.float32(level))) if single else level


def code_column(values: Any, label: str) -> Coded:
    """From a NumPy array, or a narwhals series."""
    import pyarrow as pa  # slow to import, and numeric tables do not need it
    import pyarrow.compute as pc

    try:
        array = (
            pa.array(values, from_pandas=True)
            if isinstance(values, np.ndarray)
            else values.to_arrow()
        )
    except (pa.ArrowException, OverflowError) as error:
        raise TypeError(f"{label} must be all text or all numbers: {error}") from error
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    if not pa.types.is_dictionary(array.type):
        array = pc.dictionary_encode(array)
    single = pa.types.is_float32(array.dictionary.type)
    found = [_plain(level, single) for level in array.dictionary.to_pylist()]
    indices = array.indices.cast(pa.int32()).fill_null(NONE).to_numpy()
    used = {found[index] for index in _used(indices)}
    levels = sorted(level for level in used if level is not None)  # type: ignore[type-var]
    return Coded(tuple(found), indices).recoded(levels)  # type: ignore[arg-type]
