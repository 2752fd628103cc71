"""A round's sampled rows, gathered from all pages into one. Launches `gather_rows`."""

from dataclasses import replace

import numpy as np

from gbdt_gpu.backends.cuda import binning, programs
from gbdt_gpu.backends.cuda.fit_arrays import FitArrays
from gbdt_gpu.backends.cuda.partition import Partition
from gbdt_gpu.backends.cuda.records import QUANTA

# A thread copies about so many of its row's bins, so that a short page still fills the GPU.
_THREAD_COLUMNS = 16


class GatheredRows:
    """It has what growing a tree reads of a page: `bins`, `rows` and `row_arguments`."""

    def __init__(self, like: FitArrays, capacity: int, n_pages: int) -> None:
        """Only for dense bins. `like` is any of the pages."""
        self._gpu, self._problem = gpu, problem = like.gpu, like.problem
        layout = like.bins.layout
        self.bins = replace(
            like.bins,
            n_rows=capacity,
            columns=gpu.zeros(layout.n_columns * capacity, layout.bin_type),
            tiles=gpu.empty(binning.tiles_size(gpu, layout.n_columns, capacity), layout.bin_type),
        )
        self.rows = Partition(gpu, self.bins, problem, like.tuner_for)
        self._quanta = gpu.empty(problem.n_channels * capacity, QUANTA)
        self.row_arguments = self.rows.arguments | {"quanta": self._quanta}
        self._n_gathered = gpu.zeros(n_pages + 1, np.int64)

    def append(self, index: int, page: FitArrays, may_be_aborted: bool) -> None:
        """Page 0 starts a new sample. Its tiles are left to be packed."""
        layout = self.bins.layout
        kernel = self._gpu.kernel(programs.plain("pages", bin_type=layout.bin_type), "gather_rows")
        height = min(-(-layout.n_columns // _THREAD_COLUMNS), 64)
        kernel(
            self._gpu.grid_over(kernel, page.bins.n_rows, height),
            **page.row_arguments,
            n_outputs=self._problem.n_outputs,
            n_channels=self._problem.n_channels,
            capacity=self.bins.n_rows,
            may_be_aborted=int(may_be_aborted),
            n_gathered=self._n_gathered.part(index, 2),
            sample_columns=self.bins.columns,
            sample_quanta=self._quanta,
            sample_order=self.rows.order,
            sample_spans=self.rows.spans,
        )


# The rows that a tree grows on: a table, one of its pages, or the sample of them all.
Rows = FitArrays | GatheredRows
