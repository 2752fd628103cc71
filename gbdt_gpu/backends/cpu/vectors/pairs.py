"""Sums over the pairs of rows within queries. Each pair is computed once, for both its rows."""

from functools import cache
from typing import Any

import numpy as np

from gbdt_gpu.backends.cpu.runtime.compiling import jit, variant_of
from gbdt_gpu.backends.cpu.runtime.parallel import Team, lead, runs_of, this_call
from gbdt_gpu.backends.vectors import Formula


@cache
def loop_of(formula: Formula) -> Any:
    def pair_sums(
        team: Team,
        scores: np.ndarray,
        gains: np.ndarray,
        discounts: np.ndarray,
        borders: np.ndarray,
        top: int,
        sums: np.ndarray,
    ) -> None:
        """`sums` is shaped (3, rows), and begins as zeros."""
        if lead(team, this_call()):
            return
        slopes, curvatures = np.empty(len(discounts)), np.empty(len(discounts))
        for run in runs_of(team, borders):
            begin, end = borders[run], borders[run + 1]
            spread = scores[begin] - scores[end - 1]
            for row in range(begin, min(begin + top, end - 1)):
                score, gain, discount = scores[row], gains[row], discounts[row - begin]
                later, later_gains = scores[row + 1 : end], gains[row + 1 : end]
                later_discounts = discounts[row + 1 - begin :]
                for i in range(len(later)):  # apart from the sums, so that it vectorises
                    slopes[i], curvatures[i] = formula(
                        score - later[i],
                        gain - later_gains[i],
                        discount - later_discounts[i],
                        spread,
                    )
                gradients, hessians, masses = sums[0, row:], sums[1, row:], sums[2, row:]
                gradient = hessian = mass = 0.0
                for i in range(len(later)):
                    gradient += slopes[i]
                    hessian += curvatures[i]
                    mass += abs(slopes[i])
                    gradients[i + 1] -= slopes[i]
                    hessians[i + 1] += curvatures[i]
                    masses[i + 1] += abs(slopes[i])
                gradients[0] += gradient
                hessians[0] += hessian
                masses[0] += mass

    return jit(pair_sums, variant_of(formula), allocates=True)
