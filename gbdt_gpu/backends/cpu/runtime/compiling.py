"""How this backend's functions, and the shared formulas, are compiled and cached."""

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event
from numba.extending import overload, register_jitable

from gbdt_gpu import formulas
from gbdt_gpu.backends.cpu.runtime.caching import TolerantCache
from gbdt_gpu.files import digest, say_compiling, source_digest
from gbdt_gpu.formulas import primitives
from gbdt_gpu.formulas.tracing import cuda_function

# Numba's cache notices edits only to the file that holds a function, not to those of its callees.
# It names its files after the function, so a hash of all the sources goes into each name.
SOURCES = source_digest(Path(formulas.__file__).parent, Path(__file__).parents[2])

# Numba tests a signed index for being negative, at every access. An unsigned one skips that.
unsigned = np.uint64
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_INTERNAL_OPTIONS = {**_OPTIONS, "no_cpython_wrapper": True, "_nrt": False}
_REGISTERING = threading.Lock()


class _CompilingNotice(event.Listener):
    """Tells the user of the wait. Numba sends this event only for what is not in its cache."""

    def on_start(self, compiling: Any) -> None:
        function = getattr(compiling.data["dispatcher"], "py_func", None)
        if getattr(function, "__qualname__", "").endswith(SOURCES):
            say_compiling("CPU")

    def on_end(self, compiling: Any) -> None:
        pass


event.register("numba:compile", _CompilingNotice())


def jit(function: Callable[..., Any], variant: str = "", allocates: bool = False) -> Any:
    """Compile on first call, without fastmath. `variant` tells closures of one function apart.

    Unless it `allocates` or returns arrays, a function keeps no reference counts, each of which
    would be an atomic instruction for every view and every call.
    """
    with _REGISTERING:
        while primitives.NEW_FORMULAS:
            allow_calls([primitives.NEW_FORMULAS.pop()])
    function.__qualname__ = f"{function.__name__}_{variant}{SOURCES}"
    compiled = numba.njit(function, nogil=True, _nrt=allocates, **_OPTIONS)
    with suppress(RuntimeError):  # no source file
        compiled._cache = TolerantCache(function)  # noqa: SLF001
    return compiled


def variant_of(*formulas_called: Callable[..., Any]) -> str:
    """For a closure over formulas: a hash of their arithmetic, since they may lie in any file."""
    return digest(cuda_function("formula", formula) for formula in formulas_called)


def allocating(function: Callable[..., Any]) -> Any:
    """`jit` for a function that makes arrays."""
    return jit(function, allocates=True)


def internal(function: Callable[..., Any], forceinline: bool = False) -> Any:
    """For a function that only compiled code calls. It is cached as a part of its callers."""
    return numba.njit(function, forceinline=forceinline, **_INTERNAL_OPTIONS)


def inline(function: Callable[..., Any]) -> Any:
    """`internal`, and always inlined into its callers."""
    return internal(function, forceinline=True)


def view(function: Callable[..., Any]) -> Any:
    """`inline` for a function that returns a part of an array, which no call may do uncounted."""
    return numba.njit(function, inline="always", **_INTERNAL_OPTIONS)


def is_compiled(function: Any) -> bool:
    """Whether a `jit` function has been compiled for this CPU, in this process or in another."""
    cache = function._cache  # noqa: SLF001
    is_cached = isinstance(cache, TolerantCache) and cache.has_any(function.targetctx)
    return bool(function.overloads) or is_cached


def address_of(function: Any, *examples: Any) -> int:
    """For `call_at`: a `jit` function that returns nothing, compiled for arguments like these."""
    signature = tuple(map(numba.typeof, examples))
    function.compile(signature)
    compiled = function.overloads[signature]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


def allow_calls(functions: Iterable[Callable[..., Any]]) -> None:
    """Let compiled code call these undecorated Python functions."""
    for function in functions:
        register_jitable(forceinline=True, **_INTERNAL_OPTIONS)(function)


# The Numba forms of the primitives that formulas are made of.
def _power_of_two(k: Any) -> Any:
    # The sum has the exponent in its lowest bits. A cast would vectorise only with AVX-512.
    return lambda k: np.int64(np.float64(k + (2.0**52 + 1023)).view(np.int64) << 52).view(
        np.float64
    )


def _binary_exponent(x: Any) -> Any:
    return lambda x: np.float64((np.float64(x).view(np.int64) >> 52) - 1023)


def _where(condition: Any, if_true: Any, if_false: Any) -> Any:
    return lambda condition, if_true, if_false: if_true if condition else if_false


def _floor(x: Any) -> Any:
    return lambda x: np.floor(x)


for _form in (_power_of_two, _binary_exponent, _where, _floor):
    # Not strict, because that would ask for the annotations on the lambdas too.
    overload(getattr(primitives, _form.__name__[1:]), strict=False)(_form)
