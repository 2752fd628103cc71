"""Columns of Python objects: find what they hold, and store it in a typed array."""

import numbers
import re
import sys
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np

from gbdt_gpu.data.table import times
from gbdt_gpu.data.table.columns import Column, MaskedColumn, RoundedColumn, all_missing, are_large

TEXT, NUMBERS, TIMES = "text", "numbers", "dates or times"
_CODE = re.compile(r"[A-Z]\D*\d|\d[A-Z]|\d-\d|^0\d")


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


def kind_of_type(value_type: type) -> str | None:
    """TEXT, NUMBERS or TIMES; or None, for a type that no column may hold."""
    if issubclass(value_type, (*times.TYPES, _pandas_type("Period"))):
        return TIMES
    if issubclass(value_type, numbers.Real | Decimal | np.bool_):
        return NUMBERS
    return TEXT if issubclass(value_type, (str, bytes, UUID, _pandas_type("Interval"))) else None


def as_text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str.__str__(value) if isinstance(value, str) else str(value)


def of_one_kind(categories: np.ndarray) -> np.ndarray:
    """Declared categories may be anything. Those that make no typed column are their text."""
    kinds = set(map(kind_of_type, map(type, categories)))
    if len(kinds) > 1 or None in kinds:
        return np.array(list(map(as_text, categories)), object)
    return categories


def _refuse(values: np.ndarray, rows: np.ndarray, label: str) -> None:
    """Name a row of a type that cannot be read, or else two rows that do not go together."""
    first: dict[str | None, str] = {}
    for row, value in zip(rows.tolist(), values[rows], strict=True):
        if (kind := kind_of_type(type(value))) not in first:
            first[kind] = f"row {row} has {value!r:.60}"
    if None in first:
        raise TypeError(
            f"{label}: each value of this argument must be a string, a real number or a date, "
            f"but {first[None]}"
        )
    raise TypeError(
        f"{label} mixes {' and '.join(map(str, first))}: {', '.join(first.values())}; "
        "correct the odd values, or make all of them text if they are categories"
    )


def _numbers(values: np.ndarray, absent: np.ndarray, are_integers: bool, label: str) -> Column:
    filled = np.where(absent, np.array(0, object), values)
    for dtype in (np.int64, np.float64) if are_integers else (np.float64,):
        try:
            typed = filled.astype(dtype)
        except OverflowError:
            continue
        if dtype is np.float64 and (large := are_large(typed)).any():
            exact = typed.astype(object)
            exact[large] = list(map(int, filled[large]))
            typed = RoundedColumn(typed, _text(list(map(str, exact)), label))  # type: ignore[assignment]
        return MaskedColumn(typed, absent) if absent.any() else typed
    raise ValueError(f"{label} holds a number too large for float64")


def _times(values: np.ndarray, rows: np.ndarray, label: str) -> times.TimeColumn:
    seconds, period = np.full(len(values), np.nan), _pandas_type("Period")
    first: dict[str, int] = {}
    for row, value in zip(rows.tolist(), values[rows], strict=True):
        moment = times.period_starts(value) if isinstance(value, period) else value
        seconds[row], kind = times.from_object(moment, label)
        first.setdefault(kind, row)
    if len(first) > 1:
        examples = (f"{times.DESCRIPTIONS[kind]} (row {row})" for kind, row in first.items())
        raise TypeError(f"{label} mixes {' and '.join(examples)}")
    return times.TimeColumn(seconds, next(iter(first)))


def _text(values: Any, label: str) -> Any:
    import pyarrow as pa  # slow to import, and numeric tables do not need it

    try:
        return pa.array(values, pa.large_string(), from_pandas=True)
    except UnicodeError as error:
        raise ValueError(f"{label} holds text that is not valid Unicode: {error}") from error


def _are_codes(values: np.ndarray, types: set[type]) -> bool:
    """Integers beside text such as PC 17599, as ticket numbers come from a workbook or JSON."""
    are_integers_and_text = types - {np.int64} <= {int, str}
    return are_integers_and_text and any(type(v) is str and _CODE.search(v) for v in values)


def typed(values: np.ndarray, label: str) -> Any:
    """A `Column` of numbers, a `TimeColumn`, or an Arrow array of text."""
    types = set(map(type, values))
    if types <= {float, type(None)}:
        return values.astype(np.float64)
    if str in types and types <= {str, float, type(None)}:
        try:
            return _text(values, label)
        except TypeError:  # a float other than NaN
            pass
    absent = find_missing(values)
    rows = np.flatnonzero(~absent)
    types = set(map(type, values[rows]))
    kinds = set(map(kind_of_type, types))
    if not kinds:
        return all_missing(len(values))
    if (len(kinds) > 1 or None in kinds) and not _are_codes(values[rows], types):
        _refuse(values, rows, label)
    if kinds == {NUMBERS}:
        are_integers = all(issubclass(cls, numbers.Integral) for cls in types)
        return _numbers(values, absent, are_integers, label)
    if kinds == {TIMES}:
        return _times(values, rows, label)
    texts = [None if gap else as_text(value) for value, gap in zip(values, absent, strict=True)]
    return _text(texts, label)
