"""Values that a user has said are missing, such as -999. Those that are numbers match by value."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gbdt_gpu.backends.cuda.foreign import DeviceTable
from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.data.table.columns import Column, MaskedColumn, unmasked
from gbdt_gpu.data.table.host_tables import on_host
from gbdt_gpu.data.table.inputs import InputTable
from gbdt_gpu.data.table.spellings import number_in

# 00 is a code and not the number 0, and 9,999 could be either of two numbers.
_CODE = re.compile(r"[-+]?(0\d.*|\d+,\d{3})")


def numbers_among(words: Sequence[str]) -> list[int | float]:
    numbers = (number_in(word.replace(",", ".")) for word in words if not _CODE.fullmatch(word))
    return [number for number in numbers if number is not None]


def are_sentinels(values: np.ndarray, words: Sequence[str]) -> np.ndarray:
    """Which values the `words` declare missing. Floats are compared in their own precision."""
    kind = values.dtype.kind
    marked = np.zeros(values.shape, bool)
    if kind == "O":
        return np.fromiter(map(set(words).__contains__, values), bool) if words else marked
    for number in numbers_among(words) if kind in "iuf" else ():
        if kind != "f" or not float(np.finfo(values.dtype).max) < abs(number) < np.inf:
            marked |= values == number
    return marked


def _in_column(column: Column, words: Sequence[str]) -> Column:
    values, absent = unmasked(column)
    if not (marked := are_sentinels(values[:], words)).any():
        return column
    return MaskedColumn(values, marked if absent is None else marked | absent)


def _in_sparse(table: SparseTable, words: Sequence[str]) -> SparseTable:
    if 0 in numbers_among(words):
        raise ValueError("--missing 0 cannot apply to sparse data; train with --zero-as-missing")
    matrix = table.matrix.copy()
    matrix.sum_duplicates()
    matrix.data = np.where(are_sentinels(matrix.data, words), table.dtype.type("nan"), matrix.data)
    return replace(table, matrix=matrix)


def without_sentinels(inputs: InputTable, words: Sequence[str]) -> InputTable:
    """The table with those values missing. Columns of times are left as they are."""
    if not words:
        return inputs
    numbers = numbers_among(words)
    marks = {*words, *numbers}
    coded = {
        position: column.recoded([value for value in column.categories if value not in marks])
        for position, column in inputs.coded.items()
        if position not in inputs.times
    }
    inputs = replace(inputs, coded={**inputs.coded, **coded})
    if not numbers:
        return inputs
    if isinstance(table := inputs.table, SparseTable):
        return replace(inputs, table=_in_sparse(table, words))
    table = on_host(table) if isinstance(table, DeviceTable) else table
    source = tuple(
        column if position in inputs.times else _in_column(column, words)
        for position, column in enumerate(map(table.whole_column, range(table.shape[1])))
    )
    return replace(inputs, table=replace(table, source=source))
