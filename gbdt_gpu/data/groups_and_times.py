"""Each row's group and time, which say what new rows will be like: of other groups, or later.

A user gives either as an array, or as the name of one of X's columns.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.data.encoding.parsing_text import parse_for_training
from gbdt_gpu.data.table.categories import key_of
from gbdt_gpu.data.table.host_tables import from_matrix
from gbdt_gpu.data.table.inputs import InputTable, as_input
from gbdt_gpu.data.targets.identifiers import as_names
from gbdt_gpu.data.targets.numeric import require_n_rows
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.params.columns import name_of_label, positions

ARGUMENTS = "groups", "time"


def as_column(values: Any, name: str, n_rows: int) -> InputTable:
    """An array of groups or times, as a table of one column, which can be joined like X."""
    if isinstance(values, InputTable):
        return values
    if isinstance(values, int | np.integer):
        raise TypeError(f"{name} must be a column's name or an array; pass that column's values")
    array = as_names(values, name, description=name)
    require_n_rows(array, name, n_rows)
    return replace(as_input(array[:, None]), names=(name,), is_all_text=False)


def _named_column(features: InputTable, column_name: str, argument: str) -> InputTable:
    (position,) = positions(argument, [column_name], features.n_columns, features.names)
    if position in features.faults:
        features.require_readable()
    return InputTable.of_columns([features.column(position)], features.n_rows, (column_name,))


def _refuse_missing(is_missing: np.ndarray, name: str, targets: Targets) -> None:
    if is_missing.any():
        row = targets.numbers()[is_missing.argmax()]
        raise ValueError(f"{name} must not be missing or infinite, but is in row {row}")


def _group_keys(table: InputTable, targets: Targets) -> np.ndarray:
    column = table.categories_of(0)
    _refuse_missing(column.codes == NONE, "groups", targets)
    return np.array(list(map(key_of, column.categories)), np.int64)[column.codes]


def _times(table: InputTable, targets: Targets) -> np.ndarray:
    """Numbers, or dates as seconds. Text must spell one or the other."""
    coded = {0: replace(table.coded[0], is_declared=False)} if table.coded else {}
    table = parse_for_training(replace(table, coded=coded), (), (), targets.collective).features
    if table.coded:
        column = table.coded[0].shared(targets.collective)
        if column.is_text:
            raise TypeError(
                f"time must hold numbers or dates, but holds text such as {column.categories[0]!r}"
            )
        numbers = column.look_up(np.array(column.categories, np.float64), np.nan)[:]
        table = InputTable(from_matrix(numbers[:, None]))
    times = table.table.read(slice(None))[:, 0].astype(np.float64)  # type: ignore[union-attr]
    _refuse_missing(~np.isfinite(times), "time", targets)
    return times + 0.0  # no -0.0


def with_groups_and_times(
    targets: Targets, features: InputTable, groups: Any = None, time: Any = None
) -> Targets:
    """`features` has the rows of `targets`."""

    def column_of(values: Any, name: str) -> InputTable:
        if isinstance(values, tuple) and name_of_label(values) in (features.names or ()):
            values = name_of_label(values)
        if isinstance(values, str):
            return _named_column(features, values, name)
        return as_column(values, name, len(targets))

    if groups is not None:
        targets = replace(targets, groups=_group_keys(column_of(groups, "groups"), targets))
        _refuse_divided_queries(targets)
    if time is not None:
        targets = replace(targets, times=_times(column_of(time, "time"), targets))
    return targets


def _refuse_divided_queries(targets: Targets) -> None:
    if targets.queries is None or targets.groups is None:
        return
    local_pairs = np.unique([targets.queries, targets.groups], axis=1)
    pairs = np.unique(np.hstack(targets.collective.gather(local_pairs)), axis=1)
    if pairs.shape[1] > len(np.unique(pairs[0])):
        raise ValueError("groups must not divide a query: some query's rows are in two groups")
