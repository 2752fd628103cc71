"""Leak-free means of the labels for each level of a column.

Rows take random turns, and a training row sees only its level's rows of earlier turns. A turn
depends on the seed and the row's number alone, so workers share only sums by level and turn.
"""

from collections.abc import Iterator

import numpy as np

from gbdt_gpu.backends.records import GRADIENT_BITS, NONE
from gbdt_gpu.data.columns import Column, Picked
from gbdt_gpu.data.exact import exact_mean, integer_weights, quantise
from gbdt_gpu.data.levels import Coded
from gbdt_gpu.data.targets import Targets
from gbdt_gpu.data.weights import capped_weights
from gbdt_gpu.formulas.random import Purpose, derive

TARGET, COUNT = "target", "count"
# What a statistic averages: each column of labels, each class, or the time and the event.
LABELS, CLASSES, SURVIVAL = "labels", "classes", "survival"
# The weight, in average rows, with which a level's mean is pulled towards the overall one.
PRIOR_ROWS = 1.0
TURN_BITS = 10
# With more classes than this, only the heaviest get a statistic.
_MAX_TARGETS = 16


def turns_of(seed: int, numbers: np.ndarray) -> np.ndarray:
    return (derive(seed, Purpose.LEVELS, numbers) >> np.uint64(64 - TURN_BITS)).astype(np.int16)  # type: ignore[no-any-return]


def _summed(slots: np.ndarray, terms: np.ndarray, n_slots: int) -> np.ndarray:
    sums = np.zeros(n_slots, np.int64)
    np.add.at(sums, slots, terms)
    return sums


class Statistics:
    def __init__(self, given: Targets, means_of: str, seed: int) -> None:
        self._team = team = given.team
        self._n_total = given.n_total
        self._turns = turns_of(seed, given.numbers())
        weights = np.ones(len(given)) if given.weights is None else given.weights
        self._mass = integer_weights(weights, team)
        self._prior = PRIOR_ROWS * exact_mean(
            capped_weights(self._mass * 1.0, None, team), None, team
        )
        self._targets = []
        for target in self._averaged(given, means_of):
            mean = given.mean(target)
            # Halved, and with weights of at most 1, so that nothing can overflow.
            halves = (target / 2 - mean / 2) * np.ldexp(self._mass, -GRADIENT_BITS)
            terms, exponent = quantise(halves, team)
            self._targets.append((mean, terms, GRADIENT_BITS + 1 - exponent))

    def _averaged(self, given: Targets, means_of: str) -> Iterator[np.ndarray]:
        if means_of == SURVIVAL:
            lower, upper = given.bounds()
            yield np.asarray(np.where(upper < np.inf, upper, lower))
            yield (upper < np.inf) * 1.0
        elif means_of == CLASSES:
            labels = given.labels[0].astype(np.intp)
            count = int(self._team.max(labels.max(initial=0))) + 1
            sizes = self._team.sum(_summed(labels, self._mass, count))
            for label in np.sort(np.argsort(-sizes, kind="stable")[:_MAX_TARGETS]):
                yield (labels == label) * 1.0
        else:
            yield from given.labels[:_MAX_TARGETS]

    def _slots(self, column: Coded) -> tuple[np.ndarray, np.ndarray]:
        """The level of each slot, and the slot of each row. Slots go by level, and then by turn."""
        pairs = (column.codes.astype(np.int64) - NONE) << TURN_BITS | self._turns
        if (count := (len(column.levels) + 1) << TURN_BITS) <= self._n_total:
            return (np.arange(count) >> TURN_BITS) + NONE, pairs.astype(np.int32)
        own, slots = np.unique(pairs, return_inverse=True)
        if self._team.size > 1:
            every = self._team.distinct(own)
            own, slots = every, np.searchsorted(every, own)[slots]
        return (own >> TURN_BITS) + NONE, slots.astype(np.int32)

    def of(self, column: Coded, counts: np.ndarray) -> Iterator[tuple[str, np.ndarray, Column]]:
        """Each feature's kind, its value for each level, and its value in each training row."""
        level, slots = self._slots(column)
        firsts = np.searchsorted(level, np.arange(NONE, len(column.levels) + 1))

        def sums(terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """For each level in all, and for each slot over the earlier ones of its level."""
            running = np.append(0, np.cumsum(self._team.sum(_summed(slots, terms, len(level)))))
            return np.diff(running[firsts[1:]]), running[:-1] - running[firsts][level - NONE]

        masses = sums(self._mass)
        for mean, terms, exponent in self._targets:
            stored, earlier = (
                mean + np.ldexp(total / (mass + self._prior), exponent)
                for total, mass in zip(sums(terms), masses, strict=True)
            )
            # A level's first rows know nothing of it, as a new row knows nothing of an unseen one.
            known = (masses[1] > 0) & (level != NONE)
            yield TARGET, stored, Picked(np.where(known, earlier, np.nan), slots)
        # A new row has `counts` training rows beside it, and a training row one fewer.
        yield COUNT, counts * 1.0, column.look_up(np.where(counts > 1, counts - 1, np.nan), np.nan)
