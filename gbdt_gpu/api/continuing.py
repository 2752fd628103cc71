"""What a fit takes over from its `init_model`."""

import os
from collections.abc import Mapping
from typing import Any

from gbdt_gpu.api.model import Model, load
from gbdt_gpu.api.prediction import objective_of
from gbdt_gpu.metrics import find_metrics
from gbdt_gpu.objectives import STORED
from gbdt_gpu.params import SPECS, parse_params, resolve_aliases

# Where a choice is made anew, those that went with the old one are not inherited.
_GO_WITH = {
    "grow_policy": ("max_depth", "max_leaves", "colsample_bylevel", "colsample_bynode"),
    "booster": ("rate_drop", "skip_drop", "max_drop"),
    "sampling": ("subsample", "top_rate", "other_rate"),
    "algorithm": ("line_search", "reg_lambda"),
    "enable_bundle": ("max_conflict_rate",),
    "early_stopping_rounds": ("early_stopping_min_delta",),
}
# With other values, an initial model's scores would mean something else.
_FIXED = (
    "quantile_alpha",
    "aft_loss_distribution",
    "zero_as_missing",
    "calendar_parts",
    "max_cat_pairs",
)


def as_model(given: Any) -> Model | None:
    """From a model, a fitted estimator or a file."""
    given = getattr(given, "model_", given)
    if given is None or isinstance(given, Model):
        return given
    if not isinstance(given, str | os.PathLike):
        raise TypeError(f"init_model must be a Model or its file, got {type(given).__name__}")
    return load(given)


def _is_built_in(metric: str, initial: Model) -> bool:
    try:
        find_metrics([metric], objective_of(initial._ensemble).outputs)
    except ValueError:
        return False
    return True


def _inherited(initial: Model, given: Mapping[str, Any]) -> dict[str, Any]:
    recorded = initial.params
    left_behind = {"n_estimators", *given}
    if initial._ensemble.chose_rate:
        left_behind.add("learning_rate")  # `chosen_after` suits it to the new rounds
    if "scale_pos_weight" in given or "class_weight" in given:  # together they would multiply
        left_behind.update(("scale_pos_weight", "class_weight"))
    for choice, others in _GO_WITH.items():
        if choice in given and SPECS[choice].check(choice, given[choice]) != recorded.get(choice):
            left_behind.update(others)
    if callable(given.get("objective")):
        left_behind.update(STORED[initial.objective].settings)
    inherited = {name: recorded[name] for name in SPECS.keys() & recorded.keys() - left_behind}
    # A model keeps only the name of a metric that was a function.
    if metrics := inherited.pop("eval_metric", None):
        stops_early = (inherited | dict(given)).get("early_stopping_rounds")
        if stops_early and not _is_built_in(metrics[-1], initial):
            raise ValueError(
                f"init_model stopped early by its own metric {metrics[-1]!r}; "
                "pass that function again, or another eval_metric"
            )
        inherited["eval_metric"] = [name for name in metrics if _is_built_in(name, initial)] or None
    return inherited | {"objective": initial.objective}


def continuing(params: Mapping[str, Any], initial: Model | None) -> dict[str, Any]:
    """`params`, with an initial model's parameters where they give none."""
    if not isinstance(params, Mapping) or initial is None:
        parse_params(params)
    given = {name: value for name, value in resolve_aliases(params).items() if value is not None}
    if initial is None:
        return given
    if initial._ensemble.classic:
        raise ValueError(f"init_model is of the learner {initial.learner!r}, and cannot go on")
    recorded = initial.params
    if recorded.get("objective") == "custom" and "objective" not in given:
        raise ValueError("init_model has a custom objective; pass its function again")
    if recorded.get("max_cat_pairs") and given.get("interaction_constraints"):
        raise ValueError("init_model has max_cat_pairs, so it takes no interaction_constraints")
    merged = _inherited(initial, given) | given
    before, after = (
        parse_params({name: recorded.get(name) for name in _FIXED}),
        parse_params(merged),
    )
    for name in _FIXED:
        if getattr(before, name) not in (None, getattr(after, name)):
            raise ValueError(f"init_model has {name} {getattr(before, name)}, which cannot change")
    if recorded.get("booster") == "rf" != after.booster:
        raise ValueError("init_model has booster 'rf', and can go on only with that")
    return merged
