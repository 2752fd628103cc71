"""LightGBM's parameters as ours. Each step converts one group of them."""

import math
from collections.abc import Mapping
from typing import Any

from scipy.special import lambertw

from gbdt_gpu.interop.params import conversions
from gbdt_gpu.interop.params.translation import Translation
from gbdt_gpu.params.columns import read_groups, structure
from gbdt_gpu.params.peers import lightgbm as names
from gbdt_gpu.params.peers.library import decoded

# What each objective predicts from a raw score of 0.
_AT_ZERO = {
    **dict.fromkeys(("squared_error", "l1", "huber", "quantile"), 0.0),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), 1.0),
    "logistic": 0.5,
}
_ALPHA = 0.9


def params_from_lightgbm(params: Mapping[str, Any], *, strict: bool = False) -> dict[str, Any]:
    """Translate LightGBM's parameters into those of `train` and of our estimators.

    Where a default differs between the libraries, the result holds LightGBM's, so that it trains
    much the same model. For three or more classes, `params` should hold `num_class`, on which the
    conversion of the learning rate and the penalties depends.

    Parameters
    ----------
    params : dict
        LightGBM's parameters under any of their names, or an estimator's `get_params()`.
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
    >>> params = gg.interop.params_from_lightgbm({"objective": "binary", "num_leaves": 63})
    >>> params["objective"], params["grow_policy"], params["max_leaves"]
    ('logistic', 'leafwise', 63)
    """
    return translation(params).finish(strict)


def translation(params: Mapping[str, Any]) -> Translation:
    """Unfinished, so that nothing has yet been said of what was lost."""
    t = Translation(names.LIGHTGBM, params)
    objective = _objective(t)
    _trees(t)
    _booster(t)
    _sampling(t, objective)
    _seeds(t)
    _constraints(t)
    _columns(t)
    _class_weights(t, objective)
    _loss_settings(t, objective)
    _evaluation(t, objective)
    _placement(t)
    t.lose_changed(names.LACKING)
    return t


def _objective(t: Translation) -> str | None:
    """Sets ours, and returns LightGBM's name for it, if it has one."""
    theirs = t.value("objective")
    if callable(theirs):
        conversions.custom_objective(t, theirs)
        return None
    if theirs is None:
        # The estimator chooses, unless the other parameters show which it would be.
        classes = t.whole("num_class", 1)
        weighted = t.flag("is_unbalance") or t.differs("scale_pos_weight", 1)
        if classes < 2 and not weighted:
            return None
        theirs = "multiclass" if classes > 2 else "binary"
    word = theirs.strip().lower() if isinstance(theirs, str) else theirs
    conversions.named_objective(t, word)
    return word


def _trees(t: Translation) -> None:
    t.put("grow_policy", "leafwise")
    if t.whole("num_leaves", 31) < 2:
        raise t.invalid("num_leaves", "at least 2")
    t.carry("num_leaves", "max_leaves", 31)
    t.put("max_depth", max(0, t.whole("max_depth", 0)))
    t.carry("num_iterations", "n_estimators", 100)
    t.carry("learning_rate", default=0.1)
    t.carry("lambda_l2", "reg_lambda", 0.0)
    t.carry("lambda_l1", "reg_alpha")
    t.carry("min_gain_to_split", "gamma")
    t.carry("min_sum_hessian_in_leaf", "min_child_weight", 1e-3)
    t.carry("min_data_in_leaf", "min_child_samples", 20)
    step = t.number("max_delta_step", 0)
    conversions.step_limit(t, step if step > 0 else None)
    conversions.bins(t)


def _boosting(t: Translation) -> str:
    return t.word("boosting", "gbdt gbrt goss dart rf random_forest")


def _booster(t: Translation) -> None:
    if _boosting(t) in ("rf", "random_forest"):
        # LightGBM's forests ignore the learning rate.
        t.params |= {"booster": "rf", "learning_rate": 1.0, "subsample": 1.0}
    elif _boosting(t) == "dart":
        t.put("booster", "dart")
        t.carry("drop_rate", "rate_drop")
        t.carry("skip_drop")
        if "max_drop" in t:
            t.put("max_drop", max(0, t.whole("max_drop")))
        if not t.flag("xgboost_dart_mode"):
            t.lose("xgboost_dart_mode", "always true here, so a new tree weighs more")
        if not t.flag("uniform_drop"):
            t.lose("uniform_drop", "always true here, so rounds are dropped whatever their weight")


