"""Find the sums, differences and ratios of columns that are worth a trial.

The candidates are those of the columns that a first model leans on. One short fit has them all, and
the ones that gain most in it are proposed.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.boosting import defaults
from gbdt_gpu.data.encoding.arithmetic import OPERATIONS
from gbdt_gpu.data.table.times import DURATION
from gbdt_gpu.ensemble.trees import Ensemble, joined
from gbdt_gpu.params.columns import Column


def _splits(trees: Sequence[np.ndarray]) -> np.ndarray:
    nodes = joined(trees)
    return nodes[nodes["left"] != NONE]  # type: ignore[no-any-return]


def _by_gain(splits: np.ndarray) -> list[int]:
    """The features that are split, from the one that gains most."""
    features, codes = np.unique(splits["feature"], return_inverse=True)
    gains = np.bincount(codes, splits["gain"], len(features))
    return features[np.argsort(-gains, kind="stable")].tolist()  # type: ignore[no-any-return]


def _quantities(model: Ensemble, barred: set[int]) -> Iterator[int]:
    """The numeric columns that are split at many thresholds, unlike flags, by their gain."""
    splits = _splits(model.trees)
    for column in _by_gain(splits):
        if column < model.n_features and column not in barred | model.encoding.categories.keys():
            thresholds = splits["threshold"][splits["feature"] == column]
            if len(np.unique(thresholds)) >= defaults.LEAST_THRESHOLDS:
                yield column


def _candidates(model: Ensemble, barred: set[int]) -> Iterator[list[Column]]:
    """A point in time only has a difference, from another of its kind."""
    kinds = {at: kind for at, kind in model.encoding.times.items() if kind != DURATION}
    columns = zip(_quantities(model, barred), range(defaults.SCREENED_COLUMNS), strict=False)
    for (first, _), (second, _) in combinations(columns, 2):
        if kinds.get(first) == kinds.get(second):
            names = model.feature_names or range(model.n_features)
            for operator in "-" if first in kinds else OPERATIONS:
                yield [names[first], operator, names[second]]


def promising_arithmetic(
    model: Ensemble, barred: set[int], fit_with: Callable[[list[list[Column]]], Ensemble]
) -> list[list[Column]]:
    """As `arithmetic_features`, of columns that are not `barred`. `fit_with` is the short fit."""
    if not (candidates := list(_candidates(model, barred))):
        return []
    screened = fit_with(candidates)
    derived = screened.encoding.derived(screened.n_features).items()
    numbers = [feature for feature, made in derived if made.kind in OPERATIONS]
    by_feature = dict(zip(numbers, candidates, strict=True))
    # The first trees gain most by any near copy of the best column, which adds nothing to it.
    later_splits = _splits(screened.trees[-(-screened.n_rounds // 4) * screened.trees_per_round :])
    ranked = [by_feature[feature] for feature in _by_gain(later_splits) if feature in by_feature]
    return ranked[: min(defaults.MOST_ARITHMETIC, -(-len(candidates) // 3))]
