"""A node's rows per bin, for one feature at a time and only when `min_rows` might bind."""

import numpy as np

from gbdt_gpu.backends.cpu.histograms.dense import restore_default, sum_bins
from gbdt_gpu.backends.cpu.histograms.rows import Rows
from gbdt_gpu.backends.cpu.runtime.compiling import inline, internal
from gbdt_gpu.backends.records import GRADIENT_BITS, NARROW_BITS, NONE

_DOUBLINGS = 4


@inline
def proves_enough(split: np.void, siblings: np.void) -> bool:
    """Whether each child has more hessian than fewer than `min_rows` rows could have."""
    lighter = min(split["left_hessian"], split["hessian"] - split["left_hessian"])
    bits = NARROW_BITS if siblings["is_narrow"] else GRADIENT_BITS
    return bool(lighter > (siblings["min_rows"] - 1) << bits)


@inline
def _shows_enough(split: np.void, counts: np.ndarray, n_counted: int, min_rows: int) -> bool:
    """Whether a feature's counts, of `n_counted` rows, give each side of its split `min_rows`."""
    words, n_left = split["categories"], 0
    by_categories = False
    for word in words:
        by_categories |= word != 0
    if by_categories:
        for bin_ in range(len(counts)):
            n_left += counts[bin_, 0] * (words[bin_ >> 5] >> (bin_ & 31) & 1)
    else:
        n_left = sum_bins(counts, 1 - np.int64(split["missing_left"]), split["bin"] + 1)[0]
    return bool(min(n_left, n_counted - n_left) >= min_rows)


@internal
def count_feature_rows(
    rows: Rows, node: int, place: int, counts: np.ndarray, doubted: np.ndarray, min_rows: int
) -> int:
    """Count a node's rows in a column's bins, and return the feature's first bin among them.

    If `doubted` holds a SPLIT, return NONE as soon as that is seen to leave each side `min_rows`.
    A part of the rows often shows it, so they are counted in parts that double.
    """
    offsets, _, defaults, first_place, column_of = rows.places
    column = column_of[place]
    origin, end = offsets[first_place[column]], offsets[first_place[column + 1]]
    first, stop = offsets[place] - origin, offsets[place + 1] - origin
    flat, bins, n_counted = (
        counts.reshape(counts.size),
        rows.columns[rows.chosen_columns[column]],
        0,
    )
    for i in range(2 * (end - origin)):
        flat[i] = 0
    n_doublings = _DOUBLINGS * len(doubted)
    for shift in range(n_doublings, -1, -1):
        for shard in range(len(rows.spans)):
            listed = rows.order[rows.spans[shard, node, 0] : rows.spans[shard, node, 1]]
            part = listed[(len(listed) >> shift + 1) * (shift < n_doublings) : len(listed) >> shift]
            for i in range(len(part)):
                counts[bins[part[i]], 0] += 1
            n_counted += len(part)
        if stop - first < end - origin:
            restore_default(counts, first, stop, defaults[place], (n_counted, 0))
        if len(doubted) and _shows_enough(doubted[0], counts[first:stop], n_counted, min_rows):
            return NONE
    return first  # type: ignore[no-any-return]
