"""Threads for NumPy's work on the host."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")


class ThreadPool(ThreadPoolExecutor):
    def map(self, fn: Callable[..., Any], *iterables: Any, **options: Any) -> Iterator[Any]:
        try:
            return super().map(fn, *iterables, **options)
        except RuntimeError:  # no thread can start, as when the main one has ended
            return map(fn, *iterables)


def map_ahead(
    work: Callable[[Task], Result], tasks: Iterable[Task], threads: int
) -> Iterator[Result]:
    """As `map`, while threads work ahead of the caller, by up to two tasks each.

    `tasks` is read in the caller's thread, and no further ahead than that.
    """
    tasks = iter(tasks)
    first_two = list(islice(tasks, 2))
    if threads == 1 or len(first_two) < 2:
        yield from map(work, chain(first_two, tasks))
        return
    with ThreadPool(threads) as pool:
        started: deque[Iterator[Result]] = deque()
        for task in chain(first_two, tasks):
            started.append(pool.map(work, [task]))
            if len(started) == 2 * threads:
                yield from started.popleft()
        yield from chain.from_iterable(started)
