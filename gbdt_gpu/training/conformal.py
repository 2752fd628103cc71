"""Calibrate prediction intervals on the errors of rows that a model was not trained on.

A small model learns how large a row's error tends to be: its *spread*. An interval reaches to
either side of the prediction by the spread times a quantile of |error| / spread. For that, each
row's spread comes from a fit without it, so intervals cover their share however good that model is.
"""

from dataclasses import replace

import numpy as np

from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.boosting import loop
from gbdt_gpu.data.encoding.encoder import Encoding
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.data.targets import domains
from gbdt_gpu.data.targets.exact_sums import exact_mean, integer_weights
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.ensemble.forests import predict_with, to_forest
from gbdt_gpu.ensemble.trees import Ensemble, Intervals
from gbdt_gpu.formulas.random import random_bits
from gbdt_gpu.inference import prediction
from gbdt_gpu.inference.intervals import require_one_quantity, with_prediction
from gbdt_gpu.inference.recorded import objective_of
from gbdt_gpu.objectives import STORED, make_objective
from gbdt_gpu.params import Params, parse_params
from gbdt_gpu.params.parsing import with_chosen
from gbdt_gpu.training.holding_out import sample_of, with_capped
from gbdt_gpu.training.in_training import ModelInTraining
from gbdt_gpu.training.lockstep import Lockstep
from gbdt_gpu.training.one_worker import on_one_worker
from gbdt_gpu.training.prepare import PreparedFit

COVERAGES = np.append(np.arange(1, 200) / 200, [0.998, 0.999])
# Fewer rows than this get one spread for all, and of more than this a sample is taken.
_ROWS_FOR_SPREAD, _MOST_ROWS = 60, 100_000
_FOLDS, _MOST_ROUNDS, _PATIENCE = 3, 80, 8
_SPREAD_PARAMS = {"objective": "gamma", "learning_rate": 0.2, "max_depth": 4, "max_bin": 64}
# An error counts as at least this share of the mean one, since the gamma loss takes no zero.
_LEAST_SIZE = 1e-3


def _spread_params(n_rows: int, encoding: Encoding, placement: Params) -> Params:
    settings = {"n_estimators": _MOST_ROUNDS, "min_child_samples": min(50, max(10, n_rows // 40))}
    others = {"text_features": list(encoding.texts), "n_jobs": placement.n_jobs, "verbose": 0}
    return with_chosen(parse_params(_SPREAD_PARAMS | settings | others), {})


def _in_training(
    backend: Backend, params: Params, data: RawData, valid: dict[str, RawData]
) -> ModelInTraining:
    prepared = PreparedFit(make_objective(params, 1), data, {}, None, None, None)
    return ModelInTraining(backend, prepared.on(data, valid))


def _fit_spread(backend: Backend, sizes: RawData, params: Params) -> tuple[Ensemble, np.ndarray]:
    """The model of all rows, and each row's spread by a model of others."""
    n_rows = len(sizes.targets)
    fold_of = np.argsort(random_bits(0, np.arange(n_rows)), kind="stable") % _FOLDS
    held_out = [sizes.subset(np.flatnonzero(fold_of == fold)) for fold in range(_FOLDS)]
    fits = [
        _in_training(backend, params, sizes.subset(np.flatnonzero(fold_of != fold)), {"fold": rows})
        for fold, rows in enumerate(held_out)
    ]
    lockstep, spread = Lockstep(fits, "fold"), np.empty(n_rows)
    loop.run(lockstep, replace(params, early_stopping_rounds=_PATIENCE), callbacks=())
    for fold, (fit, rows) in enumerate(zip(fits, held_out, strict=True)):
        of_fold = prediction.predict(fit.result(), backend, rows.features, raw=False, offsets=None)
        spread[fold_of == fold] = of_fold[0]
    params = replace(params, n_estimators=lockstep.best_round)
    loop.run(final := _in_training(backend, params, sizes, {}), params, callbacks=())
    return final.result(), spread


def _quantiles(ratios: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The coverages that so many rows can vouch for, and the quantile that gives each.

    A new row may take any of `n_rows + 1` ranks among these.
    """
    n_rows, order = len(ratios), np.argsort(ratios, kind="stable")
    shares = COVERAGES * (n_rows + 1) / n_rows - 1e-12
    running = np.cumsum(integer_weights(weights)[order])
    ranks = np.searchsorted(running, shares[shares <= 1] * running[-1])
    return COVERAGES[shares <= 1], ratios[order[ranks]]


def from_errors(
    backend: Backend,
    held_out: RawData,
    encoding: Encoding,
    predictions: np.ndarray,
    placement: Params,
    least_error: float = 0.0,
) -> Intervals:
    """`held_out` is all on one worker, and has the columns of a model with that `encoding`."""
    targets = held_out.targets
    errors = np.maximum(np.abs(targets.labels[0] - predictions), least_error)
    if not np.isfinite(errors).all():
        raise ValueError("the errors overflow; scale the labels down")
    model, spread, mean_error = None, np.ones(len(errors)), exact_mean(errors)
    if len(errors) >= _ROWS_FOR_SPREAD and _LEAST_SIZE * mean_error > 0:
        sizes = np.maximum(errors / mean_error, _LEAST_SIZE)
        weights = None if targets.weights is None else targets.weights / targets.mean_weight
        inputs = encoding.reading(held_out.features).with_categories(encoding.categories)
        inputs = with_prediction(replace(inputs, times=encoding.times), predictions)
        data = RawData.of(inputs, Targets.read(len(errors), sizes, weights))
        model, spread = _fit_spread(backend, data, _spread_params(len(errors), encoding, placement))
    coverages, quantiles = _quantiles(errors / spread, targets.weights_or_ones)
    return Intervals(model, coverages, quantiles, len(errors))


def predictions_for(backend: Backend, ensemble: Ensemble, data: RawData) -> np.ndarray:
    """Of a model that has one output."""
    start = data.targets.start(ensemble.for_offsets(data.targets.offsets).base_scores)
    table, loss = data.encoded(ensemble.columns, backend), STORED[ensemble.objective].loss
    return predict_with(backend, table, to_forest(ensemble), loss, start)[0]  # type: ignore[no-any-return]


def calibrated(backend: Backend, ensemble: Ensemble, data: RawData, placement: Params) -> Ensemble:
    """With intervals from rows of the user's, which may lie with several workers."""
    require_one_quantity(ensemble)
    prediction.expect_offsets(ensemble, data.targets.offsets)
    objective, categorical = objective_of(ensemble), list(ensemble.encoding.categories)
    objective.check_outputs(data.all_targets)
    domains.finite(data.all_targets, "calibrating")
    data = with_capped(objective, data.with_columns_of(ensemble.columns))
    data = sample_of(objective, data, _MOST_ROWS) or data

    def alone(rows: RawData) -> Intervals:
        predictions = predictions_for(backend, ensemble, rows)
        return from_errors(backend, rows, ensemble.encoding, predictions, placement)

    return replace(ensemble, intervals=on_one_worker(alone, [data], categorical))
