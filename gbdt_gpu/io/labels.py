"""Read a file's labels as classes or as quantities, and choose the objective that they suggest."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdt_gpu.data.encoding.statistics import SURVIVAL
from gbdt_gpu.data.table.text.texts import count, matching, rather_numbers, tally
from gbdt_gpu.data.targets.identifiers import USUAL_CLASSES, class_numbers, encode_classes
from gbdt_gpu.io import units
from gbdt_gpu.io.casting import nearest_floats
from gbdt_gpu.io.roles import complete, numbers
from gbdt_gpu.io.table_file import TableFile
from gbdt_gpu.objectives import STORED


class Labels(NamedTuple):
    values: np.ndarray  # with classes, their indices
    objective: str
    classes: Sequence[Any] | np.ndarray | None = None


def _look_like_classes(labels: np.ndarray) -> bool:
    if labels.dtype.kind in "iuf":
        return np.array_equal(np.unique(labels), [0, 1])
    if labels.dtype.kind == "O" and isinstance(labels[0], str):
        distinct, counts = tally(pa.array(labels))
        return not rather_numbers(distinct, counts)
    return labels.dtype.kind == "b"


def _are_probabilities(labels: np.ndarray) -> bool:
    return labels.dtype.kind == "f" and bool(((labels > 0) & (labels < 1)).any())


def _as_classes(labels: np.ndarray, objective: str | None) -> Labels:
    classes, indices = encode_classes(labels)
    return Labels(indices, objective or ("logistic" if len(classes) == 2 else "softmax"), classes)


def _quantities(file: TableFile, names: Sequence[str], objective: str | None) -> Labels:
    advice = "correct it, or for classes pass --objective softmax"
    if len(names) == 2 and objective and STORED[objective].means_of == SURVIVAL:
        upper = nearest_floats(file.numbers(names[1])).to_numpy()
        columns = [numbers(file, names[0], advice), np.where(np.isnan(upper), np.inf, upper)]
    else:
        columns = [numbers(file, name, advice) for name in names]
    values = np.stack(columns, axis=1)
    is_multilabel = not objective and len(names) > 1 and _look_like_classes(values)
    return Labels(values, objective or ("logistic" if is_multilabel else "squared_error"))


def _as_written(file: TableFile, name: str, labels: np.ndarray) -> np.ndarray:
    """Classes such as 007, 1.10 and $5 are names. Fractions that rarely recur are a quantity."""
    if not file.is_untyped(name) or labels.dtype.kind not in "iuf":
        return labels
    spellings = pc.unique(words := file.words(name))
    if units.has_amounts(file, name):
        are_names = len(spellings) <= USUAL_CLASSES
    elif (labels != np.floor(labels)).any():
        are_names = len(spellings) <= min(USUAL_CLASSES, len(labels) // 2)
    else:
        are_names = count(matching(spellings, r"^0\d")) > 0
    return words.to_numpy() if are_names else labels  # type: ignore[no-any-return]


def new_labels(file: TableFile, names: Sequence[str], objective: str | None) -> Labels:
    """The labels of a training file. Without an `objective`, they choose it."""
    if len(names) == 1:
        labels = complete(file, file.column(names[0]), names[0])
        classifies = STORED[objective].classifies if objective else _look_like_classes(labels)
        takes_probabilities = not (objective and STORED[objective].loss.softmax)
        if classifies and not (takes_probabilities and _are_probabilities(labels)):
            return _as_classes(_as_written(file, names[0], labels), objective)
    quantities = _quantities(file, names, objective)
    for name, values in zip(names, quantities.values.T, strict=True):
        units.note_unit(file, name, pa.chunked_array([values]))
    return quantities


def libsvm_labels(labels: np.ndarray, objective: str | None) -> Labels:
    """As `new_labels`, for a LibSVM file."""
    are_binary = np.unique(labels).tolist() in ([0, 1], [-1, 1])
    if _are_probabilities(labels) or not (
        STORED[objective].classifies if objective else are_binary
    ):
        return Labels(labels, objective or "squared_error")
    are_whole = (labels == np.clip(np.rint(labels), -(2**53), 2**53)).all()
    return _as_classes(labels.astype(np.int64) if are_whole else labels, objective)


def known_labels(file: TableFile, names: Sequence[str], objective: str, classes: Any) -> Labels:
    """The labels of a file that must have the `classes` of training, if there are any."""
    if classes is None:
        quantities = _quantities(file, names, objective)
        for name, values in zip(names, quantities.values.T, strict=True):
            units.require_trained_unit(file, name, pa.chunked_array([values]), trained_name=name)
        return quantities
    if len(names) > 1:
        raise ValueError(f"{file.path}: training had one column of classes; pass one --target")
    name, known = names[0], np.asarray(classes).tolist()
    as_stored = isinstance(classes[0], str) or not file.is_untyped(name)
    column = file.words(name) if as_stored else file.numbers(name)
    labels = complete(file, column, name)
    if unknown := set(column.unique().to_pylist()) - set(known):
        row, label = next(pair for pair in enumerate(column.to_pylist()) if pair[1] in unknown)
        raise file.fault(name, f"hold the classes of training, {known[:20]}", row, repr(label))
    return Labels(class_numbers(labels, classes), objective, classes)
