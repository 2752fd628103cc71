import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import gbdt_gpu as gg
from gbdt_gpu.explain.quadrature import rule
from tests import tables
from tests.explain.frames import frame, labels

X = tables.features(300, 4)
Y = tables.labels(X)


@pytest.mark.parametrize("count", [4, 8, 64])
def test_the_rule_is_gauss_and_legendres(count):
    points, weights = np.polynomial.legendre.leggauss(count)
    assert rule(count)[0] == pytest.approx((points + 1) / 2, abs=1e-15)
    assert rule(count)[1] == pytest.approx(weights / 2, abs=1e-14)


@pytest.mark.parametrize("seed", range(8))
def test_values_sum_to_the_raw_score_however_the_trees_grew(seed):
    params = tables.random_params(np.random.default_rng(seed), 4)
    model = gg.train(params, gg.Dataset(X, tables.labels(X, params["objective"])))
    for rounds in (None, (1, 3)):
        values = model.contributions(X, iteration_range=rounds)
        assert values.sum(axis=-1) == pytest.approx(model.predict(X, True, iteration_range=rounds))
    if not params.get("categorical_features"):
        assert model.contributions(X)[0, ..., -1] == pytest.approx(model.predict(X, True).mean(0))


@pytest.mark.parametrize("booster", ["gbtree", "dart"])
def test_the_best_trees_are_explained_after_early_stopping(booster):
    params = {"early_stopping_rounds": 3, "learning_rate": 0.9, "booster": booster}
    model = gg.train(params, gg.Dataset(X[:200], Y[:200]), valid=[gg.Dataset(X[200:], Y[200:])])
    assert model.best_round < len(model.history["valid_0"]["rmse"])
    values = model.contributions(X)
    assert values.sum(axis=1) == pytest.approx(model.predict(X))
    assert (pickle.loads(pickle.dumps(model)).contributions(X) == values).all()


def test_offsets_join_the_bias():
    offsets = np.linspace(-1, 1, len(X))
    model = gg.GBDTRegressor(objective="poisson", n_estimators=3).fit(X, Y**2, base_margin=offsets)
    values = model.model_.contributions(X, base_margin=offsets)
    assert values.sum(axis=1) == pytest.approx(model.model_.predict(X, True, base_margin=offsets))
    assert (model.model_.contributions(X, base_margin=0)[:, :-1] == values[:, :-1]).all()


def test_columns_are_the_models_whatever_the_frames_order():
    data = frame()
    model = gg.GBDTRegressor(n_estimators=5).fit(data, labels(data)).model_
    other = data[data.columns[::-1]].assign(extra="x")
    assert (model.contributions(other) == model.contributions(data)).all()
    with pytest.raises(ValueError, match="'city'"):
        model.contributions(data.drop(columns="city"))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("learner", ["C45Classifier", "CARTClassifier", "AdaBoostClassifier"])
def test_classic_classifiers(learner, classes):
    data = frame()
    y = pd.qcut(labels(data), classes, labels=False)
    model = getattr(gg.classic, learner)(max_depth=3).fit(data, y).model_
    values, raw = model.contributions(data), learner == "AdaBoostClassifier"
    assert values.sum(axis=-1) == pytest.approx(model.predict(data, raw))
    first = model.contributions(data, iteration_range=(0, 1))
    assert first.sum(axis=-1) == pytest.approx(model.predict(data, raw, iteration_range=(0, 1)))
    assert (model.contributions(data[:5], device="numpy") == values[:5]).all()


def test_a_result_that_cannot_fit_is_refused(monkeypatch):
    model = gg.train({"n_estimators": 1}, gg.Dataset(X, Y))
    monkeypatch.setattr("gbdt_gpu.backends.host_memory.host_bytes", lambda: 1 << 28)
    with pytest.raises(MemoryError, match="fewer rows"):
        model.contributions(np.broadcast_to(X[0], (10**7, 4)))


# The shap package warns of changes to come in itself and in what it uses.
@pytest.mark.filterwarnings("ignore:::shap")
def test_the_shap_packages_plots_take_an_explanation():
    import shap

    pyplot.switch_backend("agg")
    data = frame()
    y = pd.qcut(labels(data), 3, labels=["low", "middle", "high"])
    model = gg.GBDTClassifier(n_estimators=3, max_depth=3).fit(data, y).model_
    every = model.explanation(data[:50])
    assert every.shape == (50, 4, 3)
    one = every[:, :, "low"]
    assert (one.values == model.contributions(data[:50])[:, model.classes.index("low"), :-1]).all()
    assert one.feature_names == list(data.columns)
    shap.plots.waterfall(one[1], show=False)
    assert f"{data.city[1]} = city" in [
        t.get_text() for t in pyplot.gcf().axes[0].get_yticklabels()
    ]
    for draw, shown in [("beeswarm", one), ("bar", one), ("scatter", one[:, "city"])]:
        pyplot.close("all")
        getattr(shap.plots, draw)(shown, show=False)
    assert "Oslo" in [label.get_text() for label in pyplot.gcf().axes[0].get_xticklabels()]
    pyplot.close("all")


def test_the_shap_package_is_named_if_it_is_absent(monkeypatch):
    monkeypatch.setitem(sys.modules, "shap", None)
    with pytest.raises(ImportError, match="pip install shap"):
        gg.train({"n_estimators": 1}, gg.Dataset(X, Y)).explanation(X)
