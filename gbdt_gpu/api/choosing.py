"""The parameters that a fit was not given."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gbdt_gpu.api.calibrating import quantile_shifts
from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.api.trials import Trials, as_trained, divisions, with_caps
from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.boosting import defaults
from gbdt_gpu.boosting.progress import say
from gbdt_gpu.boosting.unset_rate import unset_rate
from gbdt_gpu.data.encoding import dates_of
from gbdt_gpu.data.weights import refuse_outweighed_rows
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.metrics import Kind
from gbdt_gpu.objectives import Objective, make_objective
from gbdt_gpu.params import SPECS, Params
from gbdt_gpu.params.parsing import in_effect, with_chosen


def _shape(objective: Objective, data: Dataset) -> defaults.Shape:
    params, targets, team = objective.params, data._targets, data._targets.team
    given = data._input.with_levels(data._plan(params)[0])
    return defaults.Shape(
        targets.n_total,
        objective.n_outputs,
        objective.kind is Kind.CLASSES,
        as_trained(objective, data)._targets.mean_weight * objective.hessian_unit(targets),
        len(dates_of(given)),
        tuple(len(each.shared(team).levels) for _, each in sorted(given.coded.items())),
    )


def _trials(
    backend: Backend, objective: Objective, data: Dataset, show_progress: bool
) -> Trials | None:
    """None if held-out rows could not tell a good model from a bad one."""
    refuse_outweighed_rows(data._targets)
    data = with_caps(objective, data)
    shape = _shape(objective, data)
    parts = divisions(objective, data, shape)
    return Trials(backend, objective, shape, parts, show_progress) if parts else None


def _settled(objective: Objective, data: Dataset, values: defaults.Values) -> Params:
    """With `values`, and a learning rate that suits them unless they have one."""
    params = objective.params
    if "learning_rate" in params.unset and "learning_rate" not in values:
        rate = unset_rate(objective, with_chosen(params, values), data._targets)
        values = values | {"learning_rate": rate}
    return with_chosen(params, values)


def _announce(params: Params, values: defaults.Values, show_progress: bool) -> None:
    if show_progress if params.verbose is None else params.verbose > 0:
        listed = ", ".join(f"{name}={values[name]}" for name in SPECS if name in values)
        say(f"gbdt_gpu: chose {listed}\n")


def chosen(
    backend: Backend, objective: Objective, data: Dataset, show_progress: bool = False
) -> Params:
    """Other boosters, Friedman's algorithm and custom losses get no trials."""
    params = objective.params
    is_usual = params.booster == "gbtree" and params.algorithm == "newton" and objective.metric
    if "n_estimators" not in params.unset or not is_usual or callable(params.objective):
        return _settled(objective, data, {})
    has_rows = data._targets.n_total >= defaults.LEAST_ROWS
    if not (trials := has_rows and _trials(backend, objective, data, show_progress)):
        return _settled(objective, data, defaults.WITHOUT_TRIALS)
    values = defaults.search(params, trials.shape, trials.run)
    if objective.kind is Kind.QUANTILES and "quantile_shift" in params.unset:
        unshifted = make_objective(_settled(objective, data, values), objective.n_outputs)
        if shifts := quantile_shifts(backend, unshifted, data, show_progress):
            values["quantile_shift"] = shifts
    _announce(params, values, show_progress)
    return _settled(objective, data, values)


def chosen_after(
    initial: Ensemble, backend: Backend, objective: Objective, data: Dataset, show_progress: bool
) -> Params:
    """For training on. A forest gets no trial, since more trees cannot harm it."""
    params, plain = objective.params, _settled(objective, data, {})
    if initial.chose_rate and "learning_rate" in params.unset:
        rate = initial.params["learning_rate"]
        if "n_estimators" not in params.unset:
            rate = min(rate, plain.learning_rate)
        plain = _settled(objective, data, {"learning_rate": rate})
    if "n_estimators" not in params.unset or params.booster == "rf":
        return plain
    can_judge = objective.metric or params.eval_metric
    if not (trials := can_judge and _trials(backend, objective, data, show_progress)):
        lack = "the rows are too few or too much alike" if can_judge else "there is no eval_metric"
        raise ValueError(
            f"the rounds to add to init_model are chosen on held-out rows, but {lack}; "
            "pass n_estimators"
        )
    count = defaults.rounds_to_add(plain, trials.shape, trials.best_rounds_after(initial, plain))
    _announce(params, {"n_estimators": count}, show_progress)
    return replace(plain, n_estimators=count)


def recalled(params: Params, recorded: Mapping[str, Any]) -> Params:
    """With what an earlier run of the same fit chose."""
    return with_chosen(params, in_effect(recorded))
