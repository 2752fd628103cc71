"""Numba's disk cache, made safe from damage and from other writers.

Numba's own raises where a file is damaged or cannot be written, and runs damaged machine code. It
also numbers a function's files through a shared index, so that two processes which compile for
different types at once can swap them. Here each has a file of its own, with a checksum.

Numba also takes only code made for this very CPU, and only from a folder that it can write to. Code
that was compiled ahead serves wherever the CPU has the features that it uses.
"""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.serialize import dumps

from gbdt_gpu.files import atomic_write, digest, precompiled

_CHECKSUM_BYTES = 32
# Each finds a folder for the cache. Numba takes the first whose folder can be written.
_LOCATORS = CompileResultCacheImpl._locator_classes  # noqa: SLF001


def _read(path: Path) -> tuple[Any, Any]:
    """The key and the data in a file; or None twice, if it is missing or damaged."""
    with suppress(OSError):
        content = path.read_bytes()
        checksum, body = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if hashlib.sha256(body).digest() == checksum:
            return pickle.loads(body)  # type: ignore[no-any-return]
    return None, None


def _runs_on(made_for: tuple[str, str, str], cpu: tuple[str, str, str]) -> bool:
    """Whether code that was made for one CPU runs on another.

    A CPU is LLVM's triple, a name, and the features, as in "+avx2,-avx512f".
    """
    required = {feature for feature in made_for[2].split(",") if feature.startswith("+")}
    return made_for[0] == cpu[0] and required <= set(cpu[2].split(","))


class _Files:
    """A function's cache files, one for each key: a signature, a CPU and the function's hashes."""

    def __init__(self, stem: Path) -> None:
        self._stem = stem

    def _name(self, key: Any, cpu: str) -> str:
        return f"{self._stem.name}.{digest([numba.__version__, repr(key[::2])])}.{cpu}.nbc"

    def _path(self, key: Any) -> Path:
        return self._stem.with_name(self._name(key, digest(key[1])))

    def load(self, key: Any) -> Any:
        for path in self._path(key), *precompiled(f"cpu/{self._name(key, '*')}"):
            stored_key, data = _read(path)
            if stored_key and stored_key[::2] == key[::2] and _runs_on(stored_key[1], key[1]):
                return data
        return None

    def has_any(self, cpu: tuple[str, str, str]) -> bool:
        """Whether there is a file for this CPU, or one compiled ahead, of whatever signature."""
        cached = self._stem.parent.glob(f"{self._stem.name}.*.{digest(cpu)}.nbc")
        return any(cached) or bool(precompiled(f"cpu/{self._stem.name}.*"))

    def save(self, key: Any, data: Any) -> None:
        body = dumps((key, data))
        with atomic_write(self._path(key)) as file:
            file.write(hashlib.sha256(body).digest() + body)


class _ReadOnly(_LOCATORS[1]):  # type: ignore[misc,valid-type]
    """The last resort: the folder beside the source, whose locator's name varies with Numba."""

    def ensure_cache_path(self) -> None:
        pass


class _Locating(CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (*_LOCATORS, _ReadOnly)


class TolerantCache(FunctionCache):  # type: ignore[misc]
    _impl_class = _Locating

    def __init__(self, function: Callable[..., Any]) -> None:
        """Raises a RuntimeError if the function has no source file."""
        super().__init__(function)
        self._cache_file = _Files(Path(self.cache_path, self._impl.filename_base))

    def has_any(self, context: Any) -> bool:
        return self._cache_file.has_any(context.codegen().magic_tuple())

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError):
            return super().load_overload(signature, context)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)
