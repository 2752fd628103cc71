"""The part of an ONNX graph that turns the user's columns into features, as `encode` does."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from gbdt_gpu.data.encoding import calendar
from gbdt_gpu.data.encoding.calendar import by_day
from gbdt_gpu.data.encoding.pairs import Pair
from gbdt_gpu.data.table.categories import Category
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.interop.writers.onnx_graph import ML, Graph
from gbdt_gpu.interop.writers.source import missing_categories, sentinels


def _keys(categories: Sequence[Category], holds_numbers: bool) -> np.ndarray:
    """The categories, in the first of float64, int64 and text that keeps them all."""
    if holds_numbers and all(float(number) == number for number in categories):
        return np.array(categories, np.float64)
    if holds_numbers and all(isinstance(n, int) and -(2**63) <= n < 2**63 for n in categories):
        return np.array(categories, np.int64)
    return np.array(list(map(str, categories)), object)


def _places(graph: Graph, ensemble: Ensemble, at: int, column: str, keys: np.ndarray) -> str:
    """Each value's position among the keys; or their number, if it is missing."""
    count, places = len(keys), np.arange(len(keys))
    unseen = count
    if at in ensemble.encoding.code_columns:
        gaps = np.append(np.setdiff1d(sentinels(ensemble), keys), np.nan)
        keys, places = np.append(keys, gaps), np.append(places, [count] * len(gaps))
        unseen = count - 1
    elif not count:  # the operator wants a key
        keys, places = np.array(["" if keys.dtype == object else 0], keys.dtype), np.array([0])
    elif keys.dtype == np.float64:  # an infinite category is stored as the largest float
        ends = np.flatnonzero(np.abs(keys) == sys.float_info.max)
        keys, places = np.append(keys, keys[ends] * np.inf), np.append(places, ends)
    tables: dict[str, Any] = {"values_tensor": places}
    tables |= {"keys_strings": keys.tolist()} if keys.dtype == object else {"keys_tensor": keys}
    return graph.add("LabelEncoder", column, domain=ML, default_tensor=np.array([unseen]), **tables)


def _nan_at(graph: Graph, numbers: str, missing: Any) -> str:
    return graph.add("Where", graph.add("Equal", numbers, missing), np.nan, numbers)


def _nan_if_missing(graph: Graph, ensemble: Ensemble, numbers: str, columns: Sequence[int]) -> str:
    """NaN in place of the other numbers that are missing."""
    is_time = np.isin(columns, list(ensemble.encoding.times))
    marks = [np.where(is_time, np.nan, number) for number in sentinels(ensemble)]
    for mark in marks + [np.zeros(1)] * ensemble.encoding.zero_as_missing:
        numbers = _nan_at(graph, numbers, mark)
    return numbers


def _calendar_parts(graph: Graph, seconds: str) -> Iterator[str]:
    def divided(value: str, length: float) -> tuple[str, str]:
        whole = graph.add("Floor", graph.add("Div", value, length))
        return whole, graph.add("Sub", value, graph.add("Mul", whole, length))

    known = graph.add("Less", graph.add("Abs", seconds), calendar.FARTHEST)
    days, second = divided(graph.add("Where", known, seconds, 0.0), calendar.DAY_SECONDS)
    day = graph.cast(divided(days, calendar.CYCLE_DAYS)[1], np.int64)
    for part in calendar.PARTS:
        value = second if part == calendar.SECOND else graph.add("Gather", by_day(part), day)
        yield graph.add("Where", known, graph.cast(value, np.float64), np.nan)


def _arithmetic(graph: Graph, first: str, operator: str, second: str) -> str:
    result = graph.add({"+": "Add", "-": "Sub", "/": "Div"}[operator], first, second)
    return graph.add("Where", graph.add("Less", graph.add("Abs", result), np.inf), result, np.nan)


def _pair_features(
    graph: Graph, ensemble: Ensemble, pair: Pair, places: Mapping[int, str]
) -> list[str]:
    """A missing category's place is one past the last, so combinations are numbered anew."""
    first, second = pair.columns
    size = len(ensemble.encoding.categories[second])
    codes = np.divmod(pair.combinations, size)
    combination = graph.add("Add", graph.add("Mul", places[first], size + 1), places[second])
    tables = {"keys_tensor": codes[0] * (size + 1) + codes[1]}
    tables |= {"values_tensor": np.arange(len(pair.combinations)), "default_tensor": np.array([-1])}
    at = graph.add("LabelEncoder", combination, domain=ML, **tables)
    absent = missing_categories(ensemble, first)[codes[0]]
    absent |= missing_categories(ensemble, second)[codes[1]]
    tabled = (np.append(np.where(absent, np.nan, values), np.nan) for values in pair.values)
    return [graph.add("Gather", values, at) for values in tabled]


def features(graph: Graph, ensemble: Ensemble) -> tuple[str, np.ndarray]:
    """A float64 matrix made of new inputs, and where each of the model's features is in it."""
    width, encoding = ensemble.n_features, ensemble.encoding
    keys = {at: _keys(held, encoding.holds_numbers(at)) for at, held in encoding.categories.items()}
    if ensemble.feature_names is None and all(keys[at].dtype == np.float64 for at in keys):
        numeric, numbers = list(range(width)), graph.input(graph.free_name("X"), np.float64, width)
        needed = (*keys, *encoding.calendars)
        columns = {at: graph.add("Gather", numbers, [at], axis=1) for at in needed}
    else:
        columns = {}
        for at, name in enumerate(ensemble.feature_names or [""] * width):
            dtype = keys[at].dtype if at in keys else np.float64
            columns[at] = graph.input(name or graph.free_name(f"x{at}"), dtype, 1)
        numeric = [at for at in range(width) if at not in keys]
        numbers = graph.add("Concat", *map(columns.get, numeric), axis=1) if numeric else ""
    parts = [_nan_if_missing(graph, ensemble, numbers, numeric)] if numeric else []
    places = {at: _places(graph, ensemble, at, columns[at], keys[at]) for at in keys}
    for lookup in encoding.lookups:
        parts.append(graph.add("Gather", np.append(lookup.values, np.nan), places[lookup.column]))
    derived = [part for at in encoding.calendars for part in _calendar_parts(graph, columns[at])]
    for first, operator, second in encoding.arithmetic:
        a, b = (
            graph.add("Gather", parts[0], [numeric.index(at)], axis=1) for at in (first, second)
        )
        derived.append(_arithmetic(graph, a, operator, b))
    for pair in encoding.pairs:
        derived += _pair_features(graph, ensemble, pair, places)
    parts += [_nan_at(graph, part, 0.0) if encoding.zero_as_missing else part for part in derived]
    positions = np.zeros(encoding.width(width), np.int64)
    made = [*(lookup.feature for lookup in encoding.lookups), *encoding.derived(width)]
    positions[numeric], positions[made] = range(len(numeric)), len(numeric) + np.arange(len(made))
    return graph.add("Concat", *parts, axis=1) if len(parts) > 1 else parts[0], positions
