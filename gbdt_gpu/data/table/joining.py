"""Join one column's batches into what the whole column would have been read as."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.data.table import times
from gbdt_gpu.data.table.categories import Coded
from gbdt_gpu.data.table.columns import Column, Gappy, Rounded, all_missing, are_large
from gbdt_gpu.data.table.values import Values


class Piece(NamedTuple):
    """A column in one batch, as plain arrays."""

    n_rows: int
    time: str | None
    coded: Coded | None = None
    # None too if no row has a value, since such a piece may have come in any type.
    numbers: np.ndarray | None = None
    absent: np.ndarray | None = None
    exact: Any = None  # as in `Rounded`

    @classmethod
    def of(cls, values: Values, n_rows: int) -> "Piece":
        data, time = values
        if isinstance(data, Coded):
            return cls(n_rows, time, data)
        data, absent = (data.values, data.absent[:]) if isinstance(data, Gappy) else (data, None)
        numbers = np.ascontiguousarray(data[:])
        if (np.isnan(numbers) | (False if absent is None else absent)).all():
            return cls(n_rows, time)
        exact = data.exact if isinstance(data, Rounded) else None
        return cls(n_rows, time, None, numbers, absent, exact)

    @property
    def kind(self) -> str | None:
        """What must be the same in all batches that have a value."""
        plain = times.DESCRIPTIONS[self.time] if self.time else "numbers"
        if self.coded is None or not self.coded.categories:
            return None if self.numbers is None else plain
        return "text" if isinstance(self.coded.categories[0], str) else f"categories of {plain}"


def _levels(pieces: Sequence[Piece]) -> Coded:
    coded = [piece.coded for piece in pieces if piece.coded is not None]
    levels = tuple(sorted({level for own in coded for level in own.categories}))
    place = {level: code for code, level in enumerate(levels)}

    def codes(piece: Piece) -> np.ndarray:
        if piece.coded is None:
            return np.full(piece.n_rows, NONE, np.int32)
        new = np.array([place[level] for level in piece.coded.categories], np.int32)
        return piece.coded.look_up(new, NONE)[:]

    is_declared = any(own.is_declared for own in coded)
    return Coded(levels, np.concatenate(list(map(codes, pieces))), is_declared)


def _is_inexact(piece: Piece) -> bool:
    """Whether floats would merge some of its values."""
    if piece.numbers is None or piece.numbers.dtype.kind not in "iu":
        return piece.exact is not None
    return bool(are_large(piece.numbers.astype(np.float64)).any())


def _as_text(piece: Piece) -> Any:
    import pyarrow as pa  # slow to import, and few tables need it

    if piece.exact is not None:
        return piece.exact.cast(pa.large_string())
    if piece.numbers is None:
        return pa.nulls(piece.n_rows, pa.large_string())
    kind = piece.numbers.dtype.kind
    wide = piece.numbers.astype(f"{kind if kind in 'iu' else 'f'}8")
    return pa.array(wide).cast(pa.large_string())


def _numbers(pieces: Sequence[Piece]) -> Column:
    n_rows = sum(piece.n_rows for piece in pieces)
    if not (dtypes := {piece.numbers.dtype for piece in pieces if piece.numbers is not None}):
        return all_missing(n_rows)
    values, absent = np.zeros(n_rows, np.result_type(*dtypes)), np.zeros(n_rows, bool)
    stop = 0
    for piece in pieces:
        rows = slice(stop, stop := stop + piece.n_rows)
        if piece.numbers is not None:
            values[rows] = piece.numbers
        absent[rows] = piece.numbers is None if piece.absent is None else piece.absent
    column: Column = values
    if values.dtype.kind == "f" and any(map(_is_inexact, pieces)):
        import pyarrow as pa

        column = Rounded(values, pa.concat_arrays(list(map(_as_text, pieces))))
    return Gappy(column, absent) if absent.any() else column


def joined(pieces: Sequence[Piece]) -> Values:
    """They are of one `kind`, or have none."""
    deciding = [piece for piece in pieces if piece.kind] or pieces
    time = next((piece.time for piece in deciding if piece.time), None)
    is_coded = any(piece.coded is not None for piece in deciding)
    return Values(_levels(pieces) if is_coded else _numbers(pieces), time)
