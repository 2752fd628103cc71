"""Arrays into JSON, and typed values out of untrusted JSON.

A fault is a ValueError that names the key.
"""

import math
from typing import Any

import numpy as np

# JSON has no infinities.
INFINITIES = {"inf": math.inf, "-inf": -math.inf}
_JSON_TYPES: dict[str, set[type]] = {"i": {int}, "b": {bool}, "f": {int, float}}


def to_list(values: np.ndarray) -> list[Any]:
    listed = values.tolist()
    for index in np.flatnonzero(~np.isfinite(values)):
        listed[index] = None if math.isnan(listed[index]) else str(listed[index])
    return listed  # type: ignore[no-any-return]


def require(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def field(document: Any, name: str, *kinds: type) -> Any:
    require(isinstance(document, dict) and name in document, f"{name!r} is absent")
    require(type(document[name]) in kinds, f"{name!r} has the wrong type")
    return document[name]


def array(document: Any, name: str, dtype: np.dtype) -> np.ndarray:
    listed = field(document, name, list)
    kinds = set(map(type, listed))
    if dtype.kind == "f" and str in kinds:
        listed = [INFINITIES.get(each, each) if type(each) is str else each for each in listed]
        kinds = set(map(type, listed))
    require(kinds <= _JSON_TYPES[dtype.kind], f"{name!r} holds a wrong type")
    values = np.array(listed, dtype)
    require(len(values) and not np.isnan(values).any(), f"{name!r} is empty or holds NaN")
    return values


def distinct(document: Any, name: str, count: int, kinds: set[type]) -> tuple[Any, ...] | None:
    listed = field(document, name, list, type(None))
    if listed is None:
        return None
    found = set(map(type, listed))
    require(len(found) == 1 and found <= kinds, f"{name!r} holds a wrong type")
    require(
        len(listed) == len(set(listed)) == count, f"{name!r} must have {count} distinct entries"
    )
    return tuple(listed)


def finite(listed: Any, name: str, count: int) -> np.ndarray:
    require(type(listed) is list and len(listed) == count, f"{name!r} has the wrong length")
    values = array({name: listed}, name, np.dtype(np.float64)) if count else np.empty(0)
    require(np.isfinite(values).all(), f"{name!r} is not finite")
    return values
