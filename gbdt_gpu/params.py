"""Every training parameter, declared once.

Validation, the estimators' arguments, the command's flags and docs/parameters.md all derive from
the fields of `Params`.
"""

import difflib
import math
import numbers
import os
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

MAX_CLASSES = 10_000


@dataclass(frozen=True)
class Spec:
    """What one parameter means and which values it takes."""

    kind: type
    default: Any
    help: str
    low: float = 0
    high: float = math.inf
    excludes_low: bool = False
    aliases: tuple[str, ...] = ()

    @property
    def bounds(self) -> str:
        """The accepted range in words; empty for text."""
        if self.kind is str:
            return ""
        if self.high < math.inf:
            return f"from {self.low} to {self.high}"
        return f"above {self.low}" if self.excludes_low else f"at least {self.low}"

    def check(self, name: str, value: Any) -> Any:
        """Return `value` as a plain Python value, or raise an error that names the parameter."""
        accepted, noun = _KINDS[self.kind]
        if not isinstance(value, accepted) or isinstance(value, bool | np.bool_):
            raise TypeError(f"{name} must be {noun}, got {value!r}")
        if self.kind is not str:
            value = value.item() if isinstance(value, np.generic) else value
            in_range = self.low <= value <= min(self.high, sys.float_info.max)
            if not in_range or (self.excludes_low and value == self.low):
                finite = "finite and " if self.kind is float else ""
                raise ValueError(f"{name} must be {finite}{self.bounds}, got {value}")
        return self.kind(value)


_KINDS: dict[type, tuple[Any, str]] = {
    int: (numbers.Integral, "an integer"),
    float: (numbers.Real, "a number"),
    str: (str, "a string"),
}


def _declare(kind: type, default: Any, help: str, aliases: str = "", **bounds: Any) -> Any:
    spec = Spec(kind, default, help, aliases=tuple(aliases.split()), **bounds)
    return field(default=default, metadata={"spec": spec})


@dataclass(frozen=True)
class Params:
    """Checked parameters under their own names. Build one with `parse_params`."""

    objective: str = _declare(
        str, "squared_error", "The loss to minimise: squared_error, logistic or softmax."
    )
    num_class: int | None = _declare(
        int,
        None,
        "Number of classes for softmax. Default: the largest label plus one.",
        "num_classes",
        low=2,
        high=MAX_CLASSES,
    )
    n_estimators: int = _declare(
        int,
        100,
        "Boosting rounds. Softmax grows one tree per class in each.",
        "num_boost_round num_round num_rounds num_iterations num_iteration num_trees",
    )
    learning_rate: float = _declare(
        float, 0.3, "Factor on every leaf weight.", "eta shrinkage_rate", excludes_low=True
    )
    max_depth: int = _declare(
        int, 6, "Most splits from root to leaf. 1 gives stumps; 0 or -1 means no limit.", low=-1
    )
    max_bin: int = _declare(
        int,
        256,
        "Most bins per feature, counting the one for missing values.",
        "max_bins",
        low=3,
        high=256,
    )
    reg_lambda: float | None = _declare(
        float,
        None,
        "L2 penalty on leaf weights. Default: 1, or the mean row weight if that is less.",
        "lambda lambda_l2 l2_regularization",
    )
    reg_alpha: float = _declare(
        float, 0.0, "L1 penalty on leaf weights.", "lambda_l1 l1_regularization"
    )
    gamma: float = _declare(
        float,
        0.0,
        "Least gain for which a node is split.",
        "min_split_loss min_split_gain min_gain_to_split",
    )
    min_child_weight: float | None = _declare(
        float,
        None,
        "Least sum of hessians in a leaf. Default: 1, or the mean row weight if that is less.",
        "min_sum_hessian_in_leaf min_sum_hessian min_hessian",
    )
    min_child_samples: int = _declare(
        int,
        1,
        "Least number of rows in a leaf, whatever their weights.",
        "min_data_in_leaf min_data min_samples_leaf",
        high=2**31 - 1,
    )
    random_state: int = _declare(
        int,
        0,
        "Seed. It picks the rows from which a large table's bin edges are found.",
        "seed random_seed",
        high=2**64 - 1,
    )
    n_jobs: int = _declare(
        int, 0, "CPU threads; 0 or -1 means all.", "nthread nthreads num_threads", low=-1, high=1024
    )
    device: str = _declare(
        str, "auto", "Where to compute: auto, cuda, cuda:N, cpu or numpy.", "device_type"
    )

    @property
    def threads(self) -> int:
        """The number of threads that `n_jobs` stands for."""
        if self.n_jobs > 0:
            return self.n_jobs
        if hasattr(os, "sched_getaffinity"):
            return len(os.sched_getaffinity(0))
        return os.cpu_count() or 1


SPECS: dict[str, Spec] = {each.name: each.metadata["spec"] for each in fields(Params)}

# These say where the work is done, and have no effect on the model.
PLACEMENT = ("n_jobs", "device")

_NAMES = {alias: name for name, spec in SPECS.items() for alias in (name, *spec.aliases)}
_AMBIGUOUS = {
    "alpha": "it is the L1 penalty in XGBoost and a loss's parameter in LightGBM; "
    "for the L1 penalty, write reg_alpha",
}


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of an error message that offers the nearest known word, if any is near."""
    nearest = difflib.get_close_matches(word, list(known), n=1, cutoff=0.75)
    return f"; did you mean {nearest[0]!r}?" if nearest else ""


def resolve_aliases(given: Mapping[str, Any]) -> dict[str, Any]:
    """Rename aliases to their parameters, leaving the values unchecked and untouched."""
    spelling: dict[str, str] = {}
    for key in given:
        if key in _AMBIGUOUS:
            raise ValueError(f"parameter {key!r} is ambiguous: {_AMBIGUOUS[key]}")
        if key not in _NAMES:
            hint = suggestion(str(key), _NAMES) or f"; the parameters are {', '.join(SPECS)}"
            raise ValueError(f"unknown parameter {key!r}{hint}")
        if spelling.setdefault(_NAMES[key], key) != key:
            raise ValueError(
                f"{spelling[_NAMES[key]]!r} and {key!r} are the same parameter; give only one"
            )
    return {name: given[key] for name, key in spelling.items()}


def parse_params(given: Mapping[str, Any]) -> Params:
    """Check a user's parameters. `None` stands for the default."""
    if not isinstance(given, Mapping):
        raise TypeError(f"params must be a dict, got {type(given).__name__}")
    values = {
        name: SPECS[name].check(name, value)
        for name, value in resolve_aliases(given).items()
        if value is not None
    }
    if "device" in values:
        if not re.fullmatch(r"auto|cpu|numpy|(cuda|gpu)(:[0-9]+)?", values["device"]):
            raise ValueError(
                f"device must be auto, cuda, cuda:N, cpu or numpy, got {values['device']!r}"
            )
        values["device"] = values["device"].replace("gpu", "cuda")
    return Params(**values)
