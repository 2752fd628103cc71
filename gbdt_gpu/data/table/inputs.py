"""What a user passes as X: its numbers, its categories, and its columns' names and kinds."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import starmap
from typing import Any

import numpy as np

from gbdt_gpu.backends.cuda.foreign import DeviceTable, detached, on_device
from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.backends.tables import float_type
from gbdt_gpu.data.table import sparse
from gbdt_gpu.data.table.categories import CategoryColumn, code_numbers
from gbdt_gpu.data.table.columns import all_missing, are_large
from gbdt_gpu.data.table.dict_rows import as_dict_rows, frame_of
from gbdt_gpu.data.table.frames import Frame, as_frame
from gbdt_gpu.data.table.host_tables import HostTable, from_matrix
from gbdt_gpu.data.table.names import matching_names
from gbdt_gpu.data.table.values import NUMERIC_KINDS, TypedColumn, read_column

# A fit keeps a few numbers for every column, even an empty one.
MAX_FEATURES = 2**27


def _label(names: Sequence[str] | None, position: int) -> str:
    return f"column {names[position] if names else position!r}"


@dataclass(frozen=True)
class InputTable:
    """The user's X, column by column, before it is encoded as features.

    The mappings are by the columns' positions.
    """

    # The numeric columns. Where a column is categorical, its values here go unused.
    table: HostTable | DeviceTable | SparseTable
    names: tuple[str, ...] | None = None
    # The categorical columns. Text is among them until it is found to spell numbers or dates.
    coded: Mapping[int, CategoryColumn] = field(default_factory=dict)
    # The columns whose numbers are seconds, each with its kind.
    times: Mapping[int, str] = field(default_factory=dict)
    # A frame's columns that could not be read. That is no error until one of them is needed.
    faults: Mapping[int, Exception] = field(default_factory=dict)
    is_frame: bool = False
    # Whether the rows came as dicts, whose keys are in no order that could be relied on.
    is_from_dicts: bool = False
    # Whether it could hold nothing but text, as a string array does. Digits are then no codes.
    is_all_text: bool = False
    # The columns whose numbers or times came as text, and have been parsed.
    parsed: frozenset[int] = frozenset()

    @classmethod
    def of_columns(
        cls, columns: Iterable[TypedColumn | Exception], n_rows: int, names: tuple[str, ...] | None
    ) -> "InputTable":
        """From each column's values, or the error that reading it has raised."""
        numbers, coded, times, faults = [], {}, {}, {}
        for position, column in enumerate(columns):
            if isinstance(column, Exception):
                faults[position], column = column, TypedColumn(all_missing(n_rows))
            data, time_kind = column
            if isinstance(data, CategoryColumn):
                coded[position], data = data, all_missing(n_rows)
            if time_kind:
                times[position] = time_kind
            numbers.append(data)
        dtype = np.result_type(*{float_type(data.dtype) for data in numbers})
        table = HostTable(tuple(numbers), dtype, (n_rows, len(numbers)))
        return cls(table, names, coded=coded, times=times, faults=faults)

    @property
    def n_rows(self) -> int:
        return self.table.shape[0]

    @property
    def n_columns(self) -> int:
        return self.table.shape[1]

    def column(self, position: int) -> TypedColumn:
        """One column of a table from which no rows have been selected."""
        data = self.coded[position] if position in self.coded else self.table.whole_column(position)
        return TypedColumn(data, self.times.get(position))

    def require_readable(self) -> None:
        for fault in self.faults.values():
            raise copy(fault)

    def label(self, position: int) -> str:
        return _label(self.names, position)

    def select(self, rows: np.ndarray) -> "InputTable":
        coded = {position: column.select(rows) for position, column in self.coded.items()}
        return replace(self, table=self.table.select(rows), coded=coded)

    def arranged(self, names: Sequence[str] | None, n_columns: int) -> "InputTable":
        """As a model has its columns: by name if both have names, and otherwise as they are."""
        present = self.names
        if names and self.is_frame and not present:
            # The frame's labels 0, 1, 2, ... may be the model's names.
            labels = tuple(map(str, range(self.n_columns)))
            present = labels if set(names) <= set(labels) else None
        if names and present and tuple(names) != present:
            assert isinstance(self.table, HostTable)
            order = _positions_of(names, present)
            source = tuple(map(self.table.whole_column, order))
            return InputTable(
                replace(self.table, source=source, shape=(self.n_rows, len(order))),
                tuple(names),
                coded=_moved(self.coded, order),
                times=_moved(self.times, order),
                faults=_moved(self.faults, order),
                parsed=frozenset(new for new, old in enumerate(order) if old in self.parsed),
            )
        if self.is_from_dicts and self.names and not names:
            _require_positions(self.names)
        if (width := self.n_columns) != n_columns:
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

    def categories_of(self, position: int) -> CategoryColumn:
        """Any column as categorical. Categories are matched on the host."""
        if position in self.coded:
            return self.coded[position]
        column, kept = code_numbers(self.table.whole_column(position)), self.table.kept
        return column if kept is None else column.select(kept)

    def with_categories(self, positions: Iterable[int]) -> "InputTable":
        """Take some numeric columns as categorical too."""
        new = {i: replace(self.categories_of(i), is_declared=True) for i in positions}
        return replace(self, coded={**self.coded, **new}) if new else self


