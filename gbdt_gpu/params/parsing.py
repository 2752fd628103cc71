"""From a user's dict to checked `Params`."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import filterfalse
from typing import Any

import numpy as np

from gbdt_gpu.errors import naming
from gbdt_gpu.params.learning import read_metrics
from gbdt_gpu.params.peers.spelling import NAMES, converted
from gbdt_gpu.params.table import CHOSEN, POLICY_NAMES, SPECS, VECTOR_LEAVES, Params

# By a parameter and its value: the defaults of other parameters that follow from it.
_IMPLIED: dict[tuple[str, str], dict[str, Any]] = {
    ("algorithm", "friedman"): {"reg_lambda": 0.0},
    ("booster", "rf"): {"learning_rate": 1.0, "subsample": 0.632},
}
# Parameters that have an effect only if another has a certain value.
_REQUIRED_CHOICES = {
    **dict.fromkeys(("top_rate", "other_rate"), ("sampling", "goss")),
    **dict.fromkeys(("rate_drop", "skip_drop", "max_drop"), ("booster", "dart")),
    "line_search": ("algorithm", "friedman"),
}
# The parameters that make features of two columns.
OF_TWO_COLUMNS = "max_cat_pairs", "arithmetic_features"
GENERATORS = np.random.RandomState, np.random.Generator
_SECOND_SEED = 1 << 63
_POLICY_CHECKS: dict[str, Callable[[Params], None]] = {}


def add_grow_policy(
    name: str, aliases: Iterable[str], defaults: Mapping[str, Any], check: Callable[[Params], None]
) -> None:
    """Register a growth policy. This package cannot import them, since they lie above it."""
    POLICY_NAMES.update(dict.fromkeys((name, *aliases), name))
    _IMPLIED["grow_policy", name] = dict(defaults)
    _POLICY_CHECKS[name] = check


def resolve_aliases(
    user_params: Mapping[str, Any], present: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Give the parameters our names, and leave their values unchecked and untouched.

    `present` has the parameters that these are to update.
    """
    if not isinstance(user_params, Mapping):
        raise TypeError(f"params must be a dict, got {type(user_params).__name__}")
    spelling: dict[str, str] = {}
    for key in filter(NAMES.__contains__, user_params):
        first = spelling.setdefault(NAMES[key], key)
        if first != key and not _are_equal(user_params[first], user_params[key]):
            raise ValueError(f"{first!r} and {key!r} are the same parameter; give only one")
    resolved = {name: user_params[key] for name, key in spelling.items()}

    def known() -> dict[str, Any]:
        merged = {**(present or {}), **resolved}
        return {name: value for name, value in merged.items() if value is not None}

    for key in filterfalse(NAMES.__contains__, user_params):
        resolved |= converted(key, user_params[key], known())
    # Only LightGBM and scikit-learn have other names for max_leaves, and they grow leaf-wise.
    has_their_leaves = (
        resolved.get("max_leaves") is not None and spelling["max_leaves"] != "max_leaves"
    )
    if has_their_leaves and "grow_policy" not in known():
        resolved["grow_policy"] = "leafwise"
    return resolved


def _are_equal(first: Any, second: Any) -> bool:
    return isinstance(first, str | int | float) and type(first) is type(second) and first == second


