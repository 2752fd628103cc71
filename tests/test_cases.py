"""Ordinary use that has broken other boosting libraries, and spans several parts of this one."""

import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_pinball_loss

import gbdt_gpu as gg
from tests import tables
from tests.conftest import Place

CPU = Place("cpu")
EXACT = {"n_estimators": 1, "learning_rate": 1, "reg_lambda": 0}


def copies(model, folder):
    model.save(folder / "model.json")
    return model, gg.load(folder / "model.json"), pickle.loads(pickle.dumps(model))


def python(code, *arguments):
    return subprocess.check_output([sys.executable, "-c", code, *arguments], text=True, timeout=300)


@pytest.mark.parametrize("limit", [32, 255], ids=["statistics", "sets"])
def test_seventy_levels_with_nulls(place, limit):
    X = pd.DataFrame({"c": pd.Categorical.from_codes(np.arange(1420) % 71 - 1, range(70))})
    y = X["c"].isin([0, 31, 32, 63, 64])
    model = place.train(X, y, max_cat_to_sets=limit, **EXACT)
    assert (model.predict(X[:71], **place.params).round() == y[:71]).all()


@pytest.mark.parametrize("limit", [0, 32], ids=["statistics", "sets"])
def test_an_unseen_level_in_a_validation_set_is_missing(place, limit):
    X, y = pd.DataFrame({"c": ["a", "b", None] * 20}), [0, 1, 5] * 20
    valid = {name: gg.Dataset(X.fillna(word), y) for name, word in [("new", "z"), ("null", np.nan)]}
    params = {"max_cat_to_sets": limit, **EXACT, **place.params}
    history = gg.train(params, gg.Dataset(X, y), valid).history
    assert history["new"] == history["null"]
    assert history["new"]["rmse"][0] < 0.5


def test_infinities_and_each_thresholds_neighbours_after_a_file(place, tmp_path):
    X = np.array([np.inf, -np.inf, np.nan, 0.1, 1 / 3, 1e-310, 2e7 + 1] * 4)[:, None]
    y = np.arange(28) % 7
    model = CPU.train(X, y, **EXACT)
    cuts = tables.trees(model)[0]["threshold"]
    with np.errstate(all="ignore"):
        near = np.concatenate([cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf)])
    expected = model.predict_leaves(near[:, None], device="numpy")
    for copy in copies(model, tmp_path):
        assert copy.predict(X, **place.params) == pytest.approx(y, abs=1e-7)
        assert (copy.predict_leaves(near[:, None], **place.params) == expected).all()


def test_a_skewed_target_with_very_uneven_weights_at_quantile_nine_tenths():
    random = np.random.default_rng(0)
    X, weights = random.random((3000, 3)), 10 ** random.uniform(-2, 2, 3000)
    y = np.exp(3 * X[:, 0] + random.normal(size=3000))
    model = CPU.train(
        X, y, weights, objective="quantile", quantile_alpha=0.9, n_estimators=9, eta=1
    )
    stages = [model.predict(X, iteration_range=(0, stop)) for stop in (1, 3, 9)]
    losses = [
        mean_pinball_loss(y, predicted, sample_weight=weights, alpha=0.9) for predicted in stages
    ]
    assert losses[0] > losses[1] > losses[2]
    leaves = model.predict_leaves(X)[:, 0]
    for rows in (leaves == leaf for leaf in set(leaves)):
        quantile = np.quantile(y[rows], 0.9, weights=weights[rows], method="inverted_cdf")
        assert stages[0][rows] == pytest.approx(float(quantile))


@pytest.mark.parametrize("objective", ["squared_error", "l1", "huber", "quantile", "gamma"])
@pytest.mark.parametrize("unit", [1e-30, 1e-9, 1e12, 1e30])
def test_targets_in_any_unit(objective, unit):
    X = tables.features(500, 3)
    y = np.exp(tables.labels(X) / 4)

    def error(unit):
        model = CPU.train(X, y * unit, objective=objective, n_estimators=10, max_depth=3)
        return np.abs(model.predict(X) / unit - y).mean()

    assert error(unit) == pytest.approx(error(1), rel=0.02)


def test_any_column_names_survive(tmp_path):
    names = ["a b", "a_b", 'x, "y"', "[0]{1}<2>", "Цена", "", " ", "line\nbreak", "\ud83d", "0"]
    X = pd.DataFrame(tables.features(200, 10), columns=pd.Index(names, object))
    model = CPU.train(X, np.nansum(X, axis=1), n_estimators=3, monotone_constraints={"a b": 1})
    for copy in copies(model, tmp_path):
        assert copy.feature_names == tuple(names)
        assert (copy.predict(X.iloc[:, ::-1]) == model.predict(X.to_numpy())).all()


def test_a_rare_sentinel_is_set_apart(place):
    X = np.random.default_rng(0).normal(size=(5000, 1))
    X[77] = -999
    model = place.train(X, X == -999, max_depth=1, **EXACT)
    assert model.predict(X, **place.params) == pytest.approx(1.0 * (X[:, 0] == -999), abs=1e-6)


WITHOUT_CUDA = """
import pickle, sys
sys.modules.update(cupy=None, cuda=None)
with open(sys.argv[1], "rb") as file:
    estimator, X = pickle.load(file)
print(estimator.predict(X).tolist())
"""


def test_a_model_from_a_gpu_is_unpickled_where_no_cuda_package_exists(emulated, tmp_path):
    X = tables.features(60, 3)
    fitted = gg.GBDTRegressor(n_estimators=2, **emulated.params).fit(X, tables.labels(X))
    (tmp_path / "p").write_bytes(pickle.dumps((fitted, X)))
    assert json.loads(python(WITHOUT_CUDA, tmp_path / "p")) == fitted.predict(X).tolist()


AFTER_THE_MAIN_THREAD = """
import threading
import numpy as np
import gbdt_gpu as gg

def work():
    threading.main_thread().join()
    X = np.random.default_rng(0).random((100_000, 9))
    print(gg.train({"n_estimators": 1, "n_jobs": 2}, gg.Dataset(X, X[:, 0])).predict(X).shape)

threading.Thread(target=work).start()
"""


def test_a_fit_in_a_thread_that_outlives_the_main_one():
    assert python(AFTER_THE_MAIN_THREAD) == "(100000,)\n"


@pytest.mark.skipif(not os.environ.get("GBDT_GPU_HUGE"), reason="takes 9 GB: set GBDT_GPU_HUGE=1")
def test_more_than_two_to_the_31_cells():
    block = np.random.default_rng(0).integers(1, 5, (1000, 1000), np.uint8)
    X = np.tile(block, (2200, 1))
    X[-500:, -1] = 9
    assert X[:-500].size > 2**31
    y = X[:, -1] == 9
    model = gg.train({"max_depth": 1, **EXACT}, gg.Dataset(X, y))
    assert tables.trees(model)[0]["feature"][0] == 999
    assert (model.predict(X).round() == y).all()
