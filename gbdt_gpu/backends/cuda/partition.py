"""Launches kernels/partition.cu."""

from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cuda import programs
from gbdt_gpu.backends.cuda.binning import Bins
from gbdt_gpu.backends.cuda.records import SPAN
from gbdt_gpu.backends.cuda.runtime import Gpu, Scratch
from gbdt_gpu.backends.cuda.tuning import Launch, TunerFor
from gbdt_gpu.backends.records import ROUTE, Problem

# Room for this many nodes is set aside at once. Only very deep trees need more.
RESERVED_NODES = 1 << 18
_RESIDENT_THREADS = 2048


class PartitionShape(NamedTuple):
    threads: int
    rows_per_lane: int


SHAPES = PartitionShape(256, 8), PartitionShape(256, 4), PartitionShape(512, 8)


class Partition:
    """Each node's list of rows. Its length stays on the device, so dividing needs no sync."""

    def __init__(self, gpu: Gpu, bins: Bins, problem: Problem, tuner_for: TunerFor) -> None:
        self.order = gpu.empty(2 * problem.n_outputs * bins.n_rows, np.uint32)
        self.spans = gpu.empty(problem.max_nodes, SPAN)
        self.tuner = tuner_for("partition_rows", SHAPES)
        self._gpu = gpu
        self._variant = bins.columns.dtype, bool(bins.entries)
        self._table = bins.columns, bins.layout.n_columns, *bins.listed, bins.n_rows
        reserved = min(problem.max_nodes, RESERVED_NODES)
        self._routes = Scratch(gpu, reserved, ROUTE[bins.columns.dtype])
        self._moved = Scratch(gpu, reserved, np.uint64)

    def divide(self, routes: np.ndarray) -> None:
        gpu, half, count = self._gpu, self.order.size // 2, len(routes)
        uploaded, moved = self._routes.holding(routes), self._moved.take(count)

        def prepare(shape: PartitionShape) -> Launch:
            kernel = gpu.kernel(programs.partition(*self._variant, *shape), "partition_rows")
            blocks = gpu.properties.multiprocessors * _RESIDENT_THREADS // shape.threads
            grid = min(blocks, -(-half // shape.threads)), 1
            lists = half, self.order, self.spans
            return lambda: kernel(grid, uploaded, count, *self._table, *lists, gpu.zero(moved))

        self.tuner.run(prepare)
