"""Histograms and splits of listed features, at a cost that follows a node's entries.

A task is one family and one part of the features. A small node has entries in few of them, so a
slot marks the *live* ones, and the cells of the others are never cleared, subtracted or read. The
default cells are filled in only when a feature is about to be scored.
"""

from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cpu import scan
from gbdt_gpu.backends.cpu.binning import Listed
from gbdt_gpu.backends.cpu.compiling import inline, jit, unsigned
from gbdt_gpu.backends.cpu.histogram import Plan, Rows, restore_default
from gbdt_gpu.backends.cpu.intrinsics import claim, prefetch
from gbdt_gpu.backends.cpu.split import Search, home_of, start_member, subtract
from gbdt_gpu.backends.records import BARRED, FREE, NONE

_LOOKAHEAD = 8


class Slots(NamedTuple):
    """What the pool keeps beside the cells of listed features."""

    # Part p has the listed features `first_feature[p]` to `first_feature[p + 1]`.
    first_feature: np.ndarray
    live: np.ndarray  # (slots, listed features)
    totals: np.ndarray  # (slots, parts, 2)


def new_slots(listed: Listed, n_slots: int, n_threads: int) -> Slots:
    """One part for each thread, with about equal entries and cells."""
    cost = listed.column_starts + listed.offsets
    first_feature = np.unique(
        np.searchsorted(cost, cost[-1] * np.arange(n_threads + 1) // n_threads)
    )
    live = np.empty((n_slots, len(cost) - 1), bool)
    return Slots(first_feature, live, np.empty((n_slots, len(first_feature) - 1, 2), np.int64))


@inline
def _first_from(cells: np.ndarray, begin: int, end: int, cell: int) -> int:
    """The first of a row's entries that is not below `cell`."""
    count = end - begin
    while count > 0:
        half = count >> 1
        below = cells[unsigned(begin + half)] < cell
        begin, count = (begin + half + 1, count - half - 1) if below else (begin, half)
    return begin


@jit
def _build(
    rows: Rows,
    listed: Listed,
    plane: int,
    node: int,
    span: tuple[int, int],
    cells: np.ndarray,
    live: np.ndarray,
) -> tuple[int, int]:
    """Sum a node's rows into the features of `span`, and return the node's total."""
    starts, entries, offsets, pairs = (
        listed.starts,
        listed.cells,
        listed.offsets,
        rows.gradients[plane],
    )
    low, high, n_rows = offsets[span[0]], offsets[span[1]], 0
    for shard in range(len(rows.spans)):
        n_rows += rows.spans[shard, node, 1] - rows.spans[shard, node, 0]
    # A large node clears every cell. This depends on its rows alone, so a child that does it has a
    # parent that did, and no feature is live in a child but not in its parent.
    marking = float(n_rows) * len(entries) < float(len(starts)) * len(live)
    for feature in range(span[0], span[1]):
        live[feature] = not marking
    for cell in range(low, low if marking else high):
        cells[unsigned(cell), 0] = cells[unsigned(cell), 1] = 0
    all_gradient = all_hessian = 0
    for shard in range(len(rows.spans)):
        own = rows.order[rows.spans[shard, node, 0] : rows.spans[shard, node, 1]]
        for i in range(len(own)):
            prefetch(starts, np.int64(own[min(i + 2 * _LOOKAHEAD, len(own) - 1)]))
            ahead = np.int64(own[min(i + _LOOKAHEAD, len(own) - 1)])
            for entry in range(starts[ahead], min(starts[ahead + 1], starts[ahead] + 128), 16):
                prefetch(entries, entry)
            row = np.int64(own[i])
            gradient, hessian, begin, end = (
                pairs[row, 0],
                pairs[row, 1],
                starts[row],
                starts[row + 1],
            )
            all_gradient += gradient
            all_hessian += hessian
            if low > 0:
                begin = _first_from(entries, begin, end, low)
            for entry in range(begin, end):
                cell = entries[unsigned(entry)]
                if cell >= high:
                    break
                if marking and not live[listed.feature_of[cell]]:
                    feature = int(listed.feature_of[cell])
                    live[feature] = True
                    for other in range(offsets[feature], offsets[feature + 1]):
                        cells[unsigned(other), 0] = cells[unsigned(other), 1] = 0
                cells[cell, 0] += gradient
                cells[cell, 1] += hessian
    return all_gradient, all_hessian


@jit
def _scan_part(
    rows: Rows,
    span: tuple[int, int],
    live: np.ndarray,
    member: scan.Member,
    counted: tuple[np.ndarray, tuple[int, int]],
    family: np.void,
    work: np.ndarray,
    best: np.void,
) -> None:
    """`counted` is the live features and the total of the member's `counts`, if it has any."""
    places, testable = rows.places, scan.can_test(member, family)
    first_listed, bar = places.first_place[-1], scan.bar_for(member, family, best)
    for feature in range(span[0], span[1]):
        if not (live[feature] & counted[0][feature]):
            continue
        place = unsigned(first_listed + feature)
        rule = np.int64(member.rules[place]) if len(member.rules) else FREE
        first, stop = places.offsets[place], places.offsets[place + unsigned(1)]
        default = places.defaults[place]
        if rule == BARRED:
            continue
        if testable and rule == FREE and not scan.may_win(member.cells, first, stop, default, bar):
            continue
        restore_default(member.cells, first, stop, default, member.total)
        if len(member.counts):
            restore_default(member.counts, first, stop, default, counted[1])
        scan.scan_feature(member, family, (places.features[place], rule, first, stop), work, best)
        bar = scan.bar_for(member, family, best)


@jit
def search_parts(
    rows: Rows,
    listed: Listed,
    slots: Slots,
    plan: Plan,
    search: Search,
    tally: np.ndarray,
    work: np.ndarray,
    counter: np.ndarray,
) -> None:
    """As `split.search_tiles`."""
    n_parts, pool, totals = len(slots.first_feature) - 1, search.pool, slots.totals
    origin, offsets = rows.first_cell[-1], listed.offsets
    while True:
        task = claim(counter)
        if task >= len(search.families) * n_parts:
            return
        index, part = divmod(task, n_parts)
        family, span = (
            search.families[index],
            (slots.first_feature[part], slots.first_feature[part + 1]),
        )
        small = search.homes[family.slot]
        built, live = pool[small, origin:], slots.live[small]
        if search.build:
            sums = _build(rows, listed, family.plane, plan.built[index], span, built, live)
            totals[small, part, 0], totals[small, part, 1] = sums
        if not search.scan:
            continue
        if family.sibling != NONE:
            large = search.homes[family.sibling_slot]
            subtract(totals[small, part], totals[large, part])
            parent = pool[large, origin:]
            for feature in range(span[0], span[1]):
                for cell in range(offsets[feature], offsets[feature + 1] * live[feature]):
                    parent[unsigned(cell), 0] -= built[unsigned(cell), 0]
                    parent[unsigned(cell), 1] -= built[unsigned(cell), 1]
        for side in range(1 + (family.sibling != NONE)):
            home = home_of(search, plan, index, side)
            best = search.found[index, side, len(rows.tiles) + part]
            total = totals[home, part, 0], totals[home, part, 1]
            member = start_member(search, index, side, home, total, tally, best)
            counts = home if family.count_slot == NONE else search.homes[family.count_slot]
            counted = slots.live[counts], (totals[counts, part, 0], totals[counts, part, 1])
            _scan_part(rows, span, slots.live[home], member, counted, family, work, best)
