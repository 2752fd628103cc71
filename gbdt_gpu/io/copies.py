"""Copies of what cannot be read in place: a pipe, an object in S3, or compressed Parquet.

They lie end to end in one temporary file without a name. So nothing is left however the process
ends, and any number of them takes one file descriptor.
"""

import io
import os
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa

from gbdt_gpu.data.external.temporary_files import Spool


class Copy(NamedTuple):
    spool: Spool
    offset: int
    size: int


# Bytes that can be read many times, and from any position.
Content = Path | Copy


class Copier:
    """Makes copies that last until it is closed."""

    def __init__(self) -> None:
        self._spool: Spool | None = None  # most files need none, nor a temporary folder

    def copy(self, blocks: Iterable[bytes]) -> Copy:
        if self._spool is None:
            self._spool = Spool()
        offset = self._spool.add(blocks)
        return Copy(self._spool, offset=offset, size=self._spool.size - offset)

    def close(self) -> None:
        if self._spool is not None:
            self._spool.close()


class _CopyReader(io.RawIOBase):
    """Has a position of its own, so one copy can be read in several places at once."""

    def __init__(self, copy: Copy) -> None:
        self._copy, self._position = copy, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._copy.size}
        self._position = max(0, origins[whence] + offset)
        return self._position

    def readinto(self, buffer: Any) -> int:
        wanted = np.frombuffer(buffer, np.uint8)[: max(0, self._copy.size - self._position)]
        self._copy.spool.fill(wanted, self._copy.offset + self._position)
        self._position += len(wanted)
        return len(wanted)


def open_for_python(content: Content) -> IO[bytes]:
    if isinstance(content, Path):
        return content.open("rb")
    return io.BufferedReader(_CopyReader(content))


def open_for_arrow(content: Content) -> pa.NativeFile:
    """It holds no Python object: for Arrow's threads to let go of one as Python exits aborts."""
    if isinstance(content, Path):
        return pa.OSFile(os.fsencode(content))
    with pa.memory_map(f"/dev/fd/{content.spool.fileno()}") as spool:
        spool.seek(content.offset)
        return pa.BufferReader(spool.read_buffer(content.size))
