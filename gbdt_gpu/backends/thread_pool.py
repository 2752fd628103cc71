"""Threads for NumPy's work on the host."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any


class ThreadPool(ThreadPoolExecutor):
    def map(self, fn: Callable[..., Any], *iterables: Any, **options: Any) -> Iterator[Any]:
        try:
            return super().map(fn, *iterables, **options)
        except RuntimeError:  # no thread can start, as when the main one has ended
            return map(fn, *iterables)
