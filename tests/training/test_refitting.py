"""New values for a model's leaves."""

import numpy as np
import pandas as pd
import pytest

import gbdt_gpu as gg
from gbdt_gpu.training.refitting import refit
from tests import tables, workers
from tests.conftest import Place
from tests.tasks import TASKS

CPU = Place("cpu")
X, NEW_X = tables.features(400, 4), tables.features(400, 4, seed=1)
Y, NEW_Y = tables.labels(X), 3 - 2 * tables.labels(NEW_X, seed=1)
FEW = {"n_estimators": 4, "max_depth": 3, "learning_rate": 0.4}
VECTORS = {"multi_strategy": "multi_output_tree"}


def splits(model):
    fields = ["left", "feature", "threshold", "missing_left", "categories"]
    return [tree[fields].tolist() for tree in tables.trees(model)]


@pytest.mark.parametrize(
    ("name", "params"),
    [
        *((name, {}) for name in TASKS),
        *((name, VECTORS) for name in ("softmax", "quantiles", "two targets")),
        *((name, {"booster": "rf"}) for name in ("squared_error", "logistic")),
    ],
)
@pytest.mark.usefixtures("full_width")
def test_on_its_own_rows_a_model_comes_back(name, params):
    task = TASKS[name]
    arguments = task.arrays(300, weighted=True, offsets=bool(task.loss))
    data, offsets = gg.Dataset(**arguments), {"base_margin": arguments.get("base_margin")}
    params = task.params | FEW | params | {"subsample": 1}
    model = gg.train(params | CPU.params, data)
    refitted = model.refit(data, decay_rate=0)
    assert splits(refitted) == splits(model)
    scores = [found.predict(arguments["X"], True, **offsets) for found in (refitted, model)]
    np.testing.assert_allclose(*scores, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("decay_rate", [0, 0.3, 1])
def test_one_tree_is_mixed_with_the_new_rows_means(decay_rate):
    model = CPU.train(X, Y, n_estimators=1, max_depth=2, learning_rate=1, reg_lambda=0)
    before = model.fingerprint()
    refitted, leaves = model.refit(NEW_X, NEW_Y, decay_rate), model.predict_leaves(NEW_X)[:, 0]
    base = decay_rate * Y.mean() + (1 - decay_rate) * NEW_Y.mean()
    means = pd.Series(NEW_Y - base).groupby(leaves).transform("mean")
    expected = base + decay_rate * (model.predict(NEW_X) - Y.mean()) + (1 - decay_rate) * means
    np.testing.assert_allclose(refitted.predict(NEW_X), expected, atol=1e-7)
    assert (model.fingerprint(), refitted.fingerprint() == before) == (before, decay_rate == 1)


def test_it_is_lightgbms_refit():
    lightgbm = pytest.importorskip("lightgbm")
    params = {"num_leaves": 4, "boost_from_average": False, "lambda_l2": 2, "verbose": -1}
    booster = lightgbm.train(params | {"objective": "l2"}, lightgbm.Dataset(X, Y), 6)
    centred = NEW_Y - NEW_Y.mean()  # it has no base score to refit
    refitted = gg.interop.from_lightgbm(booster).refit(NEW_X, centred, decay_rate=0.6)
    expected = booster.refit(NEW_X, centred, decay_rate=0.6).predict(NEW_X)
    np.testing.assert_allclose(refitted.predict(NEW_X), expected, atol=1e-6)


@pytest.mark.parametrize("params", [{}, VECTORS])
def test_every_device_pages_and_workers_give_the_same_model(fast, params):
    y, new_y = tables.labels(X, "softmax"), 2 - tables.labels(NEW_X, "softmax")
    model = CPU.train(X, y, objective="softmax", **FEW, **params)
    batches = gg.dataset_from_batches([(NEW_X[:90], new_y[:90]), (NEW_X[90:], new_y[90:])])

    def on_worker(collective):
        data = workers.dealt({"X": NEW_X, "y": new_y}, (90,), (2, 0), collective)
        return gg.Model(refit(CPU.backend, model.ensemble, data, 0.9, {}))

    for found in (
        model.refit(NEW_X, new_y, **fast.params),
        model.refit(batches, params={"memory_limit": "20kB"}, **fast.params),
        *workers.together(3, on_worker),
    ):
        tables.assert_same_model(found, model.refit(NEW_X, new_y, device="numpy"))


@pytest.mark.parametrize("booster", ["gbtree", "dart", "rf"])
def test_constraints_hold_against_rows_that_go_the_other_way(booster, tmp_path):
    model = CPU.train(X, Y, n_estimators=9, booster=booster, monotone_constraints={0: 1})
    model.refit(NEW_X, NEW_Y, decay_rate=0.1).save(tmp_path / "model.json")
    refitted, grid = gg.load(tmp_path / "model.json"), NEW_X[:40].repeat(50, axis=0)
    grid[:, 0] = np.tile(np.linspace(-3, 3, 50), 40)
    assert np.diff(refitted.predict(grid).reshape(40, 50)).min() >= 0
    new_rows = gg.Dataset(NEW_X, NEW_Y)
    before, after = (found.evaluate(new_rows)["rmse"] for found in (model, refitted))
    assert after < 1.1 * NEW_Y.std() < before  # the constraint leaves little but the mean to learn
    assert gg.train({"n_estimators": 1}, new_rows, init_model=refitted).n_rounds == 10


def test_classes_categories_and_columns_are_matched_by_name():
    frame = pd.DataFrame({"city": pd.Categorical(["Oslo", "Rome", "Lima"] * 40), "size": 1.0})
    model = gg.GBDTClassifier(n_estimators=20).fit(frame, ["a", "b", "c"] * 40).model_
    cities = pd.Categorical(["Rome", "Oslo"] * 40, categories=["Rome", "Bern", "Oslo"])
    new = pd.DataFrame({"id": range(80), "size": 1.0, "city": cities})
    refitted = model.refit(new, ["a", "c"] * 40, decay_rate=0.2)
    assert refitted.classes == ("a", "b", "c")
    assert refitted.predict(new[:2]).argmax(axis=1).tolist() == [0, 2]
    with pytest.raises(ValueError, match="the classes in training are"):
        model.refit(new, ["a", "z"] * 40)


def test_a_leaf_without_new_rows_keeps_its_value():
    model = CPU.train([[0], [1]] * 9, [0, 10] * 9, n_estimators=1, learning_rate=1, reg_lambda=0)
    refitted = model.refit([[0], [0]], [5, 5], decay_rate=0)
    assert refitted.predict([[0], [1]]).tolist() == [5, 10]


def test_a_batch_without_events_moves_the_model_a_little():
    counts = np.random.default_rng(0).poisson(0.05, len(X))
    for objective, y in (("poisson", counts), ("logistic", counts > 0)):
        model = CPU.train(X, y, objective=objective, **FEW)
        assert 0.6 < model.refit(X[:20], np.zeros(20)).predict(X).mean() / y.mean() < 1


def test_a_quantiles_shift_is_not_applied_again_and_new_parameters_are_recorded():
    params = {"objective": "quantile", "quantile_alpha": 0.8, "quantile_shift": 1.0} | FEW
    refitted = CPU.train(X, Y, **params).refit(NEW_X, NEW_Y, 0, params={"eta": 0.5})
    assert (refitted.predict(NEW_X) >= NEW_Y).mean() == pytest.approx(0.8, abs=0.03)
    assert (refitted.params["learning_rate"], refitted.params.get("quantile_shift")) == (0.5, None)


def test_a_custom_objective_is_given_again():
    def squares(scores, labels):
        return scores - labels, np.ones_like(scores)

    model = CPU.train(X, Y, objective=squares, **FEW)
    with pytest.raises(ValueError, match="pass it in params"):
        model.refit(X, Y)
    refitted = model.refit(X, Y, decay_rate=0, params={"objective": squares})
    np.testing.assert_allclose(refitted.predict(X), model.predict(X), atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"decay_rate": 1.5}, "decay_rate must be"),
        ({"params": {"max_depth": 2}}, "a refit takes only"),
        ({"y": None}, "needs the labels"),
        ({"X": gg.Dataset(X, Y)}, "has its own y"),
        ({"y": np.c_[Y, Y]}, "y has 2 column"),
    ],
)
def test_what_cannot_be_is_refused(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        CPU.train(X, Y, **FEW).refit(**{"X": X, "y": Y} | arguments)


def test_a_classic_tree_is_refused():
    with pytest.raises(ValueError, match="not for the learner 'cart'"):
        gg.classic.CARTRegressor(max_depth=2).fit(X, Y).model_.refit(X, Y)
