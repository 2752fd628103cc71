"""Brings large results, which kernels write value after value, to the host row after row.

A new array's first use of each page of memory costs several times the copy from the device. So
results come down in pinned pieces, and threads move those into place.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cuda import runtime
from gbdt_gpu.backends.cuda.foreign import ForeignArray, gather
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.runtime import Gpu, Scratch
from gbdt_gpu.backends.thread_pool import map_ahead


class Block(NamedTuple):
    """The results of some rows, shaped (values, rows)."""

    first_row: int
    n_rows: int
    array: DeviceArray


def download_by_row(
    gpu: Gpu, blocks: Iterable[Block], values: slice | np.ndarray, out: np.ndarray, threads: int
) -> None:
    """Fill `out`, shaped (rows, columns). `values` picks a block's value for each column."""
    n_columns, transposed = out.shape[1], Scratch(gpu, 0, out.dtype)
    piece_rows = max(1, runtime.PIECE_BYTES // (n_columns * out.itemsize))

    def pieces() -> Iterator[tuple[int, np.ndarray]]:
        for first_row, n_rows, array in blocks:
            source = ForeignArray(
                gpu.ordinal, array, 0, (array.size // n_rows, n_rows), (n_rows, 1)
            )
            for start in range(0, n_rows, piece_rows):
                rows = slice(start, min(start + piece_rows, n_rows))
                if array.size == n_rows:
                    piece = array[rows]
                else:
                    piece = transposed.take((rows.stop - start) * n_columns)
                    gather(gpu, source.columns(rows), values, 0.0, piece, (1, n_columns))
                yield first_row + start, gpu.download(piece, pinned=True).reshape(-1, n_columns)

    def store(piece: tuple[int, np.ndarray]) -> None:
        first_row, rows = piece
        out[first_row : first_row + len(rows)] = rows

    deque(map_ahead(store, pieces(), min(threads, runtime.COPYING_THREADS)), maxlen=0)
