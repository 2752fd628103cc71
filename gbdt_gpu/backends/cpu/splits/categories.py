"""The parts of the split search that concern categorical features."""

import numpy as np

from gbdt_gpu.backends.cpu.runtime.compiling import inline
from gbdt_gpu.backends.records import CATEGORY_SETS, MISSING_BIN, ONE_CATEGORY, SET_WORDS


@inline
def order_categories(
    histogram: np.ndarray, smoothing: float, ratios: np.ndarray, order: np.ndarray
) -> int:
    """Insertion-sort the present bins that have rows by G / (H + smoothing), and count them."""
    count = 0
    for bin_ in range(1, len(histogram)):
        if histogram[bin_, 1] > 0:
            ratio, position = histogram[bin_, 0] / (histogram[bin_, 1] + smoothing), count
            while position > 0 and ratios[position - 1] > ratio:
                ratios[position], order[position] = ratios[position - 1], order[position - 1]
                position -= 1
            ratios[position], order[position] = ratio, bin_
            count += 1
    return count


@inline
def sum_categories(
    histogram: np.ndarray, rule: int, order: np.ndarray, gradients: np.ndarray, hessians: np.ndarray
) -> None:
    """What each bin's split sends left: its category alone, or all up to it in `order`."""
    for bin_ in range(1, len(histogram)):
        alone = rule == ONE_CATEGORY
        gradients[bin_], hessians[bin_] = alone * histogram[bin_, 0], alone * histogram[bin_, 1]
    gradient = hessian = 0
    for bin_ in order:
        gradient += histogram[bin_, 0]
        hessian += histogram[bin_, 1]
        gradients[bin_], hessians[bin_] = gradient, hessian


@inline
def record_categories(histogram: np.ndarray, rule: int, order: np.ndarray, best: np.void) -> None:
    """Fill in a SPLIT's `categories`, which are none for a feature that is not categorical."""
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
    if rule == CATEGORY_SETS and histogram[MISSING_BIN, 1] == 0:
        best["missing_left"] = 2 * best["left_hessian"] > best["hessian"]
    for bin_ in range(len(histogram)):
        if bin_ == MISSING_BIN or (rule == CATEGORY_SETS and histogram[bin_, 1] == 0):
            words[bin_ >> 5] |= best["missing_left"] << (bin_ & 31)
