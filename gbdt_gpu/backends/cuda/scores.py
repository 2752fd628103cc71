"""Launches kernels/scores.cu."""

import numpy as np

from gbdt_gpu.backends.cuda import programs
from gbdt_gpu.backends.cuda.binning import Bins
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.partition import RESERVED_NODES
from gbdt_gpu.backends.cuda.runtime import Gpu, Scratch
from gbdt_gpu.backends.records import ROUTE


class ScoreUpdate:
    def __init__(self, gpu: Gpu, bins: Bins, n_outputs: int, max_nodes: int) -> None:
        program = programs.scores(bins.columns.dtype, bool(bins.entries))
        reserved = min(max_nodes, RESERVED_NODES)
        self._kernel = gpu.kernel(program, "update_scores")
        self._grid = gpu.each(self._kernel, bins.n_rows)
        table = bins.tiles, bins.tile_width, bins.layout.n_columns, *bins.listed, bins.n_rows
        self._fixed = *table, n_outputs
        self._routes = Scratch(gpu, reserved, ROUTE[bins.columns.dtype])
        self._values = Scratch(gpu, reserved, np.float64)

    def add(
        self,
        routes: np.ndarray,
        values: np.ndarray,
        scores: DeviceArray,
        norms: DeviceArray | None,
        counts: DeviceArray,
    ) -> None:
        """`counts` starts as zeros."""
        trees = self._routes.holding(routes), self._values.holding(values), len(routes)
        self._kernel(self._grid, *trees, *self._fixed, scores, norms, counts)
