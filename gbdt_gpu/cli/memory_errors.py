"""Tell when an error means that memory ran out, whichever class a library has given it."""

import errno
import re
import warnings
from collections.abc import Iterator

from gbdt_gpu.backends.host_memory import NotEnoughMemoryError
from gbdt_gpu_launcher import memory_cap, out_of_memory

# Under a cap, these are the loader, a thread's stack and C code that found no room.
_SIGNS = re.compile(
    r"failed to map segment|cannot map zero-fill|cannot allocate memory|out of memory|bad_alloc"
    r"|can't (start new thread|allocate)|failed to launch worker thread|allocation error"
    r"|(without setting an|without) exception",
    re.I,
)


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def raise_memory_warnings() -> None:
    """If Numba cannot be loaded under a cap, to go on slowly with NumPy would only fail later."""
    if memory_cap():
        warnings.filterwarnings("error", message=f".*({_SIGNS.pattern})")


def memory_message(error: Exception) -> str | None:
    """None if the error has another cause, or says already what to do."""
    for cause in _with_causes(error):
        if isinstance(cause, NotEnoughMemoryError):
            return None
        is_certain = isinstance(cause, MemoryError) or getattr(cause, "errno", 0) == errno.ENOMEM
        is_likely = type(cause) is not ValueError and memory_cap() and _SIGNS.search(str(cause))
        if is_certain or is_likely:
            return out_of_memory(detail=str(cause))
    return None
