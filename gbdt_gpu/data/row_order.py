"""Whether a table's rows lie in some order, such as by time or by person, or are shuffled."""

import math

import numpy as np

from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.data.raw_data import RawData

_MOST_NEIGHBOURS, _MOST_COLUMNS = 2_000, 200
# By so many standard deviations, neighbours must be more alike than shuffled rows would be.
_SIGNIFICANCE = 6
# A column that goes one way may step back so often, as a year does from one person to the next.
_SHARE_AGAINST = 0.2


def _first_columns(data: RawData, rows: np.ndarray) -> np.ndarray:
    """Shaped (columns, rows), with categories as their codes."""
    table, width = data.features.table, min(data.n_columns, _MOST_COLUMNS)
    if isinstance(table, SparseTable):
        values = table.matrix[rows if table.kept is None else table.kept[rows]][:, :width].toarray()
    else:
        table.copy_into(values := np.empty((len(rows), width)), rows, slice(0, width))
    values = values.T.astype(np.float64)
    for position, column in data.features.coded.items():
        if position < width:
            values[position] = column.codes[rows]
    return values  # type: ignore[no-any-return]


def _neighbours_are_alike(values: np.ndarray) -> bool:
    """`values` has pairs of neighbours. Are two of a pair on the same side of the median?"""
    median = np.sort(values)[len(values) // 2]
    is_high = values > median if (values > median).any() else values >= median
    n_pairs, share = len(values) // 2, int(is_high.sum()) / len(values)
    expected = n_pairs * share * share
    n_both = int((is_high[::2] & is_high[1::2]).sum())
    # With a rare value, chance alone puts it in both rows of a pair or two.
    return n_both - expected > _SIGNIFICANCE * max(1, share * (1 - share) * math.sqrt(n_pairs))


def is_sorted_by_label(data: RawData) -> bool:
    steps = np.diff(data.targets.labels[0])
    return bool((steps >= 0).all() or (steps <= 0).all())


def _neighbours(n_rows: int) -> np.ndarray:
    """Pairs of rows from all over the table, end to end."""
    count = min(n_rows // 2, _MOST_NEIGHBOURS)
    return ((np.arange(count) * (n_rows // 2) // count * 2)[:, None] + np.arange(2)).ravel()


def is_in_order(data: RawData) -> bool:
    """Whether neighbouring rows are alike, in their labels or in some column."""
    rows = _neighbours(len(data.targets))
    labels = data.targets.labels[:_MOST_COLUMNS, rows]
    return any(map(_neighbours_are_alike, [*labels, *_first_columns(data, rows)]))


def trending_columns(data: RawData) -> set[int]:
    """Those that mostly go one way from row to row or in time, as years and ids do."""
    rows, times = _neighbours(len(data.targets)), data.targets.times
    orders = [rows] if times is None else [rows, np.argsort(times, kind="stable")[rows]]
    columns: set[int] = set()
    for order in orders:
        values = _first_columns(data, order)
        before, after = values[:, ::2], values[:, 1::2]
        n_against = np.minimum((after < before).sum(axis=1), (after > before).sum(axis=1))
        columns.update(np.flatnonzero(n_against < _SHARE_AGAINST * len(rows) / 2).tolist())
    return columns
