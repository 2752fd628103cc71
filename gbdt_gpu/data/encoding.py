"""Turn categorical columns into the features that trees split on.

A column with few levels becomes one feature of level numbers, split by sets. Sets of many levels
overfit, so such a column becomes statistics instead: the mean label and the number of rows of each
level. A tree that is to be read gets several features of level numbers in their place. Either way a
feature is a table from levels to values, which the model keeps.
"""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from gbdt_gpu.backends.protocol import AnyTable
from gbdt_gpu.backends.records import GRADIENT_BITS, MAX_SET_LEVELS, NONE
from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.data.columns import Column
from gbdt_gpu.data.exact import exact_mean, integer_weights, quantise
from gbdt_gpu.data.inputs import Input
from gbdt_gpu.data.levels import Coded, Level
from gbdt_gpu.data.schema import check_kinds
from gbdt_gpu.data.tables import with_columns, with_zeros_missing
from gbdt_gpu.data.targets import Targets
from gbdt_gpu.formulas.random import Purpose, derive

SETS, TARGET, COUNT = "sets", "target", "count"
# What a statistic averages: each column of labels, each class, or the time and the event.
LABELS, CLASSES, SURVIVAL = "labels", "classes", "survival"
# The weight, in average rows, with which a level's mean is pulled towards the overall one.
PRIOR_ROWS = 1.0
# With more classes than this, only the heaviest get a statistic.
_MAX_TARGETS = 16
# Where there are to be no statistics, a column's levels are shared among so many features at most.
_MAX_LEVEL_FEATURES = 16


@dataclass(frozen=True, eq=False)
class Lookup:
    """A feature made from a column: one value for each of its levels. NaN stands for missing.

    A column's first lookup takes its place among the features; the others follow the last column.
    """

    column: int
    feature: int
    kind: str
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class Encoding:
    levels: Mapping[int, tuple[Level, ...]]
    lookups: tuple[Lookup, ...]
    # This holds for the features, so a categorical column's 0 stays a level.
    zero_as_missing: bool = False
    # The columns that hold dates or times, each with its kind.
    times: Mapping[int, str] = field(default_factory=dict)
    # In an imported model, the categorical columns known only by their codes. Any whole number that
    # is no level of such a column counts as its last level, since XGBoost tells it from NaN.
    code_columns: tuple[int, ...] = ()
    # Whether the model is XGBoost's, and nobody has said what an absent sparse entry is to it.
    doubts_sparse: bool = False

    def table(self, given: Input, made: Mapping[int, Column]) -> AnyTable:
        """All features, from the user's columns and those made of them."""
        if self.doubts_sparse and isinstance(given.table, SparseTable):
            warnings.warn(
                "an absent entry of a sparse matrix is missing to XGBoost, and zero here; import "
                "the model with missing=0 to score as XGBoost does, or with missing=np.nan if not",
                stacklevel=2,
            )
        table = with_columns(given.table, made)
        return with_zeros_missing(table) if self.zero_as_missing else table

    def equals(self, other: "Encoding") -> bool:
        def content(own: Encoding) -> list[object]:
            lookups = [(e.column, e.feature, e.kind, e.values.tobytes()) for e in own.lookups]
            imported = own.code_columns, own.doubts_sparse
            return [dict(own.levels), lookups, own.zero_as_missing, dict(own.times), imported]

        return content(self) == content(other)

    def level_features(self, max_bin: int) -> tuple[tuple[int, int], ...]:
        """The features of level numbers, each with how many it has."""
        numbered = (each for each in self.lookups if each.kind == SETS)
        found = tuple((e.feature, int(np.nan_to_num(e.values).max(initial=0))) for e in numbered)
        if (most := max((count for _, count in found), default=0)) >= max_bin:
            raise ValueError(f"max_bin must be above {most}, for a column with as many levels")
        return found

    def sources(self, n_columns: int) -> np.ndarray:
        """The column from which each feature comes."""
        extra = [each.column for each in self.lookups if each.feature >= n_columns]
        return np.append(np.arange(n_columns), np.array(extra, np.int64))


@dataclass(frozen=True)
class Plan:
    """Columns with at most `set_levels` levels are split by sets. The others become statistics."""

    set_levels: int
    max_bin: int
    means_of: str | None  # LABELS, CLASSES or SURVIVAL; or None, for sets alone
    seed: int
    zero_as_missing: bool = False


def _level_numbers(column: Coded, max_bin: int, n_features: int) -> Iterator[np.ndarray]:
    """1, 2, ... for as many of the commonest levels as a feature has bins; the rest are missing."""
    counts = np.bincount(column.codes[column.codes != NONE], minlength=len(column.levels))
    order, size = np.argsort(-counts, kind="stable"), min(MAX_SET_LEVELS, max_bin - 1)
    for start in range(0, max(1, min(len(order), n_features * size)), size):
        kept, numbers = np.sort(order[start : start + size]), np.full(len(counts), np.nan)
        numbers[kept] = np.arange(1, len(kept) + 1)
        yield numbers


