"""C4.5's splits: a branch for each level, or for each side of a threshold; and one for the rest.

The grower divides a node in two, so further branches come of *joined* nodes, which get their splits
from their parents and not from a search. Levels are halved, so that no row is divided often:

    x <= 3 ? a : (x <= inf ? b : missing)            in {p, q, r} ? (in {p} ? a : ...) : the rest
"""

from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.layout import borders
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
    batch: Batch, bins: np.ndarray, first_cell: np.ndarray, totals: np.ndarray, out: np.ndarray
) -> None:
    """For each node and column of levels: the split's score, and the terms of its branches' sizes.

    `totals` are each sibling_pair's pair of sums, and are changed meanwhile. A score stays as it is
    unless two branches have the least weight.
    """
    cells = batch.cells
    for node in range(out.shape[1]):
        first, stop = batch.borders[node], batch.borders[node + 1]
        whole = 0.0
        for sibling_pair in range(first, stop):
            whole += totals[0, sibling_pair, 0] + totals[0, sibling_pair, 1]
        for column in range(out.shape[2]):
            score, spread, n_large = 0.0, 0.0, 0
            for sibling_pair in range(first, stop):
                totals[1, sibling_pair, 0], totals[1, sibling_pair, 1] = (
                    totals[0, sibling_pair, 0],
                    totals[0, sibling_pair, 1],
                )
            for cell in range(first_cell[column], first_cell[column + 1] + 1):
                is_rest = cell == first_cell[column + 1]
                if not is_rest and bins[cell] == MISSING_BIN:
                    continue
                pairs, weight = totals[1, first:stop] if is_rest else cells[first:stop, cell], 0
                for channel in range(len(pairs)):
                    weight += pairs[channel, 0] + pairs[channel, 1]
                for channel in range(2 * len(pairs) * (weight > 0)):
                    part = pairs[channel >> 1, channel & 1]
                    score += entropy_term(np.float64(part), np.float64(weight))
                    totals[1, first + (channel >> 1), channel & 1] -= part
                spread += entropy_term(np.float64(weight), whole) if weight else 0.0
                n_large += weight >= batch.sibling_pairs[first]["min_hessian"]
            if n_large > 1:
                out[0, node, column], out[1, node, column] = score, spread


class _Branches(NamedTuple):
    """What a node still has to tell apart: some cells of levels, and maybe the rest."""

    cells: list[int]
    with_rest: bool


class MultiwaySplitter:
    apart = True

    def __init__(
        self, settings: Settings, features: Features, nodes: SummedNodes, case: float
    ) -> None:
        """`case` is the weight that counts as one row."""
        self._settings, self._features, self._nodes, self._case = settings, features, nodes, case
        sizes, of_categories = (
            np.diff(features.first_cell),
            features.columns[features.of_categories],
        )
        # Of each cell of levels.
        self._bins = np.arange(features.first_cell[-1]) - features.first_cell[:-1].repeat(sizes)
        self._places = features.of_categories.repeat(sizes).tolist()
        columns, counts = np.unique(of_categories, return_counts=True)
        self._first_cell = features.first_cell[borders(counts)]
        self._order = np.argsort(np.append(features.columns[features.ordered], columns))
        self._waiting: dict[int, tuple[_Branches, _Branches]] = {}

    def _candidates(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """Each column's gain and split information, in nats a row."""
        nodes, cuts, members = self._nodes, batch.cuts, batch.members
        whole = nodes.split["hessian"][members, None]
        sides = cuts["left"], whole - cuts["left"] - cuts["missing"], cuts["missing"]
        spread = sum(entropy_term(side * 1.0, whole * 1.0) for side in sides)
        levels = np.zeros((2, len(members), len(self._first_cell) - 1))
        levels[0] = -np.inf
        if levels.size:
            totals = nodes.sums[batch.sibling_pairs["node"], batch.sibling_pairs["channel"]]
            _score_columns(batch, self._bins, self._first_cell, np.stack([totals] * 2), levels)
        gains = np.hstack([cuts["score"], levels[0]]) - nodes.scores(ENTROPY, members)[:, None]
        return gains / whole, -np.hstack([spread, levels[1]]) / whole

    def _charge(self, batch: Batch, gains: np.ndarray) -> None:
        """A threshold is the best of many, and must pay for that choice (Quinlan, 1996)."""
        nodes, members = self._nodes, batch.members
        cases = nodes.split["hessian"][members] / nodes.in_integer_units(self._case, members)
        own = gains[:, : batch.cuts.shape[1]]
        own -= log(np.maximum(batch.cuts["n_candidates"], 1.0)) / np.maximum(cases, _NOISE)[:, None]
        own[own < -_NOISE] = -np.inf

    def _best(self, gains: np.ndarray, information: np.ndarray) -> np.ndarray:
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
        cut = best < len(features.ordered)
        cuts = batch.cuts[cut, best[cut]]
        features.cut(self._nodes, members[cut], features.ordered[best[cut]], cuts)
        branches = {}
        for index in np.flatnonzero(~cut & np.isfinite(gains)).tolist():
            first, stop = self._first_cell[best[index] - len(features.ordered) :][:2]
            held = batch.cells[slice(*batch.borders[index : index + 2]), first:stop].any(
                axis=(0, 2)
            )
            cells = first + np.flatnonzero(held & (self._bins[first:stop] != MISSING_BIN))
            branches[members[index]] = _Branches(cells.tolist(), True)
        self._halve(branches)
        return gains  # type: ignore[no-any-return]

    def _halve(self, branches: dict[int, _Branches]) -> None:
        """Send some levels of one feature left."""
        left, places = np.zeros((len(branches), 32 * SET_WORDS), bool), []
        for line, (node, (cells, with_rest)) in zip(left, branches.items(), strict=True):
            places.append(self._places[cells[0]])
            count = sum(self._places[cell] == places[-1] for cell in cells)
            count = count if with_rest or count < len(cells) else count // 2
            line[self._bins[cells[:count]]] = True
            self._waiting[node] = (
                _Branches(cells[:count], False),
                _Branches(cells[count:], with_rest),
            )
        words = np.packbits(left, axis=1, bitorder="little").view("<u4")
        members = np.array(list(branches), np.int64)
        self._features.set_apart(self._nodes, members, np.array(places, np.int64), words)

    def go_on(self, parents: np.ndarray) -> None:
        nodes, layout = self._nodes, self._features.layout
        by_categories = nodes.split["categories"][parents].any(axis=1)
        branches = {
            nodes.left[parent] + side: own
            for parent in parents[by_categories].tolist()
            for side, own in enumerate(self._waiting.pop(parent))
            if len(own.cells) + own.with_rest > 1
        }
        self._halve(branches)
        places = layout.place_of[nodes.split["feature"][parents]]
        both = ~by_categories & (nodes.split["bin"][parents] < layout.sizes[places] - 1)
        above = nodes.left[parents[both]] + 1
        self._features.cut(nodes, above, places[both], np.zeros(len(above), CUT))
        nodes.notes["joined"][[*branches, *above.tolist()]] = True
