"""Read LibSVM files as sparse matrices. An index is a column's position, counted from 0."""

import bz2
import codecs
import gzip
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

_SUFFIXES = {".libsvm", ".svm", ".svmlight"}
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open}
_HEAD_BYTES = 1 << 16
_QUERY = re.compile(rb"\s*[^\s#]+[ \t]+qid:(\S+)")
_BARE_ROW = re.compile(rb"[-+.\d\s]*(qid:\S+\s*)?")
_ROW_START = re.compile(rb"\s*([-+.\deE]+[ \t]+)?(qid:\S+[ \t]+)?\d+:[^\s:,;]+(\s|$)")


def _open(path: Path) -> IO[bytes]:
    file: IO[bytes] = _OPENERS.get(path.suffix.lower(), open)(path, "rb")
    return file


def is_libsvm(path: Path) -> bool:
    """By its name, or by its first row that has entries."""
    unpacked = path.with_suffix("") if path.suffix.lower() in _OPENERS else path
    if unpacked.suffix.lower() in _SUFFIXES:
        return True
    if unpacked.suffix.lower() in (".csv", ".tsv") or not path.is_file():  # a pipe is read once
        return False
    try:
        with _open(path) as file:
            head = file.read(_HEAD_BYTES).removeprefix(codecs.BOM_UTF8)
    except (OSError, EOFError):
        return False
    rows = (line.partition(b"#")[0] for line in head.splitlines())
    return bool(_ROW_START.match(next((r for r in rows if not _BARE_ROW.fullmatch(r)), b"")))


class _Lines:
    """A file for scikit-learn's reader, which does not say at which line it fails."""

    def __init__(self, file: IO[bytes], needs_labels: bool) -> None:
        self.read, self.number = file.read, 0
        # Its own list of these takes time by the square of their number.
        self.queries: list[str] = []
        self._file, self._needs_labels = file, needs_labels

    def __iter__(self) -> Iterator[bytes]:
        """Without labels, a row of zeros is a blank line, so those count too."""
        unlabelled, blanks = False, 0
        for line in self._file:
            self.number += 1
            line = line.removeprefix(codecs.BOM_UTF8)
            if not line.strip():
                blanks += 1
                continue
            unlabelled = not self._needs_labels and bool(re.match(rb"\s*\w+:", line))
            yield from [b"0"] * (blanks * unlabelled)
            if query := _QUERY.match(line):
                self.queries.append(query[1].decode(errors="replace"))
            yield b"0 " + line if unlabelled else line
            blanks = 0
        yield from [b"0"] * (blanks * unlabelled)


def read_libsvm(path: Path, needs_labels: bool) -> tuple[Any, np.ndarray, np.ndarray]:
    """Features, labels, and the query ids of the rows that have one."""
    from sklearn.datasets import load_svmlight_file  # slow to import

    with _open(path) as file:
        lines = _Lines(file, needs_labels)
        try:
            features, labels = load_svmlight_file(lines, zero_based=True)
        except (ValueError, OverflowError, IndexError, EOFError) as error:
            raise ValueError(
                f"{path}, line {lines.number}, cannot be read as LibSVM ({str(error)[:200]}); "
                "a line is a label and then INDEX:VALUE pairs with rising indices"
            ) from error
    return features, labels, np.array(lines.queries, object)
