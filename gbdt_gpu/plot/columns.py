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
    """The columns of highest `Model.importance`."""
    model = subject.model_of(model)
    totals = model.importance(kind)
    top = np.argsort(-totals, kind="stable")[: subject.count("max_columns", max_columns)]
    ax = canvas.axes(ax, canvas.height_for(len(top)))
    bars = ax.barh(range(len(top)), totals[top], color=canvas.DOWN)
    shares = [f"{each:.1%}" for each in totals[top] / (totals.sum() or 1)]
    ax.bar_label(bars, shares, padding=3, **canvas.AS_TEXT)
    canvas.name_lines(ax, [shortened(name_of(model.ensemble, each)) for each in top])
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
    """Partial dependence, for one `output` or for the ten that move most. Offsets are 0."""
    model = subject.model_of(model)
    ensemble, given = model.ensemble, subject.some_rows(model, X, max_rows)
    position, offsets = position_of(ensemble, column), 0 if ensemble.has_offsets else None
    size = subject.count("max_values", max_values)
    grid = grid_of(values_of(given, ensemble.encoding, position), size)
    found = model.partial_dependence(given, column, size, raw=raw, base_margin=offsets)
    means = found.means.reshape(len(grid.numbers), -1).T
    shown = np.sort(np.argsort(-np.ptp(means, axis=1), kind="stable")[:_MOST_LINES]).tolist()
    shown = shown if output is None else [subject.output_index(model, output)]
    ax = canvas.axes(ax)
    places = canvas.along_x(ax, grid, name_of(ensemble, position))
    style = {"markersize": 3} if grid.categories is None else {"linestyle": ""}
    lines = ax.plot(places, means[shown].T, marker="o", **style)
    name = "raw score" if raw else "probability" if model.classes else "prediction"
    if len(shown) == 1:
        name += subject.of_output(model, shown[0])
    else:
        labels = [str(subject.output_labels(model)[each]) for each in shown]
        canvas.legend(ax, lines, labels, loc="upper left", bbox_to_anchor=(1, 1))
    ax.set_ylabel(f"Mean {name}", **canvas.AS_TEXT)
    return ax
