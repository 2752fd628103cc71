"""Short fits on some of a table's rows, scored on others."""

from dataclasses import replace

import numpy as np

from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.boosting import defaults, loop
from gbdt_gpu.boosting.settings import class_factors
from gbdt_gpu.data.digests import row_hashes
from gbdt_gpu.data.encoding.encoder import dates_of
from gbdt_gpu.data.raw_data import RawData, require_raw
from gbdt_gpu.data.targets.weights import refuse_outweighed_rows
from gbdt_gpu.ensemble.trial_log import Trial, TrialLog
from gbdt_gpu.metrics import Kind
from gbdt_gpu.objectives import Objective
from gbdt_gpu.params import SPECS, Params
from gbdt_gpu.params.parsing import with_chosen
from gbdt_gpu.training.holding_out import (
    HELD_OUT,
    Division,
    divide,
    how_held_out,
    sample_of,
    strata_of,
    with_capped,
)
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


def _can_judge(objective: Objective, whole: RawData, division: Division) -> bool:
    """Whether its held-out rows could tell a good model from a bad one."""

    def n_strata(part: RawData) -> int:
        return min(2, len(part.targets.collective.distinct(strata_of(objective, part))))

    return min(map(n_strata, division)) >= n_strata(whole) and all(map(_labels_vary, division))


def _were_trained_on(valid: RawData, sample: RawData, n_rows: int) -> bool:
    """Whether they are mostly among the `n_rows` training rows, as in `eval_set=[(X, y)]`."""
    collective = sample.targets.collective
    features = valid.features.arranged(sample.column_names, sample.n_columns)
    # Text that spells numbers is still text in a validation set.
    unlike = np.concatenate(
        collective.gather(sorted(features.coded.keys() ^ sample.features.coded))
    )
    known = collective.distinct(row_hashes(sample.features, sample.targets, left_out=unlike))
    n_known = np.isin(row_hashes(features, valid.targets, left_out=unlike), known).sum()
    expected = valid.targets.n_total * sample.targets.n_total / n_rows
    return bool(collective.sum(n_known) >= defaults.TRAINED_SHARE * expected)


def _users_judge(
    prepared: PreparedFit, whole: RawData, sample: RawData
) -> tuple[str, RawData] | None:
    """The last validation set that can judge trials on the `sample`, with its name."""
    objective = prepared.objective
    for name, data in reversed(list(prepared.valid.items())):
        if name == HELD_OUT or data.targets.n_total < defaults.LEAST_VALIDATION_ROWS:
            continue
        valid = sample_of(objective, data, defaults.MOST_VALIDATION_ROWS) or data
        if not _can_judge(objective, whole, Division(sample, valid)):
            continue
        if not _were_trained_on(valid, sample, whole.targets.n_total):
            return name, with_capped(objective, valid)
    return None


class Trials:
    """Without `divisions`, none can be run."""

    def __init__(self, backend: Backend, prepared: PreparedFit, show_progress: bool) -> None:
        self._backend, self._prepared, self._show_progress = backend, prepared, show_progress
        data = require_raw(prepared.data, "choosing n_estimators on held-out rows")
        refuse_outweighed_rows(data.targets)
        data = with_capped(prepared.objective, data)
        self.shape = _shape(prepared.objective, data)
        self.divisions: list[Division] = []
        self._n_run = 0
        if sample := sample_of(prepared.objective, data, defaults.trial_rows(self.shape)):
            self._choose_judge(data, sample)

    def _choose_judge(self, whole: RawData, sample: RawData) -> None:
        objective = self._prepared.objective
        if users := _users_judge(self._prepared, whole, sample):
            name, valid = users
            self.divisions = [Division(sample, valid)]
            self.shape = self.shape._replace(held_share=0.0)
            self._judge = f"{valid.targets.n_total:,} rows of the validation set {name!r}"
            return
        count, seed = defaults.n_divisions(self.shape), objective.params.random_state
        seeds = (seed ^ (index + 1) for index in range(count))
        divisions = divide(objective, sample, defaults.HELD_SHARE, seeds)
        self.divisions = [each for each in divisions if _can_judge(objective, whole, each)]
        n_rows = sum(held_out.targets.n_total for _, held_out in self.divisions)
        self._judge = f"{n_rows:,} rows held out {how_held_out(sample.targets)}"
        self._judge += f", in {len(self.divisions)} turns" * (len(self.divisions) > 1)

    def run(self, values: defaults.Values) -> defaults.Outcome:
        """With `values` for the parameters that are unset."""
        user_params = self._prepared.params
        settings = defaults.trial_settings(user_params, self.shape)
        params = replace(with_chosen(user_params, values), **settings, eval_metric=None)
        return self._train_until_best(params)

    def run_from_init_model(self, params: Params) -> defaults.Outcome:
        """Its rounds include those of `init_model`."""
        metrics = None if self._prepared.objective.metric else params.eval_metric
        params = replace(params, **defaults.settings_for_adding(params), eval_metric=metrics)
        return self._train_until_best(params)

    def log(self, tried: list[Trial], chosen: defaults.Values) -> TrialLog:
        """`tried` has losses for scores."""
        trials = tuple(trial._replace(score=self._sign * trial.score) for trial in tried)
        in_order = {name: chosen[name] for name in SPECS if name in chosen}
        return TrialLog(self._judge, self._metric, trials, in_order)

    def _train_until_best(self, params: Params) -> defaults.Outcome:
        self._n_run += 1
        trial = self._prepared.with_params(replace(params, early_stopping_min_delta=0.0))
        name = f"trial {self._n_run}"
        models = [
            ModelInTraining(self._backend, trial.on(training, {name: held_out}))
            for training, held_out in self.divisions
        ]
        lockstep = Lockstep(models, name)
        loop.run(lockstep, trial.params, callbacks=(), show_progress=self._show_progress)
        self._metric, curve = next(reversed(lockstep.mean.items()))
        self._sign = -1 if lockstep.higher_is_better[self._metric] else 1
        # From the end, since the curve lacks the rounds of `init_model`.
        at_best = curve[lockstep.best_round - lockstep.n_rounds - 1]
        return defaults.Outcome(loss=self._sign * at_best, n_rounds=lockstep.best_round)
