"""Keep a fit in its checkpoint round by round, and go on from what an earlier run kept there."""

from collections.abc import Iterator
from dataclasses import replace

from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.boosting import signals
from gbdt_gpu.boosting.callbacks import TrainingState
from gbdt_gpu.boosting.kept_rounds import rounds_of
from gbdt_gpu.ensemble.checkpoints import Checkpoint
from gbdt_gpu.ensemble.storage import reporting_damage
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.params import SPECS
from gbdt_gpu.params.parsing import in_effect, with_chosen
from gbdt_gpu.training.checkpointing import ADVICE, CheckpointStore
from gbdt_gpu.training.in_training import ModelInTraining
from gbdt_gpu.training.prepare import PreparedFit
from gbdt_gpu.training.signatures import are_alike, signatures_of


def _could_give(prepared: PreparedFit, resumed: Checkpoint) -> bool:
    """Whether a checkpoint's model is one that its parameters and data could have given."""
    model, objective = resumed.ensemble, prepared.objective
    if (model.objective, len(model.base_scores)) != (objective.name, objective.n_outputs):
        return False
    if model.n_features != prepared.data.n_columns:
        return False
    if resumed.is_finished:
        return True
    n_added = model.n_rounds - (prepared.init_model.n_rounds if prepared.init_model else 0)
    return n_added == len(resumed.rates) - 1 < prepared.params.n_estimators and all(
        len(model.history.get(name, {}).get(measure.name, ())) == model.n_rounds
        for name in prepared.valid
        for measure in prepared.measures()
    )


class CheckpointJournal:
    """The `Journal` of `loop.run`. Ctrl-C and SIGTERM wait for it, in `deferred`."""

    def __init__(self, store: CheckpointStore, backend: Backend, prepared: PreparedFit) -> None:
        self._store, self._backend, self._resumed = store, backend, prepared.resumed
        self._signatures = signatures_of(backend, prepared)
        self._rates: list[float] = []

    def with_recalled_params(self, prepared: PreparedFit, resumed: Checkpoint) -> PreparedFit:
        """With what the earlier run chose, once that run is known to be of this very fit."""
        for name, signature in sorted(self._signatures.items()):
            if are_alike(resumed.signatures.get(name, signature), signature):
                continue
            # A function that draws random numbers differs even from itself, and cannot be told.
            if are_alike(signatures_of(self._backend, prepared)[name], signature):
                raise ValueError(
                    f"the checkpoint was made with another {name} of the same name; {ADVICE}"
                )
        with reporting_damage(self._store.path):
            params = with_chosen(prepared.params, in_effect(resumed.ensemble.params))
        log, intervals = resumed.ensemble.trial_log, resumed.ensemble.intervals
        prepared = replace(prepared.with_params(params), trial_log=log, intervals=intervals)
        if not _could_give(prepared, resumed):
            raise ValueError(f"{self._store.path} is damaged: its model does not suit its own fit")
        return prepared

    def follow(self, model: ModelInTraining, deferred: signals.Deferred) -> None:
        self._model, self._deferred = model, deferred

    def replay(self, state: TrainingState) -> Iterator[None]:
        if (resumed := self._resumed) is None:
            return
        *self._rates, state.learning_rate = resumed.rates
        rounds = rounds_of(resumed.ensemble, True)[self._model.n_rounds :]
        for kept_round, rate in zip(rounds, self._rates, strict=True):
            self._deferred.deliver()  # the file has all that there is to save
            state.metrics = self._model.replay(kept_round, rate, resumed.ensemble.history)
            state.round = self._model.n_rounds
            yield

    def note(self, learning_rate: float, state: TrainingState, goes_on: bool) -> None:
        self._rates.append(learning_rate)
        is_urgent = self._deferred.pending is not None
        if goes_on and (is_urgent or self._store.is_due(len(self._rates))):
            next_rate = SPECS["learning_rate"].check("learning_rate", state.learning_rate)
            self._model.confirm()
            self.write(self._model.result(whole=True), [*self._rates, next_rate], is_finished=False)
            self._deferred.deliver()

    def write(self, ensemble: Ensemble, rates: list[float], is_finished: bool) -> None:
        reached = Checkpoint(
            ensemble,
            params={},
            inputs={},
            rates=rates,
            is_finished=is_finished,
            signatures=self._signatures,
        )
        self._store.write(reached)
