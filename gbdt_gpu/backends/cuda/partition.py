"""Launches kernels/partition.cu."""

from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cuda import programs
from gbdt_gpu.backends.cuda.binning import Bins
from gbdt_gpu.backends.cuda.records import SPAN
from gbdt_gpu.backends.cuda.runtime import Gpu, Scratch
from gbdt_gpu.backends.cuda.tuning import Launch, TunerFor
from gbdt_gpu.backends.records import ROUTE, Problem

# On a multiprocessor, by the kernels' launch bounds. More blocks would only repeat their set-up.
_RESIDENT_THREADS = 768


def reserved_nodes(problem: Problem) -> int:
    """Memory for this many nodes is set aside at once. Trees that outgrow the pool need more."""
    return min(problem.max_nodes, 4 * problem.n_slots)


class PartitionShape(NamedTuple):
    threads: int
    rows_per_lane: int


SHAPES = PartitionShape(128, 8), PartitionShape(256, 8), PartitionShape(256, 4)


class Partition:
    """Each node's list of rows. Its length stays on the device, so dividing needs no sync."""

    def __init__(self, gpu: Gpu, bins: Bins, problem: Problem, tuner_for: TunerFor) -> None:
        self.order = gpu.empty(2 * problem.n_outputs * bins.n_rows, np.uint32)
        self.spans = gpu.empty(problem.max_nodes, SPAN)
        self.tuner = tuner_for("partition_rows", SHAPES)
        self._gpu = gpu
        self._bin_type, self._has_sparse = bins.columns.dtype, bool(bins.sparse)
        # For every kernel that reads a node's rows or their bins.
        self.arguments = bins.arguments
        self.arguments |= {"half": self.order.size // 2, "order": self.order, "spans": self.spans}
        self._routes = Scratch(gpu, reserved_nodes(problem), ROUTE[bins.columns.dtype])
        self._moved = Scratch(gpu, reserved_nodes(problem), np.uint64, zeroed=True)

    def program(self, stem: str, shape: PartitionShape) -> programs.Program:
        return programs.partition(stem, self._bin_type, self._has_sparse, shape)

    def grid(self, shape: PartitionShape) -> tuple[int, int]:
        blocks = self._gpu.properties.multiprocessors * (_RESIDENT_THREADS // shape.threads)
        return min(blocks, -(-self.order.size // (2 * shape.threads))), 1

    def divide(self, routes: np.ndarray) -> None:
        count = len(routes)
        uploaded, moved = self._routes.holding(routes), self._moved.take(count)

        def prepare(shape: PartitionShape) -> Launch:
            kernel = self._gpu.kernel(self.program("partition", shape), "partition_rows")
            return kernel.bind(self.grid(shape), uploaded, count, moved=moved, **self.arguments)

        self.tuner.run(prepare)
