"""Temporary files without a name: they are gone once nothing refers to them, or the process dies.

They are read with pread, which any thread or forked child may do at any time. Pages that are read
so do not count in the process's memory, as mapped ones do.
"""

import mmap
import os
import tempfile
import weakref
import zlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

_ALIGNMENT = 256
_BLOCK_BYTES = 4096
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


class Record(NamedTuple):
    offset: int
    n_bytes: int
    # Of the arrays in it.
    sizes: tuple[int, ...]
    checksum: int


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

    def write(self, arrays: Sequence[np.ndarray]) -> Record:
        """Append the arrays, spaced as their `Packing` has them."""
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
        sizes = tuple(array.nbytes for array in arrays)
        return Record(offset, self._size - offset, sizes, _checksum(pieces[::2]))

    def mapped(self, record: Record) -> mmap.mmap:
        """Its user must `check` it."""
        return mmap.mmap(self._file.fileno(), record.n_bytes, offset=record.offset)

    def read(self, record: Record, into: np.ndarray) -> np.ndarray:
        content = self.fill(into[: record.n_bytes], record.offset)
        self.check(record, content)
        return content

    def check(self, record: Record, content: Any) -> None:
        """Raise an OSError unless a record's bytes are as they were written."""
        placed = zip(record.sizes, Packing.of(record.sizes).starts, strict=True)
        arrays = (np.frombuffer(content, np.uint8, size, start) for size, start in placed)
        if _checksum(arrays) != record.checksum:
            raise self._damage()

    def _damage(self) -> OSError:
        return OSError(
            f"a binned page in {tempfile.gettempdir()} is damaged, so the fit cannot be trusted; "
            "check that disk, or set TMPDIR to another"
        )


def _checksum(arrays: Iterable[np.ndarray]) -> int:
    """A CRC of the sums of the bytes' blocks. A CRC of the bytes would be slower than the disk."""
    checksum = 0
    for array in arrays:
        n_whole = len(array) - len(array) % _BLOCK_BYTES
        sums = array[:n_whole].view(np.uint64).reshape(-1, _BLOCK_BYTES // 8).sum(axis=1)
        checksum = zlib.crc32(array[n_whole:].data, zlib.crc32(sums.data, checksum))
    return checksum
