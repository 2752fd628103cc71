"""The parameters of a fit that was given no `n_estimators`."""

from collections.abc import Mapping
from typing import Any

from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.api.trials import Trials, as_trained, divisions
from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.boosting import defaults
from gbdt_gpu.boosting.progress import say
from gbdt_gpu.data.encoding import dates_of
from gbdt_gpu.data.exact import exact_mean
from gbdt_gpu.metrics import Kind
from gbdt_gpu.objectives import Objective
from gbdt_gpu.params import SPECS, Params
from gbdt_gpu.params.parsing import in_effect, with_chosen


def _shape(objective: Objective, data: Dataset) -> defaults.Shape:
    params, targets, team = objective.params, data._targets, data._targets.team
    given = data._input.with_levels(data._plan(params)[0])
    weights = as_trained(objective, data)._targets.weights
    return defaults.Shape(
        targets.n_total,
        objective.n_outputs,
        objective.kind is Kind.CLASSES,
        1.0 if weights is None else exact_mean(weights, None, team),
        len(dates_of(given)),
        tuple(len(each.shared(team).levels) for _, each in sorted(given.coded.items())),
    )


def chosen(
    backend: Backend, objective: Objective, data: Dataset, show_progress: bool = False
) -> Params:
    """Other boosters, Friedman's algorithm and custom losses keep the plain values."""
    params = objective.params
    is_usual = params.booster == "gbtree" and params.algorithm == "newton"
    if not (params.unset and is_usual and objective.metric) or callable(params.objective):
        return with_chosen(params, {})
    if data._targets.n_total < defaults.LEAST_ROWS:
        return with_chosen(params, defaults.WITHOUT_TRIALS)
    shape = _shape(objective, data)
    if not (parts := divisions(objective, data, shape)):
        return with_chosen(params, defaults.WITHOUT_TRIALS)
    trials = Trials(backend, objective, shape, parts, show_progress)
    values = defaults.search(params, shape, trials.run)
    if show_progress if params.verbose is None else params.verbose > 0:
        listed = ", ".join(f"{name}={values[name]}" for name in SPECS if name in values)
        say(f"gbdt_gpu: chose {listed}\n")
    return with_chosen(params, values)


def recalled(params: Params, recorded: Mapping[str, Any]) -> Params:
    """With what an earlier run of the same fit chose."""
    return with_chosen(params, in_effect(recorded))
