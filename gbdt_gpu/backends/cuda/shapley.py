"""Launches kernels/shapley.cu."""

import numpy as np

from gbdt_gpu.backends.cuda import foreign, programs
from gbdt_gpu.backends.cuda.runtime import Gpu
from gbdt_gpu.backends.protocol import Table
from gbdt_gpu.backends.records import POINTS, Tour

# A launch's sums and working values take about so much, or a quarter of the free memory.
WORK_BYTES = 1 << 28
_FRAME_LINES = 2 * POINTS + 1


def contributions(gpu: Gpu, table: Table, tour: Tour, values: np.ndarray) -> None:
    kernel = gpu.kernel(programs.shapley(table.dtype), "contributions")
    forest, (n_rows, width), n_outputs = tour.forest, table.shape, len(tour.expected)
    plan = list(map(gpu.upload, (forest.nodes, forest.sets, tour.stops, tour.first_stop)))
    n_sums, n_lines = len(tour.columns), (tour.depth + 1) * _FRAME_LINES
    room = min(WORK_BYTES, gpu.free_bytes() // 4)
    most = min(n_rows, max(1, room // (8 * n_outputs * (n_sums + n_lines))))
    sums, frames = (gpu.empty(most * n_outputs * n, np.float64) for n in (n_sums, n_lines))
    for page, page_rows, first_row in foreign.device_pages(gpu, table):
        for start in range(0, page_rows, most):
            count = min(most, page_rows - start)
            own, rows = sums[: count * n_outputs * n_sums], page.part(start * width, count * width)
            grid = gpu.each(kernel, count, n_outputs)
            kernel(grid, rows, count, width, *plan, n_lines, n_sums, frames, gpu.zero(own))
            found = gpu.download(own).reshape(n_outputs, n_sums, count)
            values[first_row + start :][:count, :, tour.columns] = found.transpose(2, 0, 1)
