"""The shifts that make a model's quantiles cover their shares of new rows.

Trees fit some of their own rows' noise, so their quantiles lie too close together. How much shows
on rows that a fit with the very same parameters has not seen.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.boosting import defaults, loop
from gbdt_gpu.data.raw_data import RawData, require_raw
from gbdt_gpu.data.targets.exact_sums import integer_weights
from gbdt_gpu.ensemble.forests import predict_with, to_forest
from gbdt_gpu.params.defaults import QUANTILES
from gbdt_gpu.training.holding_out import Division, divide
from gbdt_gpu.training.in_training import ModelInTraining
from gbdt_gpu.training.one_worker import on_one_worker
from gbdt_gpu.training.prepare import PreparedFit


def _residuals(
    backend: Backend, prepared: PreparedFit, division: Division, show_progress: bool
) -> np.ndarray:
    """Shaped (quantiles, held-out rows)."""
    training, held_out, _ = division
    # With fewer rows, a fit overfits as much as the final one when it has gone less far.
    n_training, n_held_out = training.targets.n_total, held_out.targets.n_total
    rate = prepared.params.learning_rate * math.sqrt(n_training / (n_training + n_held_out))
    prepared = prepared.with_params(replace(prepared.params, learning_rate=rate))
    model = ModelInTraining(backend, prepared.on(training, {"calibration": held_out}))
    loop.run(model, prepared.params, callbacks=(), show_progress=show_progress)
    ensemble = model.result()
    features = held_out.encoded(ensemble.columns, backend)
    start = held_out.targets.start(ensemble.base_scores)
    scores = predict_with(backend, features, to_forest(ensemble), start=start)
    return held_out.targets.labels - np.sort(scores, axis=0)  # type: ignore[no-any-return]


def _shifts(
    backend: Backend, prepared: PreparedFit, data: RawData, show_progress: bool
) -> list[float] | None:
    params, collective = prepared.params, data.targets.collective
    share, n_divisions = defaults.calibration_plan(data.targets.n_total)
    residuals, weights = [], []
    # Not the trials' seeds, whose held-out rows have had a say in the parameters.
    seeds = (params.random_state ^ ((index + 1) << 8) for index in range(n_divisions))
    for division in divide(prepared.objective, data, share, seeds):
        prepared.data.targets.collective.check()
        residuals += collective.gather(_residuals(backend, prepared, division, show_progress))
        weights += collective.gather(division.held_out.targets.weights_or_ones)
    if not weights:
        return None
    masses = integer_weights(np.concatenate(weights))
    quantiles = params.quantile_alpha or QUANTILES
    return [
        _weighted_quantile(values, masses, quantile)
        for values, quantile in zip(np.concatenate(residuals, axis=1), quantiles, strict=True)
    ]


def quantile_shifts(
    backend: Backend, prepared: PreparedFit, show_progress: bool
) -> list[float] | None:
    """For a fit whose other parameters are settled. None if no rows can be held out.

    A table that needs several fits is small, and one worker does them all.
    """
    data = require_raw(prepared.data, "choosing quantile_shift")
    work = partial(_shifts, backend, prepared, show_progress=show_progress)
    _, n_divisions = defaults.calibration_plan(data.targets.n_total)
    if n_divisions == 1:
        return work(data)
    return on_one_worker(work, [data], data.declared_categorical(prepared.params))


def _weighted_quantile(values: np.ndarray, masses: np.ndarray, quantile: float) -> float:
    order = np.argsort(values)
    running = np.cumsum(masses[order])
    return float(values[order[np.searchsorted(running, quantile * running[-1])]]) + 0.0
