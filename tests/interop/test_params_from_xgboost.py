import copy
import json

import numpy as np
import pytest

import gbdt_gpu as gg
from gbdt_gpu.interop import params_from_xgboost
from gbdt_gpu.params.peers import xgboost as names

DEFAULTS = {"n_estimators": 100, "learning_rate": 0.3, "reg_lambda": 1.0, "min_child_weight": 1.0}
PENALTIES = {"lambda": 3, "alpha": 0.5, "min_split_loss": 0.5, "min_child_weight": 4}


def translate(params):
    return params_from_xgboost(params, strict=True)


@pytest.fixture
def xgboost():
    return pytest.importorskip("xgboost", minversion="3.1")


def both(xgboost, table, params, labels, rounds):
    """Our predictions for new rows, and XGBoost's."""
    qid = table.qid if "rank" in params.get("objective", "") else None
    y = table.y[labels]
    bounds = {"label_lower_bound": y, "label_upper_bound": y}
    data = xgboost.DMatrix(table.X, y, qid=qid, **bounds)
    theirs = xgboost.train({**params, "nthread": 1}, data, rounds)
    translated = translate({**params, "n_estimators": rounds}) | {"device": "numpy"}
    model = gg.train(translated, gg.Dataset(table.X, y, qid=qid))
    return model.predict(table.new_X, device="numpy"), theirs.predict(xgboost.DMatrix(table.new_X))


@pytest.mark.parametrize(
    ("labels", "params"),
    [
        ("real", {}),
        ("real", {"eta": "0.1", "max_depth": "2", "base_score": "[2E-1]"}),
        ("real", {"grow_policy": "lossguide", "max_leaves": 6, "max_depth": 0}),
        ("real", {"monotone_constraints": "(1,-1)"}),
        ("real", {"interaction_constraints": "[[1, 2]]"}),
        ("real", {"booster": "dart"}),
        ("real", {"booster": "dart", "rate_drop": 1}),
        ("binary", {"objective": "binary:logistic"}),
        ("binary", {"objective": "binary:logistic", "scale_pos_weight": 3, "base_score": 0.5}),
        ("grades", {"objective": "multi:softprob", "num_class": 4}),
        ("positive", {"objective": "count:poisson", "max_delta_step": 0}),
        ("positive", {"objective": "reg:gamma", "base_score": 0.1}),
        ("positive", {"objective": "reg:tweedie", "tweedie_variance_power": 1.2}),
        ("positive", {"objective": "survival:aft", "base_score": 1}),
        ("grades", {"objective": "rank:ndcg"}),
        ("grades", {"objective": "rank:ndcg", "lambdarank_num_pair_per_sample": 5}),
        ("grades", {"objective": "rank:pairwise", "lambdarank_score_normalization": False}),
    ],
    ids=str,
)
def test_predictions_are_xgboosts(xgboost, table, labels, params):
    ours, theirs = both(xgboost, table, {"max_depth": 3, **PENALTIES, **params}, labels, 4)
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_one_round_of_parallel_trees_is_a_forest(xgboost, table):
    ours, theirs = both(xgboost, table, {"num_parallel_tree": 3, "max_depth": 3}, "real", 1)
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize(
    "params",
    [
        {"subsample": 0.7, "colsample_bynode": 0.75, "seed": 1},
        {"booster": "dart", "rate_drop": 0.1, "skip_drop": 0.3},
        {"objective": "reg:absoluteerror"},
        {"objective": "reg:quantileerror", "quantile_alpha": 0.8},
    ],
    ids=str,
)
def test_held_out_error_is_near_xgboosts(xgboost, table, params):
    actual = both(xgboost, table, {"max_depth": 4, **params}, "real", 25)
    ours, theirs = (np.abs(item - table.new_y["real"]).mean() for item in actual)
    assert ours == pytest.approx(theirs, rel=0.05)


def test_max_bin_gives_as_many_bins_as_in_xgboost(xgboost):
    X = np.arange(600.0)[:, None]
    params, data = {"max_bin": 6, "lambda": 0, "nthread": 1}, xgboost.DMatrix(X, X[:, 0])
    theirs = xgboost.train(params, data, 1).predict(data)
    translated = translate(params) | {"n_estimators": 1, "device": "numpy"}
    ours = gg.train(translated, gg.Dataset(X, X[:, 0])).predict(X, device="numpy")
    assert len(set(ours)) == len(set(theirs)) == 6


