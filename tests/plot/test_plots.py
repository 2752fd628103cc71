import io
import sys
from functools import cache
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy.sparse import csr_array

import gbdt_gpu as gg
from tests import tables
from tests.explain.frames import AWKWARD, awkward, frame, labels

X, Y = awkward(frame()), labels(frame())
SIZE, CITY, SHOP, DAY = X.columns
CLASSES = np.array(["_low", r"$\mid$", "high"])[pd.qcut(Y, 3, labels=False)]


@cache
def regressor():
    estimator = gg.GBDTRegressor(
        n_estimators=100, learning_rate=0.9, max_depth=4, early_stopping_rounds=3, verbose=0
    )
    return estimator.fit(X[:300], Y[:300], eval_set=[(X[300:], Y[300:])]).model_


@cache
def classifier():
    return gg.GBDTClassifier(n_estimators=2, max_depth=3).fit(X, CLASSES)


@pytest.fixture
def ax():
    return Figure().add_subplot()


def texts(ax):
    """As drawn: a formula would come in pieces."""
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(drawn := io.BytesIO(), format="svg")
    return [
        element.text for element in ElementTree.fromstring(drawn.getvalue()).findall(".//{*}text")
    ]


def test_curves_mark_the_best_round(ax):
    model = regressor()
    assert gg.plot.learning_curves(model, ax=ax) is ax
    curve, best = ax.lines
    assert curve.get_ydata().tolist() == model.history["valid_0"]["rmse"]
    assert curve.get_xdata()[curve.get_ydata().argmin()] == best.get_xdata()[0] == model.best_round


def test_importance_is_sorted_and_named(ax):
    gains = regressor().importance()
    gg.plot.importance(regressor(), ax=ax)
    assert [bar.get_width() for bar in ax.patches] == sorted(gains, reverse=True)
    assert ax.get_yticklabels()[np.argsort(-gains).tolist().index(0)].get_text() == SIZE
    assert {*AWKWARD[:3], "a name that goes on and…and on again"} <= set(texts(ax))


def test_the_summary_has_every_value(ax):
    values = regressor().contributions(X)[:, :-1]
    gg.plot.shap_summary(regressor(), X, ax=ax)
    order = np.argsort(-np.abs(values).mean(axis=0))
    assert (
        np.stack([dots.get_offsets()[:, 0] for dots in ax.collections]) == values.T[order]
    ).all()
    assert set(AWKWARD[:3]) <= set(texts(ax))


def test_the_summary_of_classes_stacks_them(ax):
    sizes = np.abs(classifier().model_.contributions(X)[..., :-1]).mean(axis=0)
    gg.plot.shap_summary(classifier(), X, ax=ax)
    assert sorted(bar.get_width() for bar in ax.patches) == pytest.approx(
        sorted(sizes[:, sizes.any(axis=0)].ravel())
    )
    assert set(CLASSES) <= set(texts(ax))


def test_a_waterfall_runs_from_the_bias_to_the_score(ax):
    model = classifier().model_
    gg.plot.waterfall(model, X, 7, output="_low", max_columns=2, ax=ax)
    values = model.contributions(X[7:8])[0, model.classes.index("_low")]
    first, _, last = ax.patches
    assert first.get_x() == pytest.approx(values[-1])
    assert last.get_x() + last.get_width() == pytest.approx(values.sum())
    assert f"{CITY} = {X[CITY][7]}" in texts(ax)


@pytest.mark.parametrize("column", range(4))
def test_dependence_on_each_kind_of_column(column):
    one, other = Figure().subplots(2)
    gg.plot.dependence(classifier(), X, column, output="high", ax=one)
    means = classifier().model_.partial_dependence(X, column).means
    assert (one.lines[0].get_ydata() == means[:, 2]).all()
    gg.plot.shap_dependence(regressor(), X, column, max_values=40, ax=other)
    values = regressor().contributions(X)[X.iloc[:, column].notna(), column]
    assert (other.collections[0].get_offsets()[:, 1] == values).all()
    assert texts(one).count(X.columns[column]) == (2 if column < 3 else 0)


