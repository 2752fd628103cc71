"""Where the pages of a binned table stay: on the device, in pinned host memory, or on disk.

Those that are not on the device take turns in two buffers there. So while a page is worked on, the
next is copied, and the one after it is read from disk. Only its columns travel, and the device
packs its tiles from them, which halves the bytes.
"""

import threading
from collections.abc import Collection, Generator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gbdt_gpu.backends.cuda.binning import Bins, pack
from gbdt_gpu.backends.cuda.errors import reports_faults
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.runtime import Gpu
from gbdt_gpu.backends.spill import Packing, Record, SpillFile


@dataclass(frozen=True)
class _Away:
    """A page that is not kept on the device."""

    index: int
    packing: Packing
    source: np.ndarray | Record


class DeviceStore:
    def __init__(self, gpu: Gpu, device_budget: float, host_budget: float) -> None:
        self.pages: list[Bins] = []
        self.places = {"device memory": 0, "pinned host memory": 0, "disk": 0}
        self._gpu, self._device_budget, self._host_budget = gpu, device_budget, host_budget
        self._visiting = threading.Lock()  # fits in several threads may share a table
        self._away: list[_Away] = []
        self._buffers: list[DeviceArray] = []
        self._staging: list[np.ndarray] = []

    @cached_property
    def _file(self) -> SpillFile:
        return SpillFile()

    def _pinned(self, packing: Packing, arrays: list[np.ndarray]) -> np.ndarray | None:
        if packing.n_bytes > self._host_budget:
            return None
        try:
            memory: np.ndarray = self._gpu.device.pinned(packing.n_bytes)
        except MemoryError:
            self._host_budget = 0
            return None
        self._host_budget -= packing.n_bytes
        for array, start in zip(arrays, packing.starts, strict=True):
            memory[start : start + array.nbytes] = array.view(np.uint8)
        return memory

    def add(self, bins: Bins) -> None:
        location, packing = "device memory", Packing.of([array.nbytes for array in bins.arrays])
        self._device_budget -= packing.n_bytes
        if self._device_budget < 0:
            arrays = list(map(self._gpu.download, bins.arrays[1:]))  # all but the tiles
            packing = Packing.of([array.nbytes for array in arrays])
            pinned = self._pinned(packing, arrays)
            source = self._file.write(arrays) if pinned is None else pinned
            self._away.append(_Away(len(self.pages), packing, source))
            # Only their sizes are kept, until there are buffers to point into.
            bins = bins.with_arrays([DeviceArray(0, a.size, a.dtype, None) for a in bins.arrays])
            location = "disk" if pinned is None else "pinned host memory"
        self.places[location] += packing.n_bytes
        self.pages.append(bins)

    def seal(self) -> None:
        if not self._away:
            return
        size = max(away.packing.n_bytes for away in self._away)
        self._buffers = [self._gpu.empty(size, np.uint8) for _ in self._away[:2]]
        if self.places["disk"]:
            self._staging = [self._gpu.device.pinned(size) for _ in self._buffers]
        layout = self.pages[0].layout
        self._all_columns = self._gpu.upload(np.arange(layout.n_columns))
        tiles_size = max(self.pages[away.index].tiles.size for away in self._away)
        tiles = self._gpu.empty(tiles_size, layout.bin_type)
        for position, away in enumerate(self._away):
            bins, buffer = self.pages[away.index], self._buffers[position % 2]
            parts = zip(bins.arrays[1:], away.packing.starts, strict=True)
            views = [buffer.part(start, array.nbytes).view(array.dtype) for array, start in parts]
            self.pages[away.index] = bins.with_arrays([tiles[: bins.tiles.size], *views])

    def _fetch(self, position: int) -> np.ndarray | None:
        if position >= len(self._away):
            return None
        if isinstance(source := self._away[position].source, np.ndarray):
            return source
        return self._file.read(source, into=self._staging[position % 2])

    @reports_faults
    def _start(self, position: int, source: np.ndarray | None) -> Any:
        if source is None:
            return None
        self._gpu.wait()  # for the work on the page that had this buffer
        return self._gpu.device.start_copy(self._buffers[position % 2].part(0, len(source)), source)

    @reports_faults
    def _finish(self, copy: Any) -> None:
        self._gpu.device.finish_copy(copy)

    def visit(
        self, routed: Collection[int] | None = None, *, with_tiles: bool = True
    ) -> Generator[int, None, None]:
        """All columns travel, whichever are `routed`.

        Without `with_tiles`, a page's tiles may be another's.
        """
        if not self._away:
            yield from range(len(self.pages))
            return
        n_resident = len(self.pages) - len(self._away)
        with self._visiting, ThreadPoolExecutor(1, thread_name_prefix="gbdt_gpu") as reader:
            copy, read = self._start(0, self._fetch(0)), reader.submit(self._fetch, 1)
            try:
                yield from range(n_resident)
                for position, away in enumerate(self._away):
                    finished, copy = copy, None
                    self._finish(finished)
                    copy = self._start(position + 1, read.result())
                    read = reader.submit(self._fetch, position + 2)
                    if with_tiles:
                        bins = self.pages[away.index]
                        pack(self._gpu, bins.columns, self._all_columns, bins.n_rows, bins.tiles)
                    yield away.index
            finally:
                if copy is not None:
                    self._finish(copy)
