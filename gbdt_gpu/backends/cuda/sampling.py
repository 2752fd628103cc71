"""Launches kernels/sampling.cu."""

import numpy as np

from gbdt_gpu.backends.cuda import programs
from gbdt_gpu.backends.cuda.gradients import Gradients
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.partition import Partition
from gbdt_gpu.backends.cuda.records import SPAN
from gbdt_gpu.backends.cuda.runtime import Gpu
from gbdt_gpu.backends.records import DIGIT_BITS, RowChoice

_ROWS_PER_THREAD = 8


class RowChooser:
    def __init__(self, gpu: Gpu, gradients: Gradients, rows: Partition) -> None:
        self._gpu = gpu
        self._quanta, self._rows = gradients.quanta, rows
        self._n_outputs, self._n_rows = gradients.scores.n_outputs, gradients.scores.n_rows
        self._sizes: DeviceArray | None = None
        self.numbers: DeviceArray | None = None
        self._shifts = gpu.empty(self._n_outputs, np.int64)
        self._counts = gpu.empty(1 << DIGIT_BITS, np.uint32)

    def rank(self, shifts: np.ndarray) -> None:
        gpu, kernel = self._gpu, self._gpu.kernel(programs.plain("sampling"), "size_rows")
        self._sizes = self._sizes or gpu.empty(self._n_rows, np.uint32)
        arguments = gpu.upload(shifts, self._shifts), self._n_outputs, self._n_rows, self._sizes
        kernel(gpu.each(kernel, self._n_rows), self._quanta, *arguments)

    def count_digits(self, prefix: int, shift: int) -> np.ndarray:
        gpu, kernel = self._gpu, self._gpu.kernel(programs.plain("sampling"), "count_digits")
        grid = gpu.each(kernel, self._n_rows)
        kernel(grid, self._sizes, self.numbers, self._n_rows, prefix, shift, gpu.zero(self._counts))
        return gpu.download(self._counts).astype(np.int64)

    def choose(self, choice: RowChoice) -> None:
        gpu, kernel = self._gpu, self._gpu.kernel(programs.plain("sampling"), "choose_rows")
        empty = np.zeros(self._n_outputs, SPAN)
        empty["begin"] = empty["end"] = self._n_rows * np.arange(self._n_outputs)
        spans = gpu.upload(empty, self._rows.spans)
        grid = gpu.each(kernel, -(-self._n_rows // _ROWS_PER_THREAD), self._n_outputs)
        known = self._sizes, self.numbers, self._n_rows
        kernel(grid, *known, *choice, self._quanta, self._rows.order, spans)