def _sampling(t: Translation, objective: str | None) -> None:
    t.carry("feature_fraction", "colsample_bytree")
    t.carry("feature_fraction_bynode", "colsample_bynode")
    if "goss" in (_boosting(t), t.word("data_sample_strategy", "bagging goss")):
        t.put("sampling", "goss")
        t.carry("top_rate")
        t.carry("other_rate")
    # Without a frequency, LightGBM ignores all the fractions.
    if (frequency := t.whole("bagging_freq", 0)) <= 0:
        return
    t.carry("bagging_fraction", "subsample")
    for name in ("pos_bagging_fraction", "neg_bagging_fraction"):
        if t.differs(name, 1) and (objective == "binary" or "objective" not in t):
            t.lose(name, "both classes are drawn alike")
    if t.differs("bagging_fraction", 1):
        if frequency > 1:
            t.lose("bagging_freq", "rows are drawn anew in every round")
        if t.flag("bagging_by_query"):
            t.lose("bagging_by_query", "rows are drawn one by one")


def _seeds(t: Translation) -> None:
    """Each source of chance has its own seed there. The first that is set and used is ours."""
    ours = t.params
    columns = min(ours.get("colsample_bytree", 1), ours.get("colsample_bynode", 1))
    for name, default, used in (
        ("seed", None, True),
        ("bagging_seed", 3, ours.get("subsample", 1) < 1 or "sampling" in ours),
        ("feature_fraction_seed", 2, columns < 1),
        ("drop_seed", 4, ours.get("booster") == "dart"),
    ):
        if used and t.differs(name, default):
            seed = conversions.seed(t, name)
            if ours.setdefault("random_state", seed) != seed:
                t.lose(name, "one random_state seeds all sampling")
    if "random_state" not in ours and t.differs("data_random_seed", 1):
        t.put("random_state", conversions.seed(t, "data_random_seed"))


def _constraints(t: Translation) -> None:
    directions = t.numbers("monotone_constraints")
    if any(directions):
        t.put("monotone_constraints", directions)
        t.lose_changed(names.LACKING_IF_MONOTONE)
    if (theirs := t.value("interaction_constraints")) is None:
        return
    name = "interaction_constraints"
    if isinstance(theirs, str):
        # LightGBM's own text, "[0,1],[2,3]", has no outer brackets.
        bare = not theirs.replace(" ", "").startswith("[[")
        theirs = structure(name, f"[{theirs}]" if bare else theirs, "[0,1],[2,3]")
    groups = read_groups(name, theirs)
    t.put(name, groups)
    grouped = {column for group in groups for column in group if isinstance(column, int)}
    if grouped and len(grouped) < max(max(grouped) + 1, len(directions)):
        t.lose(name, "a column in no list is still used, though alone; drop it from X")


def _columns(t: Translation) -> None:
    theirs, columns = t.value("categorical_feature"), t.items("categorical_feature")
    if isinstance(theirs, str) and theirs.startswith("name:"):
        columns = [column.strip() for column in theirs.removeprefix("name:").split(",")]
    elif isinstance(theirs, str):
        columns = [] if theirs == "auto" else [decoded(column) for column in columns]
    t.put("categorical_features", columns or None, "categorical_feature")
    for name in ("max_cat_to_onehot", "cat_smooth", "enable_bundle"):
        t.carry(name)
    if t.flag("use_missing", True):
        t.carry("zero_as_missing")
    else:
        t.lose("use_missing", "NaN is always missing; replace it by zero in X")


def _class_weights(t: Translation, objective: str | None) -> None:
    t.put("class_weight", t.value("class_weight"))
    if objective != "binary":
        return
    if t.differs("scale_pos_weight", 1):
        if t.flag("is_unbalance"):
            raise ValueError(f"give only one of {t.spelled('is_unbalance')} and scale_pos_weight")
        t.carry("scale_pos_weight")
    elif t.flag("is_unbalance") and "class_weight" in t:
        t.lose("is_unbalance", "only class_weight applies")
    elif t.flag("is_unbalance"):
        t.put("class_weight", "balanced")


