"""From a user's dict to checked `Params`."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from gbdt_gpu.params.spec import suggestion
from gbdt_gpu.params.table import CHOSEN, POLICY_NAMES, SPECS, Params

_NAMES = {alias: name for name, spec in SPECS.items() for alias in (name, *spec.aliases)}
_TRANSLATORS = " (gg.interop translates XGBoost's and LightGBM's parameters)"
_REFUSED = {
    "alpha": "is ambiguous: it is the L1 penalty in XGBoost and a loss's parameter in LightGBM; "
    "write reg_alpha, quantile_alpha or huber_delta" + _TRANSLATORS,
    "bagging_freq": "does not exist here: subsample below 1 draws new rows in every round"
    + _TRANSLATORS,
}
_REFUSED["subsample_freq"] = _REFUSED["bagging_freq"]

# Defaults that a choice brings with it.
_IMPLIED: dict[tuple[str, str], dict[str, Any]] = {
    ("algorithm", "friedman"): {"reg_lambda": 0.0},
    ("booster", "rf"): {"learning_rate": 1.0, "subsample": 0.632},
}
# Parameters that mean something only beside a choice.
_NEEDS = {
    **dict.fromkeys(("top_rate", "other_rate"), ("sampling", "goss")),
    **dict.fromkeys(("rate_drop", "skip_drop", "max_drop"), ("booster", "dart")),
    "line_search": ("algorithm", "friedman"),
}
_POLICY_CHECKS: dict[str, Callable[[Params], None]] = {}


def add_grow_policy(
    name: str, aliases: Iterable[str], defaults: Mapping[str, Any], check: Callable[[Params], None]
) -> None:
    """The policies lie in a layer above this one, so each has to make itself known."""
    POLICY_NAMES.update(dict.fromkeys((name, *aliases), name))
    _IMPLIED["grow_policy", name] = dict(defaults)
    _POLICY_CHECKS[name] = check


def resolve_aliases(given: Mapping[str, Any]) -> dict[str, Any]:
    """Rename aliases to their parameters, leaving the values unchecked and untouched."""
    spelling: dict[str, str] = {}
    for key in given:
        if key in _REFUSED:
            raise ValueError(f"parameter {key!r} {_REFUSED[key]}")
        if key not in _NAMES:
            hint = suggestion(str(key), _NAMES) or f"; the parameters are {', '.join(SPECS)}"
            raise ValueError(f"unknown parameter {key!r}{hint}")
        if spelling.setdefault(_NAMES[key], key) != key:
            raise ValueError(
                f"{spelling[_NAMES[key]]!r} and {key!r} are the same parameter; give only one"
            )
    resolved = {name: given[key] for name, key in spelling.items()}
    # Only LightGBM says num_leaves, and it grows leaf-wise.
    if given.get("num_leaves") is not None and resolved.get("grow_policy") is None:
        resolved["grow_policy"] = "leafwise"
    return resolved


def _check_together(params: Params) -> None:
    _POLICY_CHECKS[params.grow_policy](params)
    goss = params.sampling == "goss"
    faults = {
        "max_leaves must be 0 (no limit) or at least 2": params.max_leaves == 1,
        "sampling 'goss' takes no subsample; set top_rate and other_rate": goss
        and params.subsample < 1,
        "max_cat_pairs cannot go with interaction_constraints, since a pair is an interaction": (
            params.max_cat_pairs and params.interaction_constraints
        ),
        "max_conflict_rate has no effect unless enable_bundle is True": params.max_conflict_rate
        and not params.enable_bundle,
        "early_stopping_min_delta has no effect without early_stopping_rounds": (
            params.early_stopping_min_delta and not params.early_stopping_rounds
        ),
        "top_rate and other_rate must add up to at most 1": params.top_rate + params.other_rate
        > 1 + 1e-12,
    }
    for message, found in faults.items():
        if found:
            raise ValueError(message)


def parse_params(given: Mapping[str, Any]) -> Params:
    """Check a user's parameters. `None` stands for the default."""
    if not isinstance(given, Mapping):
        raise TypeError(f"params must be a dict, got {type(given).__name__}")
    values = {
        name: SPECS[name].check(name, value)
        for name, value in resolve_aliases(given).items()
        if value is not None
    }
    for name, (other, word) in _NEEDS.items():
        if name in values and values.get(other) != word:
            raise ValueError(f"{name} has no effect unless {other} is {word!r}")
    if values.get("sampling") == "goss":
        values.setdefault("subsample", 1.0)
    for (name, word), defaults in _IMPLIED.items():
        if values.get(name) == word:
            values = defaults | values
    if "device" in values:
        if not re.fullmatch(r"auto|cpu|numpy|(cuda|gpu)(:[0-9]+)?", values["device"]):
            raise ValueError(
                f"device must be auto, cuda, cuda:N, cpu or numpy, got {values['device']!r}"
            )
        values["device"] = values["device"].replace("gpu", "cuda")
    chosen = frozenset(["learning_rate"]) if "n_estimators" in values else CHOSEN
    params = Params(**values, unset=chosen.difference(values))
    _check_together(params)
    return params


def with_chosen(params: Params, values: Mapping[str, Any]) -> Params:
    """With `values` for those that are unset, and nothing left to choose."""
    own = {n: SPECS[n].check(n, value) for n, value in values.items() if n in params.unset}
    chose_rate = params.chose_rate or "learning_rate" in params.unset
    settled = replace(params, **own, unset=frozenset(), chose_rate=chose_rate)
    _check_together(settled)
    return settled


def in_effect(recorded: Mapping[str, Any]) -> dict[str, Any]:
    """A model's parameters, less those that `parse_params` would refuse as having no effect."""
    idle = {name for name, (other, word) in _NEEDS.items() if recorded.get(other) != word}
    return {n: value for n, value in recorded.items() if value is not None and n not in idle}
