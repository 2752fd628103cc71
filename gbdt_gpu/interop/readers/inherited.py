"""The parameters of an imported model's training, which training on from it inherits.

Only those are kept that shape a tree or weight the loss. The rounds, the metrics, the seeds and the
device belong to a run, and the bins are made anew.
"""

from collections.abc import Callable, Mapping
from itertools import product
from typing import Any

import numpy as np

from gbdt_gpu.ensemble.checks import convert
from gbdt_gpu.interop.constraints import INTERACTION, MONOTONE
from gbdt_gpu.interop.params import from_lightgbm, from_xgboost
from gbdt_gpu.interop.params.translation import Translation
from gbdt_gpu.interop.readers.lightgbm_text import Text
from gbdt_gpu.params import parse_params
from gbdt_gpu.params.peers.library import decoded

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

    def part(document: Any, key: str) -> dict[str, Any]:
        return convert(convert(document, dict).get(key, {}), dict)

    booster = part(part(config, "learner"), "gradient_booster")
    booster = part(booster, "gbtree") or booster
    if "tree_train_param" in booster or not isinstance(booster.get("updater"), dict):
        return part(booster, "tree_train_param")
    updaters = (updater for updater in booster["updater"].values() if isinstance(updater, dict))
    return part(next(updaters, {}), "train_param")


def as_typed(value: Any) -> Any:
    """A number as the user typed it: XGBoost prints the float32 of 0.1 as 0.100000001."""
    number = decoded(value)
    return float(str(np.float32(number))) if isinstance(number, float) else number


def of_xgboost(
    config: Any, arguments: Mapping[str, Any], objective: str
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Our parameters, and XGBoost's constraints; from its config or an estimator's `arguments`."""
    sources, constraints = (_tree_settings(config), arguments), dict[str, Any]()
    for name, settings in product((MONOTONE, INTERACTION), sources):
        value = settings.get(name)
        value = value.tolist() if isinstance(value, np.ndarray) else value
        if value not in (None, "", "()"):
            constraints.setdefault(name, value)
    defaults = _XGBOOST_DEFAULTS | ({"max_delta_step": 0.7} if objective == "count:poisson" else {})
    for settings in sources:
        theirs = {
            name: default if settings.get(name) is None else as_typed(settings[name])
            for name, default in defaults.items()
        }
        # Only a value that is no default shows that these are the parameters of training.
        if theirs not in (defaults, _XGBOOST_DEFAULTS):
            theirs["objective"] = objective
            return _inherited(from_xgboost.translation, theirs), constraints
    return {}, constraints


def _class_weight(source: Any) -> Any:
    """Only a live classifier of LightGBM has it. A model keeps it by the classes' numbers."""
    weights = getattr(source, "class_weight", None)
    if not isinstance(weights, Mapping):
        return weights
    labels = enumerate(getattr(source, "classes_", ()))
    return {number: weights[label] for number, label in labels if label in weights} or None


def of_lightgbm(text: Text, source: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Our parameters, and the constraints as LightGBM has them."""
    params, constraints = text.params, {}
    if directions := text.header.get(MONOTONE, "").replace(" ", ",") or params.get(MONOTONE):
        constraints[MONOTONE] = f"[{directions}]"
    if groups := params.get(INTERACTION, "").replace(" ", ""):
        constraints[INTERACTION] = groups if groups.startswith("[[") else f"[{groups}]"
    if "learning_rate" not in params:  # as in a file that was exported from here
        return {}, constraints
    theirs: dict[str, Any] = {name: params[name] for name in _LIGHTGBM_NAMES if name in params}
    if theirs.get("objective") == "custom":
        del theirs["objective"]
        theirs |= {"num_class": None, "is_unbalance": None}
    theirs["class_weight"] = _class_weight(source)
    return _inherited(from_lightgbm.translation, theirs), constraints
