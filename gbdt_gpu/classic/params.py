"""The classic learners' parameters. Those of binning and placement are the booster's."""

import inspect
import math
import numbers
from dataclasses import dataclass, field, fields, replace
from typing import Any

from sklearn.base import BaseEstimator, RegressorMixin

from gbdt_gpu.ensemble.classic import C45
from gbdt_gpu.params import SPECS as BOOSTER_SPECS
from gbdt_gpu.params import Params, parse_params
from gbdt_gpu.params.docstrings import parameter_docs
from gbdt_gpu.params.spec import Spec, choice, declare

_SHARED = "max_bin", "categorical_features", "class_weight", "random_state", "device", "n_jobs"
_SHARE = Spec(float, None, "", excludes_low=True, high=1)


def _rows_or_share(name: str, value: Any) -> float:
    is_share = isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral)
    spec = _SHARE if is_share else Spec(int, None, "", low=1 + (name == "min_samples_split"))
    return spec.check(name, value)  # type: ignore[no-any-return]


def in_rows(value: float, n_rows: int) -> int:
    """A number of rows, from one that is given as a count or as a share of `n_rows`."""
    return min(value, n_rows + 1) if isinstance(value, int) else math.ceil(value * n_rows)


def _declare_rows(default: int, help: str) -> Any:
    help += " A float is a share of the training rows."
    return declare(int, default, help, low=default, read=_rows_or_share, type_name="int or float")


@dataclass(frozen=True)
class Settings:
    """A classic estimator's checked parameters. Those that it shares with the booster are apart."""

    shared: Params = field(default_factory=Params)
    criterion: str = choice(
        "gini entropy squared_error gain_ratio gain",
        "The measure by which splits are chosen.",
        log_loss="entropy",
        information_gain="gain",
    )
    max_depth: int | None = declare(int, None, "The most splits above a leaf.", low=1)
    max_leaf_nodes: int | None = declare(int, None, "The most leaves, grown best first.", low=2)
    min_samples_split: float = _declare_rows(2, "The fewest rows in a node that is split.")
    min_samples_leaf: float = _declare_rows(1, "The fewest rows in a leaf.")
    min_weight_fraction_leaf: float = declare(
        float, 0.0, "The least share of the total weight in a leaf.", high=0.5
    )
    min_impurity_decrease: float = declare(float, 0.0, "The least that a split must gain.")
    ccp_alpha: float = declare(float, 0.0, "The cost of a leaf, in cost-complexity pruning.")
    confidence: float = declare(
        float, 0.25, "Lower values prune a C4.5 tree more.", excludes_low=True, high=0.5
    )
    prune: bool = declare(bool, True, "Whether to prune the tree by its estimated errors.")
    min_cases: float = declare(
        float, 0.0, "The least weight in two of a split's branches. By default 2 if pruning."
    )
    charge_thresholds: bool = declare(
        bool,
        False,
        "Whether a threshold's gain is lowered for having been the best of many. By default it is, "
        "if pruning with gain_ratio.",
    )
    n_estimators: int = declare(int, 50, "The most weak classifiers.", low=1)
    learning_rate: float = declare(
        float, 1.0, "Multiplies each weak classifier's weight.", excludes_low=True, high=1e6
    )


SPECS: dict[str, Spec] = {
    setting.name: setting.metadata["spec"] for setting in fields(Settings)[1:]
}


def c45_defaults(prunes: bool, criterion: str) -> dict[str, Any]:
    """What None stands for. Without pruning, only a want of rows or features stops growth."""
    charges = prunes and criterion == "gain_ratio"
    return {"min_cases": 2.0 if prunes else 0.0, "charge_thresholds": charges}


def _criteria(learner: str, estimator_type: type) -> tuple[str, ...]:
    """Those that an estimator takes. The first is its default."""
    if issubclass(estimator_type, RegressorMixin):
        return ("squared_error",)
    return ("gain_ratio", "gain") if learner == C45 else ("gini", "entropy")


def parse_settings(learner: str, estimator: BaseEstimator) -> Settings:
    """Check an estimator's parameters, and fill in those that are None."""
    params, criteria = estimator.get_params(), _criteria(learner, type(estimator))
    criterion = criteria[0] if params["criterion"] is None else params["criterion"]
    if not isinstance(criterion, str) or SPECS["criterion"].choices.get(criterion) not in criteria:
        raise ValueError(f"criterion must be one of {', '.join(criteria)}, got {criterion!r}")
    checked = {
        name: SPECS[name].check(name, value)
        for name, value in {**params, "criterion": criterion}.items()
        if name not in _SHARED and value is not None
    }
    if learner == C45:
        checked = c45_defaults(checked.get("prune", True), checked["criterion"]) | checked
    return Settings(parse_params({name: params.get(name) for name in _SHARED}), **checked)


def describe_parameters(learner: str, estimator_type: type) -> str:
    """The docstring's text for the constructor's parameters, with its defaults."""
    specs = {
        name: replace((BOOSTER_SPECS | SPECS)[name], default=parameter.default, aliases=())
        for name, parameter in inspect.signature(estimator_type).parameters.items()
    }
    choices = {name: name for name in _criteria(learner, estimator_type)}
    return parameter_docs(specs | {"criterion": replace(specs["criterion"], choices=choices)})
