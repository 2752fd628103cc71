"""The tasks of a batch: build a tile's histogram, subtract for the sibling, and search both."""

from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cpu.histograms.counting import count_feature_rows, proves_enough
from gbdt_gpu.backends.cpu.histograms.dense import Plan, Rows, build_tile, node_rows, sum_bins
from gbdt_gpu.backends.cpu.runtime.compiling import inline, internal, jit
from gbdt_gpu.backends.cpu.runtime.intrinsics import next_task
from gbdt_gpu.backends.cpu.runtime.parallel import SharedCall, dispatch, this_call
from gbdt_gpu.backends.cpu.splits import scan
from gbdt_gpu.backends.records import BARRED, FREE, NONE, SPLIT

# Up to this many bins, a feature is not worth starting a vector loop for.
_FEW_BINS = 12
# Up to this many rows, counting them costs less than a scan that might need no counts.
_FEW_ROWS = 1000


class Scratch(NamedTuple):
    """Working space: either every worker's, along the first axis, or one worker's."""

    work: np.ndarray
    counts: np.ndarray
    trial: np.ndarray

    @classmethod
    def new(cls, workers: int) -> "Scratch":
        counts = np.zeros((workers, scan.WORK_SHAPE[1], 2), np.int64)
        trials = np.zeros((workers, 3), SPLIT)  # only the first is used, so no cache line is shared
        return cls(np.empty((workers, *scan.WORK_SHAPE), np.int64), counts, trials)


class SearchBatch(NamedTuple):
    """A batch of sibling pairs, what is to be done for it, and where the results go."""

    sibling_pairs: np.ndarray
    rules: np.ndarray  # (sibling pairs, 2, places), with no places if all are FREE
    pool: np.ndarray
    # Where each slot lies in the pool. Siblings change places here, and no bin is copied.
    homes: np.ndarray
    build: bool
    scan: bool
    # Whether large nodes keep bounds on their sparse features' scores, which only a scan reads.
    keeps_bounds: bool
    task_bests: np.ndarray  # (sibling pairs, 2, tiles and then parts of the sparse features)


@inline
def home_of(search: SearchBatch, plan: Plan, index: int, side: int) -> int:
    """Where a member's histogram lies once its pair has subtracted."""
    siblings = search.sibling_pairs[index]
    is_built = (plan.built[index] == siblings.node) == (side == 0)
    return search.homes[siblings.slot if is_built else siblings.sibling_slot]  # type: ignore[no-any-return]


@inline
def start_member(
    search: SearchBatch,
    index: int,
    side: int,
    home: int,
    total: tuple[int, int],
    tally: np.ndarray,
    best: np.void,
) -> scan.Member:
    """One member of pair `index`, ready to be scanned. Its `best` is reset to no split."""
    siblings, pool = search.sibling_pairs[index], search.pool
    counts = pool[search.homes[siblings.count_slot]] if siblings.count_slot != NONE else pool[0, :0]
    best["score"] = best["feature"] = NONE
    best["gradient"], best["hessian"] = total
    channel_tally = tally[min(siblings.channel, len(tally) - 1)]
    return scan.Member(side, total, pool[home], counts, search.rules[index, side], channel_tally)


@inline
def _may_win(
    member: scan.Member,
    counts: np.ndarray,
    siblings: np.void,
    span: tuple[int, int],
    work: np.ndarray,
    best: np.void,
) -> bool:
    target, (first, stop) = scan.target_for(member, siblings, best, False), span
    if stop - first <= _FEW_BINS:
        return scan.may_win(member.histogram, first, stop, 1, target)  # type: ignore[no-any-return]
    histogram = member.histogram[first:stop]
    return scan.any_bin_may_win(histogram, counts, siblings["min_rows"], target, work)  # type: ignore[no-any-return]


