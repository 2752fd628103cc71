"""A model in training, on one backend: its set-up, its rounds and its result."""

from copy import copy
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.backends.records import BARRED
from gbdt_gpu.boosting.averaging import AveragedFits, SingleFit
from gbdt_gpu.boosting.boosters import Additive
from gbdt_gpu.boosting.callbacks import Metrics
from gbdt_gpu.boosting.growing import Task
from gbdt_gpu.boosting.kept_rounds import Changes, Round
from gbdt_gpu.boosting.rounds import Boosting
from gbdt_gpu.boosting.settings import class_factors, constraints_for, penalties_for
from gbdt_gpu.boosting.validation import Scoreboard, Validation
from gbdt_gpu.boosting.vector_rounds import VectorBoosting
from gbdt_gpu.data.binning.paging import Budget, announce
from gbdt_gpu.data.encoding.feature_groups import renumbering
from gbdt_gpu.data.encoding.model_columns import ModelColumns
from gbdt_gpu.data.encoding.training_on import EarlierTrees
from gbdt_gpu.data.raw_data import RawData, require_raw
from gbdt_gpu.data.targets.rows import TargetRows
from gbdt_gpu.data.targets.weights import refuse_outweighed_rows
from gbdt_gpu.data.training_data import BinnedFeatures, TrainingData
from gbdt_gpu.ensemble.trees import Ensemble, History
from gbdt_gpu.ensemble.used_features import (
    renumbered,
    split_features,
    under_encoding,
    without_unused_categories,
)
from gbdt_gpu.errors import naming
from gbdt_gpu.objectives import Objective, make_objective
from gbdt_gpu.params.parsing import of_second_fit
from gbdt_gpu.training.prepare import PreparedFit
from gbdt_gpu.training.setting_up import memory_budget, without_dwarfing_weights
from gbdt_gpu.training.timing import BINNING, METRICS, VALIDATION, Timing


def _stored_missing(prepared: PreparedFit) -> frozenset[str]:
    """As in `Ensemble.stored_missing`, over the rows of this fit and of those before it."""
    data, init_model = prepared.data, prepared.init_model
    stored = data.stored_missing(prepared.params.zero_as_missing)
    if init_model and init_model.saw_sparse != data.is_sparse:  # the dense rows may hold NaN
        stored |= {"nan"}
    return stored | init_model.stored_missing if init_model else stored


