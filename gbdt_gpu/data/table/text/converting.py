"""Turn the distinct values of a frame's text columns into numbers or seconds."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gbdt_gpu.data.table import times
from gbdt_gpu.data.table.categories import CategoryColumn
from gbdt_gpu.data.table.text import agreement, dates, numerals
from gbdt_gpu.data.table.text.date_order import ORDERS
from gbdt_gpu.data.table.text.judging import NUMBERS, kind_of_text
from gbdt_gpu.data.table.text.texts import Survey, TextError, cleaned, shown_in
from gbdt_gpu.data.table.values import read_column

_STYLE_NAMES = {
    ".": "a decimal point",
    ",": "a decimal comma",
    "dmy": "the day before the month",
    "mdy": "the month before the day",
    "ymd": "the year first",
}
_CONVERTERS = {
    NUMBERS: "pd.to_numeric, or read_csv's decimal, thousands and na_values",
    times.DURATION: "pd.to_timedelta",
}
_DATE_CONVERTER = "pd.to_datetime and its format"


class Converted(NamedTuple):
    values: np.ndarray  # one for each category, with NaN for missing
    time_kind: str | None
    style: str | None  # the decimal mark, or the order of day and month, if the text shows one
    unit: str | None = None  # as in `data.table.units`


def _texts(column: CategoryColumn) -> pa.ChunkedArray:
    return pa.chunked_array([pa.array(column.categories, pa.large_string())])


def kind_of_column(
    column: CategoryColumn, row_counts: np.ndarray, digits_are_codes: bool
) -> str | None:
    """As `kind_of_text`: NUMBERS, a kind of time, or None for categories."""
    return kind_of_text(_texts(column), row_counts, digits_are_codes)


def _numbers(
    texts: pa.ChunkedArray, mark: str | None, survey: Survey, usual_mark: str | None
) -> tuple[pa.ChunkedArray, str | None]:
    try:
        numbers = numerals.read_numbers(texts, mark, numerals.NO_SEPARATOR, survey, usual_mark)
    except TextError as error:
        return numerals.read_booleans(texts, error), None
    has_points = pa.types.is_floating(numbers.values.type)
    return numbers.values, numbers.shown or ("." if has_points else None)


class Converter:
    """Parses the text columns of one table. What one shows of its style may settle another's.

    `styles` and `units` are those of training, by column name. They are never overruled, so that a
    row is read the same in any batch.
    """

    def __init__(
        self,
        columns: Mapping[int, CategoryColumn],
        names: Sequence[str],
        styles: Mapping[str, str],
        units: Mapping[str, str],
    ) -> None:
        self._columns = {position: cleaned(_texts(column)) for position, column in columns.items()}
        self._names, self._styles, self._units = names, styles, units

    def _survey(self, position: int, signs: Mapping[str, str]) -> set[str]:
        anywhere = (sign for texts in self._columns.values() for sign in shown_in(texts, signs))
        return shown_in(self._columns[position], signs) or set(anywhere)

    def _converted(self, position: int, kind: str | None, label: str) -> Converted:
        texts, name = self._columns[position], self._names[position]
        style, survey = self._styles.get(name), partial(self._survey, position)
        if kind == NUMBERS:
            usual_mark = numerals.trained_mark(self._styles, name)
            values, style = _numbers(texts, style and usual_mark, survey, usual_mark)
        else:
            order = style if style in ORDERS else None
            values, style = dates.read_times(texts, kind, order, survey)
        numbers, time_kind = read_column(values, label)
        assert not isinstance(numbers, CategoryColumn)
        floats, unit = np.asarray(numbers[:], np.float64), None
        if kind == NUMBERS:
            unit = agreement.unit_to_keep(texts, floats, earlier=self._units.get(name))
        return Converted(floats, time_kind, style, unit)

    def _quoted(self, position: int, error: TextError) -> str:
        text = f"{self._columns[position][error.row].as_py()!r:.60}"
        return f"{text}, which {error.doubt}" if error.doubt else text

    def for_training(self, position: int, kind: str, label: str) -> Converted:
        """`kind` is as `kind_of_column` gives it."""
        try:
            return self._converted(position, None if kind == times.DATETIME else kind, label)
        except TextError as error:
            raise ValueError(
                f"{label} holds {times.NOUNS.get(kind, kind)} as text, but has "
                f"{self._quoted(position, error)}; convert the column, as with "
                f"{_CONVERTERS.get(kind, _DATE_CONVERTER)}, or name it in categorical_features"
            ) from None

    def _require_trained_unit(self, position: int, label: str) -> None:
        trained = self._units.get(self._names[position])
        try:
            agreement.require_trained_unit(self._columns[position], trained)
        except TextError as error:
            fault = f"{label} has {self._quoted(position, error)}; {error.remedy}"
            raise ValueError(fault) from None

    def as_in_training(self, position: int, time_kind: str | None, label: str) -> Converted:
        """As that kind of time, or else as numbers."""
        kind = time_kind or NUMBERS
        try:
            if kind == NUMBERS:
                self._require_trained_unit(position, label)
            return self._converted(position, kind, label)
        except TextError as error:
            style = self._styles.get(self._names[position])
            written = f", written with {_STYLE_NAMES[style]}" if style else ""
            raise (ValueError if error.doubt else TypeError)(
                f"{label} held {times.DESCRIPTIONS.get(kind, kind)} in training{written}, but "
                f"holds text such as {self._quoted(position, error)}; correct it, or convert the "
                f"column, as with {_CONVERTERS.get(kind, _DATE_CONVERTER)}"
            ) from None
