"""Sums over the pairs of rows within queries. Each pair is computed once, for both its rows."""

from functools import cache
from typing import Any

import numpy as np

from gbdt_gpu.backends.cpu.runtime.compiling import jit, variant_of
from gbdt_gpu.backends.cpu.runtime.parallel import SharedCall, dispatch, this_call, worker_runs
from gbdt_gpu.backends.vectors import Formula


@cache
def loop_of(formula: Formula) -> Any:
    def pair_sums(
        call: SharedCall,
        scores: np.ndarray,
        gains: np.ndarray,
        discounts: np.ndarray,
        borders: np.ndarray,
        top: int,
        sums: np.ndarray,
    ) -> None:
        """Add each pair's gradient, hessian and gradient's magnitude to both of its rows.

        Rows are in the order of their scores, and a pair's first row is among its query's `top`.
        `sums` is shaped (3, rows), and begins as zeros.
        """
        if dispatch(call, this_call()):
            return
        slopes, curvatures = np.empty(len(discounts)), np.empty(len(discounts))
        for run in worker_runs(call, borders):
            begin, end = borders[run], borders[run + 1]
            spread = scores[begin] - scores[end - 1]
            for row in range(begin, min(begin + top, end - 1)):
                score, gain, discount = scores[row], gains[row], discounts[row - begin]
                later, later_gains = scores[row + 1 : end], gains[row + 1 : end]
                later_discounts = discounts[row + 1 - begin :]
                for i in range(len(later)):  # apart from the sums, so that it vectorises
                    lead, gain_gap = score - later[i], gain - later_gains[i]
                    discount_gap = discount - later_discounts[i]
                    slopes[i], curvatures[i] = formula(lead, gain_gap, discount_gap, spread)
                gradients, hessians, magnitudes = sums[0, row:], sums[1, row:], sums[2, row:]
                gradient = hessian = magnitude = 0.0
                for i in range(len(later)):
                    gradient += slopes[i]
                    hessian += curvatures[i]
                    magnitude += abs(slopes[i])
                    gradients[i + 1] -= slopes[i]
                    hessians[i + 1] += curvatures[i]
                    magnitudes[i + 1] += abs(slopes[i])
                gradients[0] += gradient
                hessians[0] += hessian
                magnitudes[0] += magnitude

    return jit(pair_sums, variant_of(formula), allocates=True)
