"""The classic learners as estimators and as files."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator

import gbdt_gpu as gg
from gbdt_gpu import classic
from gbdt_gpu.classic import AdaBoostClassifier, C45Classifier, CARTClassifier, CARTRegressor
from tests.classic.samples import mixed

CLASSIFIERS = [C45Classifier, CARTClassifier, AdaBoostClassifier]
KINDS = [*CLASSIFIERS, CARTRegressor]
X, Y = mixed(300)
WORDS = np.array(["low", "mid", "top"])[Y]


@pytest.mark.parametrize("kind", KINDS)
def test_check_estimator(kind):
    results = check_estimator(kind(), on_skip=None)
    assert sum(check["status"] == "passed" for check in results) > 50


@pytest.mark.parametrize("kind", KINDS)
def test_saved_and_pickled(kind, tmp_path):
    params = {"class_weight": {"low": 2.0}} if kind in CLASSIFIERS[:2] else {}
    y = Y if kind is CARTRegressor else WORDS
    fitted = kind(max_depth=3, **params).fit(X, y)
    fitted.save(tmp_path / "model.json")
    for other in (classic.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fitted))):
        assert (type(other), other.max_depth) == (kind, 3)
        assert other.predict(X).tolist() == fitted.predict(X).tolist()
        shown = (getattr(tree, "estimators_", [tree])[-1].to_text() for tree in (other, fitted))
        assert len(set(shown)) == 1
        assert other.fit(X, y).model_.fingerprint() == fitted.model_.fingerprint()
    assert np.array_equal(gg.load(tmp_path / "model.json").predict(X), fitted.model_.predict(X))


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize("y", [Y, Y > 0], ids=["three", "two"])
def test_the_model_is_evaluated_by_its_probabilities(kind, y, place):
    fitted = kind(max_depth=2).fit(X, y)
    metrics = fitted.model_.evaluate(gg.Dataset(X, y), **place.params)
    assert list(metrics.values()) == [pytest.approx(log_loss(y, fitted.predict_proba(X)))]
    assert fitted.model_.predict(X[:0], **place.params).shape[0] == 0


@pytest.mark.parametrize("kind", KINDS)
def test_tables_are_taken_as_the_booster_takes_them(kind):
    frame = X.assign(day=pd.to_datetime(np.arange(300) % 17, unit="D"), flag=Y % 2 == 0)
    fitted = kind().fit(frame, Y)
    assert kind().fit(pl.from_pandas(frame), Y).model_.fingerprint() == fitted.model_.fingerprint()
    shuffled = frame[frame.columns[::-1]].assign(extra="ignored")
    assert np.array_equal(fitted.predict(shuffled), fitted.predict(frame))
    assert fitted.feature_importances_.sum() == pytest.approx(1)
    with pytest.raises(ValueError, match="'day'"):
        fitted.predict(frame.drop(columns="day"))


@pytest.mark.parametrize("kind", KINDS)
def test_weights(kind):
    unweighted = kind(max_depth=3).fit(X, Y).predict(X)
    assert np.allclose(kind(max_depth=3).fit(X, Y, np.full(300, 1 / 256)).predict(X), unweighted)
    dropped = kind().fit(X, Y, np.arange(300) % 2).model_.fingerprint()
    assert dropped == kind().fit(X[1::2], Y[1::2]).model_.fingerprint()


@pytest.mark.parametrize(("weight", "message"), [(1e-310, "scale them up"), (1e299, "them down")])
def test_weights_at_the_ends_of_the_floats_are_refused(weight, message):
    with pytest.raises(ValueError, match=message):
        AdaBoostClassifier().fit(X, Y, np.full(300, weight))


def test_a_grid_search():
    search = GridSearchCV(CARTClassifier(), {"ccp_alpha": [1.0, 0.01]}, cv=2).fit(X, WORDS)
    assert search.best_params_ == {"ccp_alpha": 0.01}


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (C45Classifier(criterion="gini"), "criterion must be one of gain_ratio, gain"),
        (C45Classifier(confidence=25), "confidence must be"),
        (CARTClassifier(max_depth=0), "max_depth must be at least 1"),
        (CARTClassifier(min_samples_leaf=1.5), "min_samples_leaf must be"),
        (CARTClassifier(class_weight={7: 1}), "names 7"),
        (CARTRegressor(ccp_alpha=-1), "ccp_alpha must be"),
        (AdaBoostClassifier(learning_rate=0), "learning_rate must be"),
        (AdaBoostClassifier(device="tpu"), "device must be"),
    ],
)
def test_bad_parameters_are_named(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(X, Y)


def test_what_a_classic_model_cannot_do_is_refused(tmp_path):
    model = CARTClassifier().fit(X, Y).model_
    with pytest.raises(ValueError, match="'cart', and cannot go on"):
        gg.train({}, gg.Dataset(X, Y), init_model=model)
    with pytest.raises(ValueError, match="no base_margin"):
        model.predict(X, base_margin=1.0)
    with pytest.raises(ValueError, match="one column"):
        CARTRegressor().fit(X, np.c_[Y, Y])
    gg.train({"n_estimators": 1}, gg.Dataset(X, Y)).save(tmp_path / "booster.json")
    with pytest.raises(ValueError, match="holds a booster"):
        classic.load(tmp_path / "booster.json")
