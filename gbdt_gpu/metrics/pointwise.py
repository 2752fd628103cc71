"""Metrics that are a weighted mean over rows, and an unweighted one over outputs."""

import math
from collections.abc import Callable, Iterable
from statistics import fmean
from typing import Any

import numpy as np

from gbdt_gpu.backends.vectors import Array, Formula, lines
from gbdt_gpu.data.targets.rows import TargetRows
from gbdt_gpu.formulas import losses, survival
from gbdt_gpu.formulas.arithmetic import moved
from gbdt_gpu.formulas.elementary import absolute, at_least, log
from gbdt_gpu.formulas.primitives import Real, formula
from gbdt_gpu.metrics.scored import Outputs, Scored, Scorer
from gbdt_gpu.params import defaults


def _mean(rows: TargetRows, terms: Array) -> float:
    return float(rows.vectors.totals(terms)[0]) / rows.total_weight


def mean_scorer(rows: TargetRows, formula: Formula, *settings: Any, raw: bool = False) -> Scorer:
    """The mean of `formula(prediction, label, *settings, weight)`; if `raw`, with the raw score.

    A setting is a number, or a list with one for each output.
    """

    def score(scored: Scored) -> float:
        n_outputs, total = len(scored.by_output), 0.0
        by_output = scored.by_output if raw else lines(scored.predictions, n_outputs)
        for output, values in enumerate(by_output):
            labels, constants = rows.label(output), for_output(settings, output)
            terms = rows.vectors.apply(formula, values, labels, *constants, rows.weights)
            total += _mean(rows, terms)
        return total / n_outputs

    return score


def for_output(settings: Iterable[Any], output: int) -> list[Any]:
    """Replace each list among a formula's `settings` by its value for this output."""
    return [setting[output] if isinstance(setting, list) else setting for setting in settings]


def mean_of(formula: Formula, raw: bool = False) -> Callable[[TargetRows, Outputs], Scorer]:
    """A `Measure.scorer` for the mean of `formula(prediction, label, weight)`.

    The formula multiplies by the weight itself. If `raw`, it gets the score before the link.
    For a formula with parameters, call `mean_scorer` from a function such as `huber` below.
    """
    return lambda rows, outputs: mean_scorer(rows, formula, raw=raw)


logloss = mean_of(losses.logistic_loss, raw=True)
error = mean_of(losses.logistic_error, raw=True)


def rmse(rows: TargetRows, outputs: Outputs) -> Scorer:
    squares = mean_scorer(rows, losses.squared_error)
    return lambda scored: math.sqrt(squares(scored))


def mae(rows: TargetRows, outputs: Outputs) -> Scorer:
    return mean_scorer(rows, losses.pinball, 1.0, 1.0)


@formula
def _relative_error(prediction: Real, label: Real, weight: Real) -> Real:
    return absolute((prediction - label) / label) * weight


mape = mean_of(_relative_error)


@formula
def _squared_log_error(prediction: Real, label: Real, weight: Real) -> Real:
    """No label is below 0, so a prediction that is counts as 0."""
    difference = log((1.0 + at_least(prediction, 0.0)) / (1.0 + label))
    return difference * difference * weight


def rmsle(rows: TargetRows, outputs: Outputs) -> Scorer:
    squares = mean_scorer(rows, _squared_log_error)
    return lambda scored: math.sqrt(squares(scored))


def pinball(rows: TargetRows, outputs: Outputs, quantile: float | None = None) -> Scorer:
    quantiles = outputs.params.quantile_alpha or defaults.QUANTILES
    below = ([quantile] if quantile else quantiles) * outputs.count  # one may serve all outputs
    return mean_scorer(rows, losses.pinball, below, [1.0 - share for share in below])


def huber(rows: TargetRows, outputs: Outputs, delta: float | None = None) -> Scorer:
    return mean_scorer(rows, losses.huber, delta or outputs.params.huber_delta or 1.0)


def tweedie_deviance(rows: TargetRows, outputs: Outputs, power: float | None = None) -> Scorer:
    power = power or outputs.params.tweedie_variance_power or defaults.TWEEDIE_POWER
    return mean_scorer(rows, losses.tweedie_deviance, power)


def class_weighted_logloss(
    rows: TargetRows, outputs: Outputs, negative: float, positive: float
) -> Scorer:
    positive_share = fmean(map(rows.targets.mean, rows.targets.labels))
    mean_factor = (positive_share * positive + (1 - positive_share) * negative) or 1.0
    formula = losses.class_weighted_logistic_loss
    return mean_scorer(rows, formula, negative / mean_factor, positive / mean_factor, raw=True)


def _label_positions(rows: TargetRows) -> Array:
    """For each row, the position among all scores of that for its label's class."""
    return rows.vectors.put(rows.targets.labels[0] * rows.size + np.arange(rows.size))


def mlogloss(rows: TargetRows, outputs: Outputs, class_factors: np.ndarray | None = None) -> Scorer:
    vectors, positions, weights = rows.vectors, _label_positions(rows), rows.weights
    if class_factors is not None:
        factors = class_factors[rows.targets.labels[0].astype(np.intp)]
        factors = factors / (rows.targets.mean(factors) or 1.0)
        weights = vectors.apply(moved, 0.0, weights, vectors.put(factors))

    def score(scored: Scored) -> float:
        probabilities = vectors.take(scored.probabilities, positions)
        return _mean(rows, vectors.apply(losses.softmax_loss, probabilities, weights))

    return score


def merror(rows: TargetRows, outputs: Outputs) -> Scorer:
    vectors, positions = rows.vectors, _label_positions(rows)

    def score(scored: Scored) -> float:
        label_scores, errors = vectors.take(scored.scores, positions), 0.0
        for output, scores in enumerate(scored.by_output):
            errors = vectors.apply(
                losses.softmax_error, errors, scores, label_scores, output, rows.labels
            )
        return _mean(rows, vectors.apply(moved, 0.0, rows.weights, errors))

    return score


def aft_nloglik(rows: TargetRows, outputs: Outputs) -> Scorer:
    distribution, scale = defaults.aft_error(outputs.params)
    formula = survival.AFT_LOSSES[distribution]
    lower, upper = rows.log_bounds
    return lambda scored: _mean(
        rows, rows.vectors.apply(formula, scored.scores, lower, upper, scale, rows.weights)
    )
