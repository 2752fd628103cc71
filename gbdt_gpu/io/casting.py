"""Bring Arrow columns to another type. A value that does not fit is an error, and never wraps."""

import pyarrow as pa
import pyarrow.compute as pc


def _unit(kind: pa.DataType) -> str | None:
    return kind.unit if pa.types.is_timestamp(kind) else None


def common_schema(first: pa.Schema, second: pa.Schema) -> pa.Schema:
    """Nanoseconds reach only from 1677 to 2262, so beside a coarser unit they give way."""
    common = pa.unify_schemas([first, second], promote_options="permissive")
    coarse = {field.name for field in (*first, *second) if _unit(field.type) not in (None, "ns")}
    return pa.schema(
        field.with_type(pa.timestamp("us", field.type.tz))
        if field.name in coarse and _unit(field.type) == "ns"
        else field
        for field in common
    )


def checked_cast(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    if pa.types.is_decimal(column.type) and pa.types.is_floating(kind):
        column = column.cast(pa.string())  # Arrow's own cast does not give the nearest float
    elif (_unit(column.type), _unit(kind)) == ("ns", "us"):
        # In UTC, since a local time may be ambiguous.
        column = pc.floor_temporal(column.cast(pa.timestamp("ns")), unit="microsecond")
    return column.cast(kind)


def nearest_floats(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """For quantities such as labels and weights, where an integer past 2**53 may be rounded."""
    if pa.types.is_integer(column.type):
        return pa.chunked_array([column.to_numpy().astype(float)])
    return checked_cast(column, pa.float64())
