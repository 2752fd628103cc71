"""C4.5's splits: a branch for each category, or each side of a threshold; and one for the rest.

The grower divides a node in two, so further branches come of *joined* nodes, which get their splits
from their parents and not from a search. Categories are halved, so no row is divided often:

    x <= 3 ? a : (x <= inf ? b : missing)            in {p, q, r} ? (in {p} ? a : ...) : the rest
"""

from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.layout import borders, runs
from gbdt_gpu.backends.records import CUT, MISSING_BIN, SET_WORDS
from gbdt_gpu.classic.features import Features
from gbdt_gpu.classic.nodes import Batch, SummedNodes
from gbdt_gpu.classic.params import Settings
from gbdt_gpu.formulas.elementary import log
from gbdt_gpu.formulas.impurity import ENTROPY, entropy_term
from gbdt_gpu.growth.compiling import Step

# Gains that differ by less than this, in nats a row, are equal.
_NOISE = 1e-12


@Step
def _score_columns(
    batch: Batch,
    feature_bins: np.ndarray,
    first_bin: np.ndarray,
    totals: np.ndarray,
    out: np.ndarray,
) -> None:
    """For each node and categorical column: its score, and the entropy of its branches' sizes.

    `totals[0]` has each request's pair of sums; `totals[1]` is scratch, for what is left to the
    last branch. A score stays as it is unless two branches have the least weight.
    """
    histograms = batch.histograms
    for node in range(out.shape[1]):
        first, stop = batch.borders[node], batch.borders[node + 1]
        whole = 0.0
        for request in range(first, stop):
            whole += totals[0, request, 0] + totals[0, request, 1]
        for column in range(out.shape[2]):
            score, spread, n_large = 0.0, 0.0, 0
            for request in range(first, stop):
                totals[1, request, 0] = totals[0, request, 0]
                totals[1, request, 1] = totals[0, request, 1]
            for bin_ in range(first_bin[column], first_bin[column + 1] + 1):
                is_rest = bin_ == first_bin[column + 1]
                if not is_rest and feature_bins[bin_] == MISSING_BIN:
                    continue
                pairs = totals[1, first:stop] if is_rest else histograms[first:stop, bin_]
                weight = 0
                for channel in range(len(pairs)):
                    weight += pairs[channel, 0] + pairs[channel, 1]
                for channel in range(2 * len(pairs) * (weight > 0)):
                    part = pairs[channel >> 1, channel & 1]
                    score += entropy_term(np.float64(part), np.float64(weight))
                    totals[1, first + (channel >> 1), channel & 1] -= part
                spread += entropy_term(np.float64(weight), whole) if weight else 0.0
                n_large += weight >= batch.requests[first]["min_hessian"]
            if n_large > 1:
                out[0, node, column], out[1, node, column] = score, spread


class _Branches(NamedTuple):
    """What a node still has to tell apart: some categories' bins, and maybe the rest."""

    bins: list[int]
    with_rest: bool


