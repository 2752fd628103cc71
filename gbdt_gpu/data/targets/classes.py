"""Class labels and ids of any type: their distinct values, and the form that a model file keeps."""

import datetime as dt
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from gbdt_gpu.data.table.objects import NUMBERS, TEXT, kind_of_type


def _parse_span(text: str) -> dt.timedelta:
    return dt.timedelta(microseconds=int(text))


# The types that JSON lacks: by name, the type, and how it is written as text and read back.
WRITTEN: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "datetime": (dt.datetime, dt.datetime.isoformat, dt.datetime.fromisoformat),
    "date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "time": (dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "timedelta": (dt.timedelta, lambda span: str(span // dt.timedelta.resolution), _parse_span),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
}


def written_type(label: Any) -> str | None:
    return next((name for name, (kind, *_) in WRITTEN.items() if isinstance(label, kind)), None)


def storable(label: Any) -> Any:
    """As a built-in Python value that a model file can hold; failing that, as its text."""
    if isinstance(label, np.datetime64 | np.timedelta64) and isinstance(label.item(), int):
        label = label.astype(f"{label.dtype.kind}8[us]")
    label = label.item() if isinstance(label, np.generic) else label
    if name := written_type(label):
        _, write, read = WRITTEN[name]
        return read(write(label))
    if isinstance(label, str):
        return str.__str__(label)
    kind = next((kind for kind in (bool, int, float) if isinstance(label, kind)), str)
    return kind(label)


def as_array(labels: Sequence[Any]) -> np.ndarray:
    """Of numbers where that changes none of them, and otherwise of objects."""
    if all(type(x) in (bool, int, float) or isinstance(x, np.number | np.bool_) for x in labels):
        typed = np.array(labels)
        if typed.tolist() == list(labels):
            return typed
    return np.fromiter(labels, object, len(labels))


def _sorted_objects(labels: list[Any], description: str) -> np.ndarray:
    examples = {type(label): label for label in labels}
    kinds = {kind_of_type(cls) if kind_of_type(cls) in (NUMBERS, TEXT) else cls for cls in examples}
    if len(kinds) > 1 or len(set(map(written_type, examples.values()))) > 1:
        shown = " and ".join(f"{label!r:.40}" for label in list(examples.values())[:3])
        raise TypeError(f"{description} must be of one type, not a mixture such as {shown}")
    try:
        return as_array(sorted(labels))
    except TypeError:
        return as_array(sorted(labels, key=str))


def distinct(values: np.ndarray, description: str) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct values, and each row's index among them. No value may be missing."""
    if values.dtype.kind in "biuf":  # `return_inverse` takes five times the memory
        names = np.unique(values)
        return names, np.searchsorted(names, values)
    if values.dtype.kind != "O":
        return np.unique(values, return_inverse=True)
    try:
        labels = list(dict.fromkeys(values))
    except TypeError as error:
        raise TypeError(f"{description} must be single values: {error}") from error
    names = _sorted_objects(labels, description)
    positions = {name: index for index, name in enumerate(names.tolist())}
    return names, np.fromiter(map(positions.__getitem__, values), np.int64, len(values))
