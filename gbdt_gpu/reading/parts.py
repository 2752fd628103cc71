"""The files that a path stands for: one, those in a folder, or those that a pattern matches."""

import errno
import glob
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple
from urllib.parse import unquote

from gbdt_gpu.data.spool import needing_room
from gbdt_gpu.files import Location
from gbdt_gpu.reading.unpacking import HEAD_BYTES, is_compressed, open_bytes, open_text, read_head
from gbdt_gpu.s3 import Url

CSV, LIBSVM, PARQUET, ARROW = "CSV", "LibSVM", "Parquet", "Arrow"
_MAGIC = {b"PAR1": PARQUET, b"ARROW1\0\0": ARROW, b"\xff\xff\xff\xff": ARROW}
_ENDINGS = {
    CSV: r"\.(csv|tsv)(\.(gz|bz2|xz|zst|zip))?$",
    LIBSVM: r"\.(libsvm|svm|svmlight)(\.(gz|bz2|xz|zst|zip))?$",
}
_BARE_ROW = re.compile(r"[-+.\d\s]*(qid:\S+\s*)?")
_ROW_START = re.compile(r"\s*([-+.\deE]+[ \t]+)?(qid:\S+[ \t]+)?\d+:[^\s:,;]+(\s|$)")
_WILDCARD = re.compile(r"[*?[]")
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class Part(NamedTuple):
    name: str  # as the user knows it
    path: Path  # a regular file, which can be read many times
    kind: str
    partition: Mapping[str, str]  # cells that the names of its folders give to every row


def _by_number(path: Location) -> tuple[object, ...]:
    """So that part-2 comes before part-10."""
    pieces = (enumerate(re.split(r"([0-9]+)", name)) for name in path.parts)
    return [[int(piece) if odd % 2 else piece for odd, piece in own] for own in pieces], path


def _within(folder: Location) -> Iterator[Location]:
    for entry in folder.iterdir():
        if entry.name == "_delta_log":
            raise ValueError(f"{folder} is a Delta table, with deleted rows; export it as Parquet")
        if not _is_hidden(entry):
            yield from _within(entry) if entry.is_dir() else [entry]


def _is_hidden(path: Location) -> bool:
    """Such as _SUCCESS and .part-0.crc, but not a partition by a column named _day."""
    return path.name.startswith((".", "_")) and "=" not in path.name


def _matches(pattern: Location, root: Location) -> Iterable[Location]:
    if isinstance(pattern, Path):
        return map(Path, glob.glob(str(pattern), recursive=True))

    def has_dotted(url: Url) -> bool:
        return any(name.startswith(".") for name in url.parts[len(root.parts) :])

    # On disk, no wildcard matches a leading dot.
    return (each for each in pattern.matches() if has_dotted(pattern) or not has_dotted(each))


def find_files(path: Location) -> tuple[Location, list[Location]]:
    """The folder below which names give partitions, and the files in their order."""
    if path.is_dir():
        root, files = path, list(_within(path))
    elif path.exists():
        return path.parent, [path]
    elif _WILDCARD.search(str(path)):
        root = path.parent
        while _WILDCARD.search(str(root)):
            root = root.parent
        matches = _matches(path, root)
        shown = (each for each in matches if path.name.startswith("_") or not _is_hidden(each))
        files = [file for each in shown for file in (_within(each) if each.is_dir() else [each])]
    else:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    if not files:
        raise ValueError(f"{path} {'holds' if path.is_dir() else 'matches'} no files")
    return root, sorted(set(files), key=_by_number)


def partition_of(file: Location, root: Location) -> dict[str, str]:
    pairs = (name.split("=", 1) for name in file.parts[len(root.parts) : -1] if "=" in name)
    return {unquote(key): "" if cell == _NO_PARTITION else unquote(cell) for key, cell in pairs}


def _kind(path: Path, name: str, encoding: str | None) -> str:
    head = read_head(path, name)
    for magic, kind in _MAGIC.items():
        if head.startswith(magic):
            return kind
    for kind, ending in _ENDINGS.items():
        if re.search(ending, name.lower()):
            return kind
    with open_text(path, name, encoding) as text:
        rows = (line.partition("#")[0] for line in text.read(HEAD_BYTES).split("\n"))
    first = next((row for row in rows if not _BARE_ROW.fullmatch(row)), "")
    return LIBSVM if _ROW_START.match(first) else CSV


def _blocks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.read, 1 << 20), b"")


def _spooled(content: Iterable[bytes], cleanup: ExitStack) -> Path:
    copy = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="gbdt-gpu-"))) / "data"
    with needing_room(), copy.open("wb") as file:
        file.writelines(content)
    return copy


def _regular(file: Location, cleanup: ExitStack) -> Path:
    if isinstance(file, Url):
        return _spooled(file.blocks(), cleanup)
    if file.is_file():
        return file
    with file.open("rb") as pipe:  # which can be read only once
        return _spooled(_blocks(pipe), cleanup)


def _part(file: Location, root: Location, encoding: str | None, cleanup: ExitStack) -> Part:
    name, path = str(file), _regular(file, cleanup)
    kind = _kind(path, name, encoding)
    if kind in (PARQUET, ARROW) and is_compressed(path):  # these are read from their ends
        with open_bytes(path, name) as content:
            path = _spooled(_blocks(content), cleanup)
    return Part(name, path, kind, partition_of(file, root))


def _stamp(part: Part) -> tuple[int, int, int]:
    status = part.path.stat()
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


@contextmanager
def open_parts(path: Location, encoding: str | None) -> Iterator[list[Part]]:
    """At least one part, and all of one kind."""
    root, files = find_files(path)
    with ExitStack() as cleanup:
        # Writers leave a file of no bytes for a part without rows.
        filled = [file for file in files if not file.is_file() or file.stat().st_size] or files
        first, *_ = parts = [_part(file, root, encoding, cleanup) for file in filled]
        if odd := next((part for part in parts if part.kind != first.kind), None):
            raise ValueError(
                f"{first.name} reads as {first.kind}, but {odd.name} as {odd.kind}; "
                "choose files of one kind with a pattern in quotes, such as 'folder/*.parquet'"
            )
        yield parts
