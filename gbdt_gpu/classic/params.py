"""The classic learners' own parameters. Those of binning and placement are the booster's."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from gbdt_gpu.params import Params, parse_params
from gbdt_gpu.params.spec import Spec, choice, declare

_SHARED = "max_bin", "categorical_features", "class_weight", "random_state", "device", "n_jobs"
_SHARE = Spec(float, None, "", excludes_low=True, high=1)


def _rows_or_share(name: str, value: Any) -> float:
    is_share = isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral)
    spec = _SHARE if is_share else Spec(int, None, "", low=1 + (name == "min_samples_split"))
    return spec.check(name, value)  # type: ignore[no-any-return]


def in_rows(value: float, n_rows: int) -> int:
    return min(value, n_rows + 1) if isinstance(value, int) else math.ceil(value * n_rows)


@dataclass(frozen=True)
class Settings:
    shared: Params = field(default_factory=Params)
    criterion: str = choice(
        "gini entropy squared_error gain_ratio gain",
        "What a split is chosen by.",
        log_loss="entropy",
        information_gain="gain",
    )
    max_depth: int | None = declare(int, None, "The most splits above a leaf.", low=1)
    max_leaf_nodes: int | None = declare(int, None, "The most leaves, best first.", low=2)
    min_samples_split: float = declare(int, 2, "The least rows to split.", read=_rows_or_share)
    min_samples_leaf: float = declare(int, 1, "The least rows in a leaf.", read=_rows_or_share)
    min_weight_fraction_leaf: float = declare(float, 0.0, "The least weight in a leaf.", high=0.5)
    min_impurity_decrease: float = declare(float, 0.0, "The least that a split must gain.")
    ccp_alpha: float = declare(float, 0.0, "The cost of a leaf, in cost-complexity pruning.")
    confidence: float = declare(
        float, 0.25, "Lower values prune a C4.5 tree more.", excludes_low=True, high=0.5
    )
    prune: bool = declare(bool, True, "Whether to prune a C4.5 tree.")
    min_cases: float = declare(float, 0.0, "The least rows in two branches of a C4.5 split.")
    charge_thresholds: bool = declare(bool, False, "Whether a threshold pays for its choice.")
    n_estimators: int = declare(int, 50, "The most weak classifiers.", low=1)
    learning_rate: float = declare(
        float, 1.0, "Multiplies each weak classifier's weight.", excludes_low=True, high=1e6
    )


SPECS: dict[str, Spec] = {each.name: each.metadata["spec"] for each in fields(Settings)[1:]}


def parse_settings(given: Mapping[str, Any], criteria: tuple[str, ...]) -> Settings:
    """Check an estimator's parameters. It has only some `criteria`, whose first is the default."""
    criterion = criteria[0] if given["criterion"] is None else given["criterion"]
    if not isinstance(criterion, str) or SPECS["criterion"].choices.get(criterion) not in criteria:
        raise ValueError(f"criterion must be one of {', '.join(criteria)}, got {criterion!r}")
    own = {
        name: SPECS[name].check(name, value)
        for name, value in {**given, "criterion": criterion}.items()
        if name not in _SHARED and value is not None
    }
    return Settings(parse_params({name: given.get(name) for name in _SHARED}), **own)
