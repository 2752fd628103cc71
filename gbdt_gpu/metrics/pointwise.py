"""Metrics that are a weighted mean over rows, and a plain one over outputs."""

import math
from collections.abc import Callable
from statistics import fmean

import numpy as np

from gbdt_gpu.backends.vectors import Array, Formula, lines
from gbdt_gpu.data.targets.rows import Rows
from gbdt_gpu.formulas import losses, survival
from gbdt_gpu.formulas.arithmetic import moved
from gbdt_gpu.metrics.scored import Outputs, Scored, Scorer
from gbdt_gpu.params import defaults


def _mean(rows: Rows, terms: Array) -> float:
    return float(rows.vectors.totals(terms)[0]) / rows.total_weight


def averaging(
    rows: Rows,
    formula: Formula,
    settings: Callable[[int], tuple[float, ...]] = lambda output: (),
    raw: bool = False,
) -> Scorer:
    """Of `formula(prediction, label, *settings(output), weight)`; if `raw`, of the score."""

    def score(scored: Scored) -> float:
        given, total = scored.lines if raw else lines(scored.predictions, len(scored.lines)), 0.0
        for k, line in enumerate(given):
            terms = rows.vectors.apply(formula, line, rows.label(k), *settings(k), rows.weights)
            total += _mean(rows, terms)
        return total / len(given)

    return score


def mean_of(formula: Formula, raw: bool = False) -> Callable[[Rows, Outputs], Scorer]:
    """A `Measure.scorer`, for a formula without settings."""
    return lambda rows, outputs: averaging(rows, formula, raw=raw)


def rmse(rows: Rows, outputs: Outputs) -> Scorer:
    squares = averaging(rows, losses.squared_error)
    return lambda scored: math.sqrt(squares(scored))


def mae(rows: Rows, outputs: Outputs) -> Scorer:
    return averaging(rows, losses.pinball, lambda _: (1.0, 1.0))


def pinball(rows: Rows, outputs: Outputs, level: float | None = None) -> Scorer:
    levels = [level] if level else outputs.params.quantile_alpha or defaults.QUANTILE_LEVELS
    return averaging(rows, losses.pinball, lambda k: (own := levels[k % len(levels)], 1.0 - own))


def huber(rows: Rows, outputs: Outputs, delta: float | None = None) -> Scorer:
    own = delta or outputs.params.huber_delta or 1.0
    return averaging(rows, losses.huber, lambda _: (own,))


def tweedie_deviance(rows: Rows, outputs: Outputs, power: float | None = None) -> Scorer:
    own = power or outputs.params.tweedie_variance_power or defaults.TWEEDIE_POWER
    return averaging(rows, losses.tweedie_deviance, lambda _: (own,))


def _own_class(rows: Rows) -> Array:
    return rows.vectors.put(rows.targets.labels[0] * rows.size + np.arange(rows.size))


def class_weighted_logloss(
    rows: Rows, outputs: Outputs, negative: float, positive: float
) -> Scorer:
    positive_share = fmean(map(rows.targets.mean, rows.targets.labels))
    mean_factor = (positive_share * positive + (1 - positive_share) * negative) or 1.0
    factors = negative / mean_factor, positive / mean_factor
    return averaging(rows, losses.class_weighted_logistic_loss, lambda _: factors, raw=True)


def mlogloss(rows: Rows, outputs: Outputs, class_factors: np.ndarray | None = None) -> Scorer:
    v, own, weights = rows.vectors, _own_class(rows), rows.weights
    if class_factors is not None:
        factors = class_factors[rows.targets.labels[0].astype(np.intp)]
        weights = v.apply(moved, 0.0, weights, v.put(factors / (rows.targets.mean(factors) or 1.0)))
    return lambda scored: _mean(
        rows, v.apply(losses.softmax_loss, v.take(scored.probabilities, own), weights)
    )


def merror(rows: Rows, outputs: Outputs) -> Scorer:
    v, own = rows.vectors, _own_class(rows)

    def score(scored: Scored) -> float:
        own_scores, errors = v.take(scored.scores, own), 0.0
        for output, line in enumerate(scored.lines):
            errors = v.apply(losses.softmax_error, errors, line, own_scores, output, rows.labels)
        return _mean(rows, v.apply(moved, 0.0, rows.weights, errors))

    return score


def aft_nloglik(rows: Rows, outputs: Outputs) -> Scorer:
    distribution, scale = defaults.aft_error(outputs.params)
    formula, given = survival.AFT_LOSSES[distribution], (*rows.log_bounds, scale, rows.weights)
    return lambda scored: _mean(rows, rows.vectors.apply(formula, scored.scores, *given))
