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
from gbdt_gpu.files import Location
from gbdt_gpu.io import columnar
from gbdt_gpu.io.blocks import concatenated, in_memory
from gbdt_gpu.io.features import Schema, new_features
from gbdt_gpu.io.hints import Hints
from gbdt_gpu.io.labelled import read_features, read_groups_and_times
from gbdt_gpu.io.labels import known_labels, new_labels
from gbdt_gpu.io.listing import find_files, partition_of
from gbdt_gpu.io.options import Layout, ReadOptions
from gbdt_gpu.io.parts import ARROW, PARQUET, Part, open_parts, without_empty_files
from gbdt_gpu.io.shares import Share
from gbdt_gpu.io.source import Block, Source, common_types, require_same_columns, with_types
from gbdt_gpu.io.table_file import TableFile
from gbdt_gpu.io.unlabelled import Unlabelled, drop_unlabelled
from gbdt_gpu.params import MAX_CLASSES

# With fewer files than this for each worker, Parquet is cut by row groups.
_FILES_PER_WORKER = 4


class LabelSurvey(NamedTuple):
    """Of one piece."""

    rows: Unlabelled
    distinct: list[pa.Array]  # the values of each target


class Piece(NamedTuple):
    file: Location
    group: int | None
    partition: Mapping[str, pa.Scalar]  # what the names of its folders give to every row
    notes: Sequence[str]
    types: Mapping[str, pa.DataType]  # those of all the files together, in the order of the first


class _InMemory(Source):
    """There is no file in which to look for other values."""

    def survey(self, signs: Mapping[str, str], name: str) -> set[str]:
        return set()


def _table_file(name: str, table: pa.Table, hints: Hints, first_row: int = 1) -> TableFile:
    """The table may lack some of the columns that the `hints` name."""
    part = Part(name, None, PARQUET, {})  # type: ignore[arg-type]
    formats = {key: form for key, form in hints.date_formats.items() if key in table.column_names}
    source = _InMemory(name, [part], replace(hints, date_formats=formats))
    return TableFile(source, [Block(part, table, first_row + np.arange(len(table)))])


def _typed_partitions(
    path: Location, partitions: list[dict[str, str]], options: ReadOptions
) -> tuple[dict[str, pa.ChunkedArray], list[str]]:
    """Columns with a row for each file, and notes. Folders' names get their types together."""
    names = partitions[0].keys()
    if any(partition.keys() != names for partition in partitions):
        raise ValueError(f"the folders of {path} must name the same columns")
    file = _table_file(str(path), pa.Table.from_pylist(partitions), options.hints)
    file.source.untyped.update(names)
    declared = options.declared
    if options.layout and (known := options.layout.schema.names):
        declared = [known[position] for position in options.layout.schema.categories]
    # Labels stay text until the objective is known.
    left_out, qid = options.left_out.intersection(names), options.roles.qid
    columns = {n: file.categories(n) if n == qid else file.stored(n) for n in left_out}
    if not (features := names - left_out):
        return columns, []
    typed, notes = new_features(file, left_out, list(features.intersection(declared)))
    return columns | {name: column.load() for name, column in typed.items()}, notes


def find_pieces(path: Location, options: ReadOptions, n_workers: int) -> list[Piece] | None:
    """None for text files."""
    root, files = find_files(path)
    if not all(file.is_file() for file in files):
        raise ValueError(f"the workers cannot read {path}, which is a pipe; save it as a file")
    files, n_groups = without_empty_files(files), {}
    are_few = len(files) < _FILES_PER_WORKER * n_workers
    for file in files if are_few else files[:1]:
        with open_parts(file, options.hints.encoding) as (part,):
            if part.kind not in (PARQUET, ARROW):
                return None
            n_groups[file] = len(columnar.row_groups(part)) if are_few else 0
    options.roles.require_target(path)
    columns, notes = _typed_partitions(path, [partition_of(file, root) for file in files], options)
    return [
        Piece(file, group, {name: values[i] for name, values in columns.items()}, notes, types={})
        for i, file in enumerate(files)
        for group in range(n_groups.get(file, 0)) or [None]
    ]


