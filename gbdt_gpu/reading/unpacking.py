"""Open a file, compressed or not, as bytes or as text. Its first bytes decide, not its name."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

HEAD_BYTES = 1 << 16
# UTF-32's marks come first, because one of them begins with one of UTF-16's.
_BYTE_ORDER_MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}
_DAMAGE = EOFError, OSError, NotImplementedError, zlib.error, lzma.LZMAError, zipfile.BadZipFile
_WINDOWS = "gbdt_gpu.windows-1252"


def _as_windows(error: Any) -> tuple[str, int]:
    byte = error.object[error.start : error.start + 1]
    return byte.decode("cp1252", "ignore") or byte.decode("latin-1"), error.start + 1


codecs.register_error(_WINDOWS, _as_windows)


def _open_zip(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not re.search(r"/$|^__MACOSX/|DS_Store$", n)]
        if "xl/workbook.xml" in names or "content.xml" in names:
            raise zipfile.BadZipFile("it is a spreadsheet; save it as CSV")
        if len(names) != 1:
            raise zipfile.BadZipFile(f"it holds {len(names)} files, not one; unpack it first")
        if archive.getinfo(names[0]).flag_bits & 1:
            raise zipfile.BadZipFile("it has a password; unpack it first")
        return archive.open(names[0])


def _open_zstd(path: Path) -> IO[bytes]:
    return io.BufferedReader(pa.CompressedInputStream(pa.OSFile(os.fsencode(path)), "zstd"))


_OPENERS: dict[bytes, Callable[[Path], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": _open_zstd,
    rb"PK(\x03\x04|\x05\x06)": _open_zip,
}


def _opener(path: Path) -> Callable[[Path], Any] | None:
    with path.open("rb") as file:
        start = file.read(10)
    return next((opener for magic, opener in _OPENERS.items() if re.match(magic, start)), None)


def is_compressed(path: Path) -> bool:
    return _opener(path) is not None


@contextmanager
def open_bytes(path: Path, name: str) -> Iterator[IO[bytes]]:
    """Errors call the file `name`."""
    opener = _opener(path)
    try:
        with opener(path) if opener else path.open("rb") as file:
            yield file
    except _DAMAGE as error:
        raise ValueError(f"{name} cannot be {'unpacked' if opener else 'read'}: {error}") from error


def read_head(path: Path, name: str) -> bytes:
    with open_bytes(path, name) as file:
        return file.read(HEAD_BYTES)


@contextmanager
def open_text(path: Path, name: str, encoding: str | None) -> Iterator[IO[str]]:
    """Every line ends in "\\n". By default, bytes that are not UTF-8 are Windows-1252."""
    head = read_head(path, name)
    marked = next((key for key, marks in _BYTE_ORDER_MARKS.items() if head.startswith(marks)), None)
    encoding = encoding or marked
    if encoding is None and b"\0" in head:
        line = head.count(b"\n", 0, head.index(b"\0")) + 1
        raise ValueError(
            f"{name} is not Parquet or Arrow, and has a NUL byte on line {line}, which text does "
            "not; delete such bytes, save the file as CSV or Parquet, "
            "or for UTF-16 pass --encoding utf-16-le"
        )
    errors = "strict" if encoding else _WINDOWS
    if encoding is None or codecs.lookup(encoding).name == "utf-8":
        encoding = "utf-8-sig"
    try:
        with open_bytes(path, name) as file, io.TextIOWrapper(file, encoding, errors) as text:
            yield text
    except UnicodeError as error:
        raise ValueError(f"{name} is not text in {encoding} ({error}); pass --encoding") from error
