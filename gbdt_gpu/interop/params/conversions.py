"""Conversions that XGBoost's and LightGBM's parameters both need."""

import copy
import inspect
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from gbdt_gpu.interop.params.translation import Translation
from gbdt_gpu.metrics import find_metrics
from gbdt_gpu.metrics.arguments import takes_labels_first
from gbdt_gpu.objectives import make_objective
from gbdt_gpu.params import SPECS, parse_params, suggestion

_BYTE_BINS = 256


def named_objective(t: Translation, word: Any) -> None:
    library, known, refused = t.library.name, t.library.objectives, t.library.refused_objectives
    if not isinstance(word, str):
        raise t.invalid("objective", "a name or a function")
    if word in refused:
        raise ValueError(f"{library}'s objective {word!r} has no equal here; {refused[word]}")
    if word not in known:
        hint = suggestion(word, [*known, *refused])
        raise ValueError(f"{word!r} is not an objective of {library}{hint}")
    t.put("objective", known[word])


def _is_for_estimators(function: Callable[..., Any]) -> bool:
    """Native functions take (scores, the library's own data set), which we cannot supply."""
    try:
        inspect.signature(function).bind(None, None)
        return takes_labels_first(function, False)
    except (TypeError, ValueError):
        return False


def custom_objective(t: Translation, function: Callable[..., Any]) -> None:
    if not _is_for_estimators(function):
        raise ValueError(
            "an objective function carries over only if it takes two arrays, named like "
            f"(y_true, y_pred); it cannot be given {t.library.name}'s data set, weights or groups"
        )
    # It was written for NumPy, and would get CuPy arrays on a GPU.
    t.params |= {"objective": function, "device": "cpu"}
    if t.whole("num_class", 1) > 1:
        t.lose("num_class", "GBDTClassifier finds it in y; for train(), add it to the result")


def rescale(t: Translation, gradient: float, hessian: float, score: float = 1.0) -> None:
    """Grow the same trees as a library whose derivatives are these multiples of ours.

    `score` is what one unit of its raw score is in ours. A leaf's weight is -G / (H + lambda) and
    its gain G^2 / (H + lambda), so each penalty follows the quantity that it is set against.
    """
    factors = {
        "learning_rate": score * gradient / hessian,
        "max_delta_step": hessian / gradient,
        "reg_alpha": 1 / gradient,
        "gamma": hessian / gradient**2,
        **dict.fromkeys(("reg_lambda", "min_child_weight", "cat_smooth"), 1 / hessian),
    }
    for name, factor in factors.items():
        if name in t.params and factor != 1:
            t.params[name] = rounded(t.params[name] * factor)


def rounded(value: float) -> float:
    """To twelve digits, which read well and hide the last bits of a platform's `exp`."""
    return float(f"{value:.12g}")


def bins(t: Translation) -> None:
    """Ours count the bin for missing values; but a 257th would double the size of the data."""
    if (count := t.whole("max_bin", _BYTE_BINS)) < 2:
        raise t.invalid("max_bin", "at least 2")
    most = int(SPECS["max_bin"].high)
    if count > most:
        t.lose("max_bin", f"lowered to the limit of {most}")
    if "max_bin" in t:
        t.put("max_bin", count if count == _BYTE_BINS else min(count + 1, most))


def step_limit(t: Translation, step: float | None) -> None:
    objective = t.params.get("objective")
    if objective in ("l1", "quantile"):
        if step:
            t.lose("max_delta_step", "there it bounds only the gains, and here the leaves' values")
    elif step is None and objective in ("gamma", "tweedie", "cox"):
        # Their steps are of second order and have no limit. By default, ours are neither.
        t.put("max_delta_step", 0.0)
    else:
        t.put("max_delta_step", step)


def tweedie_power(t: Translation) -> float:
    power, spec = t.number("tweedie_variance_power", 1.5), SPECS["tweedie_variance_power"]
    if not 1 <= power < 2:
        raise t.invalid("tweedie_variance_power", "at least 1 and below 2")
    return float(min(max(power, spec.low), spec.high))


def tweedie(t: Translation) -> None:
    t.put("tweedie_variance_power", power := tweedie_power(t))
    if t.differs("tweedie_variance_power", power):
        t.lose("tweedie_variance_power", f"moved to the nearest allowed, {power}")


def seed(t: Translation, name: str) -> int:
    value = t.value(name)
    if isinstance(value, np.random.RandomState | np.random.Generator):
        # A draw from the generator itself would change the caller's state.
        return int.from_bytes(copy.deepcopy(value).bytes(4), "little")
    return int(t.whole(name) % 2**64)


def threads(t: Translation, name: str) -> None:
    if name in t:
        t.put("n_jobs", min(max(t.whole(name), -1), int(SPECS["n_jobs"].high)), name)


def gpu(number: int) -> str:
    return "cuda" if number < 0 else f"cuda:{number}"


def _objection(t: Translation, metric: str) -> str | None:
    """Why `train` would refuse one of our metrics beside the objective, if it would."""
    objective = t.params.get("objective")
    if not isinstance(objective, str):
        return None
    made = make_objective(parse_params({"objective": objective}), 1 + (objective == "softmax"))
    try:
        find_metrics([metric], made.outputs)
    except ValueError as error:
        return str(error)
    return None


def metrics(t: Translation, name: str, wanted: Iterable[Any]) -> list[Any]:
    """Those of our metrics that suit the objective, each once. The others are reported."""
    kept = []
    for metric in wanted:
        if isinstance(metric, str) and (objection := _objection(t, metric)):
            t.lose(name, objection)
        elif metric not in kept:
            kept.append(metric)
    return kept
