import numpy as np
import pytest

import gbdt_gpu as gg
from gbdt_gpu.interop import params_from_lightgbm
from gbdt_gpu.params.peers import lightgbm as names

DEFAULTS = {
    "n_estimators": 100,
    "learning_rate": 0.1,
    "grow_policy": "leafwise",
    "max_depth": 0,
    "max_leaves": 31,
    "reg_lambda": 0.0,
    "min_child_weight": 1e-3,
    "min_child_samples": 20,
}
# LightGBM estimates a leaf's rows from its hessians, so equal trees need no limit on rows.
SMALL = {"num_leaves": 6, "min_data": 0, "min_hessian": 9}
PENALISED = SMALL | {"reg_lambda": 5, "reg_alpha": 1}
DART = {"boosting": "dart", "xgboost_dart_mode": True, "uniform_drop": True}
RESCALED = [
    ("binary", {"objective": "binary", "sigmoid": 2}),
    ("grades", {"objective": "multiclass", "num_class": 4}),
    ("positive", {"objective": "poisson"}),
    ("positive", {"objective": "poisson", "poisson_max_delta_step": 0.2}),
]


def translate(params):
    return params_from_lightgbm(params, strict=True)


@pytest.fixture
def lightgbm():
    return pytest.importorskip("lightgbm", minversion="4")


def both(lightgbm, table, params, labels, columns=slice(None)):
    """Our predictions for new rows, and LightGBM's."""
    group = np.bincount(table.qid) if params.get("objective") == "lambdarank" else None
    X, y, new = table.X[:, columns], table.y[labels], table.new_X[:, columns]
    params = {"num_iterations": 4, "verbose": -1, "num_threads": 1, **params}
    theirs = lightgbm.train(params, lightgbm.Dataset(X, y, group=group))
    model = gg.train(translate(params) | {"device": "numpy"}, gg.Dataset(X, y, group=group))
    return model.predict(new, device="numpy"), theirs.predict(new)


@pytest.mark.parametrize(
    ("labels", "params"),
    [
        ("real", {}),
        ("real", {"objective": "RMSE", "eta": "0.3", "max_depth": "2"}),
        ("real", {"subsample": 0.5}),
        ("real", {"mc": "1,-1,0,0"}),
        ("real", {"interaction_constraints": "[0,3],[1,2]"}),
        ("real", {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 1 - 1e-9}),
        ("binary", {"objective": "binary"}),
        ("binary", {"objective": "xentropy", "scale_pos_weight": 3, "sigmoid": 2}),
        ("binary", {"objective": "binary", "scale_pos_weight": 3, "boost_from_average": False}),
        ("positive", {"objective": "gamma"}),
        ("positive", {"objective": "tweedie", "tweedie_variance_power": 1.2}),
        ("grades", {"objective": "lambdarank", "lambdarank_truncation_level": 10}),
        *RESCALED,
    ],
    ids=str,
)
def test_predictions_are_lightgbms(lightgbm, table, labels, params):
    np.testing.assert_allclose(*both(lightgbm, table, SMALL | params, labels), atol=1e-5)


@pytest.mark.parametrize(("labels", "params"), RESCALED, ids=str)
def test_rescaled_penalties_bind_as_in_lightgbm(lightgbm, table, labels, params):
    """With one column, since LightGBM gives up on a column below a node where it had no gain."""
    free = both(lightgbm, table, PENALISED | params, labels, [0])[0]
    ours, theirs = both(lightgbm, table, PENALISED | params | {"min_split_gain": 12}, labels, [0])
    np.testing.assert_allclose(ours, theirs, atol=1e-5)
    assert np.abs(ours - free).max() > 1e-3
    # Both clip the outermost leaves alike, though LightGBM's gains change too.
    clipped = PENALISED | params | {"max_delta_step": 0.05, "num_iterations": 1}
    ours, theirs = both(lightgbm, table, clipped, labels, [0])
    assert (ours.min(), ours.max()) == pytest.approx((theirs.min(), theirs.max()), abs=1e-6)


