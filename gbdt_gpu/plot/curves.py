"""Learning curves."""

from typing import Any

import numpy as np

from gbdt_gpu.explain.text import shortened
from gbdt_gpu.plot import canvas
from gbdt_gpu.plot.subject import model_of


def metrics_in(history: dict[str, dict[str, list[float]]]) -> list[str]:
    return list(dict.fromkeys(metric for own in history.values() for metric in own))


def learning_curves(model: Any, metric: str | None = None, *, ax: Any = None) -> Any:
    """A metric on each validation set, with the best round. By default it is the last metric."""
    model = model_of(model)
    history, best = model.history, model.best_round
    if not (known := metrics_in(history)):
        raise ValueError("the model has no learning curves; train it with a validation set")
    if (metric := known[-1] if metric is None else metric) not in known:
        raise ValueError(f"metric must be one of {known}, got {metric!r}")
    ax, lines, names = canvas.axes(ax), [], [name for name in history if metric in history[name]]
    for name in names:
        values = np.array(history[name][metric])
        scored = np.flatnonzero(np.isfinite(values))
        lines += ax.plot(scored + 1, values[scored], marker="o" if len(scored) == 1 else None)
    if best is not None:
        lines.append(ax.axvline(best, color=canvas.NEUTRAL, linestyle="--", linewidth=1))
        names.append(f"best round: {best:,}")
    ax.set_xlabel("Round")
    ax.locator_params(axis="x", integer=True)
    ax.set_ylabel(shortened(metric), **canvas.AS_TEXT)
    canvas.legend(ax, lines, names)
    return ax
