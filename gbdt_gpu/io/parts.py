"""A table's files, each ready to be read many times, and with its kind known."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from gbdt_gpu.files import Location, read_chunks
from gbdt_gpu.io.copies import Content, Copier
from gbdt_gpu.io.listing import find_files, partition_of
from gbdt_gpu.io.other_formats import refuse_other_format
from gbdt_gpu.io.unpacking import HEAD_BYTES, find_opener, open_bytes, open_text

CSV, LIBSVM, PARQUET, ARROW = "CSV", "LibSVM", "Parquet", "Arrow"
JSON_LINES, WORKBOOK = "JSON Lines", "an Excel workbook"
_MAGIC = {
    b"PAR1": PARQUET,
    b"ARROW1\0\0": ARROW,
    b"\xff\xff\xff\xff": ARROW,
    b"PK\x03\x04": WORKBOOK,  # any other zip archive has been unpacked
    b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1": WORKBOOK,
}
JSON_LINES_ENDING = r"\.(jsonl|ndjson|jsonlines)(\.(gz|bz2|xz|zst|zip))?$"
_ENDINGS = {
    CSV: r"\.(csv|tsv)(\.(gz|bz2|xz|zst|zip))?$",
    LIBSVM: r"\.(libsvm|svm|svmlight)(\.(gz|bz2|xz|zst|zip))?$",
    JSON_LINES: JSON_LINES_ENDING,
}
_JSON_OBJECT = re.compile(r'\s*\{\s*"([^"\\]|\\.)*"\s*:')
_BARE_ROW = re.compile(r"[-+.\d\s]*(qid:\S+\s*)?")
_ROW_START = re.compile(r"\s*([-+.\deE]+[ \t]+)?(qid:\S+[ \t]+)?\d+:[^\s:,;]+(\s|$)")


class Part(NamedTuple):
    name: str  # as the user knows it
    content: Content
    kind: str
    partition: Mapping[str, str]  # values that the names of its folders give to every row


def _kind(content: Content, name: str, encoding: str | None) -> str:
    with open_bytes(content, name) as file:
        head = file.read(HEAD_BYTES)
    for magic, kind in _MAGIC.items():
        if head.startswith(magic):
            return kind
    refuse_other_format(head, name)
    if _JSON_OBJECT.match(head.decode("utf-8-sig", "replace")):
        return JSON_LINES
    for kind, ending in _ENDINGS.items():
        if re.search(ending, name.lower()):
            return kind
    with open_text(content, name, encoding) as text:
        rows = (line.partition("#")[0] for line in text.read(HEAD_BYTES).split("\n"))
    first = next((row for row in rows if not _BARE_ROW.fullmatch(row)), "")
    return LIBSVM if _ROW_START.match(first) else CSV


def _part(file: Location, root: Location, encoding: str | None, copier: Copier) -> Part:
    # A pipe can be read only once, and a remote file is downloaded only once.
    content = file if isinstance(file, Path) and file.is_file() else copier.copy(read_chunks(file))
    name = str(file)
    kind = _kind(content, name, encoding)
    if kind in (PARQUET, ARROW) and find_opener(content):  # these are read from their ends
        with open_bytes(content, name) as unpacked:
            content = copier.copy(iter(lambda: unpacked.read(1 << 20), b""))
    return Part(name, content, kind, partition_of(file, root))


def _stamp(part: Part) -> tuple[int, int, int] | None:
    if not isinstance(part.content, Path):
        return None
    status = part.content.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


@contextmanager
def unchanging(parts: Sequence[Part]) -> Iterator[None]:
    """A file's start is read more than once, so a change could mix two versions of it."""
    stamps = list(map(_stamp, parts))
    try:
        yield
    finally:  # any other error may well come from the change
        for part, stamp in zip(parts, stamps, strict=True):
            if _stamp(part) != stamp:
                raise ValueError(f"{part.name} changed while it was read; try again")


def without_empty_files(files: list[Location]) -> list[Location]:
    """Writers leave a file of no bytes for a part without rows."""
    return [file for file in files if not file.is_file() or file.stat().st_size] or files


@contextmanager
def open_parts(path: Location, encoding: str | None) -> Iterator[list[Part]]:
    """At least one part, and all of one kind."""
    root, files = find_files(path)
    with closing(Copier()) as copier:
        parts = [_part(file, root, encoding, copier) for file in without_empty_files(files)]
        first = parts[0]
        if odd := next((part for part in parts if part.kind != first.kind), None):
            raise ValueError(
                f"{first.name} reads as {first.kind}, but {odd.name} as {odd.kind}; "
                "choose files of one kind with a pattern in quotes, such as 'folder/*.parquet'"
            )
        yield parts
