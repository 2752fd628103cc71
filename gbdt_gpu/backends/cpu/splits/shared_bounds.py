"""For symmetric trees: an upper bound on what each feature's best split gains over some leaves.

The leaves are SIBLING_PAIRs without siblings, all of one output.
"""

import numpy as np

from gbdt_gpu.backends.cpu.histograms import packed
from gbdt_gpu.backends.cpu.histograms.pool import tile_bins_of
from gbdt_gpu.backends.cpu.histograms.sparse import list_live, prefetch_ahead
from gbdt_gpu.backends.cpu.runtime.compiling import inline, internal, unsigned
from gbdt_gpu.backends.cpu.runtime.intrinsics import next_task
from gbdt_gpu.backends.cpu.runtime.parallel import SharedCall, dispatch, this_call
from gbdt_gpu.backends.cpu.splits import bounds, scan, screening
from gbdt_gpu.backends.cpu.splits.sparse import SparseState, has_bounds, has_too_few_rows
from gbdt_gpu.backends.cpu.splits.state import (
    Scratch,
    SearchState,
    histogram_of,
    rule_of,
    scratch_of,
    total_of,
)
from gbdt_gpu.backends.records import BARRED, FREE, MISSING_BIN

# Covers what is too small for a float32.
_SLACK = 2.0**-100
# The rows of a tile's gains: with missing values on the right, on the left, and without any.
_NONE_MISSING = 2


@inline
def _add_exact_gains(
    member: scan.Member, feature: scan.Feature, leaf: np.void, scratch: Scratch, gains: np.ndarray
) -> None:
    """By the exact rules, for what the bounds do not cover. `gains` starts at the feature."""
    tally = feature.tally
    for bin_ in range(len(tally)):
        tally[bin_, 0] = tally[bin_, 1] = 0
    scan.no_split(member.total, scratch.trial[0])
    scan.scan_feature(member, feature, leaf, scratch.work, scratch.trial[0])
    unit = 1 / leaf["tally_scale"]
    for side in range(2):
        for bin_ in range(len(tally)):
            gains[side, bin_] += tally[bin_, side] * unit


