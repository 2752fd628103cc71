"""The thread pool, which runs Python tasks and lends helper threads to shared calls.

Numba's own `parallel=True` either kills a forked child (OpenMP) or aborts when several Python
threads use it (workqueue).
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import TypeVar

import numba
import numpy as np

from gbdt_gpu.backends.cpu.runtime.parallel import (
    AWAKE,
    CALLER,
    MAILBOX_WORDS,
    SharedCall,
    serve,
)

Task = TypeVar("Task")
Result = TypeVar("Result")

# About the histogram additions that repay sharing a call with one more thread.
WORK_PER_THREAD = 12_000
# A task in Python must wake its thread and get the GIL, which takes so many times as long.
_WAKING_FACTOR = 20
UNSHARED = SharedCall(0, 1, np.zeros((1, MAILBOX_WORDS), np.int64))


class _Helpers(threading.local):
    """The mailboxes of one calling thread's helpers."""

    def __init__(self) -> None:
        self._allocate(1)

    def _allocate(self, n_workers: int) -> None:
        memory = np.zeros((n_workers + 1) * MAILBOX_WORDS, np.int64)
        start = -memory.ctypes.data // 8 % MAILBOX_WORDS
        aligned = memory[start : start + n_workers * MAILBOX_WORDS]
        self._mailboxes = aligned.reshape(n_workers, MAILBOX_WORDS)
        awake = self._mailboxes[:, AWAKE].data
        self._calls = [
            (SharedCall(CALLER, count, self._mailboxes), awake[1:count])
            for count in range(n_workers + 1)
        ]

    def wake(self, n_workers: int) -> SharedCall:
        """A call for so many workers. Those of its helpers that sleep are started."""
        if n_workers >= len(self._calls):
            self._allocate(n_workers)
            # Compiled here, since a fork while a helper compiles would leave Numba locked.
            serve.compile((numba.typeof(self._mailboxes), numba.int64))
        call, awake = self._calls[n_workers]
        if 0 in awake:
            for worker in np.flatnonzero(call.mailboxes[1:n_workers, AWAKE] == 0).tolist():
                awake[worker] = 1
                with suppress(RuntimeError):  # no thread can start, so the caller does it all
                    _pool.submit(serve, call.mailboxes, worker + 1)
        return call


_pool: ThreadPoolExecutor
_helpers: _Helpers


def _new_pool() -> None:
    global _pool, _helpers
    # Threads start only on demand.
    _pool, _helpers = ThreadPoolExecutor(1024, thread_name_prefix="gbdt_gpu"), _Helpers()


_new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_pool)


def worth(threads: int, work: int) -> int:
    """How many of `threads` pay for themselves on `work`, counted in histogram additions."""
    return max(1, min(threads, work // WORK_PER_THREAD))


def shared_call(n_workers: int) -> SharedCall:
    """The first argument of a shared function. It must be used at once, on this thread."""
    return UNSHARED if n_workers == 1 else _helpers.wake(n_workers)


def shared_call_for(threads: int, work: int) -> SharedCall:
    """A call shared among as many of `threads` as `work` is worth."""
    return shared_call(worth(threads, work))


def worth_waking(threads: int, work: int) -> int:
    """As `worth`, for `map_in_threads`."""
    return worth(threads, work // _WAKING_FACTOR)


def map_in_threads(
    workers: int, tasks: Sequence[Task], function: Callable[[int, Task], Result]
) -> list[Result]:
    """`function(worker, task)` for each task. All stop if this thread, worker 0, is interrupted."""
    if workers == 1:
        return [function(0, task) for task in tasks]
    results: dict[int, Result] = {}
    waiting = deque(range(len(tasks)))

    def work(worker: int) -> None:
        while True:
            try:
                index = waiting.popleft()
            except IndexError:
                return
            results[index] = function(worker, tasks[index])

    others = []
    try:
        with suppress(RuntimeError):  # no thread can start, so this one does it all
            for worker in range(1, workers):
                others.append(_pool.submit(work, worker))
        work(0)
    finally:
        waiting.clear()
        wait(others)
    for other in others:
        other.result()
    return [results[index] for index in range(len(tasks))]
