"""Models that the real CatBoost trained score, and explain, as they do there."""

import json
import pickle
import random
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gbdt_gpu as gg
from gbdt_gpu.data.table.hashed_categories import catboost_hash
from gbdt_gpu.interop import from_catboost
from tests.cli.samples import predicted

catboost = pytest.importorskip("catboost")

N_ROWS = 300
RANDOM = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "town": RANDOM.choice(["Oslo", "OSLO", "Zürich", "NA"], N_ROWS),
        "size": np.where(RANDOM.random(N_ROWS) < 0.2, np.nan, RANDOM.normal(size=N_ROWS)),
        "floor": RANDOM.integers(-1, 3, N_ROWS),
        "age": RANDOM.normal(size=N_ROWS),
        "lift": RANDOM.random(N_ROWS) < 0.5,
        "kind": "flat",
    }
)
ONE_HOT = ["town", "floor", "lift", "kind"]
NUMERIC = X[["size", "age"]]
Y = X["size"].fillna(2) + X["age"] + 2 * (X["town"] == "Oslo") + (X["floor"] == -1) + X["lift"]
Y = Y.to_numpy(float)
GRADES, POSITIVE = np.digitize(Y, [0.5, 2]), np.exp(Y / 3)
QUIET = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
SMALL = {"iterations": 6, "depth": 3, **QUIET}


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fitted(rows=NUMERIC, y=Y, group_id=None, weight=None, **params):
    if "town" in rows:
        params = {"one_hot_max_size": 9, "iterations": 20} | params
    return catboost.CatBoost(SMALL | params).fit(pool_of(rows, y, group_id=group_id, weight=weight))


def pool_of(rows, y=None, **others):
    return catboost.Pool(rows, y, cat_features=[name for name in ONE_HOT if name in rows], **others)


def imported(theirs):
    return from_catboost(theirs, categories={name: X[name] for name in ONE_HOT})


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-10)


@pytest.mark.parametrize(
    ("policy", "nan_mode"), [("SymmetricTree", "Max"), ("Depthwise", "Min"), ("Lossguide", "Max")]
)
def test_scores_are_the_same_at_borders_and_for_missing_and_unseen_values(policy, nan_mode, place):
    theirs = fitted(X, grow_policy=policy, nan_mode=nan_mode)
    theirs.set_scale_and_bias(0.5, [3.0])
    rows = [X, X.assign(town="Bern", floor=7, kind="house"), X.assign(age=np.nan)]
    for at in (1, 3):
        borders = np.array(theirs.get_borders()[at], np.float32)
        with np.errstate(over="ignore"):
            above = np.nextafter(borders, np.float32(np.inf))
        middles = (borders.astype(float) + above) / 2
        edges = [borders, above, middles, np.nextafter(middles, 0), [np.inf, -np.inf, 1e300]]
        rows.append(X.assign(**{X.columns[at]: np.resize(np.concatenate(edges), N_ROWS)}))
    rows = pd.concat(rows)
    imported(theirs).save("m.json")
    assert_close(gg.load("m.json").predict(rows, **place.params), theirs.predict(rows))


@pytest.mark.parametrize(
    ("loss", "y", "objective", "prediction", "settings"),
    [
        ("MAE", Y, "l1", "RawFormulaVal", {}),
        ("Huber:delta=2", Y, "huber", "RawFormulaVal", {"huber_delta": 2}),
        ("Quantile:alpha=0.2", Y, "quantile", "RawFormulaVal", {"quantile_alpha": (0.2,)}),
        ("Poisson", POSITIVE, "poisson", "Exponent", {}),
        (
            "Tweedie:variance_power=1.3",
            POSITIVE,
            "tweedie",
            "Exponent",
            {"tweedie_variance_power": 1.3},
        ),
        ("MultiRMSE", np.c_[Y, POSITIVE], "squared_error", "RawFormulaVal", {}),
        ("MultiLogloss", np.c_[Y > 0, Y > 1] * 1, "logistic", "Probability", {}),
        ("MultiClass", GRADES, "softmax", "Probability", {}),
        ("MultiClass", Y > 1, "softmax", "Probability", {}),
        ("YetiRank", GRADES / 2, "lambdarank", "RawFormulaVal", {}),
        ("PairLogit", GRADES, "pairwise", "RawFormulaVal", {}),
        (
            "MultiQuantile:alpha=0.1,0.9",
            Y,
            "quantile",
            "RawFormulaVal",
            {"quantile_alpha": (0.1, 0.9)},
        ),
        ("Cox", POSITIVE, "cox", "Exponent", {}),
        (
            "SurvivalAft:dist=Logistic;scale=2",
            np.c_[POSITIVE, POSITIVE],
            "aft",
            "Exponent",
            {"aft_loss_distribution": "logistic", "aft_loss_distribution_scale": 2},
        ),
    ],
)
def test_losses(loss, y, objective, prediction, settings):
    queries = np.arange(N_ROWS) // 10 if objective in ("lambdarank", "pairwise") else None
    theirs = fitted(y=y, group_id=queries, loss_function=loss)
    differs = loss.startswith(("MultiQuantile", "Cox", "Survival"))
    with pytest.warns(match="raw=True") if differs else nullcontext():
        model = from_catboost(theirs)
    assert model.objective == objective
    assert {key: np.ravel(model.params[key]).tolist() for key in settings} == {
        key: np.ravel(value).tolist() for key, value in settings.items()
    }
    assert_close(model.predict(NUMERIC, raw=True), theirs.predict(NUMERIC))
    np.testing.assert_allclose(model.predict(NUMERIC), theirs.predict(NUMERIC, prediction), 1e-6)


