"""What a fit takes over from its `init_model`."""

from collections.abc import Mapping
from typing import Any

from gbdt_gpu.data.encoding.arithmetic import arithmetic_of
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.ensemble.vector_leaves import with_scalar_leaves
from gbdt_gpu.inference.recorded import objective_of, params_of
from gbdt_gpu.metrics import find_metrics
from gbdt_gpu.objectives import STORED, Objective
from gbdt_gpu.params import SPECS, given_params, parse_params
from gbdt_gpu.params.parsing import OF_TWO_COLUMNS
from gbdt_gpu.params.table import OF_SECOND_FIT

# Where a choice is made anew, those that went with the old one are not inherited.
_GO_WITH = {
    "grow_policy": ("max_depth", "max_leaves", "colsample_bylevel", "colsample_bynode"),
    "booster": ("rate_drop", "skip_drop", "max_drop", "averaged_with"),
    "sampling": ("subsample", "top_rate", "other_rate"),
    "algorithm": ("line_search", "reg_lambda"),
    "enable_bundle": ("max_conflict_rate",),
    "early_stopping_rounds": ("early_stopping_min_delta",),
}
# With other values, an initial model's scores or its features would mean something else.
_FIXED_SCORES = "quantile_alpha", "aft_loss_distribution"
_FIXED = *_FIXED_SCORES, "zero_as_missing", "calendar_parts", "max_cat_pairs"


def _is_built_in(metric: str, init_model: Ensemble) -> bool:
    try:
        find_metrics([metric], objective_of(init_model).outputs)
    except ValueError:
        return False
    return True


def _inherited(init_model: Ensemble, new_params: Mapping[str, Any]) -> dict[str, Any]:
    recorded = params_of(init_model)
    left_behind = {"n_estimators", *new_params}
    if init_model.chose_rate:
        left_behind.add("learning_rate")  # `with_chosen_params` suits it to the new rounds
    if new_params.keys() & {"sampling", *OF_SECOND_FIT}:  # or half the trees would ignore them
        left_behind.add("averaged_with")
    if "scale_pos_weight" in new_params or "class_weight" in new_params:  # they would multiply
        left_behind.update(("scale_pos_weight", "class_weight"))
    for choice in _GO_WITH.keys() & new_params.keys():
        if SPECS[choice].check(choice, new_params[choice]) != recorded.get(choice):
            left_behind.update(_GO_WITH[choice])
    if callable(new_params.get("objective")):
        left_behind.update(STORED[init_model.objective].settings)
    inherited = {name: recorded[name] for name in SPECS.keys() & recorded.keys() - left_behind}
    # A model keeps only the name of a metric that was a function.
    if metrics := inherited.pop("eval_metric", None):
        stops_early = (inherited | dict(new_params)).get("early_stopping_rounds")
        if stops_early and not _is_built_in(metrics[-1], init_model):
            raise ValueError(
                f"init_model stopped early by its own metric {metrics[-1]!r}; "
                "pass that function again, or another eval_metric"
            )
        built_in = [name for name in metrics if _is_built_in(name, init_model)]
        inherited["eval_metric"] = built_in or None
    return inherited | {"objective": init_model.objective}


def with_inherited(params: Mapping[str, Any], init_model: Ensemble | None) -> dict[str, Any]:
    """`params` by their main names, with those of `init_model` where they give none."""
    new_params = given_params(params)
    if init_model is None:
        return new_params
    if init_model.classic:
        learner = init_model.classic.learner
        raise ValueError(f"init_model is of the learner {learner!r}, and cannot go on")
    recorded = params_of(init_model)
    if recorded.get("objective") == "custom" and "objective" not in new_params:
        raise ValueError("init_model has a custom objective; pass its function again")
    for name in OF_TWO_COLUMNS:
        if recorded.get(name) and new_params.get("interaction_constraints"):
            raise ValueError(f"init_model has {name}, so it takes no interaction_constraints")
    merged = _inherited(init_model, new_params) | new_params
    before = parse_params({name: recorded.get(name) for name in _FIXED})
    after = parse_params(merged)
    for name in _FIXED:
        if getattr(before, name) not in (None, getattr(after, name)):
            raise ValueError(f"init_model has {name} {getattr(before, name)}, which cannot change")
    arithmetic = arithmetic_of(after, init_model.n_features, init_model.feature_names)
    if arithmetic != init_model.encoding.arithmetic:
        had = recorded.get("arithmetic_features", [])
        raise ValueError(f"init_model has arithmetic_features {had}, which cannot change")
    if recorded.get("booster") == "rf" != after.booster:
        raise ValueError("init_model has booster 'rf', and can go on only with that")
    return merged


def with_leaves_for(objective: Objective, init_model: Ensemble) -> Ensemble:
    """All trees of a model have one kind of leaf."""
    if not objective.has_vector_leaves:
        return with_scalar_leaves(init_model)
    if init_model.trees and init_model.leaf_vectors is None:
        raise ValueError(
            "init_model has a tree for each output, so multi_strategy must stay "
            "'one_output_per_tree'"
        )
    return init_model
