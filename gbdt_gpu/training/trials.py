"""Short fits on some of a table's rows, scored on others."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.boosting import defaults, loop
from gbdt_gpu.boosting.callbacks import Callback, TrainingState
from gbdt_gpu.boosting.outcomes import Outcome
from gbdt_gpu.boosting.settings import class_factors, monotone_directions
from gbdt_gpu.data.encoding.encoder import dates_of
from gbdt_gpu.data.encoding.words import free_text_columns
from gbdt_gpu.data.raw_data import RawData, require_raw
from gbdt_gpu.data.row_order import trending_columns
from gbdt_gpu.data.targets.weights import refuse_outweighed_rows
from gbdt_gpu.ensemble.trees import Ensemble, Intervals
from gbdt_gpu.ensemble.trial_log import Trial, TrialLog
from gbdt_gpu.inference.prediction import rounds_within
from gbdt_gpu.metrics import Kind
from gbdt_gpu.objectives import Objective
from gbdt_gpu.params import SPECS, Params
from gbdt_gpu.params.columns import Column
from gbdt_gpu.params.parsing import with_chosen
from gbdt_gpu.training import judges
from gbdt_gpu.training.holding_out import sample_of, with_capped
from gbdt_gpu.training.in_training import ModelInTraining
from gbdt_gpu.training.lockstep import Lockstep
from gbdt_gpu.training.one_worker import on_one_worker
from gbdt_gpu.training.prepare import PreparedFit
from gbdt_gpu.training.screening import promising_arithmetic
from gbdt_gpu.training.trial_intervals import intervals_of_trials

Result = TypeVar("Result")


def _mean_trained_weight(objective: Objective, data: RawData) -> float:
    """With the factors that training puts on classes."""
    params = objective.params
    if params.class_weight is not None:
        data = data.weighted_by_class(class_factors(objective, data))
    if params.scale_pos_weight is not None:
        positive = np.add.accumulate(data.targets.labels)[-1] / len(data.targets.labels)
        data = data.reweighted(positive * params.scale_pos_weight + (1 - positive))
    return data.targets.mean_weight


def _shape(objective: Objective, data: RawData) -> defaults.Shape:
    targets = data.targets
    features = data.features.with_categories(data.declared_categorical(objective.params))
    columns = [column.shared(targets.collective) for _, column in sorted(features.coded.items())]
    return defaults.Shape(
        n_rows=targets.n_total,
        n_columns=data.n_columns,
        n_outputs=objective.n_outputs,
        has_classes=objective.kind is Kind.CLASSES,
        mean_weight=_mean_trained_weight(objective, data) * objective.hessian_unit(targets),
        n_dates=len(dates_of(features)),
        categories=tuple(len(column.categories) for column in columns),
        has_text=bool(free_text_columns(features, objective.params, targets.collective)),
    )


class _Referee(Callback):
    """Notes each judge's losses, and ends a trial that no longer gains or that is losing."""

    def __init__(self, rival: Outcome | None, check: Callable[[], object]) -> None:
        self._rival, self._check = rival, check
        self.outcome = Outcome()

    def after_round(self, state: TrainingState) -> bool:
        self._check()
        _, self.metric = state.watched()
        self.sign = -1 if state.higher_is_better[self.metric] else 1
        self.outcome.add([self.sign * by_name[self.metric] for by_name in state.metrics.values()])
        return defaults.ends_trial(self.outcome, self._rival)


