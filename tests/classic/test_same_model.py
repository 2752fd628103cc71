"""Every place gives NumPy's classic models."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from gbdt_gpu.classic import AdaBoostClassifier, C45Classifier, CARTClassifier, CARTRegressor
from gbdt_gpu.ensemble.storage import to_bytes
from gbdt_gpu.growth.compiling import Step
from tests import tables
from tests.classic.samples import mixed

LEARNERS = {
    "c45": (C45Classifier, {}, 3),
    "c45-unpruned": (C45Classifier, {"criterion": "gain", "prune": False, "max_depth": 4}, 2),
    "gini": (CARTClassifier, {"max_depth": 7}, 2),
    "entropy": (CARTClassifier, {"criterion": "entropy", "min_samples_leaf": 9}, 5),
    "best-first": (CARTClassifier, {"max_leaf_nodes": 12, "ccp_alpha": 0.002}, 3),
    "regression": (CARTRegressor, {"min_samples_leaf": 4, "max_depth": 6}, 0),
    "adaboost": (AdaBoostClassifier, {"n_estimators": 4, "max_depth": 2}, 3),
}


def table(form, n_classes):
    if form == "frame":
        return *mixed(600, n_classes=n_classes), {}
    if form == "wide-bins":
        X = tables.features(600, 2)
    else:
        X = tables.sparse_features(330, rare=12 if form == "sparse" else 0, groups=(3, 20))
    y = tables.sparse_labels(X)
    y = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes)) if n_classes else y
    return csr_array(X) if form == "sparse" else X, y, {"max_bin": 4096}


def outcome(place, learner, form):
    kind, params, n_classes = LEARNERS[learner]
    X, y, more = table(form, n_classes)
    weights = tables.weights(len(y)) if form in ("frame", "sparse") else None
    model = kind(**params, **more, **place.params).fit(X, y, weights).model_
    assert len(model.ensemble.trees[0]) > 3
    return to_bytes(model.ensemble), model.predict(X, **place.params).tobytes()


_expected = {}


@pytest.mark.parametrize("form", ["frame", "sparse", "bundles", "wide-bins"])
@pytest.mark.parametrize("learner", LEARNERS)
def test_files_and_predictions_are_equal(fast, spec, learner, form, monkeypatch):
    if (learner, form) not in _expected:
        _expected[learner, form] = outcome(spec, learner, form)
    if fast.n_jobs == 2:  # a node at a time
        monkeypatch.setattr("gbdt_gpu.classic.growing._MOST_SLOTS", 1)
    assert outcome(fast, learner, form) == _expected[learner, form]


def test_the_tables_are_stored_in_every_way(spec):
    from gbdt_gpu import Dataset
    from gbdt_gpu.params import Params

    def layout(form):
        X, y, _ = table(form, 2)
        return Dataset(X, y).training_data.binned(spec.backend, Params(max_bin=4096)).table.layout

    assert layout("sparse").n_sparse
    assert layout("bundles").has_bundles
    assert not layout("bundles").n_sparse
    assert layout("wide-bins").bin_type == np.uint16


@pytest.mark.parametrize("learner", LEARNERS)
def test_steps_give_the_same_as_python(spec, learner, monkeypatch):
    kind, params, n_classes = LEARNERS[learner]
    X, y = mixed(120, n_classes=n_classes, n_categories=(5, 20))
    compiled = kind(**params, **spec.params).fit(X, y).model_
    monkeypatch.setattr(Step, "__call__", lambda step, *arguments: step.function(*arguments))
    assert kind(**params, **spec.params).fit(X, y).model_.fingerprint() == compiled.fingerprint()


@pytest.mark.parametrize("n_rows", [2, 33, 257, 5000])
def test_row_counts(fast, spec, n_rows):
    X = tables.features(n_rows, 3)
    for kind, y in ((CARTRegressor, tables.labels(X)), (C45Classifier, np.arange(n_rows) % 2)):
        model, expected = (
            kind(max_depth=3, **place.params).fit(X, y).model_ for place in (fast, spec)
        )
        tables.assert_same_model(model, expected)
