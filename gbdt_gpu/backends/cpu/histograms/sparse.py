"""Histograms of sparse features, at a cost that follows a node's stored values.

The features are cut into *parts*, one for each thread. A small node has values in few features, so
its slot marks the *live* ones, and the bins of the others are never cleared, subtracted or read. A
large node keeps *bounds* on each feature's score, from which one comparison shows that most cannot
win. Sparse trees are long chains, in which a large node loses a few rows at a time, and only the
bounds of those rows' features change.
"""

from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cpu.binning import SparseFeatures
from gbdt_gpu.backends.cpu.histograms.dense import restore_default
from gbdt_gpu.backends.cpu.histograms.rows import Rows, node_rows
from gbdt_gpu.backends.cpu.runtime.compiling import inline, internal, jit, unsigned
from gbdt_gpu.backends.cpu.runtime.intrinsics import add_pair, prefetch
from gbdt_gpu.backends.cpu.runtime.parallel import SharedCall, dispatch, this_call, worker_range
from gbdt_gpu.backends.records import MISSING_BIN

_LOOKAHEAD = 8
_BINS_PER_CACHE_LINE = 16


class SparseSlots(NamedTuple):
    """What the pool keeps beside the bins of sparse features, whose default bins stay empty."""

    # Part p has the sparse features `first_feature[p]` to `first_feature[p + 1]`.
    first_feature: np.ndarray
    live: np.ndarray  # (slots, sparse features)
    totals: np.ndarray  # (slots, parts, 2)
    # Over the sides that a split can set against the default bin: the largest G² / (H + lambda),
    # the largest |G| and the largest H. Shaped (slots, sparse features, 3).
    bounds: np.ndarray
    # Whether a part keeps bounds, and the lambda that they hold for. Shaped (slots, parts).
    has_bounds: np.ndarray
    lambdas: np.ndarray
    # Whether, in place of bounds, it has each live feature's best score for a symmetric tree.
    has_scores: np.ndarray


