"""Every metric: its names, the scores and labels that it takes, and whether higher is better."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from gbdt_gpu.data.targets import domains
from gbdt_gpu.formulas import losses
from gbdt_gpu.metrics import curves, pointwise, ranking, survival
from gbdt_gpu.metrics.custom import Metric, scorer_of
from gbdt_gpu.metrics.pointwise import mean_of
from gbdt_gpu.metrics.scored import Kind, Measure, Outputs
from gbdt_gpu.params import suggestion
from gbdt_gpu.params.peers.spelling import advice_on_metric

_VALUES = Kind.VALUES, Kind.QUANTILES, Kind.BINARY
_BINARY, _TIMES, _HAZARDS = (Kind.BINARY,), (Kind.TIMES,), (Kind.HAZARDS,)
_PLACES = "a whole number of places", lambda x: x >= 1 and x == int(x)
_QUANTILE = "a quantile above 0 and below 1", lambda x: 0 < x < 1
_POWER = "a power from 1.001 to 1.999", lambda x: 1.001 <= x <= 1.999
_DELTA = "a delta above 0", lambda x: x > 0

_area = partial(
    Measure,
    kinds=(Kind.VALUES, Kind.BINARY, Kind.RANKS, Kind.CLASSES),
    domain=domains.shares,
    higher_is_better=True,
)
_by_query = partial(
    Measure,
    kinds=(*_VALUES, Kind.RANKS),
    domain=domains.in_queries,
    higher_is_better=True,
    setting=_PLACES,
    single_output=True,
)
_of_values = partial(Measure, kinds=_VALUES, domain=domains.finite)
_deviance = partial(Measure, kinds=_VALUES, domain=domains.not_negative)
_survival = partial(
    Measure, kinds=_TIMES + _HAZARDS, domain=domains.right_censored, single_output=True
)

METRICS = (
    _of_values("rmse", pointwise.rmse, aliases="l2_root root_mean_squared_error"),
    _of_values("mse", mean_of(losses.squared_error), aliases="l2 mean_squared_error"),
    _of_values("mae", pointwise.mae, aliases="l1 mean_absolute_error"),
    _of_values("mape", pointwise.mape, domain=domains.not_zero),
    _deviance("rmsle", pointwise.rmsle),
    _of_values("pinball", pointwise.pinball, aliases="quantile", setting=_QUANTILE),
    _of_values("huber", pointwise.huber, setting=_DELTA),
    _deviance("poisson_deviance", mean_of(losses.poisson_deviance)),
    _deviance("gamma_deviance", mean_of(losses.gamma_deviance), domain=domains.positive),
    _deviance("tweedie_deviance", pointwise.tweedie_deviance, setting=_POWER),
    Measure("logloss", pointwise.logloss, _BINARY, domains.shares, "log_loss binary_logloss"),
    Measure("error", pointwise.error, _BINARY, domains.shares, "binary_error"),
    Measure("mlogloss", pointwise.mlogloss, (Kind.CLASSES,), domains.finite, "multi_logloss"),
    Measure("merror", pointwise.merror, (Kind.CLASSES,), domains.finite, "multi_error"),
    _area("auc", curves.auc, aliases="roc_auc"),
    _area("average_precision", curves.average_precision),
    _area("aucpr", curves.aucpr),
    _by_query("ndcg", ranking.ndcg),
    _by_query("map", ranking.mean_average_precision),
    _survival("aft_nloglik", pointwise.aft_nloglik, kinds=_TIMES, domain=domains.time_bounds),
    _survival("cox_nloglik", survival.cox_nloglik, kinds=_HAZARDS),
    _survival("concordance", survival.concordance, aliases="c_index", higher_is_better=True),
)

# What these names mean for a model of many classes.
_FOR_CLASSES = {"logloss": "mlogloss", "error": "merror"}


def _with_setting(measure: Measure, text: str) -> Measure:
    if measure.setting is None:
        raise ValueError(f"metric {measure.name!r} takes nothing after an @; see gg.Metric")
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    description, is_valid = measure.setting
    if not math.isfinite(value) or not is_valid(value):
        raise ValueError(f"metric {measure.name!r} needs {description} after the @")
    return replace(measure, scorer=lambda rows, outputs: measure.scorer(rows, outputs, value))


def _named(spelled: str, outputs: Outputs) -> Measure:
    word, has_setting, setting = spelled.partition("@")
    measures = *METRICS, *outputs.measures
    by_name = {name: known for known in measures for name in (known.name, *known.aliases.split())}
    if (measure := by_name.get(word.replace("-", "_"))) is None:
        if advice := advice_on_metric(word):
            raise ValueError(f"metric {word!r} does not exist here: {advice}")
        names, hint = ", ".join(known.name for known in measures), suggestion(word, by_name)
        raise ValueError(f"unknown metric {word!r}: the metrics are {names}{hint}")
    if outputs.kind is Kind.CLASSES:
        measure = by_name[_FOR_CLASSES.get(measure.name, measure.name)]
    if outputs.kind not in (*measure.kinds, Kind.UNKNOWN):
        raise ValueError(f"metric {spelled!r} does not suit objective {outputs.objective!r}")
    if measure.single_output if outputs.count > 1 else measure.kinds == (Kind.CLASSES,):
        raise ValueError(f"metric {spelled!r} does not suit a model of {outputs.count} output(s)")
    measure = replace(measure, name=spelled)
    return _with_setting(measure, setting) if has_setting else measure


def _measure_of(metric: Any, outputs: Outputs) -> Measure:
    if isinstance(metric, str):
        return _named(metric, outputs)
    if not isinstance(metric, Metric):
        metric = Metric(metric)
    return Measure(
        metric.name,
        partial(scorer_of, metric),
        kinds=tuple(Kind),
        domain=domains.anything,
        higher_is_better=metric.higher_is_better,
    )


def find_metrics(metrics: Iterable[Any], outputs: Outputs) -> list[Measure]:
    """Look up names and wrap functions. Each `Measure` keeps the name as the user spelled it."""
    measures = [_measure_of(metric, outputs) for metric in metrics]
    names = [measure.name for measure in measures]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"two metrics are named {repeated[0]!r}")
    return measures
