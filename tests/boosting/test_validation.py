"""Validation sets and early stopping."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gbdt_gpu as gg
from tests import tables
from tests.conftest import Place
from tests.tasks import TASKS, fit

CPU = Place("cpu")
TASK = TASKS["logistic"]
BOOSTERS = {
    "gbtree": {},
    "dart": {"booster": "dart", "rate_drop": 0.4, "skip_drop": 0},
    "rf": {"booster": "rf", "subsample": 0.5},
}
OVERFITTING = {"n_estimators": 200, "learning_rate": 1, "max_depth": 4, "early_stopping_rounds": 4}


@pytest.mark.parametrize("booster", BOOSTERS)
@pytest.mark.parametrize("name", ["logistic", "softmax"])
def test_the_history_has_the_metrics_of_each_shorter_fit(booster, name):
    task, params = TASKS[name], BOOSTERS[booster] | {"eval_metric": ["logloss", "auc"]}
    sets = {"near": task.data(300), "far": task.data(200, weighted=True, seed=1)}
    model = fit(CPU, task, sets["near"], sets, n_estimators=5, **params)
    assert model.best_round is None
    for count in range(1, 6):
        shorter = fit(CPU, task, sets["near"], n_estimators=count, **params)
        for title, data in sets.items():
            recorded = {metric: curve[count - 1] for metric, curve in model.history[title].items()}
            assert recorded == pytest.approx(shorter.evaluate(data, ["logloss", "auc"]), rel=1e-12)
    tables.assert_same_model(model, shorter)


@pytest.mark.parametrize("kind", ["frame", "sparse"])
def test_any_table_is_scored_as_in_prediction(place, kind):
    def data(seed):
        X = tables.sparse_features(300, seed=0)[seed::2]
        y = tables.sparse_labels(X)
        if kind == "sparse":
            return gg.Dataset(sparse.csr_array(X), y)
        words = {"few": np.round(y + seed).astype(str), "many": np.round(y * 30).astype(str)}
        return gg.Dataset(pd.DataFrame({"x": X[:, 0], **words}).iloc[:, :: 1 - 2 * seed], y)

    model = fit(place, TASKS["squared_error"], data(0), data(1))
    assert model.history["valid_0"]["rmse"][-1] == model.evaluate(data(1), device="numpy")["rmse"]


@pytest.mark.parametrize("booster", BOOSTERS)
def test_after_early_stopping_every_path_has_the_best_trees(place, spec, booster, tmp_path):
    data, valid, params = TASK.data(200), TASK.data(100, seed=1), OVERFITTING | BOOSTERS[booster]
    model = fit(place, TASK, data, valid, **params)
    curve, X = model.history["valid_0"]["logloss"], tables.features(50, 4)
    assert model.n_rounds == model.best_round == np.argmin(curve) + 1 == len(curve) - 4
    shorter = params | {"n_estimators": model.best_round, "early_stopping_rounds": None}
    expected = fit(spec, TASK, data, **shorter)
    model.save(tmp_path / "model")
    for copy in (model, gg.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        tables.assert_same_model(copy, expected)
        assert (copy.predict(X) == expected.predict(X)).all()
        assert (copy.best_round, copy.history) == (model.best_round, model.history)
        assert copy.evaluate(valid)["logloss"] == pytest.approx(min(curve), rel=1e-12)


def test_the_last_metric_of_the_last_set_decides_in_its_own_direction():
    data, params = TASK.data(400), OVERFITTING | {"learning_rate": 0.3, "max_depth": 2}
    model = fit(CPU, TASK, data, [data, TASK.data(300, seed=1)], eval_metric="error,auc", **params)
    assert 1 < model.best_round == np.argmax(model.history["valid_1"]["auc"]) + 1 < 100


def test_gains_below_min_delta_do_not_count():
    data = TASK.data(400)
    model = fit(CPU, TASK, data, data, **OVERFITTING, early_stopping_min_delta=0.05)
    curve = model.history["valid_0"]["logloss"]
    assert 0 < curve[model.best_round - 1] - curve[-1] <= 0.05


@pytest.mark.parametrize("name", ["logistic", "lambdarank", "cox"])
def test_a_held_out_fraction(place, spec, name):
    task, params = TASKS[name], OVERFITTING | {"validation_fraction": 0.25, "n_estimators": 12}
    model, expected = (fit(where, task, task.data(300), **params) for where in (place, spec))
    tables.assert_same_model(model, expected)
    assert list(model.history) == ["held_out"]
    assert model.history == expected.history
    assert tables.trees(model)[0]["rows"][0] == pytest.approx(
        225, abs=20 * (name == "lambdarank") + 1
    )


def test_held_out_rows_are_stratified_or_whole_queries():
    seen = []

    def noting(labels, predictions):
        seen.append(labels)
        return 0

    X, holding_out = tables.features(200, 2), {"validation_fraction": 0.2, "eval_metric": noting}
    fit(CPU, TASK, gg.Dataset(X, np.arange(200) < 10), **holding_out)
    assert np.bincount(seen[-1].astype(int)).tolist() == [38, 2]
    queries = np.arange(200) % 20
    fit(CPU, TASKS["pairwise"], gg.Dataset(X, queries, qid=queries), **holding_out)
    assert np.unique(seen[-1], return_counts=True)[1].tolist() == [10] * 4


def test_estimators_take_their_own_labels_in_an_eval_set():
    (X, y), (X_new, y_new) = (TASK.arrays(200, seed=seed).values() for seed in (0, 1))
    words, weights = np.array(["no", "yes"]), tables.weights(200)
    classifier = gg.GBDTClassifier(**OVERFITTING).fit(
        X,
        words[y.astype(int)],
        eval_set=[(X_new, words[y_new.astype(int)])],
        sample_weight_eval_set=[weights],
    )
    expected = fit(CPU, TASK, gg.Dataset(X, y), gg.Dataset(X_new, y_new, weights), **OVERFITTING)
    tables.assert_same_model(pickle.loads(pickle.dumps(classifier)).model_, expected)
    assert classifier.model_.history == expected.history
    with pytest.raises(ValueError, match=r"'valid_0'.* row 0 has maybe"):
        classifier.fit(X, words[y.astype(int)], eval_set=[(X_new, ["maybe"] * 200)])


@pytest.mark.parametrize(
    ("valid", "error", "message"),
    [
        ([(np.zeros((2, 4)), [0, 1])], TypeError, "must be a Dataset"),
        (gg.Dataset(np.zeros((2, 3)), [0, 1]), ValueError, "'valid_0'.* 3"),
        ({"test": gg.Dataset(np.zeros((2, 4)), [0, 5])}, ValueError, "'test'.* row 1 has 5"),
    ],
)
def test_a_bad_set_is_named(valid, error, message):
    with pytest.raises(error, match=message):
        fit(CPU, TASK, TASK.data(50), valid)
