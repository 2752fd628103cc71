"""A table's columns as the user knows them, and as a model reads them."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.data.encoding.encoder import Encoding, Lookup, encode
from gbdt_gpu.data.encoding.model_columns import ModelColumns
from gbdt_gpu.data.encoding.statistics import COUNT
from gbdt_gpu.data.table import times
from gbdt_gpu.data.table.categories import Category, CategoryColumn
from gbdt_gpu.data.table.host_tables import with_columns
from gbdt_gpu.data.table.inputs import InputTable, as_input
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.params.columns import positions, read_columns

# Microseconds reach about so many seconds.
_LATEST = 9e12
# Stands beside the words of free text for what it tells as a category.
WHOLE_VALUE = "(whole value)"


class Values(NamedTuple):
    """Numbers, seconds if it is a kind of `time`, or indices of `categories`. NaN is missing."""

    numbers: np.ndarray
    categories: tuple[Category, ...] | None = None
    time: str | None = None

    @property
    def is_date(self) -> bool:
        return self.time in (times.DATETIME, times.ZONED)

    def shown(self) -> np.ndarray:
        """Floats, times (in UTC if zoned), or categories with None for missing."""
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
        to_text = "{:.6g}".format if shown.dtype.kind == "f" else str
        pairs = zip(shown.tolist(), np.isnan(self.numbers), strict=True)
        return ["missing" if is_missing else to_text(value) for value, is_missing in pairs]


def name_of(ensemble: Ensemble, position: int) -> str:
    return ensemble.feature_names[position] if ensemble.feature_names else f"x[{position}]"


def position_of(ensemble: Ensemble, column: Any) -> int:
    """Of a column given by its name or position."""
    columns = read_columns("column", [column])
    return positions("column", columns, ensemble.n_features, ensemble.feature_names)[0]


def text_position(ensemble: Ensemble, column: Any) -> int:
    """The same for a column that must be free text."""
    if (position := position_of(ensemble, column)) not in ensemble.encoding.texts:
        texts = [name_of(ensemble, at) for at in ensemble.encoding.texts]
        raise ValueError(f"column {column!r} is not free text; the model's are {texts}")
    return position


def _categories(
    encoding: Encoding, position: int, features: InputTable, source: int
) -> tuple[Category, ...] | None:
    """The model's; or, of free text or an unused column, those in column `source` of `features`.

    A column of codes takes any whole number, and so has both.
    """
    known = encoding.categories.get(position)
    if known == () or position in encoding.texts:
        return features.categories_of(source).categories
    if known is None or position not in encoding.code_columns:
        return known
    present = features.categories_of(source).categories
    codes = (int(category) for category in present if str(category).removeprefix("-").isdecimal())
    return tuple(sorted({*known, *codes}))


def values_of(features: InputTable, encoding: Encoding, position: int) -> Values:
    """Of an input that is arranged as the model's columns are. Unseen categories are missing."""
    if (categories := _categories(encoding, position, features, position)) is not None:
        codes = features.categories_of(position).matched(categories).recoded(categories).codes
        numbers = np.where(codes == NONE, np.nan, codes)
    else:
        numbers = np.array(features.table.whole_column(position)[:], np.float64)
        numbers = numbers if features.table.kept is None else numbers[features.table.kept]
    return Values(numbers, categories, encoding.times.get(position))


def read_values(values: Any, ensemble: Ensemble, position: int) -> Values:
    """Some values that a user gives for a column."""
    name, encoding = name_of(ensemble, position), ensemble.encoding
    if np.ndim(values) != 1 or not len(values):
        raise ValueError(f"values must be a number of values, or list some of column {name!r}")
    features = replace(as_input([[value] for value in values]), names=(name,))
    categories, time = _categories(encoding, position, features, 0), encoding.times.get(position)
    if time == times.ZONED and np.asarray(values).dtype.kind == "M":  # in UTC, as `shown` gives
        features = replace(features, times={0: time})
    alone = Encoding({}, (), times={0: time} if time else {})
    if categories is not None:
        indices = Lookup(0, 0, COUNT, np.arange(len(categories), dtype=np.float64))
        alone = replace(alone, categories={0: categories}, lookups=(indices,))
    names = (name if ensemble.feature_names else str(position),)
    notation = replace(ensemble.notation, missing_words=())
    features = ModelColumns(names, 1, notation, alone).parse_text(features).features
    numbers = encode(features, alone).read(slice(None))[:, 0].astype(np.float64)  # type: ignore[union-attr]
    if len(unseen := np.flatnonzero(np.isnan(numbers) & (features.categories_of(0).codes != NONE))):
        raise ValueError(f"column {name!r} has no category {list(values)[unseen[0]]!r}")
    return Values(numbers, categories, time)


def with_constant(features: InputTable, position: int, grid: Values, number: float) -> InputTable:
    """The input with one value in every row of a column."""
    n_rows = features.table.shape[0]
    if grid.categories is not None:
        codes = np.full(n_rows, NONE if np.isnan(number) else number, np.int32)
        column = CategoryColumn(grid.categories, codes, True)
        return replace(features, coded={**features.coded, position: column})
    table: Any = with_columns(features.table, {position: np.full(n_rows, number)})
    return replace(features, table=table)
