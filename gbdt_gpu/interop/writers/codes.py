"""The numbers by which LightGBM and XGBoost know a column's categories."""

from collections.abc import Sequence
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
    Any other category's code is its position: in the file that it was imported from, or else in
    sorted order.
    """

    of_categories: np.ndarray
    # The value that has each code, as in a pandas category.
    categories: Sequence[Category]
    plain: bool = False


def _plain_columns(ensemble: Ensemble) -> set[int]:
    """The categorical columns that held plain numbers in training, and no category type or text."""
    encoding, name = ensemble.encoding, "categorical_features"
    if not encoding.categories:
        return set()
    keys = parse_params({name: ensemble.params.get(name)}).categorical_features or ()
    declared = recorded_positions(name, keys, ensemble.n_features, ensemble.feature_names)
    columns = {*declared, *encoding.code_columns} & encoding.categories.keys()
    return set(filter(encoding.holds_numbers, columns))


def _can_be_codes(categories: Sequence[Category]) -> bool:
    return all(isinstance(number, int) and 0 <= number < _MOST_CODES for number in categories)


def _refuse_recoded(ensemble: Ensemble, plain_columns: set[int], target: str) -> None:
    """These columns, as training had them, would be read as other categories or as missing."""
    categories = ensemble.encoding.categories
    if columns := [at for at in ensemble.encoding.times if categories.get(at)]:
        what, remedy = "dates or times as categories", "as text"
    elif columns := [at for at, held in categories.items() if held and interval_in(str(held[0]))]:
        what, remedy = "intervals as categories", "with other labels, as from pd.cut(labels=...)"
    elif columns := [at for at in plain_columns if not _can_be_codes(categories[at])]:
        what = f"categorical numbers other than whole ones from 0 to {_MOST_CODES - 1:,}"
        remedy = "renumbered from 0, or as a pandas category that is not in categorical_features"
    else:
        return
    raise ValueError(
        f"{target} cannot read {what}, as in {named(ensemble, columns)}; "
        f"export to ONNX, or train on them {remedy}"
    )


def _positions_as_codes(categories: Sequence[Category], lookup: Lookup) -> Codes:
    # Where each category has a number of its own, the readers count them in the file's order.
    order = np.argsort(lookup.values)
    if lookup.kind == SETS and (lookup.values[order] == np.arange(len(categories)) + 1).all():
        return Codes(np.argsort(order), [categories[at] for at in order])
    return Codes(np.arange(len(categories)), categories)


def category_codes(ensemble: Ensemble, target: str) -> dict[int, Codes]:
    """By column, in order. A model without names may be given arrays, which have only numbers."""
    plain_columns, codes = _plain_columns(ensemble), {}
    _refuse_recoded(ensemble, plain_columns, target)
    lookups = {lookup.feature: lookup for lookup in ensemble.encoding.lookups}
    for column, categories in sorted(ensemble.encoding.categories.items()):
        is_plain = column in plain_columns
        if is_plain or (not ensemble.feature_names and _can_be_codes(categories)):
            numbers = np.array(categories, np.int64)
            codes[column] = Codes(numbers, range(numbers.max(initial=-1) + 1), is_plain)
        else:
            codes[column] = _positions_as_codes(categories, lookups[column])
    return codes
