"""Parameters that name columns, by position or by name."""

import ast
import numbers
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from gbdt_gpu.params.spec import as_builtin, suggestion

Column = int | str
OPERATORS = "+", "-", "/"


def structure(name: str, value: Any, example: str) -> Any:
    """Return a list or a dict. Text is read as a Python literal, such as XGBoost's "(1, 0, -1)"."""
    if isinstance(value, str):
        try:
            value = ast.literal_eval(value)
        except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError) as error:
            raise ValueError(f"{name} must look like {example}, got {value!r}") from error
        value = [value] if isinstance(value, int | str) else value
    if not isinstance(value, Iterable):
        raise TypeError(f"{name} must look like {example}, got {value!r}")
    return value


def name_of_label(label: tuple[Any, ...]) -> str:
    """The name that a column of a MultiIndex has in a model."""
    return str(tuple(map(as_builtin, label)))


def _column(name: str, column: Any) -> Column:
    if isinstance(column, str):
        return str(column)
    if isinstance(column, tuple):  # a label of a MultiIndex
        return name_of_label(column)
    if not isinstance(column, numbers.Integral) or isinstance(column, bool):
        raise TypeError(f"{name} must give columns by position or name, got {column!r}")
    return int(column)


def read_directions(name: str, value: Any) -> list[int] | dict[Column, int]:
    value = structure(name, value, "[1, 0, -1] or {'price': -1}")
    if hasattr(value, "items"):  # a pandas Series too goes by its labels
        value = dict(value.items())
    directions = list(value.values() if isinstance(value, Mapping) else value)
    for direction in directions:
        if not isinstance(direction, numbers.Real) or direction not in (-1, 0, 1):
            raise ValueError(f"{name} must hold only -1, 0 and 1, got {direction!r}")
    if isinstance(value, Mapping):
        return {_column(name, column): int(direction) for column, direction in value.items()}
    return list(map(int, directions))


def _is_mask(values: Sequence[Any]) -> bool:
    return len(values) > 0 and all(isinstance(as_builtin(value), bool) for value in values)


def read_columns(name: str, value: Any) -> list[Column]:
    """Read a list of columns, or a mask. Text without brackets holds names separated by commas."""
    if isinstance(value, str) and not value.startswith(("[", "(")):
        value = [column.strip() for column in value.split(",")]
    columns = list(structure(name, value, "[0, 'city']"))
    if _is_mask(columns):
        labelled = value.items() if hasattr(value, "items") else enumerate(columns)  # a Series
        columns = [column for column, is_chosen in labelled if is_chosen]
    return [_column(name, column) for column in columns]


def for_table(name: str, value: Any, n_features: int, names: Sequence[str] | None) -> Any:
    """Settle the two ways of giving columns that only the table can explain.

    They are a mask, and the words with which LightGBM and scikit-learn go by the columns' types.
    """
    if isinstance(value, str):
        return None if value in ("auto", "from_dtype") and value not in (names or ()) else value
    if not isinstance(value, Collection) or hasattr(value, "items") or not _is_mask(list(value)):
        return value
    if len(value) != n_features:
        raise ValueError(f"{name} is a mask of {len(value)} values, but X has {n_features} columns")
    return [names[at] if names else at for at, is_chosen in enumerate(value) if is_chosen]


def read_groups(name: str, value: Any) -> list[list[Column]]:
    groups = list(structure(name, value, "[[0, 1], ['age', 'income']]"))
    for group in groups:
        if isinstance(group, str) or not isinstance(group, Iterable):
            raise TypeError(f"{name} must be a list of lists of columns, but holds {group!r}")
    return [[_column(name, column) for column in group] for group in groups]


def read_arithmetic(name: str, value: Any) -> list[list[Column]]:
    example = "[['rooms', '/', 'households'], [0, '-', 1]]"
    features = []
    for feature in structure(name, value, example):
        is_triple = isinstance(feature, list | tuple) and len(feature) == 3
        if not is_triple or feature[1] not in OPERATORS:
            raise ValueError(
                f"{name} must look like {example}, with the operators {' '.join(OPERATORS)}; "
                f"but holds {feature!r}"
            )
        features.append([_column(name, part) for part in feature])
    return features


def _position_of_number(
    name: str, number: int, n_features: int, by_label: Mapping[str, int]
) -> int:
    """A number may be a position, or the label of a numbered column."""
    label = next((text for text in (str(number), f"{number}.0") if text in by_label), None)
    is_position = 0 <= number < n_features
    if label is None:
        if not is_position:
            raise ValueError(f"{name} names column {number}, but X has {n_features} features")
        return number
    if is_position and by_label[label] != number:
        raise ValueError(
            f"{name} names column {number}, which is one column's label and another's position; "
            f"give the label as text: {label!r}, or {list(by_label)[number]!r} for the column at "
            "that position"
        )
    return by_label[label]


def positions(
    name: str, columns: Iterable[Column], n_features: int, names: Sequence[str] | None
) -> list[int]:
    """The positions in the table of the `columns` that parameter `name` lists."""
    by_label = {label: position for position, label in enumerate(names or ())}

    def position_of(column: Column) -> int:
        if isinstance(column, int):
            return _position_of_number(name, column, n_features, by_label)
        if column not in by_label:
            hint = suggestion(column, names) if names else "; X has no column names"
            raise ValueError(f"{name} names the unknown column {column!r}{hint}")
        return by_label[column]

    return list(map(position_of, columns))


def recorded_positions(
    name: str, columns: Iterable[Column], n_features: int, names: Sequence[str] | None
) -> list[int]:
    """As `positions`, for a model's stored parameters, in which a number in range is a position."""
    return [
        int(column)
        if column in range(n_features)
        else positions(name, [column], n_features, names)[0]
        for column in columns
    ]
