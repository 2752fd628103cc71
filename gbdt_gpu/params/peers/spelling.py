"""Parameters that have no name in our table: each is converted, dropped or refused with advice."""

import inspect
import math
import numbers
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from gbdt_gpu.params.peers import lightgbm, xgboost
from gbdt_gpu.params.spec import suggestion
from gbdt_gpu.params.table import SPECS

_OURS = {alias: name for name, spec in SPECS.items() for alias in (name, *spec.aliases)}
# Each spelling of a peer's, with that library's main name for it.
_THEIRS = {**xgboost.XGBOOST.names, **lightgbm.LIGHTGBM.names}
# Every name that means just what one of our parameters does, with that parameter.
NAMES = {key: _OURS[main] for key, main in _THEIRS.items() if main in _OURS} | _OURS

_TRANSLATORS = "gg.interop.params_from_xgboost and params_from_lightgbm translate whole dicts"
_SEEDS = "bagging_seed", "feature_fraction_seed", "drop_seed", "data_random_seed"
_BY_COLUMNS = "write interaction_constraints, a list of lists of columns"
_SAMPLING = "subsample below 1 draws new rows in every round"

# By their main names: the values that describe what is done here anyway, and advice for others.
_LACKING: dict[str, tuple[tuple[Any, ...], str]] = {
    name: ((usual,), advice)
    for table in (
        *(xgboost.LACKING, xgboost.LACKING_IN_DART, xgboost.LACKING_IN_RANKING),
        *(lightgbm.LACKING, lightgbm.LACKING_IF_MONOTONE, lightgbm.LACKING_IN_RANKING),
    )
    for name, (usual, advice) in table.items()
} | {
    "alpha": (
        (),
        "it is ambiguous: the L1 penalty in XGBoost, and a loss's parameter in LightGBM; "
        "write reg_alpha, quantile_alpha or huber_delta",
    ),
    "bagging_by_query": ((False,), "subsample draws rows, and not queries"),
    "boost_from_average": ((True,), "write base_score, the prediction before any tree"),
    "enable_categorical": ((True, False), ""),
    "eval_at": ((), "write the places in the metrics' names, as in eval_metric=['ndcg@5']"),
    "feature_types": ((), "write categorical_features, a list of columns"),
    "gpu_device_id": ((-1,), "write device='cuda:N'"),
    "gpu_id": ((-1,), "write device='cuda:N'"),
    "huber_slope": ((), "write huber_delta, with objective='huber'"),
    "importance_type": (
        ("gain", "total_gain"),
        "feature_importances_ is the share of the gain; call model_.importance('splits')",
    ),
    "interaction_cst": ((), f"{_BY_COLUMNS}; one that is in no list is then used alone"),
    "label_gain": ((), "a row's gain is always 2^label - 1"),
    "lambdarank_pair_method": (("topk",), "write lambdarank_truncation_level, or 0 for all pairs"),
    "multi_error_top_k": ((1,), "write a gg.Metric of your own"),
    "neg_bagging_fraction": ((1,), "write subsample and class_weight"),
    "num_parallel_tree": ((1,), "write booster='rf' and n_estimators for a random forest"),
    "pos_bagging_fraction": ((1,), "write subsample and class_weight"),
    "poisson_max_delta_step": ((), "write max_delta_step"),
    "reg_sqrt": ((False,), "take the square root of y yourself"),
    "sampling_method": (("uniform",), "the nearest is sampling='goss'"),
    "scoring": (("loss",), "write eval_metric, as in eval_metric='auc'"),
    "uniform_drop": ((True,), "all rounds are equally likely to be dropped"),
    "use_missing": ((True,), "NaN is always a missing value"),
    "warm_start": ((False,), "only the estimators have it; pass init_model"),
}

Ours = dict[str, Any]


def _warn_idle(key: str, reason: str = "") -> None:
    package = str(Path(__file__).parents[2])
    frames = (frame.filename.startswith(package) for frame in inspect.stack(context=0))
    depth = next((depth for depth, is_ours in enumerate(frames, 1) if not is_ours), 1)
    message = f"parameter {key!r} means nothing here, and is ignored"
    warnings.warn(f"{message}: {reason}" if reason else message, UserWarning, stacklevel=depth)


def _refusal(key: str, value: Any, advice: str) -> ValueError:
    return ValueError(f"parameter {key}={value!r:.40} does not exist here: {advice}")


def _tree_method(key: str, value: Any, known: Mapping[str, Any]) -> Ours:
    if value in ("exact", "approx"):
        raise _refusal(key, value, "trees always grow on histograms; write 'hist', with max_bin")
    if value not in ("auto", "hist", "gpu_hist"):
        raise ValueError(f"{key} must be 'hist', got {value!r}")
    return {"device": "cuda"} if value == "gpu_hist" and "device" not in known else {}


