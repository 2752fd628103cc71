"""An imported model's columns: their names, and the levels that their codes stand for."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from gbdt_gpu.data.table.categories import Category, plain_category
from gbdt_gpu.data.targets.classes import storable
from gbdt_gpu.ensemble.fields import distinct, require
from gbdt_gpu.params.columns import positions, read_columns

Names = tuple[str, ...] | None
# By a column's name or position, its levels in the order of their codes.
Categories = Mapping[Any, Iterable[Any]]


def label(names: Names, column: int) -> str:
    return f"column {names[column] if names else column!r}"


def names_of(stored: list[Any] | None, given: Iterable[Any] | None, count: int) -> Names:
    """The user's names, or else the file's."""
    names = distinct({"feature_names": stored}, "feature_names", count, {str})
    if given is not None:
        before = [name.replace(" ", "_") for name in names or ()]
        names = distinct({"feature_names": list(map(str, given))}, "feature_names", count, {str})
        after = [name.replace(" ", "_") for name in names or ()]
        require(
            before == after or sorted(before) != sorted(after),
            "feature_names has the model's names in another order; give them as in training",
        )
    "".join(names or ()).encode()  # refuses half a surrogate pair
    return names


def by_position(given: Categories | None, count: int, names: Names) -> dict[int, list[Any]]:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise TypeError(f"categories must be a dict by column, got {type(given).__name__}")
    columns = positions("categories", read_columns("categories", list(given)), count, names)
    return {at: list(map(storable, own)) for at, own in zip(columns, given.values(), strict=True)}


def codes_by_level(listed: Sequence[Any], what: str) -> dict[Category, int]:
    """With each level as `data.categories` reads it from a table, in sorted order."""
    kinds = set(map(type, listed))
    found: dict[Any, int]
    if kinds <= {str}:
        "".join(listed).encode()
        found = {level: code for code, level in enumerate(listed)}
    else:
        require(
            kinds <= {bool, int, float}, f"the levels of {what} are not all text or all numbers"
        )
        found = {plain_category(level, False): code for code, level in enumerate(listed)}
    require(len(found) == len(listed) and None not in found, f"{what} repeats a level, or has NaN")
    # A column in single precision is read by its shortest decimals, which the file does not keep.
    singles: dict[Any, int] = {
        plain_category(level, True): code
        for level, code in found.items()
        if type(level) is float and float(np.float32(level)) == level
    }
    return dict(sorted((singles | found).items()))
