"""One tree for all outputs, with a vector in each leaf."""

import json
import pickle

import numpy as np
import pytest
from scipy.sparse import csr_array

import gbdt_gpu as gg
from gbdt_gpu.ensemble import vector_leaves
from tests import tables, workers
from tests.conftest import Place
from tests.tasks import TASKS, with_words

CPU = Place("cpu")
VECTORS = {"multi_strategy": "multi_output_tree", "n_estimators": 5, "max_depth": 3}
VECTORS |= {"learning_rate": 0.4}
SEVERAL = [name for name, task in TASKS.items() if task.n_outputs > 1]
X = tables.features(300, 4)
CLASSES = tables.labels(X, "softmax")
SOFTMAX = VECTORS | {"objective": "softmax"}


def assert_same(model, expected):
    tables.assert_same_model(model, expected)
    assert np.array_equal(model.predict(X, device="numpy"), expected.predict(X, device="cpu"))


def shared_signal(n_rows, n_outputs, seed=0):
    random = np.random.default_rng(seed)
    rows = random.normal(size=(n_rows, 5))
    mixing = np.random.default_rng(9).normal(size=(2, n_outputs))
    return rows, np.abs(rows[:, :2]) @ mixing + random.normal(size=(n_rows, n_outputs))


@pytest.mark.parametrize("name", SEVERAL)
def test_every_device_gives_the_same_model_and_it_lowers_the_loss(fast, spec, name):
    task = TASKS[name]
    arguments = task.arrays(300, weighted=True, offsets=True)
    data, params = gg.Dataset(**arguments), task.params | VECTORS
    model, expected = (gg.train(params | on.params, data, [data]) for on in (fast, spec))
    tables.assert_same_model(model, expected)
    assert (model.history, len(tables.trees(model))) == (expected.history, 5)
    scores = [
        model.predict(
            arguments["X"],
            raw=True,
            base_margin=arguments["base_margin"],
            iteration_range=(0, n_rounds),
            **fast.params,
        )
        for n_rounds in (1, 5)
    ]
    assert task.total(scores[1], arguments) < 0.97 * task.total(scores[0], arguments)
    ((metric, curve),) = model.history["valid_0"].items()
    assert curve[-1] == model.evaluate(data, **fast.params)[metric]


@pytest.mark.parametrize("seed", range(4))
def test_every_way_to_grow_is_the_same_on_every_device(fast, spec, seed):
    params = tables.random_params(np.random.default_rng(seed), 4) | SOFTMAX
    for name in ("booster", "rate_drop", "skip_drop", "monotone_constraints"):
        params.pop(name, None)
    assert_same(fast.train(X, CLASSES, **params), spec.train(X, CLASSES, **params))


def test_a_leaf_has_each_targets_own_step():
    y, weight = TASKS["two targets"].arrays(300)["y"], tables.weights(300)
    model = CPU.train(X, y, weight, **VECTORS | {"n_estimators": 1, "reg_lambda": 2})
    leaves, base = model.predict_leaves(X)[:, 0], np.average(y, axis=0, weights=weight)
    for leaf in np.unique(leaves):
        rows = leaves == leaf
        step = weight[rows] @ (y[rows] - base) / (weight[rows].sum() + 2)
        np.testing.assert_allclose(model.predict(X[rows])[0], base + 0.4 * step, rtol=1e-7)
        assert tables.trees(model)[0]["rows"][leaf] == rows.sum()


def test_a_small_target_is_learned_beside_a_large_one():
    rows = np.random.default_rng(0).normal(size=(600, 2))
    y = np.sign(rows) * [1e9, 1e-3]
    model = CPU.train(rows, y, **VECTORS | {"n_estimators": 30, "max_depth": 1})
    assert (np.abs(model.predict(rows) / y - 1).mean(axis=0) < 0.05).all()


def test_pages_workers_sparse_rows_and_a_resumed_fit_give_the_same_model(tmp_path):
    params = SOFTMAX | {"subsample": 0.8, "averaged_with": {"grow_policy": "symmetric"}}
    data, path = gg.Dataset(X, CLASSES), tmp_path / "checkpoint.json"
    crash = [lambda state: 1 / (state.round - 4)]
    with pytest.raises(ZeroDivisionError):
        gg.train(params | CPU.params, data, callbacks=crash, checkpoint=path, checkpoint_every=1)
    for found in (
        gg.train(params | CPU.params, data, checkpoint=path),
        CPU.train(X, CLASSES, **params, memory_limit="30kB"),
        CPU.train(csr_array(X), CLASSES, **params),
        workers.trained([CPU] * 3, params, {"X": X, "y": CLASSES}, (100,), (2, 0)),
    ):
        assert_same(found, CPU.train(X, CLASSES, **params))