@internal
def _scan_tile(
    rows: Rows,
    tile: int,
    member: scan.Member,
    siblings: np.void,
    scratch: Scratch,
    task_bests: np.ndarray,
) -> None:
    """Improve `task_bests[0]` by each feature of a tile.

    Where `min_rows` holds but no counts are kept, a feature is scanned without them first. Its rows
    are counted only if it would win, and its hessians do not prove that it has enough.
    """
    work, counted, trial = scratch
    places, testable = rows.places, scan.can_test(member, siblings)
    node, min_rows, best = siblings["node"] + member.side, siblings["min_rows"], task_bests[0]
    in_doubt, n_rows = min_rows > 1 and len(member.counts) == 0, node_rows(rows.spans, node)
    if in_doubt and n_rows < 2 * min_rows:
        return
    for column in range(rows.first_column[tile], rows.first_column[tile + 1]):
        for place in range(places.first_place[column], places.first_place[column + 1]):
            rule = np.int64(member.rules[place]) if len(member.rules) else FREE
            first, stop = places.offsets[place], places.offsets[place + 1]
            counts, unsure = member.counts[first:stop], in_doubt
            while rule != BARRED:  # once; or again, with counts
                is_tested = testable and rule == FREE
                if is_tested and not _may_win(member, counts, siblings, (first, stop), work, best):
                    break
                if not unsure or n_rows > _FEW_ROWS:
                    trial[0], candidate = best, (places.features[place], rule, first, stop)
                    scan.scan_feature(member, counts, siblings, candidate, work, trial[0])
                    wins = trial[0].feature == candidate[0]
                    if not (unsure and wins) or proves_enough(trial[0], siblings):
                        task_bests[0] = trial[0]
                        break
                origin = count_feature_rows(rows, node, tile, column, place, counted)
                counts, unsure = counted[origin : origin + stop - first], False


@inline
def _subtract(part: np.ndarray, whole: np.ndarray) -> None:
    part, whole = part.reshape(part.size), whole.reshape(whole.size)
    for i in range(len(part)):
        whole[i] -= part[i]


@jit
def search_tiles(
    call: SharedCall,
    rows: Rows,
    plan: Plan,
    search: SearchBatch,
    tallies: np.ndarray,
    scratches: Scratch,
    counter: np.ndarray,
) -> None:
    """Take tasks, each one sibling pair and one tile, until none is left.

    Each worker adds to `tallies[worker]`, which has no bins unless a symmetric tree wants it.
    """
    if dispatch(call, this_call()):
        return
    places, n_tiles, worker = rows.places, len(rows.tiles), call.worker
    tally = tallies[worker]
    scratch = Scratch(scratches.work[worker], scratches.counts[worker], scratches.trial[worker])
    while True:
        task = next_task(counter)
        if task >= len(search.sibling_pairs) * n_tiles:
            return
        index, tile = divmod(task, n_tiles)
        siblings = search.sibling_pairs[index]
        built = search.pool[search.homes[siblings.slot]]
        if search.build:
            build_tile(rows, plan, index, tile, built)
        if not search.scan:
            continue
        first, stop = rows.first_bin[tile], rows.first_bin[tile + 1]
        if siblings.sibling != NONE:
            parent = search.pool[search.homes[siblings.sibling_slot]]
            _subtract(built[first:stop], parent[first:stop])
        first_end = places.offsets[places.first_place[rows.first_column[tile]] + 1]
        for side in range(1 + (siblings.sibling != NONE)):
            home, best = home_of(search, plan, index, side), search.task_bests[index, side, tile]
            total = sum_bins(search.pool[home], first, first_end)
            member = start_member(search, index, side, home, total, tally, best)
            _scan_tile(rows, tile, member, siblings, scratch, search.task_bests[index, side, tile:])


@jit
def finish(
    sibling_pairs: np.ndarray,
    built: np.ndarray,
    homes: np.ndarray,
    task_bests: np.ndarray,
    best: np.ndarray,
) -> None:
    """Pick each member's best split among its tasks', and give siblings the slots they are due."""
    for index, siblings in enumerate(sibling_pairs):
        if built[index] != siblings.node:
            slot, sibling_slot = siblings.slot, siblings.sibling_slot
            homes[slot], homes[sibling_slot] = homes[sibling_slot], homes[slot]
        for side in range(2):
            splits, top = task_bests[index, side], 0
            for tile in range(1, len(splits)):
                split, leader = splits[tile], splits[top]
                if (split.score, leader.feature) > (leader.score, split.feature):
                    top = tile
            best[index, side] = splits[top]
