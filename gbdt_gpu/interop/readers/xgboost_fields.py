"""Typed values out of XGBoost's documents, which keep their parameters as text."""

import re
from typing import Any

import numpy as np

from gbdt_gpu.ensemble.fields import field, require

Version = tuple[int, ...]


def optional(document: Any, name: str, default: Any) -> Any:
    """For what only some versions write."""
    absent = isinstance(document, dict) and name not in document
    return default if absent else field(document, name, type(default))


def _listed(document: Any, name: str, count: int | None, kinds: set[type]) -> list[Any]:
    listed: list[Any] = field(document, name, list)
    require(count in (None, len(listed)), f"{name!r} has the wrong length")
    require(set(map(type, listed)) <= kinds, f"{name!r} holds a wrong type")
    return listed


def integers(document: Any, name: str, count: int | None = None) -> np.ndarray:
    try:
        return np.array(_listed(document, name, count, {int, bool}), np.int64)
    except OverflowError:
        raise ValueError(f"{name!r} holds too large a number") from None


def singles(document: Any, name: str, count: int | None = None) -> np.ndarray:
    """The float32 that each decimal stands for."""
    return np.array(_listed(document, name, count, {int, float}), np.float32)


def whole(document: Any, name: str, default: int | None = None) -> int:
    text = field(document, name, str) if default is None else optional(document, name, str(default))
    require(re.fullmatch(r"[0-9]{1,18}", text), f"{name!r} is not a count")
    return int(text)


def decimals(document: Any, name: str) -> list[float]:
    """From a number, or several in brackets."""
    text = field(document, name, str)
    try:
        return [float(each) for each in text.strip("[]() ").removesuffix(",").split(",")]
    except ValueError:
        raise ValueError(f"{name!r} is not a number, but {text!r:.40}") from None
