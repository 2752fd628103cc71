"""Sparse models go to XGBoost and come from it, though it reads an absent entry as missing."""

import json

import numpy as np
import pytest
import scipy.sparse
import xgboost

import gbdt_gpu as gg
from gbdt_gpu.classic import CARTRegressor
from gbdt_gpu.interop import from_xgboost
from gbdt_gpu.interop.writers import xgboost_missing
from tests.cli.samples import command
from tests.interop.served import SMALL, LightGBM, XGBoost, ours, train

RANDOM = np.random.default_rng(0)
STORED = RANDOM.random((400, 4)) < 0.6
VALUES = RANDOM.choice([-1.0, 0, 1, 2], STORED.shape)
VALUES[:, 3] += 1  # codes of categories
# Some values are absent, and some zeros are stored.
MATRIX = scipy.sparse.csr_matrix((VALUES[STORED], STORED.nonzero()), STORED.shape)
DENSE, WITH_NAN = MATRIX.toarray(), np.where(STORED, VALUES, np.nan)
Y = (DENSE == 0) @ [1, 2, 3, 4] + (DENSE == 1) @ [3, 2, 1, -2] + STORED @ [2, -1, 1, 3]


def close(actual, wanted):
    np.testing.assert_allclose(actual, wanted, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("zero_as_missing", [False, True])
@pytest.mark.parametrize("categories", [[], [3]])
def test_an_export_scores_sparse_and_dense_rows(zero_as_missing, categories, tmp_path):
    model = train(MATRIX, Y, zero_as_missing=zero_as_missing, categorical_features=categories)
    served = XGBoost(model, tmp_path)
    close(served.loaded.predict(xgboost.DMatrix(MATRIX, nthread=1)), ours(model, MATRIX))
    served.check(model, DENSE)
    assert served.notes == []


def test_a_dense_model_scores_sparse_rows_if_asked(tmp_path):
    model = train(DENSE, Y)
    XGBoost(model, tmp_path).check(model, WITH_NAN)
    XGBoost(model, tmp_path, sparse=True).check(model, MATRIX)


@pytest.mark.parametrize("route", ["memory", "saved dataset", "classic", "training on"])
def test_nan_beside_absent_values_is_refused(route, tmp_path):
    rows = np.where(DENSE == 2, np.nan, DENSE)
    data = gg.Dataset(scipy.sparse.csr_matrix(rows), Y)
    if route == "classic":
        model = CARTRegressor(max_depth=4, device="numpy").fit(scipy.sparse.csr_matrix(rows), Y)
        model = model.model_
    elif route == "training on":
        model = gg.train(SMALL, gg.Dataset(rows, Y), init_model=train(MATRIX, Y))
    else:
        if route == "saved dataset":
            gg.save_dataset(data, tmp_path / "bins", {"device": "numpy"})
            data = gg.load_dataset(tmp_path / "bins")
        model = gg.train(SMALL, data)
    model.save(tmp_path / "ours.json")
    with pytest.raises(ValueError, match=r"absent sparse values and NaN.*sparse=False"):
        XGBoost(gg.load(tmp_path / "ours.json"), tmp_path)
    XGBoost(model, tmp_path, sparse=False).check(model, rows)


def test_zeros_that_need_too_many_splits_are_left_to_xgboost(tmp_path, monkeypatch):
    monkeypatch.setattr(xgboost_missing, "_MOST_ADDED_NODES", 0)
    without_zeros = scipy.sparse.csr_matrix(DENSE)
    served = XGBoost(model := train(without_zeros, Y, zero_as_missing=True), tmp_path)
    served.check(model, without_zeros)
    assert "for dense rows or stored zeros, pass missing=0" in served.notes[0]
    with pytest.raises(ValueError, match="export with missing=0"):
        XGBoost(model := train(MATRIX, Y, zero_as_missing=True), tmp_path)
    close(XGBoost(model, tmp_path, missing=0).predict(MATRIX, missing=0), ours(model, MATRIX))


@pytest.fixture(scope="module", params=["qqqq", "qqqc"])
def booster(request):
    types = list(request.param)
    data = xgboost.DMatrix(MATRIX, Y, feature_types=types, enable_categorical=True, nthread=1)
    return xgboost.train({"nthread": 1, "max_depth": 4}, data, 3)


def test_an_import_reads_rows_as_xgboost_does(booster, fast, tmp_path):
    from_xgboost(booster).save(tmp_path / "ours.json")
    model = gg.load(tmp_path / "ours.json")
    with_stored_nan = MATRIX.copy()
    with_stored_nan.data[::5] = np.nan
    for rows in (MATRIX, with_stored_nan, MATRIX.astype(np.int8).tocsc(), DENSE, WITH_NAN):
        wanted = booster.predict(xgboost.DMatrix(rows, nthread=1))
        close(model.predict(rows, **fast.params), wanted)
        close(ours(model, rows), wanted)


def test_an_import_explains_and_trains_on_as_if_absent_values_were_nan(booster, tmp_path):
    model = from_xgboost(booster)
    for explain in (model.contributions, lambda rows: model.partial_dependence(rows, 0).means):
        assert np.array_equal(explain(MATRIX), explain(WITH_NAN))
    longer, wanted = (
        gg.train(SMALL, gg.Dataset(rows, Y), init_model=model) for rows in (MATRIX, WITH_NAN)
    )
    assert longer.fingerprint() == wanted.fingerprint()
    XGBoost(longer, tmp_path).check(longer, MATRIX)
    with pytest.raises(ValueError, match="LightGBM reads"):
        LightGBM(longer, tmp_path)


def test_the_command_reads_libsvm_as_xgboost_does(booster, tmp_path):
    from_xgboost(booster).save(model := tmp_path / "ours.json")
    lines = (
        " ".join(["0", *(f"{column}:{values[column]}" for column in np.flatnonzero(stored))])
        for values, stored in zip(VALUES, STORED, strict=True)
    )
    (rows := tmp_path / "rows.svm").write_text("\n".join(lines) + "\n")
    assert not command(f"predict {model} {rows} --output {tmp_path / 'scores.csv'}")
    close(np.loadtxt(tmp_path / "scores.csv", skiprows=1), booster.inplace_predict(MATRIX))


def test_absent_values_are_zero_if_only_nan_is_missing(booster, tmp_path):
    from_xgboost(booster, missing=np.nan).save(path := tmp_path / "ours.json")
    close(ours(gg.load(path), MATRIX), booster.inplace_predict(DENSE))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"absent_as_missing": True}))
    with pytest.raises(ValueError, match="fingerprint"):
        gg.load(path)
