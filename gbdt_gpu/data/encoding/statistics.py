"""Leak-free means of the labels for each category of a column, and each category's rarity.

These are CatBoost's ordered target statistics, with a coarse permutation: each row falls at random
into one of 1,024 *permutation buckets*, and a training row sees only its category's rows in earlier
buckets. So its own label is never in its feature. A row's bucket depends on the seed and its number
alone, so workers share only sums by category and bucket. One category in one bucket is a *slot*.

If new rows will be of other groups, a group's rows share a bucket, and so never see each other. If
they will be later, the buckets are runs of time, and a row sees only the past.

A feature must say the same of a new row as of a training row, though the new row sees more. So a
mean is shrunk by as much as the column's noise calls for (empirical Bayes), which makes it the
expected label however many rows are behind it. The rarity, 1 / rows, is the same for both.
"""

from collections.abc import Iterator

import numpy as np

from gbdt_gpu.backends.layout import borders
from gbdt_gpu.backends.records import GRADIENT_BITS, NONE
from gbdt_gpu.data.table.categories import CategoryColumn
from gbdt_gpu.data.table.columns import Column, IndexedColumn
from gbdt_gpu.data.targets.exact_sums import exact_mean, integer_weights, quantise
from gbdt_gpu.data.targets.folds import time_blocks
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.data.targets.weights import capped_weights
from gbdt_gpu.formulas.random import Purpose, derive

TARGET, RARITY = "target", "rarity"
# What files of format version 1 have in place of the rarity.
COUNT = "count"
# What a statistic averages: each column of labels, each class, or the time and the event.
LABELS, CLASSES, SURVIVAL = "labels", "classes", "survival"
# Limits on the weight, in average rows, with which a category's mean is pulled to the overall one.
# The lower one only keeps a division from being by zero.
PRIOR_ROWS = 1e-20, 20.0
BUCKET_BITS = 10
_BUCKETS = 1 << BUCKET_BITS
# By time, the trend of the labels is their mean over so many buckets.
_TREND_BUCKETS = 32
# So many classes, the heaviest, get a mean each. The others are told apart by their numbers' bits.
_CLASSES_WITH_MEANS = 16


def permutation_buckets(seed: int, targets: Targets) -> np.ndarray:
    if targets.times is not None:
        return time_blocks(_BUCKETS, targets, seed).astype(np.int16)
    numbers = targets.numbers() if targets.groups is None else targets.groups
    bits: np.ndarray = derive(seed, Purpose.CATEGORIES, numbers)
    return (bits >> np.uint64(64 - BUCKET_BITS)).astype(np.int16)


def _summed(slots: np.ndarray, terms: np.ndarray, n_slots: int) -> np.ndarray:
    sums = np.zeros(n_slots, np.int64)
    np.add.at(sums, slots, terms)
    return sums


