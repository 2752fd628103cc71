"""Each feature's best threshold under a classic criterion.

A candidate is a bin that has rows in the node: it and the present bins below it go left. Missing
values go right, or left, or if they are kept `apart`, to a third side. The last such bin can only
set present values against missing ones. The two sides, or the first two that have rows, must each
have a FAMILY's `min_hessian` and `min_rows`. The highest score wins; ties go to the lowest bin, and
then to missing values going right.
"""

from typing import Any

import numpy as np

from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.records import CUT, NONE, ROW_SUMS, Problem
from gbdt_gpu.formulas.impurity import Criterion


def _mass(criterion: Criterion, sums: np.ndarray) -> np.ndarray:
    return sums.sum(axis=0) if criterion.of_classes else sums[1]  # type: ignore[no-any-return]


def _score(criterion: Criterion, sums: np.ndarray) -> np.ndarray:
    parts = sums if criterion.of_classes else sums[:1]
    terms = criterion.term(parts * 1.0, _mass(criterion, sums) * 1.0)
    return np.cumsum(terms, axis=0)[-1] + 0.0  # type: ignore[no-any-return]


def _sides(cells: np.ndarray, bins: np.ndarray, apart: bool) -> tuple[np.ndarray, ...]:
    """The left, right and third side of each candidate, shaped (channels, bins, missing_left)."""
    left, missing = np.cumsum(cells[:, bins], axis=1)[..., None], cells[:, :1, None]
    right = left[:, -1:] - left
    if not apart:
        return left + missing * [0, 1], right + missing * [1, 0], 0 * missing
    is_last = (bins == bins[-1])[:, None]
    return left, right + missing * is_last, missing * ~is_last


def best_cut(
    criterion: Criterion, family: np.void, cells: np.ndarray, counts: np.ndarray | None, apart: bool
) -> tuple[Any, ...]:
    """The fields of a CUT, from one feature's cells, shaped (channels, bins)."""
    masses = _mass(criterion, cells)
    bins = 1 + np.flatnonzero(masses[1:])
    if len(bins):
        left, right, third = _sides(cells, bins, apart)
        allowed = np.minimum(*(_mass(criterion, s) for s in (left, right))) >= family["min_hessian"]
        if counts is not None:
            allowed &= np.minimum(*_sides(counts[None], bins, apart)[:2])[0] >= family["min_rows"]
    if not len(bins) or not allowed.any():
        return -np.inf, 0, 0, 0, 0, 0, 0
    score = _score(criterion, left) + _score(criterion, right) + _score(criterion, third)
    at, missing_left = best = np.unravel_index(
        np.where(allowed, score, -np.inf).argmax(), score.shape
    )
    where = bins[at], np.append(bins, 0)[at + 1], missing_left, allowed.any(axis=1).sum()
    return score[best], masses[bins[: at + 1]].sum(), masses[0], *where


class ReferenceImpurity:
    def __init__(
        self,
        layout: BinLayout,
        problem: Problem,
        planes: np.ndarray,
        rows: dict[int, np.ndarray],
        histograms: dict[int, np.ndarray],
    ) -> None:
        self._offsets, self._problem = layout.offsets, problem
        self._planes, self._rows, self._histograms = planes, rows, histograms

    def quantise_classes(self, weights: np.ndarray, scale: float) -> None:
        labels, every = self._problem.labels.astype(np.int64), np.arange(len(weights))
        self._planes[: self._problem.n_summed_planes] = 0
        self._planes[labels // 2, every, labels % 2] = np.maximum(np.rint(weights * scale), 1)
        self._rows.clear()
        self._rows[0] = every

    def sum_rows(self, families: np.ndarray) -> np.ndarray:
        sums = np.zeros(len(families), ROW_SUMS)
        for index, family in enumerate(families):
            rows = self._rows[family["node"]]
            varies = not self._problem.n_classes and len(np.unique(self._problem.labels[rows])) > 1
            pair = self._planes[family["plane"], rows].sum(axis=0, dtype=np.int64)
            sums[index] = pair, len(rows), varies
        return sums

    def read_cells(self, families: np.ndarray, cells: np.ndarray) -> np.ndarray:
        return np.stack([self._histograms[slot][cells] for slot in families["slot"]])

    def find_cuts(
        self, families: np.ndarray, borders: np.ndarray, places: np.ndarray, apart: bool
    ) -> np.ndarray:
        criterion, cuts = self._problem.criterion, np.zeros((len(borders) - 1, len(places)), CUT)
        assert criterion is not None
        for node, own in enumerate(np.split(families, borders[1:])[:-1]):
            channels = np.hstack([self._histograms[slot] for slot in own["slot"]]).T
            counted = own[0]["count_slot"] != NONE
            rows = self._histograms[own[0]["count_slot"]][:, 0] if counted else None
            for index, place in enumerate(places):
                cells = slice(*self._offsets[place : place + 2])
                counts = None if rows is None else rows[cells]
                cuts[node, index] = best_cut(criterion, own[0], channels[:, cells], counts, apart)
        return cuts
