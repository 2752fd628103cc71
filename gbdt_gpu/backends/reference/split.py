"""A histogram's best split.

A candidate is a feature, the last bin that goes left, and a side for missing values. It needs
present values on both sides, except at the feature's last bin, where it sets missing values against
all present ones. The highest score wins; ties go to the lowest feature, then the lowest bin, then
to missing values going right.
"""

import numpy as np

from gbdt_gpu.backends.records import NONE, BinLayout
from gbdt_gpu.formulas.gain import split_score


def _left_sums(cells: np.ndarray, first_cell: np.ndarray) -> np.ndarray:
    """What goes left for each last bin: [cell, 0] without the missing values, [cell, 1] with."""
    # The running sum may wrap around across features, which the subtraction undoes.
    running = np.cumsum(cells)
    present = running - running[first_cell]
    return np.stack([present, present + cells[first_cell]], axis=1)


@np.errstate(all="ignore")
def best_split(
    layout: BinLayout, histogram: np.ndarray, counts: np.ndarray | None, family: np.void
) -> tuple[float | int, ...]:
    """The fields of a SPLIT. `counts` is the number of rows per cell, where that matters."""
    feature = np.repeat(np.arange(layout.n_features), np.diff(layout.offsets))
    first_cell, last_cell = layout.offsets[feature], layout.offsets[feature + 1] - 1
    gradient, hessian = histogram[: layout.offsets[1]].sum(axis=0)
    left_gradient = _left_sums(histogram[:, 0], first_cell)
    left_hessian = _left_sums(histogram[:, 1], first_cell)
    sums = left_gradient, left_hessian, gradient - left_gradient, hessian - left_hessian
    left_g, left_h, right_g, right_h = (each.astype(np.float64) for each in sums)
    score = split_score(left_g, left_h, right_g, right_h, family["reg_lambda"], family["reg_alpha"])

    present = left_hessian[:, 0]
    is_last = np.arange(layout.n_cells) == last_cell
    allowed = ((present > 0) & ((present < present[last_cell]) | is_last))[:, None]
    allowed = allowed & np.isfinite(score)
    allowed &= np.minimum(left_hessian, hessian - left_hessian) >= family["min_hessian"]
    if counts is not None:
        left_rows = _left_sums(counts, first_cell)
        n_rows = counts[: layout.offsets[1]].sum()
        allowed &= np.minimum(left_rows, n_rows - left_rows) >= family["min_rows"]
    if not allowed.any():
        return NONE, gradient, hessian, 0, 0, NONE, 0, 0

    best = cell, missing_left = divmod(int(np.where(allowed, score, NONE).argmax()), 2)
    place = feature[cell], cell - first_cell[cell], missing_left
    return score[best], gradient, hessian, left_gradient[best], left_hessian[best], *place
