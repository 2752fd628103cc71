"""Join one column's batches into what the whole column would have been read as."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.data.table import times
from gbdt_gpu.data.table.categories import CategoryColumn
from gbdt_gpu.data.table.columns import (
    Column,
    MaskedColumn,
    RoundedColumn,
    all_missing,
    are_large,
    unmasked,
)
from gbdt_gpu.data.table.values import TypedColumn


class ColumnPiece(NamedTuple):
    """One batch's part of a column, as arrays that can be pickled."""

    n_rows: int
    time_kind: str | None
    coded: CategoryColumn | None = None
    # None too if no row has a value, since such a piece may have come in any type.
    numbers: np.ndarray | None = None
    absent: np.ndarray | None = None
    exact: Any = None  # as in `RoundedColumn`

    @classmethod
    def of(cls, values: TypedColumn, n_rows: int) -> "ColumnPiece":
        data, time_kind = values
        if isinstance(data, CategoryColumn):
            return cls(n_rows, time_kind, data)
        data, absent = unmasked(data)
        numbers = np.ascontiguousarray(data[:])
        if (np.isnan(numbers) | (False if absent is None else absent)).all():
            return cls(n_rows, time_kind)
        exact = data.exact if isinstance(data, RoundedColumn) else None
        return cls(n_rows, time_kind, numbers=numbers, absent=absent, exact=exact)

    @property
    def kind(self) -> str | None:
        """What must be the same in all batches that have a value."""
        content = times.DESCRIPTIONS[self.time_kind] if self.time_kind else "numbers"
        if self.coded is None or not self.coded.categories:
            return None if self.numbers is None else content
        return "text" if self.coded.is_text else f"categories of {content}"


def _categories(pieces: Sequence[ColumnPiece]) -> CategoryColumn:
    columns = [
        CategoryColumn((), np.full(piece.n_rows, NONE, np.int32))
        if piece.coded is None
        else piece.coded
        for piece in pieces
    ]
    categories = tuple(sorted({value for column in columns for value in column.categories}))
    positions = {category: code for code, category in enumerate(categories)}

    def codes(column: CategoryColumn) -> np.ndarray:
        new_codes = np.array([positions[category] for category in column.categories], np.int32)
        return column.look_up(new_codes, NONE)[:]

    is_declared = any(column.is_declared for column in columns)
    return CategoryColumn(categories, np.concatenate(list(map(codes, columns))), is_declared)


def _is_inexact(piece: ColumnPiece) -> bool:
    """Whether floats would merge some of its values."""
    if piece.numbers is None or piece.numbers.dtype.kind not in "iu":
        return piece.exact is not None
    return bool(are_large(piece.numbers.astype(np.float64)).any())


def _as_text(piece: ColumnPiece) -> Any:
    import pyarrow as pa  # slow to import, and few tables need it

    if piece.exact is not None:
        return piece.exact.cast(pa.large_string())
    if piece.numbers is None:
        return pa.nulls(piece.n_rows, pa.large_string())
    kind = piece.numbers.dtype.kind
    wide = piece.numbers.astype(f"{kind if kind in 'iu' else 'f'}8")
    return pa.array(wide).cast(pa.large_string())


def _numbers(pieces: Sequence[ColumnPiece]) -> Column:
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

        column = RoundedColumn(values, pa.concat_arrays(list(map(_as_text, pieces))))
    return MaskedColumn(column, absent) if absent.any() else column


def joined(pieces: Sequence[ColumnPiece]) -> TypedColumn:
    """The whole column. All pieces that have a `kind` must have the same."""
    deciding = [piece for piece in pieces if piece.kind] or pieces
    time_kind = next((piece.time_kind for piece in deciding if piece.time_kind), None)
    is_coded = any(piece.coded is not None for piece in deciding)
    return TypedColumn(_categories(pieces) if is_coded else _numbers(pieces), time_kind)
