"""What holds for every objective."""

from functools import cache

import numpy as np
import pytest

import gbdt_gpu as gg
from gbdt_gpu.backends.reference.backend import ReferenceBackend
from gbdt_gpu.data.targets.rows import TargetRows
from gbdt_gpu.objectives import OBJECTIVES
from gbdt_gpu.training.prepare import prepare
from tests import tables
from tests.conftest import Place
from tests.tasks import POINTWISE, TASKS, fit

CPU = Place("cpu")
# Where the hessian is not the second derivative, on purpose: the factor, or None if it is a bound.
HESSIAN_FACTORS = {
    "softmax": 2,
    "huber": None,
    "l1": None,
    "quantile": None,
}


def derivatives(params, data, scores):
    """Both shaped like the scores, which are (rows, outputs)."""
    objective, rows = (
        prepare(params, data.training_data).objective,
        TargetRows(ReferenceBackend().vectors, data.training_data.targets),
    )
    objective.settle(rows)
    pair = objective.derivatives(rows, scores.T.ravel())
    return [flat.reshape(scores.shape[::-1]).T for flat in pair]


def test_every_objective_has_a_task():
    covered = {task.params.get("objective", "squared_error") for task in TASKS.values()}
    assert covered == {flat.name for flat in OBJECTIVES}


@pytest.mark.parametrize("name", POINTWISE)
def test_derivatives_match_finite_differences(name):
    task, size = TASKS[name], 1e-4
    y = task.arrays(200)["y"].reshape(200, -1)
    scores = np.random.default_rng(0).normal(size=(200, task.n_outputs))
    gradients, hessians = derivatives(task.params, task.data(200), scores)
    factor = HESSIAN_FACTORS.get(task.params.get("objective"), 1)
    expectation_share = 0.5 * (name == "gamma")  # whose expected hessian is 1
    for output, step in enumerate(size * np.eye(task.n_outputs)):
        below, at, above = (task.loss(scores + k * step, y).sum(axis=1) for k in (-1, 0, 1))
        assert gradients[:, output] == pytest.approx((above - below) / (2 * size), 1e-6, 1e-6)
        curvature = (above - 2 * at + below) / size**2
        if factor is None:
            assert (hessians[:, output] > np.maximum(curvature - 1e-3, 0)).all()
        else:
            wanted = factor * curvature * (1 - expectation_share) + expectation_share
            assert hessians[:, output] == pytest.approx(wanted, 1e-3, 1e-3)


def test_coxs_gradients_match_finite_differences_with_ties_and_weights():
    arrays = TASKS["cox"].arrays(60, weighted=True)
    times, weights, scores = arrays["y"], arrays["weight"], np.random.default_rng(0).normal(size=60)

    def loss(scores):
        at_risk = (times >= times[:, None]) @ (weights * np.exp(scores))
        return (weights * arrays["event"]) @ (np.log(at_risk) - scores)

    gradients, hessians = derivatives({"objective": "cox"}, gg.Dataset(**arrays), scores[:, None])
    below, above = np.array([[loss(scores + k * e) for e in 1e-3 * np.eye(60)] for k in (-1, 1)])
    assert weights * gradients[:, 0] == pytest.approx((above - below) / 2e-3, abs=1e-5)
    assert (weights * hessians[:, 0] >= (above - 2 * loss(scores) + below) / 1e-6 - 1e-5).all()


@pytest.mark.parametrize("name", POINTWISE)
@pytest.mark.parametrize("offsets", [False, True])
def test_a_model_starts_from_the_best_constant(name, offsets):
    task = TASKS[name]
    arrays = task.arrays(300, weighted=True, offsets=offsets)
    model = fit(CPU, task, gg.Dataset(**arrays), n_estimators=0)
    scores = model.predict(arrays["X"], raw=True, base_margin=arrays.get("base_margin"))
    scores = scores.reshape(300, -1)
    for step in np.vstack([np.eye(task.n_outputs), -np.eye(task.n_outputs)]) * 1e-4:
        assert task.total(scores + step, arrays) > task.total(scores, arrays)


@cache
def outcome(place, name, variant):
    task, rich = TASKS[name], variant != "plain"
    params = {
        "plain": {},
        "rich": {"subsample": 0.7, "num_leaves": 6, "min_child_samples": 5, "booster": "dart"},
        "friedman": {"algorithm": "friedman", "line_search": ["tree", "leaf"][len(name) % 2]},
    }[variant]
    new = task.arrays(70, rich, rich, seed=1)
    model = fit(
        place, task, task.data(300, rich, rich), gg.Dataset(**new), n_estimators=2, **params
    )
    return model, model.predict(new["X"], base_margin=new.get("base_margin"), **place.params)


@pytest.mark.parametrize(
    ("name", "variant"),
    [
        (n, v)
        for n in TASKS
        for v in ("plain", "rich", "friedman")
        if v != "friedman" or n in POINTWISE
    ],
)
def test_equal_to_numpy(fast, spec, name, variant):
    (model, predictions), (expected, wanted) = (outcome(p, name, variant) for p in (fast, spec))
    tables.assert_same_model(model, expected)
    assert model.history == expected.history
    assert (model.tree_weights == expected.tree_weights).all()
    assert (predictions == wanted).all()


