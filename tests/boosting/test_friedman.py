import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor

import gbdt_gpu as gg
from tests import tables
from tests.conftest import Place
from tests.tasks import POINTWISE, TASKS, fit

CPU = Place("cpu")
FRIEDMAN = {"algorithm": "friedman", "eta": 1, "n_estimators": 2, "max_depth": 2}


def last_step(task, arguments, **params):
    """The model, the scores before its last round, and what that adds."""
    model = fit(CPU, task, gg.Dataset(**arguments), **FRIEDMAN | params)
    before, after = (model.predict(arguments["X"], True, iteration_range=(0, n)) for n in (1, 2))
    return model, before.reshape(len(before), -1), (after - before).reshape(len(before), -1)


def best_factor(task, arguments, scores, step):
    def loss(factor):
        return task.total(scores + factor * step, arguments)

    return minimize_scalar(loss, bounds=(0.3, 2), options={"xatol": 1e-9}).x


@pytest.mark.parametrize("name", POINTWISE)
@pytest.mark.parametrize("weighted", [False, True])
def test_a_trees_weight_is_the_one_that_scipy_finds(name, weighted):
    task = TASKS[name]
    arguments = task.arrays(500, weighted)
    model, scores, step = last_step(task, arguments)
    assert model.tree_weights.size == 2 * task.n_outputs
    for moving in [1] if name == "softmax" else np.eye(task.n_outputs):
        assert best_factor(task, arguments, scores, step * moving) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("name", [name for name in POINTWISE if TASKS[name].n_outputs == 1])
def test_a_leafs_value_is_the_one_that_scipy_finds(name):
    task, arguments = TASKS[name], TASKS[name].arrays(500, weighted=True)
    model, scores, step = last_step(
        task, arguments, line_search="leaf", min_child_samples=60, eta=0.5
    )
    leaf_of = model.predict_leaves(arguments["X"])[:, 1:]
    for leaf in np.unique(leaf_of):
        leaf_step = 2 * step * (leaf_of == leaf)
        assert best_factor(task, arguments, scores, leaf_step) == pytest.approx(1, abs=1e-4)


def test_a_round_is_a_least_squares_tree_on_the_pseudo_residuals_times_its_weight(tmp_path):
    X = tables.features(500, 4, missing=0, levels=20)
    y = TASKS["poisson"].targets(tables.labels(X) / 20)["y"]
    params = FRIEDMAN | {"n_estimators": 1, "eta": 0.5, "reg_lambda": 0}
    CPU.train(X, y, objective="poisson", **params).save(tmp_path / "model")
    model, tree = (
        gg.load(tmp_path / "model"),
        DecisionTreeRegressor(max_depth=2).fit(X, y - y.mean()),
    )
    (weight,) = model.tree_weights
    expected = np.log(y.mean()) + 0.5 * weight * tree.predict(X)
    assert model.predict(X, raw=True) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"objective": "l1"}, {"loss": "absolute_error"}),
        ({"objective": "quantile", "quantile_alpha": 0.7}, {"loss": "quantile", "alpha": 0.7}),
    ],
    ids=["squared_error", "l1", "quantile"],
)
def test_the_search_by_leaf_is_scikit_learns(ours, theirs):
    X, weights = tables.features(2000, 4, missing=0, levels=20), tables.weights(2000)
    y = tables.labels(X)
    shared = {"n_estimators": 8, "max_depth": 3, "learning_rate": 0.3}
    # From 0, since the best constant is a label, and the two differ in the slope at a kink.
    peer = GradientBoostingRegressor(**shared, **theirs, init="zero", min_samples_leaf=30)
    peer.fit(X, y, weights)
    friedman = {"algorithm": "friedman", "line_search": "leaf", "reg_lambda": 0, "base_score": 0}
    model = CPU.train(X, y, weights, **shared, **ours, **friedman, min_child_samples=30)
    assert model.predict(X) == pytest.approx(peer.predict(X), abs=1e-6)


def test_the_search_takes_a_users_own_loss():
    def squared(scores, labels):
        return scores - labels, np.full(len(labels), 7.0)

    X = tables.features(300, 4)
    custom, usual = (
        CPU.train(X, tables.labels(X), objective=o, **FRIEDMAN) for o in (squared, "l2")
    )
    assert custom.predict(X) == pytest.approx(usual.predict(X), abs=1e-6)
