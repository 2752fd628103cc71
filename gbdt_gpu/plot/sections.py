"""The sections of a report, which make one self-contained web page."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from gbdt_gpu.api.model import Model
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.explain import overview
from gbdt_gpu.explain.columns import name_of
from gbdt_gpu.inference.recorded import objective_of
from gbdt_gpu.metrics import Kind
from gbdt_gpu.plot import canvas, page, separation
from gbdt_gpu.plot.agreement import draw_agreement, draw_residual_sizes
from gbdt_gpu.plot.columns import importance
from gbdt_gpu.plot.curves import learning_curves, metrics_in
from gbdt_gpu.plot.evidence import Evidence
from gbdt_gpu.plot.pairs import interactions
from gbdt_gpu.plot.shapley import shap_dependence, shap_summary

_SHAP_ROWS, _INTERACTION_ROWS, _PAIRS = 2000, 300, 10
_COVERAGES = 0.8, 0.9, 0.95
_MOST_COLUMNS, _UNFOLDED, _PLOTTED, _FOLLOWED = 1000, 30, 15, 3
# The browser sets the text, in whatever fonts its letters need. The salt fixes the drawings' ids.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "gbdt_gpu"}


def _new_axes(n_lines: int | None = None) -> Any:
    from matplotlib.figure import Figure

    height = canvas.HEIGHT if n_lines is None else canvas.height_for(n_lines)
    return canvas.axes(Figure((canvas.WIDTH, height), layout="constrained").add_subplot())


def _picture(description: str, draw: Callable[..., Any], n_lines: int | None = None) -> str:
    return page.picture(draw(ax=_new_axes(n_lines)).figure, description)


def _separation(model: Model, predictions: np.ndarray, targets: Targets) -> Iterator[str]:
    if not (separations := separation.separations_of(model, predictions, targets)):
        yield page.tag("p", "ROC, precision-recall and lift need rows of more than one class.")
        return
    for title, draw, remark in (
        ("ROC", separation.draw_roc, _curves_remark(model, len(separations))),
        ("Precision-recall", separation.draw_precision_recall, ""),
        ("Lift", separation.draw_lift, "How many times as common a class is as in all the rows."),
    ):
        draw(ax := _new_axes(), separations)
        yield page.tag("h2", title) + page.tag("p", remark) * bool(remark)
        yield page.picture(ax.figure, title)


def _curves_remark(model: Model, n_curves: int) -> str:
    if model.n_outputs == 1 or (model.n_outputs == 2 and model.classes):
        return ""
    some = f" Of the {model.n_outputs:,}, the {n_curves} commonest in these rows are drawn."
    return "Each class against the rest." + some * (n_curves < model.n_outputs)


def _quality(model: Model, data: Evidence) -> Iterator[str]:
    yield page.tag("h2", "Metrics")
    if (targets := data.targets) is None:
        yield page.tag("p", "These need labels: pass y, or name their column in --target.")
        return
    weighted, source = "weighted " * (targets.weights is not None), data.source
    yield page.tag("p", f"On {len(targets):,} {weighted}rows{f' of {source}' if source else ''}.")
    yield page.table((name, f"{value:.6g}") for name, value in data.metrics.items())
    offsets = None if targets.offsets is None else targets.offsets.T
    predictions = model.predict(data.rows, base_margin=offsets)
    if (kind := objective_of(model.ensemble).kind) in (Kind.BINARY, Kind.CLASSES):
        yield from _separation(model, predictions, targets)
    title = draw_agreement(ax := _new_axes(), model, predictions, targets)
    yield page.tag("h2", title) + page.picture(ax.figure, title)
    if kind is Kind.VALUES:
        draw_residual_sizes(ax := _new_axes(), predictions, targets)
        yield page.picture(ax.figure, "Histogram of the residuals")
        yield page.tag("p", "The outer bars also hold the farthest 0.5% of the rows on each side.")


def _curves(model: Model) -> Iterator[str]:
    yield page.tag("h2", "Learning curves")
    if not (metrics := metrics_in(model.history)):
        yield page.tag("p", "The model was trained without a validation set.")
    for metric in metrics:
        yield _picture(f"{metric} by round", partial(learning_curves, model, metric))


def _shap(model: Model, data: Evidence) -> Iterator[str]:
    n_rows, gains = data.rows.table.shape[0], model.importance()
    some = f"a random {_SHAP_ROWS:,} of " * (n_rows > _SHAP_ROWS)
    yield page.tag("h2", "SHAP values")
    yield page.tag("p", f"What each column adds to a row's score, in {some}{n_rows:,} rows.")
    limits = {"max_rows": _SHAP_ROWS, "max_columns": _PLOTTED}
    summary = partial(shap_summary, model, data.rows, **limits)
    n_used = len(np.flatnonzero(gains))
    yield _picture("SHAP values by column", summary, max(8, min(_PLOTTED, n_used)))
    gains[list(model.ensemble.encoding.texts)] = 0  # the page is not to quote rows' texts
    for column in np.argsort(-gains, kind="stable")[: min(_FOLLOWED, np.count_nonzero(gains))]:
        label = model.feature_names[column] if model.feature_names else column
        along = partial(shap_dependence, model, data.rows, label, max_rows=_SHAP_ROWS)
        yield _picture(f"SHAP values along {name_of(model.ensemble, column)}", along)


def _words(model: Model) -> Iterator[str]:
    for position in model.ensemble.encoding.texts:
        if total := sum((gains := model.word_importance(position)).values()):
            yield page.tag("h2", f"Words of {name_of(model.ensemble, position)}")
            shares = [(word, f"{gain / total:.1%}") for word, gain in gains.items()]
            yield page.table(shares[:_UNFOLDED], ("Word", "Share of the column's gain"))


def _pairs(model: Model, data: Evidence) -> Iterator[str]:
    if np.count_nonzero(model.importance()) > 1:
        yield page.tag("h2", "Interactions")
        limits = {"max_rows": _INTERACTION_ROWS, "max_pairs": _PAIRS}
        draw = partial(interactions, model, data.rows, **limits)
        yield _picture("The pairs of columns that interact most", draw, _PAIRS)


def _intervals(model: Model, data: Evidence) -> Iterator[str]:
    if not (intervals := model.ensemble.intervals) or data.targets is None:
        return
    labels, weights = data.targets.labels[0], data.targets.weights
    offsets = None if data.targets.offsets is None else data.targets.offsets.T
    rows = []
    for coverage in filter(intervals.coverages[-1].__ge__, _COVERAGES):
        lower, upper = model.predict_interval(data.rows, coverage, base_margin=offsets).T
        covered = np.average((lower <= labels) & (labels <= upper), weights=weights)
        width = np.average(upper - lower, weights=weights)
        rows.append((f"{coverage:.0%}", f"{covered:.1%}", f"{width:.4g}"))
    yield page.tag("h2", "Intervals")
    yield page.table(rows, ("Asked for", "Labels within", "Mean width"))


def _trials(model: Model) -> Iterator[str]:
    if log := model.ensemble.trial_log:
        header, *rows = overview.trial_rows(log)
        yield page.tag("h2", "Trials")
        yield page.table(overview.trial_facts(log).items())
        yield page.table(rows, header)


def _settings(model: Model) -> Iterator[str]:
    ensemble, count = model.ensemble, min(model.n_features, _MOST_COLUMNS)
    yield page.tag("h2", "Parameters")
    yield page.table(overview.changed_params(ensemble).items())
    yield page.folded("With the defaults", page.table(overview.params(ensemble).items()))
    yield page.tag("h2", "Schema")
    rows = [overview.column(ensemble, position) for position in range(count)]
    header = "Column", "Kind", "Categories"
    yield page.table(rows[:_UNFOLDED], header)
    if rest := rows[_UNFOLDED:]:
        title = f"{len(rest):,} more, of {model.n_features:,} columns"
        yield page.folded(title, page.table(rest, header))


def _parts(model: Model, data: Evidence | None) -> Iterator[str]:
    yield page.table(overview.facts(model.ensemble).items())
    yield from _quality(model, data) if data else ()
    yield from _intervals(model, data) if data else ()
    yield from _curves(model)
    yield page.tag("h2", "Importance")
    gains = partial(importance, model, max_columns=_PLOTTED)
    yield _picture("Total gain by column", gains, min(_PLOTTED, model.n_features))
    yield from _words(model)
    yield from _shap(model, data) if data else ()
    yield from _pairs(model, data) if data else ()
    yield from _trials(model)
    yield from _settings(model)


def page_of(model: Model, title: str, data: Evidence | None) -> str:
    from matplotlib import style

    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        return page.document(title, _parts(model, data))