@pytest.mark.parametrize("name", TASKS)
def test_it_learns_and_survives_a_file(name, tmp_path):
    task, new = TASKS[name], TASKS[name].data(1000, seed=1)
    model = fit(CPU, task, task.data(1000), new, n_estimators=15)
    ((metric, curve),) = model.history["valid_0"].items()
    assert (curve[-1] > curve[0]) if metric == "ndcg" else (curve[-1] < curve[0])
    model.save(tmp_path / "model")
    loaded, X = gg.load(tmp_path / "model"), tables.features(50, 4)
    assert (loaded.evaluate(new) == {metric: curve[-1]}) == ("scale_pos_weight" not in task.params)
    assert (loaded.predict(X) == model.predict(X)).all()
    assert loaded.history == model.history


@pytest.mark.parametrize("name", [*POINTWISE, "cox"])
def test_a_whole_weight_is_as_many_copies_of_a_row(name):
    task, counts = TASKS[name], np.arange(200) % 3
    arrays = task.arrays(200)
    copies = gg.Dataset(**{key: values.repeat(counts, axis=0) for key, values in arrays.items()})
    results = [
        fit(CPU, task, data, max_depth=2).predict(arrays["X"][counts > 0])
        for data in (gg.Dataset(**arrays, weight=counts), copies)
    ]
    assert results[0] == pytest.approx(results[1], rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("name", TASKS)
@pytest.mark.parametrize("n_rows", [1, 2])
def test_tiny_tables(name, n_rows):
    task = TASKS[name]
    arrays = task.arrays(n_rows) | ({"event": np.ones(n_rows)} if name == "cox" else {})
    assert np.isfinite(fit(CPU, task, gg.Dataset(**arrays)).predict(arrays["X"])).all()


def test_a_class_without_rows_is_all_but_impossible(place):
    X = tables.features(30, 2)
    model = place.train(X, np.arange(30) % 2 * 2, objective="softmax", num_class=4, n_estimators=2)
    assert model.predict(X)[:, [1, 3]].max() < 1e-12
    assert (
        place.train(X, np.ones(30), objective="logistic", n_estimators=2).predict(X).min() > 0.999
    )


QUERIES = {"qid": [1, 1, 1]}


@pytest.mark.parametrize(
    ("params", "y", "others", "message"),
    [
        ({"objective": "logistic"}, [0, 1, 2], {}, "'logistic' .* row 2 has 2"),
        ({"objective": "binary"}, [1, -1, 1], {}, "'logistic' .* row 1 has -1"),
        ({"objective": "logistic"}, [[0, 1], [0, 3], [1, 1]], {}, "'logistic' .* row 1"),
        ({"objective": "softmax"}, [0, 1, 1.5], {}, "'softmax' .* row 2 has 1.5"),
        ({"objective": "softmax"}, [0, 1, 1e9], {}, "'softmax' .* row 2"),
        ({"objective": "softmax", "num_class": 2}, [0, 1, 2], {}, "0 to 1, but row 2"),
        ({"objective": "poisson"}, [0, -1, -2], {}, "'poisson' .* row 1 has -1"),
        ({"objective": "tweedie"}, [0, 1, -2], {}, "'tweedie' .* row 2 has -2"),
        ({"objective": "gamma"}, [0, 1, 2], {}, "'gamma' .* row 0 has 0"),
        ({"objective": "l1"}, [[0, 1], [0, np.inf], [1, 1]], {}, "'l1' .* row 1"),
        ({"objective": "quantile"}, np.ones((3, 2)), {}, "'quantile' takes one label"),
        ({"objective": "lambdarank"}, [0, -0.5, 1], QUERIES, "'lambdarank' .* row 1 has -0.5"),
        ({"objective": "lambdarank"}, [0, 1, 32], QUERIES, "'lambdarank' .* row 2 has 32"),
        ({"objective": "pairwise"}, [0, -1, 1], QUERIES, "'pairwise' .* row 1 has -1"),
        ({"objective": "pairwise"}, [0, 1, 1], {}, "'pairwise' .* pass qid"),
        ({"objective": "aft"}, [1, 0, 2], {}, "'aft' .* row 1 has 0"),
        ({"objective": "aft"}, [[1, 2], [1, 1], [3, 2]], {}, "'aft' .* row 2"),
        ({"objective": "cox"}, [[1, 1], [1, 2], [3, 3]], {}, "'cox' .* row 1"),
        ({"objective": "cox"}, [1, -2, 3], {"event": [1, 1, 1]}, "'cox' .* row 1"),
        ({"objective": "cox"}, [1, 2, 3], {"event": [1, 0, 0]}, "'cox' needs at least one event"),
        ({"objective": "cox"}, [1, 2, 3], {"event": [0, 2, 0]}, "event .* row 1 has 2"),
        ({}, [1, 2, 3], {"event": [1, 1, 0]}, "'squared_error' takes no event"),
        ({}, [1, 2, 3], {"base_margin": [0, np.nan, 0]}, "base_margin .* row 1"),
        ({}, [1, 2, 3], {"base_margin": np.zeros((3, 2))}, "base_margin has 2 columns"),
        ({"num_class": 3}, [0, 1, 2], {}, "num_class is only for"),
        ({"huber_delta": 3}, [0, 1, 2], {}, "no effect unless objective is 'huber'"),
        ({"class_weight": "balanced"}, [0, 1, 1], {}, "class_weight is for classes"),
        ({"objective": "cox", "algorithm": "friedman"}, [1, 2, 3], {}, "a loss for each row"),
        ({"objective": "logistc"}, [0, 1, 1], {}, "did you mean 'logistic'"),
    ],
)
def test_labels_outside_the_domain(params, y, others, message):
    with pytest.raises(ValueError, match=message):
        gg.train(params, gg.Dataset(np.zeros((3, 1)), y, [0, 1, 1], **others))
