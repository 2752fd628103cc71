"""The values of leaves whose splits were not found on the outputs' own gradients."""

import math
from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.records import Penalties
from gbdt_gpu.backends.vectors import TOTAL_BITS, Array
from gbdt_gpu.data.targets.exact_sums import scale_exponent
from gbdt_gpu.data.targets.rows import TargetRows
from gbdt_gpu.formulas.gain import leaf_weight


class SumsByLeaf(NamedTuple):
    """Of the weighted derivatives, each shaped (leaves, outputs)."""

    gradients: np.ndarray
    hessians: np.ndarray

    @np.errstate(all="ignore")
    def weights(self, penalties: Penalties) -> np.ndarray:
        """The second-order weights. A leaf without curvature gets 0."""
        weights = leaf_weight(*self, penalties.reg_lambda, penalties.reg_alpha)
        return np.where(self.hessians + penalties.reg_lambda == 0, 0.0, weights)


def totals_by_leaf(
    rows: TargetRows, values: Array, n_outputs: int, leaves: Array, n_leaves: int
) -> np.ndarray:
    """Weighted, and shaped (leaves, outputs). They are NaN if a value is not finite.

    Each output's terms are rounded to the bits that 64 leave for all rows, so order has no effect.
    """
    vectors, weights = rows.vectors, None if rows.targets.weights is None else rows.weights
    largest = vectors.largest_by_output(values, weights, n_outputs)
    if not np.isfinite(largest).all():
        return np.full((n_leaves, n_outputs), math.nan)
    exponents = scale_exponent(largest, TOTAL_BITS - rows.targets.n_total.bit_length())
    sums = vectors.leaf_sums(values, weights, leaves, n_leaves, np.ldexp(1.0, exponents))
    return np.ldexp(sums.T.astype(np.float64, order="C"), -exponents)  # type: ignore[no-any-return]


def rows_by_leaf(rows: TargetRows, leaves: Array, n_leaves: int) -> np.ndarray:
    return rows.vectors.leaf_sums(rows.ones, None, leaves, n_leaves, np.ones(1))[0]  # type: ignore[no-any-return]
