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
    return [
        np.bincount(groups, weights * each) / np.bincount(groups, weights)
        for each in (keys, *others)
    ]


def _against_diagonal(ax: Any, said: np.ndarray, seen: np.ndarray, x: str, y: str) -> str:
    ideal = ax.axline((0, 0), (1, 1), color=canvas.NEUTRAL, linestyle="--", linewidth=1)
    lines = ax.plot(said, seen, marker="o", color=canvas.DOWN)
    ax.set(xlabel=x, ylabel=y)
    canvas.legend(ax, [*lines, ideal], ["the model", "calibrated"])
    return "Calibration"


def _residuals(ax: Any, lines: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> str:
    said, errors = lines.ravel(), (labels - lines).ravel()
    some = np.random.default_rng(0).permutation(len(said))[:_MOST_DOTS]
    ax.scatter(said[some], errors[some], 8, canvas.DOWN, alpha=0.4, linewidths=0, rasterized=True)
    ax.axhline(0, color=canvas.NEUTRAL, linewidth=0.8)
    means = _by_tenth(said, np.tile(weights, len(lines)), errors)
    canvas.legend(ax, ax.plot(*means, marker="o", color=canvas.UP), ["mean, by tenth of the rows"])
    ax.set(xlabel="Prediction", ylabel="Label less prediction")
    return "Residuals"


def draw_agreement(ax: Any, model: Model, predictions: np.ndarray, targets: Targets) -> str:
    """Returns the plot's title. Several targets are pooled."""
    objective, labels = objective_of(model.ensemble), targets.labels
    kind, lines = objective.kind, predictions.reshape(len(targets), -1).T
    weights = np.ones(len(targets)) if targets.weights is None else targets.weights
    weights = weights / weights.max()
    if kind is Kind.VALUES:
        return _residuals(ax, lines, labels, weights)
    if kind is Kind.BINARY:
        said, seen = _by_tenth(lines.ravel(), np.tile(weights, len(lines)), labels.ravel())
        return _against_diagonal(ax, said, seen, "Predicted probability", "Share of positives")
    if kind is Kind.CLASSES:
        said, seen = _by_tenth(lines.max(axis=0), weights, lines.argmax(axis=0) == labels[0])
        return _against_diagonal(ax, said, seen, "Probability of the likeliest class", "Accuracy")
    if kind is Kind.QUANTILES:
        levels = np.ravel(objective.params.quantile_alpha or 0.5)
        seen = np.average(labels <= lines, axis=1, weights=weights)
        return _against_diagonal(ax, levels, seen, "Quantile level", "Share of labels at or below")
    if kind in (Kind.TIMES, Kind.HAZARDS):
        lower, upper = targets.bounds()
        times = np.where(upper < np.inf, (lower + upper) / 2, lower)
        said, events, at_risk = _by_tenth(lines[0], weights, upper < np.inf, times)
        seen, name = events / np.where(at_risk > 0, at_risk, np.nan), "Events for each unit of time"
    else:
        (said, seen), name = _by_tenth(lines[0], weights, labels[0]), "Mean label"
    ax.plot(said, seen, marker="o", color=canvas.DOWN)
    ax.set(xlabel="Prediction, by tenth of the rows", ylabel=name)
    return "Calibration"
