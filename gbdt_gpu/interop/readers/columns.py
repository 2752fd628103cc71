"""An imported model's columns: their names, and the categories that their codes stand for."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from gbdt_gpu.data.table.categories import Category, plain_category
from gbdt_gpu.data.targets.classes import storable
from gbdt_gpu.ensemble.checks import require, require_distinct
from gbdt_gpu.params.columns import positions, read_columns

# By a column's name or position, its categories in the order of their codes.
Categories = Mapping[Any, Iterable[Any]]


class Columns:
    """The user's names, if there are any, replace those that are `stored` in the file."""

    def __init__(self, count: int, stored: list[str] | None, wanted: Iterable[Any] | None) -> None:
        require_distinct(stored, "feature_names", count)
        names = stored if wanted is None else list(map(str, wanted))
        require_distinct(names, "feature_names", count)
        before, after = (
            [name.replace(" ", "_") for name in side or ()] for side in (stored, names)
        )
        require(
            before == after or sorted(before) != sorted(after),
            "feature_names has the model's names in another order; give them as in training",
        )
        "".join(after).encode()  # refuses half a surrogate pair
        self.count, self.names = count, tuple(names) if names else None

    def label(self, column: int) -> str:
        return f"column {self.names[column] if self.names else column!r}"

    def by_position(self, categories: Categories | None) -> dict[int, list[Any]]:
        if categories is None:
            return {}
        if not isinstance(categories, Mapping):
            raise TypeError(f"categories must be a dict by column, got {type(categories).__name__}")
        keys = read_columns("categories", list(categories))
        columns = positions("categories", keys, self.count, self.names)
        lists = (list(map(storable, values)) for values in categories.values())
        return dict(zip(columns, lists, strict=True))


def codes_by_category(categories: Sequence[Any], label: str) -> dict[Category, int]:
    """With each category as it would be read from a table, in sorted order."""
    types = set(map(type, categories))
    if types <= {str}:
        "".join(categories).encode()  # refuses half a surrogate pair
    else:
        are_numbers = types <= {bool, int, float}
        require(are_numbers, f"the categories of {label} are not all text or all numbers")
        categories = [plain_category(number, False) for number in categories]
    codes = {category: code for code, category in enumerate(categories)}
    are_distinct = len(codes) == len(categories) and None not in codes
    require(are_distinct, f"{label} repeats a category, or has NaN")
    # A column in single precision is read by its shortest decimals, which the file does not keep.
    as_float32: dict[Any, int] = {
        plain_category(category, True): code
        for category, code in codes.items()
        if type(category) is float and float(np.float32(category)) == category
    }
    return dict(sorted((as_float32 | codes).items()))
