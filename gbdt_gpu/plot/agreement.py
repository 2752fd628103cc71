"""How predictions agree with labels: calibration or residuals, as suits the objective."""

from typing import Any

import numpy as np

from gbdt_gpu.api.model import Model
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.inference.recorded import objective_of
from gbdt_gpu.metrics import Kind
from gbdt_gpu.plot import canvas

_GROUPS, _MOST_DOTS = 10, 5000


def _by_tenth(keys: np.ndarray, weights: np.ndarray, *others: np.ndarray) -> list[np.ndarray]:
    """The weighted means of `keys` and `others`, in groups of like keys."""
    edges = np.quantile(keys, np.arange(1, _GROUPS) / _GROUPS, method="lower")
    groups = np.unique(np.searchsorted(edges, keys), return_inverse=True)[1]
    totals = np.bincount(groups, weights)
    return [np.bincount(groups, weights * values) / totals for values in (keys, *others)]


def _against_diagonal(ax: Any, x: np.ndarray, y: np.ndarray, xlabel: str, ylabel: str) -> str:
    ideal = ax.axline((0, 0), (1, 1), color=canvas.NEUTRAL, linestyle="--", linewidth=1)
    lines = ax.plot(x, y, marker="o", color=canvas.DOWN)
    ax.set(xlabel=xlabel, ylabel=ylabel)
    canvas.legend(ax, [*lines, ideal], ["the model", "calibrated"])
    return "Calibration"


def _residuals(ax: Any, by_output: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> str:
    predicted, errors = by_output.ravel(), (labels - by_output).ravel()
    drawn = np.random.default_rng(0).permutation(len(predicted))[:_MOST_DOTS]
    ax.scatter(predicted[drawn], errors[drawn], 8, canvas.DOWN, alpha=0.4, **canvas.DOTS)
    ax.axhline(0, color=canvas.NEUTRAL, linewidth=0.8)
    x, y = _by_tenth(predicted, np.tile(weights, len(by_output)), errors)
    canvas.legend(ax, ax.plot(x, y, marker="o", color=canvas.UP), ["mean, by tenth of the rows"])
    ax.set(xlabel="Prediction", ylabel="Label less prediction")
    return "Residuals"


def draw_agreement(ax: Any, model: Model, predictions: np.ndarray, targets: Targets) -> str:
    """Returns the plot's title. Several targets are pooled."""
    objective, labels = objective_of(model.ensemble), targets.labels
    kind, by_output = objective.kind, predictions.reshape(len(targets), -1).T
    weights = np.ones(len(targets)) if targets.weights is None else targets.weights
    weights = weights / weights.max()
    if kind is Kind.VALUES:
        return _residuals(ax, by_output, labels, weights)
    if kind is Kind.BINARY:
        x, y = _by_tenth(by_output.ravel(), np.tile(weights, len(by_output)), labels.ravel())
        return _against_diagonal(ax, x, y, "Predicted probability", "Share of positives")
    if kind is Kind.CLASSES:
        x, y = _by_tenth(by_output.max(axis=0), weights, by_output.argmax(axis=0) == labels[0])
        return _against_diagonal(ax, x, y, "Probability of the likeliest class", "Accuracy")
    if kind is Kind.QUANTILES:
        quantiles = np.ravel(objective.params.quantile_alpha or 0.5)
        observed = np.average(labels <= by_output, axis=1, weights=weights)
        return _against_diagonal(ax, quantiles, observed, "Quantile", "Share of labels at or below")
    if kind in (Kind.TIMES, Kind.HAZARDS):
        lower, upper = targets.bounds()
        times = np.where(upper < np.inf, (lower + upper) / 2, lower)
        predicted, events, at_risk = _by_tenth(by_output[0], weights, upper < np.inf, times)
        observed = events / np.where(at_risk > 0, at_risk, np.nan)
        name = "Events for each unit of time"
    else:
        (predicted, observed), name = _by_tenth(by_output[0], weights, labels[0]), "Mean label"
    ax.plot(predicted, observed, marker="o", color=canvas.DOWN)
    ax.set(xlabel="Prediction, by tenth of the rows", ylabel=name)
    return "Calibration"
