"""Hand a fit over to a local cluster, if `device` lists several GPUs and they can share it."""

import importlib
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gbdt_gpu.boosting.callbacks import Callback
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.data.training_data import TrainingData
from gbdt_gpu.ensemble.checkpoints import Checkpoint
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.training.checkpointing import CheckpointStore
from gbdt_gpu.training.devices import listed_gpus
from gbdt_gpu.training.prepare import PreparedFit, for_columns_of, with_defaults_of
from gbdt_gpu.training.shared_functions import NeedsOneGpuError, Signatures, signatures_for_workers

logger = logging.getLogger("gbdt_gpu")

# It lies in a higher layer, since its workers each call `fit`. So it is found by its name.
_ENGINE = "gbdt_gpu.dask.local.fitting"
# The objectives and metrics that need all rows in order of time.
_IN_ORDER_OF_TIME = "cox", "cox_nloglik", "concordance"


@dataclass(frozen=True)
class Plan:
    """What every process of the cluster is told. The user's functions are in `params`."""

    devices: tuple[str, ...]
    # With each worker's share of the threads as n_jobs.
    params: Mapping[str, Any]
    signatures: Signatures
    # The training set is named None. The labels of all are indices of `classes`, if there are any.
    set_names: tuple[str | None, ...]
    classes: tuple[Any, ...] | None
    init_model: Ensemble | None
    resumed: Checkpoint | None
    checkpoint_path: str | None
    has_callbacks: bool
    show_progress: bool


def _require_shareable(prepared: PreparedFit) -> None:
    if not isinstance(prepared.data, RawData):
        raise NeedsOneGpuError("a saved dataset's bins cannot be shared out")
    measures = prepared.measures() if prepared.valid else []
    for name in (prepared.objective.name, *(measure.name for measure in measures)):
        if name in _IN_ORDER_OF_TIME:
            raise NeedsOneGpuError(f"{name!r} needs all rows in order of time")


def fit_on_several_gpus(
    prepared: PreparedFit,
    user_params: Mapping[str, Any],
    sets: Mapping[str | None, TrainingData],
    *,
    init_model: Ensemble | None,
    checkpoint: CheckpointStore | None,
    callbacks: Sequence[Callback],
    show_progress: bool,
) -> tuple[Ensemble, str] | None:
    """The model and its devices; or None, if the fit is for one device.

    The workers prepare the fit again, from the same arguments. So `prepared` serves only to check
    them, with errors that count rows as the user does, and to open the checkpoint.
    """
    params, classes = prepared.params, prepared.classes
    devices = tuple(f"cuda:{ordinal}" for ordinal in listed_gpus(params.device))
    if len(devices) < 2 or (prepared.resumed and prepared.resumed.is_finished):
        return None
    try:
        _require_shareable(prepared)
        signatures = signatures_for_workers(prepared)
    except NeedsOneGpuError as reason:
        is_quiet = params.verbose is not None and params.verbose <= 0
        level = logging.INFO if is_quiet else logging.WARNING
        logger.log(level, "gbdt_gpu: only %s is used, because %s", devices[0], str(reason))
        return None
    logger.info("device %r shares the fit among %s", params.device, ", ".join(devices))
    named = for_columns_of(sets[None], user_params)
    named = named if init_model else with_defaults_of(sets[None], named)
    plan = Plan(
        devices=devices,
        params=named | {"n_jobs": max(1, params.threads // len(devices))},
        signatures=signatures,
        set_names=tuple(sets),
        classes=classes,
        init_model=init_model,
        resumed=prepared.resumed,
        checkpoint_path=str(checkpoint.path) if checkpoint else None,
        has_callbacks=bool(callbacks),
        show_progress=show_progress,
    )
    sets = {name: rows.with_classes(classes) for name, rows in sets.items()}
    engine = importlib.import_module(_ENGINE)
    return engine.fit_on_local_cluster(plan, sets, callbacks, checkpoint)  # type: ignore[no-any-return]
