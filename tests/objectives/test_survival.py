import pickle

import numpy as np
import pytest

import gbdt_gpu as gg
from tests import tables
from tests.tasks import TASKS

X, TIMES, EVENTS = TASKS["cox"].arrays(200).values()


@pytest.mark.parametrize("objective", ["aft", "cox"])
def test_events_are_bounds_and_are_never_forgotten(objective):
    params = {"objective": objective, "n_estimators": 3}
    fitted = pickle.loads(pickle.dumps(gg.GBDTRegressor(**params).fit(X, TIMES, event=EVENTS)))
    bounds = gg.Dataset(X, np.c_[TIMES, np.where(EVENTS, TIMES, np.inf)])
    tables.assert_same_model(gg.train(params, bounds), fitted.model_)
    found = fitted.model_.evaluate(bounds, "concordance")["concordance"]
    assert fitted.score(X, TIMES, event=EVENTS) == found > 0.7
    bare = gg.Dataset(X, TIMES)
    for forgetful in (
        lambda: fitted.score(X, TIMES),
        lambda: gg.train(params, bounds, bare),
        lambda: gg.train(params, bare, init_model=fitted),
    ):
        with pytest.raises(ValueError, match="came with events or bounds"):
            forgetful()


def test_cox_takes_a_negative_time_as_censored():
    sets = gg.Dataset(X, np.where(EVENTS, TIMES, -TIMES)), gg.Dataset(X, TIMES, event=EVENTS)
    tables.assert_same_model(*(gg.train({"objective": "cox", "max_depth": 1}, d) for d in sets))


def test_events_in_place_of_lower_bounds_draw_a_warning():
    with pytest.warns(UserWarning, match="pass event"):
        gg.train({"objective": "aft", "n_estimators": 1}, gg.Dataset(X, np.c_[EVENTS, TIMES]))
