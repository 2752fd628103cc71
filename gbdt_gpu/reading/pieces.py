"""Files in pieces, for a cluster's workers to read. Together they give the rows of one reading.

Parquet and Arrow have their types, so a piece is a file or a row group. A text file's types are
judged on all its rows, so each worker reads it all, by way of its disk, and keeps a share.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import typer

from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.data.inputs import Input, as_input
from gbdt_gpu.data.sentinels import without_sentinels
from gbdt_gpu.data.sparse import from_scipy
from gbdt_gpu.data.targets import class_numbers
from gbdt_gpu.files import Location, digest
from gbdt_gpu.objectives import STORED
from gbdt_gpu.params import MAX_CLASSES
from gbdt_gpu.params.columns import Column, positions
from gbdt_gpu.reading import columnar, labelled, shelved
from gbdt_gpu.reading.features import Schema, known_columns, new_features
from gbdt_gpu.reading.hints import Hints
from gbdt_gpu.reading.labelled import Reading
from gbdt_gpu.reading.parts import ARROW, PARQUET, Part, find_files, open_parts, partition_of
from gbdt_gpu.reading.roles import Roles
from gbdt_gpu.reading.source import Block, Source, common_types, with_types
from gbdt_gpu.reading.table_file import TableFile

# With fewer files than so many for each worker, Parquet is cut by row groups.
_FILES_EACH = 4


@dataclass(frozen=True)
class Job:
    """The command's flags; and the `reading`, once it is known."""

    hints: Hints
    roles: Roles
    ignore: Sequence[str]
    objective: Any
    declared: Sequence[Column]
    reading: Reading | None = None


class Piece(NamedTuple):
    file: Location
    group: int | None
    # What the names of its folders give to every row.
    cells: Mapping[str, pa.Scalar]
    notes: Sequence[str]
    # Those that all the files have together, in the order of the first.
    types: Mapping[str, pa.DataType]


class Read(NamedTuple):
    """Some rows as the arguments of `Dataset`, and what was found out about them."""

    block: dict[str, Any]
    reading: Reading
    styles: Mapping[str, str]


def _table_file(name: str, table: pa.Table, hints: Hints, first: int = 1) -> TableFile:
    """It may lack some of the columns that the `hints` name."""
    part = Part(name, None, PARQUET, {})  # type: ignore[arg-type]
    formats = {key: own for key, own in hints.date_formats.items() if key in table.column_names}
    hints = replace(hints, date_formats=formats)
    source = Source(name, [part], hints)
    source.survey = lambda signs, name: set()  # type: ignore[method-assign]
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
    texts = [known.names[at] for at in known.levels] if known and known.names else job.declared
    # Labels stay text until the objective is known.
    plain = {*job.roles.names, *job.ignore}.intersection(listed[0])
    columns, notes = {name: file.stored(name) for name in plain}, list[str]()
    if job.roles.qid in plain:
        columns[job.roles.qid] = file.levels(job.roles.qid)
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
    if not job.roles.target:
        raise typer.BadParameter("name the column to predict", param_hint="--target")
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


def digest_of_file(file: Location) -> str:
    if isinstance(file, Path):
        with file.open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest()
    found = hashlib.sha256()
    for block in file.blocks():
        found.update(block)
    return found.hexdigest()


def digest_of_reading(path: Location, job: Job) -> str:
    """All that decides the rows, beside the files' bytes and what a checkpoint knows anyway."""
    root, files = find_files(path)
    cells = [partition_of(file, root) for file in files]
    return digest(map(repr, (cells, job.hints, job.roles.recorded(), sorted(job.ignore))))


def _opened(piece: Piece, job: Job, only: Sequence[str] | None = None) -> TableFile:
    with open_parts(piece.file, None) as (part,):
        table = pa.concat_tables(columnar.read_tables(part, piece.group, only))
        first = 1 + sum(columnar.row_groups(part)[: piece.group or 0])
    n_rows, table = len(table), with_types(table, piece.types)
    table = table.select([key for key in piece.types if key in table.column_names])
    added = [name for name in piece.cells if name not in table.column_names]
    for name in added:
        table = table.append_column(name, pa.repeat(piece.cells[name], n_rows))
    file = _table_file(part.name, table, job.hints, first)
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
    objective = labelled.objective_given(job.objective, job.roles)
    labels, classes = labelled.new_labels(file, job.roles.target, objective)
    return objective or labelled.default_objective(labels, classes), classes


