"""Checks on labels and weights."""

from typing import Any

import numpy as np

from gbdt_gpu.backends.cuda.foreign import on_device
from gbdt_gpu.data.tables import NUMERIC_KINDS, as_numbers
from gbdt_gpu.params import MAX_CLASSES


def refuse_first(bad: np.ndarray, values: np.ndarray, rule: str) -> None:
    """Raise a ValueError that states the rule and the first row to break it, if any does."""
    if bad.any():
        row = int(bad.argmax())
        raise ValueError(f"{rule}, but row {row} has {values[row]}")


def _one_per_row(values: np.ndarray, name: str) -> np.ndarray:
    if values.ndim == 2 and values.shape[1] == 1:
        return values[:, 0]
    if values.ndim != 1:
        raise ValueError(f"{name} must have one value per row, got shape {values.shape}")
    return values


def _as_vector(given: Any, name: str, n_rows: int) -> np.ndarray:
    values = _one_per_row(as_numbers(given, name), name)
    if len(values) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but {name} has {len(values)}")
    return np.array(values, np.float64)


def as_labels(y: Any, n_rows: int) -> np.ndarray:
    labels = _as_vector(y, "y", n_rows)
    refuse_first(~np.isfinite(labels), labels, "labels (y) must be finite")
    return labels


def as_weights(weight: Any, n_rows: int) -> np.ndarray:
    weights = _as_vector(weight, "weight", n_rows)
    bad = ~np.isfinite(weights) | (weights < 0)
    refuse_first(bad, weights, "weights must be finite and not negative")
    if not weights.any():
        raise ValueError("all weights are zero, which leaves no row to train on")
    return weights


def _is_missing(label: Any) -> bool:
    try:
        return label is None or bool(label != label)
    except TypeError:  # pandas' NA has no truth value
        return True


def encode_classes(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sorted class labels, and each row's index among them."""
    if y is None:
        raise TypeError("y must be an array or a list of class labels, got None")
    array = on_device(y)
    if array is not None:
        labels = array.to_host()
    elif (labels := np.asarray(y)).dtype.kind == "U" and isinstance(y, list | tuple):
        labels = np.array(y, object)  # or a NaN among strings would become the class "nan"
    labels = _one_per_row(labels, "y")
    if labels.dtype.kind in "OT":
        missing = np.fromiter(map(_is_missing, labels), bool, len(labels))
        refuse_first(missing, labels, "class labels (y) must not be missing")
        if len({isinstance(label, str) for label in labels}) > 1:
            raise TypeError("class labels (y) must be all text or all numbers, not a mixture")
        labels = np.array(labels.tolist())
    if labels.dtype.kind not in NUMERIC_KINDS + "U":
        raise TypeError(f"class labels (y) must be text, integers or booleans, got {labels.dtype}")
    if labels.dtype.kind == "f":
        refuse_first(~np.isfinite(labels), labels, "class labels (y) must be finite")
        rule = "class labels (y) must be whole numbers (a continuous target needs regression)"
        refuse_first(labels != np.floor(labels), labels, rule)
    classes, codes = np.unique(labels, return_inverse=True)
    if not 2 <= len(classes) <= MAX_CLASSES:
        found = f"{len(classes)} class{'es' * (len(classes) != 1)}"
        raise ValueError(f"classification needs 2 to {MAX_CLASSES} classes, but y has {found}")
    return classes, codes
