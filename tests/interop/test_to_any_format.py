"""What every format must do, each checked in the library that serves it."""

import warnings
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import xgboost

import gbdt_gpu as gg
from gbdt_gpu.classic import AdaBoostClassifier, C45Classifier, CARTClassifier, CARTRegressor
from gbdt_gpu.ensemble.trees import joined
from gbdt_gpu.objectives import OBJECTIVES
from tests.interop.served import (
    SMALL,
    LightGBM,
    Onnx,
    XGBoost,
    around_thresholds,
    ours,
    shops,
    train,
)
from tests.tasks import TASKS, WAYS

X, Y = shops()
NEW = shops(300, seed=1)[0]
CLASSES = np.digitize(Y, [-1, 1])


@pytest.fixture(params=[LightGBM, XGBoost, Onnx])
def target(request):
    return request.param


@cache
def fitted(task):
    arrays = TASKS[task].arrays(300)
    model = gg.train(SMALL | TASKS[task].params, gg.Dataset(**arrays))
    return model, arrays["X"].astype(np.float32)


def test_the_tasks_have_every_objective():
    assert {fitted(task)[0].objective for task in TASKS} == {
        objective.name for objective in OBJECTIVES
    }


@pytest.mark.parametrize("task", [task for task in TASKS if task != "quantiles"])
def test_objectives(target, task, tmp_path):
    model, rows = fitted(task)
    target(model, tmp_path).check(model, rows)


@pytest.mark.parametrize("count", [1, 3])
def test_a_custom_objective_gives_raw_scores(target, count, tmp_path):
    def pull(scores, labels):
        return scores - (labels if count == 1 else np.eye(3)[labels.astype(int)]), scores * 0 + 1

    model = train(X, CLASSES, objective=pull, num_class=count if count > 1 else None)
    assert (model.objective, model.n_outputs) == ("custom", count)
    target(model, tmp_path).check(model, NEW)


KINDS = WAYS | {
    "plain": {},
    "one-hot": {"max_cat_to_onehot": 100, "max_cat_to_sets": 100},
    "sets": {"max_cat_to_sets": 100},
    "rare categories as missing": {"max_cat_to_sets": 100, "max_bin": 16},
    "statistics": {"max_cat_to_sets": 0, "max_depth": 6},
    "symmetric": {"grow_policy": "symmetric", "max_depth": 7},
    "lone leaves": {"gamma": 1e9},
}


@cache
def grown(kind):
    return train(X, CLASSES, objective="softmax", **KINDS[kind] | {"n_estimators": 3})


@pytest.mark.parametrize("kind", KINDS)
def test_kinds_of_model_on_a_frame(target, kind, tmp_path):
    served = target(grown(kind), tmp_path)
    served.check(grown(kind), NEW)
    assert served.notes == []


def test_a_model_without_trees_gives_its_base_scores(target, tmp_path):
    model = gg.Model(replace(grown("plain").ensemble, trees=()))
    target(model, tmp_path).check(model, NEW)


@pytest.mark.parametrize(
    ("learner", "y"),
    [
        (C45Classifier(), CLASSES),
        (CARTClassifier(max_depth=5), Y > 0),
        (CARTRegressor(max_depth=5), Y),
        (AdaBoostClassifier(n_estimators=5), CLASSES),
        (AdaBoostClassifier(n_estimators=5), Y > 0),
    ],
    ids=["c45", "cart", "cart regressor", "samme", "adaboost"],
)
def test_classic_estimators(target, learner, y, tmp_path):
    if not hasattr(learner, "model_"):
        learner.set_params(device="numpy").fit(X, y)
    target(learner, tmp_path).check(learner.model_, NEW)


def test_early_stopping_exports_the_best_rounds(target, tmp_path):
    params = SMALL | {"n_estimators": 30, "learning_rate": 1.5, "early_stopping_rounds": 2}
    model = gg.train(params, gg.Dataset(X, Y), valid=[gg.Dataset(*shops(100, seed=2))])
    assert model.best_round < len(model.history["valid_0"]["rmse"])
    target(model, tmp_path).check(model, NEW)


def test_categories_match_by_value_in_a_frame_with_fewer_in_another_order(target, tmp_path):
    few = NEW[NEW.city.isin(["c2", "c5"]) & NEW.floor.isin([1, 4])]
    few = few.assign(
        city=few.city.cat.set_categories(["c5", "c2"]),
        floor=few.floor.cat.set_categories([4, 1]),
    )
    target(grown("plain"), tmp_path).check(grown("plain"), few)


@pytest.mark.parametrize("max_cat_to_sets", [0, 100])
def test_numbered_categories_in_an_array_seen_or_not(target, max_cat_to_sets, tmp_path):
    codes = np.random.default_rng(0).integers(0, 70, (1500, 1)) * 2.0
    y = np.isin(codes[:, 0], [0, 32, 62, 64, 128]) * 1.0
    codes[::9], y[::9] = np.nan, 0.7
    model = train(codes, y, categorical_features=[0], max_cat_to_sets=max_cat_to_sets)
    rows = np.append(np.arange(-2.0, 200), [np.nan, 1e9, 1e30])[:, None]
    target(model, tmp_path).check(model, rows)


def test_an_imported_model_that_tells_unknown_codes_from_missing(target, tmp_path):
    codes = np.resize([0, 1, 2, 3, np.nan], (200, 1))
    y = np.resize([0, 5, 1, 3, -4], 200)
    data = xgboost.DMatrix(codes, y, feature_types=["c"], enable_categorical=True, nthread=1)
    model = gg.interop.from_xgboost(booster := xgboost.train({"nthread": 1}, data, 3))
    rows = np.array([0, 1, 2, 3, np.nan, 4, 99, -1])[:, None]
    assert ours(model, rows)[4] != ours(model, rows)[6]
    if target is LightGBM:
        with pytest.raises(ValueError, match="import it with all its codes"):
            target(model, tmp_path)
        model = gg.interop.from_xgboost(booster, categories={0: range(4)})
    target(model, tmp_path).check(model, rows)


