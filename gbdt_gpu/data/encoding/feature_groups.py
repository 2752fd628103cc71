"""Take an encoding apart into groups of features, and put another together from such groups.

A group is what is kept or dropped as a whole: one feature of sets, the statistics that one fit made
of a column, or a pair. A feature is known by its group's content, since its number can change.
"""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.data.encoding.encoder import SETS, Encoding, Lookup
from gbdt_gpu.data.encoding.pairs import Pair
from gbdt_gpu.data.encoding.statistics import TARGET
from gbdt_gpu.data.encoding.words import Vocabularies
from gbdt_gpu.data.table.categories import Category, loose_spelling, positions_among

Group = tuple[Lookup, ...]
Categories = Mapping[int, tuple[Category, ...]]


def column_groups(
    encoding: Encoding, used: Collection[int] | None = None
) -> dict[int, list[Group]]:
    """By column: all groups, or those that have one of the `used` features."""
    groups: dict[int, list[Group]] = {column: [] for column in encoding.categories}
    previous_kind = SETS
    for lookup in encoding.lookups:
        of_column = groups[lookup.column]
        if of_column and previous_kind == TARGET:  # a fit's means come before its rarity
            of_column[-1] += (lookup,)
        else:
            of_column.append((lookup,))
        previous_kind = lookup.kind
    if used is None:
        return groups
    return {
        column: [group for group in of_column if any(lookup.feature in used for lookup in group)]
        for column, of_column in groups.items()
    }


def pair_features(encoding: Encoding, n_columns: int) -> dict[Pair, range]:
    """The numbers of each pair's features."""
    start = encoding.first_word(n_columns) - sum(len(pair.kinds) for pair in encoding.pairs)
    features = {}
    for pair in encoding.pairs:
        features[pair] = range(start, start := start + len(pair.kinds))
    return features


def used_pairs(encoding: Encoding, n_columns: int, used: Collection[int]) -> list[Pair]:
    numbered = pair_features(encoding, n_columns).items()
    return [pair for pair, features in numbered if any(feature in used for feature in features)]


def used_words(encoding: Encoding, n_columns: int, used: Collection[int]) -> Vocabularies:
    return {
        column: tuple(compress(encoding.texts[column], map(used.__contains__, features)))
        for column, features in encoding.word_features(n_columns).items()
    }


def group_content(group: Group) -> Hashable:
    return tuple((lookup.column, lookup.kind, _as_bytes(lookup.values)) for lookup in group)


def pair_content(pair: Pair) -> Hashable:
    return pair.columns, pair.kinds, pair.combinations.tobytes(), *map(_as_bytes, pair.values)


def _as_bytes(values: np.ndarray) -> bytes:
    return np.where(np.isnan(values), np.nan, values).tobytes()  # NaN has many patterns of bits


def _pair_under(pair: Pair, before: Categories, after: Categories) -> Pair:
    codes = np.divmod(pair.combinations, len(before[pair.columns[1]]))
    first, second = (
        positions_among(before[column], among=after[column])[column_codes]
        for column, column_codes in zip(pair.columns, codes, strict=True)
    )
    combinations = first * len(after[pair.columns[1]]) + second
    kept = np.flatnonzero((first != NONE) & (second != NONE))
    kept = kept[np.argsort(combinations[kept], kind="stable")]
    return replace(
        pair, combinations=combinations[kept], values=tuple(values[kept] for values in pair.values)
    )


def under_categories(encoding: Encoding, categories: Categories) -> Encoding:
    """The same features over more categories or fewer. A new one has an unseen one's values."""
    positions = {
        column: positions_among(categories[column], among=known)
        for column, known in encoding.categories.items()
    }

    def moved(lookup: Lookup) -> Lookup:
        values = np.append(lookup.values, encoding.unseen_value(lookup))
        return replace(lookup, values=values[positions[lookup.column]])

    emptied = (column for column, remaining in categories.items() if not remaining)
    return replace(
        encoding,
        categories=categories,
        lookups=tuple(map(moved, encoding.lookups)),
        pairs=tuple(_pair_under(pair, encoding.categories, categories) for pair in encoding.pairs),
        code_columns=tuple(column for column in encoding.code_columns if categories[column]),
        empty_number_columns=tuple(filter(encoding.holds_numbers, emptied)),
        respelled_columns=tuple(
            column for column in encoding.respelled_columns if categories[column]
        ),
    )


