"""Readers of the objective, the metrics, the quantiles and the class weights."""

import math
import numbers
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

from gbdt_gpu.params.columns import structure
from gbdt_gpu.params.spec import as_builtin


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def read_objective(name: str, value: Any) -> Any:
    if not isinstance(value, str) and not callable(value):
        raise TypeError(f"{name} must be a string or a function, got {value!r}")
    return str(value) if isinstance(value, str) else value


def read_numbers(name: str, value: Any) -> list[float]:
    """Read one number or several. Text holds numbers separated by commas."""
    if isinstance(value, str) and not value.startswith(("[", "(")):
        value = f"[{value}]"
    values = [value] if _is_number(value) else list(structure(name, value, "[0.1, 0.5, 0.9]"))
    if not values or not all(_is_number(number) and math.isfinite(number) for number in values):
        raise ValueError(f"{name} must hold finite numbers, got {value!r}")
    return list(map(float, values))


def read_quantiles(name: str, value: Any) -> list[float]:
    quantiles = read_numbers(name, value)
    if not all(0 < quantile < 1 for quantile in quantiles):
        raise ValueError(f"{name} must hold numbers above 0 and below 1, got {value!r}")
    if any(low >= high for low, high in pairwise(quantiles)):
        raise ValueError(f"{name} must be in rising order, got {value!r}")
    return quantiles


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
    return {as_builtin(label): float(weight) for label, weight in weights.items()}


def read_metrics(name: str, value: Any) -> list[Any]:
    """Read one metric or several. Text holds names separated by commas."""
    if isinstance(value, str):
        value = [word.strip() for word in value.split(",")]
    if isinstance(value, set | frozenset):  # whose order would differ from run to run
        value = sorted(value, key=str)
    metrics = list(value) if isinstance(value, Iterable) else [value]
    if not metrics or not all(isinstance(metric, str) or callable(metric) for metric in metrics):
        raise TypeError(f"{name} must be a name, a function or a list of them, got {value!r}")
    return metrics
