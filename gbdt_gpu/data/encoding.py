"""Turn columns into the features that trees split on.

A column with few levels becomes one feature of level numbers, split by sets. Sets of many levels
overfit, so such a column becomes statistics instead: the mean label and the number of rows of each
level. A tree that is to be read gets several features of level numbers in their place. Either way a
feature is a table from levels to values, which the model keeps.

Calendar parts of dates, and then statistics of pairs of columns, come after all other features.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.protocol import AnyTable
from gbdt_gpu.backends.records import MAX_SET_LEVELS
from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.data import calendar
from gbdt_gpu.data.columns import Column
from gbdt_gpu.data.inputs import Input
from gbdt_gpu.data.levels import Level
from gbdt_gpu.data.pairs import Pair, fit_pairs
from gbdt_gpu.data.schema import check_kinds
from gbdt_gpu.data.statistics import COUNT, TARGET, Statistics
from gbdt_gpu.data.tables import with_columns, with_zeros_missing
from gbdt_gpu.data.targets import Targets

SETS = "sets"
KINDS = SETS, TARGET, COUNT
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


class Derived(NamedTuple):
    """A calendar part of one column, or a kind of statistic of two."""

    columns: tuple[int, ...]
    kind: str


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
    # Whether an absent sparse entry is missing, and a stored zero a number, as in XGBoost.
    absent_as_missing: bool = False
    # The columns of dates that have calendar parts.
    calendars: tuple[int, ...] = ()
    pairs: tuple[Pair, ...] = ()

    def reading(self, given: Input) -> Input:
        """The user's columns, with a sparse matrix's absent entries as the model reads them."""
        if not (self.absent_as_missing and isinstance(given.table, SparseTable)):
            return given
        return replace(given, table=replace(given.table, blank=np.nan, keeps_zeros=True))

    def table(self, given: Input, made: Mapping[int, Column]) -> AnyTable:
        """All features, from the user's columns and those made of them."""
        table = with_columns(self.reading(given).table, made)
        return with_zeros_missing(table) if self.zero_as_missing else table

    def equals(self, other: "Encoding") -> bool:
        def content(own: Encoding) -> list[object]:
            lookups = [(e.column, e.feature, e.kind, e.values.tobytes()) for e in own.lookups]
            imported = own.code_columns, own.absent_as_missing
            pairs = [(e.columns, [a.tobytes() for a in (e.cells, *e.values)]) for e in own.pairs]
            made = lookups, own.calendars, pairs
            return [dict(own.levels), made, own.zero_as_missing, dict(own.times), imported]

        return content(self) == content(other)

    def level_features(self, max_bin: int) -> tuple[tuple[int, int], ...]:
        """The features of level numbers, each with how many it has."""
        numbered = (each for each in self.lookups if each.kind == SETS)
        found = tuple((e.feature, int(np.nan_to_num(e.values).max(initial=0))) for e in numbered)
        if (most := max((count for _, count in found), default=0)) >= max_bin:
            raise ValueError(f"max_bin must be above {most}, for a column with as many levels")
        return found

    def derived(self, n_columns: int) -> dict[int, Derived]:
        """By number, the features whose splits are neither a column's threshold nor its levels."""
        found = [Derived((at,), part) for at in self.calendars for part in calendar.PARTS]
        found += [Derived(each.columns, kind) for each in self.pairs for kind in each.kinds]
        return dict(enumerate(found, n_columns + len(self.lookups) - len(self.levels)))

    def width(self, n_columns: int) -> int:
        """The number of features."""
        return n_columns + len(self.lookups) - len(self.levels) + len(self.derived(n_columns))

    def sources(self, n_columns: int, side: int = 0) -> np.ndarray:
        """The column from which each feature comes. Of a pair, `side` is 0 or -1."""
        extra = [each.column for each in self.lookups if each.feature >= n_columns]
        extra += [each.columns[side] for each in self.derived(n_columns).values()]
        return np.append(np.arange(n_columns), np.array(extra, np.int64))


