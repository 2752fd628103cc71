"""What `Model` computes to explain itself."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gbdt_gpu.api import memory, prediction
from gbdt_gpu.api.gpu_failures import handles_gpu_failures
from gbdt_gpu.backends.protocol import AnyTable, Backend
from gbdt_gpu.backends.records import Tour
from gbdt_gpu.data.inputs import Input
from gbdt_gpu.data.targets import as_offsets, start_scores
from gbdt_gpu.ensemble.additive import as_booster
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.explain import columns
from gbdt_gpu.explain.dependence import PartialDependence, dependence, grid_of
from gbdt_gpu.explain.shapley import by_column, players, shap_values
from gbdt_gpu.explain.tour import plan_tour
from gbdt_gpu.params import Params
from gbdt_gpu.params.spec import Spec

_GRID_SIZE = Spec(int, None, "", low=1)


def tour_of(ensemble: Ensemble, iteration_range: Any = None) -> Tour:
    trees: Sequence[np.ndarray]
    if ensemble.votes:
        trees = as_booster(prediction.votes_within(ensemble, iteration_range), raw=False).trees
    else:
        trees = prediction.trees_within(ensemble, iteration_range)
    return plan_tour(trees, ensemble.base_scores, players(ensemble.encoding, ensemble.n_features))


def contributions(
    ensemble: Ensemble, tour: Tour, given: Input, offsets: Any, params: Params
) -> np.ndarray:
    """Shaped (rows, outputs, columns + 1)."""
    n_rows, n_outputs = given.table.shape[0], len(tour.expected)
    n_players = ensemble.n_features + len(ensemble.encoding.pairs)
    memory.require_for_result(n_rows, n_outputs * (n_players + 1), 8)
    expected = tour.expected - (ensemble.base_scores - ensemble.for_offsets(offsets).base_scores)
    start = None if offsets is None else start_scores(expected, as_offsets(offsets, n_rows))
    values = shap_values(*prediction.on_backend(ensemble, given, params), tour, n_players)
    values = by_column(values, ensemble.encoding, ensemble.n_features)
    if start is not None:
        values[:, :, -1] = start.T
    return values


@handles_gpu_failures
def of_split_columns(ensemble: Ensemble, tour: Tour, given: Input) -> tuple[np.ndarray, np.ndarray]:
    """Some columns, among which are all that are split, and `contributions` for only those."""
    if ensemble.encoding.pairs:
        return np.arange(ensemble.n_features), contributions(ensemble, tour, given, None, Params())
    count, placed = len(tour.columns), prediction.on_backend(ensemble, given, Params())
    memory.require_for_result(given.table.shape[0], len(tour.expected) * count, 8)
    return tour.columns, shap_values(*placed, replace(tour, columns=np.arange(count)), count)


def partial_dependence(
    ensemble: Ensemble,
    given: Input,
    column: Any,
    values: Any,
    params: Params,
    predict: Callable[[Backend, AnyTable], np.ndarray],
) -> PartialDependence:
    position = columns.position_of(ensemble, column)
    if not given.table.shape[0]:
        raise ValueError("X has no rows to take a mean over")
    prediction.on_backend(ensemble, given, params)  # for its checks of the column as it was given
    if np.ndim(values):
        grid = columns.read_values(values, ensemble, position)
    else:
        own = columns.values_of(given, ensemble.encoding, position)
        grid = grid_of(own, _GRID_SIZE.check("values", values))
    return dependence(
        given, position, grid, lambda own: predict(*prediction.on_backend(ensemble, own, params))
    )
