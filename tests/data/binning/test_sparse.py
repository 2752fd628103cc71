"""Sparse matrices give the model and the predictions of their dense forms, in every place."""

import pickle
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from scipy import sparse

import gbdt_gpu as gg
from gbdt_gpu.backends.reference import histogram
from gbdt_gpu.data.binning import bins, bundling, sample
from gbdt_gpu.params import parse_params
from tests import tables

SMALL = {"n_estimators": 2, "max_depth": 5, "min_child_weight": 0}


def plain_model(spec, X, y, weights=None, **params):
    """With every feature in a column of its own."""
    with mock.patch.object(bundling, "is_thin", return_value=False):
        return spec.train(X, y, weights, **params, enable_bundle=False)


def layout_of(spec, X, **params):
    data = gg.Dataset(X, np.zeros(X.shape[0]))
    return data.training_data.binned(spec.backend, parse_params(params)).table.layout


@pytest.mark.parametrize("zero_as_missing", [False, True])
@pytest.mark.parametrize("form", [sparse.csr_array, np.asarray])
def test_every_kind_of_storage_gives_the_plain_model(place, spec, form, zero_as_missing):
    X = tables.sparse_features(1500)
    y, params = tables.sparse_labels(X), {**SMALL, "zero_as_missing": zero_as_missing}
    model, expected = place.train(form(X), y, **params), plain_model(spec, X, y, **params)
    tables.assert_same_model(model, expected)
    assert (model.predict(form(X), **place.params) == expected.predict(X, device="numpy")).all()

    layout, used = (
        layout_of(spec, form(X), **params),
        np.concatenate(tables.trees(model))["feature"],
    )
    places = layout.place_of[used[used >= 0]]
    kinds = layout.bundled[places] + 2 * (places >= layout.first_sparse)
    assert set(kinds) == {0, 1, 2}


@pytest.mark.parametrize("seed", range(12))
def test_random_combinations_with_every_way_to_grow(place, spec, seed, monkeypatch):
    random = np.random.default_rng(seed)

    def pick(*options):
        return options[random.integers(len(options))]

    X = tables.sparse_features(pick(30, 400, 1200), seed, pick(5, 70), pick((), (2, 5), (30,)))
    params = tables.random_params(random, X.shape[1]) | {"zero_as_missing": pick(False, True)}
    y = tables.sparse_labels(X, params["objective"])
    weights = pick(None, tables.weights(len(X)), np.arange(len(X)) % 3)
    monkeypatch.setattr(sample, "SAMPLE_ROWS", pick(200, 5000))
    monkeypatch.setattr(bins, "SHARED_BINS", pick(100, 1 << 20))
    monkeypatch.setattr("gbdt_gpu.data.binning.sparse.PAGE_BYTES", pick(3000, 1 << 20))
    if rate := pick(0, 0, 0.05):
        params["max_conflict_rate"] = rate
        expected = spec.train(X, y, weights, **params)
    else:
        expected = plain_model(spec, X, y, weights, **params)
    monkeypatch.setattr("gbdt_gpu.growth.search._MAX_SLOTS", pick(5, 1000))
    form = pick(sparse.csr_matrix, sparse.csc_array, sparse.coo_array, np.asarray)
    tables.assert_same_model(place.train(form(X), y, weights, **params), expected)
    assert (expected.predict(form(X), **place.params) == expected.predict(X, device="numpy")).all()


@pytest.mark.parametrize("min_child_samples", [1, 6])
def test_a_long_chain_of_splits_on_rare_features(fast, spec, min_child_samples, monkeypatch):
    X = sparse.random_array((2000, 600), density=0.003, rng=np.random.default_rng(0), format="csr")
    y = X @ np.random.default_rng(1).standard_normal(600)
    params = {"n_estimators": 1, "num_leaves": 25, "min_child_samples": min_child_samples}
    expected = plain_model(spec, X.toarray(), y, np.ones(2000), **params)
    monkeypatch.setattr("gbdt_gpu.growth.search._MAX_SLOTS", 12)
    tables.assert_same_model(fast.train(X, y, np.ones(2000), **params), expected)
    tables.assert_same_model(fast.train(X, y, **params), expected)
    assert tables.leaves(tables.trees(expected)[0])["rows"].max() > 1700


def test_row_counts_are_handed_down_a_chain_and_not_counted_again(spec):
    X = sparse.random_array((2000, 600), density=0.003, rng=np.random.default_rng(0), format="csr")
    y = X @ np.random.default_rng(1).standard_normal(600)

    with mock.patch.object(histogram, "build_histogram", wraps=histogram.build_histogram) as spy:
        spec.train(X, y, np.ones(2000), n_estimators=1, num_leaves=25, min_child_samples=8)
    assert sum(len(call.args[2]) > 1000 for call in spy.call_args_list) == 2


