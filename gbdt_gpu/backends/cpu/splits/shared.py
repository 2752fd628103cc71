"""For symmetric trees: the one split that gains most over an output's leaves.

The rules ask for an exact tally of every candidate. Here only the features whose bound can reach
the best tally so far get one, which is mostly a single feature.
"""

import numpy as np

from gbdt_gpu.backends.cpu.histograms.counting import count_feature_rows
from gbdt_gpu.backends.cpu.histograms.rows import node_rows
from gbdt_gpu.backends.cpu.runtime.compiling import inline, internal, jit
from gbdt_gpu.backends.cpu.runtime.parallel import (
    SharedCall,
    among,
    dispatch,
    this_call,
    worker_range,
)
from gbdt_gpu.backends.cpu.splits import scan
from gbdt_gpu.backends.cpu.splits.shared_bounds import bound_places
from gbdt_gpu.backends.cpu.splits.sparse import SparseState, completed, has_too_few_rows
from gbdt_gpu.backends.cpu.splits.state import (
    SearchState,
    counts_of,
    histogram_of,
    rule_of,
    scratch_of,
    total_of,
)
from gbdt_gpu.backends.records import BARRED, NONE, ONE_CATEGORY

# What a bin's exact scores cost, in histogram additions.
SCAN_COST = 12


@internal
def _scan_leaf(
    state: SearchState,
    sparse: SparseState | None,
    leaf: np.void,
    place: int,
    rule: int,
    worker: int,
    tally: np.ndarray,
    best: np.void,
) -> None:
    """Scan one feature of a leaf: add to `tally` unless it is empty, and put any pin in `best`."""
    rows, pool, scratch = state.rows, state.pool, scratch_of(state.scratch, worker)
    home, first_sparse = pool.homes[leaf["slot"]], rows.places.first_place[-1]
    first, stop = rows.places.offsets[place], rows.places.offsets[place + 1]
    tile = rows.places.column_of[place] // rows.tiles.shape[2] if place < first_sparse else 0
    member = scan.Member(np.int64(0), total_of(rows, pool, home, tile))  # type: ignore[arg-type]
    scan.no_split(member.total, best)
    if rule == BARRED:
        return
    histogram, counts = pool.bins[home, :0], counts_of(pool, leaf)[first:stop]
    if place < first_sparse:
        histogram = histogram_of(rows, pool, home, tile, place, scratch)
        if leaf["min_rows"] > 1 and not len(counts):
            counts, node, none = (
                scratch.counts[: stop - first],
                np.int64(leaf["node"]),
                scratch.trial[:0],
            )
            count_feature_rows(rows, node, place, counts, scratch.work, none, leaf["min_rows"])
    elif sparse is not None:
        slots, number = sparse.slots, place - first_sparse
        if not slots.live[home, number] or has_too_few_rows(state, slots, leaf, number):
            return
        histogram, counts = completed(state, slots, leaf, home, np.int64(0), place)
    feature = scan.Feature(rows.places.features[place], rule, histogram, counts, tally)
    scan.scan_feature(member, feature, leaf, scratch.work, best)


@jit
def tally_all(
    call: SharedCall,
    state: SearchState,
    sparse: SparseState | None,
    leaves: np.ndarray,
    rules: np.ndarray,
    tally: np.ndarray,
) -> None:
    """The whole tally, for a caller that cannot search all of a depth's leaves at once."""
    if dispatch(call, this_call()):
        return
    offsets, unused = state.rows.places.offsets, state.scratch.trial[call.worker, 0]
    start, stop = worker_range(call, len(offsets) - 1)
    for index in range(len(leaves)):
        for place in range(start, stop):
            leaf, rule = leaves[index], rule_of(rules[index, 0], place)
            of_place = tally[leaf.channel, offsets[place] : offsets[place + 1]]
            _scan_leaf(state, sparse, leaf, place, rule, call.worker, of_place, unused)


