"""The tasks of a batch among listed features: one sibling_pair and one part of the features each."""

import numpy as np

from gbdt_gpu.backends.cpu.binning import Listed
from gbdt_gpu.backends.cpu.histograms.dense import Plan, Rows, restore_default, sum_cells
from gbdt_gpu.backends.cpu.histograms.sparse import (
    Slots,
    build_part,
    list_live,
    prefetch_ahead,
    subtract_part,
)
from gbdt_gpu.backends.cpu.runtime.compiling import inline, internal, jit, unsigned
from gbdt_gpu.backends.cpu.runtime.intrinsics import claim
from gbdt_gpu.backends.cpu.runtime.parallel import Team, lead, this_call
from gbdt_gpu.backends.cpu.splits import scan
from gbdt_gpu.backends.cpu.splits.dense import Search, home_of, start_member
from gbdt_gpu.backends.records import BARRED, FREE, NONE


@inline
def _out_of_reach(reaches: np.ndarray, feature: int, bar: scan.Bar) -> bool:
    """Whether the best that each side could score, added up, is below the bar."""
    score, size, mass = reaches[feature, 0], reaches[feature, 1], reaches[feature, 2]
    rest, other = abs(bar.gradient) + size, bar.hessian - mass + bar.reg_lambda
    # Where the default bin has little of the node, the subtraction is too rough to prove anything.
    return bool((rest * rest < (bar.score - score) * other) & (2 * mass < bar.hessian))


@internal
def _scan_part(
    rows: Rows,
    slots: Slots,
    task: tuple[int, int, int],
    member: scan.Member,
    sibling_pair: np.void,
    work: np.ndarray,
    scratch: np.ndarray,
    best: np.void,
) -> None:
    """`task` is the member's slot, that of its counts (or its own again), and the part."""
    (slot, counts, part), places, testable = task, rows.places, scan.can_test(member, sibling_pair)
    first_sparse, bar = places.first_place[-1], scan.bar_for(member, sibling_pair, best, True)
    # Listed features come in the order of their numbers, so a later one loses a tie.
    reaches, has_reach = (
        slots.reaches[slot],
        slots.lambdas[slot, part] == sibling_pair["reg_lambda"],
    )
    features = scratch[: list_live(slots, slot, part, scratch)]
    offsets = places.offsets[first_sparse:]
    first_read = member.counts if len(member.counts) else member.cells
    for index, feature in enumerate(features):
        if not has_reach:
            prefetch_ahead(first_read, offsets, features, index)
        place = unsigned(first_sparse + feature)
        rule = np.int64(member.rules[place]) if len(member.rules) else FREE
        tested = testable and rule == FREE
        if rule == BARRED or (tested and has_reach and _out_of_reach(reaches, feature, bar)):
            continue
        first, stop = places.offsets[place], places.offsets[place + unsigned(1)]
        default = places.defaults[place]
        if len(member.counts):
            n_rows = sum_cells(member.counts, first, stop)[0] - member.counts[first + default, 0]
            if not slots.live[counts, feature] or n_rows < sibling_pair["min_rows"]:
                continue
        if tested and not scan.may_win(member.cells, first, stop, default, bar):
            continue
        restore_default(member.cells, first, stop, default, member.total)
        if len(member.counts):
            total = slots.totals[counts, part, 0], slots.totals[counts, part, 1]
            restore_default(member.counts, first, stop, default, total)
        where = places.features[place], rule, first, stop
        scan.scan_feature(member, member.counts[first:stop], sibling_pair, where, work, best)
        bar = scan.bar_for(member, sibling_pair, best, True)


@jit
def search_parts(
    team: Team,
    rows: Rows,
    plan: Plan,
    search: Search,
    tallies: np.ndarray,
    works: np.ndarray,
    counter: np.ndarray,
    listed: Listed,
    slots: Slots,
    scratches: np.ndarray,
) -> None:
    """As `split.search_tiles`. A scratch has room for a number for each listed feature, and one."""
    if lead(team, this_call()):
        return
    tally, work, scratch = tallies[team.worker], works[team.worker], scratches[team.worker]
    n_parts, pool, origin = len(slots.first_feature) - 1, search.pool, rows.first_cell[-1]
    while True:
        task = claim(counter)
        if task >= len(search.sibling_pairs) * n_parts:
            return
        index, part = divmod(task, n_parts)
        sibling_pair = search.sibling_pairs[index]
        small = search.homes[sibling_pair.slot]
        if search.build:
            own = np.int64(plan.built[index]), small, part
            build_part(rows, listed, slots, sibling_pair, own, pool[small, origin:], scratch)
        if not search.scan:
            continue
        if sibling_pair.sibling != NONE:
            large = search.homes[sibling_pair.sibling_slot]
            cells = pool[small, origin:], pool[large, origin:]
            subtract_part(listed, slots, (small, large, part), cells[0], cells[1], scratch)
        for side in range(1 + (sibling_pair.sibling != NONE)):
            home = home_of(search, plan, index, side)
            best = search.found[index, side, len(rows.tiles) + part]
            total = slots.totals[home, part, 0], slots.totals[home, part, 1]
            member = start_member(search, index, side, home, total, tally, best)
            counts = (
                home if sibling_pair.count_slot == NONE else search.homes[sibling_pair.count_slot]
            )
            _scan_part(rows, slots, (home, counts, part), member, sibling_pair, work, scratch, best)
