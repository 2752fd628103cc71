"""Rows that come as dicts, as a web service gets them from JSON."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from gbdt_gpu.data.table.frames import Frame

DictRows = Sequence[dict[Any, Any]]


def _as_dict(row: Any, number: int) -> dict[Any, Any]:
    """A plain one, since a defaultdict would make up a value for a key that it lacks."""
    if not isinstance(row, Mapping):
        raise TypeError(f"row 0 of X is a dict, but row {number} is {row!r:.60}")
    return row if type(row) is dict else dict(row)


def as_dict_rows(X: Any) -> DictRows | None:
    """From one mapping, or a list of them. None for any other table."""
    if isinstance(X, Mapping):
        return None if hasattr(X, "shape") else [_as_dict(X, 0)]  # SciPy's DOK matrix is a dict
    if isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
        return None if hasattr(X[0], "shape") else list(map(_as_dict, X, range(len(X))))
    return None


def keys_of(rows: DictRows) -> list[Any]:
    """Those of any row, in the order in which they first appear."""
    return list(dict.fromkeys(chain.from_iterable(rows)))


def _column(rows: DictRows, key: Any) -> np.ndarray:
    """A key that is left out may be a misspelt one, so it does not count as a missing value."""
    try:
        values = [row[key] for row in rows]
    except KeyError:
        number = next(number for number, row in enumerate(rows) if key not in row)
        raise ValueError(
            f"row {number} of X lacks the key {key!r}; give None for a missing value"
        ) from None
    types = set(map(type, values)) - {type(None)}
    # As in a frame, NumPy's narrow floats keep their type, in which categories are matched.
    dtype = types.pop() if types in ({np.float32}, {np.float16}) else object
    return np.fromiter(values, dtype, len(values))


def _is_column(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping)


def frame_of(rows: DictRows) -> Frame:
    """The keys are its labels. The keys 0, 1, 2, ... are positions, in whatever order they come."""
    if len(rows) == 1 and rows[0] and all(map(_is_column, rows[0].values())):
        raise TypeError(
            "X is a dict of columns, but a dict is read as one row; "
            "pass a frame, or a list with a dict for each row"
        )
    keys = keys_of(rows)
    if set(map(str, keys)) == set(map(str, range(len(keys)))):
        keys.sort(key=int)
    return Frame(keys, len(rows), partial(_column, rows))
