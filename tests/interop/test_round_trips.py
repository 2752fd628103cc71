"""A model of XGBoost or LightGBM, read here and written back."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from matplotlib.figure import Figure

import gbdt_gpu as gg
from gbdt_gpu.interop import from_lightgbm, from_xgboost
from tests.interop.served import SMALL, LightGBM, Onnx, XGBoost, ours

CODES = np.resize([0, 1, 2, 300, np.nan], (200, 1))
Y = np.resize([0, 5, 1, 3, -4], 200)
NEW = pd.DataFrame({"code": [0, 1, 2, 300, np.nan, 4, 301, 999, -1]})


def of_xgboost(X, y, **options):
    data = xgboost.DMatrix(X, y, enable_categorical=True, nthread=1, **options)
    return xgboost.train({"nthread": 1}, data, 3)


def of_lightgbm(X, y, **options):
    params = {"num_threads": 1, "verbose": -1, "min_data_per_group": 1, "cat_smooth": 1}
    return lightgbm.train(params, lightgbm.Dataset(X, y, **options), 3)


def trained_on(model, X, y):
    return gg.train(SMALL, gg.Dataset(X, y), init_model=model)


@pytest.mark.parametrize("trains_on", [False, True])
def test_xgboosts_bare_codes_go_back_bare(trains_on, tmp_path):
    theirs = of_xgboost(CODES, Y, feature_types=["c"], feature_names=["code"])
    model = from_xgboost(theirs, categories={})
    model = trained_on(model, pd.DataFrame({"code": CODES[:, 0]}), Y) if trains_on else model
    served = XGBoost(model, tmp_path)
    served.check(model, NEW)
    assert served.notes == []
    again = from_xgboost(served.path, categories={})
    np.testing.assert_allclose(ours(again, NEW), ours(model, NEW), atol=1e-5)
    Onnx(model, tmp_path).check(model, NEW)


@pytest.mark.parametrize("target", [LightGBM, XGBoost, Onnx])
def test_lightgbms_codes_go_back_after_training_on_new_ones(target, tmp_path):
    theirs = of_lightgbm(CODES, Y, feature_name=["code"], categorical_feature=[0])
    model = trained_on(from_lightgbm(theirs), pd.concat([NEW] * 20), np.resize(range(9), 180))
    served = target(model, tmp_path)
    served.check(model, NEW)
    assert served.notes == []


@pytest.mark.parametrize("categories", [["low", "mid", "high"], [30, 10, 20]])
@pytest.mark.parametrize("target", [LightGBM, XGBoost])
def test_categories_keep_the_codes_of_their_file(target, categories, tmp_path):
    codes = np.resize([0, 1, 2], (120, 1))
    X = pd.DataFrame({"grade": pd.Categorical.from_codes(codes[:, 0], categories)})
    fit, read = (of_xgboost, from_xgboost) if target is XGBoost else (of_lightgbm, from_lightgbm)
    model = trained_on(read(fit(X, codes[:, 0])), X, codes[:, 0])
    served = target(model, tmp_path)
    served.check(model, X.assign(grade=X.grade.cat.reorder_categories(sorted(categories))))
    np.testing.assert_allclose(served.predict(codes), ours(model, X), atol=1e-5)


@pytest.mark.parametrize("target", [LightGBM, XGBoost])
def test_xgboosts_split_at_zero_needs_no_warning(target, tmp_path):
    X = np.resize([-1.0, 0, 1, 1e-30, -1e-30], (50, 1))
    model = from_xgboost(of_xgboost(X, X[:, 0] < 0))
    served = target(model, tmp_path)
    served.check(model, X)
    assert served.notes == []


@pytest.mark.parametrize("missing", [0, -999])
def test_a_missing_number_survives(missing, tmp_path):
    X = np.resize([-2, -1, missing, 1, np.nan], (200, 1))
    model = from_xgboost(of_xgboost(X, Y, missing=missing), missing=missing)
    served = XGBoost(model, tmp_path)
    served.check(model, X)
    np.testing.assert_allclose(ours(from_xgboost(served.path), X), ours(model, X), atol=1e-5)


@pytest.mark.parametrize("target", [LightGBM, XGBoost])
def test_names_labels_and_the_need_for_offsets_come_back(target, tmp_path):
    frame = pd.DataFrame({"a b": Y, "a_b": -Y, 'é="\n': Y % 2})
    labels = np.where(Y > 1, "a=b", "нет")
    fitted = gg.GBDTClassifier(**SMALL).fit(frame, labels, base_margin=Y)
    if target is LightGBM:
        again = from_lightgbm(target(fitted, tmp_path, base_margin=0).path)
    else:
        again = from_xgboost(target(fitted, tmp_path).loaded)
    assert (again.feature_names, again.classes) == (tuple(frame), ("a=b", "нет"))
    wanted = ours(fitted.model_, frame, base_margin=Y)
    np.testing.assert_allclose(ours(again, frame, base_margin=Y), wanted, atol=1e-5)
    with pytest.raises(ValueError, match="trained with a base_margin"):
        ours(again, frame)


def test_an_unknown_code_is_explained_as_itself():
    model, rows = from_xgboost(of_xgboost(CODES, Y, feature_types=["c"])), NEW.to_numpy()[4:]
    for actual in (
        model.partial_dependence(rows, 0),
        model.partial_dependence(rows, 0, [-1, 4, 301, 999]),
    ):
        assert actual.values.tolist() == [-1, 4, 301, 999]
        np.testing.assert_allclose(actual.means, ours(model, rows)[[4, 1, 2, 3]])


@pytest.mark.parametrize(
    ("values", "missing", "wanted"),
    [
        ([9, 10], np.nan, ["x[0] < 10", "x[0] >= 10"]),
        ([-1, 0], np.nan, ["x[0] < 0", "x[0] >= 0"]),
        ([9, 10], 0, ["x[0] < 10", "x[0] >= 10 or 0 or missing"]),
    ],
)
def test_xgboosts_splits_are_drawn_as_it_has_them(values, missing, wanted):
    X = np.resize(np.array(values, float), (20, 1))
    model = from_xgboost(of_xgboost(X, X[:, 0]), missing=missing)
    drawn = [label.get_text() for label in gg.plot.tree(model, ax=Figure().add_subplot()).texts]
    assert [
        label.split("\n")[0].removesuffix(" or missing" * (missing != 0)) for label in drawn[1:]
    ] == wanted
