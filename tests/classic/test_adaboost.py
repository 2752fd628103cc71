"""AdaBoost against scikit-learn's, and how it stops."""

import numpy as np
import pytest
from sklearn import ensemble, tree

from gbdt_gpu import classic
from gbdt_gpu.classic import AdaBoostClassifier
from tests import tables


@pytest.mark.parametrize("objective", ["logistic", "softmax"])
@pytest.mark.parametrize(("depth", "rate"), [(1, 1.0), (2, 0.4)])
def test_it_is_scikit_learns(objective, depth, rate):
    X, new = (tables.features(500, 5, seed, missing=0).astype(np.float32) for seed in (0, 1))
    y, weights = np.array(list("abc"))[tables.labels(X, objective).astype(int)], tables.weights(500)
    shared = {"n_estimators": 20, "learning_rate": rate}
    ours = AdaBoostClassifier(max_depth=depth, max_bin=512, **shared).fit(X, y, weights)
    weak = tree.DecisionTreeClassifier(max_depth=depth)
    theirs = ensemble.AdaBoostClassifier(weak, random_state=0, **shared).fit(X, y, weights)
    for name in ("estimator_weights_", "estimator_errors_"):
        assert np.allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-10)
    for our_tree, their_tree in zip(ours.estimators_, theirs.estimators_, strict=True):
        assert our_tree.predict(X).tolist() == their_tree.predict(X).tolist()
    assert np.allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-6)
    rows = X if depth > 1 else new
    for name in ("decision_function", "predict_proba", "predict"):
        staged, expected = (list(getattr(o, f"staged_{name}")(rows)) for o in (ours, theirs))
        assert np.array_equal(staged[-1], getattr(ours, name)(rows))
        assert (np.array_equal if name == "predict" else np.allclose)(staged, expected)
    assert list(ours.staged_score(X, y)) == list(theirs.staged_score(X, y))
    early = ours.model_.predict(rows, iteration_range=(0, 3))
    assert np.array_equal(early.T[-1] if early.ndim > 1 else early, staged_last(ours, rows, 3))


def staged_last(estimator, X, rounds):
    return list(estimator.staged_predict_proba(X))[rounds - 1][:, -1]


def test_a_perfect_classifier_is_the_last(place):
    fitted = AdaBoostClassifier(**place.params).fit([[1], [2], [3], [4]], list("aabb"))
    assert (fitted.estimator_weights_.tolist(), fitted.estimator_errors_.tolist()) == ([1], [0])
    assert fitted.predict([[0], [9]]).tolist() == ["a", "b"]
    assert fitted.estimators_[0].to_text() == "x[0] <= 2.5: a (2 rows)\nx[0] > 2.5: b (2 rows)"


def test_a_useless_classifier_is_left_out(place):
    # With one value, all that can be said is the commoner class, and only once.
    fitted = AdaBoostClassifier(**place.params).fit([[1]] * 7, [0, 0, 1, 1, 1, 1, 1])
    assert fitted.estimator_errors_.tolist() == [pytest.approx(2 / 7)]
    assert fitted.estimator_weights_.tolist() == [pytest.approx(np.log(5 / 2))]


def test_a_useless_first_classifier_leaves_an_empty_vote(place, tmp_path):
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    with pytest.warns(UserWarning, match="no better than chance"):
        AdaBoostClassifier(**place.params).fit(X, y).save(tmp_path / "model.json")
    empty = classic.load(tmp_path / "model.json")
    assert empty.estimators_ == list(empty.staged_predict(X)) == []
    assert (empty.predict_proba(X) == 0.5).all()


@pytest.mark.parametrize("rate", [1e-200, 50.0])
def test_extreme_rates_stay_finite(rate, tmp_path):
    X = tables.features(200, 3)
    fitted = AdaBoostClassifier(learning_rate=rate).fit(X, tables.labels(X, "softmax"))
    fitted.save(tmp_path / "model.json")
    assert np.allclose(classic.load(tmp_path / "model.json").predict_proba(X).sum(axis=1), 1)
