"""The numbers by which LightGBM and XGBoost know a categorical column's levels."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gbdt_gpu.data.encoding import SETS, Lookup
from gbdt_gpu.data.levels import Level
from gbdt_gpu.data.spellings import interval_in
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.interop.writers.source import named
from gbdt_gpu.params import parse_params
from gbdt_gpu.params.columns import positions

# Each split takes a bit for every code up to its largest.
_MOST_CODES = 1 << 20


class Codes(NamedTuple):
    """As both libraries would have them, had they been trained on the same table.

    Whole numbers that training was not given as a category type are `plain`, and their own codes.
    Any other level's code is its position: in the file that it was imported from, or else in order.
    """

    of_levels: np.ndarray
    # The value that has each code, as in a pandas category.
    categories: Sequence[Level]
    plain: bool


def _declared(ensemble: Ensemble) -> Sequence[int]:
    name = "categorical_features"
    listed = parse_params({name: ensemble.params.get(name)}).categorical_features
    declared = positions(name, listed or (), ensemble.n_features, ensemble.feature_names)
    return [*declared, *ensemble.encoding.code_columns]


def _codes(levels: Sequence[Level], lookup: Lookup, may_be_plain: bool) -> Codes:
    if may_be_plain and all(isinstance(each, int) and 0 <= each < _MOST_CODES for each in levels):
        own = np.array(levels, np.int64)
        return Codes(own, range(own.max(initial=-1) + 1), True)
    # Where each level has a number of its own, the readers count them in the order of the file.
    order = np.argsort(lookup.values)
    if lookup.kind == SETS and (lookup.values[order] == np.arange(len(levels)) + 1).all():
        return Codes(np.argsort(order), [levels[at] for at in order], False)
    return Codes(np.arange(len(levels)), levels, False)


def level_codes(ensemble: Ensemble) -> dict[int, Codes]:
    """By column, in order."""
    columns = sorted(ensemble.encoding.levels.items())
    plain = set(_declared(ensemble) if columns and ensemble.feature_names else dict(columns))
    lookups = {each.feature: each for each in ensemble.encoding.lookups}
    return {at: _codes(levels, lookups[at], at in plain) for at, levels in columns}


def code_notes(ensemble: Ensemble, codes: Mapping[int, Codes], target: str) -> Iterator[str]:
    listed = {at: own.categories for at, own in codes.items() if own.categories and not own.plain}
    numbers = {at: list(own) for at, own in listed.items() if not isinstance(own[0], str)}
    if moved := [at for at, own in numbers.items() if own != list(range(len(own)))]:
        yield (
            f"{target} knows the levels of {named(ensemble, moved)} by their positions, in order: "
            "pass a pandas category or those positions, and not the numbers themselves"
        )
    if spans := [at for at, own in listed.items() if interval_in(str(own[0]))]:
        yield f"{target} has no intervals: pass {named(ensemble, spans)} as a category of text"
