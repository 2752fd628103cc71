"""Training on from an imported model keeps its constraints and the shape of its trees."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost

import gbdt_gpu as gg
from gbdt_gpu.interop import from_lightgbm, from_xgboost
from tests.interop.served import LightGBM, XGBoost, ours, train

X = pd.DataFrame(np.random.default_rng(0).random((300, 3)), columns=["a", "b", "c"])
Y = np.sin(9 * X.a) + 4 * X.a * X.b + X.c
CONSTRAINTS = {"monotone_constraints": [1, 0, 0], "interaction_constraints": [[0], [1, 2]]}
TREES = {"learning_rate": 0.1, "max_depth": 3, "reg_lambda": 2.5, "colsample_bytree": 0.9}
QUICK = {"n_estimators": 2, "n_jobs": 1}
MORE = {"n_estimators": 8, "device": "numpy"}


def require_constrained(model, rows=X):
    longer = gg.train(MORE, gg.Dataset(rows, Y), init_model=model)
    grid = np.array([[a, b, 0.5] for a in np.linspace(0, 1, 30) for b in (0.1, 0.9)])
    scores = ours(longer, grid).reshape(30, 2)
    assert np.diff(scores, axis=0).min() >= 0
    assert np.ptp(scores[:, 1] - scores[:, 0]) < 1e-6


@pytest.mark.parametrize("form", ["estimator", "booster", "snapshot", "reloaded"])
def test_from_xgboost(form, tmp_path):
    named = {"monotone_constraints": {"a": 1}, "interaction_constraints": [["a"], ["b", "c"]]}
    source = xgboost.XGBRegressor(**QUICK, **TREES, **named).fit(X, Y)
    path = tmp_path / "model.ubj"
    if form == "booster":
        source = source.get_booster()
    elif form == "snapshot":
        path.write_bytes(source.get_booster().__getstate__()["handle"])
        source = path
    elif form == "reloaded":
        source.save_model(path)
        (source := xgboost.XGBRegressor(**TREES, **named)).load_model(path)
    model = from_xgboost(source)
    assert (CONSTRAINTS | TREES).items() <= model.params.items()
    require_constrained(model)


def test_a_loaded_boosters_defaults_are_not_taken_for_its_training(tmp_path):
    xgboost.XGBRegressor(**QUICK, **TREES).fit(X, Y).save_model(path := tmp_path / "model.ubj")
    assert from_xgboost(xgboost.Booster(model_file=path)).params == from_xgboost(path).params
    assert not from_xgboost(path).params.keys() & TREES.keys()


@pytest.mark.parametrize("names", [["a", "b", "c"], ["2", "0", "1"]])
def test_from_lightgbm(names, tmp_path):
    rows = X.set_axis(names, axis=1)
    fitted = lightgbm.LGBMRegressor(**QUICK, **TREES, **CONSTRAINTS, verbose=-1).fit(rows, Y)
    fitted.booster_.save_model(path := tmp_path / "model.txt")
    for source in (fitted, fitted.booster_, path):
        from_lightgbm(source).save(tmp_path / "ours.json")
        model = gg.load(tmp_path / "ours.json")
        assert (TREES | {"max_leaves": 31, "min_child_samples": 20}).items() <= model.params.items()
        require_constrained(model, rows)


@pytest.mark.parametrize(
    ("weights", "wanted"),
    [({"is_unbalance": True}, "balanced"), ({"class_weight": {7: 3}}, {7: 3})],
)
def test_lightgbms_class_weights(weights, wanted):
    fitted = lightgbm.LGBMClassifier(**QUICK, **weights, verbose=-1).fit(X, np.where(Y > 2, 7, 5))
    assert from_lightgbm(fitted).params["class_weight"] == wanted


def test_a_constraint_that_cannot_be_kept_is_an_error_with_a_way_out():
    rows = X.assign(a=pd.Categorical((X.a * 4).astype(int), ordered=True))
    fitted = lightgbm.LGBMRegressor(**QUICK, **CONSTRAINTS, verbose=-1).fit(rows, Y)
    model, data = from_lightgbm(fitted), gg.Dataset(rows, Y)
    with pytest.raises(ValueError, match="categorical column 'a'; pass them without it"):
        gg.train(MORE, data, init_model=model)
    assert gg.train(MORE | {"monotone_constraints": {}}, data, init_model=model).n_rounds == 10


@pytest.mark.parametrize(("target", "read"), [(LightGBM, from_lightgbm), (XGBoost, from_xgboost)])
def test_our_constraints_come_back(target, read, tmp_path):
    model = train(X, Y, monotone_constraints={"a": 1}, interaction_constraints=[["a"], ["b", 2]])
    again = read(target(model, tmp_path).path, feature_names=["x", "y", "z"])
    assert CONSTRAINTS.items() <= again.params.items()
    require_constrained(again, X.to_numpy())
