"""Turn columns into the features that trees split on.

A column with few categories becomes one feature of category numbers, split by sets. Sets of many
categories overfit, so such a column becomes statistics instead: the mean label and the rarity of
each category. A tree that is to be read gets several features of numbers in their place. In every
case a feature is a table from categories to values, which the model keeps.

Among many categories, a value of only one row could name a person. It is never kept.

After all other features come calendar parts, arithmetic features, statistics of pairs, and words.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import accumulate, pairwise, starmap
from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.records import MAX_SET_CATEGORIES
from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.backends.tables import AnyTable
from gbdt_gpu.data.encoding import calendar
from gbdt_gpu.data.encoding.arithmetic import Arithmetic, arithmetic_of, require_numbers, results
from gbdt_gpu.data.encoding.pairs import Pair, fit_pairs
from gbdt_gpu.data.encoding.statistics import COUNT, RARITY, TARGET, TargetStatistics
from gbdt_gpu.data.encoding.words import (
    LEAST_ROWS,
    WORD,
    Vocabularies,
    fit_vocabulary,
    free_text_columns,
    with_words,
)
from gbdt_gpu.data.table import times
from gbdt_gpu.data.table.categories import Category, CategoryColumn
from gbdt_gpu.data.table.columns import Column
from gbdt_gpu.data.table.host_tables import with_columns, with_zeros_missing
from gbdt_gpu.data.table.inputs import InputTable
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.params import Params

SETS = "sets"
KINDS = SETS, TARGET, RARITY, COUNT
# A column with more categories than this keeps none that only one row has.
FEW_CATEGORIES = 32
# A column's categories are shared among so many features of sets at most.
_MAX_SET_FEATURES = 16


@dataclass(frozen=True, eq=False)
class Lookup:
    """A feature made from a categorical column: a table with one value for each category.

    A column's first lookup takes that column's number among the features. The others follow the
    last column.
    """

    column: int
    feature: int
    kind: str  # one of KINDS
    values: np.ndarray  # NaN stands for missing


class Derived(NamedTuple):
    """A calendar part or a word of one column; or an operator, or a kind of statistic, of two."""

    columns: tuple[int, ...]
    kind: str
    word: str = ""


@dataclass(frozen=True, eq=False)
class Encoding:
    """How a table's columns become features. A fit makes it, and the model keeps it."""

    # By position, the categories of each categorical column.
    categories: Mapping[int, tuple[Category, ...]]
    lookups: tuple[Lookup, ...]
    # This applies to the features, so a categorical column's 0 stays a category.
    zero_as_missing: bool = False
    # The columns that hold dates or times, each with its kind.
    times: Mapping[int, str] = field(default_factory=dict)
    # In an imported model, the categorical columns known only by their codes. Any whole number that
    # is no category of such a column counts as its last one, since XGBoost tells it from NaN.
    code_columns: tuple[int, ...] = ()
    # Whether an absent sparse entry is missing, and a stored zero a number, as in XGBoost.
    absent_as_missing: bool = False
    # The columns of dates that have calendar parts.
    calendars: tuple[int, ...] = ()
    arithmetic: tuple[Arithmetic, ...] = ()
    pairs: tuple[Pair, ...] = ()
    # By rising position, the words of each categorical column that is free text.
    texts: Vocabularies = field(default_factory=dict)
    # The categorical columns that keep no category, and held numbers rather than text.
    empty_number_columns: tuple[int, ...] = ()
    # The categorical columns in which a training row spelled a category in another way, such as
    # OSLO for Oslo. The spelling is not kept, since it may be a value of only one row.
    respelled_columns: tuple[int, ...] = ()
    # The columns whose numbers or times a training table held as text.
    parsed_columns: tuple[int, ...] = ()

    def reading(self, inputs: InputTable) -> InputTable:
        """The user's columns, with a sparse matrix's absent entries as the model reads them."""
        if not (self.absent_as_missing and isinstance(inputs.table, SparseTable)):
            return inputs
        return replace(inputs, table=replace(inputs.table, blank=np.nan, keeps_zeros=True))

    def table(self, inputs: InputTable, made: Mapping[int, Column]) -> AnyTable:
        """All features, from the user's columns and those made of them."""
        table = with_words(with_columns(self.reading(inputs).table, made), inputs, self.texts)
        return with_zeros_missing(table) if self.zero_as_missing else table

    def category_counts(self, max_bin: int) -> dict[int, int]:
        """The features of category numbers, each with how many categories it has."""
        counts = {
            lookup.feature: int(np.nan_to_num(lookup.values).max(initial=0))
            for lookup in self.lookups
            if lookup.kind == SETS
        }
        if (most := max(counts.values(), default=0)) >= max_bin:
            raise ValueError(f"max_bin must be above {most}, for a column with as many categories")
        return counts

    def derived(self, n_columns: int) -> dict[int, Derived]:
        """By number, the calendar parts, arithmetic features, statistics of pairs and words."""
        derived = [Derived((column,), part) for column in self.calendars for part in calendar.PARTS]
        derived += [Derived((a, b), operator) for a, operator, b in self.arithmetic]
        derived += [Derived(pair.columns, kind) for pair in self.pairs for kind in pair.kinds]
        derived += [
            Derived((at,), WORD, word) for at, words in self.texts.items() for word in words
        ]
        return dict(enumerate(derived, self.first_derived(n_columns)))

    def first_derived(self, n_columns: int) -> int:
        return n_columns + len(self.lookups) - len(self.categories)

    def first_word(self, n_columns: int) -> int:
        """The number of features that are no words."""
        n_others = len(self.calendars) * len(calendar.PARTS) + len(self.arithmetic)
        return self.first_derived(n_columns) + n_others + sum(len(p.kinds) for p in self.pairs)

    def word_features(self, n_columns: int) -> dict[int, range]:
        """By column, the numbers of its words' features."""
        stops = accumulate(map(len, self.texts.values()), initial=self.first_word(n_columns))
        return dict(zip(self.texts, starmap(range, pairwise(stops)), strict=True))

    @property
    def joint_columns(self) -> list[tuple[int, int]]:
        """The two columns of each arithmetic feature, and then of each pair."""
        return [(a, b) for a, _, b in self.arithmetic] + [pair.columns for pair in self.pairs]

    def holds_numbers(self, column: int) -> bool:
        """Whether a categorical column's values are numbers, and not text."""
        return are_numbers(self.categories[column]) or column in self.empty_number_columns

    def unseen_value(self, lookup: Lookup) -> float:
        """The feature's value for a category that training did not keep."""
        return float(lookup.values[-1]) if lookup.column in self.code_columns else np.nan

    def kinds(self, n_columns: int) -> dict[int, str]:
        """By number, the kind of each feature that is made of columns."""
        derived = {feature: made.kind for feature, made in self.derived(n_columns).items()}
        return {lookup.feature: lookup.kind for lookup in self.lookups} | derived

    def width(self, n_columns: int) -> int:
        """The number of features."""
        return self.first_word(n_columns) + sum(map(len, self.texts.values()))

    def sources(self, n_columns: int, side: int = 0) -> np.ndarray:
        """The column from which each feature comes. Of two columns, `side` is 0 or -1."""
        extra = [lookup.column for lookup in self.lookups if lookup.feature >= n_columns]
        extra += [made.columns[side] for made in self.derived(n_columns).values()]
        return np.append(np.arange(n_columns), np.array(extra, np.int64))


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


