"""Files with labels, as `RawData`: one to train on, or one that follows a model's schema."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from gbdt_gpu.data.external.on_disk import SparseSpooler
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.data.table.inputs import Input, as_input
from gbdt_gpu.data.table.sentinels import are_sentinels, without_sentinels
from gbdt_gpu.data.targets.classes import storable
from gbdt_gpu.data.targets.identifiers import class_numbers
from gbdt_gpu.errors import naming
from gbdt_gpu.files import Location
from gbdt_gpu.io import blocks as shelved
from gbdt_gpu.io.features import Schema, known_columns, new_features
from gbdt_gpu.io.hints import Hints
from gbdt_gpu.io.job import Job, Reading
from gbdt_gpu.io.labels import default_objective, known_labels, new_labels, numbered_labels
from gbdt_gpu.io.libsvm import read_labelled, stacked
from gbdt_gpu.io.parts import LIBSVM, Part, open_parts, unchanging
from gbdt_gpu.io.source import Source
from gbdt_gpu.io.stored_text import mark_text_for_training
from gbdt_gpu.io.table_file import TableFile
from gbdt_gpu.objectives import STORED


def _open_table(path: Location, parts: Sequence[Part], job: Job, on_disk: bool) -> TableFile:
    job.roles.require_target(path)
    categories = job.reading.schema.categories_by_name if job.reading else None
    file = TableFile.whole(Source(str(path), parts, job.hints, categories), on_disk)
    job.roles.require(file)
    return file


def _open_libsvm(
    path: Location, parts: Sequence[Part], job: Job, on_disk: bool
) -> tuple[Any, np.ndarray, np.ndarray | None]:
    job.roles.refuse_for_libsvm(path)
    blocks, spooler, hints = [], SparseSpooler() if on_disk else None, job.hints
    width = job.reading.schema.width if job.reading else None

    def take(block: Any) -> None:
        if spooler is None:
            blocks.append(block)
            return
        with naming(str(path)):
            spooler.add(without_sentinels(as_input(block), hints.missing).table)

    labels, queries = read_labelled(parts, hints.encoding, width, str(path), take)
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


def _dataset(
    features: Any, labels: np.ndarray, others: dict[str, Any], hints: Hints, classes: Any
) -> RawData:
    """With `classes`, the labels are their indices."""
    data = RawData.read(features, labels, **others)
    data = replace(data, classes=None if classes is None else tuple(map(storable, classes)))
    if isinstance(features, Input):  # on disk, where it has lost its missing words already
        return replace(data, notation=hints.notation)
    return data.written_in(hints.notation)


def _skipped_lines(source: Source) -> list[str]:
    skipping = [(name, header.line) for name, header in source.headers.items() if header.line > 1]
    return [f"the header of {name!r} is on line {line}" for name, line in skipping[:1]]


def _read_new(
    path: Location, parts: Sequence[Part], job: Job, on_disk: bool
) -> tuple[RawData, Reading]:
    hints, roles, objective, notes = job.hints, job.roles, job.settled_objective, list[str]()
    if parts[0].kind == LIBSVM:
        if job.ignore:
            raise ValueError(f"{path} is a LibSVM file, which takes no --ignore")
        features, labels, queries = _open_libsvm(path, parts, job, on_disk)
        objective = objective or (None if queries is None else "lambdarank")
        labels, classes = numbered_labels(labels, objective)
        objective, others = objective or default_objective(labels, classes), {"qid": queries}
    else:
        file = _open_table(path, parts, job, on_disk)
        file.require([name for name in job.ignore if name not in file.names], "--ignore")
        mark_text_for_training(file, job.left_out, job.declared)
        columns, notes = new_features(file, job.left_out, job.declared)
        notes = _skipped_lines(file.source) + notes
        labels, classes = new_labels(file, roles.target, objective)
        _refuse_sums(file, columns, labels)
        objective = objective or default_objective(labels, classes)
        others = roles.others(file, STORED[objective])
        hints = replace(hints, styles=file.source.styles)
        features = _table(file, columns)
    with naming(str(path)):
        dataset = _dataset(features, labels, others, hints, classes)
        dataset.features.require_readable()
    # What is still text has been judged, and the fit must leave it as categories.
    dataset = replace(dataset, features=dataset.features.with_categories(dataset.features.coded))
    schema = Schema.of_features(dataset.features, job.declared)
    return dataset, Reading(schema, objective, classes, hints.styles, notes)


def read_known(path: Location, parts: Sequence[Part], job: Job, on_disk: bool = False) -> RawData:
    """Parts that are open already, as `job.reading` says."""
    assert job.reading is not None
    roles, objective, classes = job.roles, job.reading.objective, job.reading.classes
    if parts[0].kind == LIBSVM:
        features, labels, queries = _open_libsvm(path, parts, job, on_disk)
        others = {"qid": queries}
    else:
        file = _open_table(path, parts, job, on_disk)
        columns = known_columns(file, job.left_out, job.reading.schema)
        others = roles.others(file, STORED[objective])
        labels = known_labels(file, roles.target, objective, classes)
        _refuse_sums(file, columns, labels)
        features = _table(file, columns)
    with naming(str(path)):
        labels = labels if classes is None else class_numbers(labels, classes)
        return _dataset(features, labels, others, job.hints, classes)


@shelved.giving_memory_back()
def read_whole(path: Location, job: Job, on_disk: bool = False) -> tuple[RawData, Reading]:
    """`on_disk` changes nothing but where the features are kept."""
    with open_parts(path, job.hints.encoding) as parts, unchanging(parts):
        if job.reading:
            return read_known(path, parts, job, on_disk), job.reading
        return _read_new(path, parts, job, on_disk)
