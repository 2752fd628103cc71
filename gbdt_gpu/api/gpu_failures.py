"""When work on a GPU fails: let go of its memory, and turn away from a card that is not trusted."""

import gc
import traceback
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.api.memory import NotEnoughMemoryError
from gbdt_gpu.backends.cuda.runtime import GpuError, GpuMemoryError, NoGpuError
from gbdt_gpu.params.sizes import in_units

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# While a call is being made again: why the first try's GPU is not to be used.
distrust: ContextVar[str | None] = ContextVar("distrust", default=None)


class SelfTestError(NoGpuError):
    """A kernel has not matched NumPy. None of its results has been used."""


def _let_go(error: BaseException | None, given: list[Any]) -> None:
    """A traceback, which a notebook keeps, holds the arrays of its calls. Only its text stays."""
    while error is not None:
        calls = "".join(traceback.format_tb(error.__traceback__))
        error.add_note(f"It was raised in these calls:\n{calls.rstrip()}")
        error.__traceback__ = None
        error = error.__cause__ or error.__context__
    for each in given:
        if isinstance(each, Dataset):
            each._cached = None
    gc.collect()


def frees_gpu_on_failure(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @wraps(function)
    def guarded(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        try:
            return function(*arguments, **named)
        except (GpuError, GpuMemoryError) as error:
            _let_go(error, [*arguments, *named.values()])
            if isinstance(error, GpuError):
                raise
            error.gpu.models.clear()
            error.gpu.device.release_unused()
            room = error.gpu.device.free_bytes()
            needed = max(0, room - error.free) + error.needed
            raise NotEnoughMemoryError(
                f"{error.gpu.properties.name} is out of memory: this needs at least "
                f"{in_units(needed)}, and {in_units(room)} is free. Use fewer rows, columns, "
                "classes or validation rows, keep max_bin at 256 or less, or pass device='cpu', "
                "which gives the same result"
            ) from error

    return guarded


def handles_gpu_failures(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """As `frees_gpu_on_failure`. Also, kernels are tested only when they are needed; if one fails,
    the call starts again, and `choose_backend` then takes the CPU or refuses, as `device` says.
    """
    freeing = frees_gpu_on_failure(function)

    @wraps(function)
    def guarded(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        try:
            return freeing(*arguments, **named)
        except SelfTestError as error:
            _let_go(error, [*arguments, *named.values()])
            token = distrust.set(str(error))
        try:
            return freeing(*arguments, **named)
        finally:
            distrust.reset(token)

    return guarded
