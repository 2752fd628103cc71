"""A model in training, on one backend: its checks, its set-up and its result."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from gbdt_gpu.api import memory
from gbdt_gpu.api.checks import check_scorable, measures_for, naming, require_events
from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.api.timing import BINNING, METRICS, VALIDATION, Timing
from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.backends.records import BARRED
from gbdt_gpu.boosting.callbacks import Metrics
from gbdt_gpu.boosting.rounds import Boosting, Changes, Round, Task
from gbdt_gpu.boosting.settings import constraints_for, factors_by_class, penalties_for
from gbdt_gpu.boosting.validation import Scoreboard, Validation
from gbdt_gpu.data.feature_groups import renumbering
from gbdt_gpu.data.paging import Budget, announce
from gbdt_gpu.data.rows import Rows
from gbdt_gpu.data.statistics import SURVIVAL
from gbdt_gpu.data.weights import refuse_outweighed_rows, with_capped_weights
from gbdt_gpu.ensemble.trees import Ensemble, History, Notation
from gbdt_gpu.ensemble.used_features import renumbered, under_encoding, without_unused_categories
from gbdt_gpu.objectives import Objective


class Fit:
    """A model in training, with its validation sets."""

    def __init__(
        self,
        backend: Backend,
        objective: Objective,
        data: Dataset,
        valid: Mapping[str, Dataset],
        initial: Ensemble | None = None,
        classes: tuple[Any, ...] | None = None,
        kept: Ensemble | None = None,
    ) -> None:
        """`kept` is what this very fit had reached in an earlier run."""
        params, self.timing = objective.params, Timing()
        if backend.free_bytes() is None:
            memory.require_for_fit(len(data._targets), objective.n_outputs)
        built_in = objective.built_in and params.algorithm != "friedman"
        each = memory.row_bytes(objective.n_outputs, built_in, data._targets.weights is not None)
        self._budget = Budget(params.memory_limit, memory.host_bytes(), each)
        self._measures = (
            measures_for(objective, params.eval_metric) if valid or params.eval_metric else []
        )
        self.higher_is_better = {each.name: each.higher_is_better for each in self._measures}
        self._has_offsets = data._targets.offsets is not None
        self._has_events = objective.means_of == SURVIVAL and len(data._targets.labels) == 2
        if initial and initial.has_events:
            require_events(data)
        for name, other in valid.items():
            with naming(f"validation set {name!r}"):
                if self._has_events:
                    require_events(other)
                check_scorable(other, objective, self._measures)
                if self._has_offsets and other._targets.offsets is None:
                    raise ValueError("the training rows have a base_margin, so these need one too")
        # The command's rows have the notation of its initial model already, and maybe more.
        if initial and data._notation == Notation():
            data = data._written_in(initial.notation)
        self._notation = data._notation
        self._saw_sparse = data._is_sparse or bool(initial and initial.saw_sparse)
        self._stored_missing = data._stored_missing(params.zero_as_missing)
        if initial and self._saw_sparse:
            self._stored_missing |= initial.stored_missing
            if initial.saw_sparse != data._is_sparse:  # the dense rows may hold NaN
                self._stored_missing |= {"nan"}
        factors = None
        if params.class_weight is not None:
            factors = factors_by_class(objective, data._all_targets, data._targets)
            data = data._reweighted(factors[data._targets.labels[0].astype(np.intp)])
        refuse_outweighed_rows(data._targets)
        self._measures = [objective.fitted_measure(metric, factors) for metric in self._measures]
        self._backend, self._objective, self._initial = backend, objective, initial
        self._classes = classes or (initial.classes if initial else None)
        self._set_up(data, kept or initial)
        self._best: list[float] | None = None
        self._is_watched, earlier = bool(valid), initial.history if initial else {}
        self._validation = Validation(list(self.higher_is_better), earlier, self.n_rounds)
        for name, other in valid.items():
            with self.timing.stage(VALIDATION), naming(f"validation set {name!r}"):
                self._watch(name, other)
        self._score(list(enumerate(self._boosting.booster.shares)))

    def _set_up(self, data: Dataset, earlier: Ensemble | None) -> None:
        backend, objective, initial = self._backend, self._objective, self._initial
        if initial:
            data = data._arranged(initial.feature_names, initial.n_features)
            if initial.has_offsets and not self._has_offsets:
                raise ValueError(
                    "init_model was trained with a base_margin, so these rows need one"
                )
        rows = Rows(backend.vectors, data._targets)
        capped = with_capped_weights(data._targets, objective.strata(data._targets))
        is_dwarfed = (
            capped is not data._targets and capped.mean_weight < data._targets.mean_weight / 2
        )
        typical_rows = Rows(backend.vectors, capped) if is_dwarfed else rows
        objective.settle(typical_rows)
        params = objective.params
        if earlier:
            base_scores = earlier.base_scores
        elif params.base_score is not None:
            base_scores = np.full(objective.n_outputs, objective.score_of(params.base_score) + 0.0)
        else:
            base_scores = objective.base_scores(typical_rows) + 0.0
        self._names = initial.feature_names if initial else data._input.names
        self._n_columns = data._input.table.shape[1]
        with self.timing.stage(BINNING):
            barred: tuple[int, ...] = ()
            if earlier:
                reduced = without_unused_categories(earlier)
                extended, binned = data._binned_like(backend, params, reduced, self._budget)
                self._encoding, self._features, barred = extended
                self._new_numbers = renumbering(earlier.encoding, self._encoding, self._n_columns)
            else:
                self._encoding, binned = data._binned(backend, params, budget=self._budget)
        if binned.pages:
            is_quiet = params.verbose is not None and params.verbose <= 0
            announce(backend, binned.pages, is_quiet or params.memory_limit is not None)
        constraints = constraints_for(params, self._n_columns, self._names, self._encoding)
        constraints.rules[list(barred)] = BARRED
        penalties = penalties_for(objective, typical_rows.targets)
        self._task = Task(
            binned, objective, rows, base_scores, penalties, constraints, self._budget
        )
        watching = self.timing.watching if (params.verbose or 0) >= 2 else None
        self._boosting = Boosting(backend, self._task, watching)
        if initial:
            self._boosting.resume(under_encoding(initial, self._encoding), self._features)

    def _watch(self, name: str, data: Dataset) -> None:
        backend, targets = self._backend, data._targets
        data = data._arranged(self._names, self._n_columns)._written_in(self._notation)
        features = data._encoded(self._encoding, backend)
        start = targets.start(self._task.base_scores), not self._boosting.booster.feeds_back
        board = Scoreboard(
            backend.vectors, targets, self._objective.outputs, self._measures, *start
        )
        self._validation.watch(name, self._budget.hold(backend, features), board)

    def _score(self, changes: Changes) -> None:
        if self._is_watched and changes:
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
        self._score(self._boosting.replay(kept, learning_rate, self._features))
        self._validation.open_round()
        return self._validation.recall(history, self.n_rounds - 1)

    def evaluate(self) -> Metrics:
        if not self._is_watched:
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

    def verify(self) -> None:
        """No worker gets past this if another has a damaged page."""
        if pages := self._task.binned.pages:
            pages.store.verify()
            self._task.rows.targets.team.gather(None)

    def result(self, whole: bool = False) -> Ensemble:
        """Up to the best round, or else `whole`."""
        best = None if whole else self._best
        if not whole:
            self.verify()
        ensemble = Ensemble(
            objective=self._objective.name,
            base_scores=self._task.base_scores,
            n_features=self._n_columns,
            feature_names=self._names,
            encoding=self._encoding,
            classes=self._classes,
            params=self._recorded_params(),
            chose_rate=self._objective.params.chose_rate,
            has_offsets=self._has_offsets,
            has_events=self._has_events,
            saw_sparse=self._saw_sparse,
            stored_missing=self._stored_missing,
            notation=self._notation,
            history=self._validation.history,
            best_round=None if best is None else len(best),
            **self._boosting.parts(best or self._boosting.final_shares()),
        )
        return without_unused_categories(ensemble)
