"""Values that a user has said are missing, such as -999. Those that are numbers match by value."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gbdt_gpu.backends.cuda.foreign import DeviceTable
from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.data.table.columns import Column, Gappy
from gbdt_gpu.data.table.host_tables import from_matrix
from gbdt_gpu.data.table.inputs import Input
from gbdt_gpu.data.table.spellings import number_in

# 00 is a code and not the number 0, and 9,999 could be either of two numbers.
_NO_VALUE = re.compile(r"[-+]?(0\d.*|\d+,\d{3})")


def numbers_among(words: Sequence[str]) -> list[int | float]:
    found = (number_in(word.replace(",", ".")) for word in words if not _NO_VALUE.fullmatch(word))
    return [number for number in found if number is not None]


def are_sentinels(values: np.ndarray, words: Sequence[str]) -> np.ndarray:
    """Floats are compared in their own precision."""
    found, kind = np.zeros(values.shape, bool), values.dtype.kind
    if kind == "O":
        return np.fromiter(map(set(words).__contains__, values), bool) if words else found
    for number in numbers_among(words) if kind in "iuf" else ():
        if kind != "f" or not float(np.finfo(values.dtype).max) < abs(number) < np.inf:
            found |= values == number
    return found


def _in_column(column: Column, words: Sequence[str]) -> Column:
    values, absent = (
        (column.values, column.absent[:]) if isinstance(column, Gappy) else (column, False)
    )
    found = are_sentinels(values[:], words)
    return Gappy(values, found | absent) if found.any() else column


def _in_sparse(table: SparseTable, words: Sequence[str]) -> SparseTable:
    if 0 in numbers_among(words):
        raise ValueError("--missing 0 cannot apply to sparse data; train with --zero-as-missing")
    matrix = table.matrix.copy()
    matrix.sum_duplicates()
    matrix.data = np.where(are_sentinels(matrix.data, words), table.dtype.type("nan"), matrix.data)
    return replace(table, matrix=matrix)


def without_sentinels(given: Input, words: Sequence[str]) -> Input:
    if not words:
        return given
    table, marks = given.table, {*words, *numbers_among(words)}
    coded = {
        at: own if at in given.times else own.recoded([v for v in own.categories if v not in marks])
        for at, own in given.coded.items()
    }
    if not numbers_among(words):
        return replace(given, coded=coded)
    if isinstance(table, SparseTable):
        return replace(given, table=_in_sparse(table, words), coded=coded)
    if isinstance(table, DeviceTable):
        whole = from_matrix(table.array.to_host())
        table = whole if table.kept is None else whole.select(table.kept)
    columns = enumerate(map(table.whole_column, range(table.shape[1])))
    source = tuple(own if at in given.times else _in_column(own, words) for at, own in columns)
    return replace(given, table=replace(table, source=source), coded=coded)
