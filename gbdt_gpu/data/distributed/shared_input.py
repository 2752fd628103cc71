"""One worker's blocks of a table as one `Input`, with the columns that all workers agree on."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from gbdt_gpu.backends.collective import Collective
from gbdt_gpu.backends.protocol import float_type
from gbdt_gpu.backends.reference.backend import ReferenceBackend
from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.data.table import sparse
from gbdt_gpu.data.table.categories import Coded
from gbdt_gpu.data.table.columns import all_missing
from gbdt_gpu.data.table.host_tables import HostTable, for_backend, from_matrix
from gbdt_gpu.data.table.inputs import Input
from gbdt_gpu.data.table.joining import Piece, joined
from gbdt_gpu.data.table.values import Values


class _Outline(NamedTuple):
    width: int
    names: tuple[str, ...] | None
    is_sparse: bool
    # Of the columns that are not plain numbers: the kind, that of time, and whether it has levels.
    kinds: dict[int, tuple[str | None, str | None, bool]]
    is_frame: bool
    is_all_text: bool


def _piece(given: Input, at: int) -> Piece:
    table: Any = given.table
    column = given.coded[at] if at in given.coded else table.whole_column(at)
    return Piece.of(Values(column, given.times.get(at)), table.shape[0])


def _outline(given: Input) -> _Outline:
    pieces = {at: _piece(given, at) for at in {*given.coded, *given.times}}
    kinds = {at: (own.kind, own.time, own.coded is not None) for at, own in pieces.items()}
    return _Outline(
        width=given.table.shape[1],
        names=given.names,
        is_sparse=isinstance(given.table, SparseTable),
        kinds=kinds,
        is_frame=given.is_frame,
        is_all_text=given.is_all_text,
    )


def _agreed(blocks: Mapping[int, Input], collective: Collective) -> _Outline:
    own = {index: _outline(each) for index, each in blocks.items()}
    (start, first), *rest = sorted(item for each in collective.gather(own) for item in each.items())
    kinds = dict(first.kinds)
    for index, other in rest:
        if other[:3] != first[:3]:
            raise ValueError(f"partition {index} has other columns than partition {start}")
        kinds |= {at: kind for at, kind in other.kinds.items() if not kinds.get(at, [None])[0]}
    # A column that is blank wherever it seems to be more than numbers may be numbers elsewhere.
    for at in [at for at, kind in sorted(kinds.items()) if kind[0] is None]:
        if collective.max(any(_piece(given, at).kind for given in blocks.values())):
            del kinds[at]
    for (index, given), (at, (kind, _, _)) in product(blocks.items(), kinds.items()):
        if (found := _piece(given, at).kind) not in (None, kind):
            raise TypeError(
                f"{given.label(at)} holds {found} in partition {index}, but {kind} in another"
            )
    is_all_text = first.is_all_text and all(other.is_all_text for _, other in rest)
    return first._replace(kinds=kinds, is_all_text=is_all_text)


def shared_input(blocks: Mapping[int, Input], collective: Collective) -> Input:
    """From the blocks that have rows, by their rising numbers. Some worker must have one."""
    host = ReferenceBackend()
    tables: list[Any] = [for_backend(each.table, host) for each in blocks.values()]
    parts = [replace(each, table=own) for each, own in zip(blocks.values(), tables, strict=True)]
    for each in parts:
        each.require_readable()
    outline = _agreed(dict(zip(blocks, parts, strict=True)), collective)
    width, names, is_sparse, kinds, is_frame, is_all_text = outline
    if is_sparse:
        from scipy.sparse import csr_array, vstack

        matrices = [each.matrix for each in tables] or [csr_array((0, width))]
        return Input(sparse.from_scipy(vstack(matrices, "csr")))
    if not kinds and all(isinstance(each.source, np.ndarray) for each in tables):
        matrices = [each.source for each in tables] or [np.empty((0, width), np.float32)]
        matrix = np.concatenate(matrices) if matrices[1:] else matrices[0]
        return Input(from_matrix(matrix), names, is_frame=is_frame)
    n_rows, columns, coded = sum(each.shape[0] for each in tables), [], {}
    for at in range(width):
        pieces = [_piece(each, at) for each in parts]
        if kinds.get(at, [False])[-1]:
            pieces.append(Piece(0, None, Coded((), np.empty(0, np.int32))))
        else:
            pieces = [each._replace(coded=None) for each in pieces]
        if isinstance(column := joined(pieces).data, Coded):
            coded[at], column = column, all_missing(n_rows)
        columns.append(column)
    dtype = np.result_type(*{float_type(each.dtype) for each in columns})
    times = {at: time for at, (_, time, _) in kinds.items() if time}
    table = HostTable(tuple(columns), dtype, (n_rows, width))
    return Input(table, names, coded, times, is_frame=is_frame, is_all_text=is_all_text)
