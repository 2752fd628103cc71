"""Launches kernels/classes.cu and impurity.cu."""

import numpy as np

from gbdt_gpu.backends.cuda import programs
from gbdt_gpu.backends.cuda.fit_arrays import FitArrays
from gbdt_gpu.backends.cuda.histogram import batch_arguments
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.records import BIN_SUMS
from gbdt_gpu.backends.cuda.runtime import Scratch
from gbdt_gpu.backends.cuda.split import grid_of_warps
from gbdt_gpu.backends.records import CUT, ROW_SUMS, SIBLING_PAIR


class CudaImpurity:
    def __init__(self, fit: FitArrays) -> None:
        gpu, problem = fit.gpu, fit.problem
        assert problem.criterion is not None
        self._gpu, self._fit, self._histograms = gpu, fit, fit.histograms
        self._classes, self._scan = programs.plain("classes"), programs.impurity(problem.criterion)
        self._sibling_pairs, self._cuts = Scratch(gpu, 0, SIBLING_PAIR), Scratch(gpu, 0, CUT)
        self._borders, self._wanted = Scratch(gpu, 0, np.int64), Scratch(gpu, 0, np.int64)
        self._places = Scratch(gpu, 0, np.int64)
        self._sums, self._gathered = Scratch(gpu, 0, np.uint64), Scratch(gpu, 0, BIN_SUMS)

    def quantise_classes(self, weights: DeviceArray, scale: float) -> None:
        fit, kernel = self._fit, self._gpu.kernel(self._classes, "quantise_classes")
        grid = self._gpu.grid_over(kernel, weights.size, fit.problem.n_summed_channels)
        kernel(grid, fit.gradients.labels, weights, scale=scale, **fit.row_arguments)

    def sum_rows(self, sibling_pairs: np.ndarray) -> np.ndarray:
        fit, kernel = self._fit, self._gpu.kernel(self._classes, "sum_rows")
        sums = self._gpu.zero(self._sums.take(4 * len(sibling_pairs)))
        kernel(
            self._gpu.grid_over(kernel, fit.problem.n_rows),
            **batch_arguments(self._sibling_pairs.holding(sibling_pairs)),
            **fit.row_arguments,
            labels=None if fit.problem.n_classes else fit.gradients.labels,
            sums=sums,
        )
        return self._gpu.download(sums).view(ROW_SUMS)

    def _gather(self, sibling_pairs: DeviceArray, bins: np.ndarray) -> DeviceArray:
        """The sums in some bins of each pair's histogram."""
        if (out := self._gathered.take(sibling_pairs.size * len(bins))).size:
            kernel = self._gpu.kernel(self._classes, "gather_bins")
            kernel(
                self._gpu.grid_over(kernel, out.size),
                sibling_pairs=sibling_pairs,
                size=out.size,
                wanted=self._wanted.holding(bins),
                n_wanted=len(bins),
                **self._histograms.arguments,
                out=out,
            )
        return out

    def _cut(
        self, sibling_pairs: DeviceArray, borders: np.ndarray, places: np.ndarray, apart: bool
    ) -> DeviceArray:
        """Each node's best threshold of each of the features at `places`."""
        n_nodes = len(borders) - 1
        if (cuts := self._cuts.take(n_nodes * len(places))).size:
            arguments = batch_arguments(sibling_pairs) | self._histograms.arguments
            arguments |= {"places": self._places.holding(places), "n_places": len(places)}
            kernel = self._gpu.kernel(self._scan, "accumulate_bins")
            kernel(grid_of_warps(kernel, sibling_pairs.size * len(places)), **arguments)
            kernel = self._gpu.kernel(self._scan, "find_cuts")
            kernel(
                grid_of_warps(kernel, cuts.size),
                **arguments,
                borders=self._borders.holding(borders),
                n_nodes=n_nodes,
                apart=int(apart),
                cuts=cuts,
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
        self._histograms.build(uploaded)
        cuts = self._cut(uploaded, borders, ordered, apart)
        category_bins = self._histograms.layout.bins_of(of_categories)
        sums = gpu.download(self._gather(uploaded, category_bins))
        return (
            gpu.download(cuts).reshape(len(borders) - 1, -1),
            sums.view(np.int64).reshape(len(sibling_pairs), -1, 2),
        )
