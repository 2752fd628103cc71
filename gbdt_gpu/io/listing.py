"""The files that a path stands for: one, those in a folder, or those that a pattern matches."""

import errno
import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import unquote

from gbdt_gpu.files import Location
from gbdt_gpu.io.table_formats import refuse_table_formats

_WILDCARD = re.compile(r"[*?[]")
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_NOT_DATA = re.compile(
    r"^\.|^_[^=]*$"  # hidden, as _temporary is; but _day=1 is a partition
    r"|^~\$|~$|\.bak$"  # an editor's lock or backup
    r"|\.(_COPYING_|tmp|inprogress|crdownload|partial)$"  # still being written
    r"|\.(csv|tsv|parquet|arrow|gz)\.part$"  # likewise; but Dask's 0.part is finished
)


def _by_number(path: Location) -> tuple[object, ...]:
    """So that part-2 comes before part-10."""
    names = (enumerate(re.split(r"([0-9]+)", name)) for name in path.parts)
    return [[int(piece) if odd % 2 else piece for odd, piece in name] for name in names], path


def _files_in(folder: Location) -> Iterator[Location]:
    for child in folder.iterdir():
        if not _NOT_DATA.search(child.name):
            yield from _files_in(child) if child.is_dir() else [child]


def _is_wanted(names: Sequence[str], pattern_names: Sequence[str]) -> bool:
    """A hidden name must be asked for as such: `_*.csv` matches `_a.csv`, and `*.csv` does not."""
    asked_for = list(filter(_NOT_DATA.search, pattern_names))
    return all(
        any(fnmatchcase(name, pattern) for pattern in asked_for)
        for name in filter(_NOT_DATA.search, names)
    )


def _files_matching(pattern: Location, root: Location) -> Iterator[Location]:
    matches: Iterable[Location]
    if isinstance(pattern, Path):
        matches = map(Path, glob.glob(str(pattern), recursive=True))
    else:
        matches = pattern.matches()
    depth = len(root.parts)
    for match in matches:
        if _is_wanted(match.parts[depth:], pattern.parts[depth:]):
            yield from _files_in(match) if match.is_dir() else [match]


def find_files(path: Location) -> tuple[Location, list[Location]]:
    """The folder below which names give partitions, and the files in their order."""
    if path.is_dir():
        root, files = path, set(_files_in(path))
    elif path.exists():
        return path.parent, [path]
    elif _WILDCARD.search(str(path)):
        root = path.parent
        while _WILDCARD.search(str(root)):
            root = root.parent
        files = set(_files_matching(path, root))
    else:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    if files or path.is_dir():
        refuse_table_formats(root, files)
    if not files:
        raise ValueError(f"{path} {'holds' if path.is_dir() else 'matches'} no files")
    return root, sorted(files, key=_by_number)


def partition_of(file: Location, root: Location) -> dict[str, str]:
    """The columns that folders such as year=2024 give to every row of a file."""
    pairs = (name.split("=", 1) for name in file.parts[len(root.parts) : -1] if "=" in name)
    return {unquote(key): "" if text == _NO_PARTITION else unquote(text) for key, text in pairs}