class MultiwaySplitter:
    missing_apart = True

    def __init__(
        self, settings: Settings, features: Features, nodes: SummedNodes, case_weight: float
    ) -> None:
        """`case_weight` is the weight that counts as one row."""
        self._settings, self._features, self._nodes = settings, features, nodes
        self._case_weight = case_weight
        sizes = np.diff(features.first_bin)
        # For each of the categorical features' bins: its number within its feature, and its place.
        self._feature_bins = runs(np.zeros_like(sizes), sizes)
        self._places = features.categorical.repeat(sizes).tolist()
        columns, counts = np.unique(features.columns[features.categorical], return_counts=True)
        self._first_bin = features.first_bin[borders(counts)]
        self._order = np.argsort(np.append(features.columns[features.ordered], columns))
        self._waiting: dict[int, tuple[_Branches, _Branches]] = {}

    def _candidates(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """Each column's gain and split information, in nats a row."""
        nodes, cuts, members = self._nodes, batch.cuts, batch.members
        whole = nodes.split["hessian"][members, None]
        sides = cuts["left"], whole - cuts["left"] - cuts["missing"], cuts["missing"]
        spread = sum(entropy_term(side * 1.0, whole * 1.0) for side in sides)
        categorical = np.zeros((2, len(members), len(self._first_bin) - 1))
        categorical[0] = -np.inf
        if categorical.size:
            totals = nodes.sums[batch.requests["node"], batch.requests["channel"]]
            totals = np.stack([totals, totals])
            _score_columns(batch, self._feature_bins, self._first_bin, totals, categorical)
        gains = np.hstack([cuts["score"], categorical[0]]) - nodes.scores(ENTROPY, members)[:, None]
        return gains / whole, -np.hstack([spread, categorical[1]]) / whole

    def _charge(self, batch: Batch, gains: np.ndarray) -> None:
        """A threshold is the best of many, and must pay for that choice (Quinlan, 1996)."""
        nodes, members = self._nodes, batch.members
        cases = nodes.split["hessian"][members] / nodes.in_integer_units(self._case_weight, members)
        threshold_gains = gains[:, : batch.cuts.shape[1]]
        charges = log(np.maximum(batch.cuts["n_candidates"], 1.0))
        threshold_gains -= charges / np.maximum(cases, _NOISE)[:, None]
        threshold_gains[threshold_gains < -_NOISE] = -np.inf

    def _best(self, gains: np.ndarray, information: np.ndarray) -> np.ndarray:
        """Each node's best column. A tie goes to the first."""
        merit = gains
        if self._settings.criterion == "gain_ratio":
            # A lopsided split can have a high ratio and gain next to nothing.
            allowed = np.isfinite(gains)
            total = np.cumsum(np.where(allowed, gains, 0), axis=1)[:, -1:]
            allowed &= gains >= total / np.maximum(allowed.sum(axis=1, keepdims=True), 1) - _NOISE
            merit = np.where(allowed, gains / np.maximum(information, _NOISE), -np.inf)
        tied = merit >= merit.max(axis=1, keepdims=True) - _NOISE
        return self._order[tied[:, self._order].argmax(axis=1)]  # type: ignore[no-any-return]

    def choose(self, batch: Batch) -> np.ndarray:
        features, members = self._features, batch.members
        gains, information = self._candidates(batch)
        if self._settings.charge_thresholds:
            self._charge(batch, gains)
        best = self._best(gains, information)
        gains = gains[np.arange(len(best)), best] * self._nodes.split["hessian"][members]
        is_cut = best < len(features.ordered)
        cuts = batch.cuts[is_cut, best[is_cut]]
        features.split_at_cuts(self._nodes, members[is_cut], features.ordered[best[is_cut]], cuts)
        branches = {}
        for index in np.flatnonzero(~is_cut & np.isfinite(gains)).tolist():
            first, stop = self._first_bin[best[index] - len(features.ordered) :][:2]
            requests = slice(batch.borders[index], batch.borders[index + 1])
            has_rows = batch.histograms[requests, first:stop].any(axis=(0, 2))
            is_present = self._feature_bins[first:stop] != MISSING_BIN
            bins = first + np.flatnonzero(has_rows & is_present)
            branches[members[index]] = _Branches(bins.tolist(), True)
        self._halve(branches)
        return gains  # type: ignore[no-any-return]

    def _halve(self, branches: dict[int, _Branches]) -> None:
        """Give each node a split that sends some of its categories, all of one feature, left."""
        left, places = np.zeros((len(branches), 32 * SET_WORDS), bool), []
        for goes_left, (node, (bins, with_rest)) in zip(left, branches.items(), strict=True):
            places.append(self._places[bins[0]])
            count = sum(self._places[bin_] == places[-1] for bin_ in bins)
            count = count if with_rest or count < len(bins) else count // 2
            goes_left[self._feature_bins[bins[:count]]] = True
            self._waiting[node] = _Branches(bins[:count], False), _Branches(bins[count:], with_rest)
        words = np.packbits(left, axis=1, bitorder="little").view("<u4")
        members = np.array(list(branches), np.int64)
        self._features.split_by_sets(self._nodes, members, np.array(places, np.int64), words)

    def continue_splits(self, parents: np.ndarray) -> None:
        nodes, layout = self._nodes, self._features.layout
        by_categories = nodes.split["categories"][parents].any(axis=1)
        branches = {
            nodes.left[parent] + side: remaining
            for parent in parents[by_categories].tolist()
            for side, remaining in enumerate(self._waiting.pop(parent))
            if len(remaining.bins) + remaining.with_rest > 1
        }
        self._halve(branches)
        places = layout.place_of[nodes.split["feature"][parents]]
        has_upper_branch = ~by_categories & (nodes.split["bin"][parents] < layout.sizes[places] - 1)
        above = nodes.left[parents[has_upper_branch]] + 1
        against_missing = np.zeros(len(above), CUT)
        self._features.split_at_cuts(nodes, above, places[has_upper_branch], against_missing)
        nodes.notes["joined"][[*branches, *above.tolist()]] = True
