"""A finished model's SHAP values and partial dependence."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from gbdt_gpu.backends import host_memory
from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.backends.records import TraversalPlan
from gbdt_gpu.data.table.inputs import InputTable
from gbdt_gpu.data.targets.targets import as_offsets, start_scores
from gbdt_gpu.ensemble.additive import as_booster
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.ensemble.vector_leaves import with_scalar_leaves
from gbdt_gpu.explain import columns
from gbdt_gpu.explain.dependence import PartialDependence, dependence, grid_of
from gbdt_gpu.explain.shapley import (
    by_column,
    column_pairs,
    interaction_values,
    players,
    shap_values,
)
from gbdt_gpu.explain.traversal import plan_traversal
from gbdt_gpu.inference import prediction
from gbdt_gpu.params.spec import Spec

_GRID_SIZE = Spec(int, None, "", low=1)
_VALUES_AT_ONCE = 1 << 24
_traversals: WeakKeyDictionary[Ensemble, dict[int, TraversalPlan]] = WeakKeyDictionary()


def _plan(
    ensemble: Ensemble, sources: np.ndarray, iteration_range: Any = None, width: int = 0
) -> TraversalPlan:
    """Each word of free text is known or unknown by itself."""
    if ensemble.votes:
        trees = as_booster(prediction.votes_within(ensemble, iteration_range), raw=False).trees
    else:
        trees = with_scalar_leaves(prediction.rounds_within(ensemble, iteration_range)).trees
    n_joined = ensemble.encoding.first_word(ensemble.n_features)
    return plan_traversal(trees, ensemble.base_scores, sources, width, n_joined)


def traversal_of(ensemble: Ensemble, iteration_range: Any = None, width: int = 0) -> TraversalPlan:
    """Those of all rounds are planned once, and live as long as the model.

    With a `width`, it is for matrices of interaction values.
    """
    known = _traversals.setdefault(ensemble, {}) if iteration_range is None else {}
    if width not in known:
        sources = players(ensemble.encoding, ensemble.n_features)
        known[width] = _plan(ensemble, sources, iteration_range, width)
    return known[width]


def contributions(
    ensemble: Ensemble,
    backend: Backend,
    features: InputTable,
    offsets: Any,
    rounds: Any = None,
    interactions: bool = False,
) -> np.ndarray:
    """SHAP values, shaped (rows, outputs, columns + 1); or with one more such axis, `interactions`.

    `rounds` is an `iteration_range`.
    """
    prediction.expect_offsets(ensemble, offsets)
    encoding, n_columns, n_rows = ensemble.encoding, ensemble.n_features, features.table.shape[0]
    n_players = n_columns + len(encoding.joint_columns)
    size = len(ensemble.base_scores) * (n_players + 1) ** (1 + interactions)
    # Joint players are taken out of a copy.
    host_memory.require_for_result(n_rows, size, 16 if encoding.joint_columns else 8)
    traversal = traversal_of(ensemble, rounds, width=(n_players + 1) * interactions)
    unused_base = ensemble.base_scores - ensemble.for_offsets(offsets).base_scores
    expected = traversal.expected - unused_base
    start = None if offsets is None else start_scores(expected, as_offsets(offsets, n_rows))
    table = prediction.encoded(ensemble, features, backend)
    if interactions:
        values = interaction_values(backend, table, traversal, n_players)
        values = by_column(values, encoding, n_columns, axis=3)
    else:
        values = shap_values(backend, table, traversal, n_players)
    values = by_column(values, encoding, n_columns)
    if start is not None:
        expected_values = values[:, :, -1, -1] if interactions else values[:, :, -1]
        expected_values[:] = start.T
    return values


class WordContributions(NamedTuple):
    words: list[str]
    values: np.ndarray


def word_contributions(
    ensemble: Ensemble, backend: Backend, features: InputTable, column: Any
) -> WordContributions:
    """The values are shaped (rows, outputs, words), and add up to the column's."""
    position, encoding = columns.text_position(ensemble, column), ensemble.encoding
    n_columns, words = ensemble.n_features, encoding.texts[position]
    n_players, sources = n_columns + len(encoding.joint_columns), players(encoding, n_columns)
    size = n_players + len(words)
    host_memory.require_for_result(features.n_rows, len(ensemble.base_scores) * size, 16)
    sources[encoding.word_features(n_columns)[position]] = np.arange(n_players, size)
    table = prediction.encoded(ensemble, features, backend)
    values = shap_values(backend, table, _plan(ensemble, sources), size)
    rest = by_column(values[:, :, : n_players + 1], encoding, n_columns)[:, :, position, None]
    by_word = np.concatenate([values[:, :, n_players:-1], rest], axis=2)
    return WordContributions([*words, columns.WHOLE_VALUE], by_word)