@pytest.mark.parametrize(
    ("labels", "params", "classes"),
    [
        (Y > 1, {}, (False, True)),
        ((Y > 1) * 3.5, {}, (0.0, 3.5)),
        (np.array(["a", "z"])[1 * (Y > 1)], {"class_names": ["z", "a"]}, ("z", "a")),
        (np.array([*"qpr"])[GRADES], {"grow_policy": "Depthwise"}, ("p", "q", "r")),
        (2 * GRADES, {"classes_count": 5}, (0, 2, 4)),
    ],
)
def test_a_file_has_its_class_labels(labels, params, classes):
    theirs = catboost.CatBoostClassifier(**SMALL, **params).fit(NUMERIC, labels)
    theirs.save_model("theirs.json", format="json")
    model = from_catboost("theirs.json")
    assert repr(model.classes) == repr(classes)
    likeliest = model.predict_proba(NUMERIC).argmax(axis=1)
    assert (np.array(classes)[likeliest] == theirs.predict(NUMERIC).ravel()).all()


@pytest.mark.parametrize("params", [{}, {"loss_function": "MultiClass"}])
def test_shap_values_are_the_same(params):
    theirs = fitted(X, GRADES, weight=POSITIVE, **params)
    expected = theirs.get_feature_importance(pool_of(X[:40], GRADES[:40]), type="ShapValues")
    model = imported(theirs)
    assert_close(model.contributions(X[:40]), expected)
    assert model.importance("gain")[-1] == 0 < model.importance("gain")[:-1].min()


def test_shap_values_of_lossguide_trees_start_from_the_weighted_mean():
    """CatBoost's own do not always add up to its scores for such trees, so they are no check."""
    theirs = fitted(X, weight=POSITIVE, grow_policy="Lossguide")
    contributions, scores = imported(theirs).contributions(X), theirs.predict(X)
    assert_close(contributions.sum(axis=1), scores)
    assert contributions[0, -1] == pytest.approx(np.average(scores, weights=POSITIVE))


def test_categories_come_from_a_file_that_was_saved_with_its_pool():
    theirs = fitted(X)
    theirs.save_model("theirs.json", format="json", pool=pool_of(X))
    model, expected = from_catboost("theirs.json"), theirs.predict(X)
    assert_close(model.predict(X), expected)
    assert_close([model.predict(X[row : row + 1])[0] for row in range(20)], expected[:20])


def test_categories_that_are_known_only_by_their_hashes():
    theirs, rows = fitted(X), pd.concat([X, X.assign(town="oslo", floor=7)])
    from_catboost(theirs).save("m.json")
    model, expected = gg.load("m.json"), theirs.predict(rows)
    assert_close(model.predict(rows), expected)
    assert_close([model.predict(row)[0] for row in X[:20].to_dict("records")], expected[:20])
    rows.to_csv("t.csv", index=False)
    assert_close(predicted("t.csv")["prediction"], expected)
    data = gg.Dataset(X, Y)
    longer = gg.train({"n_estimators": 5, "device": "cpu"}, data, init_model=model)
    assert longer.evaluate(data)["rmse"] < model.evaluate(data)["rmse"]
    assert np.ptp(longer.partial_dependence(X, "town", ["Oslo", "NA"]).means) > 1
    with pytest.raises(ValueError, match=r"only by CatBoost's hashes; .* categories="):
        gg.interop.to_lightgbm(model, "m.txt")


def test_wrong_categories_are_refused():
    theirs = fitted(X)
    with pytest.raises(ValueError, match=r"lacks \d of the values that column 'town' had"):
        from_catboost(theirs, categories={"town": ["Bern"]})
    with pytest.raises(ValueError, match="column 'age', which is numeric"):
        from_catboost(theirs, categories={"age": [1]})


def test_text_of_any_length_has_catboosts_hash():
    texts = ["".join(RANDOM.choice([*"abcxyz019 "], size)) for size in range(200)] + ["é€😀" * 9]
    rows = pd.DataFrame({"town": texts, "age": range(len(texts))})
    pool = pool_of(rows, rows["age"])
    catboost.CatBoost(SMALL).fit(pool).save_model("theirs.json", format="json", pool=pool)
    stored = json.loads(Path("theirs.json").read_bytes())["features_info"]["cat_features_hash"]
    assert {entry["value"]: entry["hash"] for entry in stored} == {
        t: catboost_hash(t) for t in texts
    }


