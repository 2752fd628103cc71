"""The numbers by which LightGBM and XGBoost know a categorical column's levels."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gbdt_gpu.data.encoding.encoder import SETS, Lookup
from gbdt_gpu.data.table.categories import Category
from gbdt_gpu.data.table.spellings import interval_in
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.interop.writers.source import named
from gbdt_gpu.params import parse_params
from gbdt_gpu.params.columns import recorded_positions

# Each split takes a bit for every code up to its largest.
_MOST_CODES = 1 << 20


class Codes(NamedTuple):
    """As both libraries would have them, had they been trained on the same table.

    Whole numbers that training was not given as a category type are `plain`, and their own codes.
    Any other level's code is its position: in the file that it was imported from, or else in order.
    """

    of_categories: np.ndarray
    # The value that has each code, as in a pandas category.
    categories: Sequence[Category]
    plain: bool


def declared_numbers(ensemble: Ensemble) -> set[int]:
    """The categorical columns that held plain numbers in training, and no category type or text."""
    levels, name = ensemble.encoding.categories, "categorical_features"
    listed = parse_params({name: ensemble.params.get(name)}).categorical_features if levels else ()
    declared = recorded_positions(name, listed or (), ensemble.n_features, ensemble.feature_names)
    columns = {*declared, *ensemble.encoding.code_columns} & levels.keys()
    return {column for column in columns if ensemble.encoding.holds_numbers(column)}


def _can_be_codes(levels: Sequence[Category]) -> bool:
    return all(isinstance(level, int) and 0 <= level < _MOST_CODES for level in levels)


def _refuse_recoded(ensemble: Ensemble, plain_columns: set[int], target: str) -> None:
    """These columns, as training had them, would be read as other levels or as missing."""
    levels = ensemble.encoding.categories
    spans = [at for at in levels if levels[at] and interval_in(str(levels[at][0]))]
    for columns, what, remedy in (
        (
            [at for at in ensemble.encoding.times if levels.get(at)],
            "dates or times as categories",
            "as text",
        ),
        (spans, "intervals as categories", "with other labels, as from pd.cut(labels=...)"),
        (
            [at for at in plain_columns if not _can_be_codes(levels[at])],
            f"categorical numbers other than whole ones from 0 to {_MOST_CODES - 1:,}",
            "renumbered from 0, or as a pandas category that is not in categorical_features",
        ),
    ):
        if columns:
            raise ValueError(
                f"{target} cannot read {what}, as in {named(ensemble, columns)}; "
                f"export to ONNX, or train on them {remedy}"
            )


def _numbers_as_codes(levels: Sequence[Category], plain: bool) -> Codes:
    numbers = np.array(levels, np.int64)
    return Codes(numbers, range(numbers.max(initial=-1) + 1), plain)


def _positions_as_codes(levels: Sequence[Category], lookup: Lookup) -> Codes:
    # Where each level has a number of its own, the readers count them in the order of the file.
    order = np.argsort(lookup.values)
    if lookup.kind == SETS and (lookup.values[order] == np.arange(len(levels)) + 1).all():
        return Codes(np.argsort(order), [levels[at] for at in order], plain=False)
    return Codes(np.arange(len(levels)), levels, plain=False)


def level_codes(ensemble: Ensemble, target: str) -> dict[int, Codes]:
    """By column, in order. A model without names may be given arrays, which have only numbers."""
    plain_columns, codes = declared_numbers(ensemble), {}
    _refuse_recoded(ensemble, plain_columns, target)
    lookups = {lookup.feature: lookup for lookup in ensemble.encoding.lookups}
    for column, levels in sorted(ensemble.encoding.categories.items()):
        if column in plain_columns or (not ensemble.feature_names and _can_be_codes(levels)):
            codes[column] = _numbers_as_codes(levels, plain=column in plain_columns)
        else:
            codes[column] = _positions_as_codes(levels, lookups[column])
    return codes


def code_notes(ensemble: Ensemble, codes: Mapping[int, Codes], target: str) -> Iterator[str]:
    moved = [
        column
        for column, (_, categories, _) in codes.items()
        if categories
        and not isinstance(categories[0], str)
        and list(categories) != list(range(len(categories)))
    ]
    if moved:
        yield (
            f"{target} knows the levels of {named(ensemble, moved)} by their positions, in order: "
            "pass a pandas category or those positions, and not the numbers themselves"
        )
