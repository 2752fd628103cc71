import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gbdt_gpu.backends.records import NONE
from tests import tables
from tests.backends.workspaces import routes, sibling_pairs, with_gradients


def root_split(backend, X, gradients, hessian=1, **rules):
    space, _ = with_gradients(backend, np.array(X, float), gradients, hessian)
    if "min_rows" in rules:
        space.build_histograms(sibling_pairs({"node": 0, "slot": 1, "channel": 1}))
        rules["count_slot"] = 1
    root = sibling_pairs({"node": 0, "slot": 0}, **rules)
    space.build_histograms(root)
    return space.find_splits(root)[0, 0]


def where(split):
    return split["feature"], split["bin"], split["missing_left"]


def test_a_case_worked_out_by_hand(place):
    split = root_split(place.backend, [[1], [2], [3], [4]], [-4, -2, 3, 5], reg_lambda=2.0)
    assert split.item()[:-1] == (6**2 / 4 + 8**2 / 4, 2, 4, -6, 2, 0, 2, 0)
    shrunk = root_split(place.backend, [[1], [2], [3], [4]], [-4, -2, 3, 5], reg_alpha=7.0)
    assert (shrunk["score"], shrunk["bin"]) == (1**2 / 2, 2)


@pytest.mark.parametrize(
    ("gradients", "expected"),
    [([-5, 5, 5, -5], (0, 1, 1)), ([-5, 5, 5, 5], (0, 1, 0)), ([1, 1, 1, -9], (0, 3, 0))],
    ids=["left", "right", "against all present"],
)
def test_missing_values_take_the_better_side(place, gradients, expected):
    assert where(root_split(place.backend, [[1], [2], [3], [np.nan]], gradients)) == expected


@pytest.mark.parametrize("first", [0, 31, 33, 69])
def test_ties_go_to_the_lowest_feature_then_bin_then_to_missing_right(place, first):
    X = np.zeros((101, 140))
    X[:, first:] = np.append(np.arange(100), np.nan)[:, None]
    gradients = np.zeros(101)
    gradients[:35], gradients[65:100] = 8, 8  # cuts after 35 and after 65 mirror each other
    gradients[35:65] = -8
    split = root_split(place.backend, X, gradients)
    assert where(split) == (first, 35, 0)
    assert where(root_split(place.backend, X, np.zeros(101))) == (first, 1, 0)


@pytest.mark.parametrize("noise", [2**14, 2**20, 2**22])
def test_scores_that_single_precision_cannot_tell_apart(fast, spec, noise):
    X = np.append(np.arange(240), [np.nan] * 10)[:, None]
    gradients = 2**29 + np.random.default_rng(noise).integers(noise, size=len(X))
    for limits in ({}, {"min_rows": 100}):
        found, expected = (root_split(p.backend, X, gradients, **limits) for p in (fast, spec))
        assert found == expected


def test_limits_on_hessians_and_rows_are_inclusive(place):
    X, gradients = np.arange(10)[:, None], [100] + [0] * 9
    assert root_split(place.backend, X, gradients, 4, min_hessian=12)["bin"] == 3
    assert root_split(place.backend, X, gradients, 4, min_hessian=13)["bin"] == 4
    assert root_split(place.backend, X, gradients, 4, min_rows=5)["bin"] == 5
    assert root_split(place.backend, X, gradients, 4, min_rows=6).item()[:-1] == (
        (NONE, 100, 40, 0, 0, NONE, 0, 0)
    )


@pytest.mark.parametrize("column", [[1, 1, 1], [np.nan] * 3])
def test_an_empty_child_is_no_candidate(place, column):
    assert root_split(place.backend, np.array(column)[:, None], [1, 2, 3])["feature"] == NONE


@pytest.mark.parametrize("reg_lambda", [1e300, np.inf])
def test_a_non_finite_score_is_no_candidate(place, reg_lambda):
    split = root_split(place.backend, [[1], [2]], [2**30, -(2**30)], reg_lambda=reg_lambda)
    assert split["feature"] == NONE


@given(
    seed=st.integers(0, 2**32),
    shape=st.tuples(st.integers(1, 700), st.sampled_from([1, 2, 5, 34, 70])),
    levels=st.sampled_from([None, 2, 31, 32, 33]),
    size=st.sampled_from([1, 2**30]),
    rules=st.fixed_dictionaries(
        {
            "reg_lambda": st.sampled_from([0.0, 3.7]),
            "reg_alpha": st.sampled_from([0.0, 2.5]),
            "smoothing": st.sampled_from([0.0, 10.0]),
            "min_hessian": st.integers(1, 60),
            "min_rows": st.integers(1, 40),
        }
    ),
)
def test_equal_to_numpy(fast, spec, seed, shape, levels, size, rules):
    X = tables.features(*shape, seed, missing=seed % 3 / 5, levels=levels)
    gradients = np.random.default_rng(seed).integers(-size, size + 1, len(X))
    kinds = (
        np.random.default_rng(seed).integers(-1, 5, (1, 2, shape[1]), np.int8) if seed % 4 else None
    )

    def search(backend):
        space, layout = with_gradients(backend, X, gradients, 3)
        space.build_histograms(sibling_pairs({"node": 0, "slot": 0}))
        space.partition(routes((0, 1, 0, range(seed % 20))))
        pair = sibling_pairs({"node": 1, "slot": 1, "sibling": 2, "sibling_slot": 0}, **rules)
        pair["min_rows"] = 1
        space.build_histograms(pair)
        found = space.find_splits(pair, kinds).tobytes()
        space.build_histograms(sibling_pairs({"node": 2, "slot": 2, "channel": 1}))
        counted = sibling_pairs({"node": 2, "slot": 0, "count_slot": 2}, **rules)
        limited = space.find_splits(counted, kinds)[0, 0].tobytes()
        if backend.counts_by_itself(layout):
            counted["count_slot"] = NONE
            assert space.find_splits(counted, kinds)[0, 0].tobytes() == limited
        return found, limited

    assert search(fast.backend) == search(spec.backend)
