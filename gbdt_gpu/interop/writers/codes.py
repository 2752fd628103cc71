"""The numbers by which LightGBM and XGBoost know a categorical column's levels."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gbdt_gpu.data.levels import Level
from gbdt_gpu.data.spellings import interval_in
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.interop.writers.source import named
from gbdt_gpu.params import parse_params
from gbdt_gpu.params.columns import positions

# Each split takes a bit for every code up to its largest, which limits the levels that can be their
# own codes. A column that came as plain numbers is likely served so, and is worth more bits.
_CODES, _PLAIN_CODES = 1 << 16, 1 << 20


class Codes(NamedTuple):
    """Whole numbers are their own codes, so that an array of them needs no recoding."""

    of_levels: np.ndarray
    # The value that has each code, as in a pandas category.
    categories: Sequence[Level]
    # Whether they are their own codes, and training was not given them as a category type.
    is_plain: bool


def _declared(ensemble: Ensemble) -> Sequence[int]:
    name = "categorical_features"
    listed = parse_params({name: ensemble.params.get(name)}).categorical_features
    return positions(name, listed or (), ensemble.n_features, ensemble.feature_names)


def _codes(levels: Sequence[Level], is_plain: bool) -> Codes:
    limit = _PLAIN_CODES if is_plain else _CODES
    if all(isinstance(level, int) and 0 <= level < limit for level in levels):
        own = np.array(levels, np.int64)
        return Codes(own, range(own.max(initial=-1) + 1), is_plain)
    return Codes(np.arange(len(levels)), levels, False)


def level_codes(ensemble: Ensemble) -> dict[int, Codes]:
    """By column, in order."""
    columns = sorted(ensemble.encoding.levels.items())
    plain = set(_declared(ensemble) if columns and ensemble.feature_names else dict(columns))
    return {column: _codes(levels, column in plain) for column, levels in columns}


def code_notes(ensemble: Ensemble, codes: Mapping[int, Codes], target: str) -> Iterator[str]:
    listed = {at: own.categories for at, own in codes.items() if isinstance(own.categories, tuple)}
    if numbers := [at for at, own in listed.items() if not isinstance(own[0], str)]:
        yield (
            f"{target} cannot use the levels of {named(ensemble, numbers)} as codes, since some "
            "are negative, large or not whole: pass a pandas category, or else each value's "
            "position among the sorted levels"
        )
    if spans := [at for at, own in listed.items() if interval_in(str(own[0]))]:
        yield f"{target} has no intervals: pass {named(ensemble, spans)} as a category of text"
