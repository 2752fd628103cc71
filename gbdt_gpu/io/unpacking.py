"""Open a file's bytes, compressed or not. Its first bytes decide, not its name.

fsspec's and Arrow's own choice of a codec goes by the name, which a pipe or a part-0001 lacks.
"""

import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

import pyarrow as pa

from gbdt_gpu.io.copies import Content, open_for_python

HEAD_BYTES = 1 << 16
_DAMAGE = EOFError, OSError, NotImplementedError, zlib.error, lzma.LZMAError, zipfile.BadZipFile

_Opener = Callable[[IO[bytes]], Any]


def _open_zip(file: IO[bytes]) -> IO[bytes]:
    """fsspec would read the first of several files, and say nothing of the others."""
    with zipfile.ZipFile(file) as archive:
        names = [n for n in archive.namelist() if not re.search(r"/$|^__MACOSX/|DS_Store$", n)]
        if "xl/workbook.xml" in names or "content.xml" in names:
            raise zipfile.BadZipFile("it is a spreadsheet; save it as CSV")
        if len(names) != 1:
            raise zipfile.BadZipFile(f"it holds {len(names)} files, not one; unpack it first")
        if archive.getinfo(names[0]).flag_bits & 1:
            raise zipfile.BadZipFile("it has a password; unpack it first")
        return archive.open(names[0])


def _arrow_stream(codec: str, file: IO[bytes]) -> IO[bytes]:
    return io.BufferedReader(pa.CompressedInputStream(file, codec))


_OPENERS: dict[bytes, _Opener] = {
    rb"\x1f\x8b": gzip.open,  # Arrow refuses the zeros that may pad a gzip file
    # Python's bz2 stops in silence at a damaged stream that is not the first.
    rb"BZh\d(1AY&SY|\x17rE8P)": partial(_arrow_stream, "bz2"),
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": partial(_arrow_stream, "zstd"),
    rb"PK(\x03\x04|\x05\x06)": _open_zip,
}


def _opener(content: Content) -> _Opener | None:
    with open_for_python(content) as file:
        start = file.read(10)
    return next((opener for magic, opener in _OPENERS.items() if re.match(magic, start)), None)


def is_compressed(content: Content) -> bool:
    return _opener(content) is not None


@contextmanager
def open_bytes(content: Content, name: str) -> Iterator[IO[bytes]]:
    """Errors call the file `name`."""
    opener = _opener(content)
    try:
        with (
            open_for_python(content, seekable=opener is _open_zip) as stored,
            opener(stored) if opener else stored as file,
        ):
            yield file
    except _DAMAGE as error:
        raise ValueError(f"{name} cannot be {'unpacked' if opener else 'read'}: {error}") from error


def read_head(content: Content, name: str) -> bytes:
    with open_bytes(content, name) as file:
        return file.read(HEAD_BYTES)
