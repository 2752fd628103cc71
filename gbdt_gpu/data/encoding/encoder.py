"""Turn columns into the features that trees split on.

A column with few categories becomes one feature of category numbers, split by sets. Sets of many
categories overfit, so such a column becomes statistics instead: the mean label and the rarity of
each category. A tree that is to be read gets several features of numbers in their place. Either way
a feature is a table from categories to values, which the model keeps.

Among many categories, a value of only one row could name a person. It is never kept.

Calendar parts of dates, and then statistics of pairs of columns, come after all other features.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.protocol import AnyTable
from gbdt_gpu.backends.records import MAX_SET_CATEGORIES
from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.data.encoding import calendar
from gbdt_gpu.data.encoding.pairs import Pair, fit_pairs
from gbdt_gpu.data.encoding.schema import check_kinds
from gbdt_gpu.data.encoding.statistics import COUNT, RARITY, TARGET, Statistics
from gbdt_gpu.data.table.categories import Category, Coded
from gbdt_gpu.data.table.columns import Column, Picked
from gbdt_gpu.data.table.host_tables import HostTable, with_columns, with_zeros_missing
from gbdt_gpu.data.table.inputs import Input
from gbdt_gpu.data.targets.targets import Targets

SETS = "sets"
KINDS = SETS, TARGET, RARITY, COUNT
# A column with more categories than this keeps none that only one row has.
FEW_CATEGORIES = 32
# A column's categories are shared among so many features of sets at most.
_MAX_SET_FEATURES = 16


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
    categories: Mapping[int, tuple[Category, ...]]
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
    # The categorical columns that keep no category, and held numbers rather than text.
    empty_number_columns: tuple[int, ...] = ()
    # The categorical columns in which a training row spelled a category in another way, such as
    # OSLO for Oslo. The spelling is not kept, since it may be a value of only one row.
    respelled_columns: tuple[int, ...] = ()
    # The columns whose numbers or times a training table held as text.
    parsed_columns: tuple[int, ...] = ()

    def reading(self, given: Input) -> Input:
        """The user's columns, with a sparse matrix's absent entries as the model reads them."""
        if not (self.absent_as_missing and isinstance(given.table, SparseTable)):
            return given
        return replace(given, table=replace(given.table, blank=np.nan, keeps_zeros=True))

    def table(self, given: Input, made: Mapping[int, Column]) -> AnyTable:
        """All features, from the user's columns and those made of them."""
        table = with_columns(self.reading(given).table, made)
        return with_zeros_missing(table) if self.zero_as_missing else table

    def category_features(self, max_bin: int) -> tuple[tuple[int, int], ...]:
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
        return dict(enumerate(found, n_columns + len(self.lookups) - len(self.categories)))

    def holds_numbers(self, column: int) -> bool:
        """Whether a categorical column's values are numbers, and not text."""
        return are_numbers(self.categories[column]) or column in self.empty_number_columns

    def unseen_value(self, lookup: Lookup) -> float:
        """What a category gets that the column does not list."""
        return float(lookup.values[-1]) if lookup.column in self.code_columns else np.nan

    def kinds(self, n_columns: int) -> dict[int, str]:
        """By number, the kind of each feature that is made of columns."""
        derived = {feature: made.kind for feature, made in self.derived(n_columns).items()}
        return {lookup.feature: lookup.kind for lookup in self.lookups} | derived

    def width(self, n_columns: int) -> int:
        """The number of features."""
        return n_columns + len(self.lookups) - len(self.categories) + len(self.derived(n_columns))

    def sources(self, n_columns: int, side: int = 0) -> np.ndarray:
        """The column from which each feature comes. Of a pair, `side` is 0 or -1."""
        extra = [each.column for each in self.lookups if each.feature >= n_columns]
        extra += [each.columns[side] for each in self.derived(n_columns).values()]
        return np.append(np.arange(n_columns), np.array(extra, np.int64))


@dataclass(frozen=True)
class Plan:
    """Columns with at most `max_cat_to_sets` levels are split by sets. The others become statistics."""

    max_cat_to_sets: int
    max_bin: int
    means_of: str | None  # LABELS, CLASSES or SURVIVAL; or None, for sets alone
    seed: int
    zero_as_missing: bool = False
    calendar_parts: bool = False
    most_pairs: int = 0
    # Whether to make the statistics of format version 1, for going on with a fit that has them.
    as_version_1: bool = False


def _set_size(max_bin: int) -> int:
    return min(MAX_SET_CATEGORIES, max_bin - 1)


def _category_numbers(counts: np.ndarray, max_bin: int) -> Iterator[np.ndarray]:
    """For each feature, 1, 2, ... for as many categories as it has bins, the commonest first."""
    order, size = np.argsort(-counts, kind="stable"), _set_size(max_bin)
    for start in range(0, max(1, min(len(order), _MAX_SET_FEATURES * size)), size):
        kept, numbers = np.sort(order[start : start + size]), np.full(len(counts), np.nan)
        numbers[kept] = np.arange(1, len(kept) + 1)
        yield numbers


def are_numbers(categories: Sequence[Category]) -> bool:
    return bool(categories) and not isinstance(categories[0], str)