def untidy(X):
    """Unsorted, with stored zeros, and each entry split in two."""
    rows, columns = np.nonzero((X != 0) | (np.arange(X.shape[1]) % 7 == 0))
    order = np.lexsort((-columns, rows)).repeat(2)
    starts = np.searchsorted(rows[order], np.arange(len(X) + 1))
    return sparse.csr_matrix((X[rows, columns][order] / 2, columns[order], starts), X.shape)


def with_long_indices(X):
    matrix = sparse.csr_array(X)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


FORMS = [
    *(
        getattr(sparse, f"{name}_{kind}")
        for name in ("csr", "csc", "coo")
        for kind in ("array", "matrix")
    ),
    sparse.lil_array,
    sparse.dok_array,
    sparse.bsr_array,
    untidy,
    with_long_indices,
    lambda X: untidy(X).tocoo(),
    lambda X: untidy(X.T).T,
]


@pytest.mark.parametrize("form", FORMS)
def test_any_state_of_a_matrix_is_read_and_left_as_it_is(spec, form):
    X = tables.sparse_features(300)
    matrix, y = form(X), tables.sparse_labels(X)
    before = pickle.dumps(matrix)
    model = spec.train(matrix, y, **SMALL)
    tables.assert_same_model(model, spec.train(X, y, **SMALL))
    assert (model.predict(matrix, device="numpy") == model.predict(X, device="numpy")).all()
    assert pickle.dumps(matrix) == before


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint16, np.int64, np.float32, np.longdouble])
def test_any_type_of_value(spec, dtype):
    X = np.abs(np.nan_to_num(tables.sparse_features(300)) * 3).astype(dtype)
    y = tables.sparse_labels(X.astype(float))
    tables.assert_same_model(spec.train(sparse.csr_array(X), y, **SMALL), spec.train(X, y, **SMALL))


def test_minus_one_zero_and_one_and_an_empty_row_of_100_000_columns(place):
    values = np.tile([-1.0, 0, 1], 20)
    X = sparse.csr_array((values, (np.arange(60), np.full(60, 99_998))), (60, 100_000))
    model = place.train(X, values == 0, n_estimators=1, eta=1, reg_lambda=0)
    scores = model.predict(X[:3], **place.params)
    assert scores == pytest.approx([0, 1, 0], abs=1e-8)
    assert (model.predict(X[:3].toarray(), **place.params) == scores).all()
    assert model.predict(sparse.csr_array((1, 100_000)), **place.params) == scores[1]
    assert model.predict(sparse.csr_array((0, 100_000)), **place.params).shape == (0,)


def test_a_matrix_without_entries_gives_the_mean(place):
    X = sparse.csr_array((4, 3))
    assert place.train(X, [1, 2, 3, 6]).predict(X, **place.params).tolist() == [3] * 4


def test_zeros_as_missing_take_the_side_that_suits_them(place, tmp_path):
    X = np.tile([-2.0, -1, 0, 1, 2], 10)[:, None]
    params = {"n_estimators": 1, "max_depth": 1, "eta": 1, "reg_lambda": 0}
    y = np.isin(X[:, 0], [0, 2]) * 1.0
    assert np.abs(place.train(X, y, **params).predict(X, device="numpy") - y).max() > 0.4
    place.train(sparse.csr_array(X), y, **params, zero_as_missing=True).save(tmp_path / "model")
    model = gg.load(tmp_path / "model")
    for rows in (X, sparse.csr_array(X), untidy(X), np.where(X == 0, np.nan, X), -(-X + 0.0)):
        assert model.predict(rows, **place.params) == pytest.approx(y, abs=1e-8)
    as_nan = place.train(np.where(X == 0, np.nan, X), y, **params)
    assert tables.trees(as_nan)[0].tolist() == tables.trees(model)[0].tolist()
    assert as_nan.fingerprint() != model.fingerprint()


def test_a_category_of_zero_stays_a_level(spec):
    X = np.tile([0.0, 1, np.nan], 10)[:, None]
    params = {"categorical_features": [0], "zero_as_missing": True, "eta": 1, "reg_lambda": 0}
    model = spec.train(sparse.csr_array(X), X[:, 0] == 0, **params)
    assert model.predict(X[:3]) == pytest.approx([1, 0, 0], abs=1e-8)


