"""Learning curves."""

from typing import Any

import numpy as np

from gbdt_gpu.explain.text import shortened
from gbdt_gpu.plot import canvas
from gbdt_gpu.plot.subject import model_of


def metrics_in(history: dict[str, dict[str, list[float]]]) -> list[str]:
    return list(dict.fromkeys(metric for curves in history.values() for metric in curves))


def learning_curves(model: Any, metric: str | None = None, *, ax: Any = None) -> Any:
    """Draw a metric on each validation set, round by round, and mark the best round.

    Parameters
    ----------
    model : Model, fitted estimator or path
        The model to draw.
    metric : str, optional
        One of those in `Model.history`. By default, the last.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import gbdt_gpu as gg
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> data = gg.Dataset(X, y)
    >>> model = gg.train({"n_estimators": 5}, data, valid=data)
    >>> gg.plot.learning_curves(model).get_ylabel()
    'rmse'
    """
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
        lines.append(ax.axvline(best, **canvas.REFERENCE))
        names.append(f"best round: {best:,}")
    ax.set_xlabel("Round")
    ax.locator_params(axis="x", integer=True)
    ax.set_ylabel(shortened(metric), **canvas.AS_TEXT)
    canvas.legend(ax, lines, names)
    return ax
