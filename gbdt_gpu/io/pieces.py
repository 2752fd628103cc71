"""Parquet and Arrow in pieces, for a cluster's workers. Together they give the rows of one reading.

These files have their types, so a piece is a file or a row group. For text, see `shares`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdt_gpu.data.table.inputs import as_input
from gbdt_gpu.data.table.sentinels import without_sentinels
from gbdt_gpu.data.targets.identifiers import class_numbers
from gbdt_gpu.files import Location
from gbdt_gpu.io import blocks as shelved
from gbdt_gpu.io import columnar
from gbdt_gpu.io.features import Schema, known_columns, new_features
from gbdt_gpu.io.hints import Hints
from gbdt_gpu.io.job import Job, Reading
from gbdt_gpu.io.labels import default_objective, known_labels, new_labels
from gbdt_gpu.io.listing import find_files, partition_of
from gbdt_gpu.io.parts import ARROW, PARQUET, Part, open_parts
from gbdt_gpu.io.shares import Share, with_declared
from gbdt_gpu.io.source import Block, Source, common_types, with_types
from gbdt_gpu.io.table_file import TableFile
from gbdt_gpu.objectives import STORED
from gbdt_gpu.params import MAX_CLASSES

# With fewer files than so many for each worker, Parquet is cut by row groups.
_FILES_EACH = 4


class Piece(NamedTuple):
    file: Location
    group: int | None
    # What the names of its folders give to every row.
    cells: Mapping[str, pa.Scalar]
    notes: Sequence[str]
    # Those that all the files have together, in the order of the first.
    types: Mapping[str, pa.DataType]


class _InMemory(Source):
    """There is no file in which to look for other cells."""

    def survey(self, signs: Mapping[str, str], name: str) -> set[str]:
        return set()


def _table_file(name: str, table: pa.Table, hints: Hints, first: int = 1) -> TableFile:
    """It may lack some of the columns that the `hints` name."""
    part = Part(name, None, PARQUET, {})  # type: ignore[arg-type]
    formats = {key: own for key, own in hints.date_formats.items() if key in table.column_names}
    source = _InMemory(name, [part], replace(hints, date_formats=formats))
    return TableFile(source, [Block(part, table, first + np.arange(len(table)))])


def _cells(
    path: Location, listed: list[dict[str, str]], job: Job
) -> tuple[list[dict[str, pa.Scalar]], list[str]]:
    """Folders' names are text, and get their types from all the files' together."""
    if any(each.keys() != listed[0].keys() for each in listed):
        raise ValueError(f"the folders of {path} must name the same columns")
    if not listed[0]:
        return [{}] * len(listed), []
    file = _table_file(str(path), pa.Table.from_pylist(listed), job.hints)
    file.source.untyped.update(listed[0])
    known = job.reading.schema if job.reading else None
    texts = [known.names[at] for at in known.categories] if known and known.names else job.declared
    # Labels stay text until the objective is known.
    plain = job.left_out.intersection(listed[0])
    columns, notes = {name: file.stored(name) for name in plain}, list[str]()
    if job.roles.qid in plain:
        columns[job.roles.qid] = file.categories(job.roles.qid)
    if features := [name for name in listed[0] if name not in plain]:
        held, notes = new_features(file, plain, [name for name in features if name in texts])
        columns |= {name: own.load() for name, own in held.items()}
    return [{name: own[at] for name, own in columns.items()} for at in range(len(listed))], notes


def find_pieces(path: Location, job: Job, n_workers: int) -> list[Piece] | None:
    """None for text."""
    root, files = find_files(path)
    if not all(file.is_file() for file in files):
        raise ValueError(f"the workers cannot read {path}, which is a pipe; save it as a file")
    files = [file for file in files if file.stat().st_size] or files
    groups: list[Sequence[int | None]] = [[None]] * len(files)
    for index, file in enumerate(files if len(files) < _FILES_EACH * n_workers else files[:1]):
        with open_parts(file, job.hints.encoding) as (part,):
            if part.kind not in (PARQUET, ARROW):
                return None
            if len(files) < _FILES_EACH * n_workers:
                groups[index] = range(len(columnar.row_groups(part))) or [None]
    job.roles.require_target(path)
    cells, notes = _cells(path, [partition_of(file, root) for file in files], job)
    own = zip(files, groups, cells, strict=True)
    return [Piece(file, group, cell, notes, {}) for file, listed, cell in own for group in listed]


def schema_of(file: Location) -> pa.Schema:
    with open_parts(file, None) as (part,):
        if part.kind not in (PARQUET, ARROW):
            raise ValueError(f"{part.name} reads as {part.kind}, unlike the first file")
        return columnar.read_schema(part)


def typed(pieces: Sequence[Piece], schemas: Mapping[Location, pa.Schema], job: Job) -> list[Piece]:
    """With the columns that one reading of all their files would give them."""
    types = common_types((str(file), own) for file, own in schemas.items())
    first, cells = pieces[0].file, pieces[0].cells
    names = {*schemas[first].names, *cells}
    for file, own in schemas.items():
        if odd := sorted(names ^ {*own.names, *cells}):
            raise ValueError(
                f"{first} and {file} must have the same columns, but only one has {odd[0]!r}"
            )
    if odd := sorted(job.hints.date_formats.keys() - names):
        raise ValueError(f"{first} has no column {odd[0]!r} (--date-format)")
    return [piece._replace(types=types) for piece in pieces]


def _opened(piece: Piece, job: Job, only: Sequence[str] | None = None) -> TableFile:
    with open_parts(piece.file, None) as (part,):
        table = pa.concat_tables(columnar.read_tables(part, piece.group, only))
        first = 1 + sum(columnar.row_groups(part)[: piece.group or 0])
        categorical = columnar.categorical_columns(part)
    n_rows, table = len(table), with_types(table, piece.types, part.name)
    table = table.select([key for key in piece.types if key in table.column_names])
    added = [name for name in piece.cells if name not in table.column_names]
    for name in added:
        table = table.append_column(name, pa.repeat(piece.cells[name], n_rows))
    file = _table_file(part.name, table, job.hints, first)
    file.source.categorical = categorical
    file.source.untyped.update(job.roles.names.intersection(added) - {job.roles.qid})
    job.roles.require(file)
    return file


def survey_labels(piece: Piece, job: Job) -> tuple[int, list[pa.Array]]:
    """Its rows, and each target's distinct values, up to more than there could be classes."""
    file = _opened(piece, job, sorted(job.roles.names))
    columns = map(file.decoded, job.roles.target)
    return len(file), [pc.unique(own).drop_null()[: 2 * MAX_CLASSES] for own in columns]


