"""The real host code on a device that does nothing: for its own time, and for full-size grids."""

import time
from collections.abc import Iterable
from typing import Any
from unittest import mock

import numpy as np

from bench.budget.rounds import DEPTH, Rounds, Work
from gbdt_gpu.backends.cuda import binning, histogram, partition, tuning
from gbdt_gpu.backends.cuda.backend import CudaBackend
from gbdt_gpu.backends.cuda.memory import Properties
from gbdt_gpu.backends.cuda.programs import Program
from gbdt_gpu.backends.cuda.runtime import Gpu
from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.records import FAMILY, NARROW_BIN, ROUTE, Problem
from gbdt_gpu.formulas.losses import LOGISTIC, SOFTMAX

MULTIPROCESSORS = 132
# The rows that kernels/histogram.cu adds to each item of its work list.
FLUSH_COST = 1024


class DryDevice:
    """It answers downloads from a list, or else with zeros."""

    def __init__(self, downloads: Iterable[bytes] = (), shared_bytes: int = 227 << 10) -> None:
        self.properties = Properties("dry", 90, MULTIPROCESSORS, shared_bytes, "dry")
        self.loaded: dict[tuple[Program, str], int] = {}
        self.grids: dict[str, tuple[int, int]] = {}
        self._downloads = iter(downloads)

    def free_bytes(self) -> int:
        return 80 << 30

    def allocate(self, nbytes: int) -> tuple[int, None]:
        return 0, None

    def download(self, target: np.ndarray, source: Any) -> None:
        target.view(np.uint8)[:] = np.frombuffer(next(self._downloads, b"\0"), np.uint8)

    def load(self, program: Program, kernel: str, shared_bytes: int) -> str:
        self.loaded[program, kernel] = shared_bytes
        return kernel

    def bind(self, kernel: str, *_: Any) -> Any:
        return lambda grid: self.grids.setdefault(kernel, grid)

    def staging(self, nbytes: int) -> np.ndarray:
        return np.empty(nbytes, np.uint8)

    def _nothing(self, *_: Any) -> None:
        pass

    zero = upload = wait = compile = _nothing


def host_seconds(rounds: Rounds, downloads: list[bytes], repeats: int = 60) -> float:
    """The least time of a round whose device answers at once, as the emulator did."""
    runs = (rounds.run(DryDevice(downloads), time.perf_counter) for _ in range(repeats))
    return min(after - before for before, after, _ in runs)


def busy_blocks(rows: np.ndarray, overhead: int, blocks: int) -> int:
    """The blocks to which kernels/work_list.cuh gives some of these items' rows."""
    ends = np.cumsum(rows + overhead)
    stretch = max(-(-int(ends[-1]) // blocks), overhead)
    first, last = (ends - overhead - rows) // stretch, (ends - overhead - 1) // stretch
    return len(
        {
            block
            for low, high in zip(first[rows > 0], last[rows > 0], strict=True)
            for block in range(low, high + 1)
        }
    )


def _workspace(device: DryDevice, work: Work) -> Any:
    gpu, every = Gpu(0, device), np.arange(work.places + 1)
    first_place = np.append(np.arange(work.columns), work.places)
    offsets, unread = every * work.cells // work.places, np.empty(work.cells)
    layout = BinLayout(offsets, unread, unread, every[:-1], np.ones_like(every[1:]), first_place)
    tiles, columns = (
        gpu.empty(binning.tiles_size(gpu, work.columns, work.rows), NARROW_BIN) for _ in range(2)
    )
    width, places = binning.tile_width(gpu, work.columns), binning.upload_places(gpu, layout)
    bins = binning.Bins(layout, work.rows, width, places, tiles, columns)
    nodes = work.outputs << DEPTH
    loss, labels = SOFTMAX if work.outputs > 1 else LOGISTIC, np.zeros(work.rows)
    return CudaBackend(gpu).workspace(
        bins, Problem(loss, labels, None, np.zeros(work.outputs), 2 * nodes, nodes, False)
    )


def blocks_with_work(work: Work, level: int, device: DryDevice | None = None) -> dict[str, int]:
    """In each launch at one level of even trees, with the default launch shapes."""
    device = device or DryDevice()
    with mock.patch.object(tuning, "LARGE", np.inf):
        space, count = _workspace(device, work), work.outputs << max(0, level - 1)
    device.grids.clear()
    families = np.zeros(count, FAMILY)
    space.measure_gradients()
    space.quantise_gradients(np.ones((work.outputs, 2)))
    space.partition(np.zeros(count, ROUTE[NARROW_BIN]))
    space.build_histograms(families)
    space.find_splits(families)
    space.add_to_scores(np.zeros(1, ROUTE[NARROW_BIN]), np.zeros(1))
    found = {kernel: grid[0] * grid[1] for kernel, grid in device.grids.items()}
    width = binning.tile_width(Gpu(0, device), work.columns)
    panels = histogram.shapes(width, device.properties.shared_bytes)[0].panels
    tiles = -(-work.columns // (panels * binning.PANEL_FEATURES))
    chunk = np.prod(partition.SHAPES[0])
    for kernel, items, overhead in (
        ("build_histograms", np.full(count * tiles, work.rows >> level), FLUSH_COST),
        ("partition_rows", np.full(count, work.rows >> max(0, level - 1)), int(chunk)),
    ):
        found[kernel] = busy_blocks(items, overhead, found[kernel])
    return found
