"""How long a worker waits for another in a round, and what the user is told when that is over."""

from collections.abc import Sequence
from typing import Any

SETTING = "gbdt_gpu.timeout"
_USUAL_SECONDS = 300


def configured_timeout() -> float:
    """In seconds, from Dask's configuration: a number, or a text such as "10 minutes"."""
    import dask.config
    from dask.utils import parse_timedelta

    value = dask.config.get(SETTING, _USUAL_SECONDS)
    rule = f"Dask's setting {SETTING} must be a positive time, such as 600 or '10 minutes'"
    try:
        seconds = float(parse_timedelta(value))
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{rule}, got {value!r}") from error
    if not seconds > 0:
        raise ValueError(f"{rule}, got {value!r}")
    return seconds


def hang_message(hung: Sequence[str], timeout: float, n_rounds: int, path: Any) -> str:
    """`hung` has workers' addresses, and `path` is the checkpoint's, if there is one."""
    if not hung:
        cause, remedy = "the workers have waited for each other", "check their network and GPUs"
    elif len(hung) == 1:
        cause, remedy = f"the worker {hung[0]} has kept the others waiting", "restart that worker"
    else:
        cause = f"the workers {', '.join(hung)} have kept the others waiting"
        remedy = "restart those workers"
    resuming = f"the same call resumes from the checkpoint {path}"
    return (
        f"{cause} for {timeout:g} s, so the fit has ended at round {n_rounds}; {remedy}, "
        f"or raise Dask's setting {SETTING} if the work is that slow; "
        + (resuming if path else "with a checkpoint, a fit can resume after this")
    )
