"""Narrow gradients: when a tree gets them, and that every backend then sums them alike."""

from dataclasses import replace

import numpy as np
import pytest

from gbdt_gpu.backends.records import NARROW_BITS
from gbdt_gpu.formulas.losses import GIVEN, SOFTMAX
from gbdt_gpu.growth import units, widths
from gbdt_gpu.training.selftest import checks
from gbdt_gpu.training.selftest.checks import Variant
from tests import tables
from tests.backends.workspaces import bins_of, routes, sibling_pairs, with_gradients, workspace
from tests.conftest import Place

ROWS = widths.MIN_NARROW_ROWS


def spread(n_rows=ROWS, first=(), factor=1.0):
    gradients = np.random.default_rng(0).uniform(0.5, 1, n_rows) * factor
    gradients[: len(first)] = first
    return gradients


@pytest.fixture
def chosen(monkeypatch):
    """Whether each tree so far is narrow."""
    verdicts = []

    def watched(*arguments):
        verdicts.extend(are_narrow := widths.are_narrow(*arguments))
        return are_narrow

    monkeypatch.setattr(units, "are_narrow", watched)
    return verdicts


@pytest.mark.parametrize(
    ("gradients", "headroom", "is_narrow"),
    [
        (spread(), 0, True),
        (spread(factor=1e-200), 0, True),
        (spread(ROWS - 1), 0, False),
        (spread(first=[0]), 0, False),
        (spread(3 * ROWS, first=[0] * 2 * ROWS), 0, True),
        (spread(first=[127]), 0, True),
        (spread(first=[128]), 0, False),
        (spread(first=[127]), 1, False),
        (spread(first=[1e-9] * (ROWS // 3)), 0, False),
    ],
    ids=["even", "tiny", "few", "few but 0", "zeros", "large", "larger", "sampled", "many small"],
)
def test_the_rule(place, gradients, headroom, is_narrow):
    space, _ = workspace(place.backend, np.zeros((len(gradients), 1)), -gradients)
    rounding = widths.Rounding(factor=2**headroom, may_be_narrow=True)
    assert widths.are_narrow(space.measure_gradients(), rounding).tolist() == [is_narrow]


@pytest.mark.parametrize("params", [{"learning_rate": 1}, {"booster": "rf", "subsample": 1}])
def test_leaves_that_no_later_tree_corrects_are_exact(place, params):
    amounts, group = np.array([2, 100, 1e5]), np.arange(3000) % 3
    model = place.train(group[:, None], amounts[group], n_estimators=1, reg_lambda=0, **params)
    assert model.predict([[0], [1], [2]], device="numpy") == pytest.approx(amounts, abs=1e-3)


@pytest.mark.parametrize(
    ("objective", "label", "heavy"), [("squared_error", 2, 1e5), ("poisson", 2000, None)]
)
def test_a_minority_whose_hessians_stay_tiny_is_fitted_as_well(objective, label, heavy):
    is_minor = np.arange(3 * ROWS) % 8 == 0
    X, y = is_minor[:, None] * 1.0, np.where(is_minor, 0.08, label)
    y *= 1 + 0.5 * (-1) ** (np.arange(len(y)) // 8)
    weights = heavy and np.where(is_minor, 1, heavy)
    params = {"objective": objective, "n_estimators": 60, "learning_rate": 0.3}
    assert Place("cpu").train(X, y, weights, **params).predict([[1]]) == pytest.approx(0.08, 0.01)


@pytest.mark.parametrize("changes", [{}, {"loss": GIVEN}, {"log_link": True}, {"loss": SOFTMAX}])
def test_the_self_test_meets_both_widths(spec, changes, chosen):
    checks.both_widths(spec.backend, replace(Variant(), **changes))
    assert set(chosen) == {True, False}


@pytest.mark.parametrize("n_rows", [2**17 - 1, 2**17, 2**18 + 5])
@pytest.mark.parametrize("sign", [-1, 1])
def test_the_largest_values_in_one_bin_overflow_nothing(fast, n_rows, sign):
    X = np.zeros((n_rows, 2))
    X[:40] = np.arange(1, 41)[:, None]
    most = 2**NARROW_BITS
    space, layout = with_gradients(fast.backend, X, np.full(n_rows, sign * most), hessian=most)
    counts = np.concatenate(
        [np.bincount(bins, minlength=layout.sizes[0]) for bins in bins_of(X, layout).T]
    )
    root = sibling_pairs({"node": 0, "slot": 0}, is_narrow=1)
    space.build_histograms(root)
    split = space.find_splits(root)[0, 0]
    assert (split["gradient"], split["hessian"]) == (sign * most * n_rows, most * n_rows)
    assert (space.read_histograms(np.array([0]))[0] == counts[:, None] * [sign * most, most]).all()

    space.partition(routes((0, 1, 0, [1])))
    children = sibling_pairs({"node": 1, "slot": 1, "sibling": 2, "sibling_slot": 0}, is_narrow=1)
    space.build_histograms(children)
    assert space.find_splits(children)["hessian"].tolist() == [[most * (n_rows - 40), most * 40]]


@pytest.mark.parametrize("policy", ["depthwise", "leafwise", "symmetric"])
def test_one_round_may_have_trees_of_both_widths(fast, spec, policy, chosen):
    X = tables.features(ROWS + 100, 3)
    y = np.stack([tables.labels(X), tables.labels(X, seed=1)], axis=1)
    y[0, 1] = 1e6
    params = {"grow_policy": policy, "eta": 0.3, "max_depth": 3, "n_estimators": 2}
    expected = spec.train(X, y, **params)
    assert chosen == [True, False] * 2
    tables.assert_same_model(fast.train(X, y, **params), expected)


def test_pages_agree_on_the_width(place, spec, chosen):
    X = tables.features(3 * ROWS, 8)
    y, params = tables.labels(X), {"max_depth": 3, "n_estimators": 2, "eta": 0.3}
    expected = spec.train(X, y, **params)
    assert all(chosen)
    tables.assert_same_model(place.train(X, y, memory_limit="60kB", **params), expected)


@pytest.mark.parametrize("seed", range(60))
def test_packed_histograms_and_their_bounds_lose_no_split(spec, seed, monkeypatch, chosen):
    monkeypatch.setattr(widths, "MIN_NARROW_ROWS", 1)
    monkeypatch.setattr("gbdt_gpu.backends.cpu.runtime.thread_pool.WORK_PER_THREAD", 1)
    monkeypatch.setattr("gbdt_gpu.growth.search._MAX_SLOTS", 1000 if seed % 5 else 6)
    random = np.random.default_rng(seed)
    X = tables.sparse_features(700, seed, rare=6) if seed % 2 else tables.features(1500, 7, seed)
    params = tables.random_params(random, X.shape[1]) | {"n_estimators": 2, "eta": 0.3}
    params |= {"booster": "gbtree"} if params.get("booster") == "rf" else {}
    params |= {"categorical_features": None} if seed % 2 else {}
    y = tables.labels(X, params["objective"])
    model = Place("cpu", 1 + seed % 3).train(X, y, **params)
    assert any(chosen)
    tables.assert_same_model(model, spec.train(X, y, **params))
