"""Launches kernels/classes.cu and impurity.cu."""

import numpy as np

from gbdt_gpu.backends.cuda import programs
from gbdt_gpu.backends.cuda.gradients import Gradients
from gbdt_gpu.backends.cuda.histogram import Histograms
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.partition import Partition
from gbdt_gpu.backends.cuda.records import CELL
from gbdt_gpu.backends.cuda.runtime import Gpu, Scratch
from gbdt_gpu.backends.cuda.split import warp_each
from gbdt_gpu.backends.records import CUT, ROW_SUMS, SIBLING_PAIR, Problem


class CudaImpurity:
    def __init__(
        self, gpu: Gpu, problem: Problem, channels: Gradients, rows: Partition, held: Histograms
    ) -> None:
        assert problem.criterion is not None
        self._gpu, self._problem, self._channels, self._rows = gpu, problem, channels, rows
        self._held, self._pool = held, (held.layout.n_cells, held.pool)
        self._classes, self._scan = programs.plain("classes"), programs.impurity(problem.criterion)
        self._sibling_pairs, self._cuts = Scratch(gpu, 0, SIBLING_PAIR), Scratch(gpu, 0, CUT)
        self._borders, self._wanted = Scratch(gpu, 0, np.int64), Scratch(gpu, 0, np.int64)
        self._places = Scratch(gpu, 0, np.int64)
        self._sums, self._cells = Scratch(gpu, 0, np.uint64), Scratch(gpu, 0, CELL)

    def quantise_classes(self, weights: DeviceArray, scale: float) -> None:
        kernel = self._gpu.kernel(self._classes, "quantise_classes")
        grid = self._gpu.each(kernel, weights.size, self._problem.n_summed_channels)
        out = self._channels.quanta, self._rows.order, self._rows.spans
        kernel(grid, self._channels.labels, weights, weights.size, scale, *out)

    def sum_rows(self, sibling_pairs: np.ndarray) -> np.ndarray:
        gpu, n_rows, count = self._gpu, self._problem.n_rows, len(sibling_pairs)
        kernel, sums = gpu.kernel(self._classes, "sum_rows"), gpu.zero(self._sums.take(4 * count))
        lists = (
            self._sibling_pairs.holding(sibling_pairs),
            count,
            self._rows.spans,
            self._rows.order,
        )
        labels = None if self._problem.n_classes else self._channels.labels
        kernel(gpu.each(kernel, n_rows), *lists, self._channels.quanta, n_rows, labels, sums)
        return gpu.download(sums).view(ROW_SUMS)

    def _gather(self, sibling_pairs: DeviceArray, cells: np.ndarray) -> DeviceArray:
        gpu, out = self._gpu, self._cells.take(sibling_pairs.size * len(cells))
        if out.size:
            kernel, wanted = gpu.kernel(self._classes, "gather_cells"), self._wanted.holding(cells)
            kernel(
                gpu.each(kernel, out.size),
                sibling_pairs,
                out.size,
                wanted,
                len(cells),
                *self._pool,
                out,
            )
        return out

    def _cut(
        self, sibling_pairs: DeviceArray, borders: np.ndarray, places: np.ndarray, apart: bool
    ) -> DeviceArray:
        gpu, n_nodes = self._gpu, len(borders) - 1
        if (cuts := self._cuts.take(n_nodes * len(places))).size:
            uploaded = self._places.holding(places)
            cells = uploaded, len(places), self._held.places.offsets, *self._pool
            kernel = gpu.kernel(self._scan, "accumulate_cells")
            kernel(
                warp_each(kernel, sibling_pairs.size * len(places)),
                sibling_pairs,
                sibling_pairs.size,
                *cells,
            )
            kernel, nodes = gpu.kernel(self._scan, "find_cuts"), self._borders.holding(borders)
            kernel(
                warp_each(kernel, cuts.size),
                sibling_pairs,
                nodes,
                n_nodes,
                *cells,
                int(apart),
                cuts,
            )
        return cuts

    def examine(
        self,
        sibling_pairs: np.ndarray,
        borders: np.ndarray,
        ordered: np.ndarray,
        of_categories: np.ndarray,
        apart: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        gpu, uploaded = self._gpu, self._sibling_pairs.holding(sibling_pairs)
        self._held.build(uploaded, self._rows, self._channels.quanta)
        cuts = self._cut(uploaded, borders, ordered, apart)
        cells = gpu.download(self._gather(uploaded, self._held.layout.cells_of(of_categories)))
        return (
            gpu.download(cuts).reshape(len(borders) - 1, -1),
            cells.view(np.int64).reshape(len(sibling_pairs), -1, 2),
        )
