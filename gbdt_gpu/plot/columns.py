"""How much each column matters, and how the mean prediction follows one."""

from typing import Any

import numpy as np

from gbdt_gpu.explain.columns import name_of, position_of, values_of
from gbdt_gpu.explain.dependence import grid_of
from gbdt_gpu.explain.text import shortened
from gbdt_gpu.plot import canvas, subject

_TITLES = {"gain": "Total gain", "cover": "Total cover of splits", "splits": "Splits"}
_MOST_LINES = 10


def importance(model: Any, kind: str = "gain", *, max_columns: int = 20, ax: Any = None) -> Any:
    """Draw a bar for each of the columns that the trees use most.

    Parameters
    ----------
    model : Model, fitted estimator or path
        The model to draw.
    kind : {"gain", "cover", "splits"}, default "gain"
        What to add up over a column's splits, as in `Model.importance`.
    max_columns : int, default 20
        How many columns to show, the largest first.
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
    >>> model = gg.train({"n_estimators": 5}, gg.Dataset(X, y))
    >>> gg.plot.importance(model).get_xlabel()
    'Total gain'
    """
    model = subject.model_of(model)
    totals = model.importance(kind)
    top = np.argsort(-totals, kind="stable")[: subject.count("max_columns", max_columns)]
    ax = canvas.axes(ax, canvas.height_for(len(top)))
    bars = ax.barh(range(len(top)), totals[top], color=canvas.DOWN)
    shares = [f"{share:.1%}" for share in totals[top] / (totals.sum() or 1)]
    ax.bar_label(bars, shares, padding=3, **canvas.AS_TEXT)
    canvas.name_lines(ax, [shortened(name_of(model.ensemble, column)) for column in top])
    ax.margins(x=0.12)
    ax.set(xlabel=_TITLES[kind], xlim=(0, None))
    return ax


def dependence(
    model: Any,
    X: Any,
    column: str | int,
    *,
    output: Any = None,
    raw: bool = False,
    max_values: int = 30,
    max_rows: int = 2000,
    ax: Any = None,
) -> Any:
    """Draw the mean prediction as one column varies: its partial dependence.

    A model that was trained with a `base_margin` is drawn with one of 0.

    Parameters
    ----------
    model : Model, fitted estimator or path
        The model to draw.
    X : table
        Rows with the model's columns, in any form that `Model.predict` takes.
    column : str or int
        The column's name or position.
    output : class label, quantile or int, optional
        Which output to show. By default, the ten that the column moves most.
    raw : bool, default False
        Whether to show raw scores in place of predictions.
    max_values : int, default 30
        How many of the column's quantiles, or of its commonest categories, to try.
    max_rows : int, default 2000
        Of more rows than this, a random sample is used, which is always the same.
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
    >>> model = gg.train({"n_estimators": 5}, gg.Dataset(X, y))
    >>> gg.plot.dependence(model, X, column=2).get_ylabel()
    'Mean prediction'
    """
    model = subject.model_of(model)
    ensemble, features = model.ensemble, subject.some_rows(model, X, max_rows)
    position, offsets = position_of(ensemble, column), 0 if ensemble.has_offsets else None
    size = subject.count("max_values", max_values)
    grid = grid_of(values_of(features, ensemble.encoding, position), size)
    result = model.partial_dependence(features, column, size, raw=raw, base_margin=offsets)
    means = result.means.reshape(len(grid.numbers), -1).T
    shown = np.sort(np.argsort(-np.ptp(means, axis=1), kind="stable")[:_MOST_LINES]).tolist()
    shown = shown if output is None else [subject.output_index(model, output)]
    ax = canvas.axes(ax)
    positions = canvas.along_x(ax, grid, name_of(ensemble, position))
    style = {"markersize": 3} if grid.categories is None else {"linestyle": ""}
    lines = ax.plot(positions, means[shown].T, marker="o", **style)
    name = "raw score" if raw else "probability" if model.classes else "prediction"
    if len(shown) == 1:
        name += subject.of_output(model, shown[0])
    else:
        labels = [str(subject.output_labels(model)[index]) for index in shown]
        canvas.legend(ax, lines, labels, loc="upper left", bbox_to_anchor=(1, 1))
    ax.set_ylabel(f"Mean {name}", **canvas.AS_TEXT)
    return ax
