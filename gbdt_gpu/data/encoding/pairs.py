"""Two categorical columns taken as one, whose categories are their repeated combinations."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

import numpy as np

from gbdt_gpu.backends.collective import Collective
from gbdt_gpu.backends.records import NONE
from gbdt_gpu.data.encoding.statistics import Statistics
from gbdt_gpu.data.table.categories import Coded
from gbdt_gpu.data.table.columns import Column

# Only so many columns, those with the most levels, are paired.
MOST_COLUMNS = 16


@dataclass(frozen=True, eq=False)
class Pair:
    columns: tuple[int, int]
    # Rising: the first column's code, times the second's number of levels, plus the second's code.
    combinations: np.ndarray
    # The kind of each feature, and its value for each cell.
    kinds: tuple[str, ...]
    values: tuple[np.ndarray, ...]

    def features(self, coded: Mapping[int, Coded]) -> list[Column]:
        """Of new rows, under the levels of training. An unseen combination is missing."""
        joint = _joint(_cells(*(coded[at] for at in self.columns)), self.combinations)
        return [joint.look_up(values, np.nan) for values in self.values]


def _cells(first: Coded, second: Coded) -> np.ndarray:
    cells = first.codes.astype(np.int64) * len(second.categories) + second.codes
    return np.where((first.codes == NONE) | (second.codes == NONE), NONE, cells)


def _joint(cells: np.ndarray, known: np.ndarray) -> Coded:
    places = np.searchsorted(known[:-1], cells)
    codes = np.where(known[places] == cells, places, NONE).astype(np.int32)
    return Coded(range(len(known)), codes)  # type: ignore[arg-type]


def _repeated(cells: np.ndarray, seen: np.ndarray, collective: Collective) -> np.ndarray:
    """Those of the `seen` cells that more than one row has."""
    return seen[_joint(cells, seen).counts(collective) > 1]  # type: ignore[no-any-return]


def _telling(
    coded: Mapping[int, Coded], collective: Collective, keeps_singletons: bool
) -> Iterator[tuple[tuple[int, int], np.ndarray, np.ndarray]]:
    """The pairs in which neither column settles the other: their rows' cells, and those to keep."""
    order = sorted(coded, key=lambda at: -len(coded[at].categories))[:MOST_COLUMNS]
    for count, second in enumerate(order):
        for first in order[:count]:
            cells = _cells(coded[first], coded[second])
            seen = collective.distinct(cells[cells != NONE])
            if len(seen) > len(coded[first].categories):
                kept = seen if keeps_singletons else _repeated(cells, seen, collective)
                if len(kept):
                    yield (first, second), cells, kept


def fit_pairs(
    coded: Mapping[int, Coded], most: int, statistics: Statistics, collective: Collective
) -> Iterator[tuple[Pair, tuple[Column, ...]]]:
    """Each with its features in the training rows. Columns of more categories come first."""
    for columns, cells, known in islice(_telling(coded, collective, statistics.as_version_1), most):
        joint = _joint(cells, known)
        kinds, values, training = zip(*statistics.of(joint, joint.counts(collective)), strict=True)
        yield Pair(columns, known, kinds, values), training
