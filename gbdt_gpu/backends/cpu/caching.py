"""Numba's disk cache, made safe from damage and from other writers.

Numba's own raises where a file is damaged or cannot be written, and runs damaged machine code. It
also numbers a function's files through a shared index, so that two processes which compile for
different types at once can swap them. Here each has a file of its own, with a checksum.
"""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from gbdt_gpu.files import atomic_write, digest

_CHECKSUM_BYTES = 32


class _Files:
    def __init__(self, stem: Path) -> None:
        self._stem = stem

    def _path(self, key: Any) -> Path:
        return Path(f"{self._stem}.{digest([numba.__version__, repr(key)])}.nbc")

    def load(self, key: Any) -> Any:
        content = self._path(key).read_bytes()
        checksum, body = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if hashlib.sha256(body).digest() != checksum:
            return None
        own_key, data = pickle.loads(body)
        return data if own_key == key else None

    def save(self, key: Any, data: Any) -> None:
        body = dumps((key, data))
        with atomic_write(self._path(key)) as file:
            file.write(hashlib.sha256(body).digest() + body)


class TolerantCache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        """Raises a RuntimeError if there is no folder to cache in."""
        super().__init__(function)
        self._cache_file = _Files(Path(self.cache_path, self._impl.filename_base))

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError):
            return super().load_overload(signature, context)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)
