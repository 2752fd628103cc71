"""The estimators among scikit-learn's own tools."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import gbdt_gpu as gg
from tests import tables

X = tables.features(300, 4)
CODES = tables.labels(X, "softmax").astype(int)
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(word=list("xyz") * 100)


@pytest.mark.parametrize("kind", [gg.GBDTClassifier, gg.GBDTRegressor])
def test_check_estimator(kind):
    results = check_estimator(kind(), on_skip=None)
    assert sum(check["status"] == "passed" for check in results) > 50


def test_a_pipeline_in_a_grid_search():
    estimator = gg.GBDTClassifier(n_estimators=5, num_threads=1)
    assert clone(estimator).get_params()["n_jobs"] == 1
    assert repr(estimator) == "GBDTClassifier(n_estimators=5, n_jobs=1)"
    grid = {"gbdtclassifier__eta": [1e-9, 0.3]}
    search = GridSearchCV(make_pipeline(StandardScaler(), estimator), grid, cv=2).fit(X, CODES)
    assert search.best_params_ == {"gbdtclassifier__eta": 0.3}


def test_lists_are_stored_untouched_and_searched_in_other_processes():
    groups = [["a", "b"], ["c", "d", "word"]]
    estimator = gg.GBDTClassifier(n_estimators=5, interaction_constraints=groups, n_jobs=1)
    assert estimator.fit(FRAME, CODES).get_params()["interaction_constraints"] is groups
    assert clone(estimator).interaction_constraints == [["a", "b"], ["c", "d", "word"]]
    scores = [
        GridSearchCV(estimator, {"max_depth": [1, 3]}, cv=2, n_jobs=n_jobs, error_score="raise")
        .fit(FRAME, CODES)
        .cv_results_["mean_test_score"]
        .tolist()
        for n_jobs in (1, 2)
    ]
    assert scores[0] == scores[1]


def test_calibration():
    y = np.array(list("pqr"))[CODES]
    calibrated = CalibratedClassifierCV(gg.GBDTClassifier(n_estimators=5), cv=2).fit(FRAME, y)
    copy = pickle.loads(pickle.dumps(calibrated))
    assert (copy.predict_proba(FRAME) == calibrated.predict_proba(FRAME)).all()
    assert (copy.predict(FRAME) == y).mean() > 0.6


def test_weights_are_routed():
    weights, (train, _) = tables.weights(300), next(KFold(2).split(X))
    with sklearn.config_context(enable_metadata_routing=True):
        estimator = gg.GBDTRegressor(n_estimators=2).set_fit_request(sample_weight=True)
        steps = make_pipeline(estimator.set_score_request(sample_weight=True))
        validated = cross_validate(
            steps, X, CODES, cv=2, params={"sample_weight": weights}, return_estimator=True
        )
    expected = gg.GBDTRegressor(n_estimators=2).fit(X[train], CODES[train], weights[train])
    tables.assert_same_model(validated["estimator"][0][-1].model_, expected.model_)


def test_threads_fit_and_predict_at_once(place):
    def fit(seed):
        params = {"n_estimators": 2, "max_depth": 2, "subsample": 0.7, "random_state": seed}
        return gg.GBDTClassifier(**params, **place.params).fit(FRAME, CODES)

    expected = list(map(fit, range(4)))
    parts = [FRAME[start:] for start in range(16)]
    with ThreadPoolExecutor(4) as pool:
        fitted = list(pool.map(fit, range(4)))
        predicted = list(pool.map(fitted[0].predict_proba, parts))
    for one, other in zip(fitted, expected, strict=True):
        tables.assert_same_model(one.model_, other.model_)
    whole = expected[0].predict_proba(FRAME)
    assert all((predictions == whole[start:]).all() for start, predictions in enumerate(predicted))
