"""A few rows whose weights dwarf the others'."""

import numpy as np
import pytest

import gbdt_gpu as gg
from gbdt_gpu.data.targets.weights import capped_weights
from tests import tables, workers
from tests.conftest import Place

CPU = Place("cpu")
X = np.random.default_rng(0).normal(size=(3000, 2))
SIGNAL = X.sum(axis=1)


def with_heavy(*heavy, n_rows=2000):
    return np.r_[heavy, np.ones(n_rows - len(heavy))]


@pytest.mark.parametrize(
    ("heavy", "params"),
    [
        ((1e8, 1e5, 3e7), {"max_depth": 4}),
        ((1e8,), {"n_estimators": 100}),
        *(((1e4,), {"n_estimators": 200, "early_stopping_rounds": 5, "seed": n}) for n in range(3)),
    ],
    ids=str,
)
def test_the_other_rows_are_learned(heavy, params):
    model = gg.GBDTRegressor(**params, **CPU.params)
    assert (
        model.fit(X[:2000], SIGNAL[:2000], with_heavy(*heavy)).score(X[2000:], SIGNAL[2000:]) > 0.97
    )


def test_the_other_rows_are_classified():
    y, model = SIGNAL > 0, gg.GBDTClassifier(n_estimators=100, **CPU.params)
    assert model.fit(X[:2000], y[:2000], with_heavy(1e8)).score(X[2000:], y[2000:]) > 0.96


def test_the_loss_still_takes_the_weight_as_it_is():
    y = np.r_[1.0, np.zeros(1999)]
    model = CPU.train(np.zeros((2000, 1)), y, with_heavy(3 * 1999), n_estimators=100)
    assert model.predict([[0]]) == pytest.approx(0.75, abs=1e-3)


@pytest.mark.parametrize("rounds", [None, 5])
@pytest.mark.parametrize("heavy", [(1e11,), (1e30, 1e20), (1e12,) * 300])
def test_a_weight_beyond_the_sums_precision_is_refused(heavy, rounds):
    with pytest.raises(ValueError, match=r"the largest weight, 1e\+\d\d, is over 3e\+08 times"):
        CPU.train(X[:2000], SIGNAL[:2000], with_heavy(*heavy), n_estimators=rounds)


def test_weights_may_fade_to_nothing():
    model = CPU.train(X, SIGNAL, np.geomspace(1, 1e-30, 3000), n_estimators=20)
    assert np.abs(model.predict(X[:50]) - SIGNAL[:50]).mean() < 0.1


def test_a_rare_class_keeps_its_balancing_weight():
    is_rare = np.arange(10_000) < 20
    weights = np.where(is_rare, 499.0, 1)
    assert capped_weights(weights, is_rare) is weights
    assert capped_weights(weights).max() == pytest.approx(20.8, abs=0.3)


def test_devices_and_workers_cap_alike(fast, spec):
    given = {"X": X[:400], "y": SIGNAL[:400] > 0, "weight": with_heavy(1e7, 1e3, n_rows=400)}
    params = {"objective": "logistic", "n_estimators": 3, "validation_fraction": 0.3}
    expected = spec.train(*given.values(), **params)
    found = workers.trained([fast, spec], params, given, (1, 300), (1, 0, 1))
    tables.assert_same_model(found, expected)
    assert found.history == expected.history