@pytest.mark.parametrize(
    ("labels", "params"),
    [
        ("real", {"subsample": 0.6, "subsample_freq": 1, "colsample_bytree": 0.75}),
        ("real", {"boosting": "goss"}),
        ("real", {"boosting": "rf", "bagging_fraction": 0.6, "bagging_freq": 1}),
        ("real", DART),
        ("real", {"objective": "l1"}),
        ("real", {"objective": "huber"}),
        ("real", {"objective": "quantile", "alpha": 0.7}),
        ("binary", {"objective": "binary", "is_unbalance": True}),
    ],
    ids=str,
)
def test_held_out_error_is_near_lightgbms(lightgbm, table, labels, params):
    params = {"num_leaves": 8, "learning_rate": 0.2, "num_iterations": 40, **params}
    actual = both(lightgbm, table, params, labels)
    ours, theirs = (np.abs(item - table.new_y[labels]).mean() for item in actual)
    assert ours == pytest.approx(theirs, rel=0.05)


def test_max_bin_gives_as_many_bins_as_in_lightgbm(lightgbm):
    X = np.arange(-100.0, 500).clip(0)[:, None]  # LightGBM keeps a bin for zero
    params = {"max_bin": 6, "num_iterations": 1, "verbose": -1, "num_threads": 1}
    theirs = lightgbm.train(params, lightgbm.Dataset(X, X[:, 0])).predict(X)
    ours = gg.train(translate(params) | {"device": "numpy"}, gg.Dataset(X, X[:, 0]))
    assert len(set(ours.predict(X, device="numpy"))) == len(set(theirs)) == 6


def test_every_name_and_alias_of_lightgbms_is_known(lightgbm):
    by_name = lightgbm.basic._ConfigAliases._get_all_param_aliases()
    theirs = {alias: name for name, aliases in by_name.items() for alias in aliases}
    estimators = {name: name for name in ("class_weight", "importance_type", "silent")}
    assert theirs | estimators == names.LIGHTGBM.names


def test_a_saved_models_parameters_lose_nothing(lightgbm, table):
    params = {"objective": "multiclass", "num_class": 4, "seed": 5, "verbose": -1, "n_jobs": 1}
    text = lightgbm.train(params, lightgbm.Dataset(table.X, table.y["grades"]), 1).model_to_string()
    actual = translate(lightgbm.Booster(model_str=text).params)
    assert actual.items() >= translate(params | {"num_iterations": 1}).items()


def test_estimators_take_their_peers_parameters(lightgbm, table):
    assert translate(lightgbm.LGBMRegressor().get_params()).items() >= DEFAULTS.items()
    theirs = lightgbm.LGBMClassifier(
        n_estimators=3, class_weight={0: 2, 3: 0.5}, n_jobs=1, verbose=-1, **SMALL
    )
    ours = gg.GBDTClassifier(**translate(theirs.get_params() | {"num_class": 4}), device="numpy")
    actual = (e.fit(table.X, table.y["grades"]).predict_proba(table.X) for e in (ours, theirs))
    np.testing.assert_allclose(*actual, atol=1e-5)


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({"verbose": -1, "force_row_wise": True, "top_rate": 0.5, "drop_rate": 0.3}, {}),
        ({"bagging_fraction": 0.5, "pos_bagging_fraction": 0.5, "alpha": 3, "metric": "None"}, {}),
        ({"max_depth": -1, "max_delta_step": -1, "categorical_feature": "auto"}, {}),
        ({"linear_tree": "false", "path_smooth": "0", "monotone_penalty": 1}, {}),
        ({"min_child_samples": 5, "min_data_in_leaf": 7}, {"min_child_samples": 7}),
        ({"min_child_samples": 5, "min_data": 7}, {"min_child_samples": 7}),
        ({"sub_row": 0.5, "bagging": 0.7, "bagging_freq": 1}, {"subsample": 0.7}),
        ({"n_estimators": 9, "num_boost_round": 7}, {"n_estimators": 9}),
        ({"n_estimators": 9, "num_boost_round": 7, "importance_type": "gain"}, {"n_estimators": 7}),
        ({"max_bin": 255}, {"max_bin": 256}),
        ({"categorical_feature": "0,2"}, {"categorical_features": [0, 2]}),
        ({"cat_column": "name:a,7"}, {"categorical_features": ["a", "7"]}),
        ({"categorical_feature": ["a", 1]}, {"categorical_features": ["a", 1]}),
        ({"interaction_constraints": "[0,1]"}, {"interaction_constraints": [[0, 1]]}),
        ({"interaction_constraints": "[[0], [1]]"}, {"interaction_constraints": [[0], [1]]}),
        ({"zero_as_missing": "+"}, {"zero_as_missing": True}),
        ({"device": "gpu", "gpu_device_id": 1, "n_jobs": 3}, {"device": "cuda:1", "n_jobs": 3}),
        ({"feature_fraction": 0.5, "feature_fraction_seed": 9, "drop_seed": 1},
         {"colsample_bytree": 0.5, "random_state": 9}),
        ({"data_sample_strategy": "goss", "top_rate": 0.3}, {"sampling": "goss", "top_rate": 0.3}),
        (DART | {"max_drop": -1, "early_stopping": 5}, {"booster": "dart", "max_drop": 0}),
        ({"objective": "quantile"},
         {"objective": "quantile", "quantile_alpha": [0.9], "eval_metric": ["pinball@0.9"]}),
        ({"objective": "huber", "alpha": 2},
         {"objective": "huber", "huber_delta": 2, "eval_metric": ["huber@2"]}),
        ({"objective": "lambdarank", "eval_at": "10,3", "label_gain": [0, 1, 3]},
         {"objective": "lambdarank", "eval_metric": ["ndcg@3", "ndcg@10"]}),
        ({"metric": "l1,rmse,mae", "first_metric_only": True, "early_stopping_round": 5},
         {"eval_metric": ["rmse", "mae"], "early_stopping_rounds": 5}),
        ({"early_stopping_round": -1, "early_stopping_min_delta": 0.1}, {}),
    ],
    ids=str,
)  # fmt: skip
def test_conversions(params, expected):
    assert translate(params) == DEFAULTS | expected