def _moved(by_position: Mapping[int, Any], order: Sequence[int]) -> dict[int, Any]:
    return {new: by_position[old] for new, old in enumerate(order) if old in by_position}


def _require_positions(keys: Sequence[str]) -> None:
    if list(keys) != list(map(str, range(len(keys)))):
        raise ValueError(
            "X's rows are dicts, but the model has no column names to match their keys by; "
            "train on a frame, or pass each row as a list in the order of training"
        )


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


def _positions_of(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    wanted = matching_names(wanted, names)
    positions = {name: position for position, name in enumerate(names)}
    if absent := [name for name in wanted if name not in positions]:
        shown = ", ".join(map(repr, absent[:20])) + ", ..." * (len(absent) > 20)
        raise ValueError(f"X lacks columns that the model needs: {shown}")
    return [positions[name] for name in wanted]


def _from_columns(columns: Iterable[Any], names: tuple[str, ...] | None, n_rows: int) -> InputTable:
    def read(position: int, column: Any) -> TypedColumn | Exception:
        try:
            return read_column(column, _label(names, position))
        except (ValueError, TypeError) as error:
            return error.with_traceback(None)

    return InputTable.of_columns(starmap(read, enumerate(columns)), n_rows, names)


def _from_frame(frame: Frame, wanted: Sequence[str] | None) -> InputTable:
    labels, names = frame.labels, tuple(map(str, frame.labels))
    if len(set(names)) < len(names):
        raise ValueError(f"X has more than one column named {Counter(names).most_common()[0][0]!r}")
    named = frame.is_named or bool(wanted and set(wanted) <= set(names))
    if named and wanted is not None:
        labels = [labels[position] for position in _positions_of(wanted, names)]
        names = tuple(wanted)
    _check_shape((frame.n_rows, len(labels)))
    inputs = _from_columns(map(frame.column, labels), names if named else None, frame.n_rows)
    return replace(inputs, is_frame=True)


def _as_matrix(X: Any) -> np.ndarray:
    is_list = isinstance(X, list | tuple)
    is_masked = any(isinstance(row, np.ma.MaskedArray) for row in (X if is_list else [X]))
    try:
        matrix = np.ma.asarray(X) if is_masked else np.asarray(detached(X))
    except ValueError as error:
        raise ValueError("X must have the same length in every row") from error
    except OverflowError:  # dates whose units have no common one
        return np.array(list(map(list, X)), object)
    if is_list and matrix.dtype.kind in "US":
        return np.array(X, object)  # or the numbers in it would be cast to that type too
    if is_list and matrix.dtype.kind in "Mm" and matrix.ndim == 2:
        # Value by value, or all would be cast to the finest unit, where far dates wrap round.
        return np.array(list(map(list, X)), object)
    if is_list and matrix.dtype == np.float64 and not is_masked and are_large(matrix).any():
        return np.array(X, object)  # or long integers beside floats would be rounded
    if not matrix.ndim and not isinstance(X, np.ndarray):
        raise TypeError(f"X must be an array, a frame or a list of rows, got {type(X).__name__}")
    return matrix


def as_input(X: Any, wanted: Sequence[str] | None = None) -> InputTable:
    """Read any table. From a frame with names, only the `wanted` columns are taken, in order."""
    if isinstance(X, InputTable):
        return X
    if (array := on_device(X)) is not None:
        _check_shape(array.shape)
        return InputTable(DeviceTable(array))
    if (scipy := sys.modules.get("scipy.sparse")) and scipy.issparse(X):
        _check_shape(X.shape)
        return InputTable(sparse.from_scipy(X))
    if (rows := as_dict_rows(X)) is not None:
        return replace(_from_frame(frame_of(rows), wanted), is_from_dicts=True)
    if wanted and isinstance(X, list) and not X:  # a request without rows
        return as_input(np.empty((0, len(wanted))))
    if isinstance(X, np.ndarray) and X.dtype.names and X.ndim == 1:  # it has named fields
        return _from_frame(Frame(X.dtype.names, len(X), X.__getitem__), wanted)
    if not isinstance(X, np.ndarray | list | tuple) and (frame := as_frame(X)) is not None:
        return _from_frame(frame, wanted)
    matrix = _as_matrix(X)
    _check_shape(matrix.shape)
    if matrix.dtype.kind in NUMERIC_KINDS and not isinstance(matrix, np.ma.MaskedArray):
        return InputTable(from_matrix(matrix))
    inputs = _from_columns(matrix.T, None, len(matrix))
    inputs.require_readable()
    are_rows_of_text = isinstance(X, list | tuple) and len(inputs.coded) == matrix.shape[1]
    return replace(inputs, is_all_text=matrix.dtype.kind in "UST" or are_rows_of_text)
