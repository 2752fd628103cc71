"""What a fit takes over from its `init_model`."""

import os
from collections.abc import Mapping
from typing import Any

from gbdt_gpu.api.model import Model, load
from gbdt_gpu.objectives import STORED
from gbdt_gpu.params import parse_params, resolve_aliases

_INHERITED = (
    "num_class",
    "zero_as_missing",
    "categorical_features",
    "calendar_parts",
    "max_cat_to_sets",
    "max_cat_pairs",
)


# With other values, an initial model's scores would mean something else.
_FIXED = ("quantile_alpha", "aft_loss_distribution")


def as_model(given: Any) -> Model | None:
    """From a model, a fitted estimator or a file."""
    given = getattr(given, "model_", given)
    if given is None or isinstance(given, Model):
        return given
    if not isinstance(given, str | os.PathLike):
        raise TypeError(f"init_model must be a Model or its file, got {type(given).__name__}")
    return load(given)


def continuing(params: Mapping[str, Any], initial: Model | None) -> dict[str, Any]:
    """`params`, with an initial model's objective and its settings where they give none."""
    parse_params(params)
    given = {name: value for name, value in resolve_aliases(params).items() if value is not None}
    if initial is None:
        return given
    if initial._ensemble.classic:
        raise ValueError(f"init_model is of the learner {initial.learner!r}, and cannot go on")
    recorded = initial._ensemble.params
    if recorded.get("objective") == "custom" and "objective" not in given:
        raise ValueError("init_model has a custom objective; pass its function again")
    own = STORED[initial.objective].settings if not callable(given.get("objective")) else ()
    kept = {name: recorded.get(name) for name in (*own, *_INHERITED)}
    merged = {"objective": initial.objective, **kept, **given}
    if kept["max_cat_pairs"] and given.get("interaction_constraints"):
        raise ValueError("init_model has max_cat_pairs, so it takes no interaction_constraints")
    before, after = parse_params(kept), parse_params(merged)
    for name in (*_FIXED, "zero_as_missing", "calendar_parts", "max_cat_pairs"):
        if getattr(before, name) not in (None, getattr(after, name)):
            raise ValueError(f"init_model has {name} {getattr(before, name)}, which cannot change")
    if recorded.get("booster") == "rf" != after.booster:
        raise ValueError("init_model has booster 'rf', and can go on only with that")
    return merged
