"""The shifts that make a model's quantiles cover their shares of new rows.

Trees fit some of their own rows' noise, so their quantiles lie too close together. How much shows
on rows that a fit with the very same parameters has not seen.
"""

import math
from dataclasses import replace

import numpy as np

from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.api.fitting import Fit
from gbdt_gpu.api.trials import divided
from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.boosting import defaults, loop
from gbdt_gpu.data.exact import integer_weights
from gbdt_gpu.ensemble.trees import to_forest
from gbdt_gpu.objectives import Objective, make_objective
from gbdt_gpu.params.defaults import QUANTILE_LEVELS


def _residuals(
    backend: Backend, objective: Objective, training: Dataset, held_out: Dataset, shown: bool
) -> np.ndarray:
    """Shaped (levels, held-out rows)."""
    # With fewer rows, a fit overfits as much as the final one when it has gone less far.
    n_training, n_held_out = training._targets.n_total, held_out._targets.n_total
    rate = objective.params.learning_rate * math.sqrt(n_training / (n_training + n_held_out))
    params = replace(objective.params, learning_rate=rate)
    fit = Fit(
        backend, make_objective(params, objective.n_outputs), training, {"calibration": held_out}
    )
    loop.run(fit, params, (), shown)
    ensemble, targets = fit.result(), held_out._targets
    features, start = (
        held_out._encoded(ensemble.encoding, backend),
        targets.start(ensemble.base_scores),
    )
    scores = backend.predict(features, to_forest(ensemble), None, start)
    return targets.labels - np.sort(scores, axis=0)  # type: ignore[no-any-return]


def quantile_shifts(
    backend: Backend, objective: Objective, data: Dataset, show_progress: bool
) -> list[float] | None:
    """For an objective whose other parameters are settled. None if no rows can be held out."""
    params, team = objective.params, data._targets.team
    share, n_divisions = defaults.calibration_plan(data._targets.n_total)
    residuals, weights = [], []
    for index in range(n_divisions):
        # Not the trials' divisions, whose held-out rows have had a say in the parameters.
        seed = params.random_state ^ ((index + 1) << 8)
        if (division := divided(objective, data, share, seed)) is None:
            return None
        held_out = division[1]._targets
        residuals += team.gather(_residuals(backend, objective, *division, show_progress))
        weights += team.gather(
            np.ones(len(held_out)) if held_out.weights is None else held_out.weights
        )
    masses, levels = (
        integer_weights(np.concatenate(weights)),
        params.quantile_alpha or QUANTILE_LEVELS,
    )
    return [
        _weighted_quantile(line, masses, level)
        for line, level in zip(np.concatenate(residuals, axis=1), levels, strict=True)
    ]


def _weighted_quantile(values: np.ndarray, masses: np.ndarray, level: float) -> float:
    order = np.argsort(values)
    running = np.cumsum(masses[order])
    return float(values[order[np.searchsorted(running, level * running[-1])]]) + 0.0
