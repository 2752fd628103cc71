"""The parameters that a fit was not given."""

from dataclasses import replace

from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.boosting import defaults
from gbdt_gpu.boosting.progress import say
from gbdt_gpu.boosting.search import search
from gbdt_gpu.boosting.unset_rate import unset_rate
from gbdt_gpu.ensemble.trees import Ensemble, Intervals
from gbdt_gpu.ensemble.trial_log import TrialLog
from gbdt_gpu.metrics import Kind
from gbdt_gpu.params import SPECS, Params
from gbdt_gpu.params.parsing import with_chosen
from gbdt_gpu.training.calibrating import quantile_shifts
from gbdt_gpu.training.prepare import PreparedFit
from gbdt_gpu.training.trials import Trials, with_trials


def _settled(prepared: PreparedFit, values: defaults.Values) -> PreparedFit:
    """With `values`, and a learning rate that suits them unless they have one."""
    params = prepared.params
    if "learning_rate" in params.unset and "learning_rate" not in values:
        rate = unset_rate(prepared.objective, with_chosen(params, values), prepared.data.targets)
        values = values | {"learning_rate": rate}
    return prepared.with_params(with_chosen(params, values))


def _announce(params: Params, values: defaults.Values, show_progress: bool) -> None:
    if show_progress if params.verbose is None else params.verbose > 0:
        choices = ", ".join(f"{name}={values[name]}" for name in SPECS if name in values)
        say(f"gbdt_gpu: chose {choices}\n")


def _for_first_fit(backend: Backend, prepared: PreparedFit, show_progress: bool) -> PreparedFit:
    """Other boosters, Friedman's algorithm and custom losses get no trials."""
    params, objective = prepared.params, prepared.objective
    is_usual = params.booster == "gbtree" and params.algorithm == "newton" and objective.metric
    if "n_estimators" not in params.unset or not is_usual or callable(params.objective):
        return _settled(prepared, {})
    if prepared.data.targets.n_total < defaults.LEAST_ROWS:
        return _settled(prepared, defaults.WITHOUT_TRIALS)

    def run_search(trials: Trials) -> tuple[TrialLog, Intervals | None]:
        values, tried = search(params, trials)
        return trials.log(tried, values), trials.intervals(tried)

    if (searched := with_trials(run_search, backend, prepared, show_progress)) is None:
        return _settled(prepared, defaults.WITHOUT_TRIALS)
    log, intervals = searched
    values = dict(log.chosen)
    needs_shifts = objective.kind is Kind.QUANTILES and "quantile_shift" in params.unset
    if needs_shifts and (
        shifts := quantile_shifts(backend, _settled(prepared, values), show_progress)
    ):
        values["quantile_shift"] = shifts
    _announce(params, values, show_progress)
    return replace(
        _settled(prepared, values), trial_log=log._replace(chosen=values), intervals=intervals
    )


def _for_training_on(
    backend: Backend, prepared: PreparedFit, init_model: Ensemble, show_progress: bool
) -> PreparedFit:
    """A forest gets no trial, since more trees cannot harm it."""
    params, settled = prepared.params, _settled(prepared, {})
    has_rounds = "n_estimators" not in params.unset
    if init_model.chose_rate and "learning_rate" in params.unset:
        earlier_rate = init_model.params["learning_rate"]
        rate = min(earlier_rate, settled.params.learning_rate) if has_rounds else earlier_rate
        settled = _settled(prepared, {"learning_rate": rate})
    if has_rounds or params.booster == "rf":
        return settled
    has_metric = prepared.objective.metric or params.eval_metric

    def count_rounds(trials: Trials) -> TrialLog:
        trial = trials.run_from_init_model(settled.params)
        n_rounds = defaults.rounds_to_add(settled.params, trials.shape, trial.n_rounds)
        return trials.log([trial], {"n_estimators": n_rounds})

    log = with_trials(count_rounds, backend, prepared, show_progress) if has_metric else None
    if log is None:
        lack = "the rows are too few or too much alike" if has_metric else "there is no eval_metric"
        raise ValueError(
            f"the rounds to add to init_model are chosen on held-out rows, but {lack}; "
            "pass n_estimators"
        )
    _announce(params, log.chosen, show_progress)
    params = replace(settled.params, **log.chosen)
    return replace(settled.with_params(params), trial_log=log)


def with_chosen_params(
    backend: Backend, prepared: PreparedFit, show_progress: bool = False
) -> PreparedFit:
    """The same fit, with no parameter left unset."""
    if prepared.init_model:
        return _for_training_on(backend, prepared, prepared.init_model, show_progress)
    return _for_first_fit(backend, prepared, show_progress)