def _spelled_like(column: Coded, known: Sequence[Category], label: str) -> Coded:
    """With the `known` categories of an earlier model as that writes them, and the new ones."""
    if not known or (spellings := column.spellings(known)) is None:
        return column
    if None in spellings:
        word = column.categories[spellings.index(None)]
        raise TypeError(
            f"the categories of {label} are numbers in init_model, so {word!r} cannot join them; "
            "give it a number, or make it missing"
        )
    return column.renamed(spellings)


def dates_of(given: Input) -> tuple[int, ...]:
    """The columns that can have calendar parts."""
    dates = (at for at, kind in given.times.items() if kind in calendar.DATES)
    return tuple(sorted(at for at in dates if at not in given.coded))


def _parsed_columns(given: Input) -> tuple[int, ...]:
    """Parsed text is known by its form: each row picks the number of its distinct value."""
    source = given.table.source if isinstance(given.table, HostTable) else None
    columns = enumerate(source if isinstance(source, tuple) else ())
    return tuple(at for at, column in columns if isinstance(column, Picked))


def fit_features(
    given: Input, targets: Targets, plan: Plan, known: Mapping[int, Sequence[Category]]
) -> tuple[Encoding, dict[int, Column]]:
    """The encoding, and by number the features that it makes of the training rows.

    `known` has the categories of an earlier model, if there is one.
    """
    given.require_readable()

    @cache
    def statistics() -> Statistics:
        assert plan.means_of
        return Statistics(targets, plan.means_of, plan.seed, plan.as_version_1)

    lookups, features, coded, empty_number_columns, respelled_columns = [], {}, {}, [], []
    following, collective = given.table.shape[1], targets.collective
    most_in_sets = min(plan.max_cat_to_sets, _MAX_SET_FEATURES * _set_size(plan.max_bin))
    for position in sorted(given.coded):
        whole, earlier = given.coded[position].shared(collective), known.get(position, ())
        column = _spelled_like(whole, earlier, given.label(position))
        by_sets = plan.means_of is None or len(whole.categories) <= most_in_sets
        is_many = max(len(whole.categories), len({*column.categories, *earlier})) > FEW_CATEGORIES
        if (is_many or not by_sets) and not plan.as_version_1:
            column = column.without_singletons(collective)
        if are_numbers(whole.categories) and not column.categories:
            empty_number_columns.append(position)
        if whole.is_respelled(column.categories):
            respelled_columns.append(position)
        coded[position], counts = column, column.counts(collective)
        if by_sets or not column.categories:
            numberings = _category_numbers(counts, plan.max_bin)
            made = [(SETS, numbers, column.look_up(numbers, np.nan)) for numbers in numberings]
        else:
            made = list(statistics().of(column, counts))
        for index, (kind, values, training) in enumerate(made):
            feature = following if index else position
            following += index > 0
            lookups.append(Lookup(position, feature, kind, values))
            features[feature] = training
    calendars, pairs = dates_of(given) if plan.calendar_parts else (), []
    derived = [part for at in calendars for part in calendar.parts_of(given, at)]
    if plan.most_pairs and plan.means_of and len(coded) > 1:
        for pair, pair_features in fit_pairs(coded, plan.most_pairs, statistics(), collective):
            pairs.append(pair)
            derived += pair_features
    encoding = Encoding(
        categories={position: column.categories for position, column in coded.items()},
        lookups=tuple(lookups),
        zero_as_missing=plan.zero_as_missing,
        times=given.times,
        calendars=calendars,
        pairs=tuple(pairs),
        empty_number_columns=tuple(empty_number_columns),
        respelled_columns=tuple(respelled_columns),
        parsed_columns=_parsed_columns(given),
    )
    return encoding, features | dict(enumerate(derived, following))


def fit_encoding(given: Input, targets: Targets, plan: Plan) -> tuple[Encoding, AnyTable]:
    """The encoding, and the table of features to train on."""
    encoding, features = fit_features(given, targets, plan, known={})
    return encoding, encoding.table(given, features)


def matched_columns(given: Input, encoding: Encoding) -> dict[int, Coded]:
    """The categorical columns under the encoding's categories. All columns' kinds are checked."""
    given.require_readable()
    given = encoding.reading(given)
    coded = {at: given.categories_of(at) for at in encoding.categories}
    for at in encoding.code_columns:
        coded[at] = coded[at].as_codes(encoding.categories[at], given.label(at))
    coded = {at: coded[at].matched(levels) for at, levels in encoding.categories.items()}
    check_kinds(replace(given, coded={**given.coded, **coded}), encoding.categories, encoding.times)
    return {at: coded[at].recoded(levels) for at, levels in encoding.categories.items()}


def encoded_features(given: Input, encoding: Encoding) -> dict[int, Column]:
    """By number, the features that are made of new rows' columns."""
    coded = matched_columns(given, encoding)
    features = {
        each.feature: coded[each.column].look_up(each.values, np.nan) for each in encoding.lookups
    }
    derived = [part for at in encoding.calendars for part in calendar.parts_of(given, at)]
    derived += [each for pair in encoding.pairs for each in pair.features(coded)]
    features |= zip(encoding.derived(given.table.shape[1]), derived, strict=True)
    return features


def encode(given: Input, encoding: Encoding) -> AnyTable:
    """The features of new rows. Categories that the model does not know are missing."""
    return encoding.table(given, encoded_features(given, encoding))
