"""Parameters with structure that say what to learn, and how to judge it."""

import math
import numbers
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from gbdt_gpu.params.columns import structure


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def read_objective(name: str, value: Any) -> Any:
    if not isinstance(value, str) and not callable(value):
        raise TypeError(f"{name} must be a string or a function, got {value!r}")
    return str(value) if isinstance(value, str) else value


def read_numbers(name: str, value: Any) -> list[float]:
    """Text is numbers between commas."""
    if isinstance(value, str) and not value.startswith(("[", "(")):
        value = f"[{value}]"
    listed = [value] if _is_number(value) else list(structure(name, value, "[0.1, 0.5, 0.9]"))
    if not listed or not all(_is_number(number) and math.isfinite(number) for number in listed):
        raise ValueError(f"{name} must hold finite numbers, got {value!r}")
    return list(map(float, listed))


def read_levels(name: str, value: Any) -> list[float]:
    levels = read_numbers(name, value)
    if not all(0 < level < 1 for level in levels):
        raise ValueError(f"{name} must hold numbers above 0 and below 1, got {value!r}")
    if any(low >= high for low, high in pairwise(levels)):
        raise ValueError(f"{name} must be in rising order, got {value!r}")
    return levels


def read_class_weights(name: str, value: Any) -> str | dict[Any, float]:
    if isinstance(value, str) and value == "balanced":
        return value
    example = "{0: 1, 1: 5} or 'balanced'"
    if not isinstance(weights := structure(name, value, example), Mapping):
        raise TypeError(f"{name} must look like {example}, got {value!r}")
    for label, weight in weights.items():
        if not _is_number(weight) or not 0 <= weight < math.inf:
            raise ValueError(
                f"{name} must be finite and not negative, but {label!r} has {weight!r}"
            )
    return {(k.item() if isinstance(k, np.generic) else k): float(v) for k, v in weights.items()}


def read_metrics(name: str, value: Any) -> list[Any]:
    """Text is names between commas."""
    if isinstance(value, str):
        value = [word.strip() for word in value.split(",")]
    metrics = list(value) if isinstance(value, Iterable) else [value]
    if not metrics or not all(isinstance(each, str) or callable(each) for each in metrics):
        raise TypeError(f"{name} must be a name, a function or a list of them, got {value!r}")
    return metrics
