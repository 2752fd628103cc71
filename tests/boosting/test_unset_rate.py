"""With only the rounds given, the learning rate follows from them and from the table."""

import numpy as np
import pytest

import gbdt_gpu as gg
from tests import tables, workers
from tests.conftest import Place

CPU = Place("cpu")
X = tables.features(6000, 6)


def rate(n_rows=2000, y=None, **params):
    y = tables.labels(X) if y is None else y
    stop = [lambda state: True]
    model = gg.train(params | CPU.params, gg.Dataset(X[:n_rows], y[:n_rows]), callbacks=stop)
    return model.params["learning_rate"]


@pytest.mark.parametrize("objective", ["squared_error", "logistic"])
def test_more_rounds_do_no_harm(objective):
    y = tables.labels(X, objective)
    new = gg.Dataset(X[1500:], y[1500:])
    few, many = (
        CPU.train(X[:1500], y[:1500], objective=objective, n_estimators=count)
        .evaluate(new)
        .popitem()[1]
        for count in (100, 1500)
    )
    assert many < 1.02 * few


def test_the_rate():
    assert rate(n_estimators=20) == 0.3
    assert rate(n_estimators=100) == 0.1
    assert rate(n_estimators=2000) == 0.005
    assert rate(5000, n_estimators=1000, max_depth=1) == 0.05
    assert rate(n_estimators=100_000, early_stopping_rounds=5) == 0.05
    assert rate(n_estimators=2000, learning_rate=0.3) == 0.3
    assert rate(n_estimators=2000, booster="rf") == 1


def test_labels_far_apart_get_further_on_any_workers(monkeypatch):
    monkeypatch.setattr("gbdt_gpu.boosting.unset_rate._SAMPLED_LABELS", 100)
    arguments, params = {"X": X[:600], "y": 10.0 ** (np.arange(600) % 7)}, {"n_estimators": 100}
    on_workers = workers.trained([CPU, CPU], params, arguments, (10, 400), (1, 0, 1))
    assert on_workers.params["learning_rate"] == rate(600, arguments["y"], **params) > 0.15


def test_the_peers_parameters_keep_the_peers_rates():
    assert gg.interop.params_from_xgboost({"n_estimators": 2000})["learning_rate"] == 0.3
    assert gg.interop.params_from_lightgbm({"n_estimators": 2000})["learning_rate"] == 0.1
