"""A finished model's SHAP values and partial dependence."""

from dataclasses import replace
from functools import partial
from typing import Any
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
from gbdt_gpu.explain.shapley import by_column, players, shap_values
from gbdt_gpu.explain.traversal import plan_traversal
from gbdt_gpu.inference import prediction
from gbdt_gpu.params.spec import Spec

_GRID_SIZE = Spec(int, None, "", low=1)
_traversals: WeakKeyDictionary[Ensemble, TraversalPlan] = WeakKeyDictionary()


def traversal_of(ensemble: Ensemble, iteration_range: Any = None) -> TraversalPlan:
    """That of all rounds is planned once, and lives as long as the model."""
    if iteration_range is None and ensemble in _traversals:
        return _traversals[ensemble]
    if ensemble.votes:
        trees = as_booster(prediction.votes_within(ensemble, iteration_range), raw=False).trees
    else:
        trees = with_scalar_leaves(prediction.rounds_within(ensemble, iteration_range)).trees
    player_by_feature = players(ensemble.encoding, ensemble.n_features)
    traversal = plan_traversal(trees, ensemble.base_scores, player_by_feature)
    if iteration_range is None:
        _traversals[ensemble] = traversal
    return traversal


def contributions(
    ensemble: Ensemble, backend: Backend, features: InputTable, offsets: Any, rounds: Any = None
) -> np.ndarray:
    """SHAP values, shaped (rows, outputs, columns + 1). `rounds` is an `iteration_range`."""
    prediction.expect_offsets(ensemble, offsets)
    traversal = traversal_of(ensemble, rounds)
    n_rows, n_outputs = features.table.shape[0], len(traversal.expected)
    n_players = ensemble.n_features + len(ensemble.encoding.joint_columns)
    host_memory.require_for_result(n_rows, n_outputs * (n_players + 1), 8)
    unused_base = ensemble.base_scores - ensemble.for_offsets(offsets).base_scores
    expected = traversal.expected - unused_base
    start = None if offsets is None else start_scores(expected, as_offsets(offsets, n_rows))
    table = prediction.encoded(ensemble, features, backend)
    values = shap_values(backend, table, traversal, n_players)
    values = by_column(values, ensemble.encoding, ensemble.n_features)
    if start is not None:
        values[:, :, -1] = start.T
    return values


def of_split_columns(
    ensemble: Ensemble, backend: Backend, features: InputTable
) -> tuple[np.ndarray, np.ndarray]:
    """Some columns, among which are all that are split, and `contributions` for only those."""
    if ensemble.encoding.joint_columns:
        offsets = 0 if ensemble.has_offsets else None
        return np.arange(ensemble.n_features), contributions(ensemble, backend, features, offsets)
    traversal, table = traversal_of(ensemble), prediction.encoded(ensemble, features, backend)
    n_split = len(traversal.columns)
    host_memory.require_for_result(table.shape[0], len(traversal.expected) * n_split, 8)
    renumbered = replace(traversal, columns=np.arange(n_split))
    return traversal.columns, shap_values(backend, table, renumbered, n_split)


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
