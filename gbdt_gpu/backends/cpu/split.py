"""Sibling subtraction and the search for the best split. The rules are in reference/split.py."""

from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cpu.compiling import jit, unsigned
from gbdt_gpu.backends.cpu.histogram import Plan, Rows, build_tile
from gbdt_gpu.backends.cpu.intrinsics import claim
from gbdt_gpu.backends.cpu.levels import order_levels, record_levels, sum_levels
from gbdt_gpu.backends.records import BARRED, BIN_COUNT, FREE, LEVEL_SETS, MISSING_BIN, NONE
from gbdt_gpu.formulas.gain import bounded_split_score, split_score

_MOST_BINS = max(BIN_COUNT.values())


class Search(NamedTuple):
    families: np.ndarray
    rules: np.ndarray  # (families, 2, features), with no features if all are FREE
    pool: np.ndarray
    build: bool
    scan: bool
    found: np.ndarray  # (families, 2, tiles)


class _Member(NamedTuple):
    """One tile of one member of a family. `counts`, `rules` and `tally` may be empty."""

    side: int
    cells: np.ndarray
    counts: np.ndarray
    offsets: np.ndarray
    rules: np.ndarray
    tally: np.ndarray


@jit
def _subtract(built: np.ndarray, parent: np.ndarray, swap: bool) -> None:
    for i in range(len(built)):
        small, large = built[i], parent[i] - built[i]
        built[i], parent[i] = (large, small) if swap else (small, large)


@jit
def _present_sums(
    cells: np.ndarray, rule: int, order: np.ndarray, gradients: np.ndarray, hessians: np.ndarray
) -> tuple[int, int]:
    """Fill in what each bin's candidate sends left of the present values. Returns the totals."""
    gradients[0] = hessians[0] = gradient = hessian = 0
    for bin_ in range(1, len(cells)):
        gradient += cells[unsigned(bin_), 0]
        hessian += cells[unsigned(bin_), 1]
        gradients[unsigned(bin_)], hessians[unsigned(bin_)] = gradient, hessian
    if rule > BARRED:
        sum_levels(cells, rule, order, gradients, hessians)
    return gradient + cells[MISSING_BIN, 0], hessian + cells[MISSING_BIN, 1]


@jit
def _score_bins(
    present: tuple[np.ndarray, np.ndarray],
    extra: tuple[int, int],
    total: tuple[int, int],
    family: np.void,
    bounds: tuple[float, float, float],
    shared: bool,
    levels: bool,
    scores: np.ndarray,
) -> None:
    """Score each bin, with `extra` on the left beside the running sums of `present` values."""
    (gradients, hessians), last = present, len(scores) - 1
    l2, l1, least, all_present = (
        family["reg_lambda"],
        family["reg_alpha"],
        family["min_hessian"],
        hessians[last],
    )
    lower, upper, direction = bounds
    # Two loops, since each vectorises only without the choice between the formulas inside it.
    if direction != FREE or lower > -np.inf or upper < np.inf:
        for bin_ in range(len(scores)):
            g, h = gradients[bin_] + extra[0], hessians[bin_] + extra[1]
            sums = float(g), float(h), float(total[0] - g), float(total[1] - h)
            scores[bin_] = bounded_split_score(*sums, l2, l1, lower, upper, direction)
    else:
        for bin_ in range(len(scores)):
            g, h = gradients[bin_] + extra[0], hessians[bin_] + extra[1]
            sums = float(g), float(h), float(total[0] - g), float(total[1] - h)
            scores[bin_] = split_score(*sums, l2, l1)
    for bin_ in range(len(scores)):
        own, score = hessians[bin_], scores[bin_]
        allowed = shared | ((own > 0) & ((own < all_present) | (bin_ == last) | levels))
        allowed &= (min(own + extra[1], total[1] - own - extra[1]) >= least) & (score < np.inf)
        scores[bin_] = score if allowed else NONE
    scores[MISSING_BIN] = NONE


@jit
def _first_best(scores: np.ndarray, at_least: float) -> int:
    """The lowest bin of the highest score; NONE if that is below `at_least`."""
    # As integers, scores keep their order, and the search for the largest vectorises.
    ranks = scores.view(np.int64)
    top = ranks[0]
    for bin_ in range(len(ranks)):
        top = max(top, ranks[bin_])
    if np.int64(top).view(np.float64) < max(at_least, 0.0):
        return NONE
    bin_ = 0
    while ranks[bin_] != top:
        bin_ += 1
    return bin_