class Trials:
    """`check` raises an error if the fit has been called off."""

    def __init__(
        self,
        backend: Backend,
        prepared: PreparedFit,
        shape: defaults.Shape,
        judging: judges.Judges,
        show_progress: bool,
        check: Callable[[], object],
    ) -> None:
        self._backend, self._prepared, self._judges = backend, prepared, judging
        self._show_progress, self._check = show_progress, check
        n_trained = max(len(turn.training.targets) for turn in judging.turns)
        self.shape = shape._replace(n_trained=n_trained, may_shift=judging.may_shift)
        self._n_run = 0
        self._first_model: Ensemble | None = None
        objective = prepared.objective
        self._has_intervals = objective.kind is Kind.VALUES and objective.n_outputs == 1
        # For intervals: each trial's model of each turn, with the rounds that it calls for.
        self._models: list[list[Ensemble]] = []

    def _params(self, values: defaults.Values, settings: defaults.Values) -> Params:
        params = with_chosen(self._prepared.params, values)
        return replace(params, **settings, early_stopping_rounds=0, eval_metric=None)

    def _fits(self, params: Params, n_judges: int = 2) -> tuple[list[ModelInTraining], Lockstep]:
        """One for each turn. Those of a turn share their bins, as long as the features stay."""
        self._n_run += 1
        trial = self._prepared.with_params(params)
        names = f"trial {self._n_run}", "in runs"
        fits = [
            ModelInTraining(
                self._backend, trial.on(training, dict(zip(names, rows[:n_judges], strict=False)))
            )
            for training, rows, _ in self._judges.turns
        ]
        return fits, Lockstep(fits, names[0])

    def run(self, values: defaults.Values, rival: Outcome | None) -> Outcome:
        """With `values` for the parameters that are unset. It ends early if behind a `rival`."""
        settings = defaults.trial_settings(self._prepared.params, self.shape, values)
        params = self._params(values, settings)
        fits, lockstep = self._fits(params)
        referee = _Referee(rival, self._check)
        loop.run(lockstep, params, [referee], self._show_progress)
        self._metric, self._sign = referee.metric, referee.sign
        self._first_model = self._first_model or fits[0].result()
        if self._has_intervals:
            n_rounds = min(math.ceil(defaults.rounds_needed(referee.outcome)), fits[0].n_rounds)
            self._models.append([rounds_within(fit.result(), (0, n_rounds)) for fit in fits])
        return referee.outcome

    def intervals(self, tried: list[Trial]) -> Intervals | None:
        """`tried` has the trials that were run, in order."""
        kept = [index for index, trial in enumerate(tried) if trial.is_kept]
        if not (self._has_intervals and kept):
            return None
        params = self._prepared.params
        return intervals_of_trials(self._backend, params, self._judges, self._models, kept[-1])

    def propose_arithmetic(self, values: defaults.Values) -> list[list[Column]]:
        """For `arithmetic_features`, once a trial has run."""
        objective, training = self._prepared.objective, self._judges.turns[0].training
        sample = sample_of(objective, training, defaults.SCREENING_ROWS) or training

        def fit_with(candidates: list[list[Column]]) -> Ensemble:
            settings = defaults.screening_settings(self.shape) | {"arithmetic_features": candidates}
            params = self._params(values, settings | {"verbose": 0})
            fit = ModelInTraining(self._backend, self._prepared.with_params(params).on(sample, {}))
            loop.run(fit, params, callbacks=())
            return fit.result()

        assert self._first_model
        directions = monotone_directions(objective.params, sample.n_columns, sample.column_names)
        barred = set(np.flatnonzero(directions).tolist())
        if self.shape.may_shift:  # a new year or id would throw such a feature off
            barred |= trending_columns(training)
        return promising_arithmetic(self._first_model, barred, fit_with)

    def run_from_init_model(self, params: Params) -> Trial:
        """On the first judge alone. Its rounds are those that it adds, and may be none."""
        metrics = None if self._prepared.objective.metric else params.eval_metric
        settings = defaults.settings_for_adding(params)
        params = replace(params, **settings, early_stopping_min_delta=0.0, eval_metric=metrics)
        _, lockstep = self._fits(params, n_judges=1)
        n_earlier = lockstep.n_rounds
        loop.run(lockstep, params, callbacks=(), show_progress=self._show_progress)
        self._metric, curve = next(reversed(lockstep.mean.items()))
        self._sign = 1
        n_added = lockstep.best_round - n_earlier
        return Trial({}, scores=(curve[n_added],), n_rounds=n_added, is_kept=True)

    def log(self, tried: list[Trial], chosen: defaults.Values) -> TrialLog:
        """`tried` has losses for scores."""
        trials = tuple(
            trial._replace(scores=tuple(self._sign * loss for loss in trial.scores))
            for trial in tried
        )
        in_order = {name: chosen[name] for name in SPECS if name in chosen}
        descriptions = self._judges.descriptions[: len(trials[0].scores)]
        return TrialLog(descriptions, self._metric, trials, in_order)


def with_trials(
    work: Callable[[Trials], Result], backend: Backend, prepared: PreparedFit, show_progress: bool
) -> Result | None:
    """The result of `work`, which one worker does for all; or None, if no rows can judge."""
    objective = prepared.objective
    data = require_raw(prepared.data, "choosing n_estimators on held-out rows")
    refuse_outweighed_rows(data.targets)
    data = with_capped(objective, data)
    shape, least_strata = _shape(objective, data), judges.n_strata(objective, data)
    if (sample := sample_of(objective, data, defaults.trial_rows(shape))) is None:
        return None
    users = judges.users_judge(prepared, data, sample)

    def alone(sample: RawData, *valid: RawData) -> Result | None:
        units = judges.label_units(prepared, sample)
        sample, *scaled = (judges.in_units(rows, units) for rows in (sample, *valid))
        if users:
            judging: judges.Judges | None = judges.of_validation_set(sample, min(users), scaled[0])
        else:
            judging = judges.held_out_of(objective, sample, shape, least_strata)
        if judging and units is not None:
            judging = judging.adding(", with the targets brought to one scale")
        check = data.targets.collective.check
        return judging and work(Trials(backend, prepared, shape, judging, show_progress, check))

    categorical = [*sample.features.coded, *sample.declared_categorical(objective.params)]
    return on_one_worker(alone, [sample, *users.values()], categorical)
