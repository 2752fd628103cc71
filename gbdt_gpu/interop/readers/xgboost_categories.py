"""The levels that XGBoost keeps in its models from 3.1 on."""

from itertools import pairwise
from typing import Any

import numpy as np

from gbdt_gpu.ensemble.fields import field, require
from gbdt_gpu.interop.readers.columns import Names, label
from gbdt_gpu.interop.readers.xgboost_fields import Version, integers, optional
from gbdt_gpu.interop.stand_ins import without_stand_ins

# Before, it counted a level's characters for its bytes, and so cut text that is not ASCII wrongly.
_KEEPS_UTF8_SINCE = (3, 4)
# By "type", the bits of the unsigned integers, which UBJSON can hold only as signed ones.
_UNSIGNED_BITS = {10: 8, 12: 16, 14: 32, 16: 64}


def _texts(column: Any, version: Version, what: str) -> list[str]:
    offsets, values = integers(column, "offsets"), integers(column, "values")
    require(((values >= -128) & (values < 256)).all(), f"the levels of {what} are not bytes")
    content = values.astype(np.uint8).tobytes()
    require(
        content.isascii() or version >= _KEEPS_UTF8_SINCE,
        f"XGBoost before 3.4 garbles levels that are not ASCII, as in {what}; pass categories=",
    )
    ends = [0, *offsets.tolist(), len(content)]
    is_divided = ends == sorted(ends) and ends[1] == 0 and ends[-2] == len(content)
    require(is_divided, f"the levels of {what} are divided wrongly")
    return [content[start:stop].decode() for start, stop in pairwise(ends[1:-1])]


def _numbers(column: Any) -> list[int]:
    bits = _UNSIGNED_BITS.get(field(column, "type", int))
    return [each % 2**bits if bits else each for each in integers(column, "values").tolist()]


def column_levels(
    model: Any, version: Version, columns: tuple[int, Names], given: dict[int, list[Any]]
) -> dict[int, list[Any]]:
    """By column, in the order of their codes: those that are `given`, or else the stored ones."""
    (count, names), found = columns, dict[int, list[Any]]()
    stored = optional(optional(model, "cats", {}), "enc", [])
    require(len(stored) in (0, count), "'enc' has the wrong length")
    for at, own in enumerate(stored):
        require(isinstance(own, dict), "'enc' holds a wrong type")
        if at not in given:
            found[at] = (
                _texts(own, version, label(names, at)) if "offsets" in own else _numbers(own)
            )
    return {at: without_stand_ins(levels) for at, levels in found.items() if levels} | given
