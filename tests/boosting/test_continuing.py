"""Training on from a model, and predicting from a part of one."""

import numpy as np
import pytest

import gbdt_gpu as gg
from gbdt_gpu.backends.records import NONE
from tests import tables
from tests.conftest import Place
from tests.tasks import SAMPLED, TASKS, WAYS, fit, with_words

CPU = Place("cpu")


def test_fifty_and_fifty_are_a_hundred_through_a_file(tmp_path):
    task = TASKS["logistic"]
    valid, params = with_words(task, seed=1), SAMPLED | {"n_estimators": 50}
    fit(CPU, task, with_words(task), valid, **params).save(tmp_path / "half")
    model = fit(CPU, task, with_words(task), valid, init_model=tmp_path / "half", **params)
    expected = fit(CPU, task, with_words(task), valid, **params | {"n_estimators": 100})
    tables.assert_same_model(model, expected)
    assert model.history == expected.history


def check_halves(place, task, data, params):
    expected = fit(CPU, task, data, n_estimators=5, **params)
    half = fit(CPU, task, data, n_estimators=3, **params)
    model = fit(place, task, data, init_model=half, n_estimators=2, **params)
    tables.assert_same_model(model, expected)
    assert (model.tree_weights == expected.tree_weights).all()
    assert half.n_rounds == 3


@pytest.mark.parametrize("way", WAYS)
def test_another_place_goes_on_as_the_first_would(place, way):
    task = TASKS["softmax"]
    check_halves(place, task, with_words(task, weighted=True, offsets=True), WAYS[way])


@pytest.mark.parametrize("name", TASKS)
def test_every_objective_goes_on(name):
    check_halves(CPU, TASKS[name], with_words(TASKS[name]), SAMPLED)


def test_new_rows_keep_the_old_trees_and_the_objective():
    task = TASKS["quantiles"]
    first, new = fit(CPU, task, with_words(task)), with_words(task, seed=1)
    model = gg.train({"n_estimators": 5}, new, init_model=first)
    assert [t.tolist() for t in tables.trees(model)[:9]] == [
        t.tolist() for t in tables.trees(first)
    ]
    assert model.n_rounds == 8
    assert model.evaluate(new)["pinball"] < first.evaluate(new)["pinball"]


def test_a_classifier_keeps_its_classes_when_new_rows_lack_one():
    X, y = TASKS["softmax"].arrays(200).values()
    words = np.array([*"abc"])[y]
    first = gg.GBDTClassifier(n_estimators=2).fit(X, words)
    second = gg.GBDTClassifier(n_estimators=2).fit(X[y > 0], words[y > 0], init_model=first)
    assert second.classes_.tolist() == [*"abc"]
    assert (second.predict_proba(X, iteration_range=(0, 2)) == first.predict_proba(X)).all()


def test_train_goes_on_with_a_classifiers_numeric_labels():
    X, y = TASKS["softmax"].arrays(200).values()
    params = {"n_estimators": 2, "class_weight": {3: 2}}
    first, data = gg.GBDTClassifier(**params).fit(X, y + 1), gg.Dataset(X, y + 1)
    expected = gg.GBDTClassifier(**params | {"n_estimators": 4}).fit(X, y + 1).model_
    tables.assert_same_model(gg.train(params, data, data, init_model=first), expected)
    tables.assert_same_model(first.fit(X, y + 1, init_model=first).model_, expected)


def test_early_stopping_may_keep_just_the_initial_model():
    task = TASKS["logistic"]
    data, valid = task.data(200), task.data(200, seed=1)
    first = fit(CPU, task, data, n_estimators=10)
    params = {"early_stopping_rounds": 2, "learning_rate": 20}
    tables.assert_same_model(fit(CPU, task, data, valid, init_model=first, **params), first)


@pytest.mark.parametrize(
    ("params", "width", "message"),
    [
        ({"objective": "l1"}, 4, "objective 'quantile'"),
        ({"quantile_alpha": 0.3}, 4, "cannot change"),
        ({"booster": "rf"}, 4, "'rf'"),
        ({}, 3, "3"),
    ],
)
def test_what_cannot_go_on_is_refused(params, width, message):
    first = fit(CPU, TASKS["quantile"], TASKS["quantile"].data(50))
    with pytest.raises(ValueError, match=message):
        gg.train(params, gg.Dataset(np.zeros((2, width)), [0, 1]), init_model=first)


@pytest.mark.parametrize("params", [{}, WAYS["rf"]], ids=["gbtree", "rf"])
def test_the_first_rounds_predict_as_a_shorter_fit(place, params):
    task, X = TASKS["softmax"], tables.features(80, 4)
    model, shorter = (fit(CPU, task, task.data(200), n_estimators=n, **params) for n in (5, 2))
    assert (model.predict(X, iteration_range=(0, 2), **place.params) == shorter.predict(X)).all()


def test_ranges_add_up_and_are_checked():
    task, X = TASKS["squared_error"], tables.features(80, 4)
    model = fit(CPU, task, task.data(200), n_estimators=5)
    head, tail, base = (model.predict(X, iteration_range=r) for r in ((0, 2), (2, 0), (2, 2)))
    assert head + tail - base == pytest.approx(model.predict(X))
    for bad in ((0, 6), (3, 2), (-1, 2), 3, (0.5, 2)):
        with pytest.raises((ValueError, TypeError), match="iteration_range"):
            model.predict(X, iteration_range=bad)


def test_leaf_indices_lead_to_the_scores(place):
    task, X = TASKS["softmax"], tables.features(80, 4)
    model = fit(CPU, task, task.data(200))
    found = model.predict_leaves(X, **place.params)
    nodes = np.stack([tree[own] for tree, own in zip(tables.trees(model), found.T, strict=True)], 1)
    assert (nodes["left"] == NONE).all()
    scores = model._ensemble.base_scores + nodes["value"].reshape(80, 3, 3).sum(axis=1)
    assert scores == pytest.approx(model.predict(X, raw=True))
    assert (model.predict_leaves(X, iteration_range=(1, 2)) == found[:, 3:6]).all()
