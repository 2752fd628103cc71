"""Read one column, of any type that NumPy or Arrow has, as numbers or as categories."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.data.table import objects, times
from gbdt_gpu.data.table.categories import CategoryColumn, code_numbers, code_text
from gbdt_gpu.data.table.columns import (
    ChunkedColumn,
    Column,
    MaskedColumn,
    RoundedColumn,
    SparseColumn,
    all_missing,
    are_large,
)

NUMERIC_KINDS = "biuf"
# Shorter chunks are joined, since reading across many would be slow.
_LEAST_CHUNK_ROWS = 4096


class TypedColumn(NamedTuple):
    """One column as it has been read: numbers, or categories."""

    data: Column | CategoryColumn
    # If the numbers or categories are seconds, their kind of time, as times.py names it.
    time_kind: str | None = None


class Categorical(NamedTuple):
    """A library's categorical column, whose `categories` are a column that is still to be read.

    Row i has `categories[codes[i]]`, or is missing where its code is NONE.
    """

    codes: np.ndarray
    categories: Any


def complex_error(dtype: np.dtype, label: str) -> ValueError:
    """In the words that scikit-learn expects."""
    return ValueError(f"Complex data not supported: {label} holds {dtype}")


def _unsupported(label: str, dtype: Any) -> TypeError:
    return TypeError(
        f"{label} holds {dtype}, but a feature must be numbers, booleans, text, categories, "
        "dates or durations; convert it or leave it out"
    )


def _from_numpy(values: np.ndarray, label: str) -> TypedColumn:
    kind = values.dtype.kind
    if isinstance(values, np.ma.MaskedArray):
        absent, values = np.ma.getmaskarray(values), np.asarray(values.data)
        if kind in NUMERIC_KINDS:
            return TypedColumn(MaskedColumn(values, absent))
        values = np.where(absent, np.array(None, values.dtype if kind in "Mm" else object), values)
    if kind in NUMERIC_KINDS:
        return TypedColumn(values)
    if kind in "Mm":
        return read_column(times.from_numpy(values, label), label)
    if kind in "OUST":
        return read_column(objects.typed(values.astype(object, copy=False), label), label)
    raise complex_error(values.dtype, label) if kind == "c" else _unsupported(label, values.dtype)


def _arrow_numbers(array: Any) -> Column:
    """The numbers of an Arrow array, without copying them."""
    import pyarrow as pa

    if array.num_chunks > 1 + len(array) // _LEAST_CHUNK_ROWS:
        array = pa.chunked_array([array.combine_chunks()])
    parts = [
        pa.Array.from_buffers(part.type, len(part), [None, part.buffers()[1]], 0, part.offset)
        for part in array.chunks
        if len(part)
    ]
    parts = [part.to_numpy(zero_copy_only=False) for part in parts]  # booleans are unpacked
    values = parts[0] if len(parts) == 1 else ChunkedColumn(parts)
    return MaskedColumn(values, array.is_null().to_numpy()) if array.null_count else values


def _arrow_times(array: Any) -> TypedColumn:
    import pyarrow as pa

    dtype = array.type
    ticks = array.cast(pa.int32() if dtype.bit_width == 32 else pa.int64()).fill_null(0).to_numpy()
    unit = getattr(dtype, "unit", "D" if dtype.bit_width == 32 else "ms")
    seconds = times.seconds_of(ticks, unit)
    seconds[array.is_null().to_numpy()] = np.nan
    if pa.types.is_duration(dtype) or pa.types.is_time(dtype):
        return TypedColumn(seconds, times.DURATION if pa.types.is_duration(dtype) else times.TIME)
    return TypedColumn(seconds, times.ZONED if getattr(dtype, "tz", None) else times.DATETIME)


def _arrow_decimals(array: Any) -> Column:
    import pyarrow as pa

    text = array.cast(pa.string())  # Arrow's own cast to a float does not give the nearest one
    if array.type.scale == 0:
        with suppress(pa.ArrowInvalid):
            return _arrow_numbers(text.cast(pa.int64()))
    floats = _arrow_numbers(text.cast(pa.float64()))
    return RoundedColumn(floats, text.combine_chunks()) if are_large(floats[:]).any() else floats


def _arrow_categorical(array: Any) -> Categorical:
    """Each chunk may have a dictionary of its own. They are laid end to end."""
    import pyarrow as pa

    dictionaries, codes, first = [array.chunk(0).dictionary], [], 0
    for part in array.chunks:
        if not part.dictionary.equals(dictionaries[-1]):
            first += len(dictionaries[-1])
            dictionaries.append(part.dictionary)
        codes.append(part.indices.cast(pa.int32()).fill_null(NONE - first).to_numpy() + first)
    return Categorical(np.concatenate(codes), pa.chunked_array(dictionaries))


def _from_arrow(array: Any, label: str) -> TypedColumn:
    import pyarrow as pa  # slow to import, and NumPy's columns do not need it
    import pyarrow.compute as pc
    from pyarrow import types

    array = pa.chunked_array([array]) if isinstance(array, pa.Array) else array
    dtype = array.type
    if (extension := getattr(dtype, "extension_name", "")).startswith("pandas."):
        return _from_numpy(np.array(array.to_pandas(), object), label)
    if extension == "arrow.uuid":
        return _from_numpy(np.array(array.to_pylist(), object), label)
    if isinstance(dtype, pa.BaseExtensionType):
        storage = pa.chunked_array([part.storage for part in array.chunks], dtype.storage_type)
        return _from_arrow(storage, label)
    if types.is_run_end_encoded(dtype):
        return _from_arrow(pc.run_end_decode(array), label)
    if types.is_dictionary(dtype) and len(array):
        return read_column(_arrow_categorical(array), label)
    if not len(array):  # which has no value of any kind, and which pyarrow 18 cannot encode
        return TypedColumn(all_missing(0))
    if types.is_string(dtype) or types.is_large_string(dtype) or types.is_fixed_size_binary(dtype):
        return TypedColumn(code_text(array))
    if types.is_string_view(dtype):
        return TypedColumn(code_text(array.cast(pa.large_string())))
    if types.is_binary(dtype) or types.is_large_binary(dtype) or types.is_binary_view(dtype):
        return TypedColumn(code_text(array.cast(pa.large_binary())))
    if array.null_count == len(array):
        return TypedColumn(all_missing(len(array)))
    if types.is_integer(dtype) or types.is_floating(dtype) or types.is_boolean(dtype):
        return TypedColumn(_arrow_numbers(array))
    if types.is_decimal(dtype):
        return TypedColumn(_arrow_decimals(array))
    if types.is_temporal(dtype) and not types.is_interval(dtype):
        return _arrow_times(array)
    raise _unsupported(label, dtype)


def read_column(column: Any, label: str) -> TypedColumn:
    """Read a NumPy or Arrow array, a `Categorical`, or a column that is typed already.

    `label` names the column in errors.
    """
    if isinstance(column, np.ndarray):
        return _from_numpy(column, label)
    if isinstance(column, MaskedColumn | RoundedColumn | SparseColumn):
        return TypedColumn(column)
    if isinstance(column, times.TimeColumn):
        return TypedColumn(column.seconds, column.kind)
    if isinstance(column, Categorical):
        categories = column.categories
        if isinstance(categories, np.ndarray) and categories.dtype.kind == "O":
            categories = objects.of_one_kind(categories)
        data, time_kind = read_column(categories, label)
        coded = data if isinstance(data, CategoryColumn) else code_numbers(data)
        codes = np.append(coded.codes, np.int32(NONE))[column.codes]
        declared = CategoryColumn(coded.categories, codes, is_declared=True)
        return TypedColumn(declared.select(slice(None)), time_kind)  # without unused categories
    return _from_arrow(column, label)
