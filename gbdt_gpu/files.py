"""Paths and URLs; writing a file so that it is whole or untouched; and where the caches live."""

import errno
import hashlib
import logging
import os
import secrets
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO

from gbdt_gpu.remote import DRIVERS, Url

PathLike = str | os.PathLike[str]
Location = Path | Url


def locate(path: PathLike) -> Location:
    """Use this in place of `Path(path)` wherever a user may give a URL."""
    # Path("s3://bucket") has dropped one of the slashes.
    scheme, slashes, rest = os.fspath(path).partition(":/" if isinstance(path, Path) else "://")
    return Url(scheme, rest) if slashes and scheme in DRIVERS else Path(path)


def read_chunks(file: Location) -> Iterator[bytes]:
    if isinstance(file, Url):
        yield from file.blocks()
    else:
        with file.open("rb") as stream:
            yield from iter(lambda: stream.read(1 << 20), b"")


def _draft_prefix(target: Path) -> str:
    return f".{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:12]}-"


def _new_draft(target: Path) -> Path:
    return target.with_name(f"{_draft_prefix(target)}{secrets.token_hex(8)}.tmp")


def remove_drafts(path: PathLike) -> None:
    """Remove the drafts that a process left when it was killed while writing `path`."""
    if isinstance(target := locate(path).resolve(), Url):
        return
    with suppress(OSError):
        for draft in target.parent.glob(f"{_draft_prefix(target)}*.tmp"):
            draft.unlink()


def require_writable(path: PathLike) -> None:
    """Find out now, and not after the work, whether `atomic_write` could begin."""
    location = locate(path)
    try:
        if isinstance(location, Url):
            location.require_writable()
        elif location.is_dir():
            raise OSError(errno.EISDIR, "it is a folder")
        elif not location.exists() or location.is_file():
            draft = _new_draft(location.resolve())
            try:
                draft.write_bytes(b"\n")
            finally:
                draft.unlink(missing_ok=True)
    except OSError as error:
        home = "bucket" if isinstance(location, Url) else "folder"
        fault = f"its {home} does not exist" if error.errno == errno.ENOENT else error.strerror
        raise ValueError(f"cannot write {location}: {fault}") from error


@contextmanager
def _drafted(target: Path) -> Iterator[BinaryIO]:
    draft = _new_draft(target)
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _replacing(location: Location) -> AbstractContextManager[BinaryIO]:
    if isinstance(location, Url):
        return location.replacing()
    # A pipe or a device must be written to, never replaced.
    is_special = location.exists() and not location.is_file()
    return location.open("wb") if is_special else _drafted(location.resolve())


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` only once it is complete and on disk."""
    location = locate(path)
    try:
        with _replacing(location) as file:
            yield file
    except OSError as error:
        if error.errno is None:
            raise
        fault = error.strerror
        if isinstance(location, Url) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            fault = f"{tempfile.gettempdir()} has no space for a draft; set TMPDIR"
        raise OSError(error.errno, fault, str(location)) from error


def cache_directory() -> Path:
    """The folder for compiled kernels and self-test verdicts. It may not exist yet."""
    if chosen := os.environ.get("GBDT_GPU_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "gbdt_gpu"


def precompiled(pattern: str) -> list[Path]:
    """The matching files among those compiled ahead, as in an image. They are only ever read."""
    folder = os.environ.get("GBDT_GPU_PRECOMPILED")
    return sorted(Path(folder).glob(pattern)) if folder else []


# Code is compiled in any thread, and by predictions too, which have no `verbose` of their own.
_compiles_quietly = threading.Event()


def note_verbosity(verbose: int | None) -> None:
    """The last `verbose` that was given in this process decides whether compiling is announced."""
    if verbose is not None:
        (_compiles_quietly.set if verbose <= 0 else _compiles_quietly.clear)()


def say_compiling(device: str) -> None:
    """Once in a process, when something is not in a cache."""
    if not _compiles_quietly.is_set():
        _warn_once(f"gbdt_gpu is compiling code for this {device}, which takes some seconds.")


@cache
def _warn_once(message: str) -> None:
    logging.getLogger("gbdt_gpu").warning(message)


def digest(parts: Iterable[str]) -> str:
    """A short hash of some texts, to name a cache entry."""
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:20]


def source_digest(*folders: Path) -> str:
    """A short hash of the Python and CUDA sources under `folders`."""
    paths = (path for folder in folders for path in sorted(folder.rglob("*")))
    return digest(p.read_text("utf-8") for p in paths if p.suffix in (".py", ".cu", ".cuh"))
