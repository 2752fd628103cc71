"""Launches kernels/sampling.cu."""

from collections.abc import Callable, Sequence

import numpy as np

from gbdt_gpu.backends.cuda import programs
from gbdt_gpu.backends.cuda.gradients import Gradients
from gbdt_gpu.backends.cuda.launching import Kernel
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.partition import Partition
from gbdt_gpu.backends.cuda.records import SPAN
from gbdt_gpu.backends.cuda.runtime import Gpu
from gbdt_gpu.backends.records import DIGIT_BITS, ROW_BITS, SIZE_BITS, RowChoice
from gbdt_gpu.backends.resident import RowSample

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
        self._cutoff = gpu.empty(2, np.int64)

    def _kernel(self, name: str) -> Kernel:
        return self._gpu.kernel(programs.plain("sampling"), name)

    def size_rows(self, shifts: DeviceArray) -> None:
        kernel = self._kernel("size_rows")
        self._sizes = self._sizes or self._gpu.empty(self._n_rows, np.uint32)
        grid = self._gpu.grid_over(kernel, self._n_rows)
        kernel(grid, self._quanta, shifts, self._n_outputs, self._n_rows, self._sizes)

    def add_digits(
        self, prefix: int, cutoff: DeviceArray | None, shift: int, counts: DeviceArray
    ) -> None:
        kernel = self._kernel("count_digits")
        grid = self._gpu.grid_over(kernel, self._n_rows)
        kernel(grid, self._sizes, self.numbers, self._n_rows, prefix, cutoff, shift, counts)

    def rank(self, shifts: np.ndarray) -> None:
        self.size_rows(self._gpu.upload(shifts, self._shifts))

    def count_digits(self, prefix: int, shift: int) -> np.ndarray:
        self.add_digits(prefix, None, shift, self._gpu.zero(self._counts))
        return self._gpu.download(self._counts).astype(np.int64)

    def choose(self, choice: RowChoice, cutoff: DeviceArray | None = None) -> None:
        gpu, kernel = self._gpu, self._kernel("choose_rows")
        empty = np.zeros(self._n_outputs, SPAN)
        empty["begin"] = empty["end"] = self._n_rows * np.arange(self._n_outputs)
        gpu.upload(empty, self._rows.spans)
        grid = gpu.grid_over(kernel, -(-self._n_rows // _ROWS_PER_THREAD), self._n_outputs)
        kernel(
            grid,
            sizes=self._sizes,
            numbers=self.numbers,
            key=choice.key,
            limit=choice.limit,
            cutoff=choice.cutoff,
            factor=choice.factor,
            cutoff_so_far=cutoff,
            quanta=self._quanta,
            **self._rows.arguments,
        )

    def sample(
        self,
        sample: RowSample,
        shifts: DeviceArray,
        pages: Sequence["RowChooser"],
        sum_over_workers: Callable[[DeviceArray], None] = lambda counts: None,
    ) -> None:
        """Rank the rows of all `pages`, find the cutoff and choose, all without a wait."""
        cutoff = None
        if sample.n_top:
            for page in pages:
                page.size_rows(shifts)
            self._gpu.zero(self._counts)
            cutoff = self._gpu.upload(np.array([0, sample.n_top], np.int64), self._cutoff)
            for shift in range(SIZE_BITS + ROW_BITS - DIGIT_BITS, -1, -DIGIT_BITS):
                for page in pages:
                    page.add_digits(0, cutoff, shift, self._counts)
                sum_over_workers(self._counts)
                self._kernel("choose_digit")((1, 1), self._counts, cutoff)
        for page in pages:
            page.choose(RowChoice(sample.key, sample.limit, factor=sample.factor), cutoff)