def settle_labels(
    path: Location, first: Piece, surveys: Sequence[tuple[int, list[pa.Array]]], job: Job
) -> tuple[str, np.ndarray | None]:
    """The objective and the classes."""
    if not (n_rows := sum(count for count, _ in surveys)):
        raise ValueError(f"{path} has no rows")
    columns = {}
    for at, name in enumerate(job.roles.target):
        tables = [pa.table({name: own[at]}) for _, own in surveys]
        values = pc.unique(pa.concat_tables(tables, promote_options="permissive")[name])
        # Whether numbers can be classes depends on there being many rows for each.
        count = min(n_rows, 20 * MAX_CLASSES)
        columns[name] = (
            values.take(np.arange(count) % len(values)) if len(values) else pa.nulls(count)
        )
    file = _table_file(f"the labels of {path}", pa.table(columns), job.hints)
    file.source.untyped.update(first.cells.keys() - first.types.keys())
    objective = job.settled_objective
    labels, classes = new_labels(file, job.roles.target, objective)
    return objective or default_objective(labels, classes), classes


def read_piece(piece: Piece, job: Job, objective: str, classes: Any) -> Share | None:
    """None if it has no rows."""
    file, roles, notes = _opened(piece, job), job.roles, list[str]()
    if not len(file):
        return None
    if job.reading:
        columns = known_columns(file, job.left_out, job.reading.schema)
    else:
        file.require([name for name in job.ignore if name not in file.names], "--ignore")
        columns, notes = new_features(file, job.left_out, job.declared)
    given = without_sentinels(as_input(shelved.in_memory(columns)), job.hints.missing)
    # The workers judge all other text together, when the fit begins.
    settled = file.source.categorical | piece.cells.keys()
    given = given.with_categories(
        at for at, name in enumerate(columns) if name in settled and at in given.coded
    )
    labels = known_labels(file, roles.target, objective, classes)
    block = {"X": given, "y": labels if classes is None else class_numbers(labels, classes)}
    coded = with_declared(given, job).coded
    levels = {at: own.categories for at, own in coded.items()}
    schema = Schema(given.names, given.table.shape[1], levels, given.times)
    return Share(
        block | roles.others(file, STORED[objective]),
        Reading(schema, objective, classes, job.hints.styles, [*piece.notes, *notes]),
    )
