"""Bundles save columns, and change no model unless conflicts are allowed."""

import numpy as np
import pytest
from scipy import sparse

import gbdt_gpu as gg
from gbdt_gpu.data.binning import sample
from gbdt_gpu.params import parse_params
from tests import tables

FORMS = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
SMALL = {"n_estimators": 2, "max_depth": 4, "min_child_weight": 0}


def one_hot(n_rows, *sizes):
    random = np.random.default_rng(0)
    return np.hstack([random.integers(0, n, (n_rows, 1)) == np.arange(n) for n in sizes]) * 1.0


def columns_of(place, X, **params):
    """The features in each stored column."""
    data = gg.Dataset(X, np.zeros(X.shape[0]))
    layout = data.training_data.binned(place.backend, parse_params(params)).table.layout
    parts = np.split(layout.features, layout.first_place[1:])[:-1]
    return sorted(sorted(part.tolist()) for part in parts)


@FORMS
def test_each_code_becomes_one_column_wherever_its_features_stand(place, spec, form):
    order = np.random.default_rng(1).permutation(17)
    X = one_hot(900, 2, 5, 10)[:, order] * np.where(order % 2, -3, 1)
    codes = [np.flatnonzero(np.digitize(order, [2, 7]) == code).tolist() for code in range(3)]
    assert columns_of(place, form(X)) == sorted(codes)
    assert len(columns_of(place, form(X), enable_bundle=False)) == 17
    y = tables.sparse_labels(X)
    tables.assert_same_model(
        place.train(form(X), y, **SMALL), spec.train(X, y, **SMALL, enable_bundle=False)
    )


def test_a_bundle_has_at_most_a_byte_of_bins(spec):
    assert sorted(map(len, columns_of(spec, one_hot(20_000, 170)))) == [85, 85]


def test_more_codes_than_bundles_are_kept_open(spec):
    assert len(columns_of(spec, one_hot(5000, *[4] * 100))) == 100


@FORMS
def test_ties_go_to_the_lowest_feature_whatever_its_column(place, form):
    code = one_hot(300, 3)
    X = np.hstack(
        [code[:, :1], np.random.default_rng(0).random((300, 1)), code[:, :1], code[:, 1:]]
    )
    for policy in ("depthwise", "symmetric"):
        model = place.train(form(X), code[:, 0], n_estimators=1, grow_policy=policy)
        assert tables.trees(model)[0]["feature"].tolist() == [0, -1, -1]


@FORMS
def test_one_conflict_outside_the_sample_is_found(place, spec, form, monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_ROWS", 100)
    X = one_hot(1000, 4)
    row = np.setdiff1d(np.arange(1000), sample.sample_rows(1000, 0))[-1]
    X[row] = 0, 1, 0, 1
    y = tables.sparse_labels(X) + 1000 * (np.arange(1000) == row)
    assert sorted(map(len, columns_of(place, form(X)))) == [1, 3]
    tables.assert_same_model(
        place.train(form(X), y, **SMALL), spec.train(X, y, **SMALL, enable_bundle=False)
    )


@FORMS
def test_conflicts_are_allowed_up_to_the_rate_over_all_rows(place, spec, form, monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_ROWS", 100)
    X = one_hot(1000, 2)
    X[np.setdiff1d(np.arange(1000), sample.sample_rows(1000, 0))[:20]] = 1
    assert columns_of(place, form(X), max_conflict_rate=0.019) == [[0], [1]]
    assert columns_of(place, form(X), max_conflict_rate=0.02) == [[0, 1]]
    y = X.prod(axis=1)
    lossy = place.train(form(X), y, **SMALL, max_conflict_rate=0.02)
    tables.assert_same_model(lossy, spec.train(X, y, **SMALL, max_conflict_rate=0.02))
    assert lossy.fingerprint() != spec.train(X, y, **SMALL).fingerprint()


def test_a_conflict_rate_needs_bundles():
    with pytest.raises(ValueError, match="max_conflict_rate has no effect"):
        parse_params({"max_conflict_rate": 0.1, "enable_bundle": False})