class _Statistics:
    """Leak-free means: a training row sees only the rows of its level before it in a random order.

    That order depends on the seed and the row numbers alone, and the sums are integers.
    """

    def __init__(self, given: Targets, plan: Plan) -> None:
        labels, weights = given.labels[0], given.weights
        # One key never draws the same bits twice, so any kind of sort gives the same order.
        self._order = np.argsort(derive(plan.seed, Purpose.LEVELS, np.arange(len(labels))))
        self._mass = integer_weights(np.ones(len(labels)) if weights is None else weights)
        self._prior = PRIOR_ROWS * int(self._mass.sum()) / len(labels)
        targets = list(given.labels[:_MAX_TARGETS])
        if plan.means_of == SURVIVAL:
            lower, upper = given.bounds()
            seen = upper < np.inf
            targets = [np.where(seen, upper, lower), seen.astype(np.float64)]
        elif plan.means_of == CLASSES:
            sizes = np.zeros(int(labels.max()) + 1, np.int64)
            np.add.at(sizes, labels.astype(np.intp), self._mass)
            heaviest = np.sort(np.argsort(-sizes, kind="stable")[:_MAX_TARGETS])
            targets = [(labels == label).astype(np.float64) for label in heaviest]
        self._targets = []
        for target in targets:
            mean = exact_mean(target, weights)
            # Halved, and with weights of at most 1, so that nothing can overflow.
            terms, exponent = quantise(
                (target / 2 - mean / 2) * np.ldexp(self._mass, -GRADIENT_BITS)
            )
            self._targets.append((mean, terms, GRADIENT_BITS + 1 - exponent))

    def of(self, column: Coded) -> Iterator[tuple[str, np.ndarray, Column]]:
        """Each feature's kind, its value for each level, and its value in each training row."""
        rows = self._order[column.codes[self._order] != NONE]
        keys = column.codes[rows].astype(np.min_scalar_type(len(column.levels)))  # sorted by radix
        rows = rows[np.argsort(keys, kind="stable")]
        counts = np.bincount(column.codes[rows], minlength=len(column.levels))
        ends = np.cumsum(counts)

        def sums(terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """For each level in all, and for each of `rows` before it."""
            running = np.append(0, np.cumsum(terms[rows]))
            starts = running[ends - counts]
            return running[ends] - starts, running[:-1] - starts.repeat(counts)

        masses = sums(self._mass)
        for mean, terms, exponent in self._targets:
            stored, earlier = (
                mean + np.ldexp(total / (mass + self._prior), exponent)
                for total, mass in zip(sums(terms), masses, strict=True)
            )
            # A level's first row knows nothing of it, as a new row knows nothing of an unseen one.
            training = np.full(len(column), np.nan)
            training[rows] = np.where(masses[1] > 0, earlier, np.nan)
            yield TARGET, stored, training
        # A new row has `counts` training rows beside it, and a training row one fewer.
        yield COUNT, counts * 1.0, column.look_up(np.where(counts > 1, counts - 1, np.nan), np.nan)


def fit_encoding(given: Input, targets: Targets, plan: Plan) -> tuple[Encoding, AnyTable]:
    """The encoding, and the table of features to train on."""
    given.require_readable()
    statistics, lookups, features = None, [], {}
    following = given.table.shape[1]
    for position, column in sorted(given.coded.items()):
        if plan.means_of is None or len(column.levels) <= plan.set_levels:
            each = _level_numbers(column, plan.max_bin, 1 if plan.means_of else _MAX_LEVEL_FEATURES)
            made = [(SETS, numbers, column.look_up(numbers, np.nan)) for numbers in each]
        else:
            statistics = statistics or _Statistics(targets, plan)
            made = list(statistics.of(column))
        for index, (kind, values, training) in enumerate(made):
            feature = following if index else position
            following += index > 0
            lookups.append(Lookup(position, feature, kind, values))
            features[feature] = training
    levels = {position: column.levels for position, column in sorted(given.coded.items())}
    encoding = Encoding(levels, tuple(lookups), plan.zero_as_missing, given.times)
    return encoding, encoding.table(given, features)


def encode(given: Input, encoding: Encoding) -> AnyTable:
    """The features of new rows. Levels that training did not see are missing."""
    given.require_readable()
    coded = {at: given.levels_of(at) for at in encoding.levels}
    for at in encoding.code_columns:
        coded[at] = coded[at].as_codes(encoding.levels[at], given.label(at))
    coded = {at: coded[at].matched(levels) for at, levels in encoding.levels.items()}
    check_kinds(replace(given, coded={**given.coded, **coded}), encoding.levels, encoding.times)
    coded = {at: coded[at].recoded(levels) for at, levels in encoding.levels.items()}
    features = {
        each.feature: coded[each.column].look_up(each.values, np.nan) for each in encoding.lookups
    }
    return encoding.table(given, features)