@inline
def _bound_tile(
    state: SearchState, leaves: np.ndarray, rules: np.ndarray, tile: int, scratch: Scratch
) -> None:
    """Add up each bin's gains in float32, leaf after leaf, and take each feature's largest."""
    rows, pool, places = state.rows, state.pool, state.rows.places
    origin, n_bins = rows.first_bin[tile], rows.first_bin[tile + 1] - rows.first_bin[tile]
    low = places.first_place[rows.first_column[tile]]
    high = places.first_place[rows.first_column[tile + 1]]
    gains = scratch.floats.view(np.float32).reshape(4, len(scratch.floats) // 2)
    for side in range(_NONE_MISSING + 1):
        for bin_ in range(n_bins):
            gains[side, bin_] = 0
    for index in range(len(leaves)):
        leaf, home = leaves[index], pool.homes[leaves[index].slot]
        member = scan.Member(np.int64(0), total_of(rows, pool, home, tile))  # type: ignore[arg-type]
        is_bounded = pool.is_packed[home, tile] and bounds.can_bound(member, leaf)
        running = packed.running_sums_in(tile_bins_of(rows, pool, home, tile))
        node = bounds.packed_node(running, member, leaf)
        for place in range(low, high):
            rule = rule_of(rules[index, 0], place)
            first, stop = places.offsets[place] - origin, places.offsets[place + 1] - origin
            if is_bounded and rule == FREE:
                has_missing = bounds.has_missing(node, first)
                for side in range(1 + has_missing):
                    of_side = gains[side if has_missing else _NONE_MISSING]
                    bounds.add_gains(node, (first, stop), side, leaf.floor, of_side)
            elif rule != BARRED:
                histogram = histogram_of(rows, pool, home, tile, place, scratch)
                tally = scratch.tally[: stop - first]
                feature = scan.Feature(place, rule, histogram, tally[:0], tally)
                _add_exact_gains(member, feature, leaf, scratch, gains[:, first:])
    # Each addition rounds once more.
    margin = 1 + (len(leaves) + 4) * bounds.MARGIN
    for place in range(low, high):
        largest = np.float32(0)
        for bin_ in range(places.offsets[place] - origin, places.offsets[place + 1] - origin):
            at = unsigned(bin_)
            largest = max(largest, gains[_NONE_MISSING, at] + max(gains[0, at], gains[1, at]))
        state.place_bounds[place] = largest * margin + _SLACK


@inline
def _best_score(
    histogram: np.ndarray, default: int, total: tuple[int, int], leaf: np.void
) -> float:
    """Of a sparse feature's splits. It sums from both ends, and never reads the default bin."""
    l2, l1, min_hessian, best = leaf["reg_lambda"], leaf["reg_alpha"], leaf["min_hessian"], 0.0
    missing = (histogram[0, 0], histogram[0, 1]) if default != MISSING_BIN else (0, 0)
    for with_missing in range(1 + (missing[1] > 0)):
        for step in range(-1, 2, 2):
            bin_ = 1 if step > 0 else len(histogram) - 1
            end = len(histogram) if step > 0 and default == MISSING_BIN else default
            gradient, hessian = with_missing * missing[0], with_missing * missing[1]
            while True:
                if min(hessian, total[1] - hessian) >= min_hessian:
                    best = max(best, scan.score_of(gradient, hessian, total, l2, l1))
                if bin_ == end:
                    break
                gradient += histogram[unsigned(bin_), 0]
                hessian += histogram[unsigned(bin_), 1]
                bin_ += step
    return best


@inline
def _bound_leaf(
    state: SearchState,
    sparse: SparseState,
    leaf: np.void,
    rules: np.ndarray,
    part: int,
    listed: np.ndarray,
) -> None:
    """To each of a part's features, add the most that a leaf gains by it, whatever the bin.

    A large leaf's kept bounds give that without a look at the bins. A small one has few features,
    and keeps their scores, since it often waits for several depths.
    """
    slots, places, first_sparse = sparse.slots, state.rows.places, state.rows.places.first_place[-1]
    offsets, sums = places.offsets[first_sparse:], state.place_bounds[first_sparse:]
    home, starts = state.pool.homes[leaf["slot"]], sparse.features.column_starts
    total = slots.totals[home, part, 0], slots.totals[home, part, 1]
    testable, histogram = screening.can_test(scan.Member(0, total), leaf), state.pool.bins[home]
    kept, is_bounded = slots.bounds[home], has_bounds(slots, home, part, leaf)
    has_scores, keeps_scores = slots.has_scores[home, part], not slots.has_bounds[home, part]
    features = listed[: list_live(slots, home, part, listed)]
    for position, feature in enumerate(features):
        if not (is_bounded or has_scores):
            prefetch_ahead(histogram, offsets, features, position)
        if starts[feature + 1] - starts[feature] < leaf["min_rows"]:
            continue
        if has_scores:
            score = kept[feature, 0]
        elif is_bounded and 2 * kept[feature, 2] < total[1]:
            other = abs(total[0]) + kept[feature, 1]
            mass = total[1] - kept[feature, 2] + leaf["reg_lambda"]
            score = kept[feature, 0] + other * other / mass
        else:
            score, bins = 0.0, histogram[offsets[feature] : offsets[feature + 1]]
            if not has_too_few_rows(state, slots, leaf, np.int64(feature)):
                score = _best_score(bins, places.defaults[first_sparse + feature], total, leaf)
            if keeps_scores:
                kept[feature, 0] = score
        rule = rule_of(rules, first_sparse + feature)
        if rule != BARRED:
            gain = max(score * (1 + 2.0**-40) - leaf["floor"], 0.0)
            sums[feature] += gain if testable and rule == FREE else np.inf
    slots.has_scores[home, part] = keeps_scores


@internal
def bound_places(
    call: SharedCall,
    state: SearchState,
    sparse: SparseState | None,
    leaves: np.ndarray,
    rules: np.ndarray,
) -> None:
    """Fill `state.place_bounds`. A task is a tile, or a part of the sparse features."""
    if dispatch(call, this_call()):
        return
    n_tiles, scratch = len(state.rows.tiles), scratch_of(state.scratch, call.worker)
    while True:
        task = next_task(state.counters[0])
        if task >= state.task_bests.shape[2]:
            return
        if task < n_tiles:
            _bound_tile(state, leaves, rules, task, scratch)
        elif sparse is not None:
            part, sums = task - n_tiles, state.place_bounds[state.rows.places.first_place[-1] :]
            for feature in range(
                sparse.slots.first_feature[part], sparse.slots.first_feature[part + 1]
            ):
                sums[feature] = 0
            for index in range(len(leaves)):
                _bound_leaf(
                    state, sparse, leaves[index], rules[index, 0], part, sparse.lists[call.worker]
                )