def test_a_fit_goes_on_with_either_kind_of_leaf_but_cannot_gain_vectors():
    data, more = gg.Dataset(X, CLASSES), {"n_estimators": 2} | CPU.params
    start = CPU.train(X, CLASSES, **SOFTMAX | {"n_estimators": 3})
    assert_same(gg.train(more, data, init_model=start), CPU.train(X, CLASSES, **SOFTMAX))
    scalar = gg.train(more | {"multi_strategy": "one_output_per_tree"}, data, init_model=start)
    assert len(tables.trees(scalar)) == 15
    assert np.array_equal(scalar.predict(X, iteration_range=(0, 3)), start.predict(X))
    with pytest.raises(ValueError, match="must stay 'one_output_per_tree'"):
        gg.train(more | {"multi_strategy": "multi_output_tree"}, data, init_model=scalar)


def test_many_trees_and_rows_are_scored_in_parts(place, monkeypatch):
    model = CPU.train(X, CLASSES, **SOFTMAX)
    expected = gg.Model(vector_leaves.with_scalar_leaves(model.ensemble)).predict(X)
    monkeypatch.setattr(vector_leaves, "_TREES_AT_ONCE", 2)
    monkeypatch.setattr(vector_leaves, "_VALUES_AT_ONCE", 500)
    assert np.array_equal(model.predict(X, **place.params), expected)
    assert model.predict(X[:0], **place.params).shape == (0, 3)


def test_it_is_saved_and_explained(tmp_path):
    data = with_words(TASKS["softmax"])
    model, rows = gg.train(SOFTMAX, data), data.training_data.features
    model.save(path := tmp_path / "model.json")
    for loaded in (gg.load(path), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(loaded.predict(rows), model.predict(rows))
    np.testing.assert_allclose(model.contributions(rows).sum(-1), model.predict(rows, raw=True))
    table, first_leaves = model.trees_table().to_pandas(), model.predict_leaves(rows)[0]
    values = [table["value"][table.tree == at].iloc[leaf] for at, leaf in enumerate(first_leaves)]
    np.testing.assert_allclose(
        sum(values) + model.ensemble.base_scores, model.predict(rows, True)[0]
    )
    assert gg.plot.tree(model, 1, output=2).get_title() == "Tree 1: raw score of 2"
    document = json.loads(path.read_text())
    for damage, message in ((list.pop, "'vectors' has the wrong length"), (list.sort, "fingerp")):
        damaged = json.loads(json.dumps(document))
        damage(damaged["trees"][0]["vectors"])
        path.write_text(json.dumps(damaged))
        with pytest.raises(ValueError, match=message):
            gg.load(path)


def test_all_three_formats_hold_it(tmp_path):
    lightgbm, xgboost = pytest.importorskip("lightgbm"), pytest.importorskip("xgboost")
    runtime = pytest.importorskip("onnxruntime")
    rows = np.round(X * 8).astype(np.float32)
    model = CPU.train(rows, CLASSES, **SOFTMAX)
    gg.interop.to_lightgbm(model, tmp_path / "m.txt")
    gg.interop.to_xgboost(model, tmp_path / "m.json")
    gg.interop.to_onnx(model, tmp_path / "m.onnx")
    session = runtime.InferenceSession(tmp_path / "m.onnx")
    (feed,) = session.get_inputs()
    for found in (
        lightgbm.Booster(model_file=tmp_path / "m.txt").predict(rows),
        xgboost.Booster(model_file=tmp_path / "m.json").predict(xgboost.DMatrix(rows)),
        session.run(None, {feed.name: rows.astype(np.float64)})[-1],
    ):
        np.testing.assert_allclose(found, model.predict(rows), atol=1e-5)


def test_the_defaults_take_them_for_like_targets_and_not_for_unrelated_ones():
    rows, y = shared_signal(800, 10)
    assert CPU.train(rows, y).params["multi_strategy"] == "multi_output_tree"
    rows = np.random.default_rng(0).normal(size=(800, 10))
    assert CPU.train(rows, np.sign(rows)).params["multi_strategy"] == "one_output_per_tree"


def test_one_output_has_plain_trees():
    y, plain = tables.labels(X), VECTORS | {"multi_strategy": None}
    tables.assert_same_model(CPU.train(X, y, **VECTORS), CPU.train(X, y, **plain))


@pytest.mark.parametrize(
    "params", [{"booster": "dart"}, {"algorithm": "friedman"}, {"monotone_constraints": {0: 1}}]
)
def test_what_cannot_go_with_them_is_named(params):
    with pytest.raises(ValueError, match=f"cannot go with {next(iter(params))}"):
        CPU.train(X, CLASSES, **SOFTMAX | params)
