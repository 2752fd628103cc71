"""Short fits on some of a table's rows, scored on others."""

from dataclasses import replace

import numpy as np

from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.boosting import defaults, loop
from gbdt_gpu.boosting.settings import class_factors
from gbdt_gpu.data.encoding.encoder import dates_of
from gbdt_gpu.data.raw_data import RawData, require_raw
from gbdt_gpu.data.targets.weights import refuse_outweighed_rows
from gbdt_gpu.metrics import Kind
from gbdt_gpu.objectives import Objective
from gbdt_gpu.params import Params
from gbdt_gpu.params.parsing import with_chosen
from gbdt_gpu.training.holding_out import Division, divide, draw_rows, strata_of, with_capped
from gbdt_gpu.training.in_training import ModelInTraining
from gbdt_gpu.training.lockstep import Lockstep
from gbdt_gpu.training.prepare import PreparedFit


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
        n_outputs=objective.n_outputs,
        has_classes=objective.kind is Kind.CLASSES,
        mean_weight=_mean_trained_weight(objective, data) * objective.hessian_unit(targets),
        n_dates=len(dates_of(features)),
        categories=tuple(len(column.categories) for column in columns),
    )


def _labels_vary(data: RawData) -> bool:
    labels, collective = data.targets.labels, data.targets.collective
    highest = collective.max(labels.max(axis=1, initial=-np.inf))
    lowest = -collective.max((-labels).max(axis=1, initial=-np.inf))
    return bool((highest > lowest).any())


def _divisions(objective: Objective, data: RawData, shape: defaults.Shape) -> list[Division]:
    """None at all, if held-out rows could not tell a good model from a bad one."""

    def n_strata(part: RawData) -> int:
        return min(2, len(part.targets.collective.distinct(strata_of(objective, part))))

    seed, needed_strata = objective.params.random_state, n_strata(data)
    if (n_rows := defaults.trial_rows(shape)) < shape.n_rows:
        if (is_sampled := draw_rows(objective, data, n_rows / shape.n_rows, seed)) is None:
            return []
        data = data.subset(np.flatnonzero(is_sampled))
    divisions = []
    for index in range(defaults.n_divisions(shape)):
        division = divide(objective, data, defaults.HELD_SHARE, seed ^ (index + 1))
        if division is None or min(map(n_strata, division)) < needed_strata:
            return []
        if not all(map(_labels_vary, division)):
            return []
        divisions.append(division)
    return divisions


class Trials:
    """Without `divisions`, none can be run."""

    def __init__(self, backend: Backend, prepared: PreparedFit, show_progress: bool) -> None:
        self._backend, self._prepared, self._show_progress = backend, prepared, show_progress
        data = require_raw(prepared.data, "choosing n_estimators on held-out rows")
        refuse_outweighed_rows(data.targets)
        data = with_capped(prepared.objective, data)
        self.shape = _shape(prepared.objective, data)
        self.divisions = _divisions(prepared.objective, data, self.shape)
        self._n_run = 0

    def run(self, values: defaults.Values) -> defaults.Outcome:
        """With `values` for the parameters that are unset."""
        user_params = self._prepared.params
        settings = defaults.trial_settings(user_params, self.shape)
        params = replace(with_chosen(user_params, values), **settings, eval_metric=None)
        lockstep = self._train_until_best(params)
        ((metric, curve),), best_round = lockstep.mean.items(), lockstep.best_round
        sign = -1 if lockstep.higher_is_better[metric] else 1
        return defaults.Outcome(loss=sign * curve[best_round - 1], n_rounds=best_round)

    def best_total_rounds(self, params: Params) -> int:
        """Those that serve the held-out rows best, with the rounds of `init_model`."""
        metrics = None if self._prepared.objective.metric else params.eval_metric
        params = replace(params, **defaults.settings_for_adding(params), eval_metric=metrics)
        return self._train_until_best(params).best_round

    def _train_until_best(self, params: Params) -> Lockstep:
        self._n_run += 1
        trial = self._prepared.with_params(replace(params, early_stopping_min_delta=0.0))
        name = f"trial {self._n_run}"
        models = [
            ModelInTraining(self._backend, trial.on(training, {name: held_out}))
            for training, held_out in self.divisions
        ]
        lockstep = Lockstep(models, name)
        loop.run(lockstep, trial.params, callbacks=(), show_progress=self._show_progress)
        return lockstep
