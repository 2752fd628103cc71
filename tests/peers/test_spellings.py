"""What the peers' names do here, beyond letting a script run."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from sklearn.base import clone

import gbdt_gpu as gg
from gbdt_gpu.params import parse_params
from gbdt_gpu.params.peers import lightgbm as lightgbm_names
from gbdt_gpu.params.peers import xgboost as xgboost_names
from gbdt_gpu.peers import attributes

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(0, 12, (300, 3)).astype(float)
Y = X[:, 0] % 3 + X[:, 1] / 6 + RANDOM.normal(size=300)
DATA = gg.Dataset(X, Y)


def fingerprint(table=X, labels=Y, **params):
    return gg.GBDTRegressor(n_estimators=3, **params).fit(table, labels).model_.fingerprint()


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({"tree_method": "hist", "enable_categorical": True, "missing": np.nan}, {}),
        ({"tree_method": "gpu_hist"}, {"device": "cuda"}),
        ({"missing": 0}, {"zero_as_missing": True}),
        ({"is_unbalance": True}, {"class_weight": "balanced"}),
        ({"boosting_type": "goss"}, {"sampling": "goss"}),
        ({"bagging_seed": 3}, {"random_state": 3}),
        ({"verbose": -1, "verbosity": -1}, {"verbose": -1}),
        ({"sub_row": 0.5, "bagging_freq": 1}, {"subsample": 0.5}),
        ({"max_leaf_nodes": 255}, {"max_leaves": 255, "grow_policy": "leafwise"}),
        ({"early_stopping": True}, {"early_stopping_rounds": 10}),
        ({"early_stopping": 7}, {"early_stopping_rounds": 7}),
        ({"early_stopping": False, "n_iter_no_change": 5, "tol": 0.1}, {}),
        ({"metric": "auc,l1,l2", "first_metric_only": True}, {"metric": "l1,l2,auc"}),
        ({"metric": {"l2", "auc", "l1"}}, {"metric": "auc,l1,l2"}),
    ],
)
@pytest.mark.filterwarnings("error")
def test_parameters_with_a_counterpart_are_converted_in_silence(theirs, ours):
    assert parse_params(theirs) == parse_params(ours)


def test_one_that_means_nothing_here_says_so_at_the_users_line():
    with pytest.warns(UserWarning, match="'force_col_wise' means nothing here") as caught:
        gg.train({"n_estimators": 1, "force_col_wise": True}, DATA)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"linear_tree": True}, "leaves are constants"),
        ({"tree_method": "exact"}, "write 'hist'"),
        ({"missing": -999}, "replace that value with NaN"),
        ({"subsample": 0.5, "subsample_freq": 0}, "for no sampling, write subsample=1"),
        ({"is_unbalance": True, "scale_pos_weight": 2}, "give only one"),
        ({"is_unbalance": False, "class_weight": "balanced"}, "write only class_weight"),
        ({"warm_start": True}, "pass init_model"),
        ({"objective": "binary:logitraw"}, "raw=True"),
        ({"objective": "reg:pseudohubererror"}, "'huber'"),
    ],
)
def test_one_that_would_change_the_model_is_refused(params, message):
    with pytest.raises(ValueError, match=message):
        gg.train(params, DATA)


def test_no_name_of_a_peers_is_unknown():
    warnings.simplefilter("ignore")
    for name in {**xgboost_names.XGBOOST.names, **lightgbm_names.LIGHTGBM.names}:
        try:
            parse_params({name: 2})
            message = ""
        except (TypeError, ValueError) as error:
            message = str(error)
        assert "unknown" not in message
        assert len(message) < 200


def test_our_spellings_exist():
    estimator = gg.GBDTClassifier(n_estimators=1).fit(pd.DataFrame(X).add_prefix("x"), Y > 2)
    with pytest.raises(AttributeError, match="has no max_iter: write n_estimators"):
        estimator.max_iter = 5
    for owner, table in (
        (estimator, attributes.OF_ESTIMATOR),
        (estimator.model_, attributes.OF_MODEL),
    ):
        for name, advice in table.items():
            with pytest.raises(AttributeError, match=f"has no {name}: "):
                getattr(owner, name)
            spelling = advice.removeprefix("write ").replace("(", " ").replace("[", " ").split()[0]
            if advice.startswith("write ") and not spelling.startswith(("gg.", "len")):
                assert hasattr(owner, spelling.split(".")[0].rstrip(",")), name


def test_the_rounds_may_not_be_given_twice():
    assert gg.train({"n_estimators": 2}, DATA, num_boost_round=2).n_rounds == 2
    with pytest.raises(ValueError, match="ask for 2 rounds, and the call for 3"):
        gg.train({"n_estimators": 2}, DATA, num_boost_round=3)


def test_rounds_by_position_are_never_taken_for_something_else():
    for result in gg.cv({}, DATA, 2, 3), gg.cv({}, DATA, 2, nfold=3, folds=None, metrics=()):
        assert (len(result), len(result.models)) == (2, 3)
    with pytest.raises(TypeError, match="write num_boost_round=100 or folds=100"):
        gg.cv({}, DATA, 100, early_stopping_rounds=5)
    assert len(gg.cv({"num_round": 1}, DATA, 21).models) == 21
    model = gg.train({}, DATA, 2, [DATA], ["seen"])
    assert list(model.history) == ["seen"]
    with pytest.raises(TypeError, match="write num_iteration=2"):
        model.predict(X, 2)


@pytest.mark.parametrize("in_callback", [False, True])
@pytest.mark.parametrize("metrics_go_to_fit", [False, True])
def test_the_first_metric_is_watched_wherever_that_is_asked(in_callback, metrics_go_to_fit):
    metrics = {"eval_metric": ["mae", "mse", "rmse"]}
    early, late = ({}, metrics) if metrics_go_to_fit else (metrics, {})
    late = late | {"callbacks": [gg.early_stopping(2, first_metric_only=in_callback)]}
    regressor = clone(gg.GBDTRegressor(n_estimators=1, first_metric_only=True, **early))
    booster = gg.train({"first_metric_only": True, **early}, DATA, 1, **late)
    for model in regressor.fit(X, Y, **late).model_, booster:
        assert model.params["eval_metric"] == ["mse", "rmse", "mae"]


def test_a_fit_does_not_stop_by_its_training_rows_if_it_has_others():
    regressor, other = gg.GBDTRegressor(n_estimators=9, early_stopping_rounds=2), (X, -Y + 4)
    curves = regressor.fit(X, Y, eval_set=[other, (X, Y)]).evals_result_
    assert regressor.best_iteration_ == np.argmin(curves["valid_0"]["rmse"]) + 1 < 9


def test_a_curve_by_another_name_is_told_ours():
    curves = {}
    gg.train({}, DATA, 1, evals=[(DATA, "train")], evals_result=curves)
    with pytest.raises(KeyError, match="named 'l2' here: write 'rmse'"):
        curves["train"]["l2"]
    regressor = gg.GBDTRegressor(n_estimators=1).fit(X, Y, eval_set=[(X, Y)], feature_name="auto")
    with pytest.raises(KeyError, match="named 'validation_0' here: write 'valid_0'"):
        regressor.evals_result_["validation_0"]


def test_keywords_of_fit_hold_for_that_fit_alone(capsys):
    regressor = gg.GBDTRegressor(n_estimators=6)
    regressor.fit(X, Y, eval_set=[(X, Y)], eval_metric="mae", verbose=3)
    assert [line[:22] for line in capsys.readouterr().err.splitlines()] == [
        "round 3/6  valid_0 mae",
        "round 6/6  valid_0 mae",
    ]
    assert list(regressor.fit(X, Y, eval_set=[(X, Y)]).evals_result_["valid_0"]) == ["rmse"]


def test_a_dataset_is_predicted_with_its_offsets_and_all_its_rows():
    model = gg.train({"n_estimators": 3}, data := gg.Dataset(X, Y, base_margin=X[:, 2]))
    expected = model.predict(X, base_margin=X[:, 2])
    for rows in data, gg.Dataset(X, base_margin=X[:, 2]):
        assert (model.predict(rows) == expected).all()
        assert (model.predict(data=rows) == expected).all()
        means = model.partial_dependence(X=rows, column=0).means
        assert (means == model.partial_dependence(X, 0, base_margin=X[:, 2]).means).all()
    with pytest.raises(ValueError, match="rows of weight 0"):
        model.predict(gg.Dataset(X, Y, np.arange(300)))
    with pytest.raises(TypeError, match="data has no labels"):
        gg.train({}, gg.Dataset(X))


@pytest.mark.parametrize("generator", [np.random.RandomState, np.random.default_rng])
def test_a_generator_gives_each_fit_a_new_seed(generator):
    def two_fits(state):
        return [fingerprint(subsample=0.5, random_state=state) for _ in range(2)]

    first, second = two_fits(generator(0))
    assert first != second
    assert two_fits(generator(0)) == [first, second]


def test_a_mask_names_the_categorical_columns():
    frame, mask = pd.DataFrame(X, columns=[2, 0, 1]), [True, False, False]
    expected = fingerprint(categorical_features=[0])
    assert expected != fingerprint()
    for value in mask, np.array(mask):
        assert fingerprint(categorical_features=value) == expected
        assert fingerprint(frame, categorical_features=value) == expected
    named = frame.add_prefix("x")
    by_name = pd.Series({"x1": False, "x0": False, "x2": True})
    assert fingerprint(named, categorical_features=by_name) == expected
    data = gg.Dataset(X, Y, categorical_feature=mask)
    assert gg.train({"n_estimators": 3}, data).fingerprint() == expected
    with pytest.raises(ValueError, match="a mask of 2 values, but X has 3 columns"):
        fingerprint(categorical_features=[True, False])


def test_a_tuple_names_a_column_of_a_multi_index():
    keys = [("shop", 1), ("shop", 2), ("day", 1)]
    frame = pd.DataFrame(X, columns=pd.MultiIndex.from_tuples(keys))

    def settings(first, second, third):
        return {
            "categorical_features": [first],
            "monotone_constraints": {second: -1},
            "interaction_constraints": [[first, third], [second]],
        }

    assert fingerprint(frame, **settings(*keys)) == fingerprint(**settings(0, 1, 2))
    model = gg.train({"n_estimators": 3}, gg.Dataset(frame, Y, time=keys[2]))
    by_key, by_position = (model.partial_dependence(frame, column)[1] for column in (keys[1], 1))
    assert (by_key == by_position).all()


def test_integers_of_128_bits_are_labels_weights_and_groups():
    whole = (Y > 2) + 1
    wide = pl.Series(whole, dtype=pl.Int128)
    for estimator in gg.GBDTClassifier(n_estimators=3), gg.GBDTRegressor(n_estimators=3):
        scores = [estimator.fit(X, y, y, groups=y).score(X, y, y) for y in (whole, wide)]
        assert scores[0] == scores[1]
    assert fingerprint(labels=wide.to_frame()) == fingerprint(labels=whole)


def test_a_warm_start_equals_one_fit(place):
    params = {"learning_rate": 0.3, "subsample": 0.8, **place.params}
    regressor = gg.GBDTRegressor(n_estimators=1, warm_start=True, **params).fit(X, Y)
    for _ in range(2):  # the second adds nothing
        regressor.set_params(n_estimators=3).fit(X, Y)
        assert regressor.model_.fingerprint() == fingerprint(learning_rate=0.3, subsample=0.8)
    with pytest.raises(ValueError, match="counts the 3 rounds so far"):
        regressor.set_params(n_estimators=2).fit(X, Y)


def test_a_warm_start_holds_out_the_same_rows_though_a_generator_moves_on():
    params = {"validation_fraction": 0.3, "random_state": np.random.RandomState(0)}
    regressor = gg.GBDTRegressor(n_estimators=2, warm_start=True, **params)
    first = regressor.fit(X, Y).evals_result_["held_out"]["rmse"]
    regressor.set_params(n_estimators=3).fit(X, Y)
    assert regressor.evals_result_["held_out"]["rmse"][:2] == first


@pytest.mark.parametrize(
    "params",
    [
        {"objective": "poisson"},
        {"objective": "quantile", "quantile_alpha": [0.49, 0.5]},
        {"booster": "rf"},
        {"booster": "dart", "skip_drop": 0, "rate_drop": 0.5},
    ],
    ids=str,
)
def test_stages_are_the_predictions_of_the_rounds_so_far(params, place):
    offsets = X[:, 2] / 10
    regressor = gg.GBDTRegressor(n_estimators=3, max_depth=2, device="cpu", **params)
    regressor.fit(X, np.abs(Y), base_margin=offsets)
    expected = [
        regressor.predict(X, base_margin=offsets, iteration_range=(0, n)) for n in (1, 2, 3)
    ]
    stages = regressor.set_params(**place.params).staged_predict(X, base_margin=offsets)
    assert np.array_equal(list(stages), expected)


@pytest.mark.parametrize(
    ("n_classes", "params"),
    [(2, {}), (2, {"objective": "softmax"}), (3, {"multi_strategy": "multi_output_tree"})],
)
def test_a_classifiers_stages_end_at_its_predictions(n_classes, params, place):
    labels = np.array(["low", "mid", "top"])[np.digitize(Y, [1.5, 2.5][: n_classes - 1])]
    classifier = gg.GBDTClassifier(n_estimators=3, device="cpu", **params).fit(X, labels)
    methods = "predict", "predict_proba", "decision_function"
    predicted, _, scores = expected = [getattr(classifier, name)(X) for name in methods]
    chosen = scores.argmax(axis=1) if n_classes > 2 else (scores > 0) * 1
    assert (classifier.classes_[chosen] == predicted).all()
    classifier.set_params(**place.params)
    for name, last in zip(methods, expected, strict=True):
        assert np.array_equal(list(getattr(classifier, f"staged_{name}")(X))[2], last)


@pytest.mark.parametrize("metric", ["aucpr", "mape", "rmsle"])
def test_metrics_equal_xgboosts(metric):
    is_binary, weights = metric == "aucpr", np.arange(300) % 3 + 1.0
    labels = (Y > 2) * 1.0 if is_binary else np.abs(Y) + 1
    params = {"n_estimators": 2, "max_depth": 2, "objective": "logistic" if is_binary else "l2"}
    model = gg.train(params, gg.Dataset(X, labels))  # which gives many ties
    matrix = xgboost.DMatrix(X, labels, weight=weights, base_margin=model.predict(X))
    theirs = xgboost.Booster({"eval_metric": metric, "nthread": 1}, [matrix]).eval(matrix)
    data = gg.Dataset(X, labels, weights)
    ours = model.evaluate(data, metric)
    assert ours[metric] == pytest.approx(float(theirs.split(":")[1]), rel=1e-6)
