"""Encode a few rows that come as dicts, value by value.

`encode` works on whole columns, which costs about a millisecond however few the rows are. This
takes microseconds, by looking each value up in the same `Encoding`. It is only a short cut: it
gives the very same features, or else gives up, so errors and the hard cases have one home.
"""

from collections.abc import Sequence
from math import nan
from typing import Any

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.backends.tables import AnyTable
from gbdt_gpu.data.encoding import arithmetic, calendar
from gbdt_gpu.data.encoding.model_columns import ModelColumns
from gbdt_gpu.data.encoding.pairs import PairLookup
from gbdt_gpu.data.encoding.plain_values import NotPlainError, reader_for
from gbdt_gpu.data.encoding.tokens import words_in
from gbdt_gpu.data.encoding.words import LENGTH
from gbdt_gpu.data.table.dict_rows import DictRows, keys_of
from gbdt_gpu.data.table.host_tables import from_matrix, with_zeros_missing
from gbdt_gpu.data.table.names import matching_names
from gbdt_gpu.data.table.objects import as_text, is_missing, kind_of_type

# For more rows than this, whole columns are as fast.
MOST_ROWS = 256


def _mixes_kinds(column: Sequence[Any]) -> bool:
    """Whether it has both text and numbers, say, which no column may."""
    if len(set(map(type, column))) == 1:
        return False
    types = {type(value) for value in column if not is_missing(value)}
    return len(set(map(kind_of_type, types))) > 1


class RowEncoder:
    """Holds only tables that follow from the model, so threads may share it."""

    def __init__(self, columns: ModelColumns) -> None:
        self._encoding = encoding = columns.encoding
        n_columns = columns.n_columns
        assert columns.names is not None
        self._names = columns.names
        self._missing_words = frozenset(columns.notation.missing_words)
        self._readers = [reader_for(columns, position) for position in range(n_columns)]
        self._width = encoding.width(n_columns)
        self._later_lookups = [nan] * (encoding.first_derived(n_columns) - n_columns)
        self._lookups = [
            (lookup.feature, lookup.column, lookup.values.item) for lookup in encoding.lookups
        ]
        self._pairs = [PairLookup(pair, encoding.categories) for pair in encoding.pairs]
        self._word_features = {
            column: dict(zip(encoding.texts[column], features, strict=True))
            for column, features in encoding.word_features(n_columns).items()
            if features
        }

    def encode(self, rows: DictRows) -> AnyTable | None:
        """As `encode(columns.read(rows), encoding)`; or None, unless all values are plain."""
        try:
            by_row = self._values(rows)
        except KeyError:
            return None
        if len(rows) > 1 and any(map(_mixes_kinds, zip(*by_row, strict=True))):
            return None
        matrix = np.zeros((len(rows), self._width))
        try:
            for row, values in enumerate(by_row):
                features = self._features(values)
                matrix[row, : len(features)] = features
                for column, word_features in self._word_features.items():
                    self._count_words(values[column], word_features, matrix[row])
        except NotPlainError:
            return None
        table = from_matrix(matrix)
        return with_zeros_missing(table) if self._encoding.zero_as_missing else table

    def _values(self, rows: DictRows) -> list[list[Any]]:
        """In the order of the model's columns. It raises KeyError if a row lacks one."""
        try:
            return [[row[name] for name in self._names] for row in rows]
        except KeyError:
            keys_by_name = {str(key): key for key in keys_of(rows)}
            keys = [keys_by_name[name] for name in matching_names(self._names, list(keys_by_name))]
            return [[row[key] for key in keys] for row in rows]

    def _features(self, values: Sequence[Any]) -> list[float]:
        """One row's features, except for words, in the order of `encoded_features`."""
        encoding = self._encoding
        columns = [read(value) for read, value in zip(self._readers, values, strict=True)]
        features = columns + self._later_lookups
        for feature, column, value_of in self._lookups:
            code = columns[column]
            features[feature] = nan if code == NONE else value_of(code)
        for column in encoding.calendars:
            features += calendar.parts_of_one(columns[column])
        for first, operator, second in encoding.arithmetic:
            operands = columns[first], columns[second]
            features.append(arithmetic.one_result(operator, operands, encoding.zero_as_missing))
        for pair in self._pairs:
            features += pair.features(columns)
        return features

    def _count_words(self, value: Any, word_features: dict[str, int], row: np.ndarray) -> None:
        """A missing value counts as an empty text."""
        if not isinstance(value, str) or (text := as_text(value)) in self._missing_words:
            return
        words, counts = words_in(text), row.data
        for word in words:
            if word in word_features:
                counts[word_features[word]] += 1
        if LENGTH in word_features:
            counts[word_features[LENGTH]] = len(words)
