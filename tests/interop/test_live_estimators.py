"""An imported estimator predicts the table that it was fitted on, as it does itself."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost

import gbdt_gpu as gg
from gbdt_gpu.interop import from_lightgbm, from_xgboost
from tests.cli.samples import command
from tests.interop.served import SMALL, Onnx, XGBoost, ours, shops

X, Y = shops(300)
LIBRARIES = {
    "lightgbm": (lightgbm.LGBMClassifier, {"verbose": -1}, from_lightgbm),
    "xgboost": (xgboost.XGBClassifier, {"enable_categorical": True}, from_xgboost),
}
NAMES = {
    "spaces": ["a b", " c", "d_e f", "g_h"],
    "numbered": range(4),
    "numbered out of order": [0, 3, 1, 2],
    "odd": ["цена €", "a=b", "%\t", "(x)"],
}


def fitted(library, frame, y):
    estimator, options, read = LIBRARIES[library]
    theirs = estimator(n_estimators=3, n_jobs=1, **options).fit(frame, y)
    return theirs, read(theirs)


@pytest.mark.parametrize("names", NAMES)
@pytest.mark.parametrize("library", LIBRARIES)
def test_columns_are_found_by_the_names_of_training(library, names):
    frame = X.set_axis(NAMES[names], axis=1)
    theirs, model = fitted(library, frame, Y > 0)
    for table in (frame, frame.iloc[:, ::-1]):
        np.testing.assert_allclose(ours(model, table), theirs.predict_proba(frame)[:, 1], 1e-5)
    longer = gg.train(SMALL, data := gg.Dataset(frame, Y > 0), init_model=model)
    assert longer.evaluate(data)["logloss"] < model.evaluate(data)["logloss"]


def test_a_multi_index_comes_from_xgboost_and_goes_back(tmp_path):
    frame = X.set_axis(pd.MultiIndex.from_product([["a", "b c"], [1, 2]]), axis=1)
    theirs, model = fitted("xgboost", frame, Y > 0)
    np.testing.assert_allclose(ours(model, frame), theirs.predict_proba(frame)[:, 1], 1e-5)
    model = gg.train(SMALL, gg.Dataset(frame, Y))
    XGBoost(model, tmp_path).check(model, frame)


def test_the_command_and_the_estimators_find_a_name_with_a_space(tmp_path):
    frame, labels = X.add_prefix("the "), np.where(Y > 0, "yes", "no")
    theirs, model = fitted("lightgbm", frame, labels)
    same = gg.GBDTClassifier(n_estimators=0).fit(frame, labels, init_model=model)
    assert np.array_equal(same.predict(frame), theirs.predict(frame))
    model.save(path := tmp_path / "ours.json")
    frame.to_csv(rows := tmp_path / "rows.csv", index=False)
    assert not command(f"predict {path} {rows} --output {tmp_path / 'scores.csv'}")
    assert np.array_equal(pd.read_csv(tmp_path / "scores.csv").iloc[:, 0], theirs.predict(frame))


def test_a_name_that_two_columns_could_have_is_refused():
    _, model = fitted("lightgbm", X.set_axis(NAMES["spaces"], axis=1), Y > 0)
    with pytest.raises(ValueError, match="lacks columns that the model needs: 'd_e_f'"):
        ours(model, X.set_axis(NAMES["spaces"], axis=1).assign(**{"d e_f": 0}))


@pytest.mark.parametrize("objective", ["count:poisson", "binary:logistic", "multi:softprob"])
def test_offsets_replace_xgboosts_base_score(objective, tmp_path):
    y = np.digitize(Y, [1] if objective == "binary:logistic" else [1, 2])
    count = 3 if objective == "multi:softprob" else 1
    offsets = np.random.default_rng(0).normal(size=(len(y), count)).squeeze()
    data = xgboost.DMatrix(X, y, base_margin=offsets, enable_categorical=True, nthread=1)
    params = {"objective": objective, "nthread": 1} | ({"num_class": 3} if count > 1 else {})
    booster = xgboost.train(params, data, 3)
    from_xgboost(booster).save(tmp_path / "ours.json")
    model, rows = gg.load(tmp_path / "ours.json"), gg.Dataset(X, y, base_margin=offsets)
    unchanged = gg.train(SMALL | {"n_estimators": 0}, rows, init_model=model)
    served = XGBoost(model, tmp_path)
    for actual in (
        ours(model, X, base_margin=offsets),
        ours(unchanged, X, base_margin=offsets),
        served.predict(X, base_margin=offsets),
    ):
        np.testing.assert_allclose(actual, booster.predict(data), 1e-5)
    assert model.evaluate(rows) == unchanged.evaluate(rows)
    np.testing.assert_allclose(
        model.contributions(X, base_margin=offsets),
        booster.predict(data, pred_contribs=True),
        atol=1e-5,
    )
    np.testing.assert_allclose(ours(model, X), booster.inplace_predict(X), 1e-5)
    served.check(model, X)
    Onnx(model, tmp_path).check(model, X)
