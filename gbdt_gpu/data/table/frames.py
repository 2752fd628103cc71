"""The columns of a pandas, Polars, Arrow or cuDF table, found through narwhals and not copied."""

import numbers
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gbdt_gpu.data.table.columns import SparseColumn
from gbdt_gpu.data.table.times import period_starts
from gbdt_gpu.data.table.values import NUMERIC_KINDS, Categorical


class Frame(NamedTuple):
    """Any library's table with labelled columns."""

    labels: Sequence[Any]
    n_rows: int
    # By label, a column for `read_column`.
    column: Callable[[Any], Any]

    @property
    def is_named(self) -> bool:
        """Not so with the labels 0, 1, 2, ... that pandas gives to an array's columns."""
        return any(
            not isinstance(label, numbers.Integral) or label != position
            for position, label in enumerate(self.labels)
        )


def _from_pandas(series: Any) -> Any:
    """Also from an index."""
    import pandas as pd

    dtype, array = series.dtype, series.array
    if isinstance(dtype, np.dtype):
        return series.to_numpy()
    if isinstance(dtype, pd.CategoricalDtype):
        return Categorical(array.codes, _from_pandas(array.categories))
    if isinstance(dtype, pd.PeriodDtype):
        return period_starts(array)
    if isinstance(dtype, pd.SparseDtype) and dtype.subtype.kind in NUMERIC_KINDS:
        fill = np.nan if pd.isna(array.fill_value) else array.fill_value
        values = np.append(array.sp_values, np.array(fill, np.result_type(dtype.subtype, fill)))
        return SparseColumn(values, array.sp_index.to_int_index().indices, len(array))
    is_masked_or_arrow = hasattr(array, "__arrow_array__") and dtype.kind != "O"
    if is_masked_or_arrow or isinstance(dtype, pd.ArrowDtype | pd.StringDtype | pd.DatetimeTZDtype):
        import pyarrow as pa

        return pa.array(series, from_pandas=True)
    return np.asarray(array, object)


def native_column(series: Any) -> Any:
    """From a narwhals series. Its own `to_arrow` would copy a column that comes in chunks."""
    import narwhals as nw

    library = series.implementation
    if library.is_pandas():
        return _from_pandas(series.to_native())
    if library.is_pyarrow():
        return series.to_native()
    if not library.is_polars():
        return series.to_arrow()
    import pyarrow as pa

    if series.dtype == nw.Object:
        return series.to_numpy()
    if series.dtype in (nw.Int128, nw.UInt128):  # which Arrow lacks
        return np.array(series.to_list(), object)
    return pa.chunked_array(series.to_native())


def as_frame(X: Any) -> Frame | None:
    """None for anything that is no frame."""
    import narwhals as nw  # slow to import, and arrays do not need it

    if (arrow := sys.modules.get("pyarrow")) and isinstance(X, arrow.RecordBatch):
        X = arrow.Table.from_batches([X])
    try:
        frame = nw.from_native(X, pass_through=True)
    except nw.exceptions.DuplicateError:
        labels = X.column_names if arrow and isinstance(X, arrow.Table) else X.columns
        repeated = Counter(labels).most_common(1)[0][0]
        raise ValueError(f"X has more than one column named {repeated!r}") from None
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame; collect it first")
    if not isinstance(frame, nw.DataFrame):
        return None
    return Frame(frame.columns, len(frame), lambda label: native_column(frame.get_column(label)))
