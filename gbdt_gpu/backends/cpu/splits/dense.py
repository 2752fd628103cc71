"""A member's best split among the features of one tile."""

import numpy as np

from gbdt_gpu.backends.cpu.histograms import packed
from gbdt_gpu.backends.cpu.histograms.counting import count_feature_rows, proves_enough
from gbdt_gpu.backends.cpu.histograms.pool import Pool, tile_bins_of
from gbdt_gpu.backends.cpu.histograms.rows import Rows, node_rows
from gbdt_gpu.backends.cpu.runtime.compiling import inline, internal
from gbdt_gpu.backends.cpu.splits import bounds, scan, screening
from gbdt_gpu.backends.cpu.splits.state import Scratch, counts_of, histogram_of, rule_of, total_of
from gbdt_gpu.backends.records import BARRED, FREE

# Up to this many bins, a feature is not worth starting a vector loop for.
_FEW_BINS = 12
# Up to this many rows, counting them costs less than a scan that might need no counts.
_FEW_ROWS = 500


@inline
def _may_win(
    member: scan.Member,
    histogram: np.ndarray,
    counts: np.ndarray,
    siblings: np.void,
    work: np.ndarray,
    best: np.void,
) -> bool:
    target = screening.target_for(member, siblings, best, False)
    if len(histogram) <= _FEW_BINS:
        return screening.may_win(histogram, 0, len(histogram), 1, target)  # type: ignore[no-any-return]
    return screening.any_bin_may_win(histogram, counts, siblings["min_rows"], target, work)  # type: ignore[no-any-return]


@inline
def _bound_places(
    rows: Rows, node: bounds.PackedNode, rules: np.ndarray, tile: int, out: np.ndarray
) -> int:
    """Bound the score of each of a tile's places, and return the index of the highest."""
    places, origin, leader = rows.places, rows.first_bin[tile], 0
    low, no_counts = places.first_place[rows.first_column[tile]], rows.spans[0, :0]
    for index in range(len(out)):
        rule, out[index] = rule_of(rules, low + index), np.inf
        first, stop = places.offsets[low + index], places.offsets[low + index + 1]
        if rule == FREE:
            out[index] = bounds.best_score(node, first - origin, stop - origin, no_counts, 0)
            leader = index if out[index] > out[leader] or out[leader] == np.inf else leader
    return leader


@internal
def scan_tile(
    rows: Rows,
    pool: Pool,
    task: tuple[int, int, int],
    siblings: np.void,
    rules: np.ndarray,
    scratch: Scratch,
    bests: np.ndarray,
) -> None:
    """Write the best split to `bests[0]`. `task` is the member's side, its home, and the tile.

    A feature is scanned only if a cheap test says that it may win. In a packed tile that is a bound
    on its score, and the highest goes first, so that it rules out the rest.

    Where `min_rows` holds but no counts are kept, a feature is tried without them first. Its rows
    are counted only if it would win, and its hessians do not prove that it has enough.
    """
    (side, home, tile), places, best, trial = task, rows.places, bests[0], scratch.trial
    member = scan.Member(side, total_of(rows, pool, home, tile))
    scan.no_split(member.total, best)
    node, min_rows = siblings["node"] + side, siblings["min_rows"]
    kept_counts, n_rows = counts_of(pool, siblings), node_rows(rows.spans, node)
    in_doubt = min_rows > 1 and len(kept_counts) == 0
    if in_doubt and n_rows < 2 * min_rows:
        return
    low = places.first_place[rows.first_column[tile]]
    place_bounds = scratch.floats[: places.first_place[rows.first_column[tile + 1]] - low]
    is_packed, origin = pool.is_packed[home, tile], rows.first_bin[tile]
    is_bounded = is_packed and bounds.can_bound(member, siblings)
    is_screened = not is_packed and screening.can_test(member, siblings)
    running = packed.running_sums_in(tile_bins_of(rows, pool, home, tile))
    packed_node = bounds.packed_node(running, member, siblings)
    leader = _bound_places(rows, packed_node, rules, tile, place_bounds) if is_bounded else 0
    for turn in range(len(place_bounds)):
        index = leader if turn == 0 else turn - (turn <= leader)
        place, rule = low + index, rule_of(rules, low + index)
        if rule == BARRED or (is_bounded and place_bounds[index] < best["score"]):
            continue
        first, stop = places.offsets[place], places.offsets[place + 1]
        counts, unsure = kept_counts[first:stop], in_doubt
        while True:  # once; or again, with counts
            if rule == FREE and is_bounded and len(counts):
                span = first - origin, stop - origin
                if bounds.best_score(packed_node, *span, counts, min_rows) < best["score"]:
                    break
            elif rule == FREE and is_screened:
                histogram = pool.bins[home, first:stop]
                if not _may_win(member, histogram, counts, siblings, scratch.work, best):
                    break
            is_tried = not unsure or n_rows > _FEW_ROWS
            if is_tried:
                histogram = histogram_of(rows, pool, home, tile, place, scratch)
                feature = scan.Feature(places.features[place], rule, histogram, counts, counts[:0])
                trial[0] = best
                scan.scan_feature(member, feature, siblings, scratch.work, trial[0])
                wins = trial[0].feature == feature.number
                if not (unsure and wins) or proves_enough(trial[0], siblings):
                    bests[0] = trial[0]
                    break
            counts, unsure, doubted = (
                scratch.counts[: stop - first],
                False,
                trial[: np.int64(is_tried)],
            )
            if count_feature_rows(rows, node, place, counts, scratch.work, doubted, min_rows):
                bests[0] = trial[0]
                break
