"""One fit from start to end. `train`, the estimators, the command and Dask's workers call it."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.boosting import loop, signals
from gbdt_gpu.boosting.callbacks import Callback, as_callbacks
from gbdt_gpu.data.training_data import TrainingData
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.params import given_params
from gbdt_gpu.training.checkpointing import CheckpointStore
from gbdt_gpu.training.choosing import with_chosen_params
from gbdt_gpu.training.devices import choose_backend
from gbdt_gpu.training.first_runs import cost_of_fit, steps_for
from gbdt_gpu.training.gpu_failures import handles_gpu_failures
from gbdt_gpu.training.holding_out import with_held_out_set
from gbdt_gpu.training.in_training import ModelInTraining
from gbdt_gpu.training.prepare import PreparedFit, prepare
from gbdt_gpu.training.resuming import CheckpointJournal
from gbdt_gpu.training.several_gpus import fit_on_several_gpus


class FitResult(NamedTuple):
    ensemble: Ensemble
    # Where it was trained, for people.
    device: str


@handles_gpu_failures
def fit(
    params: Mapping[str, Any],
    data: TrainingData,
    valid: Mapping[str, TrainingData] | None = None,
    *,
    init_model: Ensemble | None = None,
    checkpoint: CheckpointStore | None = None,
    callbacks: Any = None,
    show_progress: bool = False,
    backend: Backend | None = None,
) -> FitResult:
    """Without a `backend`, the parameter `device` chooses one, or several GPUs."""
    callbacks, params = as_callbacks(callbacks), given_params(params)
    prepared = with_held_out_set(prepare(params, data, valid, init_model, checkpoint))
    if backend is None and (
        shared := fit_on_several_gpus(
            prepared,
            params,
            sets=dict([(None, data), *(valid or {}).items()]),
            init_model=init_model,
            checkpoint=checkpoint,
            callbacks=callbacks,
            show_progress=show_progress,
        )
    ):
        return FitResult(*shared)
    backend = backend or choose_backend(prepared.params, home=data.gpu, task=cost_of_fit(prepared))
    with steps_for(backend):
        return _fit_on(backend, prepared, checkpoint, callbacks, show_progress)


def _fit_on(
    backend: Backend,
    prepared: PreparedFit,
    checkpoint: CheckpointStore | None,
    callbacks: Sequence[Callback],
    show_progress: bool,
) -> FitResult:
    journal = CheckpointJournal(checkpoint, backend, prepared) if checkpoint else None

    if journal and (resumed := prepared.resumed):
        prepared = journal.with_recalled_params(prepared, resumed)
        if resumed.is_finished:
            return FitResult(resumed.ensemble, backend.description)
    else:
        prepared = with_chosen_params(backend, prepared, show_progress)

    model = ModelInTraining(backend, prepared)
    if journal:
        with signals.deferred() as deferred:
            journal.follow(model, deferred)
            loop.run(model, prepared.params, callbacks, show_progress, journal)
            ensemble = model.result()
            journal.write(ensemble, [prepared.params.learning_rate], is_finished=True)
    else:
        loop.run(model, prepared.params, callbacks, show_progress)
        ensemble = model.result()

    if (verbose := prepared.params.verbose or 0) > 0:
        n_others = prepared.data.targets.collective.size - 1
        others = f" and {n_others} more" if n_others else ""
        heading = f"gbdt_gpu: {len(ensemble.trees):,} trees on {backend.description}{others}"
        print(model.timing.report(heading, in_stages=verbose >= 2), file=sys.stderr)
    return FitResult(ensemble, backend.description)
