"""The grower's bookkeeping is written as loops over nodes, which Numba compiles if it is there.

A batch has few nodes, so array code would spend its time on the calls to NumPy themselves. Without
Numba the same loops run as Python.
"""

from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from gbdt_gpu.files import source_digest
from gbdt_gpu.formulas.primitives import Function

_HELPERS: list[Callable[..., Any]] = []


def helper(function: Function) -> Function:
    """Mark a function as one that steps may call."""
    _HELPERS.append(function)
    return function


@cache
def _compiler() -> Callable[..., Any]:
    try:
        from gbdt_gpu.backends.cpu.compiling import allow_calls, jit
    except ImportError:
        return lambda function: function
    allow_calls(_HELPERS)
    sources = source_digest(Path(__file__).parent)
    return lambda function: jit(function, sources)


class Step:
    """Decorates a function that allocates nothing, and calls only helpers and formulas."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    @cached_property
    def _compiled(self) -> Callable[..., Any]:
        return _compiler()(self.function)  # type: ignore[no-any-return]

    def __call__(self, *arguments: Any) -> Any:
        return self._compiled(*arguments)
