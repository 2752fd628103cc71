"""Writing a file so that it is whole or untouched, and where the caches live."""

import errno
import hashlib
import logging
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]


def _draft_prefix(target: Path) -> str:
    return f".{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:12]}-"


def _new_draft(target: Path) -> Path:
    return target.with_name(f"{_draft_prefix(target)}{secrets.token_hex(8)}.tmp")


def remove_drafts(path: PathLike) -> None:
    """Those that a process left when it was killed while writing `path`."""
    target = Path(path).resolve()
    with suppress(OSError):
        for draft in target.parent.glob(f"{_draft_prefix(target)}*.tmp"):
            draft.unlink()


def require_writable(path: PathLike) -> None:
    """Find out now, and not after the work, whether `atomic_write` could begin."""
    given = Path(path)
    try:
        if given.is_dir():
            raise OSError(errno.EISDIR, "it is a folder")
        if not given.exists() or given.is_file():
            draft = _new_draft(given.resolve())
            try:
                draft.write_bytes(b"\n")
            finally:
                draft.unlink(missing_ok=True)
    except OSError as error:
        fault = "its folder does not exist" if error.errno == errno.ENOENT else error.strerror
        raise ValueError(f"cannot write {given}: {fault}") from error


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


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` only once it is complete and on disk."""
    given = Path(path)
    # A pipe or a device must be written to, never replaced.
    is_special = given.exists() and not given.is_file()
    try:
        with given.open("wb") if is_special else _drafted(given.resolve()) as file:
            yield file
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(given)) from error


def cache_directory() -> Path:
    """The folder for compiled kernels and self-test verdicts. It may not exist yet."""
    if chosen := os.environ.get("GBDT_GPU_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "gbdt_gpu"


def precompiled(pattern: str) -> list[Path]:
    """The matching files among those compiled ahead, as in an image. They are only ever read."""
    folder = os.environ.get("GBDT_GPU_PRECOMPILED")
    return sorted(Path(folder).glob(pattern)) if folder else []


@cache
def say_compiling(device: str) -> None:
    """Once in a process, when something is not in a cache."""
    logging.getLogger("gbdt_gpu").warning(
        "gbdt_gpu is compiling code for this %s, which takes some seconds. It is then cached.",
        device,
    )


def digest(parts: Iterable[str]) -> str:
    """A short hash of some texts, to name a cache entry."""
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:20]


def source_digest(*folders: Path) -> str:
    """A short hash of the Python and CUDA sources under `folders`."""
    paths = (path for folder in folders for path in sorted(folder.rglob("*")))
    return digest(p.read_text("utf-8") for p in paths if p.suffix in (".py", ".cu", ".cuh"))
