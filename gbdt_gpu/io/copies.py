"""Copies of what cannot be read in place: a pipe, a remote file, or compressed Parquet.

They lie end to end in one temporary file without a name. So nothing is left however the process
ends, and any number of them takes one file descriptor.
"""

import io
import os
from collections.abc import Iterable
from pathlib import Path
from typing import IO, NamedTuple

import pyarrow as pa

from gbdt_gpu.data.table.temporary_files import ColumnFile


class Copy(NamedTuple):
    file: ColumnFile
    offset: int
    size: int


# Bytes that can be read many times, and from any position.
Content = Path | Copy


class Copier:
    """Makes copies that last until it is closed."""

    def __init__(self) -> None:
        self._file: ColumnFile | None = None  # most files need none, nor a temporary folder

    def copy(self, blocks: Iterable[bytes]) -> Copy:
        if self._file is None:
            self._file = ColumnFile()
        offset = self._file.add(blocks)
        return Copy(self._file, offset=offset, size=self._file.size - offset)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()


def open_for_python(content: Content, seekable: bool = False) -> IO[bytes]:
    """A `seekable` copy is mapped into memory, and so counts in the size of the process."""
    if isinstance(content, Path):
        return content.open("rb")
    if seekable:
        return io.BufferedReader(open_for_arrow(content))
    whole = pa.OSFile(f"/dev/fd/{content.file.fileno()}")
    return io.BufferedReader(whole.get_stream(content.offset, content.size))


def open_for_arrow(content: Content) -> pa.NativeFile:
    """It holds no Python object: for Arrow's threads to let go of one as Python exits aborts."""
    if isinstance(content, Path):
        return pa.OSFile(os.fsencode(content))
    with pa.memory_map(f"/dev/fd/{content.file.fileno()}") as mapped:
        mapped.seek(content.offset)
        return pa.BufferReader(mapped.read_buffer(content.size))
