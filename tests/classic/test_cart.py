"""CART against scikit-learn's, and its sets of categories against every set."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from gbdt_gpu.classic import CARTClassifier, CARTRegressor
from tests import tables
from tests.classic.samples import partition

LIMITS = [
    {},
    {"max_depth": 4},
    {"min_samples_leaf": 7},
    {"min_samples_split": 0.1, "min_samples_leaf": 0.02},
    {"max_leaf_nodes": 17},
    {"min_weight_fraction_leaf": 0.03},
    {"min_impurity_decrease": 0.004},
    {"ccp_alpha": 0.006},
]


def pair(criterion, seed, missing=0.0, **params):
    """Random weights leave no ties. Unless their sums are exact, scikit-learn splits pure nodes."""
    X = tables.features(400, 5, seed, missing).astype(np.float32)
    y = tables.labels(X, "squared_error" if criterion == "squared_error" else "softmax", seed)
    kinds = CARTClassifier, DecisionTreeClassifier
    kinds = (CARTRegressor, DecisionTreeRegressor) if criterion == "squared_error" else kinds
    ours = kinds[0](criterion=criterion, max_bin=512, device="cpu", **params)
    weights = np.ceil(tables.weights(400) * 2**16) / 2**16
    return ours, kinds[1](criterion=criterion, random_state=0, **params), X, y, weights


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
@pytest.mark.parametrize("limits", LIMITS, ids=str)
@pytest.mark.parametrize(("seed", "missing"), [(0, 0), (1, 0.15)])
def test_the_partition_is_scikit_learns(criterion, limits, seed, missing):
    ours, theirs, X, y, weights = pair(criterion, seed, missing, **limits)
    ours.fit(X, y, weights), theirs.fit(X, y, weights)
    assert partition(ours.apply(X)) == partition(theirs.apply(X))
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    method = "predict" if criterion == "squared_error" else "predict_proba"
    assert np.allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-6)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
def test_new_rows_importances_and_the_pruning_path_are_scikit_learns(criterion):
    ours, theirs, X, y, weights = pair(criterion, 2, min_samples_leaf=12)
    new = tables.features(2000, 5, 9, 0).astype(np.float32)
    assert np.allclose(ours.fit(X, y, weights).predict(new), theirs.fit(X, y, weights).predict(new))
    assert np.allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-6)
    path, expected = (tree.cost_complexity_pruning_path(X, y, weights) for tree in (ours, theirs))
    assert np.allclose(path.ccp_alphas, expected.ccp_alphas, atol=1e-7)
    assert np.allclose(path.impurities, expected.impurities, atol=1e-7)
    leaves = [
        ours.set_params(ccp_alpha=a).fit(X, y, weights).get_n_leaves() for a in path.ccp_alphas
    ]
    assert leaves[-1] == 1
    assert (np.diff(leaves) < 0).all()


def test_class_weight_is_scikit_learns():
    for class_weight in ("balanced", {0: 3.0, 1: 1.0, 2: 0.4}):
        ours, theirs, X, y, _ = pair("gini", 3, max_depth=3, class_weight=class_weight)
        assert np.allclose(ours.fit(X, y).predict_proba(X), theirs.fit(X, y).predict_proba(X))


def impurity(y, weights, criterion):
    if criterion == "squared_error":
        return (weights * (y - np.average(y, weights=weights)) ** 2).sum()
    shares = np.bincount(y, weights) / weights.sum()
    shares = shares[shares > 0]
    return weights.sum() * (shares @ (1 - shares if criterion == "gini" else -np.log2(shares)))


@pytest.mark.parametrize(
    ("criterion", "n_classes"), [("gini", 2), ("entropy", 2), ("gini", 5), ("squared_error", 0)]
)
@pytest.mark.parametrize("seed", range(3))
def test_a_set_of_categories_is_the_best_of_all(criterion, n_classes, seed):
    random, categories = np.random.default_rng(seed), [*"abcdefg", None]
    codes, weights = random.integers(0, 8, 200), tables.weights(200, seed)
    y = random.integers(0, n_classes, 200) if n_classes else random.normal(size=200)
    sides = [np.isin(codes, side) for size in range(1, 5) for side in combinations(range(8), size)]
    least = min(sum(impurity(y[s], weights[s], criterion) for s in (side, ~side)) for side in sides)
    X, kind = pd.DataFrame({"c": np.array(categories)[codes]}), [CARTRegressor, CARTClassifier]
    tree = kind[n_classes > 0](criterion=criterion, max_depth=1).fit(X, y, weights)
    left = tree.apply(X) == 1
    assert sum(impurity(y[s], weights[s], criterion) for s in (left, ~left)) == pytest.approx(least)
    gain = (impurity(y, weights, criterion) - least) / weights.sum()
    assert tree.tree_.gain == pytest.approx(gain, rel=1e-5)


def test_many_categories_and_classes_are_all_told_apart():
    codes = np.arange(1400) % 700
    X, y = pd.DataFrame({"c": [f"l{code}" for code in codes]}), codes * 7 % 11 % 4
    tree = CARTClassifier().fit(X, y)
    assert tree.score(X, y) == 1
    assert tree.get_n_leaves() < 20


def test_missing_and_unseen_values_go_with_the_heavier_side_if_training_had_none():
    for y, wanted in (([0, 0, 1], 0), ([0, 1, 1], 1)):
        assert CARTClassifier().fit([[1], [2], [3]], y).predict([[np.nan]]) == [wanted]
        tree = CARTClassifier().fit(pd.DataFrame({"c": list("abc")}), y)
        assert tree.predict(pd.DataFrame({"c": ["new", None]})).tolist() == [wanted] * 2


def test_a_split_that_gains_nothing_is_taken_for_the_sake_of_those_below():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert CARTClassifier().fit(X, y).predict(X).tolist() == y
    assert CARTRegressor().fit(X, y).predict(X).tolist() == y


@pytest.mark.parametrize("unit", [1e-300, 0.1, 1e300])
def test_a_full_regression_tree_gives_the_labels_back_exactly(place, unit):
    X, y = np.arange(60.0)[:, None], (np.arange(60) // 3 * 7 % 20 + 1e5) * unit
    tree = CARTRegressor(**place.params).fit(X, y, tables.weights(60))
    assert tree.predict(X).tolist() == y.tolist()
    assert tree.get_n_leaves() == 20


def test_balanced_classes_have_equal_weight_whatever_the_rows_weights():
    tree = CARTClassifier(class_weight="balanced").fit([[0]] * 3, [0, 0, 1], [1, 2, 9])
    assert np.allclose(tree.predict_proba([[0]]), 0.5)


def test_a_tie_goes_to_the_feature_that_was_best_at_the_root():
    # Either feature sets the last row apart from the two before it.
    X, y = [[0, 0]] * 4 + [[0, 1], [0, 1], [1, 2]], [0] * 4 + [1, 1, 2]
    root = CARTClassifier().fit(X, y).tree_
    assert (root.feature, root.branches[1].feature) == (1, 1)


def test_one_of_max_bin_is_for_missing_values():
    for count in (15, 16):
        y = np.arange(count)
        assert CARTRegressor(max_bin=16).fit(y[:, None], y).get_n_leaves() == 15
