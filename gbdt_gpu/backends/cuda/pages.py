"""Brings any table's values to the device.

From the host they go in pieces, laid out as their owner stores them: threads copy each piece into
pinned memory while the device copies the last ones or works on them, and the device transposes a
piece if need be.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np

from gbdt_gpu.backends.cuda import runtime
from gbdt_gpu.backends.cuda.foreign import DeviceTable, ForeignArray, gather, picked
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.runtime import Gpu, Scratch
from gbdt_gpu.backends.tables import Table, pages
from gbdt_gpu.backends.thread_pool import map_ahead

PAGE_BYTES = 128 << 20


class Selection(NamedTuple):
    """Some rows and columns of a table, and whether they are wanted column after column."""

    rows: slice | np.ndarray
    columns: slice
    by_column: bool = False


class _Piece(NamedTuple):
    """As much of a selection as goes up in one copy."""

    rows: range | np.ndarray
    columns: range
    # Where its first value is among the selection's rows and columns.
    top: int
    left: int


def _shape(table: Table, selection: Selection) -> tuple[int, int]:
    n_rows, n_columns = table.shape
    return len(picked(selection.rows, n_rows)), len(range(n_columns)[selection.columns])


def _pieces(table: Table, selection: Selection) -> list[_Piece]:
    """Each is as long as it can be in the direction in which the table is stored."""
    rows = picked(selection.rows, table.shape[0])
    columns = range(table.shape[1])[selection.columns]
    n_values = max(1, runtime.PIECE_BYTES // table.dtype.itemsize)
    if table.is_by_column:
        height = min(len(rows), n_values)
        width = n_values // height
    else:
        width = min(len(columns), n_values)
        height = n_values // width
    return [
        _Piece(rows[top : top + height], columns[left : left + width], top, left)
        for top in range(0, len(rows), height)
        for left in range(0, len(columns), width)
    ]


def _staged(
    gpu: Gpu, table: Table, pieces: list[_Piece], threads: int
) -> Iterator[tuple[_Piece, np.ndarray]]:
    """Each piece with its values in pinned memory."""
    order: Literal["C", "F"] = "F" if table.is_by_column else "C"

    def fill(task: tuple[_Piece, np.ndarray]) -> tuple[_Piece, np.ndarray]:
        (rows, columns, _, _), staged = task
        values = np.ndarray((len(rows), len(columns)), table.dtype, staged, order=order)
        index = slice(rows.start, rows.stop) if isinstance(rows, range) else rows
        table.copy_into(values, index, slice(columns.start, columns.stop))
        return task

    sizes = (len(piece.rows) * len(piece.columns) * table.dtype.itemsize for piece in pieces)
    tasks = zip(pieces, map(gpu.staging, sizes), strict=True)
    return map_ahead(fill, tasks, min(threads, runtime.COPYING_THREADS))


def _uploaded(
    gpu: Gpu, table: Table, selections: Sequence[Selection], into: DeviceArray | None, threads: int
) -> Iterator[DeviceArray]:
    by_selection = [_pieces(table, selection) for selection in selections]
    staged_pieces = _staged(gpu, table, [p for pieces in by_selection for p in pieces], threads)
    landing = Scratch(gpu, 0, table.dtype)
    for selection, pieces in zip(selections, by_selection, strict=True):
        n_rows, n_columns = _shape(table, selection)
        out = gpu.empty(n_rows * n_columns, table.dtype) if into is None else into
        out_strides = (1, n_rows) if selection.by_column else (n_columns, 1)
        for piece, staged in islice(staged_pieces, len(pieces)):
            height, width = len(piece.rows), len(piece.columns)
            strides = (1, height) if table.is_by_column else (width, 1)
            target = out[piece.top * out_strides[0] + piece.left * out_strides[1] :]
            if strides == out_strides:
                gpu.send(staged, target[: height * width].view(np.uint8))
                continue
            landed = landing.take(height * width)
            gpu.send(staged, landed.view(np.uint8))
            source = ForeignArray(gpu.ordinal, landed, 0, (height, width), strides)
            gather(gpu, source, slice(0, height), table.blank, target, out_strides)
        yield out


def copied_in_turn(
    gpu: Gpu, table: Table, selections: Sequence[Selection], out: DeviceArray, threads: int
) -> Iterator[Selection]:
    """Yield each part of the table, once its copy to the start of `out` has been queued."""
    if not isinstance(table, DeviceTable):
        uploads = _uploaded(gpu, table, selections, out, threads)
        yield from (selection for selection, _ in zip(selections, uploads, strict=True))
        return
    table.array.ready_gpu()
    for selection in selections:
        table.gather_into(gpu, selection.rows, selection.columns, out, selection.by_column)
        yield selection


def device_pages(gpu: Gpu, table: Table, threads: int) -> Iterator[tuple[DeviceArray, int, int]]:
    """Each page of a table, row after row, with its number of rows and its first row."""
    page_rows = pages(table, PAGE_BYTES)
    if isinstance(table, DeviceTable):
        table.array.ready_gpu()
        arrays: Iterator[DeviceArray] = (table.page(gpu, rows) for rows in page_rows)
    else:
        selections = [Selection(rows, slice(None)) for rows in page_rows]
        arrays = _uploaded(gpu, table, selections, None, threads)
    for page, rows in zip(arrays, page_rows, strict=True):
        yield page, rows.stop - rows.start, rows.start