@jit
def _scan_tile(member: _Member, family: np.void, work: np.ndarray, best: np.void) -> None:
    """Write to `best` the best split of a tile, numbering features from the tile's first."""
    side, cells, counts, offsets, rules, tally = member
    gradients, hessians, left_rows, all_scores = work[0], work[1], work[4], work[2].view(np.float64)
    pinned = family["pinned"]
    shared = pinned != NONE or len(tally) > 0
    best["score"] = best["feature"] = NONE
    for feature in range(len(offsets) - 1):
        rule = rules[feature] if len(rules) else FREE
        if rule == BARRED and feature > 0:
            continue
        first, stop = offsets[feature], offsets[feature + 1]
        own, scores, order = cells[first:stop], all_scores[: stop - first], work[3, :0]
        if rule == LEVEL_SETS:
            order = order_levels(own, family["smoothing"], scores, work[3])
        missing = own[MISSING_BIN, 0], own[MISSING_BIN, 1]
        total = _present_sums(own, rule, order, gradients, hessians)
        n_rows = (
            _present_sums(counts[first:stop], rule, order, left_rows, work[5])[0]
            if len(counts)
            else 0
        )
        best["gradient"], best["hessian"] = total
        bounds = (
            family["lower"][side],
            family["upper"][side],
            float(rule if rule < BARRED else FREE),
        )
        for missing_left in range(0 if rule == BARRED else 2 if shared or missing[1] else 1):
            extra = missing_left * missing[0], missing_left * missing[1]
            _score_bins(
                (gradients, hessians), extra, total, family, bounds, shared, rule > BARRED, scores
            )
            for bin_ in range(len(scores) if len(counts) else 0):
                left = left_rows[bin_] + missing_left * counts[first, 0]
                if min(left, n_rows - left) < family["min_rows"]:
                    scores[bin_] = NONE
            for bin_ in range(len(scores) if shared else 0):
                if len(tally) and scores[bin_] > family["floor"]:
                    gain = (scores[bin_] - family["floor"]) * family["tally_scale"]
                    tally[first + bin_, missing_left] += np.int64(gain)
                if 2 * bin_ + missing_left != pinned:
                    scores[bin_] = NONE
            bin_ = _first_best(scores, best["score"])
            if bin_ == NONE:
                continue
            if scores[bin_] > best["score"] or (feature == best["feature"] and bin_ < best["bin"]):
                best["score"], best["feature"], best["bin"] = scores[bin_], feature, bin_
                best["missing_left"] = missing_left
                best["left_gradient"] = gradients[bin_] + extra[0]
                best["left_hessian"] = hessians[bin_] + extra[1]
        if best["feature"] == feature:
            record_levels(own, rule, order, best)


@jit
def search_tiles(
    rows: Rows, plan: Plan, search: Search, tally: np.ndarray, counter: np.ndarray
) -> None:
    """Take tasks until none is left. `tally` is this thread's own, and may have no cells."""
    families, rules, pool, build, scan, found = search
    work = np.empty((6, _MOST_BINS), np.int64)
    while True:
        task = claim(counter)
        if task >= len(families) * len(rows.tiles):
            return
        index, tile = divmod(task, len(rows.tiles))
        family = families[index]
        if build:
            build_tile(rows, plan, index, tile, pool[family.slot])
        if not scan:
            continue
        first, stop = rows.first_cell[tile], rows.first_cell[tile + 1]
        low, high = rows.first_feature[tile], rows.first_feature[tile + 1]
        cells = pool[family.slot, first:stop], pool[max(family.sibling_slot, 0), first:stop]
        counts = pool[family.count_slot, first:stop] if family.count_slot != NONE else cells[0][:0]
        if family.sibling != NONE:
            _subtract(cells[0].ravel(), cells[1].ravel(), plan.built[index] != family.node)
        for side in range(1 + (family.sibling != NONE)):
            offsets, own_tally = (
                rows.offsets[tile, : high - low + 1],
                tally[family.plane, first:stop],
            )
            member = _Member(
                side, cells[side], counts, offsets, rules[index, side, low:high], own_tally
            )
            _scan_tile(member, family, work, found[index, side, tile])


def best_of_tiles(found: np.ndarray, first_feature: np.ndarray) -> np.ndarray:
    if found.shape[2] == 1:
        return found[..., 0]
    tile = found["score"].argmax(axis=2)
    best = np.take_along_axis(found, tile[..., None], axis=2)[..., 0]
    best["feature"] += first_feature[tile]
    return best
