"""Every metric: its names, the scores and labels that it takes, and which way is better."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gbdt_gpu.data.targets import domains
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.formulas import losses
from gbdt_gpu.metrics import curves, pointwise, ranking, survival
from gbdt_gpu.metrics.custom import Metric, scorer_of
from gbdt_gpu.metrics.pointwise import mean_of
from gbdt_gpu.metrics.scored import Kind, Outputs, Scorer
from gbdt_gpu.params import suggestion


@dataclass(frozen=True)
class Measure:
    name: str
    # From the rows, the `Outputs` and, if the name has one, the setting.
    scorer: Callable[..., Scorer]
    kinds: tuple[Kind, ...]
    domain: domains.Domain
    aliases: str = ""
    higher_is_better: bool | None = False
    # What may follow an @ in its name, in words and as a test.
    setting: tuple[str, Callable[[float], bool]] | None = None
    single_output: bool = False

    def is_named(self, name: str) -> bool:
        """Whether it is that one of METRICS, however the user has spelled it."""
        return any(known.name == name and known.scorer is self.scorer for known in METRICS)

    def check(self, targets: Targets, outputs: Outputs) -> None:
        by_class = Kind.CLASSES in self.kinds and outputs.count > len(targets.labels)
        own = by_class and self.domain is not domains.anything
        (domains.whole_below(outputs.count) if own else self.domain)(
            targets, f"metric {self.name!r}"
        )


_VALUES = Kind.VALUES, Kind.QUANTILES, Kind.BINARY
_BINARY = (Kind.BINARY,)
_ORDERS = *_VALUES, Kind.RANKS
_CURVES = Kind.VALUES, Kind.BINARY, Kind.RANKS, Kind.CLASSES
_PLACES = "a whole number of places", lambda x: x >= 1 and x == int(x)
_LEVEL = "a level above 0 and below 1", lambda x: 0 < x < 1
_POWER = "a power from 1.001 to 1.999", lambda x: 1.001 <= x <= 1.999
_DELTA = "a delta above 0", lambda x: x > 0

METRICS = (
    Measure("rmse", pointwise.rmse, _VALUES, domains.finite, "l2_root root_mean_squared_error"),
    Measure("mse", mean_of(losses.squared_error), _VALUES, domains.finite, "l2 mean_squared_error"),
    Measure("mae", pointwise.mae, _VALUES, domains.finite, "l1 mean_absolute_error"),
    Measure("pinball", pointwise.pinball, _VALUES, domains.finite, "quantile", setting=_LEVEL),
    Measure("huber", pointwise.huber, _VALUES, domains.finite, setting=_DELTA),
    Measure("poisson_deviance", mean_of(losses.poisson_deviance), _VALUES, domains.not_negative),
    Measure("gamma_deviance", mean_of(losses.gamma_deviance), _VALUES, domains.positive),
    Measure(
        "tweedie_deviance",
        pointwise.tweedie_deviance,
        _VALUES,
        domains.not_negative,
        setting=_POWER,
    ),
    Measure(
        "logloss",
        mean_of(losses.logistic_loss, raw=True),
        _BINARY,
        domains.shares,
        "log_loss binary_logloss",
    ),
    Measure(
        "error", mean_of(losses.logistic_error, raw=True), _BINARY, domains.shares, "binary_error"
    ),
    Measure("mlogloss", pointwise.mlogloss, (Kind.CLASSES,), domains.finite, "multi_logloss"),
    Measure("merror", pointwise.merror, (Kind.CLASSES,), domains.finite, "multi_error"),
    Measure("auc", curves.auc, _CURVES, domains.shares, "roc_auc", True),
    Measure("average_precision", curves.average_precision, _CURVES, domains.shares, "", True),
    Measure("ndcg", ranking.ndcg, _ORDERS, domains.in_queries, "", True, _PLACES, True),
    Measure(
        "map", ranking.mean_average_precision, _ORDERS, domains.in_queries, "", True, _PLACES, True
    ),
    Measure(
        "aft_nloglik", pointwise.aft_nloglik, (Kind.TIMES,), domains.time_bounds, single_output=True
    ),
    Measure(
        "cox_nloglik",
        survival.cox_nloglik,
        (Kind.HAZARDS,),
        domains.right_censored,
        single_output=True,
    ),
    Measure(
        "concordance",
        survival.concordance,
        (Kind.TIMES, Kind.HAZARDS),
        domains.right_censored,
        "c_index",
        higher_is_better=True,
        single_output=True,
    ),
)

_FOR_CLASSES = {"logloss": "mlogloss", "error": "merror"}


def _with_setting(measure: Measure, spelled: str, text: str) -> Measure:
    if measure.setting is None:
        raise ValueError(f"metric {spelled!r} takes nothing after an @")
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value) or not measure.setting[1](value):
        raise ValueError(f"metric {spelled!r} needs {measure.setting[0]} after the @")
    return replace(measure, scorer=lambda rows, outputs: measure.scorer(rows, outputs, value))


def _named(spelled: str, outputs: Outputs) -> Measure:
    word, at, setting = spelled.partition("@")
    every = *METRICS, *outputs.measures
    by_name = {name: each for each in every for name in (each.name, *each.aliases.split())}
    if (measure := by_name.get(word.replace("-", "_"))) is None:
        known = ", ".join(each.name for each in every)
        # XGBoost's aucpr interpolates, so it is a neighbour and no alias.
        hint = suggestion("average_precision" if word == "aucpr" else word, by_name)
        raise ValueError(f"unknown metric {word!r}: the metrics are {known}{hint}")
    if outputs.kind is Kind.CLASSES:
        measure = by_name[_FOR_CLASSES.get(measure.name, measure.name)]
    if outputs.kind not in (*measure.kinds, Kind.UNKNOWN):
        raise ValueError(f"metric {spelled!r} does not suit objective {outputs.objective!r}")
    if measure.single_output if outputs.count > 1 else measure.kinds == (Kind.CLASSES,):
        raise ValueError(f"metric {spelled!r} does not suit a model of {outputs.count} output(s)")
    return replace(_with_setting(measure, spelled, setting) if at else measure, name=spelled)


def _own(given: Any) -> Measure:
    metric = given if isinstance(given, Metric) else Metric(given)
    scorer = partial(scorer_of, metric)
    return Measure(metric.name, scorer, tuple(Kind), domains.anything, "", metric.higher_is_better)


def find_metrics(given: Iterable[Any], outputs: Outputs) -> list[Measure]:
    """From names and functions. Each keeps the name as the user spelled it."""
    found = [_named(each, outputs) if isinstance(each, str) else _own(each) for each in given]
    names = [each.name for each in found]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"two metrics are named {repeated[0]!r}")
    return found
