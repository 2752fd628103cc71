"""The grower's bookkeeping is written as loops over nodes, which Numba compiles if it is there.

A batch has few nodes, so array code would spend its time on the calls to NumPy themselves. Without
Numba the same loops run as Python.
"""

import inspect
import pkgutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gbdt_gpu.files import source_digest
from gbdt_gpu.formulas.primitives import Function

# Those that Numba has not yet been told of.
_HELPERS: list[Callable[..., Any]] = []
_REGISTERING = threading.Lock()
_INTERPRETING = ContextVar("interpreting", default=False)


@contextmanager
def interpreted() -> Iterator[None]:
    """Within this, steps run as Python."""
    token = _INTERPRETING.set(True)
    try:
        yield
    finally:
        _INTERPRETING.reset(token)


def helper(function: Function) -> Function:
    """Mark a function as one that steps may call."""
    _HELPERS.append(function)
    return function


def _compile(function: Callable[..., Any], variant: str) -> Any:
    """None without Numba."""
    try:
        from gbdt_gpu.backends.cpu.runtime.compiling import allow_calls, jit
    except ImportError:
        return None
    with _REGISTERING:
        allow_calls(_HELPERS)
        _HELPERS.clear()
    return jit(function, variant + _sources(Path(inspect.getfile(function)).parent))


@cache
def _sources(folder: Path) -> str:
    """A step may call the helpers of its own package, and the grower's."""
    return source_digest(*sorted({folder, Path(__file__).parent}))


class Step:
    """Decorates a function that allocates nothing, and calls only steps, helpers and formulas."""

    def __init__(self, function: Callable[..., Any], variant: str = "") -> None:
        """`variant` tells closures of one function apart."""
        self.function, self._variant = function, variant

    @cached_property
    def compiled(self) -> Any:
        return _compile(self.function, self._variant)

    @property
    def _numba_type_(self) -> Any:
        """Makes it a compiled function to the steps that call it."""
        return self.compiled._numba_type_

    def __reduce__(self) -> tuple[Any, ...]:
        """By name, since Numba's cache tells a closure's variables apart by their pickles."""
        return pkgutil.resolve_name, (f"{self.function.__module__}:{self.function.__name__}",)

    def __call__(self, *arguments: Any) -> Any:
        if not _INTERPRETING.get() and self.compiled is not None:
            return self.compiled(*arguments)
        with np.errstate(all="ignore"):  # as compiled code does
            return self.function(*arguments)
