"""Numbers that a user gives for each row, as host arrays."""

import sys
from typing import Any

import numpy as np

from gbdt_gpu.backends.cuda.foreign import detached, on_device
from gbdt_gpu.data.table.objects import NUMBERS, find_missing, kind_of_type
from gbdt_gpu.data.table.values import NUMERIC_KINDS
from gbdt_gpu.params import MAX_CLASSES


def refuse_first(bad: np.ndarray, values: np.ndarray, rule: str) -> None:
    """Raise a ValueError that states the rule and the first row to break it, if any does."""
    if bad.any():
        row = int(bad.argmax())
        raise ValueError(f"{rule}, but row {row} has {values[row]}")


def _from_objects(values: np.ndarray, name: str) -> np.ndarray:
    flat = values.ravel()
    absent = find_missing(flat)
    for value in flat[~absent]:
        if kind_of_type(type(value)) != NUMBERS:
            prefix = "the text " * isinstance(value, str | bytes)
            raise TypeError(f"{name} must hold numbers, but holds {prefix}{value!r:.60}")
    try:
        return np.where(absent, np.nan, flat).astype(np.float64).reshape(values.shape)
    except OverflowError as error:
        raise ValueError(f"{name} holds a number too large for float64") from error


def for_numpy(values: Any) -> Any:
    """A user's array in a form that `np.asarray` takes. Polars' 128-bit integers have none."""
    polars = sys.modules.get("polars")
    if polars and isinstance(values, polars.Series | polars.DataFrame):
        is_series = isinstance(values, polars.Series)
        if {"Int128", "UInt128"} & set(map(str, [values.dtype] if is_series else values.dtypes)):
            return np.array(values.to_list() if is_series else values.rows())
    return detached(values)


def as_numbers(values: Any, name: str) -> np.ndarray:
    """A numeric host array of any shape, in which None and masked values are NaN."""
    if (array := on_device(values)) is not None:
        return array.to_host()
    if isinstance(values, np.ma.MaskedArray) and values.dtype.kind in NUMERIC_KINDS:
        return np.ma.filled(values.astype(np.float64), np.nan)
    try:
        numbers = np.asarray(for_numpy(values))
    except ValueError as error:
        raise ValueError(f"{name} must have the same length in every row") from error
    if numbers.dtype.kind == "O" and numbers.ndim:
        return _from_objects(numbers, name)
    if numbers.dtype.kind == "O":
        raise TypeError(f"{name} must be an array, a frame or a list, got {type(values).__name__}")
    if numbers.dtype.kind not in NUMERIC_KINDS:
        content = "text" if numbers.dtype.kind in "UST" else numbers.dtype
        raise TypeError(f"{name} must hold real numbers, but holds {content}")
    return numbers


def one_per_row(values: np.ndarray, name: str) -> np.ndarray:
    if values.ndim == 2 and values.shape[1] == 1:
        return values[:, 0]
    if values.ndim != 1:
        raise ValueError(f"{name} must have one value per row, got shape {values.shape}")
    return values


def require_n_rows(values: np.ndarray, name: str, n_rows: int) -> None:
    if len(values) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but {name} has {len(values)}")


def as_vector(argument: Any, name: str, n_rows: int) -> np.ndarray:
    values = one_per_row(as_numbers(argument, name), name)
    require_n_rows(values, name, n_rows)
    return np.array(values, np.float64)


def as_columns(argument: Any, name: str, n_rows: int) -> np.ndarray:
    """One or several values for each row, shaped (columns, rows)."""
    values = as_numbers(argument, name)
    if values.ndim not in (1, 2) or not 0 < np.prod(values.shape[1:]) <= MAX_CLASSES:
        raise ValueError(
            f"{name} must have one value per row, or up to {MAX_CLASSES}, got shape {values.shape}"
        )
    require_n_rows(values, name, n_rows)
    return np.array(np.atleast_2d(values.T), np.float64, order="C")


def refuse_first_row(bad: np.ndarray, columns: np.ndarray, rule: str) -> None:
    """`refuse_first` for values shaped (columns, rows)."""
    bad_rows = np.asarray(np.atleast_2d(bad).any(axis=0))
    refuse_first(bad_rows, columns[0] if len(columns) == 1 else columns.T, rule)
