"""Read one value of a model's column, if it is plain, without making a column of it.

A value is *plain* if it means the same whatever the other rows and columns hold: a number, a date
in ISO 8601, a category. Others, such as 1,234 and 01/02/24, are not, and neither is a value that is
at fault. They raise `NotPlainError`, and are left to `ModelColumns.read`.
"""

import datetime as dt
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from math import inf, nan
from typing import Any

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.data.encoding.model_columns import ModelColumns
from gbdt_gpu.data.table import times
from gbdt_gpu.data.table.categories import by_loose_spelling, by_number, loose_spelling
from gbdt_gpu.data.table.columns import EXACT_LIMIT
from gbdt_gpu.data.table.hashed_categories import are_hashed, as_hashed
from gbdt_gpu.data.table.objects import as_text, is_missing
from gbdt_gpu.data.table.sentinels import numbers_among
from gbdt_gpu.data.table.units import fraction_limit

# Gives a numeric column's number, or NaN; or the code of a categorical column's category, or NONE.
Reader = Callable[[Any], Any]

_EXACT_TYPES = frozenset(
    {float, int, bool, np.float64, np.bool_, *(np.dtype(code).type for code in "bBhHiIlLqQ")}
)
_NUMERAL = re.compile(r"-?\d{1,15}(\.\d{1,20})?", re.A)
_CLOCK = r"([01]\d|2[0-3]):\d\d(:\d\d(\.\d{1,6})?)?"
_ISO_TIME = re.compile(_CLOCK, re.A)
_ISO_DATE = re.compile(rf"\d{{4}}-\d\d-\d\d([T ]{_CLOCK}(Z|[+-]\d\d:[0-5]\d)?)?", re.A)


class NotPlainError(Exception):
    """The value needs the ordinary encoder, which reads it or says what is wrong with it."""


def _missing(value: Any) -> float:
    if is_missing(value):
        return nan
    raise NotPlainError


class _Numbers:
    """Reads a column that held numbers in training."""

    def __init__(self, columns: ModelColumns, position: int) -> None:
        self._missing_words = frozenset(columns.notation.missing_words)
        self._sentinels = frozenset(numbers_among(columns.notation.missing_words))
        self._has_long_sentinels = any(abs(number) >= EXACT_LIMIT for number in self._sentinels)
        assert columns.names is not None
        styles, units = columns.notation.styles, columns.notation.units
        self._limit = fraction_limit(units.get(columns.names[position])) or inf
        # The text 1.234 is simply that, but not beside decimal commas, nor for percentages.
        self._takes_numerals = "," not in styles.values() and self._limit == inf
        # Categories and sentinels are matched in the precision of a whole column.
        is_matched = bool(self._sentinels) or position in columns.encoding.categories
        self._types = _EXACT_TYPES if is_matched else _EXACT_TYPES | {np.float32}

    def read(self, value: Any) -> float:
        if type(value) in self._types:
            try:
                number = float(value)
            except OverflowError:
                raise NotPlainError from None
            if self._has_long_sentinels and abs(number) >= EXACT_LIMIT:  # it may be rounded
                raise NotPlainError
            if abs(number) > self._limit:
                raise NotPlainError
            return nan if number in self._sentinels else number
        if type(value) is not str:
            return _missing(value)
        if value in self._missing_words:
            return nan
        is_numeral = self._takes_numerals and _NUMERAL.fullmatch(value)
        if is_numeral and (number := float(value)) not in self._sentinels:
            return number
        raise NotPlainError


class _Times:
    """Reads a column that held dates, times or durations in training, as seconds."""

    def __init__(self, kind: str, missing_words: Sequence[str]) -> None:
        self._kind, self._missing_words = kind, frozenset(missing_words)

    def read(self, value: Any) -> float:
        if type(value) is str:
            if value in self._missing_words:
                return nan
            value = self._parsed(value)
        elif not isinstance(value, dt.date | dt.time | dt.timedelta) or is_missing(value):
            return _missing(value)
        seconds, kind = times.from_object(value, label="")
        if kind != self._kind:
            raise NotPlainError
        return seconds

    @staticmethod
    def _parsed(text: str) -> dt.datetime | dt.time:
        try:
            if _ISO_DATE.fullmatch(text):
                return dt.datetime.fromisoformat(text)
            if _ISO_TIME.fullmatch(text):
                return dt.time.fromisoformat(text)
        except ValueError:  # no such day
            pass
        raise NotPlainError


class _NumberCategories:
    """Reads a categorical column of numbers or times."""

    def __init__(self, columns: ModelColumns, position: int, read_number: Reader) -> None:
        known = columns.encoding.categories[position]
        self._codes = {category: code for code, category in enumerate(known)}
        self._read_number = read_number
        self._holds_codes = position in columns.encoding.code_columns

    def read(self, value: Any) -> int:
        number = self._read_number(value)
        if type(value) is int and number == number:
            number = value  # which may be too long for a float
        elif abs(number) >= EXACT_LIMIT:
            raise NotPlainError
        code = self._codes.get(number, NONE)
        if code == NONE and self._holds_codes and number == number:
            if number % 1:
                raise NotPlainError
            return len(self._codes) - 1
        return code


class _TextCategories:
    """Reads a categorical column of text."""

    def __init__(self, columns: ModelColumns, position: int) -> None:
        self._known, words = columns.encoding.categories[position], columns.notation.missing_words
        self._codes = {category: code for code, category in enumerate(self._known)}
        self._exact_codes = self._codes | dict.fromkeys(words, NONE)
        self._takes_numbers = not numbers_among(words) and position not in columns.encoding.texts

    def _only_matches(self, matches: dict[Any, list[str]]) -> dict[Any, int]:
        return {key: self._codes[texts[0]] for key, texts in matches.items() if len(texts) == 1}

    @cached_property
    def _loose_codes(self) -> dict[object, int]:
        return self._only_matches(by_loose_spelling(self._known))

    @cached_property
    def _number_codes(self) -> dict[int | float, int]:
        return self._only_matches(by_number(self._known)) if self._takes_numbers else {}

    def read(self, value: Any) -> int:
        if isinstance(value, str):
            text = value if type(value) is str else as_text(value)
            if (code := self._exact_codes.get(text)) is not None:
                return code
            try:
                text.encode()
            except UnicodeError:
                raise NotPlainError from None
            if are_hashed(self._known):
                return self._codes.get(as_hashed(text), NONE)
            return self._loose_codes.get(loose_spelling(text), NONE)
        if is_missing(value):
            return NONE
        if type(value) is int and value in self._number_codes:  # as JSON may have a postcode
            return self._number_codes[value]
        raise NotPlainError


def reader_for(columns: ModelColumns, position: int) -> Reader:
    encoding = columns.encoding
    is_categorical = position in encoding.categories
    read_number: Reader
    if position in encoding.times:
        read_number = _Times(encoding.times[position], columns.notation.missing_words).read
    elif is_categorical and not encoding.holds_numbers(position):
        return _TextCategories(columns, position).read
    else:
        read_number = _Numbers(columns, position).read
    return _NumberCategories(columns, position, read_number).read if is_categorical else read_number
