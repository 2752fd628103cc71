"""Plots of SHAP values: over all columns, along one column, and for one row."""

from typing import Any

import numpy as np

from gbdt_gpu.api.model import Model
from gbdt_gpu.data.table.inputs import InputTable
from gbdt_gpu.data.targets.targets import as_offsets
from gbdt_gpu.explain.columns import Values, name_of, position_of, values_of
from gbdt_gpu.explain.dependence import grid_of
from gbdt_gpu.explain.text import shortened
from gbdt_gpu.inference import explaining
from gbdt_gpu.plot import canvas, subject
from gbdt_gpu.training.devices import backend_for
from gbdt_gpu.training.gpu_failures import handles_gpu_failures

_DOTS = {"s": 9, **canvas.DOTS}
_MOST_STACKED, _SWARM_BINS = 9, 100


@handles_gpu_failures
def _explained(model: Model, features: InputTable) -> tuple[np.ndarray, np.ndarray]:
    """The columns that are split, and their values shaped (outputs, columns, rows)."""
    columns, values = explaining.of_split_columns(model.ensemble, backend_for(features), features)
    return columns, values[:, :, :-1].transpose(1, 2, 0)


def _swarm(values: np.ndarray) -> np.ndarray:
    """Heights that pile up the rows of nearly equal value, on both sides of their line."""
    bins = np.rint(_SWARM_BINS * (values - values.min()) / (np.ptp(values) or 1))
    order = np.lexsort((np.random.default_rng(0).random(len(bins)), bins))
    rank, heights = np.arange(len(bins)) - np.searchsorted(bins[order], bins[order]), bins * 0
    heights[order] = (rank + 1) // 2 * (-1) ** rank
    return 0.38 * heights / max(np.abs(heights).max(), 8)  # type: ignore[no-any-return]


def _ranks(column: Values) -> np.ndarray:
    """From 0 to 1; NaN for a category or a missing value."""
    present = np.sort(column.numbers[~np.isnan(column.numbers)])
    if column.categories is not None or not len(present):
        return column.numbers * np.nan
    ranks = sum(np.searchsorted(present, column.numbers, side) for side in ("left", "right"))
    ranks = np.where(np.isnan(column.numbers), np.nan, ranks)
    return (ranks - np.nanmin(ranks)) / (np.nanmax(ranks) - np.nanmin(ranks) or 1)  # type: ignore[no-any-return]


def _draw_swarms(ax: Any, by_column: np.ndarray, columns: list[Values]) -> None:
    from matplotlib import cm, colors

    blend = colors.LinearSegmentedColormap.from_list("", [canvas.DOWN, "#9a56a3", canvas.UP])
    scale = cm.ScalarMappable(colors.Normalize(0, 1), blend.with_extremes(bad=canvas.NEUTRAL))
    for height, (values, column) in enumerate(zip(by_column, columns, strict=True)):
        ax.scatter(values, height + _swarm(values), c=scale.to_rgba(_ranks(column)), **_DOTS)
    ax.axvline(0, color=canvas.NEUTRAL, linewidth=0.8, zorder=0)
    bar = ax.figure.colorbar(scale, ax=ax, aspect=35, pad=0.02)
    bar.set_ticks([0, 1], labels=["low", "high"])
    bar.set_label("Value (grey: a category, or missing)", labelpad=-12, fontsize="small")


def _draw_stacks(ax: Any, sizes: np.ndarray, labels: list[Any]) -> None:
    order = np.argsort(-sizes.sum(axis=1), kind="stable")
    top, rest = np.split(order, [_MOST_STACKED])
    parts, names = list(sizes[top]), [str(labels[output]) for output in top]
    if len(rest):
        parts.append(sizes[rest].sum(axis=0))
        names.append(f"{len(rest):,} more" if len(rest) > 1 else str(labels[rest[0]]))
    starts = np.cumsum(parts, axis=0) - parts
    bars = [ax.barh(range(len(p)), p, left=start) for p, start in zip(parts, starts, strict=True)]
    if sizes.size:
        canvas.legend(ax, bars, names, loc="upper left", bbox_to_anchor=(1, 1))


def shap_summary(
    model: Any,
    X: Any,
    *,
    output: Any = None,
    max_columns: int = 15,
    max_rows: int = 2000,
    ax: Any = None,
) -> Any:
    """Draw each row's SHAP value in each column as a dot, coloured by the row's value.

    Parameters
    ----------
    model : Model, fitted estimator or path
        The model to draw.
    X : table
        Rows with the model's columns, in any form that `Model.predict` takes.
    output : class label, quantile or int, optional
        Which output to show. By default, several outputs get bars of their mean absolute values.
    max_columns : int, default 15
        How many columns to show, the largest first.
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
    >>> gg.plot.shap_summary(model, X).get_xlabel()
    'SHAP value, in raw score'
    """
    model = subject.model_of(model)
    ensemble, features = model.ensemble, subject.some_rows(model, X, max_rows)
    chosen = None if output is None else subject.output_index(model, output)
    chosen = 0 if model.n_outputs == 1 else chosen
    columns, values = _explained(model, features)
    sizes = np.abs(values if chosen is None else values[chosen : chosen + 1]).mean(axis=2)
    top = np.argsort(-sizes.sum(axis=0), kind="stable")[: subject.count("max_columns", max_columns)]
    ax, positions = canvas.axes(ax, canvas.height_for(max(8, len(top)))), columns[top].tolist()
    if chosen is None:
        _draw_stacks(ax, sizes[:, top], subject.output_labels(model))
    else:
        by_column = [values_of(features, ensemble.encoding, position) for position in positions]
        _draw_swarms(ax, values[chosen, top], by_column)
    canvas.name_lines(ax, [shortened(name_of(ensemble, position)) for position in positions])
    start = "Mean |SHAP value|" if chosen is None else "SHAP value"
    ax.set_xlabel(f"{start}, in {subject.score_name(model, chosen)}", **canvas.AS_TEXT)
    return ax


