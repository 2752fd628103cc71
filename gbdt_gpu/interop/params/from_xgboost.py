"""XGBoost's parameters as ours. Each step converts one group of them."""

import math
import re
from collections.abc import Mapping
from typing import Any

from gbdt_gpu.interop.params import conversions
from gbdt_gpu.interop.params.translation import Translation
from gbdt_gpu.metrics import Metric
from gbdt_gpu.params.columns import read_directions, read_groups
from gbdt_gpu.params.peers import xgboost as names
from gbdt_gpu.params.table import VECTOR_LEAVES

_RANKING = "lambdarank", "pairwise"


def params_from_xgboost(params: Mapping[str, Any], *, strict: bool = False) -> dict[str, Any]:
    """Translate XGBoost's parameters into those of `train` and of our estimators.

    Where a default differs between the libraries, the result holds XGBoost's, so that it trains
    much the same model.

    Parameters
    ----------
    params : dict
        XGBoost's parameters under any of their names, or an estimator's `get_params()`.
    strict : bool, default False
        What to do about parameters that would have changed the model and cannot be carried over.
        If false, one `UserWarning` names them all. If true, a `ValueError` does.

    Returns
    -------
    dict
        Our parameters.

    Raises
    ------
    ValueError
        If a value is not valid, or the objective has no equal here.

    Examples
    --------
    >>> import gbdt_gpu as gg
    >>> params = gg.interop.params_from_xgboost({"objective": "binary:logistic", "eta": 0.05})
    >>> params["objective"], params["learning_rate"], params["n_estimators"]
    ('logistic', 0.05, 100)
    """
    return translation(params).finish(strict)


def translation(params: Mapping[str, Any]) -> Translation:
    """Unfinished, so that nothing has yet been said of what was lost."""
    t = Translation(names.XGBOOST, params)
    _objective(t)
    _trees(t)
    _booster(t)
    _sampling(t)
    _columns(t)
    _loss_settings(t)
    _base_score(t)
    _evaluation(t)
    _placement(t)
    t.lose_changed(names.LACKING)
    return t


def _objective(t: Translation) -> None:
    theirs, is_multiclass = t.value("objective"), t.whole("num_class", 0) > 2
    if callable(theirs):
        conversions.custom_objective(t, theirs)
    elif is_multiclass and theirs in (None, "binary:logistic"):
        # XGBClassifier reports binary:logistic until it has seen more classes.
        t.put("objective", "softmax")
    elif theirs is not None:
        conversions.named_objective(t, theirs)
    elif t.differs("scale_pos_weight", 1):
        t.put("objective", "logistic")
    if theirs == "binary:logitraw":
        t.lose("objective", "predictions are probabilities, unless predict() gets raw=True")


def _trees(t: Translation) -> None:
    if t.word("grow_policy", "depthwise lossguide") == "lossguide":
        t.put("grow_policy", "leafwise")
        t.params |= {"max_depth": 6, "max_leaves": 0}
    t.carry("learning_rate", default=0.3)
    for name in ("max_depth", "max_leaves", "reg_alpha", "gamma"):
        t.carry(name)
    t.carry("n_estimators", default=100)
    # Our defaults for these two shrink with the rows' weights.
    t.carry("reg_lambda", default=1.0)
    t.carry("min_child_weight", default=1.0)
    conversions.bins(t)
    if t.word("multi_strategy", "one_output_per_tree multi_output_tree") == VECTOR_LEAVES:
        t.put("multi_strategy", VECTOR_LEAVES)
    if t.word("tree_method", "auto hist gpu_hist approx exact") in ("approx", "exact"):
        t.lose("tree_method", "splits are found among bins made once, as with 'hist'")
    if set(t.items("updater")) - {"grow_quantile_histmaker", "grow_gpu_hist"}:
        t.lose("updater", "trees are grown as with tree_method 'hist'")


def _booster(t: Translation) -> None:
    booster = t.word("booster", "gbtree dart gblinear")
    if booster == "gblinear":
        t.lose("booster", "there is no linear booster, so trees are grown")
    if (trees := t.whole("num_parallel_tree", 1)) > 1 and t.whole("n_estimators") == 1:
        t.params = {"subsample": 1.0, **t.params}
        t.params |= {"booster": "rf", "n_estimators": trees}
        return
    if trees > 1:
        t.lose("num_parallel_tree", "a round has one tree; for a forest, give n_estimators=1")
    if booster == "dart":
        t.params |= {"booster": "dart", "max_drop": 0}
        t.carry("rate_drop", default=0.0)
        t.carry("skip_drop", default=0.0)
        t.lose_changed(names.LACKING_IN_DART)


def _sampling(t: Translation) -> None:
    for name in ("subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode"):
        t.carry(name)
    by_gradient = t.word("sampling_method", "uniform gradient_based") == "gradient_based"
    if by_gradient and t.differs("subsample", 1):
        t.lose("sampling_method", "rows are drawn alike; sampling='goss' is the nearest")
    if "seed" in t:
        t.put("random_state", conversions.seed(t, "seed"))