def _loss_settings(t: Translation, objective: str | None) -> None:
    ours = names.OBJECTIVES.get(objective or "")
    if objective == "binary":
        if (slope := t.number("sigmoid", 1)) <= 0:
            raise t.invalid("sigmoid", "above 0")
        conversions.rescale(t, gradient=slope, hessian=slope**2, score=slope)
    elif ours == "softmax":
        _softmax(t)
    elif ours == "poisson":
        _poisson(t)
    elif ours == "tweedie":
        conversions.tweedie(t)
    elif ours in ("huber", "quantile"):
        name = "huber_delta" if ours == "huber" else "quantile_alpha"
        t.put(name, t.number("alpha", _ALPHA), "alpha")
    elif ours == "lambdarank":
        _ranking(t)
    elif "objective" not in t:
        t.lose_changed({"sigmoid": (1, "it can be converted only if the objective is given")})
    takes_root = t.params.get("objective") in (None, "squared_error", "l1", "quantile")
    if t.flag("reg_sqrt") and takes_root:
        t.lose("reg_sqrt", "fit the square root of y, and square the predictions")
    if not t.flag("boost_from_average", True):
        if ours in _AT_ZERO:
            t.put("base_score", _AT_ZERO[ours])
        elif ours == "softmax" or "objective" not in t:
            t.lose("boost_from_average", "scores start at the constants that minimise the loss")


def _softmax(t: Translation) -> None:
    """LightGBM's hessian is K / (K - 1) * p * (1 - p), and ours is 2 * p * (1 - p)."""
    if "num_class" not in t:
        t.lose("num_class", "not given, so the learning rate and penalties are not rescaled")
    elif (classes := t.whole("num_class")) < 2:
        raise t.invalid("num_class", "at least 2 for objective 'multiclass'")
    else:
        conversions.rescale(t, gradient=1, hessian=classes / (2 * (classes - 1)))


def _poisson(t: Translation) -> None:
    """LightGBM multiplies the hessian by exp(poisson_max_delta_step), and clips no leaf for it.

    Our max_delta_step s does both. So it serves only as the limit, and the rest is rescaled. The
    limit m there must be s = m * exp(damping - s) here, which Lambert's W solves.
    """
    if not 0 < (damping := t.number("poisson_max_delta_step", 0.7)) < 100:
        raise t.invalid("poisson_max_delta_step", "above 0 and below 100")
    step = lambertw(t.params.setdefault("max_delta_step", 0.0) * math.exp(damping)).real
    conversions.rescale(t, gradient=1, hessian=math.exp(damping - step))


def _ranking(t: Translation) -> None:
    t.carry("lambdarank_truncation_level")
    t.lose_changed(names.LACKING_IN_RANKING)
    if any(gain != 2**label - 1 for label, gain in enumerate(t.numbers("label_gain"))):
        t.lose("label_gain", "a row's gain is always 2^label - 1")


def _metrics(t: Translation, word: str) -> list[str]:
    """Ours for one of LightGBM's, whose settings are parameters of their own."""
    ours = names.METRICS.get(word)
    if ours in ("ndcg", "map"):
        return [f"{ours}@{top}" for top in sorted(t.numbers("eval_at")) or range(1, 6)]
    if ours in ("pinball", "huber"):
        return [f"{ours}@{t.number('alpha', _ALPHA)}"]
    if ours == "tweedie_deviance":
        return [f"{ours}@{conversions.tweedie_power(t)}"]
    if ours == "merror" and t.differs("multi_error_top_k", 1):
        t.lose("multi_error_top_k", "merror counts only the likeliest class")
    if ours is None and word not in names.NO_METRIC:
        t.lose("metric", f"there is no metric like {word!r}")
    return [ours] if ours else []


def _evaluation(t: Translation, objective: str | None) -> None:
    words = [str(word).strip().lower() for word in t.items("metric")]
    if not words and (objective or "eval_at" in t):
        words = [objective or "ndcg"]
    metrics = conversions.metrics(t, "metric", [m for word in words for m in _metrics(t, word)])
    if t.flag("first_metric_only"):
        metrics = metrics[1:] + metrics[:1]
    t.put("eval_metric", metrics or None)
    # LightGBM never stops DART early.
    if t.whole("early_stopping_round", 0) > 0 and _boosting(t) != "dart":
        t.carry("early_stopping_round", "early_stopping_rounds")
        t.carry("early_stopping_min_delta")
        if len(metrics) > 1 and not t.flag("first_metric_only"):
            t.lose("first_metric_only", f"early stopping watches only the last, {metrics[-1]!r}")


def _placement(t: Translation) -> None:
    conversions.threads(t, "num_threads")
    if "device_type" in t and not callable(t.params.get("objective")):
        on_cpu = t.word("device_type", "cpu gpu cuda") == "cpu"
        t.put("device", "cpu" if on_cpu else conversions.gpu(t.whole("gpu_device_id", -1)))