def shap_dependence(
    model: Any,
    X: Any,
    column: str | int,
    *,
    output: Any = None,
    max_values: int = 30,
    max_rows: int = 2000,
    ax: Any = None,
) -> Any:
    """Draw each row's SHAP value in one column against its value there.

    Parameters
    ----------
    model : Model, fitted estimator or path
        The model to draw.
    X : table
        Rows with the model's columns, in any form that `Model.predict` takes.
    column : str or int
        The column's name or position.
    output : class label, quantile or int, optional
        Which output to show. By default, the one that the column moves most.
    max_values : int, default 30
        How many of the commonest categories to show.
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
    >>> gg.plot.shap_dependence(model, X, column=2).get_xlabel()
    'x[2]'
    """
    model = subject.model_of(model)
    ensemble, features = model.ensemble, subject.some_rows(model, X, max_rows)
    position = position_of(ensemble, column)
    columns, values = _explained(model, features)
    by_output = values[:, columns == position].sum(axis=1)
    moved = int(np.abs(by_output).sum(axis=1).argmax())
    chosen = moved if output is None else subject.output_index(model, output)
    x, shap_values = values_of(features, ensemble.encoding, position), by_output[chosen]
    common = grid_of(x, subject.count("max_values", max_values)).numbers
    ax, is_off_axis = canvas.axes(ax), ~canvas.fits_axis(x.numbers)
    kept = ~is_off_axis if x.categories is None else is_off_axis | np.isin(x.numbers, common)
    positions = canvas.along_x(ax, x._replace(numbers=x.numbers[kept]), name_of(ensemble, position))
    if x.categories is not None:
        positions = positions + np.random.default_rng(0).uniform(-0.25, 0.25, len(positions))
    elif is_off_axis.any():
        edge = {"transform": ax.get_yaxis_transform(), "color": canvas.NEUTRAL, "linestyle": ""}
        marks = ax.plot(np.full(is_off_axis.sum(), 0.012), shap_values[is_off_axis], "_", **edge)
        some_far = not np.isnan(x.numbers[is_off_axis]).all()
        canvas.legend(ax, marks, ["missing or infinite" if some_far else "missing"])
    ax.scatter(positions, shap_values[kept], color=canvas.DOWN, alpha=0.6, **_DOTS)
    ax.axhline(0, color=canvas.NEUTRAL, linewidth=0.8, zorder=0)
    ax.set_ylabel(f"SHAP value, in\n{subject.score_name(model, chosen)}", **canvas.AS_TEXT)
    return ax


def waterfall(
    model: Any,
    X: Any,
    row: int = 0,
    *,
    output: Any = None,
    base_margin: Any = None,
    max_columns: int = 10,
    ax: Any = None,
) -> Any:
    """Draw how the columns' SHAP values lead from the bias to one row's score.

    Parameters
    ----------
    model : Model, fitted estimator or path
        The model to draw.
    X : table
        Rows with the model's columns, in any form that `Model.predict` takes.
    row : int, default 0
        The row's position in X.
    output : class label, quantile or int, optional
        Which output to show. By default, the one with the highest score.
    base_margin : array or float, optional
        The offsets of X's rows, if the model was trained with some.
    max_columns : int, default 10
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
    >>> gg.plot.waterfall(model, X, row=3).get_xlabel()
    'Raw score'
    """
    model = subject.model_of(model)
    ensemble, features = model.ensemble, model.ensemble.columns.read(X)
    n_rows = features.table.shape[0]
    row = subject.index("row", row, n_rows)
    features = features.select(np.array([row]))
    offsets = None if base_margin is None else as_offsets(base_margin, n_rows).T[row : row + 1]
    by_output = model.contributions(features, base_margin=offsets).reshape(model.n_outputs, -1)
    scores = by_output.sum(axis=1)
    chosen = int(scores.argmax()) if output is None else subject.output_index(model, output)
    values, bias = by_output[chosen, :-1], by_output[chosen, -1]
    order = np.argsort(-np.abs(values), kind="stable")[: np.count_nonzero(values)]
    top, rest = np.split(order, [subject.count("max_columns", max_columns)])
    names = [
        f"{shortened(name_of(ensemble, position), 30)} = "
        + shortened(values_of(features, ensemble.encoding, position).texts()[0], 24)
        for position in top.tolist()
    ] + [f"{len(rest):,} more"] * bool(len(rest))
    steps = np.append(values[top], values[rest].sum())[: len(names)]
    ends, ax = bias + np.cumsum(steps), canvas.axes(ax, canvas.height_for(len(names) + 1))
    colours = [canvas.UP if step > 0 else canvas.DOWN for step in steps]
    bars = ax.barh(range(len(steps)), steps, 0.7, ends - steps, color=colours)
    ax.bar_label(bars, [f"{step:+.4g}" for step in steps], padding=3, fontsize="small")
    ax.vlines(ends, np.arange(len(ends)), np.arange(len(ends)) + 1, canvas.NEUTRAL, linewidth=0.8)
    ax.axvline(bias, color=canvas.NEUTRAL, linestyle="--", linewidth=0.8, zorder=0)
    ax.use_sticky_edges = False
    ax.margins(x=0.2)
    canvas.name_lines(ax, names)
    ax.set_title(f"Row {row:,}: from {bias:.5g} to {scores[chosen]:.5g}", fontsize="medium")
    name = subject.score_name(model, chosen)
    ax.set_xlabel(name[0].upper() + name[1:], **canvas.AS_TEXT)
    return ax