def test_a_zero_that_the_sample_missed_gets_a_bin(spec, monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_ROWS", 50)
    X = np.ones((1000, 1))
    X[np.setdiff1d(np.arange(1000), sample.sample_rows(1000, 0))[5]] = 0
    assert layout_of(spec, sparse.csr_array(X)).upper[1:].tolist() == [0.5, np.inf]


def test_thin_features_share_a_limit_on_bins_and_can_all_be_split(spec, monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_ROWS", 1000)
    monkeypatch.setattr(bins, "SHARED_BINS", 300)
    X = np.random.default_rng(0).random((20_000, 101)) + 1
    X[:, 1:] *= np.random.default_rng(1).random((20_000, 100)) < np.geomspace(5e-4, 0.1, 100)
    layout = layout_of(spec, X)
    sizes = layout.sizes[layout.place_of]
    assert sizes[0] == 256
    assert sizes[1:].min() >= 3
    assert sizes[1:].sum() <= 300 + 100 * 7 < (X[:1000, 1:] != 0).sum()


def test_indicators_spend_no_more_of_the_shared_bins_than_they_use(spec, monkeypatch):
    monkeypatch.setattr(bins, "SHARED_BINS", 500)
    X = (np.random.default_rng(0).random((2000, 50)) < 0.1) * 1.0
    X[:, 0] = np.arange(2000) * (np.arange(2000) < 200)
    layout = layout_of(spec, X)
    assert layout.sizes[layout.place_of[0]] == 1 + 200


def test_levels_keep_a_bin_each_beside_many_thin_features(spec, monkeypatch):
    monkeypatch.setattr(bins, "SHARED_BINS", 10)
    X = np.random.default_rng(0).random((1000, 30)) * (np.arange(1000) % 10 == 0)[:, None]
    X[:, 0] = np.where(np.arange(1000) < 60, 1 + np.arange(1000) % 30, np.nan)
    y, params = (
        10.0 * (X[:, 0] % 2 == 1),
        {"n_estimators": 1, "max_depth": 1, "eta": 1, "lambda": 0},
    )
    model = spec.train(X, y, **params, categorical_features=[0], zero_as_missing=True)
    assert model.predict(X) == pytest.approx(y, abs=1e-6)


@pytest.mark.parametrize("zero_as_missing", [False, True])
def test_values_outside_the_sample_are_set_apart_with_few_bins(spec, zero_as_missing, monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_ROWS", 50)
    X = np.zeros((1000, 1))
    X[np.setdiff1d(np.arange(1000), sample.sample_rows(1000, 0))[:3], 0] = 1, 2, 3
    model = spec.train(X, X[:, 0] > 0, max_bin=3, zero_as_missing=zero_as_missing, n_estimators=100)
    assert model.predict(X) == pytest.approx((X[:, 0] > 0) * 1.0, abs=1e-3)


def test_a_wide_matrix_is_never_made_dense(place):
    X = sparse.random_array(
        (5000, 20_000), density=2e-4, rng=np.random.default_rng(0), format="csr"
    )
    y, params = np.arange(5000) % 2, {"n_estimators": 1, "max_depth": 1}
    place.train(X[:50], y[:50], **params).predict(X[:50], **place.params)  # compile
    tracemalloc.start()
    try:
        place.train(X, y, **params).predict(X, **place.params)
        assert tracemalloc.get_traced_memory()[1] < 5000 * 20_000 // 4
    finally:
        tracemalloc.stop()


def test_the_estimators_take_sparse_matrices():
    X = tables.sparse_features(300)
    y = tables.sparse_labels(X, "softmax")
    found = (
        gg.GBDTClassifier(**SMALL).fit(sparse.csc_array(X), y).predict_proba(sparse.coo_array(X))
    )
    assert (found == gg.GBDTClassifier(**SMALL).fit(X, y).predict_proba(X)).all()


def damaged(form, name, value):
    matrix = form(np.eye(3))
    getattr(matrix, name)[1] = value
    return matrix


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (sparse.csr_array(np.eye(3) * 1j), TypeError, "real numbers"),
        (sparse.coo_array(np.ones(3)), ValueError, "2-dimensional"),
        (sparse.csr_array((3, 0)), ValueError, "0 feature"),
        (sparse.csr_array((3, 2**31)), ValueError, "at most 134,217,728 features"),
        (damaged(sparse.csr_array, "indices", 3), ValueError, "damaged"),
        (damaged(sparse.csc_array, "indices", -1), ValueError, "damaged"),
        (damaged(sparse.csr_array, "indptr", 9), ValueError, "damaged"),
        (damaged(sparse.coo_array, "col", 3), ValueError, "damaged"),
    ],
)
def test_bad_matrices(X, error, message):
    with pytest.raises(error, match=message):
        gg.Dataset(X, np.zeros(3))
