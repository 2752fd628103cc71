import pickle
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

import gbdt_gpu as gg
from tests import tables

X = tables.features(300, 4)
CODES = tables.labels(X, "softmax").astype(int)


@pytest.mark.parametrize("objective", tables.OBJECTIVES)
def test_an_estimator_gives_the_model_of_train(place, spec, objective):
    y, weights = tables.labels(X, objective), tables.weights(300)
    kind = gg.GBDTRegressor if objective == "squared_error" else gg.GBDTClassifier
    fitted = kind(n_estimators=2, eta=0.5, **place.params).fit(X, y, sample_weight=weights)
    expected = spec.train(X, y, weights, objective=objective, n_estimators=2, eta=0.5)
    tables.assert_same_model(fitted.model_, expected)
    assert fitted.score(X, y) > 0.5


def test_fitted_attributes():
    estimator = gg.GBDTRegressor(n_estimators=1)
    with pytest.raises(NotFittedError):
        estimator.predict(X)
    assert not hasattr(estimator.fit(X, CODES), "feature_names_in_")
    estimator.fit(pd.DataFrame(X, columns=list("abcd")), CODES)
    assert (estimator.n_features_in_, estimator.feature_names_in_.tolist()) == (4, list("abcd"))


def test_one_fitted_on_a_gpu_predicts_where_there_is_none(cuda):
    fitted = gg.GBDTClassifier(n_estimators=2, **cuda.params).fit(X, CODES)
    expected, stored = fitted.predict_proba(X), pickle.dumps(fitted)
    with mock.patch("gbdt_gpu.backends.cuda.driver.cuda_version", return_value=None):
        assert (pickle.loads(stored).predict_proba(X) == expected).all()


@pytest.mark.parametrize(
    ("error", "params", "y", "message"),
    [
        (ValueError, {}, [1, 1, 1], "1 class"),
        (ValueError, {}, [0.5, 1, 2], "continuous"),
        (ValueError, {}, [0, np.nan, 1], "row 1 has nan"),
        (ValueError, {}, ["a", np.nan, "b"], "missing, but row 1"),
        (ValueError, {}, pd.Series(["a", None, "b"], dtype="string"), "missing, but row 1"),
        (TypeError, {}, ["a", 1, "b"], "mixture"),
        (ValueError, {}, [0, 1], "3 rows, but y has 2"),
        (ValueError, {"objective": "logistic"}, [0, 1, 2], "2 classes, but y has 3"),
        (ValueError, {"objective": "l2"}, [0, 1, 2], "does not predict classes"),
        (ValueError, {"max_dept": 1}, [0, 1, 2], "did you mean 'max_depth'"),
        (ValueError, {"max_depth": -5}, [0, 1, 2], "max_depth"),
    ],
)
def test_what_the_classifier_refuses(error, params, y, message):
    with pytest.raises(error, match=message):
        gg.GBDTClassifier(**params).fit(X[:3], y)


def test_the_regressor_refuses_softmax():
    with pytest.raises(ValueError, match="GBDTClassifier"):
        gg.GBDTRegressor(objective="softmax").fit(X, CODES)
