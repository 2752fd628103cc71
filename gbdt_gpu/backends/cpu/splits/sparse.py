"""The tasks of a batch among sparse features: one sibling pair and one part of them each."""

import numpy as np

from gbdt_gpu.backends.cpu.binning import SparseFeatures
from gbdt_gpu.backends.cpu.histograms.dense import Plan, Rows, restore_default, sum_bins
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
from gbdt_gpu.backends.cpu.splits import scan
from gbdt_gpu.backends.cpu.splits.dense import SearchBatch, home_of, start_member
from gbdt_gpu.backends.records import BARRED, FREE, NONE


@inline
def _cannot_win(bounds: np.ndarray, feature: int, target: scan.Target) -> bool:
    """Whether the best that each side could score, added up, is below the target."""
    score, max_gradient, max_hessian = bounds[feature, 0], bounds[feature, 1], bounds[feature, 2]
    other_gradient = abs(target.gradient) + max_gradient
    other_divisor = target.hessian - max_hessian + target.reg_lambda
    # Where the default bin has little of the node, the subtraction is too rough to prove anything.
    is_below = other_gradient * other_gradient < (target.score - score) * other_divisor
    return bool(is_below & (2 * max_hessian < target.hessian))


@internal
def _scan_part(
    rows: Rows,
    slots: SparseSlots,
    task: tuple[int, int, int],
    member: scan.Member,
    siblings: np.void,
    work: np.ndarray,
    scratch: np.ndarray,
    best: np.void,
) -> None:
    """Improve `best` by each live feature of a part.

    A feature meets the cheapest test first: its bounds, then the quick test, and only then a scan.
    `task` is where the member's histogram lies in the pool, where its counts do (or the same
    again), and the part.
    """
    slot, count_home, part = task
    places, testable = rows.places, scan.can_test(member, siblings)
    first_sparse = places.first_place[-1]
    # Sparse features come in the order of their numbers, so a later one loses a tie.
    target = scan.target_for(member, siblings, best, True)
    bounds = slots.bounds[slot]
    same_lambda = slots.lambdas[slot, part] == siblings["reg_lambda"]
    has_bounds = slots.has_bounds[slot, part] and same_lambda
    features = scratch[: list_live(slots, slot, part, scratch)]
    offsets = places.offsets[first_sparse:]
    first_read = member.counts if len(member.counts) else member.histogram
    for index, feature in enumerate(features):
        if not has_bounds:
            prefetch_ahead(first_read, offsets, features, index)
        place = unsigned(first_sparse + feature)
        rule = np.int64(member.rules[place]) if len(member.rules) else FREE
        tested = testable and rule == FREE
        if rule == BARRED or (tested and has_bounds and _cannot_win(bounds, feature, target)):
            continue
        first, stop = places.offsets[place], places.offsets[place + unsigned(1)]
        default = places.defaults[place]
        if len(member.counts):
            n_rows = sum_bins(member.counts, first, stop)[0] - member.counts[first + default, 0]
            if not slots.live[count_home, feature] or n_rows < siblings["min_rows"]:
                continue
        if tested and not scan.may_win(member.histogram, first, stop, default, target):
            continue
        restore_default(member.histogram, first, stop, default, member.total)
        if len(member.counts):
            total = slots.totals[count_home, part, 0], slots.totals[count_home, part, 1]
            restore_default(member.counts, first, stop, default, total)
        candidate = places.features[place], rule, first, stop
        scan.scan_feature(member, member.counts[first:stop], siblings, candidate, work, best)
        target = scan.target_for(member, siblings, best, True)


@jit
def search_parts(
    call: SharedCall,
    rows: Rows,
    plan: Plan,
    search: SearchBatch,
    tallies: np.ndarray,
    works: np.ndarray,
    counter: np.ndarray,
    sparse: SparseFeatures,
    slots: SparseSlots,
    scratches: np.ndarray,
) -> None:
    """As `dense.search_tiles`. A scratch holds a number for each sparse feature, and one more."""
    if dispatch(call, this_call()):
        return
    tally, work, scratch = tallies[call.worker], works[call.worker], scratches[call.worker]
    n_parts, pool, origin = len(slots.first_feature) - 1, search.pool, rows.first_bin[-1]
    while True:
        task = next_task(counter)
        if task >= len(search.sibling_pairs) * n_parts:
            return
        index, part = divmod(task, n_parts)
        siblings = search.sibling_pairs[index]
        small = search.homes[siblings.slot]
        if search.build:
            built, histogram = (np.int64(plan.built[index]), small, part), pool[small, origin:]
            build_part(
                rows, sparse, slots, siblings, built, histogram, scratch, search.keeps_bounds
            )
        if not search.scan:
            continue
        if siblings.sibling != NONE:
            large = search.homes[siblings.sibling_slot]
            child, parent = pool[small, origin:], pool[large, origin:]
            subtract_part(sparse, slots, (small, large, part), child, parent, scratch)
        for side in range(1 + (siblings.sibling != NONE)):
            home = home_of(search, plan, index, side)
            best = search.task_bests[index, side, len(rows.tiles) + part]
            total = slots.totals[home, part, 0], slots.totals[home, part, 1]
            member = start_member(search, index, side, home, total, tally, best)
            count_home = home if siblings.count_slot == NONE else search.homes[siblings.count_slot]
            _scan_part(rows, slots, (home, count_home, part), member, siblings, work, scratch, best)
