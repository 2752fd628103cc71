"""Ranking rows by their gradients, and choosing some of them. Each function takes one shard."""

import numpy as np

from gbdt_gpu.backends.cpu.compiling import allocating, inline, jit, unsigned
from gbdt_gpu.backends.records import DIGIT_BITS, ROW_BITS
from gbdt_gpu.formulas.random import draw

_LAST_ROW = (1 << ROW_BITS) - 1
_DIGITS = 1 << DIGIT_BITS


@jit
def size_rows(
    gradients: np.ndarray, shifts: np.ndarray, sizes: np.ndarray, start: int, stop: int
) -> None:
    own = sizes[start:stop]
    for i in range(len(own)):
        own[i] = 0
    for output, shift in enumerate(shifts):
        pairs = gradients[output, start:stop]
        for i in range(len(own)):
            own[i] += abs(np.int64(pairs[i, 0])) >> shift


@inline
def _rank(sizes: np.ndarray, row: int) -> np.int64:
    return np.int64(sizes[unsigned(row)]) << ROW_BITS | (_LAST_ROW - row)


@allocating
def count_digits(sizes: np.ndarray, prefix: int, shift: int, start: int, stop: int) -> np.ndarray:
    counts = np.zeros(_DIGITS, np.int64)
    for row in range(start, stop):
        leading = _rank(sizes, row) >> shift
        if leading >> DIGIT_BITS == prefix:
            counts[unsigned(leading & (_DIGITS - 1))] += 1
    return counts


@jit
def list_chosen(
    sizes: np.ndarray,
    key: np.uint64,
    limit: int,
    cutoff: int,
    listed: np.ndarray,
    start: int,
    stop: int,
) -> int:
    """Write the chosen rows to `listed`, and return their number. `sizes` may be empty."""
    count = np.int64(0)
    for row in range(start, stop):
        drawn = np.int64(draw(key, unsigned(row)) >> unsigned(11)) < limit
        listed[unsigned(count)] = row
        count += drawn | (len(sizes) > 0 and _rank(sizes, row) >= cutoff)
    return int(count)


@jit
def scale_drawn(
    gradients: np.ndarray, rows: np.ndarray, sizes: np.ndarray, cutoff: int, factor: float
) -> None:
    for row in rows:
        own = 1.0 if len(sizes) > 0 and _rank(sizes, np.int64(row)) >= cutoff else factor
        for kind in range(2):
            gradients[row, kind] = np.int32(np.rint(gradients[row, kind] * own))
