"""A file's labels: as classes or as quantities, and the objective that they suggest."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdt_gpu.data.encoding.statistics import SURVIVAL
from gbdt_gpu.data.table.text.cells import first, matching, mostly_digits
from gbdt_gpu.data.targets.identifiers import USUAL_CLASSES, encode_classes
from gbdt_gpu.io.casting import nearest_floats
from gbdt_gpu.io.roles import complete, numbers
from gbdt_gpu.io.table_file import TableFile
from gbdt_gpu.objectives import STORED


def _looks_like_classes(labels: np.ndarray) -> bool:
    if labels.dtype.kind in "iuf":
        return np.array_equal(np.unique(labels), [0, 1])
    if labels.dtype.kind == "O" and isinstance(labels[0], str):
        return not mostly_digits(pa.array(labels))
    return labels.dtype.kind == "b"


def _are_shares(labels: np.ndarray) -> bool:
    return labels.dtype.kind == "f" and bool(((labels > 0) & (labels < 1)).any())


def _numeric_labels(file: TableFile, names: Sequence[str], objective: str | None) -> np.ndarray:
    advice = "correct it, or for classes pass --objective softmax"
    if len(names) == 2 and objective and STORED[objective].means_of == SURVIVAL:
        upper = nearest_floats(file.numbers(names[1], "correct it")).to_numpy()
        columns = [numbers(file, names[0], advice), np.where(np.isnan(upper), np.inf, upper)]
        return np.stack(columns, axis=1)
    return np.stack([numbers(file, name, advice) for name in names], axis=1)


def _as_written(file: TableFile, name: str, labels: np.ndarray) -> np.ndarray:
    """Classes such as 007 and 1.10 are names. Fractions that rarely recur are still a quantity."""
    if not file.is_untyped(name) or labels.dtype.kind not in "iuf":
        return labels
    spellings = pc.unique(words := file.words(name))
    if (labels != np.floor(labels)).any():
        are_names = len(spellings) <= min(USUAL_CLASSES, len(labels) // 2)
    else:
        are_names = first(matching(spellings, r"^0\d")) is not None
    return words.to_numpy() if are_names else labels  # type: ignore[no-any-return]


def new_labels(
    file: TableFile, names: Sequence[str], objective: str | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Numeric labels, and the classes that they stand for if the task has any."""
    if len(names) == 1:
        labels = complete(file, file.column(names[0]), names[0])
        classifies = STORED[objective].classifies if objective else _looks_like_classes(labels)
        takes_shares = not (objective and STORED[objective].loss.softmax)
        if classifies and not (takes_shares and _are_shares(labels)):
            return encode_classes(_as_written(file, names[0], labels))[::-1]
    return _numeric_labels(file, names, objective), None


def default_objective(labels: np.ndarray, classes: np.ndarray | None) -> str:
    if classes is not None:
        return "logistic" if len(classes) == 2 else "softmax"
    several = labels.ndim == 2 and labels.shape[1] > 1
    return "logistic" if several and _looks_like_classes(labels) else "squared_error"


def numbered_labels(
    labels: np.ndarray, objective: str | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """As `new_labels`, for a LibSVM file."""
    two = np.unique(labels).tolist() in ([0, 1], [-1, 1])
    if _are_shares(labels) or not (STORED[objective].classifies if objective else two):
        return labels, None
    whole = (labels == np.clip(np.rint(labels), -(2**53), 2**53)).all()
    return encode_classes(labels.astype(np.int64) if whole else labels)[::-1]


def _known_classes(file: TableFile, name: str, classes: Sequence[Any] | np.ndarray) -> np.ndarray:
    as_stored = isinstance(classes[0], str) or not file.is_untyped(name)
    column = file.words(name) if as_stored else file.numbers(name, "correct it")
    labels, known = complete(file, column, name), np.asarray(classes).tolist()
    if unknown := set(column.unique().to_pylist()) - set(known):
        row, label = next((i, own) for i, own in enumerate(column.to_pylist()) if own in unknown)
        raise file.fault(name, f"hold the classes of training, {known[:20]}", row, repr(label))
    return labels


def known_labels(file: TableFile, names: Sequence[str], objective: str, classes: Any) -> np.ndarray:
    if classes is None or len(names) > 1:
        return _numeric_labels(file, names, objective)
    return _known_classes(file, names[0], classes)
