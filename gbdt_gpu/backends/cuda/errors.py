"""How a GPU's absence and its faults are reported."""

from functools import wraps
from typing import Any

from gbdt_gpu.formulas.primitives import Function


class NoGpuError(RuntimeError):
    """A GPU cannot be used. The message says why."""


class GpuError(RuntimeError):
    """A GPU has failed at its work."""

    def __init__(self, what: str, error: Exception | None = None) -> None:
        advice = (
            "CUDA may refuse all further work in this process. Start a new one, and run "
            "`gbdt-gpu doctor`; device='cpu' gives the same model, and can resume a checkpoint"
        )
        super().__init__(f"{what} ({first_line(error)}). {advice}" if error else what)


def first_line(error: Exception) -> str:
    return next((line for line in str(error).splitlines() if any(map(str.isalpha, line))), "")


def reports_faults(function: Function) -> Function:
    """For calls to a device. Launches do not wait, so a kernel's fault shows in any later call."""

    @wraps(function)
    def reporting(*arguments: Any, **named: Any) -> Any:
        try:
            return function(*arguments, **named)
        except GpuError:
            raise
        except RuntimeError as error:
            raise GpuError("work on the GPU has failed", error) from error

    return reporting  # type: ignore[return-value]
