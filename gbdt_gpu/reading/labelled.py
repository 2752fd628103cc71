"""Files with labels, as `Dataset`s: one to train on, or one that follows a model's schema."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import typer

from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.api.fitting import naming
from gbdt_gpu.data.inputs import Input, as_input
from gbdt_gpu.data.sentinels import are_sentinels, without_sentinels
from gbdt_gpu.data.spooling import SparseSpooler
from gbdt_gpu.data.statistics import SURVIVAL
from gbdt_gpu.data.targets import USUAL_CLASSES, class_numbers, encode_classes
from gbdt_gpu.files import Location
from gbdt_gpu.objectives import STORED, find_objective
from gbdt_gpu.params.columns import Column
from gbdt_gpu.reading import shelved
from gbdt_gpu.reading.cells import first, matching, mostly_digits
from gbdt_gpu.reading.features import Schema, known_columns, new_features, resized
from gbdt_gpu.reading.hints import Hints
from gbdt_gpu.reading.libsvm import read_labelled, stacked
from gbdt_gpu.reading.parts import LIBSVM, Part, open_parts, unchanging
from gbdt_gpu.reading.roles import Roles, complete, numbers
from gbdt_gpu.reading.source import Source
from gbdt_gpu.reading.table_file import TableFile


class Reading(NamedTuple):
    """How to read further files alike."""

    schema: Schema
    objective: str
    classes: Sequence[Any] | np.ndarray | None
    notes: Sequence[str] = ()  # what had to be assumed in the first


def _looks_like_classes(labels: np.ndarray) -> bool:
    if labels.dtype.kind in "iuf":
        return np.array_equal(np.unique(labels), [0, 1])
    if labels.dtype.kind == "O" and isinstance(labels[0], str):
        return not mostly_digits(pa.array(labels))
    return labels.dtype.kind == "b"


def _are_shares(labels: np.ndarray) -> bool:
    return labels.dtype.kind == "f" and bool(((labels > 0) & (labels < 1)).any())


def _open_table(
    path: Location, parts: Sequence[Part], roles: Roles, hints: Hints, on_disk: bool
) -> TableFile:
    if not roles.target:
        raise typer.BadParameter("name the column to predict", param_hint="--target")
    file = TableFile.whole(Source(str(path), parts, hints), on_disk)
    roles.require(file)
    return file


def _open_libsvm(
    path: Location, parts: Sequence[Part], roles: Roles, hints: Hints, on_disk: bool, width: int = 0
) -> tuple[Any, np.ndarray, np.ndarray | None]:
    roles.refuse_for_libsvm(path)
    blocks, spooler, warned = [], SparseSpooler() if on_disk else None, False

    def take(block: Any) -> None:
        nonlocal warned
        if width:
            is_wider = block.shape[1] > width
            block, warned = resized(block, width, path, not warned), warned or is_wider
        if spooler is None:
            blocks.append(block)
            return
        with naming(str(path)):
            spooler.add(without_sentinels(as_input(block), hints.missing).table)

    labels, queries = read_labelled(parts, hints.encoding, str(path), take)
    if (marked := are_sentinels(labels, hints.missing)).any():
        raise ValueError(f"{path}: row {marked.argmax() + 1} has a label that --missing names")
    return spooler.result() if spooler else stacked(blocks), labels, queries


def _refuse_sums(file: TableFile, features: Mapping[str, shelved.Held], labels: np.ndarray) -> None:
    """Classes come as a vector, and quantities as columns."""
    quantities = labels.T if labels.ndim == 2 else ()
    columns = (column.load() for column in features.values())
    file.refuse_sums(chain(columns, (pa.chunked_array([each]) for each in quantities)))


def _table(file: TableFile, columns: Mapping[str, shelved.Held]) -> Input | pa.Table:
    if file.is_on_disk:
        return shelved.on_disk(columns, len(file), file.source.hints.missing)
    return shelved.in_memory(columns)


def _dataset(features: Any, labels: np.ndarray, others: dict[str, Any], hints: Hints) -> Dataset:
    dataset = Dataset(features, labels, **others)
    if isinstance(features, Input):  # on disk, where it has lost its missing words already
        dataset._notation = hints.notation
    return dataset._written_in(hints.notation)


def _skipped_lines(source: Source) -> list[str]:
    skipping = [(name, header.line) for name, header in source.headers.items() if header.line > 1]
    return [f"the header of {name!r} is on line {line}" for name, line in skipping[:1]]


def _numeric_labels(file: TableFile, names: Sequence[str], objective: str | None) -> np.ndarray:
    advice = "correct it, or for classes pass --objective softmax"
    if len(names) == 2 and objective and STORED[objective].means_of == SURVIVAL:
        upper = file.numbers(names[1], "correct it").cast(pa.float64(), safe=False).to_numpy()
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


def _numbered_labels(
    labels: np.ndarray, objective: str | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """As `new_labels`, for a LibSVM file."""
    two = np.unique(labels).tolist() in ([0, 1], [-1, 1])
    if _are_shares(labels) or not (STORED[objective].classifies if objective else two):
        return labels, None
    whole = (labels == np.clip(np.rint(labels), -(2**53), 2**53)).all()
    return encode_classes(labels.astype(np.int64) if whole else labels)[::-1]


def objective_given(given: Any, roles: Roles) -> str | None:
    by_role = "lambdarank" if roles.qid is not None else "aft" if roles.event is not None else None
    return find_objective(given).name if given else by_role


@shelved.giving_memory_back()
def read_new(
    path: Location,
    hints: Hints,
    roles: Roles,
    ignore: Sequence[str],
    given: Any,
    declared: Sequence[Column],
    on_disk: bool = False,
) -> tuple[Dataset, Reading]:
    """Without a `given` objective, the roles and the labels choose one.

    `on_disk` changes nothing but where the features are kept.
    """
    objective = objective_given(given, roles)
    notes: list[str] = []
    with open_parts(path, hints.encoding) as parts, unchanging(parts):
        if parts[0].kind == LIBSVM:
            if ignore:
                raise ValueError(f"{path} is a LibSVM file, which takes no --ignore")
            features, labels, queries = _open_libsvm(path, parts, roles, hints, on_disk)
            objective = objective or (None if queries is None else "lambdarank")
            labels, classes = _numbered_labels(labels, objective)
            objective, others = objective or default_objective(labels, classes), {"qid": queries}
        else:
            file = _open_table(path, parts, roles, hints, on_disk)
            file.require([name for name in ignore if name not in file.names], "--ignore")
            columns, notes = new_features(file, {*roles.names, *ignore}, declared)
            notes = _skipped_lines(file.source) + notes
            labels, classes = new_labels(file, roles.target, objective)
            _refuse_sums(file, columns, labels)
            objective = objective or default_objective(labels, classes)
            others = roles.others(file, STORED[objective])
            hints = replace(hints, styles=file.source.styles)
            features = _table(file, columns)
    with naming(str(path)):
        dataset = _dataset(features, labels, others, hints)
        dataset._input.require_readable()
    return dataset, Reading(Schema.of_dataset(dataset, declared), objective, classes, notes)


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


@shelved.giving_memory_back()
def read_known(
    path: Location,
    hints: Hints,
    roles: Roles,
    reading: Reading,
    ignore: Sequence[str] = (),
    on_disk: bool = False,
) -> Dataset:
    with open_parts(path, hints.encoding) as parts, unchanging(parts):
        return read_parts(path, parts, hints, roles, reading, ignore, on_disk)


def read_parts(
    path: Location,
    parts: Sequence[Part],
    hints: Hints,
    roles: Roles,
    reading: Reading,
    ignore: Sequence[str] = (),
    on_disk: bool = False,
) -> Dataset:
    schema, objective, classes, _ = reading
    if parts[0].kind == LIBSVM:
        features, labels, queries = _open_libsvm(path, parts, roles, hints, on_disk, schema.width)
        others = {"qid": queries}
    else:
        file = _open_table(path, parts, roles, hints, on_disk)
        columns = known_columns(file, {*roles.names, *ignore}, schema)
        others = roles.others(file, STORED[objective])
        labels = known_labels(file, roles.target, objective, classes)
        _refuse_sums(file, columns, labels)
        features = _table(file, columns)
    with naming(str(path)):
        labels = labels if classes is None else class_numbers(labels, classes)
        return _dataset(features, labels, others, hints)
