"""SHAP interaction values."""

from itertools import combinations
from math import factorial

import numpy as np
import pytest
from scipy.sparse import csr_array

import gbdt_gpu as gg
from gbdt_gpu.inference.explaining import interaction_strengths
from tests import tables
from tests.conftest import Place

CPU = Place("cpu")
X = tables.features(300, 4)
Y = tables.labels(X)


def expected_score(tree, row, known, node=0):
    if (left := tree["left"][node]) < 0:
        return tree["value"][node]
    if (feature := tree["feature"][node]) in known:
        value = row[feature]
        goes_left = (
            tree["missing_left"][node] if np.isnan(value) else value <= tree["threshold"][node]
        )
        return expected_score(tree, row, known, left + (not goes_left))
    parts = (tree["rows"][at] * expected_score(tree, row, known, at) for at in (left, left + 1))
    return sum(parts) / tree["rows"][node]


def test_they_are_half_of_shapleys_interaction_index():
    model = CPU.train(X, Y, n_estimators=2, max_depth=9)
    found = model.contributions(X[:3], interactions=True)
    for row, matrix in zip(X[:3], found, strict=True):

        def score(*known, row=row):
            return sum(expected_score(tree, row, known) for tree in tables.trees(model))

        for a, b in combinations(range(4), 2):
            others = {0, 1, 2, 3} - {a, b}
            index = sum(
                (factorial(size) * factorial(2 - size) / factorial(3))
                * (score(*rest, a, b) - score(*rest, a) - score(*rest, b) + score(*rest))
                for size in range(3)
                for rest in combinations(others, size)
            )
            assert matrix[a, b] == matrix[b, a] == pytest.approx(index / 2, abs=1e-12)
    np.testing.assert_allclose(found.sum(axis=2), model.contributions(X[:3]), atol=1e-12)


@pytest.mark.parametrize("objective", ["reg:squarederror", "multi:softprob"])
def test_they_agree_with_xgboosts(objective):
    xgboost = pytest.importorskip("xgboost")
    rows = tables.features(500, 12).astype(np.float32)
    y, params = tables.labels(rows, "softmax"), {"objective": objective, "max_depth": 11}
    params |= {"num_class": 3} if "multi" in objective else {}
    booster = xgboost.train(params | {"min_child_weight": 0}, xgboost.DMatrix(rows, y), 3)
    expected = booster.predict(xgboost.DMatrix(rows[:40]), pred_interactions=True)
    found = gg.interop.from_xgboost(booster).contributions(rows[:40], interactions=True)
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, atol=2e-6)


@pytest.mark.parametrize(("n_rows", "n_rounds"), [(70, 3), (300, 1)])
def test_every_device_gives_the_same_bits(fast, spec, n_rows, n_rounds):
    rows = tables.features(400, 11)
    params = {"objective": "softmax" if n_rounds > 1 else None, "categorical_features": [1]}
    model = CPU.train(
        rows, tables.labels(rows, "softmax"), n_estimators=n_rounds, max_depth=11, **params
    )
    found, expected = (
        model.contributions(rows[:n_rows], interactions=True, **on.params) for on in (fast, spec)
    )
    assert np.array_equal(found, expected)


def test_offsets_ranges_sparse_rows_and_stumps():
    offsets = np.linspace(-1, 1, len(X))
    model = gg.train({"n_estimators": 4}, gg.Dataset(X, Y, base_margin=offsets))
    options = {"base_margin": offsets, "iteration_range": (1, 3)}
    found = model.contributions(csr_array(X), interactions=True, **options)
    np.testing.assert_allclose(found.sum(axis=2), model.contributions(X, **options), atol=1e-12)
    stumps = CPU.train(X, Y, n_estimators=9, max_depth=1)
    diagonals = stumps.contributions(X)[:, :, None] * np.eye(5)
    assert np.array_equal(stumps.contributions(X, interactions=True), diagonals)
    assert gg.plot.interactions(stumps, X).get_title() == "No two columns interact"


def test_features_of_two_columns_are_shared_between_them_and_the_plot_agrees():
    frame, y = tables.visits(600)
    frame["age"] = np.random.default_rng(0).normal(size=600)
    params = {
        "max_cat_pairs": 1,
        "max_cat_to_sets": 4,
        "arithmetic_features": [["size", "-", "age"]],
    }
    model = CPU.train(frame, y + frame["size"].fillna(0) - frame.age, n_estimators=9, **params)
    assert len(model.ensemble.encoding.joint_columns) == 2
    found = model.contributions(frame, interactions=True)
    np.testing.assert_allclose(found.sum(axis=2), model.contributions(frame), atol=1e-12)
    np.testing.assert_allclose(found, found.transpose(0, 2, 1), atol=1e-12)
    features = model.ensemble.columns.read(frame)
    pairs, (sizes,) = interaction_strengths(model.ensemble, CPU.backend, features)
    expected = 2 * np.abs(found).mean(axis=0)
    np.testing.assert_allclose(sizes, expected[tuple(pairs.T)])
    assert sizes.sum() == pytest.approx(np.triu(expected, 1).sum())
    labels = gg.plot.interactions(model, frame, max_pairs=2).get_yticklabels()
    assert {label.get_text() for label in labels} == {"shop & item", "size & age"}


def test_a_result_that_cannot_fit_is_refused_before_any_work(monkeypatch):
    rows = csr_array((np.ones(50), (np.arange(50), np.arange(50) % 2)), (50, 10**6))
    model = CPU.train(rows, np.arange(50) % 2, n_estimators=1)
    monkeypatch.setattr("gbdt_gpu.inference.explaining.plan_traversal", None)
    with pytest.raises(MemoryError, match=r"a result of 50 rows by 1,000,002,000,001 needs"):
        model.contributions(rows, interactions=True)