def _missing(key: str, value: Any, known: Mapping[str, Any]) -> Ours:
    if isinstance(value, numbers.Real) and (value == 0 or math.isnan(value)):
        return {"zero_as_missing": True} if value == 0 else {}
    raise _refusal(key, value, "replace that value with NaN in X")


def _bagging_freq(key: str, value: Any, known: Mapping[str, Any]) -> Ours:
    if value == 0 and known.get("subsample", 1) != 1:
        raise _refusal(key, value, f"{_SAMPLING}; for no sampling, write subsample=1")
    if value not in (0, 1):
        _warn_idle(key, _SAMPLING)
    return {}


def _seed(key: str, value: Any, known: Mapping[str, Any]) -> Ours:
    if "random_state" not in known:
        return {"random_state": value}
    if known["random_state"] != value:
        _warn_idle(key, "random_state seeds all sampling")
    return {}


def _is_unbalance(key: str, value: Any, known: Mapping[str, Any]) -> Ours:
    if str(value).lower() in ("false", "0"):
        if known.get("class_weight") == "balanced":  # which an earlier True may have set
            raise _refusal(key, value, "write only class_weight, as None or 'balanced'")
        return {}
    if known.get("class_weight", "balanced") != "balanced" or "scale_pos_weight" in known:
        raise ValueError(f"give only one of {key}, class_weight and scale_pos_weight")
    return {"class_weight": "balanced"}


def _early_stopping(key: str, value: Any, known: Mapping[str, Any]) -> Ours:
    """A switch in scikit-learn, and the number of rounds in LightGBM."""
    if isinstance(value, str):
        raise _refusal(key, value, "write early_stopping_rounds=10, or 0 for none")
    if value is True:
        return {"early_stopping_rounds": known.get("early_stopping_rounds") or 10}
    if value is False:  # with which scikit-learn ignores the others
        unused = dict.fromkeys(("validation_fraction", "early_stopping_min_delta"))
        return {"early_stopping_rounds": 0, **unused}
    return {"early_stopping_rounds": value}


# Each takes the name as it was written, its value, and our parameters so far; and gives changes.
_CONVERSIONS: dict[str, Callable[[str, Any, Mapping[str, Any]], Ours]] = {
    "bagging_freq": _bagging_freq,
    "early_stopping": _early_stopping,
    "is_unbalance": _is_unbalance,
    "missing": _missing,
    "tree_method": _tree_method,
    **dict.fromkeys(_SEEDS, _seed),
}
del NAMES["early_stopping"]
# It keeps its name until the fit, since the metrics may yet be given there.
NAMES["first_metric_only"] = "first_metric_only"


def converted(key: Any, value: Any, known: Mapping[str, Any]) -> Ours:
    """The changes to our parameters, `known`, for a key that is not among `NAMES`."""
    main = key if key in _CONVERSIONS else _THEIRS.get(key, key)
    if main not in _THEIRS and main not in _LACKING:
        hint = suggestion(str(key), _OURS) or "; help(gbdt_gpu.train) lists the parameters"
        raise ValueError(f"unknown parameter {key!r}{hint}")
    if value is None:
        return {}
    if main in _CONVERSIONS:
        return _CONVERSIONS[main](key, value, known)
    if main in _LACKING:
        usual, advice = _LACKING[main]
        if not isinstance(value, str | numbers.Real) or value not in usual:
            raise _refusal(key, value, advice)
    elif main in xgboost.NO_EFFECT or main in lightgbm.NO_EFFECT:
        _warn_idle(key)
    else:
        raise _refusal(key, value, _TRANSLATORS)
    return {}


_OBJECTIVES = {**xgboost.OBJECTIVES, **lightgbm.OBJECTIVES}
_OBJECTIVE_ADVICE = {
    **{word: f"write {ours!r}" for word, ours in _OBJECTIVES.items()},
    **xgboost.REFUSED_OBJECTIVES,
    **lightgbm.REFUSED_OBJECTIVES,
    "binary:logitraw": "write 'logistic', and predict with raw=True",
    "log_loss": "write 'logistic' for two classes, or 'softmax' for more",
}
_METRIC_ADVICE = {
    **{word: f"write {ours!r}" for word, ours in {**xgboost.METRICS, **lightgbm.METRICS}.items()},
    **dict.fromkeys(("None", *lightgbm.NO_METRIC), "leave it out, or give your own function"),
    "accuracy": "write 'error'",
    "auc_mu": "the nearest is 'auc'",
    "mphe": "the nearest is 'huber'",
    "pre": "the nearest is 'map'",
    "r2": "write 'mse', or pass scikit-learn's r2_score",
}


def advice_on_objective(word: str) -> str | None:
    return _OBJECTIVE_ADVICE.get(word)


def advice_on_metric(word: str) -> str | None:
    return _METRIC_ADVICE.get(word)
