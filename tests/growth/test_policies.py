import heapq
from fractions import Fraction
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gbdt_gpu.growth.nodes import NodeTable
from tests import tables
from tests.conftest import Place

CPU = Place("cpu")
EXACT = {"n_estimators": 1, "learning_rate": 1}


def one_split_at_a_time(full, max_leaves):
    """The paths of the splits that a best-first queue takes from a fully grown tree."""
    queue, taken = [(-full[0]["gain"], (), 0)], set()
    while queue and len(taken) < max_leaves - 1:
        _, path, index = heapq.heappop(queue)
        if full[index]["left"] >= 0:
            taken.add(path)
            for turn in (0, 1):
                child = full[index]["left"] + turn
                heapq.heappush(queue, (-full[child]["gain"], (*path, turn), child))
    return taken


def splits_by_path(tree, index=0, path=()):
    node = tree[index]
    if node["left"] < 0:
        return {}
    left, right = (splits_by_path(tree, node["left"] + turn, (*path, turn)) for turn in (0, 1))
    return {
        path: node[["feature", "threshold", "missing_left", "value", "rows"]].item(),
        **left,
        **right,
    }


@given(
    seed=st.integers(0, 2**32),
    max_leaves=st.integers(2, 40),
    max_depth=st.sampled_from([0, 4]),
    tied=st.booleans(),
)
def test_leafwise_is_exactly_the_best_first_tree(place, spec, seed, max_leaves, max_depth, tied):
    X = tables.features(128, 3, seed)
    y, params = tables.labels(X, "softmax", seed), {"objective": "softmax", "min_child_weight": 0}
    if tied:  # whole subtrees repeat each other's gains
        X = (np.arange(128)[:, None] >> np.arange(7) & 1).astype(float)
        y, params = X @ np.random.default_rng(seed).integers(1, 4, 7), {"reg_lambda": 0}
    params |= {"max_depth": max_depth, **EXACT}
    model = place.train(X, y, grow_policy="leafwise", max_leaves=max_leaves, **params)
    for tree, full in zip(
        tables.trees(model), tables.trees(spec.train(X, y, **params)), strict=True
    ):
        every = splits_by_path(full)
        assert splits_by_path(tree) == {p: every[p] for p in one_split_at_a_time(full, max_leaves)}
        assert len(tree) == 2 * len(splits_by_path(tree)) + 1


def test_255_leaves_take_at_most_25_batches():
    X = tables.features(50_000, 12)
    with mock.patch.object(NodeTable, "divide", autospec=True, side_effect=NodeTable.divide) as spy:
        model = CPU.train(
            X, tables.labels(X, "logistic"), objective="logistic", num_leaves=255, n_estimators=1
        )
    assert len(tables.leaves(tables.trees(model)[0])) == 255
    assert spy.call_count <= 25


def test_leafwise_without_a_binding_limit_is_depthwise(place):
    X = tables.features(200, 3)
    y, params = tables.labels(X), {"n_estimators": 2, "max_depth": 3}
    leafwise = place.train(X, y, grow_policy="leafwise", max_leaves=0, **params)
    tables.assert_same_model(leafwise, place.train(X, y, **params))


def test_depthwise_stops_at_max_leaves(place):
    X = tables.features(400, 3)
    model = place.train(X, tables.labels(X, "softmax"), objective="softmax", max_leaves=6, **EXACT)
    for tree in tables.trees(model):
        assert set(splits_by_path(tree)) == {(), (0,), (1,), (0, 0), (0, 1)}


@given(seed=st.integers(0, 2**32), least=st.sampled_from([1, 5]), gamma=st.sampled_from([0, 10**7]))
def test_symmetric_against_brute_force(place, seed, least, gamma):
    X = tables.features(60, 3, seed, missing=0.2, levels=5)
    y = np.random.default_rng(seed).integers(-(10**4), 10**4, 60)
    y[0] -= y.sum()

    def score(rows):
        return Fraction(int(y[rows].sum()) ** 2, len(rows) + 1)

    def gain(rows, left):
        sides = rows[left[rows]], rows[~left[rows]]
        enough = min(map(len, sides)) >= least
        return max(0, sum(map(score, sides)) - score(rows) - gamma) if enough else 0

    candidates = [
        np.where(np.isnan(x), missing_left, x <= value)
        for x in X.T
        for value in np.unique(x[~np.isnan(x)])
        for missing_left in (False, True)
    ]
    leaves = [np.arange(60)]
    for _ in range(3):
        left = max(candidates, key=lambda left: sum(gain(rows, left) for rows in leaves))
        parts = ([r[left[r]], r[~left[r]]] if gain(r, left) else [r] for r in leaves)
        leaves = [rows for part in parts for rows in part]

    rules = {"max_depth": 3, "min_child_samples": least, "gamma": gamma}
    model = place.train(X, y, grow_policy="symmetric", **rules, **EXACT)
    (tree,), predictions = tables.trees(model), model.predict(X, device="numpy")
    assert len({split[:3] for split in splits_by_path(tree).values()}) <= 3
    assert len(tables.leaves(tree)) == len(leaves)
    for rows in leaves:
        assert predictions[rows] == pytest.approx(y[rows].sum() / (len(rows) + 1))
