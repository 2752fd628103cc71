"""One fit from start to end. `train`, the estimators, the command and the self-test end here."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gbdt_gpu.api.checkpointing import ADVICE, Checkpointer
from gbdt_gpu.api.checks import check_scorable, measures_for, objective_for
from gbdt_gpu.api.choosing import chosen, chosen_after, recalled
from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.api.fitting import Fit
from gbdt_gpu.api.signatures import Signatures
from gbdt_gpu.api.trials import divided
from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.boosting import loop, signals
from gbdt_gpu.boosting.callbacks import Callback, TrainingState
from gbdt_gpu.boosting.rounds import rounds_of
from gbdt_gpu.ensemble.checkpoints import Checkpoint
from gbdt_gpu.ensemble.storage import reporting_damage
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.objectives import Objective, make_objective
from gbdt_gpu.params import SPECS, Params

HELD_OUT = "held_out"
_USUAL_FRACTION = 0.1


def _hold_out(objective: Objective, data: Dataset) -> tuple[Dataset, Dataset]:
    params = objective.params
    parts = divided(
        objective, data, params.validation_fraction or _USUAL_FRACTION, params.random_state
    )
    if parts is None:
        raise ValueError(
            "there are too few rows or queries to hold some out; pass a validation set"
        )
    return parts


class _Journal:
    def __init__(
        self,
        training: Fit,
        file: Checkpointer,
        kept: Checkpoint | None,
        held: signals.Deferred,
        signatures: Signatures,
    ) -> None:
        self._signatures = signatures.values
        self._training, self._file, self._kept, self._held = training, file, kept, held
        self._rates: list[float] = []

    def replay(self, state: TrainingState) -> Iterator[None]:
        if (kept := self._kept) is None:
            return
        training, (*self._rates, state.learning_rate) = self._training, kept.rates
        rounds = rounds_of(kept.ensemble, True)[training.n_rounds :]
        for own, rate in zip(rounds, self._rates, strict=True):
            self._held.deliver()  # the file has all that there is to save
            state.metrics = training.replay(own, rate, kept.ensemble.history)
            state.round = training.n_rounds
            yield

    def note(self, learning_rate: float, state: TrainingState, goes_on: bool) -> None:
        self._rates.append(learning_rate)
        is_urgent = self._held.pending is not None
        if goes_on and (is_urgent or self._file.is_due(len(self._rates))):
            following = SPECS["learning_rate"].check("learning_rate", state.learning_rate)
            self._training.verify()  # or the next run would go on from a damaged page's trees
            self.write(self._training.result(whole=True), [*self._rates, following], False)
            self._held.deliver()

    def write(self, ensemble: Ensemble, rates: list[float], is_finished: bool) -> None:
        self._file.write(Checkpoint(ensemble, {}, {}, rates, is_finished, self._signatures))


def _could_be(
    kept: Checkpoint, objective: Objective, width: int, sets: Sequence[str], first: int
) -> bool:
    """Whether a checkpoint's model is one that its parameters and data could have given."""
    own, params = kept.ensemble, objective.params
    if (own.objective, len(own.base_scores), own.n_features) != (
        objective.name,
        objective.n_outputs,
        width,
    ):
        return False
    if kept.is_finished:
        return True
    metrics = measures_for(objective, params.eval_metric) if sets else []
    curves = (own.history.get(name, {}).get(each.name, ()) for name in sets for each in metrics)
    return own.n_rounds - first == len(kept.rates) - 1 < params.n_estimators and all(
        len(curve) == own.n_rounds for curve in curves
    )


def fit(
    backend: Backend,
    params: Params,
    data: Dataset,
    valid: Mapping[str, Dataset] | None = None,
    callbacks: Sequence[Callback] = (),
    initial: Ensemble | None = None,
    show_progress: bool = False,
    classes: tuple[Any, ...] | None = None,
    file: Checkpointer | None = None,
) -> Ensemble:
    objective, sets = objective_for(params, data, initial), dict(valid or {})
    kept = file.open(params, data, sets, initial, classes) if file else None
    data = data._with_text_parsed(params, initial or (kept.ensemble if kept else None))
    if params.validation_fraction or (params.early_stopping_rounds and not sets):
        check_scorable(data, objective, measures_for(objective, params.eval_metric))
        if HELD_OUT in sets:
            raise ValueError(f"the name {HELD_OUT!r} is taken by validation_fraction's set")
        data, sets[HELD_OUT] = _hold_out(objective, data)
    signatures = Signatures(backend, objective, data, sets) if file else None
    if file and kept:
        if signatures and (changed := signatures.changed(kept.signatures)):
            raise ValueError(
                f"the checkpoint was made with another {changed} of the same name; {ADVICE}"
            )
        with reporting_damage(file.path):
            params = recalled(params, kept.ensemble.params)
    elif initial:
        params = chosen_after(initial, backend, objective, data, show_progress)
    else:
        params = chosen(backend, objective, data, show_progress)
    objective = make_objective(params, objective.n_outputs)
    if file and kept:
        width = initial.n_features if initial else data._input.table.shape[1]
        if not _could_be(kept, objective, width, list(sets), initial.n_rounds if initial else 0):
            raise ValueError(f"{file.path} is damaged: its model does not suit its own fit")
        if kept.is_finished:
            return kept.ensemble
    training = Fit(
        backend, objective, data, sets, initial, classes, kept.ensemble if kept else None
    )
    if file is None or signatures is None:
        loop.run(training, params, callbacks, show_progress)
        ensemble = training.result()
    else:
        with signals.deferred() as held:
            journal = _Journal(training, file, kept, held, signatures)
            loop.run(training, params, callbacks, show_progress, journal)
            journal.write(ensemble := training.result(), [params.learning_rate], True)
    if (params.verbose or 0) > 0:
        heading = f"gbdt_gpu: {len(ensemble.trees):,} trees on {backend.description}"
        print(training.timing.report(heading, (params.verbose or 0) >= 2), file=sys.stderr)
    return ensemble
