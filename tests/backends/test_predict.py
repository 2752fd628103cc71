from functools import cache

import numpy as np
import pytest

import gbdt_gpu as gg
from gbdt_gpu.backends.records import NONE
from tests import tables


@cache
def model_for(objective):
    X = tables.features(400, 5)
    params = {"objective": objective, "n_estimators": 4, "max_depth": 5, "device": "numpy"}
    return gg.train(params, gg.Dataset(X, tables.labels(X, objective)))


def walk(model, row):
    scores = model._ensemble.base_scores.tolist()
    for index, tree in enumerate(tables.trees(model)):
        node = tree[0]
        while node["left"] != NONE:
            value = float(row[node["feature"]])
            left = node["missing_left"] if np.isnan(value) else value <= node["threshold"]
            node = tree[node["left"] + (not left)]
        scores[index % len(scores)] += node["value"]
    return scores


@pytest.mark.parametrize("objective", tables.OBJECTIVES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_at_each_threshold_and_its_neighbours(place, objective, dtype):
    model = model_for(objective)
    nodes = np.concatenate(tables.trees(model))
    X = tables.features(300, 5, seed=1).astype(dtype)
    random = np.random.default_rng(0)
    for feature in range(5):
        at = nodes["threshold"][nodes["feature"] == feature].astype(dtype)
        near = [at, np.nextafter(at, dtype(-np.inf)), np.nextafter(at, dtype(np.inf))]
        X[:, feature] = random.choice(np.concatenate([*near, [np.nan, -np.inf, np.inf] * 3]), 300)
    scores = model.predict(X, raw=True, **place.params)
    assert scores.reshape(300, -1).tolist() == [walk(model, row) for row in X]


@pytest.mark.parametrize("objective", tables.OBJECTIVES)
@pytest.mark.parametrize("n_rows", [0, 1, 65, 257, 1025, 6200])
def test_equal_to_numpy(fast, objective, n_rows, monkeypatch):
    for module in ("cpu.binning", "cuda.pages"):
        monkeypatch.setattr(f"gbdt_gpu.backends.{module}.PAGE_BYTES", 100_000)
    model, X = model_for(objective), tables.features(n_rows, 5, seed=2)
    predictions = model.predict(X, **fast.params)
    assert predictions.shape == ((n_rows, 3) if objective == "softmax" else (n_rows,))
    assert (predictions == model.predict(X, device="numpy")).all()


def test_a_model_without_trees_predicts_its_base_score(place):
    model = place.train([[0.0], [1.0]], [1.0, 2.0], n_estimators=0)
    assert model.predict([[5.0]], **place.params).tolist() == [1.5]
