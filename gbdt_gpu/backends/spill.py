"""Temporary files without a name: they are gone once nothing refers to them, or the process dies.

They are read with pread, which any thread or forked child may do at any time. Pages that are read
so do not count in the process's memory, as mapped ones do.
"""

import mmap
import os
import tempfile
import weakref
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np

_ALIGNMENT = 256
# For checksums: what is summed together, the most that has one, and what is worth a thread.
_BLOCK_BYTES, _PIECE_BYTES, _THREAD_BYTES = 4096, 4 << 20, 1 << 20
# Records begin on a border of huge pages, by which the system can map them in fewer steps.
_HUGE_PAGE = 2 << 20


class Packing(NamedTuple):
    """Where some arrays lie in one run of bytes."""

    starts: tuple[int, ...]
    n_bytes: int

    @classmethod
    def of(cls, sizes: Sequence[int]) -> "Packing":
        ends = np.cumsum([-(-size // _ALIGNMENT) * _ALIGNMENT for size in sizes]).tolist()
        return cls((0, *ends[:-1]), ends[-1])


class _Piece(NamedTuple):
    """A run of a record's bytes, with a checksum of its own."""

    start: int
    stop: int
    checksum: int
    # Its line of the array that is checked by lines, or else None.
    line: int | None


class Record(NamedTuple):
    offset: int
    n_bytes: int
    pieces: tuple[_Piece, ...]


class NamelessFile:
    """Bytes are only ever added, by one thread."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0, prefix="gbdt-gpu-")  # noqa: SIM115
        weakref.finalize(self, self._file.close).atexit = False  # type: ignore[misc]
        self._size = 0

    def _append(self, pieces: Iterable[Any], alignment: int) -> int:
        """Write some contiguous buffers end to end, and return where the first begins."""
        start = self._size = -(-self._size // alignment) * alignment
        for piece in pieces:
            remaining = np.frombuffer(piece, np.uint8)
            while len(remaining):
                count = os.pwrite(self._file.fileno(), remaining.data, self._size)
                remaining, self._size = remaining[count:], self._size + count
        return start

    def _damage(self) -> OSError:
        """What to raise if the file is not as it was written."""
        raise NotImplementedError

    def fill(self, array: np.ndarray, offset: int) -> np.ndarray:
        remaining = array.view(np.uint8)
        while len(remaining):
            if not (count := os.preadv(self._file.fileno(), [remaining.data], offset)):
                raise self._damage()
            remaining, offset = remaining[count:], offset + count
        return array


class SpillFile(NamelessFile):
    """Binned pages, each with a checksum, which is checked whenever the page is read."""

    def write(self, arrays: Sequence[np.ndarray], by_lines: np.ndarray | None = None) -> Record:
        """Append the arrays, spaced as their `Packing` has them.

        One of them may be `by_lines`: a matrix whose lines can be checked one by one.
        """
        pieces: list[Any] = []
        for array in arrays:
            pieces += array.reshape(-1).view(np.uint8), bytes(-array.nbytes % _ALIGNMENT)
        is_huge = sum(array.nbytes for array in arrays) > _HUGE_PAGE
        try:
            offset = self._append(pieces, _HUGE_PAGE if is_huge else mmap.ALLOCATIONGRANULARITY)
        except OSError as error:
            advice = "cannot hold the binned pages; free some space, or set TMPDIR to another disk"
            raise OSError(
                error.errno, f"{error.strerror}: {advice}", tempfile.gettempdir()
            ) from error
        starts = Packing.of([array.nbytes for array in arrays]).starts
        checked = (
            piece
            for array, start in zip(arrays, starts, strict=True)
            for piece in _pieces_of(array, start, is_by_lines=array is by_lines)
        )
        return Record(offset, self._size - offset, tuple(checked))

    def mapped(self, record: Record) -> mmap.mmap:
        """Its user must `check` it."""
        return mmap.mmap(self._file.fileno(), record.n_bytes, offset=record.offset)

    def read(self, record: Record, into: np.ndarray) -> np.ndarray:
        content = self.fill(into[: record.n_bytes], record.offset)
        self.check(record, content)
        return content

    def check(
        self,
        record: Record,
        content: Any,
        lines: Collection[int] | None = None,
        pool: Executor | None = None,
    ) -> None:
        """Raise an OSError unless a record's bytes are as they were written.

        Of the array that was written by lines, only `lines` are checked, if they are given.
        """
        whole = np.frombuffer(content, np.uint8)
        pieces = [p for p in record.pieces if lines is None or p.line is None or p.line in lines]

        def is_sound(piece: _Piece) -> bool:
            return _checksum(whole[piece.start : piece.stop]) == piece.checksum

        is_long = pieces[0].stop - pieces[0].start > _THREAD_BYTES
        if not all((pool.map if pool and is_long else map)(is_sound, pieces)):
            raise self._damage()

    def _damage(self) -> OSError:
        return OSError(
            f"a binned page in {tempfile.gettempdir()} is damaged, so the fit cannot be trusted; "
            "check that disk, or set TMPDIR to another"
        )


def _checksum(piece: np.ndarray) -> int:
    """A CRC of the sums of its blocks. A CRC of the bytes would be slower than the disk."""
    n_whole = len(piece) - len(piece) % _BLOCK_BYTES
    sums = piece[:n_whole].view(np.uint64).reshape(-1, _BLOCK_BYTES // 8).sum(axis=1)
    return zlib.crc32(piece[n_whole:].data, zlib.crc32(sums.data))


def _pieces_of(array: np.ndarray, offset: int, is_by_lines: bool) -> Iterator[_Piece]:
    """`offset` is where the array begins in its record."""
    content = array.reshape(-1).view(np.uint8)
    step = array[0].nbytes if is_by_lines else _PIECE_BYTES
    for line, start in enumerate(range(0, len(content), step)):
        piece = content[start : start + step]
        first = offset + start
        yield _Piece(first, first + len(piece), _checksum(piece), line if is_by_lines else None)