def _columns(t: Translation) -> None:
    if "monotone_constraints" in t:
        directions = read_directions("monotone_constraints", t.value("monotone_constraints"))
        # XGBoost's list may stop short of the last column, and ours may not.
        pairs = directions.items() if isinstance(directions, dict) else enumerate(directions)
        t.put("monotone_constraints", {column: sign for column, sign in pairs if sign} or None)
    if "interaction_constraints" in t:
        groups = read_groups("interaction_constraints", t.value("interaction_constraints"))
        t.put("interaction_constraints", groups or None)
    categorical = [index for index, kind in enumerate(t.items("feature_types")) if kind == "c"]
    t.put("categorical_features", categorical or None)
    if "max_cat_to_onehot" in t:
        # XGBoost's bound is exclusive.
        t.put("max_cat_to_onehot", t.whole("max_cat_to_onehot") - 1)
    if (missing := t.number("missing", math.nan)) == 0:
        t.put("zero_as_missing", True)
    elif not math.isnan(missing):
        t.lose("missing", "only NaN or zero can stand for a missing value; replace it in X")


def _loss_settings(t: Translation) -> None:
    objective = t.params.get("objective")
    conversions.step_limit(t, t.number("max_delta_step", 0.7 if objective == "poisson" else None))
    if t.differs("scale_pos_weight", 1):
        if objective == "logistic":
            t.carry("scale_pos_weight")
        elif objective in ("squared_error", "gamma"):
            t.lose("scale_pos_weight", "only for 'logistic'; weight the rows labelled 1 instead")
    if objective == "quantile" and (quantiles := t.numbers("quantile_alpha")):
        t.put("quantile_alpha", sorted(set(quantiles)))
        if t.params["quantile_alpha"] != quantiles:
            t.lose(
                "quantile_alpha", "the predictions' columns are in the order of rising quantiles"
            )
    elif objective == "tweedie":
        conversions.tweedie(t)
    elif objective == "aft":
        t.put("aft_loss_distribution", t.value("aft_loss_distribution"))
        t.carry("aft_loss_distribution_scale")
    elif objective in _RANKING:
        _ranking(t)


def _ranking(t: Translation) -> None:
    top = t.whole("lambdarank_num_pair_per_sample", names.UNSET)
    top = names.TOP_PLACES if top == names.UNSET else top
    if t.word("lambdarank_pair_method", "topk mean") == "mean":
        t.lose("lambdarank_pair_method", "pairs are never drawn at random, so all of them count")
        top = 0
    t.put("lambdarank_truncation_level", top, "lambdarank_num_pair_per_sample")
    by_distance = t.params["objective"] == "lambdarank"
    if t.flag("lambdarank_score_normalization", True) != by_distance:
        reason = "'lambdarank' always divides by the scores' distance, and 'pairwise' never"
        t.lose("lambdarank_score_normalization", reason)
    t.lose_changed(names.LACKING_IN_RANKING)
    conversions.rescale(t, gradient=1, hessian=2)


def _base_score(t: Translation) -> None:
    name = "base_score" if "base_score" in t else "boost_from_average"
    scores = t.numbers("base_score") or ([] if t.flag("boost_from_average", True) else [0.5])
    # For softmax and logitraw, it is a raw score and no prediction.
    raw = t.params.get("objective") == "softmax" or t.value("objective") == "binary:logitraw"
    if scores and (raw or len(set(scores)) > 1):
        t.lose(name, "scores start at the constants that minimise the loss")
    elif scores:
        t.put("base_score", scores[0])


def _metric(t: Translation, theirs: Any) -> Any:
    if callable(theirs):
        return _function(theirs)
    theirs = str(theirs)
    word, at, setting = theirs.partition("@")
    if theirs in names.METRICS:
        return names.METRICS[theirs]
    if word in ("ndcg", "map", "tweedie-nloglik") and re.fullmatch(r"[0-9.]+", setting):
        return names.METRICS[word] + at + setting
    if theirs == "aucpr":
        t.lose("eval_metric", "'aucpr' became 'average_precision', which does not interpolate")
        return "average_precision"
    t.lose("eval_metric", f"there is no metric like {theirs!r}")
    return None


def _function(function: Any) -> Any:
    """Where we cannot tell which way is better, XGBoost's rule by the name decides."""
    metric = function if isinstance(function, Metric) else Metric(function)
    if metric.higher_is_better is not None:
        return function
    name = metric.name
    rises = name != "mape" and name.startswith(("auc", "pre", "map", "ndcg"))
    return Metric(function, name, higher_is_better=rises)


def _evaluation(t: Translation) -> None:
    metrics = [_metric(t, metric) for metric in t.items("eval_metric")]
    if not metrics and (top := t.params.get("lambdarank_truncation_level")):
        metrics = [f"ndcg@{top}"]
    t.put("eval_metric", conversions.metrics(t, "eval_metric", filter(None, metrics)) or None)
    t.carry("early_stopping_rounds")


def _placement(t: Translation) -> None:
    conversions.threads(t, "nthread")
    if callable(t.params.get("objective")):
        return
    device = str(t.value("device", "")).strip().lower()
    if re.fullmatch(r"cpu|(cuda|gpu)(:[0-9]+)?", device):
        t.put("device", device.replace("gpu", "cuda"))
    elif device and not device.startswith("sycl"):
        raise t.invalid("device", "cpu, cuda, cuda:N, gpu or gpu:N")
    if t.value("tree_method") == "gpu_hist" and t.params.get("device", "cpu") == "cpu":
        t.put("device", conversions.gpu(t.whole("gpu_id", -1)))
