"""Columns of the input, kept in temporary files."""

import errno
import mmap
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np

from gbdt_gpu.backends.spill import NamelessFile
from gbdt_gpu.data.table.columns import RowIndex

_ALIGNMENT = 64
# Rows that are picked by number are read in spans of at most this.
_WINDOW_BYTES = 1 << 20


@contextmanager
def reporting_full_disk() -> Iterator[None]:
    """Around writes to the temporary folder: turns a full disk into an error that says so."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        folder = tempfile.gettempdir()
        raise ValueError(f"{folder} has no room for a copy of the input; set TMPDIR") from error


class ColumnFile(NamelessFile):
    """A temporary file to which the input's columns are appended."""

    def __init__(self) -> None:
        with reporting_full_disk():
            super().__init__()
        self._map: mmap.mmap | None = None

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a Dataset that was read from files or batches keeps its rows in a temporary file, "
            "and cannot be pickled or deep-copied; read it in the process that needs it"
        )

    @property
    def size(self) -> int:
        return self._size

    def fileno(self) -> int:
        return self._file.fileno()

    def close(self) -> None:
        self._file.close()

    def add(self, pieces: Iterable[Any]) -> int:
        """Write some contiguous buffers end to end, and return where the first begins."""
        with reporting_full_disk():
            return self._append(pieces, _ALIGNMENT)

    def _damage(self) -> OSError:
        fault = "the temporary copy of the input ends early; read the data again"
        return OSError(errno.EIO, fault, tempfile.gettempdir())

    def column(self, pieces: Iterable[np.ndarray], dtype: np.dtype) -> "ColumnOnDisk":
        start = self.add(np.ascontiguousarray(piece, dtype) for piece in pieces)
        return ColumnOnDisk(self, start, dtype, (self._size - start) // dtype.itemsize)

    def mapping(self) -> mmap.mmap:
        """Columns share one, since each holds a file descriptor."""
        if self._map is None or len(self._map) < self._size:
            os.ftruncate(self._file.fileno(), self._size)
            self._map = mmap.mmap(self._file.fileno(), self._size, access=mmap.ACCESS_READ)
        return self._map


@dataclass(frozen=True)
class ColumnOnDisk:
    """A `Column` whose values lie in a temporary file, from the byte `offset` on."""

    file: ColumnFile
    offset: int
    dtype: np.dtype
    length: int

    def _span(self, low: int, high: int) -> np.ndarray:
        values = np.empty(max(0, high - low), self.dtype)
        return self.file.fill(values, self.offset + low * self.dtype.itemsize)

    def _rising(self, rows: np.ndarray) -> np.ndarray:
        if rows[0] < 0 or rows[-1] >= self.length:
            raise IndexError(f"rows {rows[0]} to {rows[-1]} are not all among {self.length}")
        values = np.empty(len(rows), self.dtype)
        step = _WINDOW_BYTES // self.dtype.itemsize
        starts = np.searchsorted(rows, np.arange(rows[0], rows[-1] + 1, step, dtype=rows.dtype))
        for first, stop in pairwise([*starts.tolist(), len(rows)]):
            if first < stop:
                low, high = int(rows[first]), int(rows[stop - 1]) + 1
                values[first:stop] = self._span(low, high)[rows[first:stop] - low]
        return values

    def __getitem__(self, rows: RowIndex) -> np.ndarray:
        if isinstance(rows, slice):
            low, high, step = rows.indices(self.length)
            return self._span(low, high) if step == 1 else self[np.arange(low, high, step)]
        if not len(rows):
            return np.empty(0, self.dtype)
        if (rows[1:] >= rows[:-1]).all():
            return self._rising(rows)
        order = np.argsort(rows)
        values = np.empty(len(rows), self.dtype)
        values[order] = self._rising(rows[order])
        return values

    def mapped(self) -> np.ndarray:
        """For code that needs a real array. The system may drop its pages when memory is short."""
        if not self.length:
            return np.empty(0, self.dtype)
        return np.frombuffer(self.file.mapping(), self.dtype, self.length, self.offset)


class BlocksOnDisk:
    """A table on disk that is written a block of rows at a time, and read a column at a time.

    It holds one piece of bytes for each block and column.

    A block's index is in the file too, so memory does not grow with blocks times columns.
    """

    def __init__(self) -> None:
        self._file = ColumnFile()
        self._indexes: list[ColumnOnDisk] = []

    def __len__(self) -> int:
        return len(self._indexes)

    def add(self, pieces: Iterable[Any]) -> None:
        spans = [np.array([self._file.add([piece]), len(piece)]) for piece in pieces]
        self._indexes.append(self._file.column(spans, np.dtype(np.int64)))

    def take(self, pieces: Iterable[tuple[int, int]]) -> list[np.ndarray]:
        """Pieces by block and column. They share one allocation, which is freed as a whole."""
        spans = [self._indexes[block][2 * i : 2 * i + 2].tolist() for block, i in pieces]
        starts = np.cumsum([0, *(size + -size % _ALIGNMENT for _, size in spans)])
        whole = np.empty(starts[-1], np.uint8)
        return [
            self._file.fill(whole[start : start + size], offset)
            for start, (offset, size) in zip(starts, spans, strict=False)
        ]

    def column(self, position: int) -> list[np.ndarray]:
        return self.take((block, position) for block in range(len(self)))
