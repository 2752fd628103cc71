import numpy as np
import pandas as pd
import pytest

from tests import tables
from tests.conftest import Place

CPU = Place("cpu")
POLICIES = ["depthwise", "leafwise", "symmetric"]
X = np.random.default_rng(0).random((600, 5))
X[::9, ::2] = np.nan
FILLED = np.nan_to_num(X, nan=0.5)
Y = (
    FILLED[:, 0]
    - FILLED[:, 1]
    + np.sin(9 * FILLED).prod(axis=1)
    + np.sin(12 * FILLED).sum(axis=1) / 5
)


def steps(model, feature):
    """How predictions change as one feature is swept, with the others as in 40 rows."""
    swept = X[:40].repeat(101, axis=0)
    swept[:, feature] = np.tile(np.linspace(0, 1, 101), 40)
    return np.diff(model.predict(swept).reshape(40, 101), axis=1)


def paths(tree, index=0):
    """The features on the way to each leaf."""
    node = tree[index]
    if node["left"] < 0:
        return [()]
    return [
        (node["feature"], *rest) for turn in (0, 1) for rest in paths(tree, node["left"] + turn)
    ]


@pytest.mark.parametrize("policy", POLICIES)
def test_predictions_are_monotone(place, policy):
    params = {"grow_policy": policy, "n_estimators": 6, "max_depth": 5, "reg_alpha": 0.01}
    model = place.train(X, Y, monotone_constraints=[1, -1, 0, 0, 0], **params)
    rising, falling, free = (steps(model, feature) for feature in range(3))
    assert rising.min() == 0 < rising.max()
    assert falling.max() == 0 > falling.min()
    assert free.min() < 0 < free.max()


def test_monotone_trees_are_xgboosts():
    xgboost = pytest.importorskip("xgboost")
    few = tables.features(5000, 4, levels=8, missing=0)
    y = tables.labels(few) + np.sin(2 * few[:, 0])
    params = {"monotone_constraints": "(1,0,-1,1)", "max_depth": 4, "reg_lambda": 3}
    data = xgboost.DMatrix(few, y)
    theirs = xgboost.train({**params, "nthread": 1}, data, 10).predict(data)
    assert np.abs(CPU.train(few, y, n_estimators=10, **params).predict(few) - theirs).max() < 1e-3


@pytest.mark.parametrize("policy", POLICIES)
def test_a_path_stays_within_one_group(place, policy):
    groups = [{0, 1}, {1, 2, 3}]
    y = Y + FILLED[:, 4]
    model = place.train(
        X, y, interaction_constraints=groups, grow_policy=policy, n_estimators=8, max_depth=4
    )
    used = {frozenset(path) for tree in tables.trees(model) for path in paths(tree)}
    assert all(any(each <= group for group in [*groups, {4}]) for each in used)
    assert max(map(len, used)) == 3
    assert set().union(*used) == {0, 1, 2, 3, 4}


def test_constraints_may_name_columns():
    frame = pd.DataFrame(X, columns=list("abcde"))
    by_name = CPU.train(
        frame,
        Y,
        monotone_constraints={"b": -1},
        interaction_constraints="[['a', 'c']]",
        n_estimators=10,
    )
    by_place = CPU.train(
        X, Y, monotone_constraints="0,-1,0,0,0", interaction_constraints=[[0, 2]], n_estimators=10
    )
    tables.assert_same_model(by_name, by_place)


@pytest.mark.parametrize(
    ("error", "params", "message"),
    [
        (ValueError, {"monotone_constraints": [1, 0]}, "2 entries, but X has 5"),
        (ValueError, {"monotone_constraints": [2] * 5}, "only -1, 0 and 1"),
        (ValueError, {"monotone_constraints": {"a": 1}}, "unknown column 'a'"),
        (ValueError, {"monotone_constraints": "up"}, "must look like"),
        (TypeError, {"monotone_constraints": 1}, "must look like"),
        (ValueError, {"interaction_constraints": [[0, 5]]}, "column 5, but X has 5"),
        (TypeError, {"interaction_constraints": [0, 1]}, "list of lists"),
    ],
)
def test_bad_constraints(error, params, message):
    with pytest.raises(error, match=message):
        CPU.train(X, Y, **params)


WIDE = np.random.default_rng(1).random((500, 40))


def features_by_level(tree):
    return [{path[depth] for path in paths(tree) if len(path) > depth} for depth in range(5)]


def test_a_tree_a_level_and_a_node_each_draw_their_own_features(place):
    def grown(**shares):
        model = place.train(WIDE, WIDE.sum(axis=1), n_estimators=4, max_depth=5, **shares)
        return list(map(features_by_level, tables.trees(model)))

    of_trees = [set().union(*levels) for levels in grown(colsample_bytree=0.1)]
    assert {len(features) for features in of_trees} == {4}
    assert len(set().union(*of_trees)) > 8
    for levels in grown(colsample_bylevel=0.05):
        assert max(map(len, levels)) == 2 < len(set().union(*levels))
    for levels in grown(colsample_bytree=0.2, colsample_bynode=0.01):
        assert 2 < len(levels[4]) <= len(set().union(*levels)) <= 8
