"""What a model learns, on tables that have tripped other boosters up."""

import numpy as np
import pytest

import gbdt_gpu as gg
from tests import tables
from tests.conftest import Place
from tests.tasks import POINTWISE, TASKS, fit

CPU = Place("cpu")


def test_identical_rows_give_an_intercept(place):
    model = place.train(np.ones((50, 2)), np.arange(50) < 20, objective="logistic", n_estimators=2)
    assert [len(tree) for tree in tables.trees(model)] == [1, 1]
    assert model.predict([[1, 1]]) == pytest.approx([0.4])


def test_infinities_and_nan_are_each_learned(place):
    X = np.array([np.inf, -np.inf, np.nan, 1.0] * 5)[:, None]
    model = place.train(X, np.arange(20) % 4, n_estimators=1, learning_rate=1, reg_lambda=0)
    assert model.predict(X[:4], **place.params).tolist() == [0, 1, 2, 3]


def test_missing_against_present_holds_for_values_never_seen(place):
    X = np.array([np.nan, 1, np.nan, 2] * 5)[:, None]
    model = place.train(X, np.isnan(X), n_estimators=1, learning_rate=1, reg_lambda=0)
    assert model.predict([[-np.inf], [np.inf], [np.nan]], **place.params).tolist() == [0, 0, 1]


@pytest.mark.parametrize("objective", tables.OBJECTIVES)
def test_zero_weights_equal_dropping_the_rows(place, objective):
    X = tables.features(700, 3)
    y, params = tables.labels(X, objective), {"objective": objective, "n_estimators": 2}
    weighted = place.train(X, y, np.arange(700) % 2, **params)
    tables.assert_same_model(weighted, place.train(X[1::2], y[1::2], **params))


@pytest.mark.parametrize("objective", tables.OBJECTIVES)
@pytest.mark.usefixtures("full_width")
def test_integer_weights_equal_repeating_the_rows(objective):
    X, counts = tables.features(2000, 3), np.arange(2000) % 4 + 1
    y = tables.labels(X, objective)
    params = {"objective": objective, "n_estimators": 10, "max_depth": 3}
    weighted = CPU.train(X, y, counts, **params)
    repeated = CPU.train(X.repeat(counts, axis=0), y.repeat(counts), **params)
    assert np.abs(weighted.predict(X) - repeated.predict(X)).max() < 1e-6


def test_weights_that_sum_to_one_learn_under_the_defaults():
    X = tables.features(512, 3)
    y = tables.labels(X)
    assert CPU.train(X, y, np.full(512, 1 / 512)).fingerprint() == CPU.train(X, y).fingerprint()


@pytest.mark.parametrize("unit", [2.0**-900, 2.0**-40, 2.0**900])
def test_the_unit_of_the_labels_changes_nothing(place, unit):
    X = tables.features(200, 3)
    y = tables.labels(X)
    scaled, plain = (place.train(X, labels, n_estimators=3).predict(X) for labels in (y * unit, y))
    assert (scaled / unit == plain).all()


def shuffled(arguments):
    order = np.random.default_rng(0).permutation(len(arguments["y"]))
    return gg.Dataset(**{name: values[order] for name, values in arguments.items()})


@pytest.mark.parametrize("name", POINTWISE)
def test_the_order_of_rows_changes_no_objective(name):
    """Sums of floats would differ in their last bits, and so would the leaves."""
    task = TASKS[name]
    arguments = task.arrays(1000, weighted=True, offsets=True)
    model = fit(CPU, task, gg.Dataset(**arguments), n_estimators=10)
    tables.assert_same_model(fit(CPU, task, shuffled(arguments), n_estimators=10), model)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"num_leaves": 20, "min_child_samples": 20},
        {"grow_policy": "symmetric"},
        {"colsample_bynode": 0.5, "monotone_constraints": {0: 1}},
        {"booster": "dart", "rate_drop": 0.3},
        {"algorithm": "friedman"},
        {"categorical_features": [4]},
    ],
    ids=lambda params: " ".join(params) or "plain",
)
def test_the_order_of_rows_changes_no_fit_that_draws_no_rows(params):
    """Sampling, target statistics and the defaults' trials draw rows by their positions."""
    X = np.column_stack([tables.features(3000, 4), np.arange(3000) % 9])
    arguments = {"X": X, "y": tables.labels(X) + X[:, 4] % 2, "weight": tables.weights(3000)}
    params = {"n_estimators": 100, **params, **CPU.params}
    model = gg.train(params, gg.Dataset(**arguments))
    tables.assert_same_model(gg.train(params, shuffled(arguments)), model)


@pytest.mark.parametrize("stuck", ["outlier", "weight"])
def test_four_unfittable_rows_a_million_times_the_rest_cost_no_accuracy(stuck, monkeypatch):
    """They hold the largest gradient for good, so every other row is quantised coarsely."""
    random = np.random.default_rng(0)
    X = random.random((4004, 4))
    y = np.sin(6 * X[:, 0]) + X[:, 1] * X[:, 2] + random.normal(size=4004) / 20
    weights = np.ones(4004)
    X[:4], y[:4] = -1, [1, -1, 1, -1]
    (y if stuck == "outlier" else weights)[:4] *= 1e6

    def error(rows):
        known = (values[:3004][rows] for values in (X, y, weights))
        model = CPU.train(*known, n_estimators=100, max_depth=4)
        return np.mean((model.predict(X[3004:]) - y[3004:]) ** 2)

    clean = error(slice(4, None))
    assert error(slice(None)) < 1.15 * clean
    monkeypatch.setattr("gbdt_gpu.growth.units.GRADIENT_BITS", 16)
    assert error(slice(None)) > 1.5 * clean


def test_overflow_is_an_error_and_not_a_model(place):
    X = np.arange(4.0)[:, None]
    with pytest.raises(ValueError, match="gradients overflow in round 1"):
        place.train(X, [1e308, -1e308, 0, 0], np.full(4, 1e10))
    with pytest.raises(ValueError, match="overflow"):
        place.train(X, [1, 2, 3, 4], learning_rate=1e200, n_estimators=3)


@pytest.mark.parametrize("grow_policy", ["depthwise", "leafwise", "symmetric"])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_value_that_was_never_missing_counts_as_a_usual_one(place, grow_policy, sign):
    X = sign * np.arange(200.0)[:, None]
    y = 100.0 * (X[:, 0] * sign >= 180) - 100 * (X[:, 0] * sign < 20)
    model = place.train(X, y, n_estimators=2, max_depth=2, learning_rate=1, grow_policy=grow_policy)
    assert model.predict([[np.nan]])[0] == pytest.approx(0, abs=1)
