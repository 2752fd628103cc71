"""One worker's blocks of a table as one `Input`, with the columns that all workers agree on."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gbdt_gpu.backends.collective import Collective
from gbdt_gpu.backends.protocol import float_type
from gbdt_gpu.backends.records import NONE
from gbdt_gpu.backends.reference.backend import ReferenceBackend
from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.data import sparse, times
from gbdt_gpu.data.columns import Chunked, Column, all_missing
from gbdt_gpu.data.inputs import Input
from gbdt_gpu.data.levels import Coded
from gbdt_gpu.data.tables import HostTable, for_backend, from_matrix

_NUMBERS, _TEXT, _NUMBERED = "numbers", "text", "categories of numbers"


class _Outline(NamedTuple):
    width: int
    names: tuple[str, ...] | None
    is_sparse: bool
    # Of the columns that are not plain numbers.
    kinds: dict[int, str]
    times: Mapping[int, str]


def _outline(given: Input) -> _Outline:
    kinds = {at: times.DESCRIPTIONS[kind] for at, kind in given.times.items()}
    for at, own in given.coded.items():
        kinds[at] = _TEXT if own.levels and isinstance(own.levels[0], str) else _NUMBERED
    kinds = {
        at: kind for at, kind in kinds.items() if at not in given.coded or given.coded[at].levels
    }
    is_sparse = isinstance(given.table, SparseTable)
    return _Outline(given.table.shape[1], given.names, is_sparse, kinds, given.times)


def _agreed(blocks: Mapping[int, Input], team: Collective) -> _Outline:
    own = {index: _outline(each) for index, each in blocks.items()}
    (start, first), *rest = sorted(item for each in team.gather(own) for item in each.items())
    kinds, kinds_of_time = dict(first.kinds), dict(first.times)
    for index, other in rest:
        if other[:3] != first[:3]:
            raise ValueError(f"partition {index} has other columns than partition {start}")
        kinds, kinds_of_time = other.kinds | kinds, {**other.times, **kinds_of_time}
    for index, given in blocks.items():
        for at, kind in kinds.items():
            found = own[index].kinds.get(at, _NUMBERS)
            is_empty = found == _NUMBERS and np.isnan(given.table.whole_column(at)[:]).all()
            if found != kind and not is_empty:
                raise TypeError(
                    f"{given.label(at)} holds {found} in partition {index}, but {kind} in another"
                )
    return first._replace(kinds=kinds, times=kinds_of_time)


def _coded(parts: list[Input], at: int) -> Coded:
    levels = sorted(set().union(*(each.coded[at].levels for each in parts if at in each.coded)))
    codes = [
        each.coded[at].recoded(levels).codes
        if at in each.coded
        else np.full(each.table.shape[0], NONE)
        for each in parts
    ]
    return Coded(tuple(levels), np.concatenate([np.arange(0), *codes]).astype(np.int32), True)


def _column(tables: list[Any], at: int) -> Column:
    parts = [each.whole_column(at)[:] for each in tables] or [all_missing(0)]
    dtype = np.result_type(*parts)
    return Chunked([each.astype(dtype, copy=False) for each in parts])


def joined(blocks: Mapping[int, Input], team: Collective) -> Input:
    """From the blocks that have rows, by their rising numbers. Some worker must have one."""
    parts = list(blocks.values())
    for each in parts:
        each.require_readable()
    width, names, is_sparse, kinds, kinds_of_time = _agreed(blocks, team)
    tables: list[Any] = [for_backend(each.table, ReferenceBackend()) for each in parts]
    if is_sparse:
        from scipy.sparse import csr_array, vstack

        matrices = [each.matrix for each in tables] or [csr_array((0, width))]
        return Input(sparse.from_scipy(vstack(matrices, "csr")))
    if not kinds and all(isinstance(each.source, np.ndarray) for each in tables):
        matrices = [each.source for each in tables] or [np.empty((0, width), np.float32)]
        return Input(from_matrix(np.concatenate(matrices) if matrices[1:] else matrices[0]), names)
    n_rows = sum(each.shape[0] for each in tables)
    coded = {at: _coded(parts, at) for at, kind in kinds.items() if kind in (_TEXT, _NUMBERED)}
    columns = tuple(
        all_missing(n_rows) if at in coded else _column(tables, at) for at in range(width)
    )
    dtype = np.result_type(*{float_type(each.dtype) for each in columns})
    return Input(HostTable(columns, dtype, (n_rows, width)), names, coded, kinds_of_time)
