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
    valid, params = with_words(task, seed=1), SAMPLED | {"n_estimators": 50, "learning_rate": 0.3}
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


@pytest.mark.parametrize("way", WAYS)
def test_every_parameter_is_inherited_through_a_file(way, tmp_path):
    X, y = TASKS["softmax"].arrays(300).values()
    params = WAYS[way] | {"learning_rate": 0.2, "max_bin": 20, "reg_alpha": 0.1, "max_depth": 3}
    params |= {"monotone_constraints": {1: -1}, "interaction_constraints": [[0, 1], [2, 3]]}
    params |= {"class_weight": {3: 4}, "min_child_samples": 9}
    first, whole = (gg.GBDTClassifier(**params, n_estimators=n).fit(X, y + 1) for n in (2, 4))
    first.model_.save(tmp_path / "first")
    second = gg.GBDTClassifier(n_estimators=2).fit(X, y + 1, init_model=tmp_path / "first")
    tables.assert_same_model(second.model_, whole.model_)
    assert second.model_.params == whole.model_.params | {"n_estimators": 2}


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({"num_leaves": 5}, {"grow_policy": "symmetric"}, {"max_leaves": 0, "max_depth": 6}),
        ({"subsample": 0.5}, {"sampling": "goss"}, {"subsample": 1}),
        (WAYS["dart"], {"booster": "gbtree"}, {"subsample": 0.7}),
        (WAYS["dart"], {"rate_drop": 0.2}, {"skip_drop": 0, "rate_drop": 0.2}),
    ],
)
def test_a_new_choice_leaves_behind_what_went_with_the_old(before, after, expected):
    data = TASKS["squared_error"].data(100)
    first = gg.train(before | {"n_estimators": 1}, data)
    params = gg.train(after | {"n_estimators": 1}, data, init_model=first).params
    assert params.items() >= expected.items()


def test_a_metric_of_ones_own_must_be_passed_again_to_stop_by():
    data, metric = (
        TASKS["squared_error"].data(100),
        gg.Metric(lambda y, p: 1, higher_is_better=True),
    )
    params = {"n_estimators": 1, "eval_metric": ["mae", metric]}
    first = gg.train(params, data, data)
    assert gg.train({"n_estimators": 1}, data, init_model=first).params["eval_metric"] == ["mae"]
    with pytest.raises(ValueError, match="pass that function again"):
        gg.train({"n_estimators": 1, "early_stopping_rounds": 1}, data, init_model=first)


def test_a_chosen_rate_is_lowered_for_many_more_rounds(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 4))
    y = X[:, 0] + rng.normal(size=3000) > 0
    data, new_rows = gg.Dataset(X[:1000], y[:1000]), gg.Dataset(X[1000:], y[1000:])
    first = gg.train({"objective": "logistic", "n_estimators": 20, "max_depth": 3}, data)
    first.save(tmp_path / "first")
    few, many = (
        gg.train({"n_estimators": count}, data, init_model=tmp_path / "first")
        for count in (5, 1000)
    )
    assert few.params["learning_rate"] == first.params["learning_rate"] == 0.3
    assert many.params["learning_rate"] == 0.011
    kept = gg.train({"n_estimators": 1000, "learning_rate": 0.3}, data, init_model=first)
    assert many.evaluate(new_rows)["logloss"] < 0.7 * kept.evaluate(new_rows)["logloss"]


def test_a_new_weight_for_classes_replaces_the_old():
    X = np.random.default_rng(0).normal(size=(200, 2))
    data = gg.Dataset(X, X[:, 0] > 1)
    first = gg.train({"objective": "logistic", "n_estimators": 2, "class_weight": "balanced"}, data)
    params = gg.train({"n_estimators": 2, "scale_pos_weight": 3}, data, init_model=first).params
    assert (params.get("class_weight"), params["scale_pos_weight"]) == (None, 3)


def test_without_rounds_held_out_rows_choose_them():
    task = TASKS["logistic"]
    more, new = task.data(1000, seed=1), task.data(5000, seed=2)
    for params, least_gain in (({"n_estimators": 2}, 0.1), ({"n_estimators": 25}, -0.01)):
        first = fit(CPU, task, task.data(5000), **params)
        second = gg.train(CPU.params, more, init_model=first)
        before, after = (model.evaluate(new)["logloss"] for model in (first, second))
        assert after < (1 - least_gain) * before
        assert second.n_rounds == first.n_rounds + second.params["n_estimators"]
    with pytest.raises(ValueError, match=r"too few.*pass n_estimators"):
        gg.train({}, task.data(2), init_model=first)


def test_every_device_chooses_the_same_rounds(fast, spec, monkeypatch):
    monkeypatch.setattr("gbdt_gpu.boosting.defaults._TRIAL_ROUNDS", 3)
    task = TASKS["squared_error"]
    first, more = fit(CPU, task, task.data(100), n_estimators=1), task.data(150, seed=1)
    model, expected = (gg.train(place.params, more, init_model=first) for place in (fast, spec))
    tables.assert_same_model(model, expected)
    assert model.n_rounds > 1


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
        ({"n_estimators": 1}, 3, "3"),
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
    leaves = model.predict_leaves(X, **place.params)
    nodes = np.stack(
        [
            tree[tree_leaves]
            for tree, tree_leaves in zip(tables.trees(model), leaves.T, strict=True)
        ],
        1,
    )
    assert (nodes["left"] == NONE).all()
    scores = model.ensemble.base_scores + nodes["value"].reshape(80, 3, 3).sum(axis=1)
    assert scores == pytest.approx(model.predict(X, raw=True))
    assert (model.predict_leaves(X, iteration_range=(1, 2)) == leaves[:, 3:6]).all()
