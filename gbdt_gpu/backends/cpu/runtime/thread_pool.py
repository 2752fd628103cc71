"""A plain thread pool, which runs Python's jobs and lends helpers to `Team`s.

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

from gbdt_gpu.backends.cpu.runtime.parallel import AWAKE, BOX_WORDS, LEADER, Team, serve

Item = TypeVar("Item")
Result = TypeVar("Result")

# About the histogram additions that repay the handing of a call to one more of a team.
WORK_PER_THREAD = 12_000
# A job in Python must wake its thread and get the GIL, which takes so many times as long.
_WAKING = 20
ALONE = Team(0, 1, np.zeros((1, BOX_WORDS), np.int64))


class _Helpers(threading.local):
    """Each thread that leads has boxes of its own."""

    def __init__(self) -> None:
        self._provide(1)

    def _provide(self, size: int) -> None:
        memory = np.zeros((size + 1) * BOX_WORDS, np.int64)
        start = -memory.ctypes.data // 8 % BOX_WORDS
        self._boxes = memory[start : start + size * BOX_WORDS].reshape(size, BOX_WORDS)
        awake = self._boxes[:, AWAKE].data
        self._teams = [
            (Team(LEADER, count, self._boxes), awake[1:count]) for count in range(size + 1)
        ]

    def team(self, size: int) -> Team:
        if size >= len(self._teams):
            self._provide(size)
            # Compiled here, since a fork while a helper compiles would leave Numba locked.
            serve.compile((numba.typeof(self._boxes), numba.int64))
        team, awake = self._teams[size]
        if 0 in awake:
            for worker in np.flatnonzero(team.boxes[1:size, AWAKE] == 0).tolist():
                awake[worker] = 1
                with suppress(RuntimeError):  # no thread can start, so the leader does it all
                    _pool.submit(serve, team.boxes, worker + 1)
        return team


_pool: ThreadPoolExecutor
_helpers: _Helpers


def _new_pool() -> None:
    global _pool, _helpers
    # Threads start only as they are needed.
    _pool, _helpers = ThreadPoolExecutor(1024, thread_name_prefix="gbdt_gpu"), _Helpers()


_new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_pool)


def worth(threads: int, work: int) -> int:
    """How many of `threads` pay for themselves on `work`, counted in histogram additions."""
    return max(1, min(threads, work // WORK_PER_THREAD))


def team(size: int) -> Team:
    """To be used at once, on this thread."""
    return ALONE if size == 1 else _helpers.team(size)


def team_for(threads: int, work: int) -> Team:
    return team(worth(threads, work))


def worth_waking(threads: int, work: int) -> int:
    """As `worth`, for `share`."""
    return worth(threads, work // _WAKING)


def share(workers: int, items: Sequence[Item], job: Callable[[int, Item], Result]) -> list[Result]:
    """`job(worker, item)` for each item. All stop if this thread, worker 0, is interrupted."""
    if workers == 1:
        return [job(0, item) for item in items]
    results: dict[int, Result] = {}
    waiting = deque(range(len(items)))

    def work(worker: int) -> None:
        while True:
            try:
                index = waiting.popleft()
            except IndexError:
                return
            results[index] = job(worker, items[index])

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
    return [results[index] for index in range(len(items))]