def given_params(user_params: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are not None, by our names. A NumPy generator gives up one seed, and moves on."""
    params = {
        key: value for key, value in resolve_aliases(user_params).items() if value is not None
    }
    if isinstance(params.get("random_state"), GENERATORS):
        params["random_state"] = int.from_bytes(params["random_state"].bytes(4), "little")
    if _are_equal(params.get("booster"), "goss"):  # as LightGBM has it
        params |= {"booster": "gbtree", "sampling": "goss"}
    watches_first = str(params.pop("first_metric_only", False)).lower() not in ("false", "0")
    if watches_first and "eval_metric" in params:  # early stopping watches the last
        first, *others = read_metrics("eval_metric", params["eval_metric"])
        params["eval_metric"] = [*others, first]
    return params


def of_second_fit(params: Params) -> Params:
    """It draws other rows and features than the first."""
    changes = {"random_state": params.random_state ^ _SECOND_SEED, **(params.averaged_with or {})}
    return replace(params, **changes, averaged_with=None)


def bar_to_vector_leaves(params: Params) -> str | None:
    """What these parameters have that vector leaves cannot go with, if anything."""
    if params.booster != "gbtree":
        return f"booster {params.booster!r}"
    if params.algorithm != "newton":
        return f"algorithm {params.algorithm!r}"
    directions = params.monotone_constraints or ()
    is_constrained = any(directions.values() if isinstance(directions, dict) else directions)
    return "monotone_constraints" if is_constrained else None


def _check_together(params: Params) -> None:
    if params.multi_strategy == VECTOR_LEAVES and (bar := bar_to_vector_leaves(params)):
        raise ValueError(
            f"multi_strategy {VECTOR_LEAVES!r} cannot go with {bar}; use 'one_output_per_tree'"
        )
    if params.averaged_with:
        if params.booster != "gbtree":
            raise ValueError(f"averaged_with cannot go with booster {params.booster!r}")
        with naming("averaged_with"):
            _check_together(of_second_fit(params))
    _POLICY_CHECKS[params.grow_policy](params)
    if params.max_leaves == 1:
        raise ValueError("max_leaves must be 0 (no limit) or at least 2")
    if params.sampling == "goss" and params.subsample < 1:
        raise ValueError("sampling 'goss' takes no subsample; set top_rate and other_rate")
    for name in OF_TWO_COLUMNS:
        if getattr(params, name) and params.interaction_constraints:
            raise ValueError(
                f"{name} cannot go with interaction_constraints, since a pair is an interaction"
            )
    if params.max_conflict_rate and not params.enable_bundle:
        raise ValueError("max_conflict_rate has no effect unless enable_bundle is True")
    if params.early_stopping_min_delta and not params.early_stopping_rounds:
        raise ValueError("early_stopping_min_delta has no effect without early_stopping_rounds")
    if params.top_rate + params.other_rate > 1 + 1e-12:
        raise ValueError("top_rate and other_rate must add up to at most 1")


def _checked_device(text: str) -> str:
    """In one spelling: "gpu:0, gpu:1" is "cuda:0,1"."""
    device = text.replace("gpu", "cuda")
    if device in ("auto", "cpu", "numpy", "cuda", "cuda:all"):
        return device
    if not re.fullmatch(r"cuda:[0-9]+( *, *(cuda:)?[0-9]+)*", device):
        raise ValueError(
            "device must be auto, cuda, cuda:N, a list such as cuda:0,1, cuda:all, cpu or numpy, "
            f"got {text!r}"
        )
    ordinals = [int(digits) for digits in re.findall("[0-9]+", device)]
    if repeated := [ordinal for ordinal in ordinals if ordinals.count(ordinal) > 1]:
        raise ValueError(f"device {text!r} names GPU {repeated[0]} more than once")
    return "cuda:" + ",".join(map(str, ordinals))


def parse_params(user_params: Mapping[str, Any]) -> Params:
    """Check a user's parameters. `None` stands for the default."""
    given = given_params(user_params)
    values = {name: SPECS[name].check(name, value) for name, value in given.items()}
    for name, (other, word) in _REQUIRED_CHOICES.items():
        if name in values and values.get(other) != word:
            raise ValueError(f"{name} has no effect unless {other} is {word!r}")
    if values.get("sampling") == "goss":
        values.setdefault("subsample", 1.0)
    for (name, word), defaults in _IMPLIED.items():
        if values.get(name) == word:
            values = defaults | values
    if (device := values.get("device")) is not None:
        values["device"] = _checked_device(device)
    to_choose = frozenset(["learning_rate"]) if "n_estimators" in values else CHOSEN
    params = Params(**values, unset=to_choose.difference(values))
    _check_together(params)
    return params


def with_chosen(params: Params, values: Mapping[str, Any]) -> Params:
    """Give the unset parameters their chosen `values`, and leave nothing more to choose."""
    chosen = {name: SPECS[name].check(name, values[name]) for name in params.unset & set(values)}
    chose_rate = params.chose_rate or "learning_rate" in params.unset
    settled = replace(params, **chosen, unset=frozenset(), chose_rate=chose_rate)
    _check_together(settled)
    return settled


def in_effect(recorded: Mapping[str, Any]) -> dict[str, Any]:
    """A model's parameters, less those that `parse_params` would refuse as having no effect."""
    idle = {name for name, (key, word) in _REQUIRED_CHOICES.items() if recorded.get(key) != word}
    return {key: value for key, value in recorded.items() if value is not None and key not in idle}
