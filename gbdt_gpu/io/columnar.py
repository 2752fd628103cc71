"""Read Parquet and Arrow files in blocks. Arrow opens them itself, so it holds no Python object."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet

from gbdt_gpu.io.copies import open_for_arrow
from gbdt_gpu.io.parts import PARQUET, Part

BLOCK_BYTES = 16 << 20

_Batches = tuple[pa.Schema, Iterator[pa.RecordBatch]]


def _parquet(file: pa.NativeFile, group: int | None, only: Sequence[str]) -> _Batches:
    reader = pyarrow.parquet.ParquetFile(
        file,
        buffer_size=1 << 16,
        pre_buffer=False,
        coerce_int96_timestamp_unit="us",  # in nanoseconds, dates past 2262 would wrap round
        page_checksum_verification=True,
    )
    schema, metadata = reader.schema_arrow, reader.metadata
    # Without one of them, all are read: for the number of rows, or for an error to list.
    names = only if only and all(schema.names.count(name) == 1 for name in only) else None

    def batches() -> Iterator[pa.RecordBatch]:
        size = sum(metadata.row_group(n).total_byte_size for n in range(metadata.num_row_groups))
        row_bytes = max(1, 8 * metadata.num_columns, size // max(1, metadata.num_rows))
        groups = None if group is None else [group]
        yield from reader.iter_batches(max(1, BLOCK_BYTES // row_bytes), groups, names)

    return pa.schema(map(schema.field, names)) if names else schema, batches()


def _arrow(file: pa.NativeFile) -> _Batches:
    is_stream = file.read(6) != b"ARROW1"
    file.seek(0)
    if is_stream:
        stream = pa.ipc.open_stream(file)
        return stream.schema, iter(stream)
    reader = pa.ipc.open_file(file)
    return reader.schema, map(reader.get_batch, range(reader.num_record_batches))


@contextmanager
def _open(part: Part, group: int | None = None, only: Sequence[str] = ()) -> Iterator[_Batches]:
    try:
        with open_for_arrow(part.content) as file:
            yield _parquet(file, group, only) if part.kind == PARQUET else _arrow(file)
    except (pa.ArrowException, OSError, ValueError) as error:
        raise ValueError(f"{part.name} cannot be read as {part.kind}: {error}") from error


def _plain_type(kind: pa.DataType) -> pa.DataType:
    """One type for text, however it is stored. Numbers in a dictionary stay categories."""
    inner = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.string() if inner in (pa.string(), pa.large_string(), pa.string_view()) else kind


def _plain(table: pa.Table) -> pa.Table:
    # pandas stores a frame's index as columns, which are no data.
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    names, columns = [], []
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name in index and name.startswith("__"):
            continue
        kind = _plain_type(column.type)
        if pa.types.is_dictionary(column.type) and kind != column.type:
            column = column.cast(pa.dictionary(column.type.index_type, kind))
        names.append(name)
        columns.append(column.cast(kind))
    return pa.table(columns, names)


def read_schema(part: Part) -> pa.Schema:
    with _open(part) as (schema, _):
        return _plain(pa.Table.from_batches([], schema)).schema


def categorical_columns(part: Part) -> set[str]:
    """The columns that were written from a categorical type."""
    with _open(part) as (schema, _):
        return {field.name for field in schema if pa.types.is_dictionary(field.type)}


def row_groups(part: Part) -> list[int]:
    """The number of rows in each row group. An Arrow file has no groups."""
    if part.kind != PARQUET:
        return []
    with _open(part), open_for_arrow(part.content) as file:
        metadata = pyarrow.parquet.read_metadata(file)
        return [metadata.row_group(n).num_rows for n in range(metadata.num_row_groups)]


def read_tables(
    part: Part, group: int | None = None, only: Sequence[str] = ()
) -> Iterator[pa.Table]:
    """At least one block. Small batches are joined, as each block has a fixed cost.

    Of Parquet, it may be one row `group`, and may leave out all but `only` some columns.
    """
    with _open(part, group, only) as (schema, batches):
        pending, size, empty = [], 0, True
        for batch in batches:
            batch.validate(full=True)
            pending.append(batch)
            size += batch.get_total_buffer_size()  # `nbytes` fails on views in pyarrow 18
            if size >= BLOCK_BYTES // 2:
                yield _plain(pa.Table.from_batches(pending, schema))
                pending, size, empty = [], 0, False
        if pending or empty:
            yield _plain(pa.Table.from_batches(pending, schema))