def _without_gaps(traversal: TraversalPlan) -> TraversalPlan:
    """With its sums written side by side, not at their columns' places."""
    numbers = np.arange(len(traversal.columns))
    return replace(traversal, columns=numbers, mirrors=numbers)


def of_split_columns(
    ensemble: Ensemble, backend: Backend, features: InputTable
) -> tuple[np.ndarray, np.ndarray]:
    """Some columns, among which are all that are split, and `contributions` for only those."""
    if ensemble.encoding.joint_columns:
        offsets = 0 if ensemble.has_offsets else None
        return np.arange(ensemble.n_features), contributions(ensemble, backend, features, offsets)
    traversal, table = traversal_of(ensemble), prediction.encoded(ensemble, features, backend)
    n_sums = len(traversal.columns)
    host_memory.require_for_result(table.shape[0], len(traversal.expected) * n_sums, 8)
    return traversal.columns, shap_values(backend, table, _without_gaps(traversal), n_sums)


def interaction_strengths(
    ensemble: Ensemble, backend: Backend, features: InputTable
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of columns, shaped (pairs, 2); and by output, the mean size of their joint effects.

    It needs no matrices, and so serves models of any width.
    """
    encoding, n_columns, n_rows = ensemble.encoding, ensemble.n_features, features.n_rows
    width = n_columns + len(encoding.joint_columns) + 1
    traversal = traversal_of(ensemble, width=width)
    pairs, shares = column_pairs(traversal, encoding, n_columns)
    table = prediction.encoded(ensemble, features, backend)
    renumbered, n_sums = _without_gaps(traversal), len(traversal.columns)
    totals = np.zeros((len(ensemble.base_scores), len(pairs)))
    step = max(1, _VALUES_AT_ONCE // (len(totals) * max(1, n_sums, len(pairs))))
    for start in range(0, n_rows, step):
        rows = table.select(np.arange(start, min(start + step, n_rows)))
        sums = shap_values(backend, rows, renumbered, n_sums)[:, :, :-1]
        for total, of_output in zip(totals, sums.transpose(1, 2, 0), strict=True):
            total += np.abs(shares @ of_output).sum(axis=1)
    return pairs, totals / n_rows


def partial_dependence(
    ensemble: Ensemble,
    backend: Backend,
    features: InputTable,
    column: Any,
    *,
    values: Any,
    raw: bool,
    offsets: Any,
) -> PartialDependence:
    prediction.expect_offsets(ensemble, offsets)
    position = columns.position_of(ensemble, column)
    if not features.table.shape[0]:
        raise ValueError("X has no rows to take a mean over")
    prediction.encoded(ensemble, features, backend)  # for its checks of the column as it was given
    if np.ndim(values):
        grid = columns.read_values(values, ensemble, position)
    else:
        column_values = columns.values_of(features, ensemble.encoding, position)
        grid = grid_of(column_values, _GRID_SIZE.check("values", values))
    predict = partial(prediction.predict, ensemble, backend, raw=raw, offsets=offsets)
    return dependence(features, position, grid, predict)
