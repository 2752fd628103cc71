"""The tasks of a batch: build a tile's histogram, subtract for the sibling, and search both."""

from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cpu.histograms.counting import count_place, node_rows, proves_enough
from gbdt_gpu.backends.cpu.histograms.dense import Plan, Rows, build_tile, sum_cells
from gbdt_gpu.backends.cpu.runtime.compiling import inline, internal, jit
from gbdt_gpu.backends.cpu.runtime.intrinsics import claim
from gbdt_gpu.backends.cpu.runtime.parallel import Team, lead, this_call
from gbdt_gpu.backends.cpu.splits import scan
from gbdt_gpu.backends.records import BARRED, FREE, NONE, SPLIT

# Up to this many cells, a feature is not worth starting a vector loop for.
_FEW_CELLS = 12
# Up to this many rows, counting them costs less than a scan that might need no counts.
_FEW_ROWS = 1000


class Room(NamedTuple):
    """Working space: each array has a line for each worker, or is one worker's own."""

    work: np.ndarray
    counts: np.ndarray
    trial: np.ndarray

    @classmethod
    def new(cls, workers: int) -> "Room":
        counts = np.zeros((workers, scan.WORK_SHAPE[1], 2), np.int64)
        trials = np.zeros((workers, 3), SPLIT)  # only the first is used, so no cache line is shared
        return cls(np.empty((workers, *scan.WORK_SHAPE), np.int64), counts, trials)


class Search(NamedTuple):
    sibling_pairs: np.ndarray
    rules: np.ndarray  # (sibling_pairs, 2, places), with no places if all are FREE
    pool: np.ndarray
    # Where each slot lies in the pool. Siblings change places here, and no cell is copied.
    homes: np.ndarray
    build: bool
    scan: bool
    found: np.ndarray  # (sibling_pairs, 2, tiles and then parts of the listed features)


@inline
def home_of(search: Search, plan: Plan, index: int, side: int) -> int:
    """Where a member's histogram lies once its sibling_pair has subtracted."""
    sibling_pair = search.sibling_pairs[index]
    is_built = (plan.built[index] == sibling_pair.node) == (side == 0)
    return search.homes[sibling_pair.slot if is_built else sibling_pair.sibling_slot]  # type: ignore[no-any-return]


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
    sibling_pair, pool = search.sibling_pairs[index], search.pool
    counts = (
        pool[search.homes[sibling_pair.count_slot]]
        if sibling_pair.count_slot != NONE
        else pool[0, :0]
    )
    best["score"] = best["feature"] = NONE
    best["gradient"], best["hessian"] = total
    return scan.Member(
        side,
        total,
        pool[home],
        counts,
        search.rules[index, side],
        tally[min(sibling_pair.channel, len(tally) - 1)],
    )


@inline
def _may_win(
    member: scan.Member,
    counts: np.ndarray,
    sibling_pair: np.void,
    span: tuple[int, int],
    work: np.ndarray,
    best: np.void,
) -> bool:
    bar, (first, stop) = scan.bar_for(member, sibling_pair, best, False), span
    if stop - first <= _FEW_CELLS:
        return scan.may_win(member.cells, first, stop, 1, bar)  # type: ignore[no-any-return]
    return scan.any_bin_may_win(
        member.cells[first:stop], counts, sibling_pair["min_rows"], bar, work
    )  # type: ignore[no-any-return]


@internal
def _scan_tile(
    rows: Rows, tile: int, member: scan.Member, sibling_pair: np.void, room: Room, found: np.ndarray
) -> None:
    """Improve `found[0]`. Where rows are limited but not counted, this counts what it must."""
    places, testable, (work, counted, trial) = (
        rows.places,
        scan.can_test(member, sibling_pair),
        room,
    )
    node, least, best = sibling_pair["node"] + member.side, sibling_pair["min_rows"], found[0]
    in_doubt, n_rows = least > 1 and len(member.counts) == 0, node_rows(rows, node)
    if in_doubt and n_rows < 2 * least:
        return
    for column in range(rows.first_column[tile], rows.first_column[tile + 1]):
        for place in range(places.first_place[column], places.first_place[column + 1]):
            rule = np.int64(member.rules[place]) if len(member.rules) else FREE
            first, stop = places.offsets[place], places.offsets[place + 1]
            counts, unsure = member.counts[first:stop], in_doubt
            while rule != BARRED:  # once; or again, with counts
                if (
                    testable
                    and rule == FREE
                    and not _may_win(member, counts, sibling_pair, (first, stop), work, best)
                ):
                    break
                if not unsure or n_rows > _FEW_ROWS:
                    trial[0], where = best, (places.features[place], rule, first, stop)
                    scan.scan_feature(member, counts, sibling_pair, where, work, trial[0])
                    if not unsure or trial[0].feature != where[0] or proves_enough(trial[0], least):
                        found[0] = trial[0]
                        break
                at = count_place(rows, node, tile, column, place, counted)
                counts, unsure = counted[at : at + stop - first], False


@inline
def subtract(part: np.ndarray, whole: np.ndarray) -> None:
    part, whole = part.reshape(part.size), whole.reshape(whole.size)
    for i in range(len(part)):
        whole[i] -= part[i]


@jit
def search_tiles(
    team: Team,
    rows: Rows,
    plan: Plan,
    search: Search,
    tallies: np.ndarray,
    rooms: Room,
    counter: np.ndarray,
) -> None:
    """Take tasks until none is left. Each worker has a tally, which may have no cells."""
    if lead(team, this_call()):
        return
    places, n_tiles, own = rows.places, len(rows.tiles), team.worker
    tally, room = tallies[own], Room(rooms.work[own], rooms.counts[own], rooms.trial[own])
    while True:
        task = claim(counter)
        if task >= len(search.sibling_pairs) * n_tiles:
            return
        index, tile = divmod(task, n_tiles)
        sibling_pair = search.sibling_pairs[index]
        built = search.pool[search.homes[sibling_pair.slot]]
        if search.build:
            build_tile(rows, plan, index, tile, built)
        if not search.scan:
            continue
        first, stop = rows.first_cell[tile], rows.first_cell[tile + 1]
        if sibling_pair.sibling != NONE:
            subtract(
                built[first:stop], search.pool[search.homes[sibling_pair.sibling_slot], first:stop]
            )
        first_end = places.offsets[places.first_place[rows.first_column[tile]] + 1]
        for side in range(1 + (sibling_pair.sibling != NONE)):
            home, best = home_of(search, plan, index, side), search.found[index, side, tile]
            total = sum_cells(search.pool[home], first, first_end)
            member = start_member(search, index, side, home, total, tally, best)
            _scan_tile(rows, tile, member, sibling_pair, room, search.found[index, side, tile:])


@jit
def finish(
    sibling_pairs: np.ndarray,
    built: np.ndarray,
    homes: np.ndarray,
    found: np.ndarray,
    best: np.ndarray,
) -> None:
    """Pick each member's best of `found`, and give siblings the slots that their sibling_pair names."""
    for index, sibling_pair in enumerate(sibling_pairs):
        if built[index] != sibling_pair.node:
            slot, other = sibling_pair.slot, sibling_pair.sibling_slot
            homes[slot], homes[other] = homes[other], homes[slot]
        for side in range(2):
            own, top = found[index, side], 0
            for tile in range(1, len(own)):
                if (own[tile].score, own[top].feature) > (own[top].score, own[tile].feature):
                    top = tile
            best[index, side] = own[top]
