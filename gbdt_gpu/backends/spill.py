"""Arrays in a temporary file. It has no name, so it is gone however the process ends."""

import mmap
import tempfile
import weakref
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_ALIGNMENT = 256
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
    checksum: int


class SpillFile:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0, prefix="gbdt_gpu-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._end = 0

    def write(self, arrays: Sequence[np.ndarray]) -> Record:
        """As their `Packing` has them."""
        step = (
            _HUGE_PAGE if sum(a.nbytes for a in arrays) > _HUGE_PAGE else mmap.ALLOCATIONGRANULARITY
        )
        offset, checksum = -(-self._end // step) * step, 0
        try:
            self._file.seek(offset)
            for array in arrays:
                for piece in (array.reshape(-1).view(np.uint8), bytes(-array.nbytes % _ALIGNMENT)):
                    checksum, rest = zlib.crc32(piece, checksum), memoryview(piece)  # type: ignore[arg-type]
                    while len(rest):
                        rest = rest[self._file.write(rest) :]
        except OSError as error:
            advice = "cannot hold the binned pages; free some space, or set TMPDIR to another disk"
            raise OSError(
                error.errno, f"{error.strerror}: {advice}", tempfile.gettempdir()
            ) from error
        self._end = self._file.tell()
        return Record(offset, self._end - offset, checksum)

    def mapped(self, record: Record) -> mmap.mmap:
        return mmap.mmap(self._file.fileno(), record.n_bytes, offset=record.offset)

    def read(self, record: Record, into: np.ndarray) -> None:
        """One thread at a time."""
        self._file.seek(record.offset)
        rest = into[: record.n_bytes].data
        while len(rest) and (count := self._file.readinto(rest)):
            rest = rest[count:]
        if len(rest):
            raise _damage()

    def verify(self, records: Sequence[Record]) -> None:
        room = np.empty(1 << 20, np.uint8)
        for offset, n_bytes, expected in records:
            checksum = 0
            for start in range(0, n_bytes, len(room)):
                self.read(own := Record(offset + start, min(len(room), n_bytes - start), 0), room)
                checksum = zlib.crc32(room[: own.n_bytes].data, checksum)
            if checksum != expected:
                raise _damage()


def _damage() -> OSError:
    return OSError(
        f"a binned page in {tempfile.gettempdir()} is damaged, so the fit cannot be trusted; "
        "check that disk, or set TMPDIR to another"
    )