def test_names_sums_and_stumps():
    named = fitted()
    assert from_catboost(named).feature_names == ("size", "age")
    assert from_catboost(named, feature_names="ab").feature_names == ("a", "b")
    rows = NUMERIC.to_numpy()
    unnamed = [catboost.CatBoost(SMALL | {"depth": depth}).fit(rows, Y) for depth in (0, 2)]
    for theirs in (*unnamed, catboost.sum_models(unnamed, [0.25, 0.75])):
        model = from_catboost(theirs)
        assert model.feature_names is None
        assert_close(model.predict(rows), theirs.predict(rows))


def test_a_continued_fit_keeps_the_constraints_and_class_weights():
    settings = {"monotone_constraints": {"age": 1}, "class_weights": [1, 3]}
    model = imported(fitted(X, Y > 1, loss_function="Logloss", **settings))
    assert model.params["class_weight"] == {0: 1, 1: 3}
    data = gg.Dataset(X, Y > 1)
    longer = gg.train({"n_estimators": 5, "device": "cpu"}, data, init_model=model)
    assert list(longer.params["monotone_constraints"]) == [0, 0, 0, 1, 0, 0]
    assert longer.evaluate(data)["logloss"] < model.evaluate(data)["logloss"]


def test_what_has_no_equal_is_refused_by_name():
    def with_column(values, **kind):
        pool = catboost.Pool(NUMERIC.assign(note=values), Y > 1, **kind)
        return catboost.CatBoostClassifier(**SMALL).fit(pool)

    fitted().save_model("theirs.cbm")
    Path("theirs.pkl").write_bytes(pickle.dumps(fitted()))
    for source, fault in [
        (fitted(X[["town", "age"]], one_hot_max_size=2), "CTR features .* of column 'town'"),
        (
            with_column(np.where(Y > 1, "a b", "c b"), text_features=["note"]),
            "text features, .'note'",
        ),
        (with_column(list(np.c_[Y, Y]), embedding_features=["note"]), "embedding features"),
        (fitted(loss_function="RMSEWithUncertainty"), "'RMSEWithUncertainty' has no equal"),
        (fitted(y=GRADES, loss_function="MultiClassOneVsAll"), "'MultiClassOneVsAll' has no"),
        (catboost.CatBoostRegressor(), "not a fitted model"),
        ("theirs.cbm", "binary format; .*format='json'"),
        ("theirs.pkl", "pickle"),
    ]:
        with pytest.raises(ValueError, match=fault):
            from_catboost(source)
    with pytest.raises(TypeError, match="fitted estimator of CatBoost, got dict"):
        from_catboost({})


def test_a_file_needs_no_catboost_and_other_readers_point_here():
    fitted().save_model("theirs.json", format="json")
    for reader in (gg.load, gg.interop.from_xgboost, gg.interop.from_lightgbm):
        with pytest.raises(ValueError, match="from_catboost"):
            reader("theirs.json")
    program = (
        "import sys, gbdt_gpu as gg; gg.interop.from_catboost('theirs.json');"
        "sys.exit('catboost' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def places_in(document):
    keys = list(document) if isinstance(document, dict) else range(len(document))
    for key in keys:
        yield document, key
        if isinstance(document[key], dict | list):
            yield from places_in(document[key])


@pytest.mark.filterwarnings("ignore:damaged.json")
@pytest.mark.parametrize("policy", ["SymmetricTree", "Lossguide"])
def test_a_damaged_file_is_refused_or_gives_a_sound_model(policy):
    theirs = fitted(X, GRADES, loss_function="MultiClass", grow_policy=policy, iterations=3)
    theirs.save_model("theirs.json", format="json", pool=pool_of(X))
    document = json.loads(Path("theirs.json").read_bytes())
    info = document["model_info"]
    params = {"loss_function": info["params"]["loss_function"]}
    document["model_info"] = {"params": params, "class_params": info["class_params"]}
    text, draw, n_refused = json.dumps(document), random.Random(0), 0
    oddities = [None, -1, 0, 7, 2**70, 1e308, float("nan"), "", "x", [], {}, [[]], True]
    for _ in range(120):
        holder, key = draw.choice(list(places_in(damaged := json.loads(text))))
        holder[key] = draw.choice(oddities)
        if draw.random() < 0.2:
            del holder[key]
        Path("damaged.json").write_text(json.dumps(damaged))
        try:
            model = from_catboost("damaged.json")
        except ValueError as error:
            n_refused += str(error).startswith("damaged.json cannot be imported")
        else:  # loading checks every index that a compiled loop uses
            assert pickle.loads(pickle.dumps(model)).fingerprint() == model.fingerprint()
    assert n_refused > 40
    Path("damaged.json").write_text(text[:-9])
    with pytest.raises(ValueError, match="cut short"):
        from_catboost("damaged.json")
