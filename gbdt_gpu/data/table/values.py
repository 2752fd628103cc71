"""Read one column, of any type that NumPy or Arrow has, as numbers or as levels."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.data.table import objects, times
from gbdt_gpu.data.table.categories import Coded, code_numbers, code_text
from gbdt_gpu.data.table.columns import (
    Chunked,
    Column,
    Gappy,
    Rounded,
    Scattered,
    all_missing,
    are_large,
)

NUMERIC_KINDS = "biuf"
# Shorter chunks are joined, since reading across many would be slow.
_LEAST_CHUNK_ROWS = 4096


class Values(NamedTuple):
    data: Column | Coded
    # If the numbers or levels are seconds: of what kind.
    time: str | None = None


class Categorical(NamedTuple):
    """Row i has entry `codes[i]` of the column `categories`, or is missing where that is NONE."""

    codes: np.ndarray
    categories: Any


def refuse_complex(dtype: np.dtype, label: str) -> None:
    if dtype.kind == "c":  # in the words that scikit-learn expects
        raise ValueError(f"Complex data not supported: {label} holds {dtype}")


def _unsupported(label: str, dtype: Any) -> TypeError:
    return TypeError(
        f"{label} holds {dtype}, but a feature must be numbers, booleans, text, categories, "
        "dates or durations; convert it or leave it out"
    )


def _from_numpy(values: np.ndarray, label: str) -> Values:
    kind = values.dtype.kind
    if isinstance(values, np.ma.MaskedArray):
        absent, values = np.ma.getmaskarray(values), np.asarray(values.data)
        if kind in NUMERIC_KINDS:
            return Values(Gappy(values, absent))
        values = np.where(absent, np.array(None, values.dtype if kind in "Mm" else object), values)
    if kind in NUMERIC_KINDS:
        return Values(values)
    if kind in "Mm":
        return Values(*times.from_numpy(values, label))
    if kind in "OUST":
        return read_column(objects.typed(values.astype(object, copy=False), label), label)
    refuse_complex(values.dtype, label)
    raise _unsupported(label, values.dtype)


def _arrow_numbers(array: Any) -> Column:
    """Over the array's own memory."""
    import pyarrow as pa

    if array.num_chunks > 1 + len(array) // _LEAST_CHUNK_ROWS:
        array = pa.chunked_array([array.combine_chunks()])
    parts = [
        pa.Array.from_buffers(part.type, len(part), [None, part.buffers()[1]], 0, part.offset)
        for part in array.chunks
        if len(part)
    ]
    parts = [part.to_numpy(zero_copy_only=False) for part in parts]  # booleans are unpacked
    values = parts[0] if len(parts) == 1 else Chunked(parts)
    return Gappy(values, array.is_null().to_numpy()) if array.null_count else values


def _arrow_times(array: Any) -> Values:
    import pyarrow as pa

    own = array.type
    ticks = array.cast(pa.int32() if own.bit_width == 32 else pa.int64()).fill_null(0).to_numpy()
    unit = getattr(own, "unit", "D" if own.bit_width == 32 else "ms")
    seconds = times.seconds_of(ticks, unit)
    seconds[array.is_null().to_numpy()] = np.nan
    if pa.types.is_duration(own) or pa.types.is_time(own):
        return Values(seconds, times.DURATION if pa.types.is_duration(own) else times.TIME)
    return Values(seconds, times.ZONED if getattr(own, "tz", None) else times.DATETIME)


def _arrow_decimals(array: Any) -> Column:
    import pyarrow as pa

    text = array.cast(pa.string())  # Arrow's own cast to a float does not give the nearest one
    if array.type.scale == 0:
        with suppress(pa.ArrowInvalid):
            return _arrow_numbers(text.cast(pa.int64()))
    floats = _arrow_numbers(text.cast(pa.float64()))
    return Rounded(floats, text.combine_chunks()) if are_large(floats[:]).any() else floats


def _arrow_categorical(array: Any) -> Categorical:
    """Each chunk may have a dictionary of its own. They are laid end to end."""
    import pyarrow as pa

    dictionaries, codes, first = [array.chunk(0).dictionary], [], 0
    for part in array.chunks:
        if not part.dictionary.equals(dictionaries[-1]):
            first += len(dictionaries[-1])
            dictionaries.append(part.dictionary)
        own = part.indices.cast(pa.int32()).fill_null(NONE - first).to_numpy()
        codes.append(own + first)
    return Categorical(np.concatenate(codes), pa.chunked_array(dictionaries))


def _from_arrow(array: Any, label: str) -> Values:
    import pyarrow as pa  # slow to import, and NumPy's columns do not need it
    import pyarrow.compute as pc

    array = pa.chunked_array([array]) if isinstance(array, pa.Array) else array
    own, types = array.type, pa.types
    if (extension := getattr(own, "extension_name", "")).startswith("pandas."):
        return _from_numpy(np.array(array.to_pandas(), object), label)
    if extension == "arrow.uuid":
        return _from_numpy(np.array(array.to_pylist(), object), label)
    if isinstance(own, pa.BaseExtensionType):
        storage = pa.chunked_array([part.storage for part in array.chunks], own.storage_type)
        return _from_arrow(storage, label)
    if types.is_run_end_encoded(own):
        return _from_arrow(pc.run_end_decode(array), label)
    if types.is_dictionary(own) and len(array):
        return read_column(_arrow_categorical(array), label)
    if not len(array):  # which has no value of any kind, and which pyarrow 18 cannot encode
        return Values(all_missing(0))
    if types.is_string(own) or types.is_large_string(own) or types.is_fixed_size_binary(own):
        return Values(code_text(array))
    if types.is_string_view(own):
        return Values(code_text(array.cast(pa.large_string())))
    if types.is_binary(own) or types.is_large_binary(own) or types.is_binary_view(own):
        return Values(code_text(array.cast(pa.large_binary())))
    if array.null_count == len(array):
        return Values(all_missing(len(array)))
    if types.is_integer(own) or types.is_floating(own) or types.is_boolean(own):
        return Values(_arrow_numbers(array))
    if types.is_decimal(own):
        return Values(_arrow_decimals(array))
    if types.is_temporal(own) and not types.is_interval(own):
        return _arrow_times(array)
    raise _unsupported(label, own)


def read_column(given: Any, label: str) -> Values:
    """From a NumPy or Arrow array, a `Categorical`, or a column that is typed already."""
    if isinstance(given, np.ndarray):
        return _from_numpy(given, label)
    if isinstance(given, Gappy | Rounded | Scattered):
        return Values(given)
    if isinstance(given, times.Timed):
        return Values(*given)
    if isinstance(given, Categorical):
        categories = given.categories
        if isinstance(categories, np.ndarray) and categories.dtype.kind == "O":
            categories = objects.of_one_family(categories)
        data, time = read_column(categories, label)
        own = data if isinstance(data, Coded) else code_numbers(data)
        codes = np.append(own.codes, np.int32(NONE))[given.codes]
        return Values(Coded(own.categories, codes, is_declared=True).select(slice(None)), time)
    return _from_arrow(given, label)
