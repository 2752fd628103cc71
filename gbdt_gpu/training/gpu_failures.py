"""When work on a GPU fails: let go of its memory, and avoid a card that is not trusted."""

import gc
import traceback
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from gbdt_gpu.backends.cuda.runtime import GpuError, GpuMemoryError, NoGpuError
from gbdt_gpu.backends.host_memory import NotEnoughMemoryError
from gbdt_gpu.data.training_data import TrainingData
from gbdt_gpu.params.sizes import in_units

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# While a call is being made again: why the first try's GPU is not to be used.
distrust: ContextVar[str | None] = ContextVar("distrust", default=None)


class SelfTestError(NoGpuError):
    """A kernel has not matched NumPy. None of its results has been used."""


def _let_go(error: BaseException | None, arguments: list[Any]) -> None:
    """A traceback, which a notebook keeps, holds the arrays of its calls. Only its text stays."""
    while error is not None:
        calls = "".join(traceback.format_tb(error.__traceback__))
        error.add_note(f"It was raised in these calls:\n{calls.rstrip()}")
        error.__traceback__ = None
        error = error.__cause__ or error.__context__
    for argument in arguments:
        if isinstance(argument, TrainingData):
            argument.cache.clear()
    gc.collect()


def _out_of_memory(error: GpuMemoryError) -> NotEnoughMemoryError:
    error.gpu.models.clear()
    error.gpu.device.release_unused()
    free_bytes = error.gpu.device.free_bytes()
    needed_bytes = max(0, free_bytes - error.free) + error.needed
    return NotEnoughMemoryError(
        f"{error.gpu.properties.name} is out of memory: this needs at least "
        f"{in_units(needed_bytes)}, and {in_units(free_bytes)} is free. Use fewer rows, columns, "
        "classes or validation rows, keep max_bin at 256 or less, or pass device='cpu', "
        "which gives the same result"
    )


def handles_gpu_failures(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Free the GPU's memory if `function` fails there.

    Kernels are tested only when they are needed. If one fails its test, the call starts again, and
    `choose_backend` then takes the CPU or refuses, as `device` says.
    """

    @wraps(function)
    def guarded(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        try:
            return function(*arguments, **named)
        except (GpuError, GpuMemoryError, SelfTestError) as error:
            _let_go(error, [*arguments, *named.values()])
            if isinstance(error, GpuMemoryError):
                raise _out_of_memory(error) from error
            # With a given backend it would fail again, out of step with any other workers.
            if not isinstance(error, SelfTestError) or distrust.get() or named.get("backend"):
                raise
            token = distrust.set(str(error))
        try:
            return guarded(*arguments, **named)
        finally:
            distrust.reset(token)

    return guarded
