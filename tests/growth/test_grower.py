import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gbdt_gpu.backends.reference.backend import ReferenceWorkspace
from tests import tables
from tests.growth import brute_force


@given(
    seed=st.integers(0, 2**32),
    depth=st.integers(1, 4),
    rules=st.fixed_dictionaries(
        {
            "reg_lambda": st.sampled_from([0, 1, 30]),
            "reg_alpha": st.sampled_from([0, 20_000]),
            "gamma": st.sampled_from([0, 10**8]),
            "min_child_weight": st.sampled_from([0, 9]),
            "min_child_samples": st.sampled_from([1, 2, 7]),
        }
    ),
)
def test_against_brute_force(place, seed, depth, rules):
    random = np.random.default_rng(seed)
    X = tables.features(48, 3, seed, missing=0.2, levels=6)
    # Whole numbers with a weighted mean of 0, so that quantising the gradients loses nothing.
    y, weights = random.integers(-(10**4), 10**4, 48), random.integers(1, 5, 48)
    weights[0] = 1
    y[0] -= y @ weights
    model = place.train(X, y, weights, n_estimators=1, learning_rate=1, max_depth=depth, **rules)
    gradients, hessians = (-y * weights).tolist(), weights.tolist()
    expected = brute_force.build(X, gradients, hessians, list(range(48)), depth, rules)
    brute_force.assert_same_tree(tables.trees(model)[0], expected, X, np.arange(48))


@pytest.mark.parametrize("slots", [0, 3, 5, 9])
@pytest.mark.parametrize("min_child_samples", [1, 6])
def test_a_small_histogram_pool_changes_nothing(place, spec, slots, min_child_samples, monkeypatch):
    X = tables.features(300, 3)
    y = np.arange(300) % 5
    params = {"objective": "softmax", "n_estimators": 2, "max_depth": 4, "min_child_weight": 0}
    expected = spec.train(X, y, min_child_samples=min_child_samples, **params)
    monkeypatch.setattr("gbdt_gpu.growth.search._MAX_SLOTS", slots)
    model = place.train(X, y, min_child_samples=min_child_samples, **params)
    tables.assert_same_model(model, expected)


def test_depth_one_gives_stumps_and_no_limit_fits_every_row(place):
    X = np.random.default_rng(0).random((120, 2))
    y = tables.labels(X)
    assert {len(tree) for tree in tables.trees(place.train(X, y, max_depth=1, n_estimators=3))} == {
        3
    }
    model = place.train(X, y, max_depth=0, n_estimators=1, learning_rate=1, reg_lambda=0)
    assert tables.leaves(tables.trees(model)[0])["rows"].tolist() == [1] * 120
    assert np.abs(model.predict(X) - y).max() < 1e-8


def test_min_child_samples_counts_rows_not_weights(place):
    X = tables.features(600, 4)
    y, weights = tables.labels(X, "logistic"), tables.weights(600) ** 4
    params = {"objective": "logistic", "n_estimators": 3, "max_depth": 5, "min_child_weight": 0}
    for least in (1, 25):
        model = place.train(X, y, weights, min_child_samples=least, **params)
        assert min(tables.leaves(tree)["rows"].min() for tree in tables.trees(model)) == least


def test_rows_are_counted_only_where_hessians_leave_doubt(spec, monkeypatch):
    channels, build = [], ReferenceWorkspace.build_histograms

    def watched(self, sibling_pairs):
        channels.extend(sibling_pairs["channel"])
        build(self, sibling_pairs)

    monkeypatch.setattr(ReferenceWorkspace, "build_histograms", watched)
    X = np.random.default_rng(0).random((4000, 2))
    spec.train(X, X.sum(axis=1), n_estimators=1, max_depth=3, min_child_samples=20)
    assert channels == [0] * 4


def test_rows_that_agree_are_not_split_on_rounding_error(place):
    X = np.random.default_rng(0).random((333, 2))
    model = place.train(X, np.where(X[:, 0] > 0.3, 0.1, 0.7), reg_lambda=0, n_estimators=3)
    assert [len(tree) for tree in tables.trees(model)] == [3, 3, 3]
