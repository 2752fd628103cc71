"""The real shap, skops and MLflow. tests/test_docs.py also runs the recipes in the manual."""

import io
import json
import zipfile
from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gbdt_gpu as gg
from tests.explain.frames import frame, labels

# The shap package warns of changes to come in itself and in what it uses.
pytestmark = pytest.mark.filterwarnings("ignore:::shap")

DATED, Y = frame(150), labels(frame(150))
X = DATED.drop(columns="day")
CLASSES = np.array(["low", "middle", "high"])[pd.qcut(Y, 3, labels=False)]


@cache
def classifier():
    return gg.GBDTClassifier(n_estimators=3, max_depth=3).fit(X, CLASSES)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_explainer_gives_what_shaps_own_does(n_classes):
    import lightgbm
    import shap

    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(150, 3)), columns=list("abc"))
    y = pd.qcut(rows.a * rows.b + rows.c, n_classes, labels=False)
    peer = lightgbm.LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1).fit(rows, y)
    theirs, ours = shap.TreeExplainer(peer), gg.plot.TreeExplainer(gg.interop.from_lightgbm(peer))
    for method in ("shap_interaction_values", "shap_values"):
        assert getattr(ours, method)(rows) == pytest.approx(getattr(theirs, method)(rows))
    assert ours.expected_value == pytest.approx(theirs.expected_value)
    for interactions in (False, True):
        found, expected = (each(rows, interactions=interactions) for each in (ours, theirs))
        assert found.values == pytest.approx(expected.values)
        assert found.base_values == pytest.approx(expected.base_values)


def test_the_values_add_up_with_text_and_offsets_on_every_device(place):
    model = place.train(X, Y, n_estimators=3)
    shifted = gg.train({"n_estimators": 3} | place.params, gg.Dataset(X, Y, base_margin=Y / 2))
    for each, offsets in (model, None), (shifted, 0):
        explainer = gg.plot.TreeExplainer(each)
        scores = each.predict(X, raw=True, base_margin=offsets)
        assert explainer.shap_values(X).sum(1) + explainer.expected_value == pytest.approx(scores)
    pairs = model.explanation(X[:9], interactions=True, **place.params).values
    assert np.array_equal(pairs, gg.plot.TreeExplainer(model).shap_interaction_values(X[:9]))


def test_one_row_alone_has_no_axis_of_rows():
    explainer = gg.plot.TreeExplainer(classifier())
    expected = explainer.shap_values(X)[4]
    assert np.array_equal(explainer.shap_values(X.iloc[4]), expected)
    assert np.array_equal(explainer.shap_values(X.to_numpy()[4]), expected)
    assert np.array_equal(explainer(X.iloc[4]).values, expected)


def test_shaps_older_plots_take_the_values_beside_a_frame_with_text():
    import shap

    pyplot.switch_backend("agg")
    explainer = gg.plot.TreeExplainer(classifier())
    values, pairs = explainer.shap_values(X)[..., 1], explainer.shap_interaction_values(X)[..., 1]

    shap.summary_plot(values, X, show=False)
    assert {label.get_text() for label in pyplot.gcf().axes[0].get_yticklabels()} == set(X)
    pyplot.close("all")
    shap.dependence_plot("city", values, X, show=False)
    assert "Oslo" in [label.get_text() for label in pyplot.gcf().axes[0].get_xticklabels()]
    pyplot.close("all")
    shap.summary_plot(pairs, X, show=False)
    assert {ax.get_title() for ax in pyplot.gcf().axes} >= set(X)
    pyplot.close("all")
    force = shap.force_plot(explainer.expected_value[1], values[0], X.iloc[0]).data
    assert force["outValue"] == pytest.approx(classifier().model_.predict(X, raw=True)[0, 1])
    assert X.city[0] in shap.plots.force(explainer(X)[0, :, "low"]).html()


@pytest.mark.parametrize(
    "options",
    [{"data": X}, {"model_output": "probability"}, {"feature_perturbation": "interventional"}],
    ids=min,
)
def test_other_kinds_of_shap_values_are_refused(options):
    with pytest.raises(ValueError, match=r"shap\.Explainer\(model\.predict, data\)"):
        gg.plot.TreeExplainer(classifier(), **options)


@pytest.mark.parametrize("rows", [X.iloc[:, ::-1], DATED], ids=["reversed", "one more"])
def test_bare_values_are_refused_for_a_frame_that_would_misname_them(rows):
    explainer = gg.plot.TreeExplainer(classifier())
    with pytest.raises(ValueError, match="just the model's columns, in its order"):
        explainer.shap_values(rows)
    assert explainer(rows).feature_names == list(X)


def test_the_trusted_types_are_the_model_and_every_estimator():
    public = [getattr(module, name) for module in (gg, gg.classic) for name in module.__all__]
    kinds = [each for each in public if isinstance(each, type)]
    stored = [kind for kind in kinds if issubclass(kind, BaseEstimator | gg.Model)]
    assert set(gg.Model.trusted_types()) == {f"{k.__module__}.{k.__name__}" for k in stored}


def test_skops_stores_the_models_own_file_and_checks_it(tmp_path):
    import skops.io

    classifier().model_.save(tmp_path / "model.json")
    stored = zipfile.ZipFile(io.BytesIO(skops.io.dumps(classifier())))
    (name,) = (name for name in stored.namelist() if name.endswith(".bin"))
    assert stored.read(name) == (tmp_path / "model.json").read_bytes()

    document = json.loads(stored.read(name))
    document["trees"][0]["left"][0] = 10**6
    with zipfile.ZipFile(tmp_path / "damaged.skops", "w") as damaged:
        for each in stored.namelist():
            damaged.writestr(each, json.dumps(document) if each == name else stored.read(each))
    with pytest.raises(ValueError, match="damaged"):
        skops.io.load(tmp_path / "damaged.skops", trusted=gg.Model.trusted_types())


def pipeline():
    scaling = make_column_transformer((StandardScaler(), ["size"]), remainder="passthrough")
    return make_pipeline(scaling.set_output(transform="pandas"), gg.GBDTRegressor(n_estimators=3))


@pytest.mark.parametrize(
    "fit",
    [
        lambda: gg.GBDTClassifier(n_estimators=3).fit(DATED, CLASSES),
        lambda: pipeline().fit(DATED, Y),
        lambda: gg.train({"n_estimators": 3}, gg.Dataset(DATED, Y)),
        lambda: gg.classic.C45Classifier().fit(DATED, CLASSES),
    ],
    ids=["estimator", "pipeline", "model", "classic"],
)
def test_mlflow_saves_loads_and_serves(fit, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.chdir(tmp_path)
    import mlflow.sklearn

    fitted, path = fit(), str(tmp_path / "logged")
    options = {"skops_trusted_types": gg.Model.trusted_types(), "pip_requirements": []}
    mlflow.sklearn.save_model(fitted, path, input_example=DATED[:5], **options)
    loaded = mlflow.sklearn.load_model(path)
    assert type(loaded) is type(fitted)
    for each in loaded, mlflow.pyfunc.load_model(path):
        assert np.array_equal(each.predict(DATED), fitted.predict(DATED))
