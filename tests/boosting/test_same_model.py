"""Whole models are the same, to the bit, in every place."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import tables


def check(fast, spec, X, objective, weights=None, **params):
    y = tables.labels(X, objective)
    params = {"objective": objective, "n_estimators": 3, "max_depth": 4, **params}
    model, expected = fast.train(X, y, weights, **params), spec.train(X, y, weights, **params)
    tables.assert_same_model(model, expected)
    assert (model.predict(X, **fast.params) == expected.predict(X, device="numpy")).all()


@pytest.mark.parametrize("n_rows", tables.ROW_COUNTS)
def test_row_counts(fast, spec, n_rows):
    check(fast, spec, tables.features(n_rows, 4), tables.OBJECTIVES[n_rows % 3], min_child_weight=0)


@pytest.mark.parametrize("n_features", tables.FEATURE_COUNTS)
def test_feature_counts(fast, spec, n_features):
    check(fast, spec, tables.features(200, n_features), "logistic", n_estimators=2, max_depth=3)


@pytest.mark.parametrize("objective", tables.OBJECTIVES)
def test_heavy_ties(fast, spec, objective):
    X = np.tile(tables.features(8, 7, levels=2), (16, 10))
    y = np.arange(128) % 8 % 2
    params = {"objective": objective, "n_estimators": 2, "reg_lambda": 0}
    tables.assert_same_model(fast.train(X, y, **params), spec.train(X, y, **params))


def test_a_table_past_the_sample_and_the_flush_limit(fast, spec):
    X = tables.features(210_000, 2).astype(np.float32)
    check(fast, spec, X, "logistic", tables.weights(len(X)), n_estimators=1, max_depth=2, seed=5)


@pytest.mark.parametrize("objective", tables.OBJECTIVES)
def test_many_rounds_into_saturation(fast, spec, objective):
    X = tables.features(60, 3)
    check(fast, spec, X, objective, n_estimators=40, eta=1, reg_lambda=0, min_child_weight=0)


@given(
    seed=st.integers(0, 2**32),
    shape=st.tuples(st.integers(1, 600), st.integers(1, 20)),
    objective=st.sampled_from(tables.OBJECTIVES),
    dtype=st.sampled_from([np.float32, np.float64]),
    weight_unit=st.sampled_from([None, 1e-200, 1.0, 1e9]),
    params=st.fixed_dictionaries(
        {"n_estimators": st.integers(1, 3), "max_depth": st.integers(1, 5)},
        optional={
            "max_bin": st.integers(3, 256),
            "learning_rate": st.floats(0.01, 1.5),
            "reg_lambda": st.floats(0, 10),
            "reg_alpha": st.floats(0, 3),
            "gamma": st.floats(0, 2),
            "min_child_weight": st.floats(0, 5),
            "min_child_samples": st.integers(0, 30),
        },
    ),
)
def test_random_tables_and_parameters(
    fast, spec, seed, shape, objective, dtype, weight_unit, params
):
    X = tables.features(*shape, seed, missing=seed % 4 / 5, levels=[None, 3][seed % 2])
    weights = weight_unit and tables.weights(len(X), seed) * weight_unit
    check(fast, spec, X.astype(dtype), objective, weights, **params)


@pytest.mark.parametrize("seed", range(12))
def test_random_combinations_of_every_way_to_grow(fast, spec, seed, monkeypatch):
    random = np.random.default_rng(seed)

    def pick(*options):
        return options[random.integers(len(options))]

    X = tables.features(pick(40, 300, 900), pick(3, 7, 36), seed)
    params, weights = tables.random_params(random, X.shape[1]), pick(None, tables.weights(len(X)))
    y = tables.labels(X, params["objective"])
    expected = spec.train(X, y, weights, **params)
    monkeypatch.setattr("gbdt_gpu.growth.search._MAX_SLOTS", pick(5, 1000))
    tables.assert_same_model(fast.train(X, y, weights, **params), expected)
    assert (expected.predict(X, **fast.params) == expected.predict(X, device="numpy")).all()
