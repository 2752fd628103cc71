"""Two categorical columns taken as one, whose categories are their repeated combinations."""

from collections.abc import Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from itertools import islice

import numpy as np

from gbdt_gpu.backends.collective import Collective
from gbdt_gpu.backends.records import NONE
from gbdt_gpu.data.encoding.statistics import TargetStatistics
from gbdt_gpu.data.table.categories import CategoryColumn
from gbdt_gpu.data.table.columns import Column

# Only so many columns, those with the most categories, are paired.
MOST_COLUMNS = 16


@dataclass(frozen=True, eq=False)
class Pair:
    """The target statistics of two columns' combinations of categories."""

    columns: tuple[int, int]
    # The known ones, rising: the first code * the second's number of categories + the second code.
    combinations: np.ndarray
    # The kind of each feature, and its value for each combination.
    kinds: tuple[str, ...]
    values: tuple[np.ndarray, ...]

    def features(self, coded: Mapping[int, CategoryColumn]) -> list[Column]:
        """Of new rows, under the categories of training. An unseen combination is missing."""
        first, second = self.columns
        joint = _joint(_combinations(coded[first], coded[second]), self.combinations)
        return [joint.look_up(values, np.nan) for values in self.values]


class PairLookup:
    """Gives a pair's features for a single row."""

    def __init__(self, pair: Pair, categories: Mapping[int, Sized]) -> None:
        self._pair, self._n_second = pair, len(categories[pair.columns[1]])
        self._indices = {joint: index for index, joint in enumerate(pair.combinations.tolist())}

    def features(self, codes: Sequence[int]) -> list[float]:
        """`codes` has the row's category in each column, by position."""
        pair = self._pair
        first, second = codes[pair.columns[0]], codes[pair.columns[1]]
        index = self._indices.get(first * self._n_second + second)
        if index is None or NONE in (first, second):
            return [np.nan] * len(pair.values)
        return [values.item(index) for values in pair.values]


def _combinations(first: CategoryColumn, second: CategoryColumn) -> np.ndarray:
    combinations = first.codes.astype(np.int64) * len(second.categories) + second.codes
    return np.where((first.codes == NONE) | (second.codes == NONE), NONE, combinations)


def _joint(combinations: np.ndarray, known: np.ndarray) -> CategoryColumn:
    """The rows' combinations as one column, whose categories are the `known` ones."""
    indices = np.searchsorted(known[:-1], combinations)
    codes = np.where(known[indices] == combinations, indices, NONE).astype(np.int32)
    return CategoryColumn(range(len(known)), codes)  # type: ignore[arg-type]


def _informative_pairs(
    coded: Mapping[int, CategoryColumn], collective: Collective, keeps_singletons: bool
) -> Iterator[tuple[tuple[int, int], np.ndarray, np.ndarray]]:
    """The pairs in which neither column determines the other.

    Each comes with its rows' combinations, and the distinct ones that are to be kept.
    """
    order = sorted(coded, key=lambda column: -len(coded[column].categories))[:MOST_COLUMNS]
    for count, second in enumerate(order):
        for first in order[:count]:
            combinations = _combinations(coded[first], coded[second])
            seen = collective.distinct(combinations[combinations != NONE])
            if len(seen) > len(coded[first].categories):
                if not keeps_singletons:
                    seen = seen[_joint(combinations, seen).counts(collective) > 1]
                if len(seen):
                    yield (first, second), combinations, seen


def fit_pairs(
    coded: Mapping[int, CategoryColumn],
    max_pairs: int,
    statistics: TargetStatistics,
    collective: Collective,
) -> Iterator[tuple[Pair, tuple[Column, ...]]]:
    """Each with its features in the training rows. Columns of more categories come first."""
    candidates = _informative_pairs(coded, collective, statistics.as_version_1)
    for columns, combinations, known in islice(candidates, max_pairs):
        joint = _joint(combinations, known)
        kinds, values, training = zip(*statistics.of(joint, joint.counts(collective)), strict=True)
        yield Pair(columns, known, kinds, values), training
