import numpy as np
import pytest

import gbdt_gpu as gg
from tests import tables

X = tables.features(120, 3)
SCORE = tables.labels(X)
TWO, THREE = np.where(SCORE > 0, "yes", "no"), np.digitize(SCORE, [-0.5, 0.5])


@pytest.mark.parametrize(
    ("estimator", "y", "n_columns"),
    [
        (gg.GBDTClassifier(n_estimators=3), TWO, 2),
        (gg.GBDTClassifier(n_estimators=3), THREE, 3),
        (gg.GBDTClassifier(n_estimators=3), np.eye(3, dtype=int)[THREE], 3),
        (gg.classic.CARTClassifier(), TWO, 2),
        (gg.classic.AdaBoostClassifier(n_estimators=3), THREE, 3),
    ],
)
def test_a_model_has_its_estimators_probabilities(estimator, y, n_columns):
    probabilities = estimator.fit(X, y).model_.predict_proba(X)
    assert probabilities.shape == (len(X), n_columns)
    assert np.array_equal(probabilities, estimator.predict_proba(X))


def test_a_logistic_model_of_plain_numbers_has_two_columns(place):
    model = place.train(X, (SCORE > 0) * 1.0, objective="logistic", n_estimators=3)
    options = {"base_margin": 0.5, "iteration_range": (0, 2), **place.params}
    positive = model.predict(X, **options)
    assert np.array_equal(model.predict_proba(X, **options).T, [1 - positive, positive])


def test_a_regression_has_no_probabilities(spec):
    with pytest.raises(ValueError, match=r"for classifiers.*'squared_error'; call predict"):
        spec.train(X, SCORE, n_estimators=1).predict_proba(X)
