"""A table's columns as the user knows them, and as a model reads them."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.data.encoding.encoder import Encoding, Lookup, encode
from gbdt_gpu.data.encoding.parsing_text import parse_as_in_training
from gbdt_gpu.data.encoding.statistics import COUNT
from gbdt_gpu.data.table import times
from gbdt_gpu.data.table.categories import Category, Coded
from gbdt_gpu.data.table.host_tables import with_columns
from gbdt_gpu.data.table.inputs import Input, as_input
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.params.columns import positions, read_columns

# Microseconds reach about so many seconds.
_LATEST = 9e12


class Values(NamedTuple):
    """Numbers, seconds if it is a kind of `time`, or places among `levels`. NaN is missing."""

    numbers: np.ndarray
    categories: tuple[Category, ...] | None = None
    time: str | None = None

    @property
    def is_date(self) -> bool:
        return self.time in (times.DATETIME, times.ZONED)

    def shown(self) -> np.ndarray:
        """Floats; datetime64, in UTC if zoned, or timedelta64; or levels, with None for missing."""
        if self.categories is not None and not self.time:
            codes = np.nan_to_num(self.numbers, nan=NONE).astype(np.int64)
            return np.array([*self.categories, None], object)[codes]  # type: ignore[no-any-return]
        if not self.time:
            return self.numbers
        seconds = self.numbers
        if self.categories is not None:
            seconds = Values(seconds, self.categories).shown().astype(np.float64)
        known = np.abs(seconds) < _LATEST
        ticks = np.rint(np.where(known, seconds, 0) * 1e6).astype(np.int64)
        kind = "M8[us]" if self.is_date else "m8[us]"
        return np.where(known, ticks, np.iinfo(np.int64).min).view(kind)

    def texts(self) -> list[str]:
        shown = self.shown()
        if shown.dtype.kind == "M":
            shown = np.datetime_as_string(shown, "auto")
        said = (f"{each:.6g}" if shown.dtype.kind == "f" else str(each) for each in shown.tolist())
        absent = np.isnan(self.numbers).tolist()
        return ["missing" if gap else text for text, gap in zip(said, absent, strict=True)]


def name_of(ensemble: Ensemble, position: int) -> str:
    return ensemble.feature_names[position] if ensemble.feature_names else f"x[{position}]"


def position_of(ensemble: Ensemble, column: Any) -> int:
    """Of a column given by its name or position."""
    listed = read_columns("column", [column])
    return positions("column", listed, ensemble.n_features, ensemble.feature_names)[0]


def _levels(
    encoding: Encoding, position: int, given: Input, at: int
) -> tuple[Category, ...] | None:
    """The model's; or, of a column that it does not use, those in `given` at `at`.

    A column of codes takes any whole number, and so has both.
    """
    known = encoding.categories.get(position)
    if known == ():
        return given.categories_of(at).categories
    if known is None or position not in encoding.code_columns:
        return known
    own = given.categories_of(at).categories
    codes = (int(each) for each in own if str(each).removeprefix("-").isdecimal())
    return tuple(sorted({*known, *codes}))


def values_of(given: Input, encoding: Encoding, position: int) -> Values:
    """Of an input that is arranged as the model's columns are. Unseen levels are missing."""
    if (levels := _levels(encoding, position, given, position)) is not None:
        codes = given.categories_of(position).matched(levels).recoded(levels).codes
        return Values(np.where(codes == NONE, np.nan, codes), levels, encoding.times.get(position))
    numbers = np.array(given.table.whole_column(position)[:], np.float64)
    numbers = numbers if given.table.kept is None else numbers[given.table.kept]
    return Values(numbers, None, encoding.times.get(position))


def read_values(listed: Any, ensemble: Ensemble, position: int) -> Values:
    """Some values that a user gives for a column."""
    name, encoding = name_of(ensemble, position), ensemble.encoding
    if np.ndim(listed) != 1 or not len(listed):
        raise ValueError(f"values must be a number of values, or list some of column {name!r}")
    given = replace(as_input([[each] for each in listed]), names=(name,))
    levels, time = _levels(encoding, position, given, 0), encoding.times.get(position)
    if time == times.ZONED and np.asarray(listed).dtype.kind == "M":  # in UTC, as `shown` gives
        given = replace(given, times={0: time})
    alone = Encoding({}, (), times={0: time} if time else {})
    if levels is not None:
        places = Lookup(0, 0, COUNT, np.arange(len(levels), dtype=np.float64))
        alone = replace(alone, categories={0: levels}, lookups=(places,))
    style_name = name if ensemble.feature_names else str(position)
    given = parse_as_in_training(given, alone, [style_name], ensemble.notation.styles).features
    numbers = encode(given, alone).read(slice(None))[:, 0].astype(np.float64)  # type: ignore[union-attr]
    if len(unseen := np.flatnonzero(np.isnan(numbers) & (given.categories_of(0).codes != NONE))):
        raise ValueError(f"column {name!r} has no level {list(listed)[unseen[0]]!r}")
    return Values(numbers, levels, time)


def with_constant(given: Input, position: int, like: Values, number: float) -> Input:
    """The input with one value in every row of a column."""
    n_rows = given.table.shape[0]
    if like.categories is not None:
        codes = np.full(n_rows, NONE if np.isnan(number) else number, np.int32)
        return replace(given, coded={**given.coded, position: Coded(like.categories, codes, True)})
    table: Any = with_columns(given.table, {position: np.full(n_rows, number)})
    return replace(given, table=table)
