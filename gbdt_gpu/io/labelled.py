"""Read files with labels as `RawData`: a training file, or one that follows a known layout."""

import ctypes
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import pyarrow as pa

from gbdt_gpu.data.encoding.model_columns import Notation
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.data.table.inputs import InputTable, as_input
from gbdt_gpu.data.table.on_disk import SparseWriter
from gbdt_gpu.data.table.sentinels import without_sentinels
from gbdt_gpu.data.targets.classes import storable
from gbdt_gpu.data.targets.identifiers import class_numbers
from gbdt_gpu.errors import naming
from gbdt_gpu.files import Location
from gbdt_gpu.io import blocks, libsvm, units
from gbdt_gpu.io.features import Schema, known_features, mark_stored_text, new_features
from gbdt_gpu.io.labels import Labels, known_labels, libsvm_labels, new_labels
from gbdt_gpu.io.options import Layout, ReadOptions
from gbdt_gpu.io.parts import LIBSVM, Part, open_parts, unchanging
from gbdt_gpu.io.roles import complete
from gbdt_gpu.io.source import Source
from gbdt_gpu.io.table_file import TableFile
from gbdt_gpu.io.unlabelled import allow_or_refuse, drop_unlabelled


class _Rows(NamedTuple):
    features: Any
    labels: Labels
    others: dict[str, Any]  # the other arguments of `RawData.read`, such as the weights
    notation: Notation
    notes: Sequence[str] = ()


def read_features(
    file: TableFile, options: ReadOptions
) -> tuple[dict[str, blocks.LazyColumn], list[str]]:
    """The feature columns, and notes on what had to be assumed."""
    if options.layout:
        return known_features(file, options.left_out, options.layout.schema), []
    file.require([name for name in options.ignore if name not in file.names], "--ignore")
    return new_features(file, options.left_out, options.declared)


def read_groups_and_times(file: TableFile, options: ReadOptions) -> dict[str, Any]:
    """`Dataset`'s arguments `groups` and `time`."""
    arguments: dict[str, Any] = {}
    if (name := options.group) is not None:
        file.require([name], "--group")
        arguments["groups"] = complete(file, file.categories(name), name)
    if (name := options.time) is not None:
        file.require([name], "--time")
        columns, _ = new_features(file, set(file.names) - {name}, declared=())
        times = blocks.in_memory(columns)
        complete(file, times[name], name)
        arguments["time"] = as_input(times)
    return arguments


def _read_table(name: str, parts: Sequence[Part], options: ReadOptions, on_disk: bool) -> _Rows:
    roles, layout = options.roles, options.layout
    roles.require_target(name)
    source = Source(name, parts, options.hints, layout.schema.categories_by_name if layout else {})
    roles.require(file := TableFile.whole(source, on_disk))
    left_out = allow_or_refuse(drop_unlabelled(file, options), options)
    if not layout and not source.is_text:
        mark_stored_text(file, options.left_out, options.declared)
    columns, notes = read_features(file, options)
    if layout:
        labels = known_labels(file, roles.target, layout.objective, layout.classes)
    else:
        labels = new_labels(file, roles.target, options.settled_objective)
    quantities = labels.values.T if labels.classes is None else ()
    features = (column.load() for column in columns.values())
    file.refuse_sums(chain(features, (pa.chunked_array([values]) for values in quantities)))
    others = roles.others(file, labels.objective) | read_groups_and_times(file, options)
    if layout:
        units.require_trained_units(file, roles.weights_and_offsets)
    else:
        for column in roles.weights_and_offsets:
            units.note_unit(file, column, file.numbers(column))
    for path, header in source.headers.items():
        if header.line > 1:
            notes.insert(0, f"the header of {path!r} is on {source.row_noun} {header.line}")
            break
    if on_disk:
        table = blocks.on_disk(columns, len(file), options.hints.missing)
    else:
        table = blocks.in_memory(columns)
    shown = Notation(options.hints.missing, source.styles, source.units)
    notation = options.hints.notation if layout else shown
    return _Rows(table, labels, others, notation, [*notes, *left_out])


def _read_libsvm(name: str, parts: Sequence[Part], options: ReadOptions, on_disk: bool) -> _Rows:
    hints, layout = options.hints, options.layout
    if options.ignore and not layout:
        raise ValueError(f"{name} is a LibSVM file, which takes no --ignore")
    if options.group is not None or options.time is not None:
        raise ValueError(f"{name} is a LibSVM file, which takes no --group or --time")
    options.roles.refuse_for_libsvm(name)
    matrices, writer = [], SparseWriter() if on_disk else None

    def take(matrix: Any) -> None:
        if writer is None:
            matrices.append(matrix)
            return
        with naming(name):
            writer.add(without_sentinels(as_input(matrix), hints.missing).table)

    width = layout.schema.width if layout else None
    values, queries, unlabelled = libsvm.read_labelled(
        parts, hints.encoding, width, name, take, missing_words=hints.missing
    )
    notes = allow_or_refuse(unlabelled, options)
    if layout:
        with naming(name):
            values = values if layout.classes is None else class_numbers(values, layout.classes)
        labels = Labels(values, layout.objective, layout.classes)
    else:
        ranking = None if queries is None else "lambdarank"
        labels = libsvm_labels(values, options.settled_objective or ranking)
    features = writer.result() if writer else libsvm.stacked(matrices)
    return _Rows(features, labels, {"qid": queries}, hints.notation, notes)


def read_parts(
    path: Location, parts: Sequence[Part], options: ReadOptions, on_disk: bool = False
) -> tuple[RawData, Layout]:
    """As `read_whole`, from files that are open already."""
    read = _read_libsvm if parts[0].kind == LIBSVM else _read_table
    features, labels, others, notation, notes = read(str(path), parts, options, on_disk)
    with naming(str(path)):
        data = RawData.read(features, labels.values, **others)
        if labels.classes is not None:
            data = replace(data, classes=tuple(map(storable, labels.classes)))
        # On disk, the features have lost their missing words already.
        is_on_disk = isinstance(features, InputTable)
        data = replace(data, notation=notation) if is_on_disk else data.written_in(notation)
        if options.layout:
            data = replace(data, features=units.as_checked(data.features, options.hints))
            return data, options.layout._replace(notes=notes)
        data.features.require_readable()
    # What is still text has been judged, and the fit must leave it as categories.
    data = replace(data, features=data.features.with_categories(data.features.coded))
    schema = Schema.of_features(data.features, options.declared)
    return data, Layout(schema, labels.objective, labels.classes, notation, notes)


def read_whole(
    path: Location, options: ReadOptions, on_disk: bool = False
) -> tuple[RawData, Layout]:
    """Read a file, folder or pattern. `on_disk` changes nothing but where the features are kept."""
    with open_parts(path, options.hints.encoding) as parts, unchanging(parts):
        result = read_parts(path, parts, options, on_disk)
    # Allocators keep what is freed, in case it is needed again. Training has no use for it.
    pa.default_memory_pool().release_unused()
    with suppress(AttributeError):  # only glibc has this
        ctypes.CDLL(None).malloc_trim(0)
    return result
