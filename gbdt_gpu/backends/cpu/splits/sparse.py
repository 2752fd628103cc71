"""The tasks of a batch among sparse features: one sibling pair and one part of them each."""

from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cpu.binning import SparseFeatures
from gbdt_gpu.backends.cpu.histograms.dense import restore_default, sum_bins
from gbdt_gpu.backends.cpu.histograms.rows import built_member
from gbdt_gpu.backends.cpu.histograms.sparse import (
    SparseSlots,
    build_part,
    list_live,
    prefetch_ahead,
    subtract_part,
)
from gbdt_gpu.backends.cpu.runtime.compiling import inline, internal, jit, unsigned
from gbdt_gpu.backends.cpu.runtime.intrinsics import next_task
from gbdt_gpu.backends.cpu.runtime.parallel import SharedCall, dispatch, this_call
from gbdt_gpu.backends.cpu.splits import scan, screening
from gbdt_gpu.backends.cpu.splits.batch import Batch, home_of
from gbdt_gpu.backends.cpu.splits.state import SearchState, counts_of, rule_of
from gbdt_gpu.backends.records import BARRED, FREE, NONE


class SparseState(NamedTuple):
    features: SparseFeatures
    slots: SparseSlots
    # For each worker: a number for each sparse feature, and one more.
    lists: np.ndarray


@inline
def has_bounds(slots: SparseSlots, home: int, part: int, siblings: np.void) -> bool:
    return bool(
        slots.has_bounds[home, part] and slots.lambdas[home, part] == siblings["reg_lambda"]
    )


@inline
def _cannot_win(bounds: np.ndarray, feature: int, target: screening.Target) -> bool:
    """Whether the best that each side could score, added up, is below the target."""
    score, max_gradient, max_hessian = bounds[feature, 0], bounds[feature, 1], bounds[feature, 2]
    other_gradient = abs(target.gradient) + max_gradient
    other_divisor = target.hessian - max_hessian + target.reg_lambda
    # Where the default bin has little of the node, the subtraction is too rough to prove anything.
    is_below = other_gradient * other_gradient < (target.score - score) * other_divisor
    return bool(is_below & (2 * max_hessian < target.hessian))


@inline
def has_too_few_rows(
    state: SearchState, slots: SparseSlots, siblings: np.void, feature: int
) -> bool:
    """Whether a pair's counts, if it has any, show too few rows outside a feature's default bin."""
    if siblings["count_slot"] == NONE:
        return False
    places, count_home = state.rows.places, state.pool.homes[siblings["count_slot"]]
    counts, place = state.pool.bins[count_home], places.first_place[-1] + feature
    first, stop = places.offsets[place], places.offsets[place + 1]
    n_rows = sum_bins(counts, first, stop)[0] - counts[first + places.defaults[place], 0]
    return bool(not slots.live[count_home, feature] or n_rows < siblings["min_rows"])


@inline
def completed(
    state: SearchState, slots: SparseSlots, siblings: np.void, home: int, part: int, place: int
) -> tuple[np.ndarray, np.ndarray]:
    """A live feature's histogram and counts, with their default bins restored."""
    places, pool = state.rows.places, state.pool
    first, stop, default = places.offsets[place], places.offsets[place + 1], places.defaults[place]
    total = slots.totals[home, part, 0], slots.totals[home, part, 1]
    restore_default(pool.bins[home], first, stop, default, total)
    counts = counts_of(pool, siblings)
    if len(counts):
        count_home = pool.homes[siblings["count_slot"]]
        total = slots.totals[count_home, part, 0], slots.totals[count_home, part, 1]
        restore_default(counts, first, stop, default, total)
    return pool.bins[home, first:stop], counts[first:stop]


@internal
def _scan_part(
    state: SearchState,
    sparse: SparseState,
    task: tuple[int, int, int],
    siblings: np.void,
    rules: np.ndarray,
    worker: int,
    best: np.void,
) -> None:
    """Find the best split among a part's live features.

    A feature meets the cheapest test first: its bounds, then the quick test, and only then a scan.
    `task` is the member's side, its home, and the part.
    """
    (side, home, part), slots, places = task, sparse.slots, state.rows.places
    member = scan.Member(side, (slots.totals[home, part, 0], slots.totals[home, part, 1]))
    scan.no_split(member.total, best)
    testable, first_sparse = screening.can_test(member, siblings), places.first_place[-1]
    # Sparse features come in the order of their numbers, so a later one loses a tie.
    target = screening.target_for(member, siblings, best, True)
    bounds, is_bounded = slots.bounds[home], has_bounds(slots, home, part, siblings)
    features = sparse.lists[worker, : list_live(slots, home, part, sparse.lists[worker])]
    offsets, histogram = places.offsets[first_sparse:], state.pool.bins[home]
    first_read = histogram if siblings["count_slot"] == NONE else counts_of(state.pool, siblings)
    for index, feature in enumerate(features):
        if not is_bounded:
            prefetch_ahead(first_read, offsets, features, index)
        place = unsigned(first_sparse + feature)
        rule = rule_of(rules, place)
        tested = testable and rule == FREE
        if rule == BARRED or (tested and is_bounded and _cannot_win(bounds, feature, target)):
            continue
        if has_too_few_rows(state, slots, siblings, np.int64(feature)):
            continue
        first, stop = places.offsets[place], places.offsets[place + unsigned(1)]
        if tested and not screening.may_win(histogram, first, stop, places.defaults[place], target):
            continue
        bins, counts = completed(state, slots, siblings, home, part, np.int64(place))
        candidate = scan.Feature(places.features[place], rule, bins, counts, counts[:0])
        scan.scan_feature(member, candidate, siblings, state.scratch.work[worker], best)
        target = screening.target_for(member, siblings, best, True)


@jit
def search_parts(
    call: SharedCall,
    state: SearchState,
    sparse: SparseState,
    batch: Batch,
    keeps_bounds: bool,
    counter: np.ndarray,
) -> None:
    """Take tasks until none is left. Only a scan reads the bounds that large nodes keep."""
    if dispatch(call, this_call()):
        return
    rows, pool, (features, slots, lists) = state.rows, state.pool, sparse
    n_parts, origin, scratch = len(slots.first_feature) - 1, rows.first_bin[-1], lists[call.worker]
    while True:
        task = next_task(counter)
        if task >= len(batch.sibling_pairs) * n_parts:
            return
        index, part = divmod(task, n_parts)
        siblings = batch.sibling_pairs[index]
        small = pool.homes[siblings.slot]
        child = pool.bins[small, origin:]
        if batch.build:
            built = built_member(siblings, rows.spans)[0], small, part
            build_part(rows, features, slots, siblings, built, child, scratch, keeps_bounds)
        if not batch.scan:
            continue
        if siblings.sibling != NONE:
            large = pool.homes[siblings.sibling_slot]
            parent = pool.bins[large, origin:]
            subtract_part(features, slots, (small, large, part), child, parent, scratch)
        for side in range(1 + (siblings.sibling != NONE)):
            member = side, home_of(rows, pool, siblings, side), part
            best = state.task_bests[index, side, len(rows.tiles) + part]
            _scan_part(state, sparse, member, siblings, batch.rules[index, side], call.worker, best)
