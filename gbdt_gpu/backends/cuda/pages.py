"""Brings any table's values to the device.

From the host they go in pieces, laid out as their owner stores them: threads copy each piece into
pinned memory while the last ones are in transit, and the device transposes it if need be.
"""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from gbdt_gpu.backends.cuda import runtime
from gbdt_gpu.backends.cuda.foreign import DeviceTable, ForeignArray, gather, picked
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.runtime import Gpu, Scratch
from gbdt_gpu.backends.tables import Table, pages
from gbdt_gpu.backends.thread_pool import ThreadPool

PAGE_BYTES = 128 << 20
# More than these would only compete for the host's memory bandwidth.
_MOST_THREADS = 8


class Selection(NamedTuple):
    """Some rows and columns of a table, and whether they are wanted column after column."""

    rows: slice | np.ndarray
    columns: slice
    by_column: bool = False


class _Piece(NamedTuple):
    """Positions among the wanted rows and columns."""

    rows: range
    columns: range


def _runs(count: int, length: int) -> list[range]:
    return [range(first, min(first + length, count)) for first in range(0, count, length)]


def _pieces(table: Table, n_rows: int, n_columns: int) -> list[_Piece]:
    """Each is as long as it can be in the direction in which the table is stored."""
    n_values = max(1, runtime.UPLOAD_PIECE_BYTES // table.dtype.itemsize)
    if table.is_by_column:
        height = min(n_rows, n_values)
        width = n_values // height
    else:
        width = min(n_columns, n_values)
        height = n_values // width
    row_runs, column_runs = _runs(n_rows, height), _runs(n_columns, width)
    return [_Piece(rows, columns) for rows in row_runs for columns in column_runs]


def _upload_values(
    gpu: Gpu, table: Table, selection: Selection, out: DeviceArray, threads: int
) -> None:
    rows = picked(selection.rows, table.shape[0])
    columns = range(table.shape[1])[selection.columns]
    out_strides = (1, len(rows)) if selection.by_column else (len(columns), 1)
    pieces, landing = _pieces(table, len(rows), len(columns)), Scratch(gpu, 0, table.dtype)

    def fill(piece: _Piece, staged: np.ndarray) -> None:
        order: Literal["C", "F"] = "F" if table.is_by_column else "C"
        values = np.ndarray((len(piece.rows), len(piece.columns)), table.dtype, staged, order=order)
        table_rows: Any = rows[piece.rows.start : piece.rows.stop]
        table_columns = columns[piece.columns.start : piece.columns.stop]
        if isinstance(table_rows, range):
            table_rows = slice(table_rows.start, table_rows.stop)
        table.copy_into(values, table_rows, slice(table_columns.start, table_columns.stop))

    def send(piece: _Piece, staged: np.ndarray) -> None:
        height, width = len(piece.rows), len(piece.columns)
        strides = (1, height) if table.is_by_column else (width, 1)
        target = out[piece.rows.start * out_strides[0] + piece.columns.start * out_strides[1] :]
        if strides == out_strides:
            gpu.send(staged, target[: height * width].view(np.uint8))
            return
        landed = landing.take(height * width)
        gpu.send(staged, landed.view(np.uint8))
        source = ForeignArray(gpu.ordinal, landed, 0, (height, width), strides)
        gather(gpu, source, slice(0, height), table.blank, target, out_strides)

    threads = min(threads, _MOST_THREADS, len(pieces))
    with ThreadPool(threads) as pool:
        for first in range(0, len(pieces), threads):
            batch = pieces[first : first + threads]
            sizes = (len(piece.rows) * len(piece.columns) for piece in batch)
            buffers = [gpu.staging(size * table.dtype.itemsize) for size in sizes]
            list((pool.map if threads > 1 else map)(fill, batch, buffers))
            for piece, staged in zip(batch, buffers, strict=True):
                send(piece, staged)


def copy_values(
    gpu: Gpu, table: Table, selection: Selection, out: DeviceArray, threads: int
) -> None:
    """Copy a part of the table to the start of `out`."""
    if isinstance(table, DeviceTable):
        table.array.ready_gpu()
        table.gather_into(gpu, selection.rows, selection.columns, out, selection.by_column)
    else:
        _upload_values(gpu, table, selection, out, threads)


def device_pages(gpu: Gpu, table: Table, threads: int) -> Iterator[tuple[DeviceArray, int, int]]:
    """Each page of a table, row after row, with its number of rows and its first row."""
    if isinstance(table, DeviceTable):
        table.array.ready_gpu()
    for rows in pages(table, PAGE_BYTES):
        n_rows = rows.stop - rows.start
        if isinstance(table, DeviceTable):
            page = table.page(gpu, rows)
        else:
            page = gpu.empty(n_rows * table.shape[1], table.dtype)
            _upload_values(gpu, table, Selection(rows, slice(None)), page, threads)
        yield page, n_rows, rows.start
