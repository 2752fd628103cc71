"""Sibling subtraction and the search for the best split. The rules are in reference/split.py."""

import numpy as np

from gbdt_gpu.backends.cpu.compiling import jit, unsigned
from gbdt_gpu.backends.cpu.histogram import Plan, Rows, build_tile
from gbdt_gpu.backends.cpu.intrinsics import claim
from gbdt_gpu.backends.records import BIN_COUNT, MISSING_BIN, NONE
from gbdt_gpu.formulas.gain import split_score


@jit
def _subtract(built: np.ndarray, parent: np.ndarray, swap: bool) -> None:
    for i in range(len(built)):
        small, large = built[i], parent[i] - built[i]
        built[i], parent[i] = (large, small) if swap else (small, large)


@jit
def _rule_out_by_rows(
    counts: np.ndarray, missing_left: int, least: int, scores: np.ndarray
) -> None:
    total = 0
    for bin_ in range(len(counts)):
        total += counts[bin_, 0]
    left = missing_left * counts[MISSING_BIN, 0]
    for bin_ in range(1, len(counts)):
        left += counts[bin_, 0]
        if min(left, total - left) < least:
            scores[bin_] = NONE


@jit
def _scan_tile(
    cells: np.ndarray, counts: np.ndarray, offsets: np.ndarray, family: np.void, best: np.void
) -> None:
    """Write to `best` the best split of a tile, numbering features from the tile's first."""
    present_gradient, present_hessian = np.empty(BIN_COUNT, np.int64), np.empty(BIN_COUNT, np.int64)
    scores = np.empty(BIN_COUNT)
    # As integers, scores keep their order, and the search for the largest vectorises.
    ranks = scores.view(np.int64)
    reg_lambda, reg_alpha, least = family["reg_lambda"], family["reg_alpha"], family["min_hessian"]
    best["score"] = best["feature"] = NONE
    for feature in range(len(offsets) - 1):
        own = cells[offsets[feature] : offsets[feature + 1]]
        n_bins = len(own)
        present_gradient[0] = present_hessian[0] = gradient = hessian = 0
        for bin_ in range(1, n_bins):
            gradient += own[unsigned(bin_), 0]
            hessian += own[unsigned(bin_), 1]
            present_gradient[unsigned(bin_)], present_hessian[unsigned(bin_)] = gradient, hessian
        all_present = hessian
        best["gradient"] = gradient = gradient + own[MISSING_BIN, 0]
        best["hessian"] = hessian = hessian + own[MISSING_BIN, 1]

        for missing_left in range(2 if hessian > all_present else 1):
            extra_g, extra_h = (
                missing_left * own[MISSING_BIN, 0],
                missing_left * own[MISSING_BIN, 1],
            )
            for bin_ in range(n_bins):
                present = present_hessian[bin_]
                left_g, left_h = present_gradient[bin_] + extra_g, present + extra_h
                right_g, right_h = gradient - left_g, hessian - left_h
                score = split_score(
                    float(left_g),
                    float(left_h),
                    float(right_g),
                    float(right_h),
                    reg_lambda,
                    reg_alpha,
                )
                allowed = (present > 0) & ((present < all_present) | (bin_ == n_bins - 1))
                allowed &= (left_h >= least) & (right_h >= least) & (score < np.inf)
                scores[bin_] = score if allowed else NONE
            if len(counts):
                own_counts = counts[offsets[feature] : offsets[feature + 1]]
                _rule_out_by_rows(own_counts, missing_left, family["min_rows"], scores)
            top = ranks[0]
            for bin_ in range(n_bins):
                top = max(top, ranks[bin_])
            score = np.int64(top).view(np.float64)
            if score < best["score"] or score == NONE:
                continue
            bin_ = 0
            while ranks[bin_] != top:
                bin_ += 1
            if score > best["score"] or (feature == best["feature"] and bin_ < best["bin"]):
                best["score"], best["feature"], best["bin"] = score, feature, bin_
                best["missing_left"] = missing_left
                best["left_gradient"] = present_gradient[bin_] + extra_g
                best["left_hessian"] = present_hessian[bin_] + extra_h


@jit
def search_tiles(
    rows: Rows,
    plan: Plan,
    families: np.ndarray,
    pool: np.ndarray,
    steps: tuple[bool, bool],
    found: np.ndarray,
    counter: np.ndarray,
) -> None:
    """Build and scan, as `steps` says, into `found`, which is shaped (families, 2, tiles)."""
    build, scan = steps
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
        offsets = rows.offsets[tile, : rows.first_feature[tile + 1] - rows.first_feature[tile] + 1]
        cells, counts = pool[family.slot, first:stop], pool[family.slot, :0]
        if family.sibling != NONE:
            others = pool[family.sibling_slot, first:stop]
            _subtract(cells.ravel(), others.ravel(), plan.built[index] != family.node)
            _scan_tile(others, counts, offsets, family, found[index, 1, tile])
        if family.count_slot != NONE:
            counts = pool[family.count_slot, first:stop]
        _scan_tile(cells, counts, offsets, family, found[index, 0, tile])


def best_of_tiles(found: np.ndarray, first_feature: np.ndarray) -> np.ndarray:
    if found.shape[2] == 1:
        return found[..., 0]
    tile = found["score"].argmax(axis=2)
    best = np.take_along_axis(found, tile[..., None], axis=2)[..., 0]
    best["feature"] += first_feature[tile]
    return best
