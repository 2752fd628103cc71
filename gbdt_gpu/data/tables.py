"""Turn what a user passes as X into a `Table`, without copying it whole."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gbdt_gpu.backends.cuda.foreign import DeviceTable, on_device
from gbdt_gpu.backends.protocol import AnyTable, Backend, float_type
from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.data import sparse
from gbdt_gpu.data.levels import Coded, code_column

NUMERIC_KINDS = "biuf"


@dataclass(frozen=True)
class HostTable:
    """A matrix, or a frame's columns, in host memory."""

    source: np.ndarray | tuple[np.ndarray, ...]
    dtype: np.dtype
    shape: tuple[int, int]
    kept: np.ndarray | None = None
    blank: float = 0.0

    def read(self, rows: slice | np.ndarray) -> np.ndarray:
        rows = rows if self.kept is None else self.kept[rows]
        if isinstance(self.source, tuple):
            page = np.stack([column[rows] for column in self.source], dtype=self.dtype).T
        else:
            page = self.source[rows]
        page = np.require(page, self.dtype, ["C", "A"]).view()
        if self.blank != 0:
            page = np.where(page == 0, self.blank, page)
        page.flags.writeable = False
        return page

    def whole_column(self, position: int) -> np.ndarray:
        """With the rows that are not kept."""
        return self.source[position] if isinstance(self.source, tuple) else self.source[:, position]

    def select(self, rows: np.ndarray) -> "HostTable":
        kept = rows if self.kept is None else self.kept[rows]
        return replace(self, shape=(len(rows), self.shape[1]), kept=kept)


def home_gpu(table: AnyTable) -> int | None:
    """The number of the GPU that holds the table, if one does."""
    return table.array.ordinal if isinstance(table, DeviceTable) else None


def for_backend(table: AnyTable, backend: Backend) -> AnyTable:
    """The same table, brought to the host if it is on a GPU that is not the backend's."""
    home = home_gpu(table)
    return table if home is None or backend.name == f"cuda:{home}" else _on_host(table)


def with_zeros_missing(table: AnyTable) -> AnyTable:
    assert isinstance(table, HostTable | DeviceTable | SparseTable)
    return replace(table, blank=np.nan)


def with_columns(table: AnyTable, columns: Mapping[int, np.ndarray]) -> AnyTable:
    """The table with some columns replaced, or added just past its end. Each has all its rows."""
    if not columns:
        return table
    width = max(table.shape[1], max(columns) + 1)
    if isinstance(table, SparseTable):
        return sparse.with_columns(table, columns, width)
    host = _on_host(table)
    rows = slice(None) if host.kept is None else host.kept
    merged = tuple(columns[i] if i in columns else host.whole_column(i)[rows] for i in range(width))
    return HostTable(merged, np.dtype(np.float64), (table.shape[0], width))


def _on_host(table: AnyTable) -> HostTable:
    if isinstance(table, HostTable):
        return table
    assert isinstance(table, DeviceTable)
    whole = replace(_from_matrix(table.array.to_host()), blank=table.blank)
    return whole if table.kept is None else whole.select(table.kept)


@dataclass(frozen=True)
class Input:
    """What a user passed as X. Where a column is `coded`, its values in `table` go unused."""

    table: AnyTable
    names: tuple[str, ...] | None = None
    coded: Mapping[int, Coded] = field(default_factory=dict)
    # A frame's own columns, in which integers beside nulls have not been rounded to floats.
    series: tuple[Any, ...] = ()

    def label(self, position: int) -> str:
        return f"column {self.names[position] if self.names else position!r}"

    def select(self, rows: np.ndarray) -> "Input":
        coded = {position: column.select(rows) for position, column in self.coded.items()}
        return Input(self.table.select(rows), self.names, coded, self.series)

    def arranged(self, names: Sequence[str] | None, n_columns: int) -> "Input":
        """As a model has its columns: by name if both have names, and otherwise as they are."""
        if names and self.names and tuple(names) != self.names:
            _require_columns(names, self.names)
            table, place = _on_host(self.table), {name: i for i, name in enumerate(self.names)}
            old = [place[name] for name in names]
            source = tuple(map(table.whole_column, old))
            table = replace(table, source=source, shape=(table.shape[0], len(old)))
            coded = {new: self.coded[each] for new, each in enumerate(old) if each in self.coded}
            return Input(table, tuple(names), coded, tuple(self.series[each] for each in old))
        if (width := self.table.shape[1]) != n_columns:
            raise ValueError(
                f"X has {width} features, but the model is expecting {n_columns} features as input"
            )
        return self

    def with_levels(self, positions: Iterable[int]) -> "Input":
        """Take some numeric columns as categorical too. Levels are matched on the host."""
        new = [position for position in positions if position not in self.coded]
        if not new:
            return self
        table = self.table if isinstance(self.table, SparseTable) else _on_host(self.table)
        coded = dict(self.coded)
        for position in new:
            values = self.series[position] if self.series else table.whole_column(position)
            column = code_column(values, self.label(position))
            coded[position] = column if table.kept is None else column.select(table.kept)
        return replace(self, table=table, coded=coded)


