from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import gbdt_gpu as gg
from gbdt_gpu.classic import AdaBoostClassifier
from tests.interop.served import (
    SMALL,
    LightGBM,
    ours,
    shops,
    train,
    with_empty_leaves,
    with_missing_words,
)

X, Y = shops()
NEW = shops(200, seed=1)[0]
CLASSES = np.digitize(Y, [-1, 1])
SIGNS = np.random.default_rng(0).choice([-999, -1, 0, 0, 1, 2, np.nan], (400, 3))
OF_SIGNS = (SIGNS == 0) @ [1, 2, 3] + (SIGNS == 1) @ [3, 2, 1]


def check_contributions(model, folder):
    actual = LightGBM(model, folder).predict(NEW, pred_contrib=True)
    wanted = model.contributions(NEW, device="numpy")
    np.testing.assert_allclose(actual, wanted.reshape(len(NEW), -1), rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("y", "params"),
    [
        (Y, {}),
        (Y, {"grow_policy": "symmetric", "max_depth": 6}),
        (Y > 0, {"objective": "logistic", "max_cat_to_sets": 100, "subsample": 0.6}),
        (CLASSES, {"objective": "softmax", "max_cat_to_sets": 0}),
    ],
)
def test_contributions_are_pred_contrib(y, params, tmp_path):
    check_contributions(train(X, y, **params), tmp_path)


def test_contributions_with_empty_leaves(tmp_path):
    check_contributions(with_empty_leaves(train(X, Y)), tmp_path)


def test_contributions_by_hessian_where_trees_have_no_rows(tmp_path):
    ensemble = train(X, Y > 0, objective="logistic").ensemble
    trees = tuple(tree.copy() for tree in ensemble.trees)
    for tree in trees:
        tree["rows"] = 0
    check_contributions(gg.Model(replace(ensemble, trees=trees)), tmp_path)


def test_contributions_of_adaboost(tmp_path):
    learner = AdaBoostClassifier(n_estimators=4, max_depth=3, device="numpy")
    check_contributions(learner.fit(X, CLASSES).model_, tmp_path)


def test_raw_scores_are_equal_and_lightgbm_can_describe_and_save_the_model(tmp_path):
    model = train(X, Y > 0, objective="logistic")
    booster = LightGBM(model, tmp_path).loaded
    again = lightgbm.Booster(model_str=booster.model_to_string())
    assert np.array_equal(again.predict(NEW, raw_score=True), ours(model, NEW, raw=True))
    assert booster.params["objective"] == "binary"
    assert booster.trees_to_dataframe()["count"][0] == len(X)
    np.testing.assert_allclose(booster.feature_importance("gain"), model.importance(), 1e-6)


def test_unseen_categories_in_a_frame_are_missing(tmp_path):
    model = train(X, Y)
    renamed = {"city": {"c0": "a"}, "shop": {"s1": "t"}, "floor": {1: -1, 3: 9000}}
    new = NEW.assign(**{at: NEW[at].cat.rename_categories(names) for at, names in renamed.items()})
    LightGBM(model, tmp_path).check(model, new)


def test_a_column_of_numbers_in_categorical_features_is_served_as_numbers(tmp_path):
    plain = X.assign(floor=X.floor.astype(float) * 100_000)
    model = train(plain, Y, categorical_features=["floor"])
    served = LightGBM(model, tmp_path)
    served.check(model, plain)
    with pytest.raises(ValueError, match="do not match"):  # and not by the frame's own codes
        served.predict(plain.astype({"floor": "category"}))


@pytest.mark.parametrize("categories", [[1, 2, 3], [-1, 0, 1], [0.5, 1, 2], [1, 2, 10**12]])
def test_a_category_of_numbers_goes_by_position_with_a_warning(categories, tmp_path):
    frame = pd.DataFrame({"kind": pd.Categorical.from_codes(CLASSES, categories)})
    model = train(frame, Y)
    served = LightGBM(model, tmp_path)
    assert "categories of column 'kind' by their positions" in served.notes[0]
    served.check(model, frame)
    assert np.array_equal(served.predict(CLASSES[:, None]), ours(model, frame))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_category_of_fractions_in_either_precision(dtype, tmp_path):
    frame = pd.DataFrame({"dose": pd.Categorical.from_codes(CLASSES, dtype([0.1, 0.5, 0.7]))})
    LightGBM(model := train(frame, Y), tmp_path).check(model, frame)


@pytest.mark.parametrize("zero_as_missing", [False, True])
def test_zeros_dense_and_sparse(zero_as_missing, tmp_path):
    data = np.column_stack([SIGNS, np.arange(400) % 3])
    y = OF_SIGNS + (data[:, 3] == 0) * 4
    model = train(data, y, zero_as_missing=zero_as_missing, categorical_features=[3])
    served = LightGBM(model, tmp_path)
    served.check(model, data)
    served.check(model, scipy.sparse.csr_matrix(data))


def test_of_missing_numbers_only_zero_can_be_written(tmp_path):
    model = train(np.where(SIGNS == 0, np.nan, SIGNS), OF_SIGNS)
    LightGBM(zero := with_missing_words(model, "0", "n/a"), tmp_path).check(zero, SIGNS)
    with pytest.raises(ValueError, match=r"cannot read -999 as a missing value.*--missing"):
        LightGBM(with_missing_words(model, "-999"), tmp_path)


def test_values_that_lightgbm_reads_as_zero_are_refused(tmp_path):
    frame = pd.DataFrame({"plain": SIGNS[:, 0], "tiny": SIGNS[:, 1] * 1e-40})
    with pytest.raises(ValueError, match="such values of column 'tiny'; export to ONNX"):
        LightGBM(train(frame, OF_SIGNS), tmp_path)


def test_names_are_made_fit_and_distinct(tmp_path):
    names = ["a b", "a_b", "c d", 'e"\n', "цена", ""]
    served = LightGBM(train(pd.DataFrame(np.tile(SIGNS, 2), columns=names), OF_SIGNS), tmp_path)
    assert served.loaded.dump_model()["feature_names"] == [
        "a_b_2",
        "a_b",
        "c_d",
        "e__",
        "цена",
        "_",
    ]
    assert "other names for columns 'a b', 'e\"\\n', ''" in served.notes[0]


def test_offsets_are_refused_unless_the_rate_is_asked_for(tmp_path):
    model = gg.train(SMALL, gg.Dataset(X, Y, base_margin=np.ones(len(X))))
    with pytest.raises(ValueError, match="pass base_margin=0"):
        LightGBM(model, tmp_path)
    with pytest.raises(ValueError, match="can only be 0"):
        LightGBM(model, tmp_path, base_margin=np.ones(len(X)))
    served = LightGBM(model, tmp_path, base_margin=0)
    np.testing.assert_allclose(served.predict(NEW), ours(model, NEW, base_margin=0), atol=1e-14)


@pytest.mark.parametrize(
    ("y", "params", "advice"),
    [
        (Y, {"objective": "quantile", "quantile_alpha": [0.1, 0.9]}, "each quantile_alpha"),
        (np.exp([Y, -Y]).T, {"objective": "poisson"}, "each column of y"),
    ],
)
def test_what_lightgbm_cannot_hold_is_refused(y, params, advice, tmp_path):
    with pytest.raises(ValueError, match=advice):
        LightGBM(train(X, y, **params), tmp_path)
    assert not any(tmp_path.iterdir())