def leaves(config):
    for name, value in config.items():
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, dict):
                yield from leaves(item)
            elif name not in ("name", "version", "specified_updater"):
                yield name, item


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_every_name_in_xgboosts_configurations_is_known(xgboost, table):
    data = xgboost.DMatrix(table.X[:20], table.y["binary"][:20])
    actual = {*xgboost.get_config(), *xgboost.XGBRFClassifier().get_params()}
    cases = [{"objective": item} for item in (*names.OBJECTIVES, *names.REFUSED_OBJECTIVES)]
    cases += [{"booster": "dart"}, {"booster": "gblinear"}, {"tree_method": "exact"}]
    for params in cases:
        needs = {"quantile_alpha": 0.5, "validate_parameters": False, "nthread": 1}
        needs["num_class"] = 2 * ("multi" in str(params))
        config = xgboost.Booster(params | needs, [data]).save_config()
        actual |= dict(leaves(json.loads(config))).keys()
    assert len(actual) > 70
    assert actual <= names.XGBOOST.names.keys()


def test_a_saved_configuration_loses_nothing(xgboost, table):
    data = xgboost.DMatrix(table.X, table.y["grades"], qid=table.qid)
    config = xgboost.train({"objective": "rank:ndcg", "nthread": 1}, data, 1).save_config()
    actual = translate(dict(leaves(json.loads(config))))
    assert actual["lambdarank_truncation_level"] == 32
    assert actual["learning_rate"] == pytest.approx(0.15)


def test_estimators_take_their_peers_parameters(xgboost, table):
    theirs = xgboost.XGBClassifier(n_estimators=3, max_depth=3, n_jobs=1, **PENALTIES)
    params = theirs.get_params() | {"num_class": 4}
    ours = gg.GBDTClassifier(**translate(params), device="numpy")
    actual = (e.fit(table.X, table.y["grades"]).predict_proba(table.X) for e in (ours, theirs))
    np.testing.assert_allclose(*actual, atol=1e-5)
    assert gg.GBDTRanker(**translate(xgboost.XGBRanker().get_params())).objective == "lambdarank"
    assert translate(xgboost.XGBRegressor().get_params()) == DEFAULTS | {
        "objective": "squared_error"
    }


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({"verbosity": 0, "tree_method": "hist", "rate_drop": 0.5, "missing": np.nan}, {}),
        ({"objective": None, "monotone_constraints": "()", "interaction_constraints": ""}, {}),
        ({"eta": 0.1, "learning_rate": "0.1"}, {"learning_rate": 0.1}),
        ({"max_depth": np.float64(4)}, {"max_depth": 4}),
        (
            {"grow_policy": "lossguide"},
            {"grow_policy": "leafwise", "max_depth": 6, "max_leaves": 0},
        ),
        ({"max_bin": 64}, {"max_bin": 65}),
        ({"max_bin": 256}, {"max_bin": 256}),
        ({"missing": 0}, {"zero_as_missing": True}),
        ({"feature_types": ["q", "c", "int", "c"]}, {"categorical_features": [1, 3]}),
        ({"max_cat_to_onehot": 5}, {"max_cat_to_onehot": 4}),
        ({"monotone_constraints": {"a": 1, "b": 0}}, {"monotone_constraints": {"a": 1}}),
        ({"seed": -1, "n_jobs": -2}, {"random_state": 2**64 - 1, "n_jobs": -1}),
        ({"device": "gpu:1"}, {"device": "cuda:1"}),
        ({"device": "sycl:gpu"}, {}),
        ({"tree_method": "gpu_hist", "gpu_id": 2}, {"device": "cuda:2"}),
        ({"boost_from_average": 0}, {"base_score": 0.5}),
        ({"scale_pos_weight": 2}, {"objective": "logistic", "scale_pos_weight": 2}),
        ({"objective": "multi:softmax", "scale_pos_weight": 2}, {"objective": "softmax"}),
        ({"objective": "survival:cox"}, {"objective": "cox", "max_delta_step": 0}),
        (
            {"eval_metric": ["poisson-nloglik", "tweedie-nloglik@1.2"], "early_stopping_rounds": 5},
            {
                "eval_metric": ["poisson_deviance", "tweedie_deviance@1.2"],
                "early_stopping_rounds": 5,
            },
        ),
    ],
    ids=str,
)
def test_conversions(params, expected):
    assert translate(params) == DEFAULTS | expected


