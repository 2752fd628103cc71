"""Launches kernels/scores.cu."""

import numpy as np

from gbdt_gpu.backends.cuda import programs
from gbdt_gpu.backends.cuda.binning import Bins
from gbdt_gpu.backends.cuda.launching import Launch
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.partition import reserved_nodes
from gbdt_gpu.backends.cuda.runtime import Gpu, Scratch
from gbdt_gpu.backends.records import ROUTE, Problem


class ScoreUpdate:
    def __init__(self, gpu: Gpu, bins: Bins, problem: Problem) -> None:
        self._gpu, self._n_rows = gpu, bins.n_rows
        self.program = programs.scores(bins.columns.dtype, bool(bins.sparse))
        reserved = reserved_nodes(problem)
        self._table = bins.arguments | {"tiles": bins.tiles, "n_outputs": problem.n_outputs}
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
        on_device = self._routes.holding(routes)
        self.bind(on_device, self._values.holding(values), None, scores, norms, counts)()

    def bind(
        self,
        routes: DeviceArray,
        values: DeviceArray,
        n_nodes: DeviceArray | None,
        scores: DeviceArray,
        norms: DeviceArray | None,
        counts: DeviceArray,
    ) -> Launch:
        """Without `n_nodes`, all of `routes` are in use."""
        kernel = self._gpu.kernel(self.program, "update_scores")
        grid = self._gpu.grid_over(kernel, self._n_rows)
        outputs = {"scores": scores, "norms": norms, "counts": counts}
        return kernel.bind(grid, routes, values, routes.size, n_nodes, **self._table, **outputs)
