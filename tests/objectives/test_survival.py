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
    actual = fitted.model_.evaluate(bounds, "concordance")["concordance"]
    assert fitted.score(X, TIMES, event=EVENTS) == actual > 0.7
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


@pytest.mark.parametrize("share_seen", [0.6, 1])
@pytest.mark.parametrize("longest", [1, 500])
@pytest.mark.parametrize("step", [1, -1])
def test_events_beside_times_are_not_taken_for_bounds(share_seen, longest, step):
    random = np.random.default_rng(0)
    seen, times = random.random(50) < share_seen, random.uniform(longest / 100, longest, 50)
    data = gg.Dataset(np.zeros((50, 1)), np.c_[seen, times][:, ::step])
    with pytest.raises(ValueError, match=r"pass event\), but one of them holds only 0 and 1"):
        gg.train({"objective": "aft"}, data)
