"""Open a file as bytes or as text, whether it is compressed or not.

A file's first bytes choose the library call that unpacks it. fsspec and Arrow would go by the name,
which a pipe or a part-0001 lacks. xopen goes by the content, but drops the rows after a damaged
stream of bzip2 or xz in silence.
"""

import codecs
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO, Any

import pyarrow as pa

from gbdt_gpu.io.copies import Content, open_for_python
from gbdt_gpu.io.other_formats import OtherFormatError, refuse_other_archive

HEAD_BYTES = 1 << 16
ENCODING_ADVICE = (
    "save the file as CSV in UTF-8, or name its encoding in --encoding, such as cp1252 or utf-16 "
    "(utf-16-le without a byte order mark)"
)
_DAMAGE = EOFError, OSError, NotImplementedError, zlib.error, lzma.LZMAError, zipfile.BadZipFile

_Opener = Callable[[IO[bytes]], Any]


def _open_zip(file: IO[bytes]) -> IO[bytes]:
    """fsspec would read the first of several files, and say nothing of the others."""
    with zipfile.ZipFile(file) as archive:
        names = [n for n in archive.namelist() if not re.search(r"/$|^__MACOSX/|DS_Store$", n)]
        if "xl/workbook.xml" in names or "xl/workbook.bin" in names:
            file.seek(0)
            return file  # its reader unpacks it
        refuse_other_archive(names)
        if len(names) != 1:
            raise zipfile.BadZipFile(f"it holds {len(names)} files, not one; unpack it first")
        if archive.getinfo(names[0]).flag_bits & 1:
            raise zipfile.BadZipFile("it has a password; unpack it first")
        return archive.open(names[0])


def _open_with_arrow(codec: str, file: IO[bytes]) -> IO[bytes]:
    return io.BufferedReader(pa.input_stream(file, codec))


class _XzStreams(io.RawIOBase):
    """`lzma.open` stops in silence at padding between streams, or at a damaged later one."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._stream = file, lzma.LZMADecompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            packed = self._stream.unused_data
            if self._stream.eof:
                while not (packed := packed.lstrip(b"\0")):
                    if not (packed := self._file.read(HEAD_BYTES)):
                        return 0
                self._stream = lzma.LZMADecompressor(lzma.FORMAT_XZ)
            elif self._stream.needs_input and not (packed := self._file.read(HEAD_BYTES)):
                raise EOFError("it is cut short")
            if unpacked := self._stream.decompress(packed, len(buffer)):
                buffer[: len(unpacked)] = unpacked
                return len(unpacked)


_OPENERS: dict[bytes, _Opener] = {
    rb"\x1f\x8b": gzip.open,  # Arrow refuses the zeros that may pad a gzip file
    rb"BZh\d(1AY&SY|\x17rE8P)": partial(_open_with_arrow, "bz2"),
    rb"\xfd7zXZ\x00": lambda file: io.BufferedReader(_XzStreams(file)),
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": partial(_open_with_arrow, "zstd"),
    rb"PK(\x03\x04|\x05\x06)": _open_zip,
}


def find_opener(content: Content) -> _Opener | None:
    """The call that unpacks a file, or None if it is not compressed."""
    with open_for_python(content) as file:
        start = file.read(10)
    return next((opener for magic, opener in _OPENERS.items() if re.match(magic, start)), None)


@contextmanager
def open_bytes(content: Content, name: str) -> Iterator[IO[bytes]]:
    """Errors call the file `name`."""
    opener = find_opener(content)
    try:
        with open_for_python(content, seekable=opener is _open_zip) as stored:
            yield opener(stored) if opener else stored
    except OtherFormatError as error:
        raise ValueError(f"{name} {error}") from None
    except _DAMAGE as error:
        raise ValueError(f"{name} cannot be {'unpacked' if opener else 'read'}: {error}") from error


def _first_bad_line(content: Content, name: str, codec: str) -> int:
    """For a message. A decoder reads ahead, so its own error does not tell the line."""
    with open_bytes(content, name) as file, suppress(UnicodeError):  # UTF-16 without its mark
        for number, line in enumerate(io.TextIOWrapper(file, codec, "replace"), 1):
            if "\N{REPLACEMENT CHARACTER}" in line:
                return number
    return 1


@contextmanager
def open_text(content: Content, name: str, encoding: str | None) -> Iterator[IO[str]]:
    """In UTF-8, or in the encoding that the user names. Every line ends in "\\n"."""
    encoding = encoding or "UTF-8"
    codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    try:
        with open_bytes(content, name) as file, io.TextIOWrapper(file, codec) as text:
            yield text
    except UnicodeError as error:
        place = f"{name}, line {_first_bad_line(content, name, codec)}"
        raise ValueError(f"{place}, is not text in {encoding}; {ENCODING_ADVICE}") from error
