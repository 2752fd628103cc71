"""Sums and weights of leaves that no histogram describes: vector leaves, and refitted ones."""

import math
from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.records import Penalties
from gbdt_gpu.backends.vectors import TOTAL_BITS, Array, lines
from gbdt_gpu.data.targets.exact_sums import scale_exponent
from gbdt_gpu.data.targets.rows import TargetRows
from gbdt_gpu.formulas.elementary import safe_log
from gbdt_gpu.formulas.gain import leaf_weight

# A leaf takes a class to have at least this share of the rows that the scores expect there.
_LEAST_RATIO = 1 / 16


class Leaves(NamedTuple):
    """Each row's leaf in a round's trees, as a number below `n_leaves`."""

    # One array for each tree: for each output, or for all.
    by_tree: list[Array]
    n_leaves: int

    @property
    def are_shared(self) -> bool:
        """Whether one tree serves all outputs."""
        return len(self.by_tree) == 1

    def n_rows(self, rows: TargetRows) -> np.ndarray:
        """Shaped (trees, leaves)."""
        count = rows.vectors.leaf_sums
        return np.concatenate(
            [count(rows.ones, None, of, self.n_leaves, np.ones(1)) for of in self.by_tree]
        )

    def totals(self, rows: TargetRows, values: Array, n_outputs: int) -> np.ndarray:
        """Weighted, and shaped (outputs, leaves). They are NaN if a value is not finite.

        An output's terms are rounded to the bits that all rows leave of 62, so order has no effect.
        """
        vectors, weights = rows.vectors, None if rows.targets.weights is None else rows.weights
        largest = vectors.largest_by_output(values, weights, n_outputs)
        if not np.isfinite(largest).all():
            return np.full((n_outputs, self.n_leaves), math.nan)
        exponents = scale_exponent(largest, TOTAL_BITS - rows.targets.n_total.bit_length())
        scales = np.split(np.ldexp(1.0, exponents), len(self.by_tree))
        parts = zip(lines(values, len(scales)), self.by_tree, scales, strict=True)
        sums = [
            vectors.leaf_sums(part, weights, of, self.n_leaves, scale) for part, of, scale in parts
        ]
        return np.ldexp(np.concatenate(sums).astype(np.float64), -exponents[:, None])  # type: ignore[no-any-return]

    def add(self, rows: TargetRows, values: np.ndarray, scores: Array) -> None:
        """`values` is shaped (outputs, leaves)."""
        vectors, n_trees = rows.vectors, len(self.by_tree)
        parts = zip(lines(scores, n_trees), self.by_tree, np.split(values, n_trees), strict=True)
        for part, of_tree, part_values in parts:
            vectors.add_by_leaf(part, of_tree, vectors.put(part_values.T), len(part_values))

    def groups(self, rows: TargetRows, n_outputs: int) -> Array:
        """For a `Line`, with the leaves numbered through all outputs."""
        groups = rows.vectors.zeros(n_outputs * rows.size)
        self.add(rows, np.arange(n_outputs * self.n_leaves).reshape(n_outputs, -1), groups)
        return groups


@np.errstate(all="ignore")
def newton_weights(gradients: np.ndarray, hessians: np.ndarray, penalties: Penalties) -> np.ndarray:
    """From the leaves' totals. A leaf without curvature gets 0."""
    weights = leaf_weight(gradients, hessians, penalties.reg_lambda, penalties.reg_alpha)
    return np.where(hessians + penalties.reg_lambda == 0, 0.0, weights)


def softmax_weights(
    gradients: np.ndarray, hessians: np.ndarray, penalties: Penalties
) -> np.ndarray:
    """For a vector leaf: about the log of each class's rows over those that the scores expect.

    Most classes are rare in most leaves, where a second-order step is far too long upwards and too
    short downwards. Softmax's hessians are doubled, and Friedman's factor takes the place of that.
    """
    n_classes, weights = len(gradients), newton_weights(gradients, hessians / 2, penalties)
    return safe_log(np.maximum(1 + weights * ((n_classes - 1) / n_classes), _LEAST_RATIO))