@dataclass(frozen=True)
class Plan:
    """Columns with at most `set_levels` levels are split by sets. The others become statistics."""

    set_levels: int
    max_bin: int
    means_of: str | None  # LABELS, CLASSES or SURVIVAL; or None, for sets alone
    seed: int
    zero_as_missing: bool = False
    calendar_parts: bool = False
    most_pairs: int = 0


def _level_numbers(counts: np.ndarray, max_bin: int, n_features: int) -> Iterator[np.ndarray]:
    """1, 2, ... for as many of the commonest levels as a feature has bins; the rest are missing."""
    order, size = np.argsort(-counts, kind="stable"), min(MAX_SET_LEVELS, max_bin - 1)
    for start in range(0, max(1, min(len(order), n_features * size)), size):
        kept, numbers = np.sort(order[start : start + size]), np.full(len(counts), np.nan)
        numbers[kept] = np.arange(1, len(kept) + 1)
        yield numbers


def dates_of(given: Input) -> tuple[int, ...]:
    """The columns that can have calendar parts."""
    dates = (at for at, kind in given.times.items() if kind in calendar.DATES)
    return tuple(sorted(at for at in dates if at not in given.coded))


def fit_encoding(given: Input, targets: Targets, plan: Plan) -> tuple[Encoding, AnyTable]:
    """The encoding, and the table of features to train on."""
    given.require_readable()
    statistics, lookups, features = None, [], {}
    following = given.table.shape[1]
    coded = {at: own.shared(targets.team) for at, own in sorted(given.coded.items())}
    for position, column in coded.items():
        counts = column.counts(targets.team)
        if plan.means_of is None or len(column.levels) <= plan.set_levels:
            each = _level_numbers(counts, plan.max_bin, 1 if plan.means_of else _MAX_LEVEL_FEATURES)
            made = [(SETS, numbers, column.look_up(numbers, np.nan)) for numbers in each]
        else:
            statistics = statistics or Statistics(targets, plan.means_of, plan.seed)
            made = list(statistics.of(column, counts))
        for index, (kind, values, training) in enumerate(made):
            feature = following if index else position
            following += index > 0
            lookups.append(Lookup(position, feature, kind, values))
            features[feature] = training
    levels = {position: column.levels for position, column in coded.items()}
    calendars, pairs = dates_of(given) if plan.calendar_parts else (), []
    derived = [part for at in calendars for part in calendar.parts_of(given, at)]
    if plan.most_pairs and plan.means_of and len(coded) > 1:
        statistics = statistics or Statistics(targets, plan.means_of, plan.seed)
        for pair, own in fit_pairs(coded, plan.most_pairs, statistics, targets.team):
            pairs.append(pair)
            derived += own
    encoding = Encoding(levels, tuple(lookups), plan.zero_as_missing, given.times)
    encoding = replace(encoding, calendars=calendars, pairs=tuple(pairs))
    return encoding, encoding.table(given, features | dict(enumerate(derived, following)))


def encode(given: Input, encoding: Encoding) -> AnyTable:
    """The features of new rows. Levels that training did not see are missing."""
    given.require_readable()
    given = encoding.reading(given)
    coded = {at: given.levels_of(at) for at in encoding.levels}
    for at in encoding.code_columns:
        coded[at] = coded[at].as_codes(encoding.levels[at], given.label(at))
    coded = {at: coded[at].matched(levels) for at, levels in encoding.levels.items()}
    check_kinds(replace(given, coded={**given.coded, **coded}), encoding.levels, encoding.times)
    coded = {at: coded[at].recoded(levels) for at, levels in encoding.levels.items()}
    features = {
        each.feature: coded[each.column].look_up(each.values, np.nan) for each in encoding.lookups
    }
    derived = [part for at in encoding.calendars for part in calendar.parts_of(given, at)]
    derived += [each for pair in encoding.pairs for each in pair.features(coded)]
    features |= zip(encoding.derived(given.table.shape[1]), derived, strict=True)
    return encoding.table(given, features)