def _spelled_like(column: CategoryColumn, known: Sequence[Category], label: str) -> CategoryColumn:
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


def dates_of(inputs: InputTable) -> tuple[int, ...]:
    """The columns that can have calendar parts."""
    dates = {column for column, kind in inputs.times.items() if kind in calendar.DATES}
    return tuple(sorted(dates.difference(inputs.coded)))


def fit_features(
    inputs: InputTable,
    targets: Targets,
    params: Params,
    means_of: str | None,
    *,
    known: Mapping[int, Sequence[Category]] = {},
    as_version_1: bool = False,
) -> tuple[Encoding, dict[int, Column]]:
    """The encoding, and by number the features that it makes of the training rows.

    `means_of` says what target statistics average; without it, every column is split by sets.
    `known` has the categories of an earlier model, if there is one. `as_version_1` makes the
    statistics of format version 1, for going on with a fit that has them.

    A parameter that is read here must be in `TrainingData.bin_settings` too.
    """
    inputs.require_readable()

    @cache
    def statistics() -> TargetStatistics:
        assert means_of
        return TargetStatistics(targets, means_of, params.random_state, as_version_1)

    lookups, features, coded = [], {}, {}
    empty_number_columns, respelled_columns = [], []
    next_feature = inputs.n_columns
    collective = targets.collective
    most_in_sets = min(params.max_cat_to_sets, _MAX_SET_FEATURES * _set_size(params.max_bin))
    # A tree that is to be read gets no words.
    free_texts = free_text_columns(inputs, params, collective) if means_of else []
    texts = {at: fit_vocabulary(inputs.coded[at], collective) for at in free_texts}
    for position in sorted(inputs.coded):
        whole = inputs.coded[position].shared(collective)
        earlier = known.get(position, ())
        column = _spelled_like(whole, earlier, inputs.label(position))
        by_sets = means_of is None or len(whole.categories) <= most_in_sets
        is_many = max(len(whole.categories), len({*column.categories, *earlier})) > FEW_CATEGORIES
        if (is_many or not by_sets or position in texts) and not as_version_1:
            column = column.without_rare(LEAST_ROWS if position in texts else 2, collective)
        if are_numbers(whole.categories) and not column.categories:
            empty_number_columns.append(position)
        if position not in texts and whole.is_respelled(column.categories):
            respelled_columns.append(position)
        coded[position] = column
        counts = column.counts(collective)
        if by_sets or not column.categories:
            numberings = _category_numbers(counts, params.max_bin)
            made = [(SETS, numbers, column.look_up(numbers, np.nan)) for numbers in numberings]
        else:
            made = list(statistics().of(column, counts))
        for index, (kind, by_category, by_row) in enumerate(made):
            feature = next_feature if index else position
            next_feature += index > 0
            lookups.append(Lookup(position, feature, kind, by_category))
            features[feature] = by_row
    calendars = dates_of(inputs) if params.calendar_parts else ()
    derived = [part for position in calendars for part in calendar.parts_of(inputs, position)]
    arithmetic = arithmetic_of(params, inputs.n_columns, inputs.names)
    require_numbers(inputs, arithmetic)
    derived += results(inputs, arithmetic, params.zero_as_missing)
    pairs = []
    if params.max_cat_pairs and means_of and len(coded) > 1:
        for pair, pair_features in fit_pairs(coded, params.max_cat_pairs, statistics(), collective):
            pairs.append(pair)
            derived += pair_features
    encoding = Encoding(
        categories={position: column.categories for position, column in coded.items()},
        lookups=tuple(lookups),
        zero_as_missing=params.zero_as_missing,
        times=inputs.times,
        calendars=calendars,
        arithmetic=arithmetic,
        pairs=tuple(pairs),
        texts=texts,
        empty_number_columns=tuple(empty_number_columns),
        respelled_columns=tuple(respelled_columns),
        parsed_columns=tuple(sorted(inputs.parsed)),
    )
    return encoding, features | dict(enumerate(derived, next_feature))