@pytest.mark.parametrize("target", [LightGBM, XGBoost])
@pytest.mark.parametrize(
    ("column", "declared", "fault"),
    [
        (CLASSES - 1, ["kind"], "renumbered from 0"),
        (CLASSES * 10**9, ["kind"], "renumbered from 0"),
        (CLASSES / 2, ["kind"], "renumbered from 0"),
        (pd.cut(Y, [-9, 0, 1, 9]), [], "intervals"),
        (pd.Categorical(pd.to_datetime(CLASSES, unit="D")), [], "dates or times"),
    ],
)
def test_categories_that_would_be_recoded_are_refused(target, column, declared, fault, tmp_path):
    model = train(pd.DataFrame({"kind": column}), Y, categorical_features=declared)
    with pytest.raises(ValueError, match=fault):
        target(model, tmp_path)


@pytest.mark.parametrize("target", [LightGBM, XGBoost])
def test_a_category_of_numbers_in_a_numbered_frame(target, tmp_path):
    frame = pd.DataFrame({0: pd.Categorical(CLASSES * 10)})
    served = target(model := train(frame, Y), tmp_path)
    served.check(model, frame)
    served.check(model, frame.to_numpy(float))


def test_a_split_that_all_categories_pass_with_the_missing(target, tmp_path):
    ensemble = train(X[["shop"]], Y, max_depth=2).ensemble
    trees = [tree.copy() for tree in ensemble.trees]
    for tree, side in zip(trees, (True, False), strict=False):
        tree["threshold"][0], tree["missing_left"][0] = 1e9 if side else -1e9, side
    model = gg.Model(replace(ensemble, trees=tuple(trees)))
    target(model, tmp_path).check(model, NEW[["shop"]])


@pytest.mark.parametrize("declared", [[], ["city", "unused"]])
def test_an_unused_category_without_categories(target, declared, tmp_path):
    frame = X.assign(unused=pd.Categorical(["same"] * len(X)))
    model = train(frame, Y, categorical_features=declared)
    target(model, tmp_path).check(model, frame)


@pytest.mark.parametrize("dtype", [str, int])
def test_values_of_one_row_score_as_unseen(target, dtype, tmp_path):
    rows = np.arange(600)
    shop = np.where(rows < 200, 2 * rows + 1, rows % 40 * 8)
    frame = pd.DataFrame({"shop": pd.Categorical(shop.astype(dtype))})
    model = train(frame, shop % 16)
    target(model, tmp_path).check(model, frame)


def test_unused_codes_without_categories_in_an_array(target, tmp_path):
    rows = np.column_stack([CLASSES, np.full(len(Y), 10.0**9)])
    model = train(rows, Y, categorical_features=[0, 1])
    target(model, tmp_path).check(model, rows)


def test_a_frame_whose_only_category_is_unused(target, tmp_path):
    frame = X[["size"]].assign(unused=pd.Categorical(["same"] * len(X)))
    model = train(frame, Y, categorical_features=["unused"])
    target(model, tmp_path).check(model, frame)


def test_thresholds_their_neighbours_and_infinities(target, tmp_path):
    random = np.random.default_rng(0)
    kinds = random.integers(0, 4, 500)
    data = np.column_stack(
        [
            random.normal(size=500),
            random.integers(1, 9, 500),
            np.array([-np.inf, 1, np.inf, np.nan])[kinds],
            np.where(random.random(500) < 0.5, np.nan, 3),
        ]
    )
    y = data[:, 0] + data[:, 1] % 2 + kinds % 2 * 2 + kinds + np.isnan(data[:, 3]) * 2
    model = train(data, y, max_depth=6)
    assert {-np.inf, np.inf} <= set(joined(model.ensemble.trees)["threshold"])
    rows = around_thresholds(model, data[:20], np.float32 if target is XGBoost else float)
    target(model, tmp_path).check(model, rows)


def test_odd_column_names(target, tmp_path):
    names = ["a b", "a_b", 'q"\\,:{}', "[x]<", "цена €", "new\nline\t\x01", "label", "X", "a=b="]
    data = np.random.default_rng(0).integers(0, 9, (200, len(names))) * 1.0
    frame = pd.DataFrame(data, columns=names)
    model = train(frame, data.sum(axis=1) > 36, objective="logistic")
    target(model, tmp_path).check(model, frame)


def test_times_are_seconds_with_a_warning(target, tmp_path):
    days = np.arange(200)
    frame = pd.DataFrame({"day": pd.Timestamp("1970-02-01") + pd.to_timedelta(days, "D")})
    model = train(frame, np.sin(days / 9))
    served = target(model, tmp_path)
    assert "pass column 'day' as seconds since 1970" in served.notes[0]
    seconds = pd.DataFrame({"day": (31 + days) * 86_400.0})
    np.testing.assert_allclose(served.predict(seconds), ours(model, frame), atol=served.tolerance)

    served.path.unlink()
    with warnings.catch_warnings(action="error"), pytest.raises(UserWarning):
        served.write(model, served.path)
    assert not served.path.exists()


@pytest.mark.parametrize("untrained", [gg.GBDTRegressor(), "model.json"])
def test_only_a_trained_model_is_written(target, untrained, tmp_path):
    with pytest.raises(TypeError, match="a Model or a fitted estimator"):
        target(untrained, tmp_path)
