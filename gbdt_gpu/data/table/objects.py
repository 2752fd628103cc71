"""Columns of Python objects: find what they hold, and store it in a typed array."""

import numbers
import sys
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np

from gbdt_gpu.data.table import times
from gbdt_gpu.data.table.columns import Column, Gappy, Rounded, all_missing, are_large

TEXT, NUMBERS, TIMES = "text", "numbers", "dates or times"


def is_missing(value: Any) -> bool:
    try:
        return value is None or value is np.ma.masked or bool(value != value)
    except (TypeError, ArithmeticError):  # pandas' NA has no truth value, nor a signalling NaN
        return True
    except ValueError:  # an array
        return False


def find_missing(values: np.ndarray) -> np.ndarray:
    return np.fromiter(map(is_missing, values), bool, len(values))


def _pandas_type(name: str) -> Any:
    return getattr(sys.modules.get("pandas"), name, ())


def family(kind: type) -> str | None:
    if issubclass(kind, (*times.TYPES, _pandas_type("Period"))):
        return TIMES
    if issubclass(kind, numbers.Real | Decimal | np.bool_):
        return NUMBERS
    return TEXT if issubclass(kind, (str, bytes, UUID, _pandas_type("Interval"))) else None


def as_text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str.__str__(value) if isinstance(value, str) else str(value)


def of_one_family(categories: np.ndarray) -> np.ndarray:
    """Declared categories may be anything. Those that make no typed column are their text."""
    families = set(map(family, map(type, categories)))
    if len(families) > 1 or None in families:
        return np.array(list(map(as_text, categories)), object)
    return categories


def _refuse(values: np.ndarray, rows: np.ndarray, label: str) -> None:
    """Name a row of a type that cannot be read, or else two rows that do not go together."""
    first: dict[str | None, str] = {}
    for row, value in zip(rows.tolist(), values[rows], strict=True):
        if (own := family(type(value))) not in first:
            first[own] = f"row {row} has {value!r:.60}"
    if None in first:
        raise TypeError(
            f"{label}: each cell of this argument must be a string, a real number or a date, "
            f"but {first[None]}"
        )
    raise TypeError(f"{label} mixes {' and '.join(map(str, first))}: {', '.join(first.values())}")


def _numbers(values: np.ndarray, absent: np.ndarray, whole: bool, label: str) -> Column:
    filled = np.where(absent, np.array(0, object), values)
    for dtype in (np.int64, np.float64) if whole else (np.float64,):
        try:
            typed = filled.astype(dtype)
        except OverflowError:
            continue
        if dtype is np.float64 and (large := are_large(typed)).any():
            exact = typed.astype(object)
            exact[large] = list(map(int, filled[large]))
            typed = Rounded(typed, _text(list(map(str, exact)), label))  # type: ignore[assignment]
        return Gappy(typed, absent) if absent.any() else typed
    raise ValueError(f"{label} holds a number too large for float64")


def _times(values: np.ndarray, rows: np.ndarray, label: str) -> times.Timed:
    seconds, period = np.full(len(values), np.nan), _pandas_type("Period")
    first: dict[str, int] = {}
    for row, value in zip(rows.tolist(), values[rows], strict=True):
        moment = times.period_starts(value) if isinstance(value, period) else value
        seconds[row], kind = times.from_object(moment, label)
        first.setdefault(kind, row)
    if len(first) > 1:
        found = (f"{times.DESCRIPTIONS[kind]} (row {row})" for kind, row in first.items())
        raise TypeError(f"{label} mixes {' and '.join(found)}")
    return times.Timed(seconds, next(iter(first)))


def _text(values: Any, label: str) -> Any:
    import pyarrow as pa  # slow to import, and numeric tables do not need it

    try:
        return pa.array(values, pa.large_string(), from_pandas=True)
    except UnicodeError as error:
        raise ValueError(f"{label} holds text that is not valid Unicode: {error}") from error


def typed(values: np.ndarray, label: str) -> Any:
    """A `Column` of numbers, a `Timed`, or an Arrow array of text."""
    kinds = set(map(type, values))
    if kinds <= {float, type(None)}:
        return values.astype(np.float64)
    if str in kinds and kinds <= {str, float, type(None)}:
        try:
            return _text(values, label)
        except TypeError:  # a float other than NaN
            pass
    absent = find_missing(values)
    rows = np.flatnonzero(~absent)
    kinds = set(map(type, values[rows]))
    families = set(map(family, kinds))
    if not families:
        return all_missing(len(values))
    if len(families) > 1 or None in families:
        _refuse(values, rows, label)
    if families == {NUMBERS}:
        return _numbers(values, absent, all(issubclass(k, numbers.Integral) for k in kinds), label)
    if families == {TIMES}:
        return _times(values, rows, label)
    return _text(
        [None if gap else as_text(v) for v, gap in zip(values, absent, strict=True)], label
    )
