"""Where the pages of a binned table stay, for the backends in host memory."""

import mmap
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from gbdt_gpu.backends.spill import Packing, Record, SpillFile
from gbdt_gpu.backends.thread_pool import ThreadPool


def _advise(memory: mmap.mmap | None, advice: str) -> None:
    if memory is not None and hasattr(mmap, advice):
        memory.madvise(getattr(mmap, advice))


class HostStore:
    """Pages past `budget` bytes are mapped from a file, and leave the process after each use."""

    def __init__(self, budget: float, threads: int) -> None:
        """`threads` check a page from the file before each use."""
        self.pages: list[Any] = []
        self.places = {"memory": 0, "disk": 0}
        self._free_bytes, self._threads = budget, threads
        self._maps: list[mmap.mmap | None] = []
        self._records: dict[int, Record] = {}

    @cached_property
    def _file(self) -> SpillFile:
        return SpillFile()

    def add(self, bins: Any) -> None:
        arrays, memory = bins.arrays, None
        packing = Packing.of([array.nbytes for array in arrays])
        self._free_bytes -= packing.n_bytes
        if self._free_bytes < 0:
            # With tiles for the histograms, a column is read only if a route names it.
            by_lines = bins.columns if hasattr(bins, "tiles") else None
            record = self._records[len(self.pages)] = self._file.write(arrays, by_lines)
            memory = self._file.mapped(record)
            placed = zip(arrays, packing.starts, strict=True)
            views = [np.ndarray(array.shape, array.dtype, memory, start) for array, start in placed]
            bins = bins.with_arrays(views)
        self.places["memory" if memory is None else "disk"] += packing.n_bytes
        self.pages.append(bins)
        self._maps.append(memory)

    def seal(self) -> None:
        """Nothing depends on the other pages."""

    def visit(self, routed: Collection[int] | None = None) -> Iterator[int]:
        with ThreadPool(self._threads) as pool:  # which starts no thread until it is used
            for index, memory in enumerate(self._maps):
                # The system reads the next page while this one is worked on.
                _advise(self._maps[(index + 1) % len(self._maps)], "MADV_WILLNEED")
                if memory is not None:
                    self._file.check(self._records[index], memory, routed, pool)
                yield index
                _advise(memory, "MADV_DONTNEED")
