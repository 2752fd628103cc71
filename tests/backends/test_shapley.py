from dataclasses import replace
from functools import cache
from itertools import product
from math import comb

import numpy as np
import pytest
from scipy.sparse import csr_array

import gbdt_gpu as gg
from gbdt_gpu.data.encoding.encoder import encode
from gbdt_gpu.ensemble.trees import covers
from gbdt_gpu.inference.explaining import traversal_of
from tests import tables


def expected_score(tree, sources, row, known, at=0):
    node = tree[at]
    if node["left"] < 0:
        return node["value"]
    children = node["left"] + np.arange(2)
    if known[sources[node["feature"]]]:
        value = row[node["feature"]]
        if np.isnan(value):
            left = node["missing_left"]
        elif bits := int.from_bytes(node["categories"].tobytes(), "little"):
            left = bits >> int(value) & 1
        else:
            left = value <= node["threshold"]
        return expected_score(tree, sources, row, known, children[int(not left)])
    sizes = covers(tree)[children]
    shares = sizes / sizes.sum() if sizes.any() else (0.5, 0.5)
    return np.dot(shares, [expected_score(tree, sources, row, known, each) for each in children])


def brute_force(model, X):
    """Shapley's definition, over all sets of the user's columns."""
    ensemble, count = model.ensemble, model.n_features
    table = encode(ensemble.columns.read(X), ensemble.encoding)
    sources = ensemble.encoding.sources(count)
    found = np.zeros((len(X), model.n_outputs, count + 1))
    found[:, :, -1] = ensemble.base_scores
    for (at, row), (index, tree) in product(
        enumerate(table.read(slice(None))), enumerate(ensemble.trees)
    ):
        worth = {
            known: expected_score(tree, sources, row, known)
            for known in product((0, 1), repeat=count)
        }
        own = found[at, index % model.n_outputs]
        own[-1] += worth[(0,) * count]
        for known, column in product(worth, range(count)):
            if not known[column]:
                gain = worth[(*known[:column], 1, *known[column + 1 :])] - worth[known]
                own[column] += gain / count / comb(count - 1, sum(known))
    return found[:, 0] if model.n_outputs == 1 else found


def table(n_rows, seed=0):
    X = tables.features(n_rows, 5, seed)
    X[:, 3] = np.floor(X[:, 3] * 12)  # too many levels for sets
    return X


@cache
def model_for(objective, grow_policy="depthwise"):
    X = table(500)
    params = {"objective": objective, "n_estimators": 2, "max_depth": 5, "device": "numpy"}
    params |= {"categorical_features": [1, 3], "grow_policy": grow_policy, "min_child_weight": 0}
    return gg.train(params, gg.Dataset(X, tables.labels(X[:, :4], objective)))


@cache
def deep_model():
    """Paths of over eight columns, which take several laps."""
    X = tables.features(600, 24)
    params = {"n_estimators": 2, "max_depth": 0, "max_leaves": 150, "grow_policy": "leafwise"}
    y = np.nan_to_num(X).sum(axis=1) ** 3
    return gg.train({**params, "device": "numpy"}, gg.Dataset(X, y))


@pytest.mark.parametrize(
    "kind", [*((each,) for each in tables.OBJECTIVES), ("logistic", "symmetric")], ids=str
)
def test_equal_to_the_definition(kind):
    model, X = model_for(*kind), table(4, seed=1)
    X[0, 3], X[1, 1], X[2, 0] = 999, np.nan, np.inf
    assert len(model.ensemble.encoding.sources(5)) > 5
    assert model.contributions(X, device="numpy") == pytest.approx(brute_force(model, X), abs=1e-13)


def chain(count):
    """Each column in turn, with an empty leaf and an empty split on the way."""
    tree = np.zeros(2 * count + 1, tables.trees(deep_model())[0].dtype)
    tree["left"] = tree["feature"] = -1
    tree["left"][:-1:2], tree["feature"][:-1:2] = np.arange(1, 2 * count, 2), np.arange(count)
    tree["value"], tree["rows"][1::2] = np.sin(np.arange(len(tree))), np.arange(count)[::-1] % 4
    tree["rows"][:-1:2] = np.cumsum(tree["rows"][1::2][::-1])[::-1]
    return gg.Model(replace(deep_model().ensemble, trees=(tree,), n_features=count))


def test_a_path_of_many_columns_is_exact(place):
    model, X = chain(9), np.array([[1.0] * 9, [1, 1, -1, 1, 1, 1, 1, -1, 1]])
    assert len(traversal_of(model.ensemble).visits) == 2 * 9
    assert model.contributions(X, **place.params) == pytest.approx(chain_values(), abs=1e-13)


@cache
def chain_values():
    return brute_force(chain(9), np.array([[1.0] * 9, [1, 1, -1, 1, 1, 1, 1, -1, 1]]))


@pytest.mark.parametrize("objective", tables.OBJECTIVES)
@pytest.mark.parametrize("n_rows", [0, 1, 65, 290])
def test_equal_to_numpy(fast, objective, n_rows, monkeypatch):
    monkeypatch.setattr("gbdt_gpu.backends.cuda.pages.PAGE_BYTES", 12_000)
    monkeypatch.setattr("gbdt_gpu.backends.cuda.shapley.WORK_BYTES", 70_000)
    model, X = model_for(objective), table(n_rows, seed=2)
    found = model.contributions(X, **fast.params)
    assert found.shape == ((n_rows, 3, 6) if objective == "softmax" else (n_rows, 6))
    assert found.tobytes() == model.contributions(X, device="numpy").tobytes()
    assert found.sum(axis=-1) == pytest.approx(model.predict(X, True, device="numpy"), abs=1e-13)


def test_deep_trees_in_single_precision(fast):
    model, X = deep_model(), tables.features(70, 24, seed=3).astype(np.float32)
    assert len(traversal_of(model.ensemble).visits) > 2 * 149
    found = model.contributions(X, **fast.params)
    assert found.tobytes() == model.contributions(X, device="numpy").tobytes()
    assert found.sum(axis=1) == pytest.approx(model.predict(X, device="numpy"), abs=1e-10)


@pytest.mark.parametrize("zero_as_missing", [False, True])
def test_sparse_rows_and_bundled_columns(place, spec, zero_as_missing):
    X = tables.sparse_features(600)
    given = csr_array(X), tables.sparse_labels(X)
    model = spec.train(*given, n_estimators=2, max_depth=5, zero_as_missing=zero_as_missing)
    found = model.contributions(csr_array(X[:40]), **place.params)
    assert found.tobytes() == model.contributions(X[:40], device="numpy").tobytes()
    assert (found[:, :-1].any(axis=0) == (model.importance("splits") > 0)).all()


@pytest.mark.parametrize("rounds", [0, 2])
def test_a_model_without_splits_has_only_its_bias(place, rounds):
    model = place.train([[0.0], [0.0]], [1.0, 2.0], n_estimators=rounds)
    assert model.contributions([[5.0]], **place.params).tolist() == [[0, 1.5]]
