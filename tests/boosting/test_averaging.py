"""A model that is the mean of two fits."""

import numpy as np
import pytest

import gbdt_gpu as gg
from tests import tables, workers
from tests.conftest import Place
from tests.tasks import TASKS

CPU = Place("cpu")
X = tables.features(300, 4)
Y = tables.labels(X)
FIRST = {"n_estimators": 3, "learning_rate": 0.4, "max_depth": 2, "subsample": 0.7}
SECOND = {"grow_policy": "symmetric", "max_depth": 3, "reg_lambda": 3.0}
BOTH = FIRST | {"n_estimators": 6, "averaged_with": SECOND}


@pytest.mark.parametrize("name", TASKS)
def test_its_scores_are_the_mean_of_two_fits_alone(name):
    data, params = TASKS[name].data(300, weighted=True), TASKS[name].params | CPU.params
    alone = FIRST, FIRST | SECOND | {"random_state": 1 << 63}
    first, second = (tables.trees(gg.train(params | own, data)) for own in alone)
    averaged = gg.train(params | BOTH, data)
    by_round = np.arange(len(tables.trees(averaged))).reshape(3, 2, -1)
    for turn, trees in enumerate((first, second)):
        for number, tree in zip(by_round[:, turn].ravel(), trees, strict=True):
            assert np.array_equal(tables.trees(averaged)[number]["value"], tree["value"] / 2)


def test_every_device_gives_the_same_model(fast, spec):
    tables.assert_same_model(fast.train(X, Y, **BOTH), spec.train(X, Y, **BOTH))


def test_pages_workers_and_a_resumed_fit_give_the_same_model(tmp_path):
    data, path = gg.Dataset(X, Y), tmp_path / "checkpoint.json"
    crash = [lambda state: 1 / (state.round - 4)]
    with pytest.raises(ZeroDivisionError):
        gg.train(BOTH | CPU.params, data, callbacks=crash, checkpoint=path, checkpoint_every=1)
    for found in (
        gg.train(BOTH | CPU.params, data, checkpoint=path),
        CPU.train(X, Y, **BOTH, memory_limit="20kB"),
        workers.trained([CPU] * 2, BOTH, {"X": X, "y": Y}, (100,), (1, 0)),
    ):
        tables.assert_same_model(found, CPU.train(X, Y, **BOTH))


def test_validation_follows_the_mean_and_both_fits_go_on_from_it():
    data = gg.Dataset(X, Y)
    model = gg.train(BOTH | CPU.params, data, {"seen": data})
    assert model.history["seen"]["rmse"][-1] == model.evaluate(data)["rmse"]
    more = {"n_estimators": 2, "learning_rate": 0.4} | CPU.params
    longer = gg.train(more, data, init_model=model)
    expected = [
        gg.train(more | {"n_estimators": 1} | own, data, init_model=model).predict(X)
        for own in ({"averaged_with": {}}, SECOND | {"random_state": 1 << 63})
    ]
    np.testing.assert_allclose(longer.predict(X), np.mean(expected, axis=0), atol=1e-12)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"booster": "dart"}, "cannot go with booster 'dart'"),
        ({"colsample_bynode": 0.5}, "averaged_with: grow_policy 'symmetric' takes no colsample"),
        ({"averaged_with": {"max_bin": 9}}, "takes only grow_policy"),
        ({"averaged_with": {"subsample": 2}}, "subsample in averaged_with must be"),
    ],
)
def test_what_cannot_be_is_refused(params, message):
    with pytest.raises(ValueError, match=message):
        CPU.train(X, Y, **BOTH | params)