def new_slots(sparse: SparseFeatures, n_slots: int, n_threads: int) -> SparseSlots:
    """One part for each thread, with about equally many stored values and bins."""
    cost = sparse.column_starts + sparse.offsets
    first = np.unique(np.searchsorted(cost, cost[-1] * np.arange(n_threads + 1) // n_threads))
    n_features, n_parts = len(cost) - 1, len(first) - 1
    return SparseSlots(
        first_feature=first,
        live=np.empty((n_slots, n_features), bool),
        totals=np.empty((n_slots, n_parts, 2), np.int64),
        bounds=np.empty((n_slots, n_features, 3)),
        has_bounds=np.zeros((n_slots, n_parts), bool),
        lambdas=np.empty((n_slots, n_parts)),
        has_scores=np.zeros((n_slots, n_parts), bool),
    )


@inline
def list_live(slots: SparseSlots, slot: int, part: int, live_features: np.ndarray) -> int:
    """List a part's live features, without a branch, and return their number."""
    live, count = slots.live[slot], 0
    for feature in range(slots.first_feature[part], slots.first_feature[part + 1]):
        live_features[unsigned(count)] = feature
        count += live[unsigned(feature)]
    return count


@inline
def prefetch_ahead(
    histogram: np.ndarray, offsets: np.ndarray, features: np.ndarray, index: int
) -> None:
    """Start loading the bins of a feature that comes well after `features[index]`."""
    feature = features[unsigned(min(index + 2 * _LOOKAHEAD, len(features) - 1))]
    first, last = offsets[feature], offsets[feature + 1] - 1
    for cache_line in range(4):
        prefetch(histogram, 2 * min(first + 4 * cache_line, last))


@inline
def _set_bounds(
    sparse: SparseFeatures, histogram: np.ndarray, feature: int, l2: float, out: np.ndarray
) -> None:
    """Fill in a feature's `SparseSlots.bounds`.

    The default bin is empty, so the sums run towards it from either end.
    """
    first, stop = sparse.offsets[feature], sparse.offsets[feature + 1]
    default = sparse.defaults[feature]
    missing = (histogram[first, 0], histogram[first, 1]) if default != MISSING_BIN else (0, 0)
    score, max_gradient, max_hessian = 0.0, 0, missing[1]
    if max_hessian > 0:
        score, max_gradient = float(missing[0]) ** 2 / (max_hessian + l2), abs(missing[0])
    for step in range(-1, 2, 2):
        bin_ = first + 1 if step > 0 else stop - 1
        end = stop if step > 0 and default == MISSING_BIN else first + default
        gradient = hessian = 0
        while bin_ != end:
            gradient += histogram[unsigned(bin_), 0]
            hessian += histogram[unsigned(bin_), 1]
            for with_missing in range(1 + (missing[1] > 0)):
                g, h = gradient + with_missing * missing[0], hessian + with_missing * missing[1]
                score = max(score, float(g) * float(g) / (max(h, 1) + l2))
                max_gradient, max_hessian = max(max_gradient, abs(g)), max(max_hessian, h)
            bin_ += step
    out[feature, 0], out[feature, 1], out[feature, 2] = score, max_gradient, max_hessian


@inline
def _first_from(row_bins: np.ndarray, begin: int, end: int, bin_: int) -> int:
    """The first position from `begin` to `end` whose bin is not below `bin_`."""
    count = end - begin
    while count > 1:
        half = count >> 1
        begin += half * (row_bins[unsigned(begin + half - 1)] < bin_)
        count -= half
    return begin + (count > 0 and row_bins[unsigned(begin)] < bin_)


@internal
def _visit_rows(
    rows: Rows,
    sparse: SparseFeatures,
    channel: int,
    node: int,
    span: tuple[int, int],
    histogram: np.ndarray,
    live: np.ndarray,
) -> tuple[int, int]:
    """Go through a node's stored values within a `span` of bins, and return the node's total.

    They are added to `histogram`; or, if that is empty, their features are marked in `live`. Rows
    are prefetched in two stages: first where their bins start, and then the bins.
    """
    starts, row_bins = sparse.row_starts, sparse.row_bins
    pairs, sum_gradients, sum_hessians = rows.gradients[channel], 0, 0
    for shard in range(len(rows.spans)):
        shard_rows = rows.order[rows.spans[shard, node, 0] : rows.spans[shard, node, 1]]
        for i in range(len(shard_rows)):
            prefetch(starts, np.int64(shard_rows[min(i + 2 * _LOOKAHEAD, len(shard_rows) - 1)]))
            ahead = np.int64(shard_rows[min(i + _LOOKAHEAD, len(shard_rows) - 1)])
            row = np.int64(shard_rows[i])
            for cache_line in range(4):
                prefetch(row_bins, starts[ahead] + cache_line * _BINS_PER_CACHE_LINE)
            gradient, hessian = np.int64(pairs[row, 0]), np.int64(pairs[row, 1])
            sum_gradients, sum_hessians = sum_gradients + int(gradient), sum_hessians + int(hessian)
            begin = _first_from(row_bins, starts[row], starts[row + 1], span[0])
            end = _first_from(row_bins, starts[row], starts[row + 1], span[1])
            if len(histogram):
                for position in range(begin, end):
                    add_pair(histogram, np.int64(row_bins[unsigned(position)]), gradient, hessian)
            else:
                for position in range(begin, end):
                    live[sparse.feature_of[row_bins[unsigned(position)]]] = True
    return sum_gradients, sum_hessians


@internal
def build_part(
    rows: Rows,
    sparse: SparseFeatures,
    slots: SparseSlots,
    siblings: np.void,
    task: tuple[int, int, int],
    histogram: np.ndarray,
    scratch: np.ndarray,
    keeps_bounds: bool,
) -> None:
    """Build one part of a node's histogram, which here begins at the first sparse feature.

    `task` is the node, its slot and the part. In a large node every feature counts as live. In a
    small one, a first pass over the rows finds those that are.
    """
    node, slot, part = task
    offsets, live = sparse.offsets, slots.live[slot]
    low, high = slots.first_feature[part], slots.first_feature[part + 1]
    channel, span = np.int64(siblings["channel"]), (offsets[low], offsets[high])
    n_rows = node_rows(rows.spans, node)
    # This depends on the rows alone, so no feature is live in a child and not in its parent.
    is_large = float(n_rows) * len(sparse.row_bins) >= float(len(sparse.row_starts)) * len(live)
    for feature in range(low, high):
        live[unsigned(feature)] = is_large
    if not is_large:
        _visit_rows(rows, sparse, channel, node, span, histogram[:0], live)
    features = scratch[: list_live(slots, slot, part, scratch)]
    for index, feature in enumerate(features):
        prefetch_ahead(histogram, offsets, features, index)
        for bin_ in range(offsets[feature], offsets[feature + 1]):
            histogram[unsigned(bin_), 0] = histogram[unsigned(bin_), 1] = 0
    total = _visit_rows(rows, sparse, channel, node, span, histogram, live)
    slots.totals[slot, part, 0], slots.totals[slot, part, 1] = total
    slots.has_bounds[slot, part] = has_bounds = is_large and keeps_bounds
    slots.has_scores[slot, part] = False
    slots.lambdas[slot, part] = l2 = siblings["reg_lambda"]
    for feature in range(low, high * has_bounds):
        _set_bounds(sparse, histogram, feature, l2, slots.bounds[slot])


@internal
def subtract_part(
    sparse: SparseFeatures,
    slots: SparseSlots,
    task: tuple[int, int, int],
    small: np.ndarray,
    large: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Take the `small` child's histogram from the `large` one, its parent's, in one part.

    Only the child's live features change. `task` is the two slots and the part.
    """
    (built, parent, part), offsets = task, sparse.offsets
    for kind in range(2):
        slots.totals[parent, part, kind] -= slots.totals[built, part, kind]
    slots.has_scores[parent, part] = False
    has_bounds, l2 = slots.has_bounds[parent, part], slots.lambdas[parent, part]
    features = scratch[: list_live(slots, built, part, scratch)]
    for index, feature in enumerate(features):
        prefetch_ahead(large, offsets, features, index)
        for bin_ in range(offsets[feature], offsets[feature + 1]):
            add_pair(large, bin_, -small[unsigned(bin_), 0], -small[unsigned(bin_), 1])
        if has_bounds:
            _set_bounds(sparse, large, np.int64(feature), l2, slots.bounds[parent])


@jit
def fill_in(
    call: SharedCall,
    sparse: SparseFeatures,
    slots: SparseSlots,
    homes: np.ndarray,
    pool: np.ndarray,
) -> None:
    """Make histograms whole: zero the features that are not live, and restore default bins."""
    if dispatch(call, this_call()):
        return
    (start, stop), offsets = worker_range(call, len(homes)), sparse.offsets
    for home in homes[start:stop]:
        histogram = pool[home, pool.shape[1] - offsets[-1] :]
        total = slots.totals[home, 0, 0], slots.totals[home, 0, 1]
        for feature, is_live in enumerate(slots.live[home]):
            first, end = offsets[feature], offsets[feature + 1]
            for bin_ in range(first, first if is_live else end):
                histogram[unsigned(bin_), 0] = histogram[unsigned(bin_), 1] = 0
            restore_default(histogram, first, end, sparse.defaults[feature], total)
