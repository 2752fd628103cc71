"""Huge labels and weights leave the splits of the other rows as they would be without them."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.tree import DecisionTreeRegressor

from gbdt_gpu.classic import AdaBoostClassifier, C45Classifier, CARTClassifier, CARTRegressor
from tests import tables
from tests.classic.samples import mixed, partition

N_ROWS = 300
X = tables.features(N_ROWS, 4, missing=0).astype(np.float32)
Y = tables.labels(X)
WEIGHTS = tables.weights(N_ROWS)
SETTINGS = {"max_bin": 512, "device": "cpu"}


def beside(n_outliers, table=X):
    """The table after some more rows, which only a new first column tells from the others."""
    group = np.append(np.arange(1.0, n_outliers + 1), np.zeros(len(table)))
    rows = np.append(np.zeros(n_outliers, int), np.arange(len(table)))
    if isinstance(table, pd.DataFrame):
        return table.iloc[rows].assign(group=group)
    return np.column_stack([group, table[rows]])


@pytest.mark.parametrize(
    "outliers",
    [[1e6], [-1e12], [1e9, 1e18, 1e27], [1e150], [np.finfo(float).max, -1e100, 1e15]],
    ids=str,
)
def test_the_other_rows_get_scikit_learns_best_first_tree(outliers):
    n = len(outliers)
    tree = CARTRegressor(max_leaf_nodes=20 + n, **SETTINGS)
    tree.fit(beside(n), np.append(outliers, Y), np.append(np.ones(n), WEIGHTS))
    expected = DecisionTreeRegressor(max_leaf_nodes=20, random_state=0).fit(X, Y, WEIGHTS)
    assert partition(tree.apply(beside(n))[n:]) == partition(expected.apply(X))
    assert np.allclose(tree.predict(beside(n)), np.append(outliers, expected.predict(X)), 1e-12, 0)


@pytest.mark.parametrize("limit", ["min_impurity_decrease", "ccp_alpha"])
@pytest.mark.parametrize("outlier", [1e12, 1e200])
def test_limits_on_the_gain_hold_beside_an_outlier(limit, outlier):
    tree = CARTRegressor(**{limit: 0.01 * N_ROWS / (N_ROWS + 1)}, **SETTINGS)
    tree.fit(beside(1), np.append(outlier, Y))
    expected = DecisionTreeRegressor(**{limit: 0.01}, random_state=0).fit(X, Y)
    assert partition(tree.apply(beside(1))[1:]) == partition(expected.apply(X))


def test_groups_far_apart_are_each_split_by_their_own_differences():
    labels = np.round(Y * 2**10)
    offsets = np.repeat([0, 2.0**50, -(2.0**40)], N_ROWS)
    table = np.column_stack([offsets, np.tile(X, (3, 1))])
    tree = CARTRegressor(min_samples_leaf=9, **SETTINGS).fit(table, offsets + np.tile(labels, 3))
    expected = DecisionTreeRegressor(min_samples_leaf=9, random_state=0).fit(X, labels).apply(X)
    for leaves in tree.apply(table).reshape(3, N_ROWS):
        assert partition(leaves) == partition(expected)


@pytest.mark.parametrize(
    ("kind", "params"),
    [(CARTRegressor, {}), (CARTClassifier, {}), (C45Classifier, {"criterion": "gain"})],
)
def test_one_large_weight_changes_nothing_for_the_other_rows(kind, params):
    is_regression = kind is CARTRegressor
    labels = Y if is_regression else tables.labels(X, "softmax")
    weights, table = WEIGHTS + 1, beside(1)
    tree = kind(max_depth=5, **params, **SETTINGS)
    tree.fit(table, np.append(50 if is_regression else 9, labels), np.append(1e8, weights))
    expected = kind(max_depth=4, **params, **SETTINGS).fit(X, labels, weights)
    if is_regression:
        assert np.allclose(tree.predict(table[1:]), expected.predict(X))
    else:
        assert np.allclose(tree.predict_proba(table[1:])[:, :-1], expected.predict_proba(X))


@pytest.mark.parametrize("kind", [CARTRegressor, CARTClassifier, C45Classifier, AdaBoostClassifier])
def test_a_weight_that_no_sum_could_hold_beside_the_others_is_refused(kind):
    with pytest.raises(ValueError, match=r"the largest weight, 1e\+11"):
        kind(device="numpy").fit(X, Y > 0, np.append(1e11, WEIGHTS[1:]))


@pytest.mark.parametrize("form", ["frame", "sparse", "classes"])
def test_every_place_rescales_alike(fast, spec, form):
    table, labels = mixed(200, n_classes=3 * (form == "classes"))
    if form == "sparse":
        table = csr_array(dense := tables.sparse_features(200, rare=12, groups=(3, 20)))
        labels = tables.sparse_labels(dense)
    weights = np.append(1e8, 1 + tables.weights(199))
    if form != "classes":
        labels = np.append(labels[:-3], [1e9, -1e20, 1e40])
    kind = C45Classifier if form == "classes" else CARTRegressor
    params = {"max_leaf_nodes": 40} if form == "frame" else {"max_depth": 8}
    model, expected = (
        kind(**params, **place.params).fit(table, labels, weights).model_ for place in (fast, spec)
    )
    tables.assert_same_model(model, expected)
