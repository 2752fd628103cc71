"""Launches kernels/partition.cu."""

import numpy as np

from gbdt_gpu.backends.cuda import programs
from gbdt_gpu.backends.cuda.binning import Bins
from gbdt_gpu.backends.cuda.gradients import Scores
from gbdt_gpu.backends.cuda.records import SPAN
from gbdt_gpu.backends.cuda.runtime import Gpu, Scratch
from gbdt_gpu.backends.records import ROUTE, Problem

# Room for this many nodes is set aside at once. Only very deep trees need more.
_RESERVED_NODES = 1 << 18


class Partition:
    """Each node's list of rows. Its length stays on the device, so dividing needs no sync."""

    def __init__(self, gpu: Gpu, bins: Bins, problem: Problem) -> None:
        self.order = gpu.empty(2 * problem.n_outputs * bins.n_rows, np.uint32)
        self.spans = gpu.empty(problem.max_nodes, SPAN)
        self._gpu = gpu
        self._bins = bins
        program = programs.partition(bins.columns.dtype, bool(bins.entries))
        self._divide = gpu.kernel(program, "partition_rows")
        self._update = gpu.kernel(program, "update_scores")
        self._listed = bins.layout.n_columns, *bins.listed
        reserved = min(problem.max_nodes, _RESERVED_NODES)
        self._routes = Scratch(gpu, reserved, ROUTE[bins.columns.dtype])
        self._moved = Scratch(gpu, reserved, np.uint64)
        self._values = Scratch(gpu, reserved, np.float64)
        self._counts = Scratch(gpu, reserved, np.uint32)

    def divide(self, routes: np.ndarray) -> None:
        gpu, half = self._gpu, self.order.size // 2
        self._divide(
            gpu.each(self._divide, half),
            self._routes.holding(routes),
            len(routes),
            self._bins.columns,
            *self._listed,
            self._bins.n_rows,
            half,
            self.order,
            self.spans,
            gpu.zero(self._moved.take(len(routes))),
        )

    def update_scores(self, routes: np.ndarray, values: np.ndarray, scores: Scores) -> np.ndarray:
        gpu, bins = self._gpu, self._bins
        counts = gpu.zero(self._counts.take(len(routes)))
        self._update(
            gpu.each(self._update, bins.n_rows),
            self._routes.holding(routes),
            self._values.holding(values),
            len(routes),
            bins.tiles,
            bins.tile_width,
            *self._listed,
            bins.n_rows,
            scores.n_outputs,
            scores.array,
            counts,
        )
        scores.normalise()
        return gpu.download(counts).astype(np.int64)
