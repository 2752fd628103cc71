from itertools import product

import numpy as np
import pytest

from tests import tables
from tests.conftest import Place

SPELLINGS = {
    "squared_error": {"objective": "reg:squarederror"},
    "logistic": {"objective": "binary:logistic"},
    "softmax": {"objective": "multi:softprob", "num_class": 3},
}
CASES = {
    "defaults": {},
    "penalties": {"eta": 0.2, "lambda": 7, "reg_alpha": 1.5, "gamma": 2, "min_child_weight": 12},
    "stumps": {"max_depth": 1},
}


def both_predictions(objective, case, weighted):
    xgboost = pytest.importorskip("xgboost", minversion="3.1")
    X = tables.features(5000, 6, levels=8)
    y = tables.labels(X, objective)
    weights = 1 + tables.weights(len(X)) if weighted else None
    params = SPELLINGS[objective] | CASES[case]
    data = xgboost.DMatrix(X, y, weight=weights)
    theirs = xgboost.train({**params, "nthread": 1}, data, 15).predict(data)
    return Place("cpu").train(X, y, weights, n_estimators=15, **params).predict(X), theirs, y


@pytest.mark.parametrize("objective", tables.OBJECTIVES)
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.usefixtures("full_width")
def test_predictions_match_within_a_thousandth(objective, case, weighted):
    ours, theirs, _ = both_predictions(objective, case, weighted)
    assert np.abs(ours - theirs).max() < 1e-3


def test_narrow_gradients_may_tip_a_near_tie_but_lose_nothing_on_average():
    ratios = []
    for objective, case, weighted in product(tables.OBJECTIVES, CASES, [False, True]):
        ours, theirs, y = both_predictions(objective, case, weighted)
        truth = y[:, None] == np.arange(3) if objective == "softmax" else y
        ratios.append(np.mean((ours - truth) ** 2) / np.mean((theirs - truth) ** 2))
    assert np.mean(ratios) == pytest.approx(1, abs=0.003)
