import numpy as np
import pytest
from sklearn.datasets import make_friedman1

import gbdt_gpu as gg
from tests import tables
from tests.conftest import Place
from tests.tasks import TASKS, fit

CPU = Place("cpu")


@pytest.mark.parametrize(("name", "quantile"), [("l1", 0.5), ("quantile", 0.8)])
@pytest.mark.parametrize("weighted", [False, True])
def test_leaves_are_exact_weighted_quantiles_of_the_residuals(place, name, quantile, weighted):
    arrays = TASKS[name].arrays(400, weighted)
    X, y, weights = arrays["X"], arrays["y"], arrays.get("weight", np.ones(400))
    model = fit(place, TASKS[name], gg.Dataset(**arrays), n_estimators=2, learning_rate=0.5)
    residuals = y - model.predict(X, iteration_range=(0, 1))
    leaf_of = model.predict_leaves(X)[:, 1]
    assert len(set(leaf_of)) > 4
    for leaf in set(leaf_of):
        in_leaf = leaf_of == leaf
        wanted = np.quantile(
            residuals[in_leaf], quantile, weights=weights[in_leaf], method="inverted_cdf"
        )
        assert tables.trees(model)[1]["value"][leaf] == 0.5 * wanted


def test_hubers_default_delta_is_the_same_everywhere(fast, spec):
    X, y, weights = TASKS["huber"].arrays(300, weighted=True).values()
    params = {"objective": "huber", "n_estimators": 2, "max_depth": 3}
    tables.assert_same_model(*(place.train(X, y, weights, **params) for place in (fast, spec)))


def test_quantiles_never_cross_and_each_covers_its_share():
    quantiles, arrays = [0.1, 0.45, 0.5, 0.55, 0.9], TASKS["quantile"].arrays(3000)
    model = fit(
        CPU, TASKS["quantile"], gg.Dataset(**arrays), quantile_alpha=quantiles, n_estimators=30
    )
    new = TASKS["quantile"].arrays(3000, seed=1)
    assert (np.diff(model.predict(new["X"], raw=True)) < 0).any()
    predictions = model.predict(new["X"])
    assert (np.diff(predictions) >= 0).all()
    assert (new["y"][:, None] <= predictions).mean(axis=0) == pytest.approx(quantiles, abs=0.04)


def test_an_estimator_of_several_quantiles_scores_the_pinball_loss_that_it_saves():
    X, y = TASKS["quantile"].arrays(500).values()
    scores = [
        gg.GBDTRegressor(**TASKS["quantiles"].params, n_estimators=n).fit(X, y).score(X, y)
        for n in (0, 10)
    ]
    assert scores[0] == pytest.approx(0, abs=1e-4)
    assert 0.4 < scores[1] < 1


@pytest.mark.parametrize("name", ["l1", "huber"])
def test_outliers_pull_little(name):
    arrays = TASKS[name].arrays(2000)
    clean = arrays["y"].copy()
    arrays["y"][::50] = 1e6
    model = CPU.train(arrays["X"], arrays["y"], objective=name, n_estimators=30, max_depth=3)
    assert np.median(np.abs(model.predict(arrays["X"]) - clean)) < 0.85


@pytest.mark.parametrize(
    "params", [{"objective": "l1"}, {"algorithm": "friedman", "line_search": "leaf"}], ids=str
)
def test_searched_leaves_keep_monotone_constraints(params):
    X = tables.features(600, 3, missing=0)
    y = np.sin(3 * X[:, 0]) + tables.labels(X)
    model = CPU.train(X, y, n_estimators=10, monotone_constraints={0: 1}, subsample=0.7, **params)
    grid = X[:40].repeat(50, axis=0)
    grid[:, 0] = np.tile(np.linspace(-3, 3, 50), 40)
    steps = np.diff(model.predict(grid).reshape(40, 50))
    assert steps.min() >= 0 < steps.max()


def test_with_no_parameters_a_band_covers_new_rows():
    """The noise is slight beside the signal, so trees that fit the one also fit the other."""
    X, y = make_friedman1(9000, 5, noise=0.3, random_state=0)
    params = {"objective": "quantile", "quantile_alpha": [0.1, 0.9], "max_depth": 4}
    model = CPU.train(X[:1000], y[:1000], **params)
    unshifted = CPU.train(X[:1000], y[:1000], **model.params | {"quantile_shift": None})

    def covered(model):
        low, high = model.predict(X[1000:]).T
        return np.mean((low <= y[1000:]) & (y[1000:] <= high))

    assert covered(model) == pytest.approx(0.8, abs=0.03)
    assert covered(unshifted) < 0.75


def test_a_shift_moves_each_quantiles_predictions(place):
    arrays, shifts = TASKS["quantiles"].arrays(200), [-2, 0, 0.5]
    arrays["y"] = np.round(arrays["y"] * 64) / 64  # so that no residual is rounded
    plain, shifted = (
        fit(
            place, TASKS["quantiles"], gg.Dataset(**arrays), quantile_shift=shift, learning_rate=0.5
        )
        for shift in (None, shifts)
    )
    assert (shifted.predict(arrays["X"]) == plain.predict(arrays["X"], raw=True) + shifts).all()
