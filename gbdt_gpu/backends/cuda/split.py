"""Launches kernels/split.cu."""

import numpy as np

from gbdt_gpu.backends.cuda import programs
from gbdt_gpu.backends.cuda.binning import Bins
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.runtime import Gpu, Kernel
from gbdt_gpu.backends.records import SPLIT

_WARP = 32


def _warp_each(kernel: Kernel, count: int) -> tuple[int, int]:
    return -(-count * _WARP // kernel.threads), 1


class SplitSearch:
    def __init__(self, gpu: Gpu, bins: Bins, n_slots: int) -> None:
        self._gpu = gpu
        self._bins = bins
        self._scan = gpu.kernel(programs.split(), "scan_features")
        self._pick = gpu.kernel(programs.split(), "pick_splits")
        self._candidates = gpu.empty(2 * n_slots * bins.layout.n_features, SPLIT)
        self._splits = gpu.empty(2 * n_slots, SPLIT)

    def find(self, families: DeviceArray, spans: DeviceArray, pool: DeviceArray) -> np.ndarray:
        layout, count = self._bins.layout, families.size
        splits = self._splits.part(0, 2 * count)
        candidates = self._candidates.part(0, 2 * count * layout.n_features)
        cells = layout.n_features, self._bins.offsets, layout.n_cells, pool
        grid = _warp_each(self._scan, count * layout.n_features)
        self._scan(grid, families, count, spans, *cells, candidates)
        grid = _warp_each(self._pick, 2 * count)
        self._pick(grid, families, count, layout.n_features, candidates, splits)
        return self._gpu.download(splits).reshape(count, 2)