def _with_declared(given: Input, job: Job) -> Input:
    named = job.declared if given.names else ()
    return given.with_levels(
        positions("--categorical-features", named, given.table.shape[1], given.names)
    )


def read_piece(piece: Piece, job: Job, objective: str, classes: Any) -> Read | None:
    """None if it has no rows."""
    file, roles, notes = _opened(piece, job), job.roles, list[str]()
    if not len(file):
        return None
    left_out = {*roles.names, *job.ignore}
    if job.reading:
        columns = known_columns(file, left_out, job.reading.schema)
    else:
        file.require([name for name in job.ignore if name not in file.names], "--ignore")
        columns, notes = new_features(file, left_out, job.declared)
    given = without_sentinels(as_input(shelved.in_memory(columns)), job.hints.missing)
    labels = labelled.known_labels(file, roles.target, objective, classes)
    block = {"X": given, "y": labels if classes is None else class_numbers(labels, classes)}
    coded = _with_declared(given, job).coded
    levels = {at: own.levels for at, own in coded.items()}
    schema = Schema(given.names, given.table.shape[1], levels, given.times)
    return Read(
        block | roles.others(file, STORED[objective]),
        Reading(schema, objective, classes, [*piece.notes, *notes]),
        {},
    )


def _held(data: Dataset, job: Job, rows: slice) -> dict[str, Any]:
    kept, own = np.arange(rows.start, rows.stop), data._targets
    given = _with_declared(data._input, job)
    if job.reading and given.names:  # as floats, long integers would merge
        given = given.with_levels(job.reading.schema.levels.keys() - given.coded.keys())
    given = given.select(kept)
    table: Any = given.table
    if isinstance(table, SparseTable):
        table = from_scipy(table.matrix[table.kept])
    else:
        columns = tuple(table.read_columns(slice(None), slice(None)))
        table = replace(table, source=columns, kept=None)
    own = own.select(kept)
    block = {"X": replace(given, table=table), "y": own.labels.T, "weight": own.weights}
    block |= {"qid": own.queries, "base_margin": None if own.offsets is None else own.offsets.T}
    return block | ({"y": own.labels[0], "event": own.labels[1] < np.inf} if own.censored else {})


def read_whole(
    path: Location, job: Job, on_disk: bool
) -> tuple[Dataset, int, Reading, Mapping[str, str]]:
    if reading := job.reading:
        data = labelled.read_known(path, job.hints, job.roles, reading, job.ignore, on_disk)
    else:
        given = job.ignore, job.objective, job.declared
        data, reading = labelled.read_new(path, job.hints, job.roles, *given, on_disk)
    return data, len(data._all_targets), reading, data._notation.styles


def read_share(path: Location, job: Job, index: int, count: int) -> Read:
    """Of `count` runs of a text file's rows, that with this index."""
    data, _, reading, styles = read_whole(path, job, True)
    n_rows = len(data._targets)
    rows = slice(n_rows * index // count, n_rows * (index + 1) // count)
    return Read(_held(data, job, rows), reading, styles)


def joined_readings(readings: Sequence[Reading]) -> Reading:
    levels: dict[int, set[Any]] = {}
    for own in readings:
        for at, found in own.schema.levels.items():
            levels.setdefault(at, set()).update(found)
    times = {at: kind for own in readings for at, kind in own.schema.times.items()}
    listed = {
        at: sorted(own, key=lambda level: (isinstance(level, str), level))
        for at, own in levels.items()
    }
    notes = dict.fromkeys(note for own in readings for note in own.notes)
    schema = readings[0].schema._replace(levels=listed, times=times)
    return readings[0]._replace(schema=schema, notes=list(notes))
