"""Each feature's best threshold under a classic criterion.

A candidate is a bin that has rows in the node: it and the present bins below it go left. Missing
values go right, or left, or if they are kept `apart`, to a third side. The last such bin can only
set present values against missing ones. The two sides, or the first two that have rows, must each
have a SIBLING_PAIR's `min_hessian` and `min_rows`. The highest score wins; ties go to the lowest
bin, and then to missing values going right.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from gbdt_gpu.backends.records import CUT, NONE, ROW_SUMS, Problem
from gbdt_gpu.backends.reference.binning import Bins
from gbdt_gpu.backends.reference.histogram import build_histogram
from gbdt_gpu.formulas.impurity import Criterion

_NO_CUT = (-np.inf, 0, 0, 0, 0, 0, 0)


def _mass(criterion: Criterion, sums: np.ndarray) -> np.ndarray:
    return sums.sum(axis=0) if criterion.of_classes else sums[1]


def _score(criterion: Criterion, sums: np.ndarray) -> np.ndarray:
    parts = sums if criterion.of_classes else sums[:1]
    terms = criterion.term(parts * 1.0, _mass(criterion, sums) * 1.0)
    return np.cumsum(terms, axis=0)[-1] + 0.0


def _sides(histogram: np.ndarray, bins: np.ndarray, apart: bool) -> tuple[np.ndarray, ...]:
    """The left, right and third side of each candidate, shaped (channels, bins, missing_left)."""
    left, missing = np.cumsum(histogram[:, bins], axis=1)[..., None], histogram[:, :1, None]
    right = left[:, -1:] - left
    if not apart:
        return left + missing * [0, 1], right + missing * [1, 0], 0 * missing
    is_last = (bins == bins[-1])[:, None]
    return left, right + missing * is_last, missing * ~is_last


def best_cut(
    criterion: Criterion,
    pair: np.void,
    histogram: np.ndarray,
    counts: np.ndarray | None,
    apart: bool,
) -> tuple[Any, ...]:
    """The fields of a CUT, from one feature's histogram, shaped (channels, bins)."""
    masses = _mass(criterion, histogram)
    bins = 1 + np.flatnonzero(masses[1:])
    if not len(bins):
        return _NO_CUT
    left, right, third = _sides(histogram, bins, apart)
    allowed = np.minimum(_mass(criterion, left), _mass(criterion, right)) >= pair["min_hessian"]
    if counts is not None:
        left_rows, right_rows, _ = _sides(counts[None], bins, apart)
        allowed &= np.minimum(left_rows, right_rows)[0] >= pair["min_rows"]
    if not allowed.any():
        return _NO_CUT
    score = _score(criterion, left) + _score(criterion, right) + _score(criterion, third)
    best, missing_left = divmod(np.where(allowed, score, -np.inf).argmax(), score.shape[1])
    return (
        score[best, missing_left],
        masses[bins[: best + 1]].sum(),
        masses[0],
        bins[best],
        np.append(bins, 0)[best + 1],
        missing_left,
        allowed.any(axis=1).sum(),
    )


class ReferenceImpurity:
    def __init__(
        self, bins: Bins, problem: Problem, channels: np.ndarray, rows: dict[int, np.ndarray]
    ) -> None:
        self._bins, self._problem, self._channels, self._rows = bins, problem, channels, rows

    def quantise_classes(self, weights: np.ndarray, scale: float) -> None:
        labels, rows = self._problem.labels.astype(np.int64), np.arange(len(weights))
        self._channels[: self._problem.n_summed_channels] = 0
        self._channels[labels // 2, rows, labels % 2] = np.maximum(np.rint(weights * scale), 1)
        self._rows.clear()
        self._rows[0] = rows

    def sum_rows(self, sibling_pairs: np.ndarray) -> np.ndarray:
        sums = np.zeros(len(sibling_pairs), ROW_SUMS)
        for index, pair in enumerate(sibling_pairs):
            rows = self._rows[pair["node"]]
            varies = not self._problem.n_classes and len(np.unique(self._problem.labels[rows])) > 1
            totals = self._channels[pair["channel"], rows].sum(axis=0, dtype=np.int64)
            sums[index] = totals, len(rows), varies
        return sums

    def _histogram(self, pair: np.void) -> np.ndarray:
        rows = self._rows[pair["node"]]
        return build_histogram(self._bins, self._channels[pair["channel"]], rows)

    def examine(
        self,
        sibling_pairs: np.ndarray,
        borders: np.ndarray,
        ordered: np.ndarray,
        of_categories: np.ndarray,
        apart: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        criterion, layout = self._problem.criterion, self._bins.layout
        assert criterion is not None
        pool = np.stack([self._histogram(pair) for pair in sibling_pairs])
        cuts = np.zeros((len(borders) - 1, len(ordered)), CUT)
        for node, (first, stop) in enumerate(pairwise(borders)):
            pair, channels = sibling_pairs[first], np.hstack(list(pool[first:stop])).T
            for index, place in enumerate(ordered):
                bins = layout.bin_range(place)
                counts = None if pair["count_slot"] == NONE else pool[pair["count_slot"], bins, 0]
                cuts[node, index] = best_cut(criterion, pair, channels[:, bins], counts, apart)
        return cuts, np.ascontiguousarray(pool[:, layout.cells_of(of_categories)])
