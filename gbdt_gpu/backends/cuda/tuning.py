"""Let the GPU choose among a kernel's launch shapes. Sums are exact, so all give the same bits.

In a large fit's first rounds, each launch is made once in every shape, between CUDA events. The
fastest shape serves from then on, and is remembered for this device and size of table.
"""

import json
import logging
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar

from gbdt_gpu.backends.cuda import programs
from gbdt_gpu.backends.cuda.runtime import Gpu
from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.records import Problem
from gbdt_gpu.files import atomic_write, cache_directory, digest, source_digest

# Below this many stored values times outputs, a fit is over before tuning could pay.
LARGE = 1 << 24
TIMED_ROUNDS = 2

Shape = TypeVar("Shape")
Launch = Callable[[], object]
# A fit's rows, stored columns and outputs.
Work = tuple[int, int, int]

logger = logging.getLogger("gbdt_gpu")


@cache
def _build() -> str:
    return source_digest(programs.KERNELS, Path(__file__).parent)


def folder() -> Path:
    return cache_directory() / "tuning"


def work_of(layout: BinLayout, problem: Problem) -> Work:
    """A classic tree has no rounds in which to time the shapes, and so counts as no work."""
    return problem.n_rows, layout.n_columns, 0 if problem.criterion else problem.n_outputs


class Tuner(Generic[Shape]):
    """Times the shapes only for large work, and only if the result is not already on disk."""

    def __init__(self, gpu: Gpu, work: Work, name: str, shapes: Sequence[Shape]) -> None:
        """`name` is the kernel's. The first of `shapes` is the default."""
        self._gpu, self._work, self._name, self._shapes = gpu, work, name, shapes
        self.best = shapes[0]
        is_settled = len(shapes) == 1 or math.prod(work) < LARGE or self._recall()
        self._rounds_left, self._first = 0 if is_settled else TIMED_ROUNDS, 0
        self._marks: list[tuple[int, Any, Any]] = []

    @property
    def is_timing(self) -> bool:
        return self._rounds_left > 0

    def run(self, prepare: Callable[[Shape], Launch], reset: Launch = lambda: None) -> None:
        """`prepare` loads a shape's kernel. Its launch may be repeated, each time after `reset`."""
        if not self._rounds_left:
            reset()
            prepare(self.best)()
            return
        # A later launch finds the caches warm, so the shapes take turns to go first.
        self._first += 1
        device, count = self._gpu.device, len(self._shapes)
        order = [(self._first + step) % count for step in range(count)]
        for index, launch in [(index, prepare(self._shapes[index])) for index in order]:
            start = device.mark()
            reset()
            launch()
            self._marks.append((index, start, device.mark()))

    def end_round(self) -> None:
        """Call this only once the device has finished its work."""
        if not self._marks:
            return
        self._rounds_left -= 1
        self._first = TIMED_ROUNDS - self._rounds_left  # another shape goes first at the root
        if self._rounds_left:
            return
        times = [0.0] * len(self._shapes)
        for index, start, stop in self._marks:
            times[index] += self._gpu.device.milliseconds(start, stop)
        self._marks = []
        self.best = self._shapes[times.index(min(times))]
        self._remember(times)

    def _path(self) -> Path:
        n_rows, n_columns, n_outputs = self._work
        size = n_rows.bit_length(), n_columns, n_outputs
        key = self._gpu.properties.identity, _build(), repr(self._shapes), repr(size)
        return folder() / f"{digest(key)}.json"

    def _recall(self) -> bool:
        with suppress(OSError, ValueError, LookupError, TypeError):
            times = json.loads(self._path().read_bytes())["milliseconds"]
            self.best = min(self._shapes, key=lambda shape: float(times[str(shape)]))
            return True
        return False

    def _remember(self, times: list[float]) -> None:
        record = {
            "kernel": self._name,
            "device": self._gpu.properties.name,
            "rows, columns, outputs": self._work,
            "milliseconds": dict(zip(map(str, self._shapes), times, strict=True)),
        }
        logger.info("tuned: %s", record)
        with suppress(OSError):
            folder().mkdir(parents=True, exist_ok=True)
            with atomic_write(self._path()) as file:
                file.write(json.dumps(record).encode())


# Makes a tuner from a kernel's name and its shapes.
TunerFor = Callable[[str, Sequence[Any]], Tuner[Any]]
