"""The encoding for a fit that goes on from an earlier model or a checkpoint.

The earlier trees keep their features, in which a new category is as unseen as it was. The rows at
hand are encoded as for a first fit, and those features are added. If they are the rows that the
earlier trees were grown on, the features are the same ones, and the whole is what that fit had.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.collective import Collective
from gbdt_gpu.backends.records import NONE
from gbdt_gpu.backends.tables import AnyTable
from gbdt_gpu.data.encoding import feature_groups
from gbdt_gpu.data.encoding.encoder import (
    SETS,
    Encoding,
    encoded_features,
    fit_features,
    matched_columns,
)
from gbdt_gpu.data.encoding.feature_groups import Group, group_content, pair_content
from gbdt_gpu.data.encoding.statistics import COUNT, TARGET
from gbdt_gpu.data.encoding.words import free_text_columns
from gbdt_gpu.data.table.categories import Category, CategoryColumn, positions_among
from gbdt_gpu.data.table.columns import Column
from gbdt_gpu.data.table.inputs import InputTable
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.params import Params


class EarlierTrees(NamedTuple):
    """What encoding must know of the trees that a fit goes on from."""

    encoding: Encoding
    split_features: Collection[int]


def _without_negative_codes(column: CategoryColumn) -> CategoryColumn:
    """To LightGBM and XGBoost, a negative number is no category."""
    return column.recoded([code for code in column.categories if not str(code).startswith("-")])


def _joined_categories(
    earlier: Encoding, column: int, new: Sequence[Category]
) -> tuple[Category, ...]:
    known = earlier.categories[column]
    categories = sorted({*known, *new})
    if column in earlier.code_columns and categories[-1] in new:
        categories.append(int(categories[-1]) + 1)  # the last code stands for all unknown ones
    return tuple(categories)


def _tells_apart(encoding: Encoding, groups: Sequence[Group], positions: np.ndarray) -> bool:
    """Whether a feature of sets gives each category at these positions a different number."""
    for lookup, *_ in groups:
        numbers = lookup.values[positions]
        numbers = numbers[~np.isnan(numbers) & (numbers != encoding.unseen_value(lookup))]
        if lookup.kind == SETS and len(np.unique(numbers)) == len(positions):
            return True
    return False


def _merged(earlier: Encoding, used: Collection[int], fitted: Encoding, n_columns: int) -> Encoding:
    """The `used` groups of the earlier encoding, and then the newly `fitted` ones."""
    categories = {
        column: _joined_categories(earlier, column, new)
        for column, new in fitted.categories.items()
    }
    old = feature_groups.under_categories(earlier, categories)
    new = feature_groups.under_categories(fitted, categories)
    groups = feature_groups.column_groups(old, used)
    for column, new_groups in feature_groups.column_groups(new).items():
        positions = positions_among(fitted.categories[column], among=categories[column])
        if len(positions) and not _tells_apart(old, groups[column], positions):
            repeated = set(map(group_content, new_groups))
            others = [group for group in groups[column] if group_content(group) not in repeated]
            groups[column] = others + new_groups
    repeated = set(map(pair_content, new.pairs))
    old_pairs = feature_groups.used_pairs(old, n_columns, used)
    pairs = [pair for pair in old_pairs if pair_content(pair) not in repeated] + list(new.pairs)
    old_words = feature_groups.used_words(old, n_columns, used)
    texts = {
        column: tuple(sorted({*old_words.get(column, ()), *new.texts.get(column, ())}))
        for column in sorted({*old.texts, *new.texts})
    }
    return replace(
        feature_groups.with_groups(old, n_columns, groups, pairs),
        texts=texts,
        empty_number_columns=tuple(sorted({*old.empty_number_columns, *new.empty_number_columns})),
        parsed_columns=tuple(sorted({*old.parsed_columns, *new.parsed_columns})),
    )


def _with_respelled(
    encoding: Encoding, coded: Mapping[int, CategoryColumn], collective: Collective
) -> Encoding:
    """The rows at hand may respell a category of any fit, and not only those that they add."""
    columns = set(encoding.respelled_columns)
    for column, categories in encoding.categories.items():
        if coded[column].shared(collective).is_respelled(categories):
            columns.add(column)
    return replace(encoding, respelled_columns=tuple(sorted(columns)))


def _renumbered(
    fitted: Encoding, features: dict[int, Column], encoding: Encoding, n_columns: int
) -> dict[int, Column]:
    """Those of a fit's training `features` that `encoding` has, by their numbers there."""
    numbers = feature_groups.renumbering(fitted, encoding, n_columns)
    return {numbers[old]: feature for old, feature in features.items() if numbers[old] != NONE}


def extend_encoding(
    inputs: InputTable,
    targets: Targets,
    params: Params,
    means_of: str | None,
    earlier: EarlierTrees,
) -> tuple[Encoding, AnyTable, tuple[int, ...]]:
    """The earlier encoding with a new fit's features added, and its features in these rows.

    Last come the earlier statistics that no new tree may split: a row's own label may be in them.
    """
    before, n_columns = earlier.encoding, inputs.n_columns
    matched_columns(inputs, before)  # for its checks
    declared = before.reading(inputs).with_categories(before.categories)
    coded = {column: declared.coded[column] for column in before.categories}
    coded |= {column: _without_negative_codes(coded[column]) for column in before.code_columns}
    declared = replace(declared, coded=coded)
    # What was free text stays so, however few of these rows show it.
    texts = {*free_text_columns(declared, params, targets.collective), *before.texts}
    texts &= {at for at in coded if not before.holds_numbers(at)}
    params = replace(params, calendar_parts=False, arithmetic_features=None, text_features=[*texts])
    fitted, features = fit_features(declared, targets, params, means_of, known=before.categories)
    encoding = _merged(before, earlier.split_features, fitted, n_columns)
    encoding = _with_respelled(encoding, coded, targets.collective)
    leak_free = _renumbered(fitted, features, encoding, n_columns)
    kinds = encoding.kinds(n_columns)
    barred = [i for i, kind in kinds.items() if kind in (TARGET, COUNT) and i not in leak_free]
    if COUNT in kinds.values():
        old, old_features = fit_features(declared, targets, params, means_of, as_version_1=True)
        leak_free = _renumbered(old, old_features, encoding, n_columns) | leak_free
    table = encoding.table(inputs, encoded_features(inputs, encoding) | leak_free)
    return encoding, table, tuple(barred)