def schema_of(file: Location) -> pa.Schema:
    with open_parts(file, None) as (part,):
        if part.kind not in (PARQUET, ARROW):
            raise ValueError(f"{part.name} reads as {part.kind}, unlike the first file")
        return columnar.read_schema(part)


def typed(pieces: list[Piece], schemas: Mapping[Location, pa.Schema], hints: Hints) -> list[Piece]:
    """With the column types that one reading of all their files would give them."""
    types = common_types((str(file), schema) for file, schema in schemas.items())
    first, partition = pieces[0].file, pieces[0].partition
    names = {*schemas[first].names, *partition}
    for file, schema in schemas.items():
        require_same_columns(str(first), str(file), odd=names ^ {*schema.names, *partition})
    for name in sorted(hints.date_formats.keys() - names):
        raise ValueError(f"{first} has no column {name!r} (--date-format)")
    return [piece._replace(types=types) for piece in pieces]


def _read(
    piece: Piece, options: ReadOptions, only: Sequence[str] = ()
) -> tuple[TableFile, set[str]]:
    """A piece's rows, and the columns that its file has as a categorical type."""
    with open_parts(piece.file, None) as (part,):
        table = pa.concat_tables(columnar.read_tables(part, piece.group, only))
        first_row = 1 + sum(columnar.row_groups(part)[: piece.group or 0])
        categorical = columnar.categorical_columns(part)
    n_rows, table = len(table), with_types(table, piece.types, part.name)
    table = table.select([key for key in piece.types if key in table.column_names])
    added = [name for name in piece.partition if name not in table.column_names]
    for name in added:
        table = table.append_column(name, pa.repeat(piece.partition[name], n_rows))
    file = _table_file(part.name, table, options.hints, first_row)
    file.source.untyped.update(options.roles.names.intersection(added) - {options.roles.qid})
    options.roles.require(file)
    return file, categorical


def survey_labels(piece: Piece, options: ReadOptions) -> LabelSurvey:
    """It stops at more distinct values than there could be classes."""
    file, _ = _read(piece, options, only=sorted(options.roles.names))
    rows, columns = drop_unlabelled(file, options), map(file.decoded, options.roles.target)
    return LabelSurvey(rows, [pc.unique(column)[: 2 * MAX_CLASSES] for column in columns])


def settle_labels(
    path: Location, first: Piece, surveys: Sequence[LabelSurvey], options: ReadOptions
) -> tuple[str, Any]:
    """The objective and the classes, from the surveys of all pieces."""
    # Whether numbers can be classes depends on there being many rows for each.
    n_labelled = sum(rows.n_rows - rows.n_unlabelled for rows, _ in surveys)
    if not (n_rows := min(n_labelled, 20 * MAX_CLASSES)):
        raise ValueError(f"{path} has no rows")
    columns = {}
    for i, name in enumerate(options.roles.target):
        values = pc.unique(concatenated(pa.table({name: seen[i]}) for _, seen in surveys)[name])
        columns[name] = values.take(np.arange(n_rows) % len(values))
    file = _table_file(f"the labels of {path}", pa.table(columns), options.hints)
    file.source.untyped.update(first.partition.keys() - first.types.keys())
    labels = new_labels(file, options.roles.target, options.settled_objective)
    return labels.objective, labels.classes


def read_piece(piece: Piece, options: ReadOptions, objective: str, classes: Any) -> Share | None:
    """None if the piece has no rows."""
    file, categorical = _read(piece, options)
    drop_unlabelled(file, options)  # the surveys have counted them
    if not len(file):
        return None
    columns, notes = read_features(file, options)
    features = without_sentinels(as_input(in_memory(columns)), options.hints.missing)
    # The workers judge all other text together, when the fit begins.
    names, settled = list(columns), categorical | piece.partition.keys()
    features = features.with_categories(i for i in features.coded if names[i] in settled)
    labels = known_labels(file, options.roles.target, objective, classes)
    schema = Schema.of_features(features, options.declared)
    layout = Layout(schema, objective, classes, options.hints.notation, [*piece.notes, *notes])
    others = options.roles.others(file, objective) | read_groups_and_times(file, options)
    return Share({"X": features, "y": labels.values, **others}, layout)
