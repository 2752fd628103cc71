"""Files with labels, as `Dataset`s: one to train on, or one that follows a model's schema."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import typer

from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.api.fitting import naming
from gbdt_gpu.cli.features import Schema, known_features, new_features, resized
from gbdt_gpu.cli.libsvm import is_libsvm, read_libsvm
from gbdt_gpu.cli.reading import TableFile, mostly_digits
from gbdt_gpu.cli.roles import Roles, complete, numbers
from gbdt_gpu.data.encoding import SURVIVAL
from gbdt_gpu.data.targets import class_numbers, encode_classes
from gbdt_gpu.objectives import STORED, find_objective
from gbdt_gpu.params.columns import Column


class Reading(NamedTuple):
    """How to read further files alike."""

    schema: Schema
    objective: str
    classes: Sequence[Any] | np.ndarray | None


def _looks_like_classes(labels: np.ndarray) -> bool:
    if labels.dtype.kind in "iuf":
        return np.array_equal(np.unique(labels), [0, 1])
    if labels.dtype.kind == "O" and isinstance(labels[0], str):
        return not mostly_digits(pa.array(labels))
    return labels.dtype.kind == "b"


def _are_shares(labels: np.ndarray) -> bool:
    return labels.dtype.kind == "f" and bool(((labels > 0) & (labels < 1)).any())


def _open_table(path: Path, roles: Roles) -> TableFile:
    if not roles.target:
        raise typer.BadParameter("name the column to predict", param_hint="--target")
    file = TableFile(path, keep_empty_rows=False)
    roles.require(file)
    return file


def _open_libsvm(path: Path, roles: Roles) -> tuple[Any, np.ndarray, np.ndarray | None]:
    roles.refuse_for_libsvm(path)
    features, labels, queries = read_libsvm(path, needs_labels=True)
    if not len(labels):
        raise ValueError(f"{path} has no rows")
    if len(bad := np.flatnonzero(~np.isfinite(labels))):
        raise ValueError(f"{path}: the label of data row {bad[0] + 1} is {labels[bad[0]]}")
    if 0 < len(queries) < len(labels):
        raise ValueError(f"{path} has a qid in only {len(queries)} of its {len(labels)} rows")
    return features, labels, queries if len(queries) else None


def _numeric_labels(file: TableFile, names: Sequence[str], objective: str | None) -> np.ndarray:
    advice = "if these are classes, pass --objective softmax"
    if len(names) == 2 and objective and STORED[objective].means_of == SURVIVAL:
        upper = file.numbers(names[1], "bounds are numbers").cast(pa.float64()).to_numpy()
        columns = [numbers(file, names[0], advice), np.where(np.isnan(upper), np.inf, upper)]
        return np.stack(columns, axis=1)
    return np.stack([numbers(file, name, advice) for name in names], axis=1)


def _new_labels(
    file: TableFile, names: Sequence[str], objective: str | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Numeric labels, and the classes that they stand for if the task has any."""
    if len(names) == 1:
        labels = complete(file, file.column(names[0]), names[0])
        classifies = STORED[objective].classifies if objective else _looks_like_classes(labels)
        if classifies and not _are_shares(labels):
            return encode_classes(labels)[::-1]
    return _numeric_labels(file, names, objective), None


def _default_objective(labels: np.ndarray, classes: np.ndarray | None) -> str:
    if classes is not None:
        return "logistic" if len(classes) == 2 else "softmax"
    several = labels.ndim == 2 and labels.shape[1] > 1
    return "logistic" if several and _looks_like_classes(labels) else "squared_error"


def read_new(
    path: Path, roles: Roles, ignore: Sequence[str], given: Any, declared: Sequence[Column]
) -> tuple[Dataset, Reading]:
    """Without a `given` objective, the roles and the labels choose one."""
    by_role = "lambdarank" if roles.qid is not None else "aft" if roles.event is not None else None
    objective = find_objective(given).name if given else by_role
    if is_libsvm(path):
        if ignore:
            raise ValueError(f"{path} is a LibSVM file, which takes no --ignore")
        features, labels, queries = _open_libsvm(path, roles)
        classes, two = None, np.unique(labels).tolist() in ([0, 1], [-1, 1])
        objective = objective or (None if queries is None else "lambdarank")
        if not _are_shares(labels) and (STORED[objective].classifies if objective else two):
            whole = (labels == np.clip(np.rint(labels), -(2**53), 2**53)).all()
            classes, labels = encode_classes(labels.astype(np.int64) if whole else labels)
        objective, others = objective or _default_objective(labels, classes), {"qid": queries}
    else:
        file = _open_table(path, roles)
        file.require([name for name in ignore if name not in file.names], "--ignore")
        features = new_features(file, {*roles.names, *ignore}, declared)
        labels, classes = _new_labels(file, roles.target, objective)
        objective = objective or _default_objective(labels, classes)
        others = roles.others(file, STORED[objective])
    reading = Reading(Schema.of_features(features), objective, classes)
    return Dataset(features, labels, **others), reading


def read_known(path: Path, roles: Roles, reading: Reading, ignore: Sequence[str] = ()) -> Dataset:
    schema, objective, classes = reading
    if is_libsvm(path):
        features, labels, queries = _open_libsvm(path, roles)
        features, others = resized(features, schema.width, path), {"qid": queries}
    else:
        file = _open_table(path, roles)
        features, name = known_features(file, {*roles.names, *ignore}, schema), roles.target[0]
        others = roles.others(file, STORED[objective])
        if classes is None or len(roles.target) > 1:
            labels = _numeric_labels(file, roles.target, objective)
        else:
            is_text = isinstance(classes[0], str)
            labels = complete(file, file.words(name) if is_text else file.column(name), name)
    with naming(str(path)):
        return Dataset(
            features, labels if classes is None else class_numbers(labels, classes), **others
        )