def test_a_sample_of_sparse_rows_keeps_values_beside_their_rows(ax):
    dense = np.nan_to_num(tables.features(300, 3))
    model = gg.GBDTRegressor(n_estimators=1, max_depth=1).fit(dense, dense[:, 0] > 0)
    gg.plot.shap_dependence(model, csr_array(dense), 0, max_rows=50, ax=ax)
    x, y = ax.collections[0].get_offsets().T
    assert len(x) == 50
    assert ((x > 0) == (y > 0)).all()


@pytest.mark.parametrize("learner", ["C45Classifier", "CARTClassifier", "AdaBoostClassifier", None])
def test_a_trees_boxes_are_apart_and_within_the_figure(learner):
    pyplot.switch_backend("agg")
    fitted = getattr(gg.classic, learner)().fit(X, CLASSES) if learner else classifier()
    ax = gg.plot.tree(fitted, -1, max_depth=2)
    ax.figure.draw_without_rendering()
    boxes = [text.get_bbox_patch().get_window_extent() for text in ax.texts]
    assert len(boxes) >= 3
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert all(ax.figure.bbox.count_contains(box.corners()) == 4 for box in boxes)
    assert "400 rows" in ax.texts[0].get_text()
    assert any(name in drawn_text for drawn_text in texts(ax) for name in AWKWARD[:3])
    pyplot.close(ax.figure)


def test_only_the_largest_of_many_branches_are_drawn(ax):
    gg.plot.tree(gg.classic.C45Classifier().fit(X[[SHOP]], X[SHOP]), ax=ax)
    assert (len(ax.texts), ax.texts[-1].get_text()) == (13, "29 smaller branches")


@pytest.mark.parametrize("classes", [1, 3])
def test_a_model_without_splits(classes):
    kind = gg.GBDTClassifier if classes > 1 else gg.GBDTRegressor
    model, rows = kind(n_estimators=1).fit([[0.0]] * 3, [0, 1, 2]), [[np.nan]]
    drawn = {"importance": (), "tree": (), "shap_summary": (rows,), "waterfall": (rows,)}
    drawn |= {"dependence": (rows, 0), "shap_dependence": (rows, 0)}
    for (name, more), ax in zip(drawn.items(), Figure().subplots(6), strict=True):
        assert getattr(gg.plot, name)(model, *more, ax=ax) is ax
    assert "x[0]" in texts(ax)


def test_names_do_not_go_to_latex(ax):
    with matplotlib.rc_context({"text.usetex": True}):
        gg.plot.waterfall(classifier(), X, ax=ax)
        assert not any(label.get_usetex() for label in [*ax.get_yticklabels(), ax.xaxis.label])


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: gg.plot.learning_curves(classifier()), "validation set"),
        (lambda: gg.plot.learning_curves(regressor(), "auc"), "one of .'rmse'"),
        (lambda: gg.plot.importance(gg.GBDTRegressor()), "fitted estimator"),
        (lambda: gg.plot.importance(regressor(), ax=Figure()), "Axes"),
        (lambda: gg.plot.shap_summary(classifier(), X, output=0), "'_low'"),
        (lambda: gg.plot.shap_summary(classifier(), X[:0]), "no rows"),
        (lambda: gg.plot.waterfall(regressor(), X, 400), "below 400"),
        (lambda: gg.plot.tree(classifier(), 6), "below 6"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_name_their_cause(draw, message):
    with pytest.raises((ValueError, TypeError), match=message):
        draw()


def test_the_extra_is_named_without_matplotlib(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"gbdt-gpu\[plot\]"):
        gg.plot.importance(regressor())


@pytest.mark.parametrize("draw", [gg.plot.dependence, gg.plot.shap_dependence])
def test_the_largest_floats_are_off_the_axis(draw, ax):
    rows = np.nan_to_num(np.resize([-np.inf, 1, 2, np.inf], (40, 1)))
    model = gg.train({"n_estimators": 1, "device": "numpy"}, gg.Dataset(rows, np.arange(40) % 4))
    ticks = draw(model, rows, 0, ax=ax).get_xticks()
    assert 0 < ticks.min() < ticks.max() < 3


def test_a_model_without_trees_has_none_to_draw(ax):
    with pytest.raises(ValueError, match="has no trees"):
        gg.plot.tree(gg.train({"n_estimators": 0, "device": "numpy"}, gg.Dataset(X, Y)), ax=ax)
