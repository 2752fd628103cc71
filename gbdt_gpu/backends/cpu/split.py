"""The tasks of a batch: build a tile's histogram, subtract for the sibling, and search both."""

from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cpu import scan
from gbdt_gpu.backends.cpu.compiling import inline, internal, jit
from gbdt_gpu.backends.cpu.histogram import Plan, Rows, build_tile, sum_cells
from gbdt_gpu.backends.cpu.intrinsics import claim
from gbdt_gpu.backends.records import BARRED, FREE, NONE

# Up to this many cells, a feature is not worth starting a vector loop for.
_FEW_CELLS = 12


class Search(NamedTuple):
    families: np.ndarray
    rules: np.ndarray  # (families, 2, places), with no places if all are FREE
    pool: np.ndarray
    # Where each slot lies in the pool. Siblings change places here, and no cell is copied.
    homes: np.ndarray
    build: bool
    scan: bool
    found: np.ndarray  # (families, 2, tiles and then parts of the listed features)


@inline
def home_of(search: Search, plan: Plan, index: int, side: int) -> int:
    """Where a member's histogram lies once its family has subtracted."""
    family = search.families[index]
    is_built = (plan.built[index] == family.node) == (side == 0)
    return search.homes[family.slot if is_built else family.sibling_slot]  # type: ignore[no-any-return]


@inline
def start_member(
    search: Search,
    index: int,
    side: int,
    home: int,
    total: tuple[int, int],
    tally: np.ndarray,
    best: np.void,
) -> scan.Member:
    family, pool = search.families[index], search.pool
    counts = pool[search.homes[family.count_slot]] if family.count_slot != NONE else pool[0, :0]
    best["score"] = best["feature"] = NONE
    best["gradient"], best["hessian"] = total
    return scan.Member(
        side,
        total,
        pool[home],
        counts,
        search.rules[index, side],
        tally[min(family.plane, len(tally) - 1)],
    )


@internal
def _scan_tile(
    rows: Rows, tile: int, member: scan.Member, family: np.void, work: np.ndarray, best: np.void
) -> None:
    places, testable = rows.places, scan.can_test(member, family)
    low, high = rows.first_column[tile], rows.first_column[tile + 1]
    for place in range(places.first_place[low], places.first_place[high]):
        rule = np.int64(member.rules[place]) if len(member.rules) else FREE
        first, stop = places.offsets[place], places.offsets[place + 1]
        if rule == BARRED:
            continue
        if testable and rule == FREE:
            bar = scan.bar_for(member, family, best, False)
            if stop - first <= _FEW_CELLS:
                if not scan.may_win(member.cells, first, stop, 1, bar):
                    continue
            elif not scan.any_bin_may_win(
                member.cells[first:stop], member.counts[first:stop], family["min_rows"], bar, work
            ):
                continue
        scan.scan_feature(member, family, (places.features[place], rule, first, stop), work, best)


@inline
def subtract(part: np.ndarray, whole: np.ndarray) -> None:
    part, whole = part.reshape(part.size), whole.reshape(whole.size)
    for i in range(len(part)):
        whole[i] -= part[i]


@jit
def search_tiles(
    rows: Rows, plan: Plan, search: Search, tally: np.ndarray, work: np.ndarray, counter: np.ndarray
) -> None:
    """Take tasks until none is left. `tally` is this thread's own, and may have no cells."""
    places, n_tiles = rows.places, len(rows.tiles)
    while True:
        task = claim(counter)
        if task >= len(search.families) * n_tiles:
            return
        index, tile = divmod(task, n_tiles)
        family = search.families[index]
        built = search.pool[search.homes[family.slot]]
        if search.build:
            build_tile(rows, plan, index, tile, built)
        if not search.scan:
            continue
        first, stop = rows.first_cell[tile], rows.first_cell[tile + 1]
        if family.sibling != NONE:
            subtract(built[first:stop], search.pool[search.homes[family.sibling_slot], first:stop])
        first_end = places.offsets[places.first_place[rows.first_column[tile]] + 1]
        for side in range(1 + (family.sibling != NONE)):
            home, best = home_of(search, plan, index, side), search.found[index, side, tile]
            total = sum_cells(search.pool[home], first, first_end)
            member = start_member(search, index, side, home, total, tally, best)
            _scan_tile(rows, tile, member, family, work, best)


@jit
def finish(
    families: np.ndarray, built: np.ndarray, homes: np.ndarray, found: np.ndarray, best: np.ndarray
) -> None:
    """Pick each member's best of `found`, and give siblings the slots that their family names."""
    for index, family in enumerate(families):
        if built[index] != family.node:
            slot, other = family.slot, family.sibling_slot
            homes[slot], homes[other] = homes[other], homes[slot]
        for side in range(2):
            own, top = found[index, side], 0
            for tile in range(1, len(own)):
                if (own[tile].score, own[top].feature) > (own[top].score, own[tile].feature):
                    top = tile
            best[index, side] = own[top]
