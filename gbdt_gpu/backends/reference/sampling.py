"""Ranking rows by their gradients, and choosing some of them."""

import numpy as np

from gbdt_gpu.backends.records import ABOVE_ALL_RANKS, DIGIT_BITS, ROW_BITS, RowChoice
from gbdt_gpu.formulas.random import derive


def rank_rows(gradients: np.ndarray, shifts: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    sizes = (np.abs(gradients[..., 0].astype(np.int64)) >> shifts[:, None]).sum(axis=0)
    return sizes << ROW_BITS | ((1 << ROW_BITS) - 1 - numbers)


def count_digits(ranks: np.ndarray, prefix: int, shift: int) -> np.ndarray:
    matching = ranks[ranks >> (shift + DIGIT_BITS) == prefix]
    return np.bincount((matching >> shift) % (1 << DIGIT_BITS), minlength=1 << DIGIT_BITS)


def choose_rows(
    gradients: np.ndarray, ranks: np.ndarray, choice: RowChoice, numbers: np.ndarray
) -> np.ndarray:
    """Return the chosen rows, and scale the gradients of those that were drawn."""
    n_rows = gradients.shape[1]
    top = ranks >= choice.cutoff if choice.cutoff < ABOVE_ALL_RANKS else np.zeros(n_rows, bool)
    drawn = ~top & (derive(choice.key, numbers) >> 11 < choice.limit)
    gradients[:, drawn] = np.rint(gradients[:, drawn] * choice.factor)
    return np.flatnonzero(top | drawn)
