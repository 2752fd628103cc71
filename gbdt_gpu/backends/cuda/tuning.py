"""Let the GPU choose among a kernel's launch shapes. Sums are exact, so all give the same bits.

In a large fit's first rounds, each launch is made once in every shape, between CUDA events. The
fastest shape serves from then on, and is remembered for this device and size of table.
"""

import json
import logging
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

# Below this many stored cells and outputs, a fit is over before tuning could pay.
LARGE = 1 << 24
TIMED_ROUNDS = 2

Shape = TypeVar("Shape")
Launch = Callable[[], None]

logger = logging.getLogger("gbdt_gpu")


@cache
def _build() -> str:
    return source_digest(programs.KERNELS, Path(__file__).parent)


def folder() -> Path:
    return cache_directory() / "tuning"


def work_of(layout: BinLayout, problem: Problem) -> tuple[int, int, int]:
    """A classic tree has no rounds in which to time the shapes, and so counts as no work."""
    return problem.n_rows, layout.n_columns, 0 if problem.criterion else problem.n_outputs


class Tuner(Generic[Shape]):
    """The first of `shapes` is the default. With `rehearse`, all run, and nothing is kept."""

    def __init__(
        self,
        gpu: Gpu,
        name: str,
        shapes: Sequence[Shape],
        work: tuple[int, int, int],
        rehearse: bool,
    ) -> None:
        """`work` is the fit's rows, stored columns and outputs."""
        self._gpu, self._shapes, self._rehearse = gpu, shapes, rehearse
        self.best = shapes[0]
        self._about = {
            "kernel": name,
            "device": gpu.properties.name,
            "rows, columns, outputs": work,
        }
        self._rounds_left, self._turn = 0, 0
        self._marks: list[tuple[int, Any, Any]] = []
        if len(shapes) > 1 and (rehearse or work[0] * work[1] * work[2] >= LARGE):
            size = repr((work[0].bit_length(), *work[1:]))
            self._path = (
                folder() / f"{digest([gpu.properties.identity, _build(), repr(shapes), size])}.json"
            )
            self._rounds_left = 0 if not rehearse and self._recall() else TIMED_ROUNDS

    def _recall(self) -> bool:
        with suppress(OSError, ValueError, LookupError, TypeError):
            times = json.loads(self._path.read_bytes())["milliseconds"]
            self.best = min(self._shapes, key=lambda shape: float(times[str(shape)]))
            return True
        return False

    def run(self, prepare: Callable[[Shape], Launch]) -> None:
        """`prepare` loads a shape's kernel, and returns a launch that may safely be repeated."""
        if not self._rounds_left:
            prepare(self.best)()
            return
        # A later launch finds the caches warm, so the shapes take turns to go first.
        self._turn += 1
        device, count = self._gpu.device, len(self._shapes)
        order = [(self._turn + step) % count for step in range(count)]
        for index, launch in [(index, prepare(self._shapes[index])) for index in order]:
            start = device.mark()
            launch()
            self._marks.append((index, start, device.mark()))

    def end_round(self) -> None:
        """The device must have finished its work."""
        if not self._marks:
            return
        self._rounds_left -= 1
        self._turn = TIMED_ROUNDS - self._rounds_left  # another shape goes first at the root
        if self._rounds_left:
            return
        times = [0.0] * len(self._shapes)
        for index, start, stop in self._marks:
            times[index] += self._gpu.device.milliseconds(start, stop)
        self.best, self._marks = self._shapes[times.index(min(times))], []
        if self._rehearse:
            return
        record = self._about | {
            "milliseconds": dict(zip(map(str, self._shapes), times, strict=True))
        }
        logger.info("tuned: %s", record)
        with suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(self._path) as file:
                file.write(json.dumps(record).encode())
