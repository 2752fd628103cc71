"""The parts of the split search that concern categorical features."""

import numpy as np

from gbdt_gpu.backends.cpu.runtime.compiling import inline
from gbdt_gpu.backends.records import CATEGORY_SETS, MISSING_BIN, ONE_CATEGORY, SET_WORDS


@inline
def order_levels(cells: np.ndarray, smoothing: float, ratios: np.ndarray, order: np.ndarray) -> int:
    """List the present bins that have rows by rising G / (H + smoothing), and count them."""
    count = 0
    for bin_ in range(1, len(cells)):
        if cells[bin_, 1] > 0:
            ratio, place = cells[bin_, 0] / (cells[bin_, 1] + smoothing), count
            while place > 0 and ratios[place - 1] > ratio:
                ratios[place], order[place] = ratios[place - 1], order[place - 1]
                place -= 1
            ratios[place], order[place] = ratio, bin_
            count += 1
    return count


@inline
def sum_levels(
    cells: np.ndarray, rule: int, order: np.ndarray, gradients: np.ndarray, hessians: np.ndarray
) -> None:
    for bin_ in range(1, len(cells)):
        alone = rule == ONE_CATEGORY
        gradients[bin_], hessians[bin_] = alone * cells[bin_, 0], alone * cells[bin_, 1]
    gradient = hessian = 0
    for bin_ in order:
        gradient += cells[bin_, 0]
        hessian += cells[bin_, 1]
        gradients[bin_], hessians[bin_] = gradient, hessian


@inline
def record_levels(cells: np.ndarray, rule: int, order: np.ndarray, best: np.void) -> None:
    """Fill in a SPLIT's `levels`, which are none for a feature that is not categorical."""
    words = best["categories"]
    for word in range(SET_WORDS):
        words[word] = 0
    if rule < ONE_CATEGORY:
        return
    words[best["bin"] >> 5] |= 1 << (best["bin"] & 31)
    for bin_ in order:
        if bin_ == best["bin"]:
            break
        words[bin_ >> 5] |= 1 << (bin_ & 31)
    if rule == CATEGORY_SETS and cells[MISSING_BIN, 1] == 0:
        best["missing_left"] = 2 * best["left_hessian"] > best["hessian"]
    for bin_ in range(len(cells)):
        if bin_ == MISSING_BIN or (rule == CATEGORY_SETS and cells[bin_, 1] == 0):
            words[bin_ >> 5] |= best["missing_left"] << (bin_ & 31)
