"""Writing a file so that it is whole or untouched, and where the caches live."""

import hashlib
import logging
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` only once it is complete and on disk."""
    given = Path(path)
    if given.exists() and not given.is_file():
        # A pipe or a device must be written to, never replaced.
        with given.open("wb") as file:
            yield file
        return
    target = given.resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(given)) from error
    finally:
        draft.unlink(missing_ok=True)


def cache_directory() -> Path:
    """The folder for compiled kernels and self-test verdicts. It may not exist yet."""
    if chosen := os.environ.get("GBDT_GPU_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "gbdt_gpu"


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