def changed(default):
    return "other" if default is None or isinstance(default, str) else type(default)(not default)


@pytest.mark.parametrize(
    "params",
    [
        *({name: changed(default)} for name, (default, _) in names.LACKING.items()),
        {"subsample_freq": 5, "subsample": 0.5},
        {"neg_bagging": 0.5, "bagging_freq": 1, "objective": "binary"},
        {"bagging_by_query": True, "bagging_freq": 1, "subsample": 0.5},
        {"bagging_seed": 7, "seed": 1, "boosting": "goss"},
        {"uniform_drop": False, "boosting": "dart", "xgboost_dart_mode": True},
        {"xgboost_dart_mode": None, "boosting": "dart", "uniform_drop": True},
        {"mc_method": "advanced", "mc": [1, 0]},
        {"interaction_constraints": [[0, 2]]},
        {"use_missing": False},
        {"reg_sqrt": True},
        {"sigmoid": 2},
        {"sigmoid": 2, "objective": "lambdarank"},
        {"label_gain": "0,1,2", "objective": "lambdarank"},
        {"num_class": None, "objective": "multiclass"},
        {"boost_from_average": False, "num_class": 3},
        {"is_unbalance": True, "class_weight": {0: 2}},
        {"metric": ["l2", "mape"]},
        {"multi_error_top_k": 2, "metric": "multi_error"},
        {"first_metric_only": False, "metric": {"l1", "l2"}, "early_stopping": 5},
    ],
    ids=lambda params: next(iter(params)),
)
def test_the_first_of_these_is_named(params):
    with pytest.warns(UserWarning, match=f"\n  {next(iter(params))}[=:]") as caught:
        params_from_lightgbm(params)
    assert str(caught[0].message).count("\n") == 1


@pytest.mark.parametrize(
    ("params", "message"),
    [
        *(({"loss": item}, "has no equal here") for item in names.REFUSED_OBJECTIVES),
        ({"objective": "binray"}, "did you mean 'binary'"),
        ({"num_leaves": 1}, "num_leaves must be at least 2"),
        ({"sub_feature": 2}, "sub_feature must be above 0, at most 1"),
        ({"objective": "quantile", "alpha": 2}, "^alpha must hold numbers"),
        ({"objective": "multiclass", "num_class": 1}, "num_class must be at least 2"),
        ({"is_unbalance": "maybe"}, "is_unbalance must be true or false"),
        ({"is_unbalance": True, "scale_pos_weight": 2}, "give only one"),
        ({"mc": "up,down"}, "mc must be a list of numbers"),
        ({"boosting": "goss", "subsample": 0.5, "bagging_freq": 1}, "takes no subsample"),
    ],
    ids=str,
)
def test_errors(params, message):
    with pytest.raises(ValueError, match=message):
        params_from_lightgbm(params)