def with_groups(
    encoding: Encoding, n_columns: int, groups: Mapping[int, Sequence[Group]], pairs: Sequence[Pair]
) -> Encoding:
    """The encoding with these features. A column without groups gets an all-missing one."""
    lookups, next_feature = [], n_columns
    for column, categories in encoding.categories.items():
        blank = Lookup(column, column, SETS, np.full(len(categories), np.nan))
        first, *others = [lookup for group in groups[column] for lookup in group] or [blank]
        lookups.append(replace(first, feature=column))
        lookups += [
            replace(lookup, feature=feature) for feature, lookup in enumerate(others, next_feature)
        ]
        next_feature += len(others)
    return replace(encoding, lookups=tuple(lookups), pairs=tuple(pairs))


def _identities(encoding: Encoding, n_columns: int) -> dict[int, Hashable]:
    """For each feature that is made of columns, what it computes."""
    identities: dict[int, Hashable] = dict(encoding.derived(n_columns))
    for of_column in column_groups(encoding).values():
        for group in of_column:
            content = group_content(group)
            identities |= {lookup.feature: (content, index) for index, lookup in enumerate(group)}
    for pair, features in pair_features(encoding, n_columns).items():
        content = pair_content(pair)
        identities |= {feature: (content, index) for index, feature in enumerate(features)}
    return identities


def renumbering(source: Encoding, target: Encoding, n_columns: int) -> dict[int, int]:
    """For each feature that `source` makes, its number in `target`; or NONE, if that lacks it."""
    numbers = {identity: feature for feature, identity in _identities(target, n_columns).items()}
    identities = _identities(under_categories(source, target.categories), n_columns)
    return {feature: numbers.get(identity, NONE) for feature, identity in identities.items()}


def _used_categories(encoding: Encoding, column: int) -> tuple[Category, ...]:
    """Those that some feature tells from an unseen one."""
    categories = encoding.categories[column]
    is_used = np.zeros(len(categories), bool)
    for lookup in encoding.lookups:
        if lookup.column == column:
            is_used |= ~np.isnan(lookup.values)
    for pair in encoding.pairs:
        if column in pair.columns:
            codes = np.divmod(pair.combinations, len(encoding.categories[pair.columns[1]]))
            is_used[codes[pair.columns.index(column)]] = True
    if is_used.all() or (column in encoding.code_columns and is_used.any()):
        return categories
    # Were "OSLO" dropped from beside "Oslo", it would count as that from then on.
    spellings = {loose_spelling(categories[code]) for code in np.flatnonzero(is_used).tolist()}
    return tuple(category for category in categories if loose_spelling(category) in spellings)


def only_used(encoding: Encoding, n_columns: int, used: Collection[int]) -> Encoding:
    """With only the `used` words, the groups that have such a feature, and their categories."""
    groups, pairs = column_groups(encoding, used), used_pairs(encoding, n_columns, used)
    reduced = with_groups(encoding, n_columns, groups, pairs)
    reduced = replace(reduced, texts=used_words(encoding, n_columns, used))
    categories = {column: _used_categories(reduced, column) for column in reduced.categories}
    return under_categories(reduced, categories)


def makes_features(
    encoding: Encoding, earlier: Encoding, features: Collection[int], n_columns: int
) -> bool:
    """Whether `encoding` reads the same kinds of column, and makes these `earlier` features."""
    if (earlier.categories.keys(), earlier.times) != (encoding.categories.keys(), encoding.times):
        return False
    return NONE not in map(renumbering(earlier, encoding, n_columns).get, features)
