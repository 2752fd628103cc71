import numpy as np
import pytest

import gbdt_gpu as gg
from tests import tables
from tests.conftest import Place
from tests.tasks import TASKS, fit

CPU = Place("cpu")
TASK = TASKS["logistic"]
DATA, VALID = TASK.data(300), TASK.data(300, seed=1)


def test_a_callback_sees_each_round_and_can_stop():
    calls = []

    class Noting(gg.Callback):
        def before_round(self, state):
            calls.append(state.round)

        def after_round(self, state):
            calls.append(state.metrics["valid_0"]["logloss"])

    callbacks = [lambda state: state.round == 2, Noting()]
    model = fit(CPU, TASK, DATA, VALID, callbacks=callbacks, n_estimators=9)
    first, second = model.history["valid_0"]["logloss"]
    assert calls == [0, first, 1, second]
    tables.assert_same_model(model, fit(CPU, TASK, DATA, n_estimators=2))


@pytest.mark.parametrize("rates", [[0.5, 0.25, 0.125], lambda index: 0.5 ** (index + 1)])
def test_a_schedule_is_as_many_fits_of_one_round(place, rates):
    expected = None
    for rate in (0.5, 0.25, 0.125):
        expected = fit(CPU, TASK, DATA, init_model=expected, n_estimators=1, learning_rate=rate)
    model = fit(place, TASK, DATA, callbacks=[gg.LearningRateSchedule(rates)])
    tables.assert_same_model(model, expected)


@pytest.mark.parametrize(
    ("callback", "message"),
    [
        (gg.LearningRateSchedule([0.1]), "1 rates, but there are 3 rounds"),
        (gg.LearningRateSchedule(lambda index: np.nan), "learning_rate"),
        (gg.Callback, "must be a Callback or a function"),
    ],
)
def test_bad_callbacks(callback, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit(CPU, TASK, DATA, callbacks=[callback])


def test_optuna_prunes_the_hopeless_trials():
    optuna = pytest.importorskip("optuna")

    def loss(trial):
        params = {"objective": "logistic", "n_estimators": 20, "max_depth": 2}
        params["learning_rate"] = trial.suggest_float("learning_rate", 1e-4, 1, log=True)
        model = gg.train(params, DATA, VALID, callbacks=[gg.OptunaPruning(trial)])
        return model.history["valid_0"]["logloss"][-1]

    study = optuna.create_study(pruner=optuna.pruners.MedianPruner(2, n_warmup_steps=3))
    for rate in (0.2, 0.1, 1e-4):
        study.enqueue_trial({"learning_rate": rate})
    study.optimize(loss, 3)
    outcomes = [(trial.state.name, trial.last_step) for trial in study.trials]
    assert outcomes == [("COMPLETE", 20), ("COMPLETE", 20), ("PRUNED", 3)]
    with pytest.raises(ValueError, match="must minimize"):
        optuna.create_study(direction="maximize").optimize(loss, 1)
