"""The categories that XGBoost keeps in its models from 3.1 on."""

from collections.abc import Container
from itertools import pairwise
from typing import Any

from gbdt_gpu.ensemble.checks import require
from gbdt_gpu.interop.readers.columns import Columns
from gbdt_gpu.interop.readers.xgboost_schema import StoredColumn, Version
from gbdt_gpu.interop.stand_ins import without_stand_ins

_KEEPS_CATEGORIES_SINCE = (3, 1)
# Before, it counted characters for bytes, and so cut text that is not ASCII in the wrong places.
_KEEPS_UTF8_SINCE = (3, 4)
# By "type", the bits of the unsigned integers, which UBJSON can hold only as signed ones.
_UNSIGNED_BITS = {10: 8, 12: 16, 14: 32, 16: 64}


def _categories(column: StoredColumn, version: Version, label: str) -> list[Any]:
    if column.offsets is None:
        require(column.type is not None, f"the categories of {label} have no 'type'")
        bits = _UNSIGNED_BITS.get(column.type or 0)
        return [number % 2**bits if bits else number for number in column.values]
    require(all(-128 <= n < 256 for n in column.values), f"the text of {label} is not bytes")
    content = bytes(number % 256 for number in column.values)
    require(
        content.isascii() or version >= _KEEPS_UTF8_SINCE,
        f"XGBoost before 3.4 garbles categories that are not ASCII, as in {label}; "
        "pass categories=",
    )
    ends = [0, *column.offsets, len(content)]
    is_divided = ends == sorted(ends) and ends[1] == 0 and ends[-2] == len(content)
    require(is_divided, f"the categories of {label} are divided wrongly")
    return [content[start:stop].decode() for start, stop in pairwise(column.offsets)]


def stored_categories(
    stored: list[StoredColumn], version: Version, columns: Columns, skipped: Container[int]
) -> dict[int, list[Any]]:
    """By column, in the order of their codes."""
    require(len(stored) in (0, columns.count), "'enc' has the wrong length")
    return {
        at: without_stand_ins(categories)
        for at, column in enumerate(stored)
        if at not in skipped and (categories := _categories(column, version, columns.label(at)))
    }


def check_codes_only(label: str, version: Version, notes: list[str]) -> None:
    """A model with names may have been trained on a frame's categories, or on their codes."""
    require(
        version >= _KEEPS_CATEGORIES_SINCE,
        f"XGBoost before 3.1 does not store the categories of {label}; pass them in categories=, "
        "or categories={} if the model is to be given codes",
    )
    notes.append(
        f"the categories of {label} are not stored, so it takes codes; to give it a frame's "
        "categories, pass categories="
    )
