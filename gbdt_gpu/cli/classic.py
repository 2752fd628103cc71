"""`train --learner`: the classic learners' flags, and their fit."""

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from gbdt_gpu.api.model import Model
from gbdt_gpu.cli.flags import flag
from gbdt_gpu.cli.summary import metrics_of, of_fit, of_metrics
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.ensemble.classic import CART, LEARNERS, outputs_for
from gbdt_gpu.errors import naming
from gbdt_gpu.formulas.impurity import CRITERIA
from gbdt_gpu.objectives import find_objective, make_objective
from gbdt_gpu.params import PLACEMENT, parse_params

if TYPE_CHECKING:
    from gbdt_gpu.classic.base import ClassicEstimator

_BOOSTER, _REGRESSION = "gbdt", "squared_error"
_NAMES = ", ".join((_BOOSTER, *LEARNERS))
_FLAGS: dict[str, tuple[type, str]] = {
    "learner": (str, f"One of: {_NAMES}. Default: {_BOOSTER}."),
    "criterion": (str, "gini, entropy or squared_error; for c45, gain_ratio or gain."),
    "confidence": (float, "c45: lower values prune more. Default: 0.25."),
    "prune": (bool, "c45: whether to prune. Default: yes."),
    "min_cases": (float, "c45: the least rows in two of a split's branches. Default: 2."),
    "charge_thresholds": (bool, "c45: whether a threshold must pay for its choice."),
    "ccp_alpha": (float, "cart: the cost of a leaf, in cost-complexity pruning."),
    "min_samples_split": (int, "cart: the least rows in a node that is split."),
    "min_weight_fraction_leaf": (float, "cart: the least share of the weight in a leaf."),
    "min_impurity_decrease": (float, "cart: the least that a split must gain."),
}
CLASSIC_FLAGS = {name: flag("Classic learners", kind, doc) for name, (kind, doc) in _FLAGS.items()}
# The booster's flags that mean the same under another name.
_RENAMED = {"min_child_samples": "min_samples_leaf", "max_leaves": "max_leaf_nodes"}
_NO_LIMIT_AT_ZERO = "max_depth", "max_leaves"
_NOT_THE_ESTIMATORS = "objective", "eval_metric", "verbose"
_ONLY_FOR_BOOSTER = (
    "base_margin",
    "exposure",
    "qid",
    "event",
    "group",
    "time",
    "init_model",
    "checkpoint",
)
_MOST_LEAVES_SHOWN = 40


class Learner:
    """The booster, or a classic learner with its parameters."""

    def __init__(self, params: dict[str, Any]) -> None:
        """Takes the classic learners' flags out of `params`."""
        self._flags = {name: params.pop(name) for name in _FLAGS}
        self.name = self._flags.pop("learner") or _BOOSTER
        if self.name not in (_BOOSTER, *LEARNERS):
            raise ValueError(f"--learner must be one of {_NAMES}, got {self.name!r}")
        self.is_classic = self.name != _BOOSTER
        if not self.is_classic:
            self._refuse(self._flags)

    def _refuse(self, flags: Mapping[str, Any]) -> None:
        """Raise an error if any of these flags was given."""
        for name in (name for name, value in flags.items() if value is not None):
            raise ValueError(f"--{name.replace('_', '-')} is not for --learner {self.name}")

    def _estimator(self, params: Mapping[str, Any], classifies: bool) -> "ClassicEstimator":
        from gbdt_gpu.classic.learners import estimator_type  # scikit-learn is slow to import
        from gbdt_gpu.classic.params import parse_settings

        if not classifies and params.get("class_weight") is not None:
            raise ValueError(
                "--class-weight is for classes, but this is a regression; "
                "for numbered classes, pass --criterion gini"
            )
        estimator = estimator_type(self.name, classifies)()
        arguments = {**params, **self._flags}
        for name in _NOT_THE_ESTIMATORS:
            arguments.pop(name, None)
        known = estimator.get_params()
        self._refuse({n: arguments[n] for n in arguments if _RENAMED.get(n, n) not in known})
        renamed = {
            _RENAMED.get(name, name): None if name in _NO_LIMIT_AT_ZERO and value < 1 else value
            for name, value in arguments.items()
            if value is not None
        }
        parse_settings(self.name, estimator.set_params(**renamed))
        return estimator

    def objective(self, params: Mapping[str, Any], flags: Mapping[str, Any]) -> Any:
        """Check a classic learner's flags, and return the objective by which to read the labels."""
        named, criterion = params.get("objective"), self._flags["criterion"]
        if not self.is_classic:
            return named
        self._refuse({name: flags[name] for name in _ONLY_FOR_BOOSTER})
        if self.name == CART and criterion not in (None, *CRITERIA, "log_loss"):
            raise ValueError(f"--criterion must be one of {', '.join(CRITERIA)}, got {criterion!r}")
        by_criterion = criterion and (_REGRESSION if criterion == _REGRESSION else "softmax")
        objective = named or (by_criterion if self.name == CART else "softmax")
        allowed = ("logistic", "softmax", _REGRESSION)[: 2 + (self.name == CART)]
        if named and (objective := find_objective(named).name) not in allowed:
            raise ValueError(f"--learner {self.name} takes no objective but {', '.join(allowed)}")
        self._estimator(params, objective != _REGRESSION)
        return objective

    def train(
        self,
        params: Mapping[str, Any],
        data: RawData,
        valid: Mapping[str, RawData],
        classes: np.ndarray | None,
    ) -> Model:
        from gbdt_gpu.classic.base import as_estimator
        from gbdt_gpu.classic.fitting import fit_classic

        if classes is None and params["objective"] != _REGRESSION:
            raise ValueError(
                f"--learner {self.name} needs one --target, of classes, and no queries"
            )
        objective, count = outputs_for(0 if classes is None else len(classes))
        usual = "rmse" if classes is None else "error"
        metrics = {"objective": objective, "eval_metric": params.get("eval_metric") or usual}
        scoring = parse_params(metrics | {name: params.get(name) for name in PLACEMENT})
        make_objective(scoring, count).find_measures(scoring.eval_metric)
        estimator, start = self._estimator(params, classes is not None), time.perf_counter()
        model, device = fit_classic(self.name, estimator, data, classes)
        lines = of_fit(model, device, time.perf_counter() - start)
        for name, rows in valid.items():
            with naming(f"validation set {name!r}"):
                lines += of_metrics(name, metrics_of(model, rows, scoring))
        print("\n".join(lines + _describe_trees(as_estimator(type(estimator), model))))
        return model


def _describe_trees(fitted: Any) -> list[str]:
    if not hasattr(fitted, "to_text"):
        return [f"Trees:        {fitted.model_.n_rounds:,}"]
    size = f"Leaves:       {fitted.get_n_leaves():,}, at a depth of up to {fitted.get_depth()}"
    return [size, "", fitted.to_text()] if fitted.get_n_leaves() <= _MOST_LEAVES_SHOWN else [size]
