"""The part of an ONNX graph that turns the user's columns into features, as `encode` does."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from gbdt_gpu.data.encoding import calendar
from gbdt_gpu.data.encoding.pairs import Pair
from gbdt_gpu.data.table.categories import Category
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.interop.writers.onnx_graph import ML, Graph
from gbdt_gpu.interop.writers.source import marked_levels, sentinels


def _keys(levels: Sequence[Category], holds_numbers: bool) -> np.ndarray:
    """The levels, in the first of float64, int64 and text that keeps them all."""
    if holds_numbers:
        if all(float(level) == level for level in levels):
            return np.array(levels, np.float64)
        if all(isinstance(level, int) and -(2**63) <= level < 2**63 for level in levels):
            return np.array(levels, np.int64)
    return np.array(list(map(str, levels)), object)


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
    elif keys.dtype == np.float64:  # an infinite level is stored as the largest float
        ends = np.flatnonzero(np.abs(keys) == sys.float_info.max)
        keys, places = np.append(keys, keys[ends] * np.inf), np.append(places, ends)
    tables: dict[str, Any] = {"values_tensor": places}
    tables |= {"keys_strings": keys.tolist()} if keys.dtype == object else {"keys_tensor": keys}
    return graph.add("LabelEncoder", column, domain=ML, default_tensor=np.array([unseen]), **tables)


def _with_gaps(graph: Graph, ensemble: Ensemble, numbers: str, columns: Sequence[int]) -> str:
    """NaN in place of the other numbers that are missing."""
    is_time = np.isin(columns, list(ensemble.encoding.times))
    marks = [np.where(is_time, np.nan, number) for number in sentinels(ensemble)]
    for mark in marks + [np.zeros(1)] * ensemble.encoding.zero_as_missing:
        numbers = graph.add("Where", graph.add("Equal", numbers, mark), np.nan, numbers)
    return numbers


def _calendar_parts(graph: Graph, seconds: str) -> Iterator[str]:
    def divided(value: str, length: float) -> tuple[str, str]:
        whole = graph.add("Floor", graph.add("Div", value, length))
        return whole, graph.add("Sub", value, graph.add("Mul", whole, length))

    known = graph.add("Less", graph.add("Abs", seconds), calendar.FARTHEST)
    days, second = divided(graph.add("Where", known, seconds, 0.0), calendar.DAY_SECONDS)
    day = graph.cast(divided(days, calendar.CYCLE_DAYS)[1], np.int64)
    for part in calendar.PARTS:
        own = second if part == calendar.SECOND else graph.add("Gather", calendar.by_day(part), day)
        yield graph.add("Where", known, graph.cast(own, np.float64), np.nan)


def _pair_features(
    graph: Graph, ensemble: Ensemble, pair: Pair, places: Mapping[int, str]
) -> list[str]:
    """A missing level's place is one past the last, so here the cells lie one further apart."""
    first, second = pair.columns
    size = len(ensemble.encoding.categories[second])
    codes = np.divmod(pair.combinations, size)
    cell = graph.add("Add", graph.add("Mul", places[first], size + 1), places[second])
    tables = {"keys_tensor": codes[0] * (size + 1) + codes[1]}
    tables |= {"values_tensor": np.arange(len(pair.combinations)), "default_tensor": np.array([-1])}
    at = graph.add("LabelEncoder", cell, domain=ML, **tables)
    absent = marked_levels(ensemble, first)[codes[0]] | marked_levels(ensemble, second)[codes[1]]
    tabled = (np.append(np.where(absent, np.nan, values), np.nan) for values in pair.values)
    return [graph.add("Gather", values, at) for values in tabled]


def features(graph: Graph, ensemble: Ensemble) -> tuple[str, np.ndarray]:
    """A float64 matrix made of new inputs, and where each of the model's features is in it."""
    width, lookups = ensemble.n_features, ensemble.encoding.lookups
    encoding = ensemble.encoding
    keys = {
        at: _keys(levels, encoding.holds_numbers(at)) for at, levels in encoding.categories.items()
    }
    if ensemble.feature_names is None and all(own.dtype == np.float64 for own in keys.values()):
        numeric, numbers = list(range(width)), graph.input(graph.free_name("X"), np.float64, width)
        read = (*keys, *ensemble.encoding.calendars)
        columns = {at: graph.add("Gather", numbers, [at], axis=1) for at in read}
    else:
        columns = {}
        for at, name in enumerate(ensemble.feature_names or [""] * width):
            dtype = keys[at].dtype if at in keys else np.float64
            columns[at] = graph.input(name or graph.free_name(f"x{at}"), dtype, 1)
        numeric = [at for at in range(width) if at not in keys]
        numbers = graph.add("Concat", *map(columns.get, numeric), axis=1) if numeric else ""
    parts = [_with_gaps(graph, ensemble, numbers, numeric)] if numeric else []
    places = {at: _places(graph, ensemble, at, columns[at], own) for at, own in keys.items()}
    parts += [graph.add("Gather", np.append(e.values, np.nan), places[e.column]) for e in lookups]
    derived = [e for at in ensemble.encoding.calendars for e in _calendar_parts(graph, columns[at])]
    for pair in ensemble.encoding.pairs:
        derived += _pair_features(graph, ensemble, pair, places)
    if ensemble.encoding.zero_as_missing:
        derived = [graph.add("Where", graph.add("Equal", e, 0.0), np.nan, e) for e in derived]
    parts += derived
    positions = np.zeros(ensemble.encoding.width(width), np.int64)
    positions[numeric] = range(len(numeric))
    made = [*(each.feature for each in lookups), *ensemble.encoding.derived(width)]
    positions[made] = len(numeric) + np.arange(len(made))
    return graph.add("Concat", *parts, axis=1) if len(parts) > 1 else parts[0], positions
