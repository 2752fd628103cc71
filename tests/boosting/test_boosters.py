import numpy as np
import pytest

from gbdt_gpu.backends.reference.backend import ReferenceBackend, ReferenceWorkspace
from tests import tables
from tests.conftest import Place

CPU = Place("cpu")
X = tables.features(6000, 5)
Y = tables.labels(X)


def held_out_error(**params):
    return np.mean((CPU.train(X[:4000], Y[:4000], **params).predict(X[4000:]) - Y[4000:]) ** 2)


@pytest.mark.parametrize(
    "params",
    [
        {"subsample": 0.5},
        {"sampling": "goss"},
        {"colsample_bytree": 0.8, "colsample_bynode": 0.8},
        {"booster": "dart"},
        {"booster": "rf", "max_depth": 8, "learning_rate": 1},
    ],
    ids=str,
)
def test_it_learns_about_as_well_and_follows_the_seed(params):
    plain = {"n_estimators": 100, "max_depth": 4, "learning_rate": 0.1}
    errors = [held_out_error(**plain | params, random_state=seed) for seed in (0, 0, 1)]
    assert errors[0] == errors[1] != errors[2]
    assert max(errors) < 1.15 * held_out_error(**plain)


def test_goss_keeps_the_total_hessian_and_subsample_its_share():
    def root(**params):
        return tables.trees(CPU.train(X, Y, n_estimators=1, **params))[0][0]

    assert root(sampling="goss")["hessian"] == pytest.approx(6000, rel=0.1)
    assert root(subsample=0.25)["hessian"] == pytest.approx(1500, rel=0.1)
    assert root(subsample=0.25)["rows"] == 6000


def test_a_round_that_draws_no_row_adds_nothing(place):
    model = place.train([[0], [1]], [0, 1], subsample=1e-9, reg_lambda=0, n_estimators=2)
    assert model.predict([[0]]).tolist() == [0.5]


def test_a_forest_is_the_mean_of_its_trees(place):
    forest = place.train(X[:300], Y[:300], booster="rf", subsample=1, n_estimators=4)
    tree = place.train(X[:300], Y[:300], learning_rate=1, reg_lambda=0, n_estimators=1)
    assert forest.predict(X) == pytest.approx(tree.predict(X))


def test_dart_that_drops_everything_is_xgboosts():
    xgboost = pytest.importorskip("xgboost")
    few = tables.features(3000, 4, levels=6)
    params = {"booster": "dart", "rate_drop": 1, "skip_drop": 0, "max_depth": 3}
    data = xgboost.DMatrix(few, tables.labels(few))
    theirs = xgboost.train({**params, "nthread": 1}, data, 6).predict(data)
    ours = CPU.train(few, tables.labels(few), n_estimators=6, **params).predict(few)
    assert np.abs(ours - theirs).max() < 1e-3


def test_darts_model_predicts_the_scores_that_it_trained_on(spec, monkeypatch):
    spaces = []

    def kept(self, *arguments):
        spaces.append(ReferenceWorkspace(*arguments))
        return spaces[-1]

    monkeypatch.setattr(ReferenceBackend, "workspace", kept)
    model = spec.train(X[:200], Y[:200], booster="dart", rate_drop=0.5, max_drop=3, n_estimators=20)
    assert model.predict(X[:200]) == pytest.approx(spaces[0].current_scores(), abs=1e-12)