class TargetStatistics:
    """Makes the statistics of any categorical column, for one training set's labels."""

    def __init__(self, targets: Targets, means_of: str, seed: int, as_version_1: bool) -> None:
        """`as_version_1` makes them as that format did: a prior of one row, counts, 16 means."""
        self.as_version_1 = as_version_1
        self._collective = collective = targets.collective
        self._n_total = targets.n_total
        self._buckets = permutation_buckets(seed, targets)
        self._by_time, self._by_groups = targets.times is not None, targets.groups is not None
        # A mass is a weight as an integer, so that sums of them are exact.
        self._mass = integer_weights(targets.weights_or_ones, collective)
        capped = capped_weights(self._mass * 1.0, None, collective)
        self._row_mass = exact_mean(capped, None, collective)
        self._targets = []
        for target in self._averaged(targets, means_of):
            mean = targets.mean(target)
            # Halved, and with weights of at most 1, so that nothing can overflow.
            halves = (target / 2 - mean / 2) * np.ldexp(self._mass, -GRADIENT_BITS)
            terms, exponent = quantise(halves, collective)
            terms = self._without_trend(terms) if self._by_time else terms
            is_discrete = not collective.max((target != np.rint(target)).any())
            self._targets.append((mean, terms, GRADIENT_BITS + 1 - exponent, is_discrete))

    def _without_trend(self, terms: np.ndarray) -> np.ndarray:
        """Less the mean of the latest rows up to each one's time.

        Or a category's mean would drift with all labels, and the trees would read it as a clock.
        """

        def trailing(values: np.ndarray) -> np.ndarray:
            running = np.cumsum(self._collective.sum(_summed(self._buckets, values, _BUCKETS)))
            return running - np.pad(running, (_TREND_BUCKETS, 0))[:_BUCKETS]  # type: ignore[no-any-return]

        trend = trailing(terms) / np.maximum(trailing(self._mass), 1)
        return terms - np.rint(trend[self._buckets] * self._mass).astype(np.int64)  # type: ignore[no-any-return]

    def _averaged(self, targets: Targets, means_of: str) -> Iterator[np.ndarray]:
        """The values that are averaged by category, each of which gives one feature."""
        if means_of == SURVIVAL:
            lower, upper = targets.bounds()
            yield np.asarray(np.where(upper < np.inf, upper, lower))
            yield (upper < np.inf) * 1.0
        elif means_of == CLASSES:
            labels = targets.labels[0].astype(np.intp)
            count = int(self._collective.max(labels.max(initial=0))) + 1
            sizes = self._collective.sum(_summed(labels, self._mass, count))
            order = np.argsort(-sizes, kind="stable")
            heaviest, others = order[:_CLASSES_WITH_MEANS], order[_CLASSES_WITH_MEANS:]
            for label in np.sort(heaviest):
                yield (labels == label) * 1.0
            numbers = np.zeros(count, np.int64)
            numbers[others] = 1 + np.arange(len(others))
            for bit in range(0 if self.as_version_1 else len(others).bit_length()):
                yield (numbers >> bit & 1)[labels] * 1.0
        else:
            yield from targets.labels[: _CLASSES_WITH_MEANS if self.as_version_1 else None]

    def _slots(self, column: CategoryColumn) -> tuple[np.ndarray, np.ndarray]:
        """Each slot's category code, and each row's slot. Slots go by category, then by bucket."""
        keys = (column.codes.astype(np.int64) - NONE) << BUCKET_BITS | self._buckets
        if (count := (len(column.categories) + 1) << BUCKET_BITS) <= self._n_total:
            return (np.arange(count) >> BUCKET_BITS) + NONE, keys.astype(np.int32)
        occupied, slots = np.unique(keys, return_inverse=True)
        if self._collective.size > 1:
            all_occupied = self._collective.distinct(occupied)
            occupied, slots = all_occupied, np.searchsorted(all_occupied, occupied)[slots]
        return (occupied >> BUCKET_BITS) + NONE, slots.astype(np.int32)

    def _prior(
        self,
        column: CategoryColumn,
        terms: np.ndarray,
        totals: np.ndarray,
        masses: np.ndarray,
        counts: np.ndarray,
    ) -> float:
        """The labels' variance within the categories, over that of the categories' true means.

        `terms` has a value for each row; `totals`, `masses` and `counts` for each category.
        """
        if self.as_version_1:
            return self._row_mass
        means = totals / masses
        errors = terms / self._mass - column.look_up(means, 0.0)[:]
        squares = np.where(column.codes == NONE, 0.0, self._mass * errors * errors)
        degrees_of_freedom = int(counts.sum()) - len(counts)
        within = exact_mean(squares, None, self._collective) * self._n_total / degrees_of_freedom
        between = exact_mean(means * means - within / masses, counts * 1.0)
        lowest, highest = (rows * self._row_mass for rows in PRIOR_ROWS)
        return max(within / between, lowest) if within < between * highest else highest

    def of(
        self, column: CategoryColumn, counts: np.ndarray
    ) -> Iterator[tuple[str, np.ndarray, Column]]:
        """Each feature's kind, its value for each category, and its value in each training row."""
        codes, slots = self._slots(column)
        firsts = np.searchsorted(codes, np.arange(NONE, len(column.categories) + 1))

        def sums(terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """Each category's total, and for each slot that of its category's earlier slots."""
            running = borders(self._collective.sum(_summed(slots, terms, len(codes))))
            return np.diff(running[firsts[1:]]), running[:-1] - running[firsts][codes - NONE]

        masses, earlier_masses = sums(self._mass)
        # A category's first rows know nothing of it, as a new row knows nothing of an unseen one.
        known = (earlier_masses > 0) & (codes != NONE)
        after_first_of_two = known & (counts == 2)[codes] & (earlier_masses < masses[codes])
        # A new row's mean is shrunk like that of the category's last row, which saw one row fewer.
        # Otherwise a rare category's would lie beyond all that the trees met in such categories.
        share = 1.0 if self.as_version_1 else (counts - 1) / counts
        for mean, terms, exponent, is_discrete in self._targets:
            totals, earlier_totals = sums(terms)
            prior = self._prior(column, terms, totals, masses, counts)
            stored = mean + np.ldexp(totals * share / (masses * share + prior), exponent)
            earlier = mean + np.ldexp(earlier_totals / (earlier_masses + prior), exponent)
            if is_discrete and not self.as_version_1:
                # The mean of a 0 and a 1 is a value that no row of a category of two has met.
                stored[codes[after_first_of_two]] = earlier[after_first_of_two]
            yield TARGET, stored, IndexedColumn(np.where(known, earlier, np.nan), slots)
        if self.as_version_1:
            other_rows = np.where(counts > 1, counts - 1, np.nan)
            yield COUNT, counts * 1.0, column.look_up(other_rows, np.nan)
        elif self._by_time:
            # A count of the earlier rows would be a clock, and one of all rows tells the future.
            unknown = np.full(len(counts), np.nan)
            yield RARITY, unknown, column.look_up(unknown, np.nan)
        elif self._by_groups:
            # A row counts only the rows of other groups, as a new one would.
            seen = counts[codes] - self._collective.sum(np.bincount(slots, minlength=len(codes)))
            rarity = np.where((seen > 0) & (codes != NONE), 1 / np.maximum(seen, 1), np.nan)
            yield RARITY, 1 / counts, IndexedColumn(rarity, slots)
        else:
            rarity = 1 / counts
            yield RARITY, rarity, column.look_up(rarity, np.nan)
