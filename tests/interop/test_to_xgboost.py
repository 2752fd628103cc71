from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xgboost

import gbdt_gpu as gg
from gbdt_gpu.interop.writers import float32, xgboost_missing
from tests.interop.served import (
    SMALL,
    BinaryXGBoost,
    XGBoost,
    ours,
    shops,
    train,
    with_empty_leaves,
    with_missing_words,
)

X, Y = shops()
NEW = shops(200, seed=1)[0]
CLASSES = np.digitize(Y, [-1, 1])
SIGNS = np.random.default_rng(0).choice([-999.0, -1, 0, 0, 1, 2], (400, 3))
OF_SIGNS = (SIGNS == 0) @ [1, 2, 3] + (SIGNS == 1) @ [3, 2, 1]


def close(actual, wanted):
    np.testing.assert_allclose(actual, wanted, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("target", [XGBoost, BinaryXGBoost])
def test_every_float32_takes_its_side_of_any_threshold(target, tmp_path, monkeypatch):
    monkeypatch.setattr(float32, "refuse_merged_values", lambda *_: None)
    random = np.random.default_rng(0)
    exact = random.integers(0, 0x7F800000, 200).astype(np.uint32).view(np.float32).astype(float)
    sizes = [*exact, *exact * (1 + 1e-9), 0, 1e-45, 1e-300, 3.4028234663852886e38, 1e300, np.inf]
    thresholds = np.append(sizes, np.negative(sizes))
    ensemble = train([[0], [1]] * 9, [0, 1] * 9).ensemble
    trees = tuple(ensemble.trees[0].copy() for _ in thresholds)
    for tree, threshold in zip(trees, thresholds, strict=True):
        tree["threshold"][0], tree["value"] = threshold, [0, 0, 1]
    model = gg.Model(replace(ensemble, trees=trees, base_scores=np.zeros(1)))
    with np.errstate(over="ignore"):
        at = thresholds.astype(np.float32)
        values = np.concatenate([at, np.nextafter(at, -np.inf), np.nextafter(at, np.inf)])
    above = (values[:, None].astype(float) > thresholds).sum(axis=1)
    assert np.array_equal(target(model, tmp_path).predict(values[:, None]), above)


def test_ubjson_holds_the_same_model_as_json(tmp_path):
    model = train(X.add_prefix('é"\n'), CLASSES, objective="softmax")
    text, binary = XGBoost(model, tmp_path), BinaryXGBoost(model, tmp_path)
    assert binary.loaded.save_raw("json") == text.loaded.save_raw("json")


@pytest.mark.parametrize("y", [Y > 0, CLASSES])
def test_xgbclassifier_loads_the_file(y, tmp_path):
    fitted = gg.GBDTClassifier(**SMALL).fit(X, y)
    served, theirs = XGBoost(fitted, tmp_path), xgboost.XGBClassifier(n_jobs=1)
    theirs.load_model(served.path)
    close(theirs.predict_proba(NEW), fitted.predict_proba(NEW))
    assert np.array_equal(theirs.predict(NEW), fitted.predict(NEW))
    assert served.notes == []


def test_labels_that_are_not_positions_are_warned_of(tmp_path):
    (note,) = XGBoost(gg.GBDTClassifier(**SMALL).fit(X, CLASSES + 1), tmp_path).notes
    assert "keeps no class labels" in note


def test_xgbregressor_loads_the_file_with_its_best_iteration(tmp_path):
    fitted = gg.GBDTRegressor(**SMALL, early_stopping_rounds=2).fit(X, Y)
    theirs = xgboost.XGBRegressor(n_jobs=1)
    theirs.load_model(XGBoost(fitted, tmp_path).path)
    close(theirs.predict(NEW), fitted.predict(NEW))
    assert theirs.best_iteration == fitted.model_.best_round - 1


@pytest.mark.parametrize("empty_leaves", [False, True])
def test_pred_contribs_are_the_contributions(empty_leaves, tmp_path):
    model = train(X, Y > 0, objective="logistic")
    model = with_empty_leaves(model) if empty_leaves else model
    rows = xgboost.DMatrix(NEW, enable_categorical=True, nthread=1)
    actual = XGBoost(model, tmp_path).loaded.predict(rows, pred_contribs=True)
    close(actual, model.contributions(NEW, device="numpy"))


def test_offsets_keep_the_base_score(tmp_path):
    data = gg.Dataset(X, np.exp(Y), base_margin=np.ones(len(X)))
    model, offsets = gg.train(SMALL | {"objective": "poisson"}, data), np.linspace(0, 1, len(NEW))
    served = XGBoost(model, tmp_path)
    close(served.predict(NEW, base_margin=offsets), ours(model, NEW, base_margin=offsets))
    assert "trained with a base_margin" in served.notes[0]


def test_each_target_has_its_link(tmp_path):
    model = train(X, np.exp([Y, -Y]).T, objective="poisson")
    XGBoost(model, tmp_path).check(model, NEW)


def test_several_quantiles_are_refused(tmp_path):
    with pytest.raises(ValueError, match="each quantile_alpha"):
        XGBoost(train(X, Y, objective="quantile", quantile_alpha=[0.45, 0.55]), tmp_path)


@pytest.mark.parametrize("words", [["0"], ["-999", "n/a"], ["-999", "1", "2"], ["inf", "-inf"]])
def test_missing_numbers_go_with_nan(words, tmp_path):
    model = with_missing_words(train(np.where(SIGNS == 0, np.nan, SIGNS), OF_SIGNS), *words)
    served = XGBoost(model, tmp_path)
    values = [np.nan, -np.inf, -1000, -999, -998, -1, -1e-9, 0, 1e-9, 1, 1.25, 2, 3, np.inf]
    served.check(model, np.random.default_rng(0).choice(values, (3000, 3)))
    assert served.notes == []


def test_zero_as_missing_keeps_codes_of_zero_and_contributions(tmp_path):
    frame = X.assign(size=X["size"].round())
    served = XGBoost(model := train(frame, Y, zero_as_missing=True), tmp_path)
    served.check(model, frame)
    rows = xgboost.DMatrix(frame, enable_categorical=True, nthread=1)
    actual = served.loaded.predict(rows, pred_contribs=True)
    close(actual, model.contributions(frame, device="numpy"))
    with pytest.raises(ValueError, match="keep it as a code of columns 'city'"):
        XGBoost(model, tmp_path, missing=0)


def test_a_missing_number_that_needs_too_many_splits_is_left_to_xgboost(tmp_path, monkeypatch):
    monkeypatch.setattr(xgboost_missing, "_MOST_ADDED_NODES", 0)
    plain = train(np.where(SIGNS == 0, np.nan, SIGNS), OF_SIGNS)
    model = with_missing_words(plain, "-999")
    with pytest.raises(ValueError, match="export with missing=-999"):
        XGBoost(model, tmp_path)
    served = XGBoost(model, tmp_path, missing=-999)
    close(served.predict(SIGNS, missing=-999), ours(model, SIGNS))
    close(ours(gg.interop.from_xgboost(served.path), SIGNS), ours(model, SIGNS))
    with pytest.raises(ValueError, match="missing=5, but the model reads that as a number"):
        XGBoost(model, tmp_path, missing=5)
    with pytest.raises(ValueError, match=r"-999 and 2 as missing.*export to ONNX"):
        XGBoost(with_missing_words(plain, "-999", "2"), tmp_path)


def test_large_and_negative_categories_are_stored_and_fractions_refused(tmp_path):
    frame = pd.DataFrame({"kind": pd.Categorical.from_codes(CLASSES, [-1, 10**15, 7])})
    served = XGBoost(model := train(frame, Y), tmp_path)
    served.check(model, frame)
    assert "categories of column 'kind' by their positions" in served.notes[0]
    with pytest.raises(ValueError, match=r"'kind'.*as text"):
        XGBoost(train((frame.astype(float) / 2).astype("category"), Y), tmp_path)


def test_categories_beyond_ascii_are_stored_whole(tmp_path):
    categories = ["Oslo", "Åre", "Київ"]
    frame = pd.DataFrame({"city": pd.Categorical.from_codes(CLASSES, categories)})
    served = XGBoost(model := train(frame, Y), tmp_path)
    ((_, stored),) = served.loaded.get_categories(export_to_arrow=True).to_arrow()
    assert stored.to_pylist()[:3] == categories
    close(served.predict(CLASSES[:, None], validate_features=False), ours(model, frame))
    assert "not ASCII, as in column 'city'" in served.notes[0]


def test_names_that_a_dmatrix_rejects_are_kept_with_a_warning(tmp_path):
    names = ["a b", "x[0]", "é\n"]
    served = XGBoost(train(pd.DataFrame(SIGNS, columns=names), OF_SIGNS), tmp_path)
    assert served.loaded.feature_names == names
    assert "rejects the name of column 'x[0]'," in served.notes[0]


def test_numbers_in_categorical_features_are_served_as_a_category_with_a_warning(tmp_path):
    frame = pd.DataFrame({"floor": np.resize([2, 5, 9], 60)})
    model = train(frame, frame.floor % 3, categorical_features=["floor"])
    served = XGBoost(model, tmp_path)
    assert "plain numbers in column 'floor'" in served.notes[0]
    served.check(model, frame.astype("category"))
