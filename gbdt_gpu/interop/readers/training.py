"""The parameters of an imported model's training, which training on from it inherits.

Only those are kept that shape a tree or weight the loss. The rounds, the metrics, the seeds and the
device belong to a run, and the bins are made anew.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gbdt_gpu.data.table.spellings import number_in
from gbdt_gpu.interop.constraints import INTERACTION, MONOTONE, by_position
from gbdt_gpu.interop.params import from_lightgbm, from_xgboost
from gbdt_gpu.interop.params.translation import Translation, decoded
from gbdt_gpu.interop.readers.lightgbm_text import Text
from gbdt_gpu.interop.readers.xgboost_fields import optional, whole
from gbdt_gpu.interop.readers.xgboost_saved import Saved
from gbdt_gpu.params import parse_params

_INHERITED = (
    *("learning_rate", "grow_policy", "max_depth", "max_leaves", "max_delta_step"),
    *("reg_lambda", "reg_alpha", "gamma", "min_child_weight", "min_child_samples"),
    *("subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode"),
    *("sampling", "top_rate", "other_rate", "max_cat_to_onehot", "cat_smooth", "class_weight"),
)
# A booster that was loaded from a file reports these, whatever it was trained with.
_XGBOOST_DEFAULTS = {
    **{"learning_rate": 0.3, "grow_policy": "depthwise", "max_depth": 6, "max_leaves": 0},
    **{"reg_lambda": 1, "reg_alpha": 0, "gamma": 0, "min_child_weight": 1, "max_delta_step": 0},
    **dict.fromkeys(("subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode"), 1),
    "max_cat_to_onehot": 4,
}
_LIGHTGBM_NAMES = (
    *("objective", "num_class", "sigmoid", "poisson_max_delta_step", "is_unbalance", "boosting"),
    *("learning_rate", "num_leaves", "max_depth", "max_delta_step", "lambda_l1", "lambda_l2"),
    *("min_gain_to_split", "min_sum_hessian_in_leaf", "min_data_in_leaf"),
    *("feature_fraction", "feature_fraction_bynode", "bagging_fraction", "bagging_freq"),
    *("data_sample_strategy", "top_rate", "other_rate", "max_cat_to_onehot", "cat_smooth"),
)


def constraints(
    given: Mapping[str, Any], n_columns: int, names: Sequence[str] | None
) -> dict[str, Any]:
    """As our parameters. In the other libraries, a number is always a position."""
    has_numbered_names = any(number_in(name) is not None for name in names or ())
    try:
        params = by_position(given, n_columns, None if has_numbered_names else names)
    except TypeError as error:
        raise ValueError(error) from error
    if names and has_numbered_names and INTERACTION in params:
        params[INTERACTION] = [[names[at] for at in group] for group in params[INTERACTION]]
    return params


def _inherited(
    translate: Callable[[Mapping[str, Any]], Translation], theirs: Mapping[str, Any]
) -> dict[str, Any]:
    """They were tuned together, so none is kept if one has no equal here."""
    try:
        ours = translate(theirs).params
        kept = {name: ours[name] for name in _INHERITED if name in ours}
        parse_params(kept)
    except (ValueError, TypeError):
        return {}
    return kept


def _tree_settings(config: Any) -> dict[str, Any]:
    """From XGBoost's `save_config`. Before 2.0, each updater has them."""
    booster = optional(optional(config, "learner", {}), "gradient_booster", {})
    booster = optional(booster, "gbtree", booster)
    if "tree_train_param" in booster or not isinstance(booster.get("updater"), dict):
        return optional(booster, "tree_train_param", {})  # type: ignore[no-any-return]
    updaters = [each for each in booster["updater"].values() if isinstance(each, dict)]
    return optional(updaters[0], "train_param", {}) if updaters else {}


def _as_written(value: Any) -> Any:
    """XGBoost prints the float32 of 0.1 as 0.100000001."""
    number = decoded(value)
    return float(str(np.float32(number))) if isinstance(number, float) else number


def _unless_default(settings: Mapping[str, Any], objective: str) -> dict[str, Any]:
    """XGBoost's parameters of trees; or none, if nothing shows that they are those of training."""
    defaults = _XGBOOST_DEFAULTS | ({"max_delta_step": 0.7} if objective == "count:poisson" else {})
    theirs = {
        name: default if settings.get(name) is None else _as_written(settings[name])
        for name, default in defaults.items()
    }
    return {} if theirs in (defaults, _XGBOOST_DEFAULTS) else theirs


def of_xgboost(saved: Saved) -> tuple[dict[str, Any], dict[str, Any]]:
    """Our parameters, and the constraints as XGBoost has them."""
    settings, arguments = _tree_settings(saved.config), saved.estimator or {}
    limits: dict[str, Any] = {}
    for name in (MONOTONE, INTERACTION):
        for value in (settings.get(name), arguments.get(name)):
            if value is not None and not (isinstance(value, str) and value in ("", "()")):
                limits.setdefault(name, value.tolist() if isinstance(value, np.ndarray) else value)
    theirs = _unless_default(settings, saved.objective) or _unless_default(
        arguments, saved.objective
    )
    # A forest's rate and samples would not suit the boosted rounds that its trees become.
    if not theirs or whole(saved.model["gbtree_model_param"], "num_parallel_tree", 1) > 1:
        return {}, limits
    return _inherited(from_xgboost.translation, theirs | {"objective": saved.objective}), limits


def _class_weight(source: Any) -> Any:
    """Only a live classifier of LightGBM has it. A model keeps it by the classes' numbers."""
    weights = getattr(source, "class_weight", None)
    if not isinstance(weights, Mapping):
        return weights
    labels = enumerate(getattr(source, "classes_", ()))
    return {number: weights[label] for number, label in labels if label in weights} or None


def of_lightgbm(text: Text, source: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Our parameters, and the constraints as LightGBM has them."""
    limits: dict[str, Any] = {}
    params = text.params
    if directions := text.header.get(MONOTONE, "").replace(" ", ",") or params.get(MONOTONE):
        limits[MONOTONE] = f"[{directions}]"
    if groups := params.get(INTERACTION, "").replace(" ", ""):
        limits[INTERACTION] = groups if groups.startswith("[[") else f"[{groups}]"
    if "learning_rate" not in params:  # as in a file that was exported from here
        return {}, limits
    theirs: dict[str, Any] = {name: params[name] for name in _LIGHTGBM_NAMES if name in params}
    if theirs.get("objective") == "custom":
        del theirs["objective"]
        theirs |= {"num_class": None, "is_unbalance": None}
    theirs["class_weight"] = _class_weight(source)
    return _inherited(from_lightgbm.translation, theirs), limits