@pytest.mark.parametrize(
    "params",
    [
        {"booster": "gblinear"},
        {"tree_method": "exact"},
        {"updater": "grow_colmaker,prune"},
        {"process_type": "update"},
        {"feature_weights": np.ones(50)},
        {"callbacks": [print]},
        {"missing": -999},
        {"max_bin": 10_000},
        {"num_parallel_tree": 4},
        {"sampling_method": "gradient_based", "subsample": 0.5},
        {"one_drop": "1", "booster": "dart"},
        {"objective": "binary:logitraw"},
        {"scale_pos_weight": 2, "objective": "reg:squarederror"},
        {"base_score": 0.5, "objective": "multi:softprob"},
        {"base_score": [1, 2]},
        {"max_delta_step": 1, "objective": "reg:absoluteerror"},
        {"quantile_alpha": [0.9, 0.1], "objective": "reg:quantileerror"},
        {"tweedie_variance_power": 1, "objective": "reg:tweedie"},
        {"lambdarank_pair_method": "mean", "objective": "rank:ndcg"},
        {"lambdarank_score_normalization": True, "objective": "rank:pairwise"},
        {"ndcg_exp_gain": False, "objective": "rank:ndcg"},
        {"eval_metric": "mphe"},
        {"eval_metric": "error@0.7"},
        {"eval_metric": "ndcg@5-"},
        {"eval_metric": "logloss", "objective": "reg:squarederror"},
    ],
    ids=lambda params: next(iter(params)),
)
def test_the_first_of_these_is_named(params):
    with pytest.warns(UserWarning, match=f"\n  {next(iter(params))}[=:]") as caught:
        params_from_xgboost(params)
    assert str(caught[0].message).count("\n") == 1


@pytest.mark.parametrize(
    ("params", "message"),
    [
        *(({"objective": item}, "has no equal here") for item in names.REFUSED_OBJECTIVES),
        ({"objective": "binary:logistc"}, "did you mean 'binary:logistic'"),
        ({"objective": 3}, "objective must be a name or a function"),
        ({"eta": 0.1, "learning_rate": 0.2}, "eta=0.1 and learning_rate=0.2 are the same"),
        ({"eta": "fast"}, "eta must be a number, got 'fast'"),
        ({"alpha": -1}, "alpha must be finite and at least 0"),
        ({"max_depth": 2.5}, "max_depth must be a whole number"),
        ({"max_depth": np.inf}, "max_depth must be a whole number"),
        ({"device": "tpu"}, "device must be"),
        ({"booster": "rf"}, "booster must be one of"),
    ],
    ids=str,
)
def test_errors(params, message):
    with pytest.raises(ValueError, match=message):
        params_from_xgboost(params)


def test_a_metric_function_is_minimised_and_can_stop_early(table):
    def worst(y_true, y_pred):
        return np.abs(y_true - y_pred).max()

    theirs = {"eval_metric": worst, "early_stopping_rounds": 2, "max_depth": 2, "n_estimators": 9}
    params = translate(theirs) | {"device": "numpy"}
    valid = gg.Dataset(table.new_X, table.new_y["real"])
    model = gg.train(params, gg.Dataset(table.X, table.y["real"]), valid)
    assert model.best_round == np.argmin(model.history["valid_0"]["worst"]) + 1 > 1


@pytest.mark.parametrize("make", [np.random.RandomState, np.random.default_rng])
def test_a_generator_gives_a_seed_and_keeps_its_state(make):
    generator = make(1)
    untouched = copy.deepcopy(generator)
    assert translate({"random_state": generator}) != translate({"random_state": make(2)})
    assert generator.random() == untouched.random()


def test_vector_leaves_carry_over():
    params = gg.interop.params_from_xgboost({"multi_strategy": "multi_output_tree"}, strict=True)
    assert params["multi_strategy"] == "multi_output_tree"
