"""A plain thread pool.

Numba's own `parallel=True` either kills a forked child (OpenMP) or aborts when several Python
threads use it (workqueue).
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

Result = TypeVar("Result")

# About the number of histogram additions that fit in the time it takes to wake a thread.
WORK_PER_THREAD = 150_000

_pool: ThreadPoolExecutor


def _new_pool() -> None:
    global _pool
    # Threads start only as they are needed.
    _pool = ThreadPoolExecutor(1024, thread_name_prefix="gbdt_gpu")


_new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_pool)


def worth(threads: int, work: int) -> int:
    """How many of `threads` pay for themselves on `work`, counted in histogram additions."""
    return max(1, min(threads, work // WORK_PER_THREAD))


def run(workers: int, job: Callable[[int], Result]) -> list[Result]:
    """Call `job(0)` to `job(workers - 1)` at once, the first on this thread."""
    if workers == 1:
        return [job(0)]
    others = [_pool.submit(job, worker) for worker in range(1, workers)]
    try:
        return [job(0), *(other.result() for other in others)]
    except BaseException:
        wait(others)
        raise
