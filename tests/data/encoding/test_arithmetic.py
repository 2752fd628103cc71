"""Sums, differences and ratios of columns."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import gbdt_gpu as gg
from gbdt_gpu.data.encoding.encoder import encode
from gbdt_gpu.data.table.inputs import as_input
from tests import tables, workers
from tests.conftest import Place

CPU = Place("cpu")
FEATURES = [["debt", "/", "income"], ["debt", "-", "savings"], ["savings", "+", "income"]]
PARAMS = {"arithmetic_features": FEATURES, "n_estimators": 4, "max_depth": 3, "learning_rate": 0.5}


def loans(n_rows, seed=0):
    """Some incomes are 0, and some savings are missing."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"town": rng.choice(list("abc"), n_rows), "debt": rng.lognormal(size=n_rows)})
    X["income"] = rng.lognormal(size=n_rows) * (rng.random(n_rows) > 0.05)
    X["savings"] = np.where(rng.random(n_rows) < 0.05, np.nan, rng.lognormal(size=n_rows))
    return X, 1.0 * (X["debt"] > 2 * X["income"]) + (X["debt"] - X["savings"] > 0.5)


@pytest.fixture(scope="module")
def model():
    return CPU.train(*loans(900), **PARAMS)


def test_they_score_as_columns_that_the_user_has_computed(model):
    def computed(X):
        made = {name: X.eval(name) for name in map(" ".join, FEATURES)}
        return X.assign(**made).replace(np.inf, np.nan)

    (X, y), new = loans(900), loans(200, seed=1)[0]
    expected = CPU.train(computed(X), y, **PARAMS | {"arithmetic_features": []})
    assert np.array_equal(model.predict(new), expected.predict(computed(new)))
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(new), model.predict(new))


@pytest.mark.parametrize(
    ("zero_as_missing", "expected"), [(False, [300, -100, 5]), (True, [300, -100, np.nan])]
)
def test_small_integers_do_not_wrap_round(zero_as_missing, expected):
    X = np.array([[100, 200, 5, 0]], np.uint8)
    params = {"arithmetic_features": [[0, "+", 1], [0, "-", 1], [2, "-", 3]], "n_estimators": 0}
    encoding = CPU.train(X, [0], **params, zero_as_missing=zero_as_missing).ensemble.encoding
    np.testing.assert_equal(encode(as_input(X), encoding).read(slice(None))[0, 4:], expected)


def test_every_device_gives_the_same_model_and_scores(fast, spec):
    X, y = loans(300)
    found, expected = fast.train(X, y, **PARAMS), spec.train(X, y, **PARAMS)
    tables.assert_same_model(found, expected)
    assert np.array_equal(found.predict(X, **fast.params), expected.predict(X, **spec.params))


def test_pages_workers_a_saved_dataset_and_training_on_give_the_same_model(model, tmp_path):
    X, y = loans(900)
    batches = gg.dataset_from_batches((X[at : at + 300], y[at : at + 300]) for at in (0, 300, 600))
    gg.save_dataset(gg.Dataset(X, y), tmp_path / "bins", PARAMS)
    half = CPU.train(X, y, **PARAMS | {"n_estimators": 2})
    for found in (
        gg.train(PARAMS | CPU.params | {"memory_limit": "20kB"}, batches),
        gg.train(PARAMS | CPU.params, gg.load_dataset(tmp_path / "bins")),
        gg.train({"n_estimators": 2} | CPU.params, gg.Dataset(X, y), init_model=half),
        workers.trained([CPU] * 3, PARAMS, {"X": X, "y": y}, (10, 400), (2, 0, 2)),
    ):
        tables.assert_same_model(found, model)
    with pytest.raises(ValueError, match="binned with arithmetic_features"):
        gg.train({"n_estimators": 2}, gg.load_dataset(tmp_path / "bins"))
    with pytest.raises(ValueError, match=r"arithmetic_features .* cannot change"):
        gg.train({"arithmetic_features": []}, gg.Dataset(X, y), init_model=half)


def test_a_sparse_matrix_gives_the_model_of_the_dense_one():
    X, y = loans(300)
    X = X.drop(columns="town").to_numpy()
    params = PARAMS | {"arithmetic_features": [[0, "/", 1], [0, "-", 2]]}
    dense, sparse = CPU.train(X, y, **params), CPU.train(csr_array(X), y, **params)
    assert np.array_equal(dense.predict(csr_array(X)), sparse.predict(X))


def test_a_feature_is_explained_by_half_to_each_of_its_columns():
    X, _ = loans(500)
    stump = CPU.train(X, X["debt"] - X["savings"] > 0.5, **PARAMS | {"max_depth": 1})
    assert set(stump.trees_table()["derived"].drop_null().to_pylist()) == {"debt - savings"}
    assert stump.importance("splits").tolist() == [0, 2, 0, 2]
    values = stump.contributions(X)
    half = (stump.predict(X) - values[:, -1]) / 2
    np.testing.assert_allclose(values[:, :4].T, [0 * half, half, 0 * half, half], atol=1e-14)


@pytest.mark.parametrize("zero_as_missing", [False, True])
def test_onnx_holds_them_and_the_other_formats_say_that_they_cannot(zero_as_missing, tmp_path):
    served = pytest.importorskip("tests.interop.served", exc_type=ImportError)
    model = CPU.train(*loans(900), **PARAMS, zero_as_missing=zero_as_missing)
    X = loans(300, seed=1)[0]
    np.testing.assert_allclose(
        served.Onnx(model, tmp_path).predict(X), model.predict(X), atol=1e-14
    )
    for write in (gg.interop.to_lightgbm, gg.interop.to_xgboost):
        with pytest.raises(ValueError, match=r"ONNX, or train with arithmetic_features=\[\]"):
            write(model, tmp_path / "model.json")


@pytest.mark.parametrize("stored", [[[1, "/", 9]], [[0, "/", 1]], [[1, "*", 2]], []])
def test_a_damaged_file_is_refused(model, tmp_path, stored):
    model.save(path := tmp_path / "model.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"arithmetic": stored}))
    with pytest.raises(ValueError, match="damaged"):
        gg.load(path)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"monotone_constraints": {"debt": 1}}, "cannot order 'debt' beside arithmetic_features"),
        ({"interaction_constraints": [[0], [1]]}, "cannot go with interaction_constraints"),
        ({"arithmetic_features": [["debt", "/", "town"]]}, "column 'town' is categorical"),
        ({"arithmetic_features": [["debt", "/", "incom"]]}, "did you mean 'income'"),
        ({"arithmetic_features": ["debt / income"]}, "must look like"),
    ],
)
def test_what_cannot_be_is_refused(params, message):
    with pytest.raises(ValueError, match=message):
        CPU.train(*loans(50), **PARAMS | params)
