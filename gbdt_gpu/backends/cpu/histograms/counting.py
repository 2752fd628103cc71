"""A node's rows per bin, for one feature at a time and only when `min_rows` might bind."""

import numpy as np

from gbdt_gpu.backends.cpu.histograms.dense import restore_default, sum_bins
from gbdt_gpu.backends.cpu.histograms.rows import Rows
from gbdt_gpu.backends.cpu.runtime.compiling import inline, internal, unsigned
from gbdt_gpu.backends.records import GRADIENT_BITS, NARROW_BITS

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


@inline
def _count(bins: np.ndarray, listed: np.ndarray, counters: np.ndarray) -> None:
    """Each bin has four counters, since rows in a run with one bin would wait for each other."""
    n_whole = len(listed) & -4
    for start in range(0, n_whole, 4):
        for turn in range(4):
            counters[unsigned(4 * bins[listed[unsigned(start + turn)]] + turn)] += 1
    for row in listed[n_whole:]:
        counters[4 * bins[row]] += 1


@internal
def count_feature_rows(
    rows: Rows,
    node: int,
    place: int,
    counts: np.ndarray,
    work: np.ndarray,
    doubted: np.ndarray,
    min_rows: int,
) -> bool:
    """Count a node's rows in a feature's bins, into `counts[:, 0]`. `work` is scratch space.

    If `doubted` holds a SPLIT, return True as soon as that is seen to leave each side `min_rows`.
    A part of the rows often shows it, so they are counted in parts that double.
    """
    offsets, _, defaults, first_place, column_of = rows.places
    column = column_of[place]
    origin, end = offsets[first_place[column]], offsets[first_place[column + 1]]
    bins, counters = (
        rows.columns[rows.chosen_columns[column]],
        work.reshape(work.size).view(np.uint32),
    )
    for i in range(4 * (end - origin)):
        counters[i] = 0
    of_feature, flat = counters[4 * (offsets[place] - origin) :], counts.reshape(counts.size)
    n_doublings, n_counted = _DOUBLINGS * len(doubted), 0
    for shift in range(n_doublings, -1, -1):
        for shard in range(len(rows.spans)):
            listed = rows.order[rows.spans[shard, node, 0] : rows.spans[shard, node, 1]]
            part = listed[(len(listed) >> shift + 1) * (shift < n_doublings) : len(listed) >> shift]
            _count(bins, part, counters)
            n_counted += len(part)
        for bin_ in range(len(counts)):
            at = 4 * bin_
            flat[2 * bin_] = (
                of_feature[at] + of_feature[at + 1] + of_feature[at + 2] + of_feature[at + 3]
            )
        if len(counts) < end - origin:
            restore_default(counts, 0, len(counts), defaults[place], (n_counted, 0))
        if len(doubted) and _shows_enough(doubted[0], counts, n_counted, min_rows):
            return True
    return False
