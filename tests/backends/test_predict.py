from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

import gbdt_gpu as gg
from gbdt_gpu.backends.cuda import predict
from gbdt_gpu.backends.records import NONE
from gbdt_gpu.backends.reference.backend import ReferenceBackend
from gbdt_gpu.data.table.inputs import as_input
from gbdt_gpu.ensemble.trees import forest_of, with_values
from tests import tables


@cache
def model_for(objective):
    X = tables.features(400, 5)
    params = {"objective": objective, "n_estimators": 4, "max_depth": 5, "device": "numpy"}
    return gg.train(params, gg.Dataset(X, tables.labels(X, objective)))


def walk(model, row):
    scores = model.ensemble.base_scores.tolist()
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


@pytest.mark.parametrize(
    ("n_rows", "n_features", "n_trees", "block_rows"),
    [(1, 5, 300, 1), (70, 5, 40, 4), (3100, 5, 9, 256), (3100, 60, 30, 256), (20, 5000, 2, 128)],
)
def test_small_batches_share_out_the_trees_and_wide_rows_stay_in_place(
    cuda, n_rows, n_features, n_trees, block_rows
):
    ensemble = model_for("squared_error").ensemble
    trees = [with_values(t, t["value"] / (1 + k)) for k, t in enumerate(ensemble.trees * 75)]
    forest = forest_of(trees[:n_trees], ensemble.base_scores)
    table = as_input(tables.features(n_rows, n_features, seed=3)).table
    expected = ReferenceBackend().predict(table, forest, None)
    assert (cuda.backend.predict(table, forest, None) == expected).all()
    card = SimpleNamespace(properties=SimpleNamespace(multiprocessors=3))
    assert predict.rows_for_a_block(card, n_rows, forest) == block_rows


def test_features_and_children_too_far_for_a_step(cuda):
    ensemble = model_for("squared_error").ensemble
    forest, gap = forest_of(ensemble.trees[:1], ensemble.base_scores), 70_000
    nodes = np.insert(forest.nodes, [1] * gap, forest.nodes[-1])
    nodes["left"] += gap
    nodes["feature"][-len(forest.nodes) :: 2] += 40_000
    forest = replace(forest, nodes=nodes)
    table = as_input(np.tile(tables.features(30, 10, seed=3), 4001)[:, ::-1]).table
    expected = ReferenceBackend().predict(table, forest, None)
    assert len(np.unique(expected)) > 3
    assert (cuda.backend.predict(table, forest, None) == expected).all()


@pytest.mark.parametrize("objective", ["logistic", "softmax"])
def test_threads_move_large_tables_and_results_in_pieces(cuda, objective, monkeypatch):
    monkeypatch.setattr("gbdt_gpu.backends.cuda.runtime.PIECE_BYTES", 400)
    monkeypatch.setattr("gbdt_gpu.backends.cuda.pages.PAGE_BYTES", 3000)
    model, X = model_for(objective), tables.features(210, 5, seed=2)
    for method in (model.predict, model.contributions):
        found = method(X, device=cuda.device, n_jobs=3)
        assert found.flags.c_contiguous
        assert found.tobytes() == method(X, device="numpy").tobytes()


def test_a_model_goes_to_the_device_once(emulated):
    X = tables.features(50, 5)
    model = emulated.train(X, tables.labels(X), n_estimators=2, max_depth=3)
    counts = emulated.backend.gpu.device.counts
    for method in (model.predict, model.contributions):
        method(X, **emulated.params)
        before = counts["bytes up"]
        method(X, **emulated.params)
        assert X.nbytes <= counts["bytes up"] - before < X.nbytes + 128
