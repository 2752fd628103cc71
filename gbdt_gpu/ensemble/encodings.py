"""The keys of a model file that say how columns become features."""

from dataclasses import replace
from typing import Any

import numpy as np

from gbdt_gpu.backends.records import MAX_SET_CATEGORIES, NONE
from gbdt_gpu.data.encoding.calendar import DATES
from gbdt_gpu.data.encoding.encoder import KINDS, SETS, Encoding, Lookup
from gbdt_gpu.data.encoding.pairs import Pair
from gbdt_gpu.data.table.times import DESCRIPTIONS
from gbdt_gpu.ensemble.fields import array, field, require, to_list


def _category_document(encoding: Encoding, column: int) -> dict[str, Any]:
    features = [
        {"feature": each.feature, "kind": each.kind, "values": to_list(each.values)}
        for each in encoding.lookups
        if each.column == column
    ]
    document = {"column": column, "levels": encoding.categories[column], "features": features}
    marks = {
        "codes": encoding.code_columns,
        "numbers": encoding.empty_number_columns,
        "respelled": encoding.respelled_columns,
    }
    return document | {mark: True for mark, columns in marks.items() if column in columns}


def _pair_document(pair: Pair) -> dict[str, Any]:
    own = zip(pair.kinds, pair.values, strict=True)
    features = [{"kind": kind, "values": to_list(values)} for kind, values in own]
    return {"columns": pair.columns, "cells": pair.combinations.tolist(), "features": features}


def to_document(encoding: Encoding) -> dict[str, Any]:
    optional = {
        "zero_as_missing": encoding.zero_as_missing,
        "absent_as_missing": encoding.absent_as_missing,
        "times": [{"column": at, "kind": kind} for at, kind in sorted(encoding.times.items())],
        "parsed": encoding.parsed_columns,
        "calendars": encoding.calendars,
        "pairs": list(map(_pair_document, encoding.pairs)),
    }
    categories = [_category_document(encoding, column) for column in encoding.categories]
    return {"categories": categories} | {key: value for key, value in optional.items() if value}


def _parse_feature(document: Any, n_levels: int) -> tuple[str, np.ndarray]:
    kind, listed = field(document, "kind", str), field(document, "values", list)
    require(kind in KINDS, "a category's 'kind' is unknown")
    require(set(map(type, listed)) <= {int, float, type(None)}, "'values' holds a wrong type")
    values = np.array(listed, np.float64)
    require(len(values) == n_levels, "a category's 'values' has the wrong length")
    numbered = np.isin(values, range(1, MAX_SET_CATEGORIES + 1)) | np.isnan(values)
    require(kind != SETS or numbered.all(), "a level's number is out of range")
    return kind, values


def _parse_categories(documents: list[Any], n_columns: int) -> Encoding:
    levels: dict[int, tuple[Any, ...]] = {}
    lookups, following = [], n_columns
    code_columns, empty_number_columns, respelled_columns = [], [], []
    for document in documents:
        column, own = field(document, "column", int), field(document, "levels", list)
        in_order = next(reversed(levels), NONE) < column < n_columns
        require(in_order, "a category's 'column' is out of order")
        kinds = set(map(type, own))
        require(kinds <= {str} or kinds <= {int, float}, "'levels' holds a wrong type")
        require(len(set(own)) == len(own), "'levels' repeats a level")
        if "codes" in document and field(document, "codes", bool):
            require(kinds == {int}, "the 'levels' of a column of codes are not whole numbers")
            code_columns.append(column)
        if "numbers" in document and field(document, "numbers", bool):
            require(not own, "'numbers' marks a column that has 'levels'")
            empty_number_columns.append(column)
        if "respelled" in document and field(document, "respelled", bool):
            respelled_columns.append(column)
        levels[column], features = tuple(own), field(document, "features", list)
        require(features, "a category has no 'features'")
        for index, feature in enumerate(features):
            number = following if index else column
            in_order = field(feature, "feature", int) == number
            require(in_order, "a category's 'feature' is out of order")
            lookups.append(Lookup(column, number, *_parse_feature(feature, len(own))))
            following += index > 0
    return Encoding(
        levels,
        tuple(lookups),
        code_columns=tuple(code_columns),
        empty_number_columns=tuple(empty_number_columns),
        respelled_columns=tuple(respelled_columns),
    )


def _parse_times(documents: list[Any], n_columns: int) -> dict[int, str]:
    times = {field(each, "column", int): field(each, "kind", str) for each in documents}
    require(all(0 <= column < n_columns for column in times), "a time's 'column' is out of range")
    require(set(times.values()) <= set(DESCRIPTIONS), "a time's 'kind' is unknown")
    return times


def _parse_pair(document: Any, encoding: Encoding) -> Pair:
    columns, cells = (array(document, key, np.dtype(np.int64)) for key in ("columns", "cells"))
    are_known = len(set(columns)) == len(columns) == 2 and set(columns) <= set(encoding.categories)
    require(are_known, "a pair's 'columns' are not two categories")
    first, second = columns.tolist()
    count = len(encoding.categories[first]) * len(encoding.categories[second])
    in_order = cells[0] >= 0 and cells[-1] < count and (cells[1:] > cells[:-1]).all()
    require(in_order, "a pair's 'cells' are out of order or range")
    features = [_parse_feature(each, len(cells)) for each in field(document, "features", list)]
    require(features and SETS not in dict(features), "a pair's 'features' are not statistics")
    return Pair((first, second), cells, *zip(*features, strict=True))


def parse(document: dict[str, Any], n_columns: int) -> Encoding:
    def optional(key: str, kind: type) -> Any:
        return field(document, key, kind) if key in document else kind()

    encoding = _parse_categories(field(document, "categories", list), n_columns)
    times, calendars = _parse_times(optional("times", list), n_columns), optional("calendars", list)
    are_dates = all(type(at) is int and times.get(at) in DATES for at in calendars)
    require(
        are_dates and not set(calendars) & set(encoding.categories), "'calendars' are not of dates"
    )
    parsed = optional("parsed", list)
    require(
        all(type(at) is int and 0 <= at < n_columns for at in parsed), "'parsed' is out of range"
    )
    return replace(
        encoding,
        zero_as_missing=optional("zero_as_missing", bool),
        absent_as_missing=optional("absent_as_missing", bool),
        times=times,
        parsed_columns=tuple(parsed),
        calendars=tuple(calendars),
        pairs=tuple(_parse_pair(each, encoding) for each in optional("pairs", list)),
    )
