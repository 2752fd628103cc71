"""What a user passes as X: its numbers, its levels, and its columns' names and kinds."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gbdt_gpu.backends.cuda.foreign import DeviceTable, detached, on_device
from gbdt_gpu.backends.protocol import float_type
from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.data.table import sparse
from gbdt_gpu.data.table.categories import Coded, code_numbers
from gbdt_gpu.data.table.columns import all_missing, are_large
from gbdt_gpu.data.table.frames import Frame, as_frame
from gbdt_gpu.data.table.host_tables import HostTable, from_matrix
from gbdt_gpu.data.table.names import matching_names
from gbdt_gpu.data.table.values import NUMERIC_KINDS, read_column

# A fit keeps a few numbers for every column, even an empty one.
MAX_FEATURES = 2**27


def _label(names: Sequence[str] | None, position: int) -> str:
    return f"column {names[position] if names else position!r}"


@dataclass(frozen=True)
class Input:
    """Where a column is `coded`, its values in `table` go unused."""

    table: HostTable | DeviceTable | SparseTable
    names: tuple[str, ...] | None = None
    coded: Mapping[int, Coded] = field(default_factory=dict)
    # The columns whose numbers are seconds, each with its kind.
    times: Mapping[int, str] = field(default_factory=dict)
    # A frame's columns that could not be read. That is no error until one of them is needed.
    faults: Mapping[int, Exception] = field(default_factory=dict)
    is_frame: bool = False
    # Whether it could hold nothing but text, as a string array does. Digits are then no codes.
    is_all_text: bool = False

    def require_readable(self) -> None:
        for fault in self.faults.values():
            raise copy(fault)

    def label(self, position: int) -> str:
        return _label(self.names, position)

    def select(self, rows: np.ndarray) -> "Input":
        coded = {position: column.select(rows) for position, column in self.coded.items()}
        return replace(self, table=self.table.select(rows), coded=coded)

    def arranged(self, names: Sequence[str] | None, n_columns: int) -> "Input":
        """As a model has its columns: by name if both have names, and otherwise as they are."""
        own = self.names
        if names and self.is_frame and not own:  # its labels 0, 1, 2, ... may be the model's names
            labels = tuple(map(str, range(self.table.shape[1])))
            own = labels if set(names) <= set(labels) else None
        if names and own and tuple(names) != own:
            assert isinstance(self.table, HostTable)
            old = _places(names, own)
            source = tuple(map(self.table.whole_column, old))
            return Input(
                replace(self.table, source=source, shape=(self.table.shape[0], len(old))),
                tuple(names),
                *(_moved(each, old) for each in (self.coded, self.times, self.faults)),
            )
        if (width := self.table.shape[1]) != n_columns:
            raise ValueError(
                f"X has {width} features, but Model is expecting {n_columns} features as input"
            )
        numbered = not names and self.names and set(self.names) == set(map(str, range(width)))
        if numbered and self.names != tuple(map(str, range(width))):
            raise ValueError(
                "X's columns are numbered out of order, and the model has no names to match "
                "them by; put them in the order of training, and pass an array"
            )
        return self

    def categories_of(self, position: int) -> Coded:
        """Any column as categorical. Levels are matched on the host."""
        if position in self.coded:
            return self.coded[position]
        column, kept = code_numbers(self.table.whole_column(position)), self.table.kept
        return column if kept is None else column.select(kept)

    def with_categories(self, positions: Iterable[int]) -> "Input":
        """Take some numeric columns as categorical too."""
        new = {each: replace(self.categories_of(each), is_declared=True) for each in positions}
        return replace(self, coded={**self.coded, **new}) if new else self


def _moved(by_position: Mapping[int, Any], old: Sequence[int]) -> Any:
    return {new: by_position[each] for new, each in enumerate(old) if each in by_position}


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        hint = ". Reshape your data: X.reshape(-1, 1) for one feature, X.reshape(1, -1) for one row"
        raise ValueError(
            f"X must be 2-dimensional (rows, features), got shape {shape}{hint * (len(shape) == 1)}"
        )
    if shape[1] > MAX_FEATURES:
        raise ValueError(f"X must have at most {MAX_FEATURES:,} features, got {shape[1]:,}")
    if shape[1] == 0:
        raise ValueError(f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")


def _places(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    wanted = matching_names(wanted, names)
    place = {name: position for position, name in enumerate(names)}
    if absent := [name for name in wanted if name not in place]:
        listed = ", ".join(map(repr, absent[:20])) + ", ..." * (len(absent) > 20)
        raise ValueError(f"X lacks columns that the model needs: {listed}")
    return [place[name] for name in wanted]


def _from_columns(given: Iterable[Any], names: tuple[str, ...] | None, n_rows: int) -> Input:
    columns, coded, times, faults = [], {}, {}, {}
    for position, each in enumerate(given):
        try:
            data, time = read_column(each, _label(names, position))
        except (ValueError, TypeError) as error:
            data, time, faults[position] = all_missing(n_rows), None, error.with_traceback(None)
        if isinstance(data, Coded):
            coded[position], data = data, all_missing(n_rows)
        if time:
            times[position] = time
        columns.append(data)
    dtype = np.result_type(*{float_type(column.dtype) for column in columns})
    table = HostTable(tuple(columns), dtype, (n_rows, len(columns)))
    return Input(table, names, coded, times, faults)


def _from_frame(frame: Frame, wanted: Sequence[str] | None) -> Input:
    labels, names = frame.labels, tuple(map(str, frame.labels))
    if len(set(names)) < len(names):
        raise ValueError(f"X has more than one column named {Counter(names).most_common()[0][0]!r}")
    named = frame.is_named or bool(wanted and set(wanted) <= set(names))
    if named and wanted is not None:
        labels, names = [labels[each] for each in _places(wanted, names)], tuple(wanted)
    _check_shape((frame.n_rows, len(labels)))
    given = _from_columns(map(frame.column, labels), names if named else None, frame.n_rows)
    return replace(given, is_frame=True)


def _as_matrix(X: Any) -> np.ndarray:
    rows = X if isinstance(X, list | tuple) else [X]
    is_masked = any(isinstance(each, np.ma.MaskedArray) for each in rows)
    try:
        matrix = np.ma.asarray(X) if is_masked else np.asarray(detached(X))
    except ValueError as error:
        raise ValueError("X must have the same length in every row") from error
    except OverflowError:  # dates whose units have no common one
        return np.array(list(map(list, X)), object)
    if isinstance(X, list | tuple) and matrix.dtype.kind in "US":
        return np.array(X, object)  # or the numbers in it would be cast to that type too
    if isinstance(X, list | tuple) and matrix.dtype.kind in "Mm" and matrix.ndim == 2:
        # Value by value, or all would be cast to the finest unit, where far dates wrap round.
        return np.array(list(map(list, X)), object)
    is_cast = isinstance(X, list | tuple) and matrix.dtype == np.float64 and not is_masked
    if is_cast and are_large(matrix).any():
        return np.array(X, object)  # or long integers beside floats would be rounded
    if not matrix.ndim and not isinstance(X, np.ndarray):
        raise TypeError(f"X must be an array, a frame or a list of rows, got {type(X).__name__}")
    return matrix


def as_input(X: Any, wanted: Sequence[str] | None = None) -> Input:
    """From a frame with names, only the `wanted` columns are taken, in that order."""
    if isinstance(X, Input):
        return X
    if (array := on_device(X)) is not None:
        _check_shape(array.shape)
        return Input(DeviceTable(array))
    if (scipy := sys.modules.get("scipy.sparse")) and scipy.issparse(X):
        _check_shape(X.shape)
        return Input(sparse.from_scipy(X))
    if not isinstance(X, list | tuple) and (frame := as_frame(X)) is not None:
        return _from_frame(frame, wanted)
    matrix = _as_matrix(X)
    _check_shape(matrix.shape)
    if matrix.dtype.kind in NUMERIC_KINDS and not isinstance(matrix, np.ma.MaskedArray):
        return Input(from_matrix(matrix))
    given = _from_columns(matrix.T, None, len(matrix))
    given.require_readable()
    are_rows_of_text = isinstance(X, list | tuple) and len(given.coded) == matrix.shape[1]
    return replace(given, is_all_text=matrix.dtype.kind in "UST" or are_rows_of_text)
