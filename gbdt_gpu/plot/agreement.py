"""How predictions agree with labels: calibration or residuals, as suits the objective."""

from typing import Any

import numpy as np

from gbdt_gpu.api.model import Model
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.inference.recorded import objective_of
from gbdt_gpu.metrics import Kind
from gbdt_gpu.plot import canvas, subject

_GROUPS, _MOST_DOTS, _BARS = 10, 5000, 50


def _by_tenth(keys: np.ndarray, weights: np.ndarray, *others: np.ndarray) -> list[np.ndarray]:
    """The weighted means of `keys` and `others`, in groups of like keys and equal weight."""
    shares = np.arange(1, _GROUPS) / _GROUPS
    edges = np.quantile(keys, shares, method="inverted_cdf", weights=weights)
    groups = np.unique(np.searchsorted(edges, keys), return_inverse=True)[1]
    totals = np.bincount(groups, weights)
    return [np.bincount(groups, weights * values) / totals for values in (keys, *others)]


def _against_diagonal(ax: Any, x: np.ndarray, y: np.ndarray, xlabel: str, ylabel: str) -> str:
    # Only as long as the curve, which for a rare class would else lie in a corner.
    ends = [min(x.min(), y.min()), max(x.max(), y.max())]
    (ideal,) = ax.plot(ends, ends, **canvas.REFERENCE)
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


def draw_residual_sizes(ax: Any, predictions: np.ndarray, targets: Targets) -> None:
    """A histogram. Its outer bars also hold the farthest half percent of the rows on their side."""
    errors = (targets.labels - predictions.reshape(len(targets), -1).T).ravel()
    weights = np.tile(subject.scaled_weights(targets), len(targets.labels))
    low, high = np.quantile(errors, [0.005, 0.995], method="inverted_cdf", weights=weights)
    # Errors that are all alike have no range of their own.
    margin = 1e-6 * max(abs(low), abs(high))
    edges = np.histogram_bin_edges([], _BARS, range=(low - margin, high + margin))
    shares, _ = np.histogram(errors.clip(low, high), edges, weights=weights / weights.sum())
    ax.stairs(shares, edges, fill=True, color=canvas.DOWN)
    ax.axvline(0, color=canvas.NEUTRAL, linewidth=0.8)
    ax.set(xlabel="Label less prediction", ylabel="Share of the rows")


def draw_agreement(ax: Any, model: Model, predictions: np.ndarray, targets: Targets) -> str:
    """Returns the plot's title. Several targets are pooled."""
    objective, labels = objective_of(model.ensemble), targets.labels
    kind, by_output = objective.kind, predictions.reshape(len(targets), -1).T
    weights = subject.scaled_weights(targets)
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