class ModelInTraining:
    """A model that grows round by round, with its validation sets. Its parameters are settled."""

    def __init__(
        self, backend: Backend, prepared: PreparedFit, budget: Budget | None = None
    ) -> None:
        """Without a `budget`, the parameters and the machine decide it."""
        self._backend, self._prepared, self.timing = backend, prepared, Timing()
        # One of its own, since an objective settles some of its parameters on the rows.
        self._objective = objective = make_objective(prepared.params, prepared.objective.n_outputs)
        data, init_model = prepared.data, prepared.init_model
        self._budget = budget or memory_budget(backend, objective, data.targets)
        self._stored_missing = _stored_missing(prepared)

        factors = None
        if prepared.params.class_weight is not None:
            factors = class_factors(objective, data)
            data = require_raw(data, "class_weight").weighted_by_class(factors)
        refuse_outweighed_rows(data.targets)
        measures = prepared.measures() if prepared.valid or prepared.params.eval_metric else []
        self.higher_is_better = {measure.name: measure.higher_is_better for measure in measures}
        self._measures = [objective.fitted_measure(measure, factors) for measure in measures]

        self._set_up(data, earlier=prepared.resumed.ensemble if prepared.resumed else init_model)
        self._best: list[float] | None = None
        earlier_history = init_model.history if init_model else {}
        self._validation = Validation(list(self.higher_is_better), earlier_history, self.n_rounds)
        for name, valid_data in prepared.valid.items():
            with self.timing.stage(VALIDATION), naming(f"validation set {name!r}"):
                self._watch(name, valid_data)
        self._score(list(enumerate(self._boosting.booster.shares)))

    def _set_up(self, data: TrainingData, earlier: Ensemble | None) -> None:
        """`earlier` has the trees that the fit goes on from."""
        backend, objective, init_model = self._backend, self._objective, self._prepared.init_model
        rows = TargetRows(backend.vectors, data.targets)
        typical_rows = without_dwarfing_weights(backend, objective, rows)
        objective.settle(typical_rows)
        params = objective.params
        if earlier:
            base_scores = earlier.base_scores
        elif params.base_score is not None:
            base_scores = np.full(objective.n_outputs, objective.score_of(params.base_score) + 0.0)
        else:
            base_scores = objective.base_scores(typical_rows) + 0.0

        with self.timing.stage(BINNING):
            binned = self._bin(data, earlier)
        self._feature_values = binned.values
        self._columns = ModelColumns(
            names=init_model.feature_names if init_model else data.column_names,
            n_columns=data.n_columns,
            notation=data.notation,
            encoding=binned.encoding,
        )
        watching = self.timing.watching if (params.verbose or 0) >= 2 else None

        def task_of(objective: Objective) -> Task:
            constraints = constraints_for(
                objective.params, data.n_columns, self._columns.names, binned.encoding
            )
            constraints.rules[list(binned.barred)] = BARRED
            penalties = penalties_for(objective, typical_rows.targets)
            return Task(
                binned.table, objective, rows, base_scores, penalties, constraints, self._budget
            )

        self._task = task_of(objective)
        kind = VectorBoosting if objective.has_vector_leaves else Boosting
        self._boosting: SingleFit | AveragedFits = kind(backend, self._task, watching)
        if params.averaged_with:
            other = copy(objective)  # with what it has settled
            other.params = of_second_fit(params)
            second = kind(backend, task_of(other), watching)
            self._boosting = AveragedFits(self._boosting, second, Additive(params))
        if init_model:
            assert binned.values is not None
            self._boosting.resume(under_encoding(init_model, binned.encoding), binned.values)

    def _bin(self, data: TrainingData, earlier: Ensemble | None) -> BinnedFeatures:
        params, earlier_trees = self._objective.params, None
        if earlier:
            reduced = without_unused_categories(earlier)
            earlier_trees = EarlierTrees(reduced.encoding, split_features(reduced))
        binned = data.binned(
            self._backend,
            params,
            means_of=self._objective.means_of,
            budget=self._budget,
            earlier=earlier_trees,
        )
        if earlier:
            self._new_numbers = renumbering(earlier.encoding, binned.encoding, data.n_columns)
        if binned.table.pages:
            is_quiet = params.verbose is not None and params.verbose <= 0
            announce(self._backend, binned.table.pages, is_quiet or params.memory_limit is not None)
        return binned

    def _watch(self, name: str, data: RawData) -> None:
        backend = self._backend
        features = data.encoded(self._columns, backend)
        scoreboard = Scoreboard(
            backend.vectors,
            data.targets,
            self._objective.outputs,
            self._measures,
            data.targets.start(self._task.base_scores),
            not self._boosting.booster.feeds_back,
        )
        self._validation.watch(name, self._budget.hold(backend, features), scoreboard)

    def _score(self, changes: Changes) -> None:
        if self._prepared.valid and changes:
            with self.timing.stage(VALIDATION):
                self._validation.add(self._boosting.forest(changes))

    @property
    def n_rounds(self) -> int:
        return len(self._boosting.rounds)

    def advance(self, learning_rate: float) -> None:
        with self._backend.selected():
            self._score(self._boosting.grow(learning_rate))
        self._validation.open_round()

    def replay(self, kept: Round, learning_rate: float, history: History) -> Metrics:
        """As `advance` and `evaluate`, for the next of the `kept` rounds."""
        kept = replace(kept, trees=renumbered(kept.trees, self._new_numbers))
        assert self._feature_values is not None
        self._score(self._boosting.replay(kept, learning_rate, self._feature_values))
        self._validation.open_round()
        return self._validation.recall(history, self.n_rounds - 1)

    def evaluate(self) -> Metrics:
        if not self._prepared.valid:
            return {}
        with self.timing.stage(METRICS), self._backend.selected():
            return self._validation.evaluate(self._boosting.booster.scale)

    def mark_best(self) -> None:
        self._best = self._boosting.final_shares()

    def _recorded_params(self) -> dict[str, Any]:
        params = self._objective.params
        settled = params.values() | asdict(self._task.penalties)
        settled["objective"] = "custom" if callable(params.objective) else self._objective.name
        settled["eval_metric"] = params.eval_metric and list(self.higher_is_better)
        return settled

    def confirm(self) -> None:
        """A GPU that gives up a sum may leave the others with a wrong one, and no error. It never
        gets here, so no worker gets past this with trees that were grown on such a sum.
        """
        if (collective := self._task.rows.targets.collective).on_device:
            collective.gather(None)

    def result(self, whole: bool = False) -> Ensemble:
        """Up to the best round, or else `whole`."""
        best = None if whole else self._best
        if not whole:
            self.confirm()
        prepared, init_model = self._prepared, self._prepared.init_model
        ensemble = Ensemble(
            objective=self._objective.name,
            base_scores=self._task.base_scores,
            n_features=self._columns.n_columns,
            feature_names=self._columns.names,
            encoding=self._columns.encoding,
            notation=self._columns.notation,
            classes=prepared.classes,
            params=self._recorded_params(),
            chose_rate=prepared.params.chose_rate,
            has_offsets=prepared.data.targets.offsets is not None,
            has_events=prepared.has_events,
            saw_sparse=prepared.data.is_sparse or bool(init_model and init_model.saw_sparse),
            stored_missing=self._stored_missing,
            history=self._validation.history,
            trial_log=prepared.trial_log,
            intervals=prepared.intervals,
            best_round=None if best is None else len(best),
            **self._boosting.parts(best or self._boosting.final_shares()),
        )
        return without_unused_categories(ensemble)