def _described(categories: tuple[Category, ...] | None, time_kind: str | None) -> str:
    if time_kind:
        return times.DESCRIPTIONS[time_kind]
    return "text" if categories and isinstance(categories[0], str) else "numbers"


def _check_kinds(
    inputs: InputTable,
    categories: Mapping[int, tuple[Category, ...]],
    time_kinds: Mapping[int, str],
) -> None:
    """Refuse a column that holds another kind of value than in training, unless it is empty."""
    whole_column = inputs.table.whole_column
    for position in sorted({*inputs.coded, *inputs.times, *time_kinds}):
        known, coded = categories.get(position), inputs.coded.get(position)
        wanted = _described(known, time_kinds.get(position))
        actual = _described(coded.categories if coded else None, inputs.times.get(position))
        if known == () or (wanted == actual and (coded is None or known is not None)):
            continue
        if not coded.categories if coded else np.isnan(whole_column(position)[:]).all():
            continue
        if wanted == actual:
            raise TypeError(f"{inputs.label(position)} was numeric in training, but is categorical")
        raise TypeError(f"{inputs.label(position)} held {wanted} in training, but holds {actual}")


def matched_columns(inputs: InputTable, encoding: Encoding) -> dict[int, CategoryColumn]:
    """The categorical columns under the encoding's categories. All columns' kinds are checked."""
    inputs.require_readable()
    inputs = encoding.reading(inputs)
    known = encoding.categories
    coded = {}
    for position, categories in known.items():
        column = inputs.categories_of(position)
        if position in encoding.code_columns:
            column = column.as_codes(categories, inputs.label(position))
        coded[position] = column.matched(categories)
    _check_kinds(replace(inputs, coded={**inputs.coded, **coded}), known, encoding.times)
    return {position: column.recoded(known[position]) for position, column in coded.items()}


def encoded_features(inputs: InputTable, encoding: Encoding) -> dict[int, Column]:
    """By number, the features that are made of new rows' columns, except for words."""
    coded = matched_columns(inputs, encoding)
    features = {
        lookup.feature: coded[lookup.column].look_up(lookup.values, np.nan)
        for lookup in encoding.lookups
    }
    derived = [part for column in encoding.calendars for part in calendar.parts_of(inputs, column)]
    derived += results(encoding.reading(inputs), encoding.arithmetic, encoding.zero_as_missing)
    derived += [feature for pair in encoding.pairs for feature in pair.features(coded)]
    features |= enumerate(derived, encoding.first_derived(inputs.n_columns))
    return features


def encode(inputs: InputTable, encoding: Encoding) -> AnyTable:
    """The features of new rows. Categories that the model does not know are missing."""
    return encoding.table(inputs, encoded_features(inputs, encoding))