def as_input(X: Any, wanted: Sequence[str] | None = None) -> Input:
    """From a frame with names, only the `wanted` columns are taken, in that order."""
    if (array := on_device(X)) is not None:
        _check_shape(array.shape)
        return Input(DeviceTable(array))
    if not isinstance(X, np.ndarray | list | tuple):
        if (scipy := sys.modules.get("scipy.sparse")) and scipy.issparse(X):
            _check_shape(X.shape)
            return Input(sparse.from_scipy(X))
        if (frame := _as_frame(X)) is not None:
            return _from_frame(frame, wanted)
    return Input(_from_matrix(as_numbers(X, "X")))


def as_numbers(values: Any, name: str) -> np.ndarray:
    """A numeric host array of any shape, in which None and masked entries are NaN."""
    if (array := on_device(values)) is not None:
        return array.to_host()
    if isinstance(values, np.ma.MaskedArray) and values.dtype.kind in NUMERIC_KINDS:
        return np.ma.filled(values.astype(float_type(values.dtype)), np.nan)
    try:
        numbers = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must have the same length in every row") from error
    if numbers.dtype.kind == "O" and numbers.ndim:
        if text := next((repr(v) for v in numbers.flat if isinstance(v, str | bytes)), None):
            raise TypeError(f"{name} must hold numbers, but holds the text {text}")
        try:
            return numbers.astype(np.float64)
        except (TypeError, ValueError, OverflowError) as error:
            raise TypeError(f"{name} must hold numbers: {error}") from error
    if numbers.dtype.kind == "O":
        raise TypeError(f"{name} must be an array, a frame or a list, got {type(values).__name__}")
    if numbers.dtype.kind not in NUMERIC_KINDS:
        found = "text" if numbers.dtype.kind in "UST" else numbers.dtype
        raise TypeError(f"{name} must hold real numbers, but holds {found}")
    return numbers


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        hint = "; use X.reshape(-1, 1) for one feature, or X.reshape(1, -1) for one row"
        raise ValueError(
            f"X must be 2-dimensional (rows, features), got shape {shape}{hint * (len(shape) == 1)}"
        )
    if shape[1] == 0:
        raise ValueError(f"X has no features: its shape is {shape}")


def _from_matrix(matrix: np.ndarray) -> HostTable:
    _check_shape(matrix.shape)
    return HostTable(matrix, float_type(matrix.dtype), (matrix.shape[0], matrix.shape[1]))


def _as_frame(X: Any) -> Any:
    import narwhals as nw  # slow to import, and arrays do not need it

    if (arrow := sys.modules.get("pyarrow")) and isinstance(X, arrow.RecordBatch):
        X = arrow.Table.from_batches([X])
    given = getattr(X, "column_names", None) or getattr(X, "columns", ())
    if repeated := [name for name, count in Counter(given).items() if count > 1]:
        raise ValueError(f"X has more than one column named {repeated[0]!r}")
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame; collect it first")
    return frame if isinstance(frame, nw.DataFrame) else None


def _require_columns(wanted: Sequence[str], names: Sequence[str]) -> None:
    present = set(names)
    if absent := [name for name in wanted if name not in present]:
        raise ValueError(f"X lacks columns that the model needs: {', '.join(map(repr, absent))}")


def _from_frame(frame: Any, wanted: Sequence[str] | None) -> Input:
    import narwhals as nw

    names = frame.columns
    named = any(isinstance(name, str) for name in names)
    if named and wanted is None and (odd := [n for n in names if not isinstance(n, str)]):
        raise TypeError(f"X's column names must be all text or none, but one is {odd[0]!r}")
    if named and wanted is not None:
        _require_columns(wanted, names)
        names = wanted
    _check_shape((len(frame), len(names)))
    series, columns, coded = tuple(map(frame.get_column, names)), [], {}
    for position, column in enumerate(series):
        if column.dtype in (nw.String, nw.Categorical, nw.Enum):
            coded[position] = code_column(column, f"column {column.name!r}")
            columns.append(np.broadcast_to(np.float32(np.nan), len(frame)))
        else:
            columns.append(_column_values(column))
    dtype = np.result_type(*{float_type(column.dtype) for column in columns})
    table = HostTable(tuple(columns), dtype, (len(frame), len(names)))
    return Input(table, tuple(names) if named else None, coded, series)


def _column_values(column: Any) -> np.ndarray:
    import narwhals as nw

    n_missing = column.null_count()
    if n_missing == len(column):
        return np.full(len(column), np.nan, np.float32)
    if not (column.dtype.is_numeric() or column.dtype == nw.Boolean):
        raise TypeError(
            f"column {column.name!r} holds {column.dtype}, and only numbers, booleans, text "
            "and categories are supported; convert it or leave it out"
        )
    if n_missing and column.dtype.is_integer():
        # Not by a cast, which Arrow refuses where it has to round.
        present = column.fill_null(0).to_numpy().astype(np.float64)
        return np.where(column.is_null().to_numpy(), np.nan, present)
    if not column.dtype.is_float() and (n_missing or column.dtype.is_decimal()):
        column = column.cast(nw.Float64)
    return as_numbers(column.to_numpy(), f"column {column.name!r}")