@internal
def _scan_leaves(
    call: SharedCall,
    state: SearchState,
    sparse: SparseState | None,
    leaves: np.ndarray,
    rules: np.ndarray,
    place: int,
    best: np.ndarray,
) -> None:
    """Scan one feature in every leaf. Unless they are pinned, each worker keeps a tally."""
    if dispatch(call, this_call()):
        return
    offsets = state.rows.places.offsets
    n_bins = offsets[place + 1] - offsets[place] if leaves[0].pinned == NONE else 0
    tally = state.scratch.tally[call.worker, :n_bins]
    for bin_ in range(n_bins):
        tally[bin_, 0] = tally[bin_, 1] = 0
    for index in range(call.worker, len(leaves), call.n_workers):
        rule = rule_of(rules[index, 0], place)
        _scan_leaf(state, sparse, leaves[index], place, rule, call.worker, tally, best[index, 0])


@inline
def _best_candidate(tallies: np.ndarray, n_bins: int, is_threshold: bool) -> tuple[int, int]:
    """The highest sum over the workers' tallies, and its candidate as in growth/tallies.py."""
    top = candidate = 0
    for index in range(2 * n_bins):
        total = 0
        for worker in range(len(tallies)):
            total += tallies[worker, index >> 1, index & 1]
        is_other_side = index == candidate + 1 and index & 1 == 1
        has_middle = is_threshold and is_other_side and index >> 1 >= n_bins // 2
        if total > top or (total == top and has_middle):
            top, candidate = total, index
    return top, candidate


@inline
def _first_reaching(bounds: np.ndarray, least: float) -> int:
    for index in range(len(bounds)):
        if bounds[index] >= least:
            return index
    return len(bounds)


@inline
def _share_split(
    threads: SharedCall,
    state: SearchState,
    sparse: SparseState | None,
    leaves: np.ndarray,
    rules: np.ndarray,
    best: np.ndarray,
) -> None:
    """For one output."""
    places, place_bounds, n_counted = state.rows.places, state.place_bounds, 0
    state.counters[0, 0] = 0
    n_bounding = min(
        len(leaves) * places.offsets[-1] // state.rows.work_per_thread, state.task_bests.shape[2]
    )
    bound_places(among(threads, n_bounding), state, sparse, leaves, rules)
    for leaf in leaves:
        if leaf.min_rows > 1 and leaf.count_slot == NONE:
            n_counted += node_rows(state.rows.spans, leaf.node)
    leader, highest = 0, 0.0
    for place in range(len(place_bounds)):
        if place_bounds[place] > highest:
            leader, highest = place, place_bounds[place]
    winner, top, candidate, scale, call = leader, 0, 0, leaves[0].tally_scale, threads
    place = leader if highest * scale >= 1 else len(place_bounds)
    while place < len(place_bounds):
        n_bins = places.offsets[place + 1] - places.offsets[place]
        work = len(leaves) * n_bins * SCAN_COST + 2 * n_counted
        call = among(threads, min(work // state.rows.work_per_thread, len(leaves)))
        _scan_leaves(call, state, sparse, leaves, rules, place, best)
        is_threshold, tallies = True, state.scratch.tally[: call.n_workers]
        for index in range(len(leaves)):
            is_threshold &= rule_of(rules[index, 0], place) < ONE_CATEGORY
        tally, its_candidate = _best_candidate(tallies, n_bins, is_threshold)
        if tally > top or (tally == top and places.features[place] < places.features[winner]):
            winner, top, candidate = place, tally, its_candidate
        place_bounds[place], start = -1, 0 if place == leader else place
        place = start + _first_reaching(place_bounds[start:], max(top, 1) / scale)
    for leaf in leaves:
        leaf.pinned, leaf.pinned_missing_left = candidate >> 1, candidate & 1
    _scan_leaves(call, state, sparse, leaves, rules, winner, best)


@jit
def share_splits(
    threads: SharedCall,
    state: SearchState,
    sparse: SparseState | None,
    leaves: np.ndarray,
    rules: np.ndarray,
    best: np.ndarray,
) -> None:
    """As `SharesSplits.find_shared_splits`, on as many of `threads` as it is worth."""
    start = 0
    for stop in range(1, len(leaves) + 1):
        if stop == len(leaves) or leaves[stop].channel != leaves[start].channel:
            run = slice(start, stop)
            _share_split(threads, state, sparse, leaves[run], rules[run], best[run])
            start = stop
