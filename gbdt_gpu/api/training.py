"""`train`."""

from collections.abc import Mapping, Sequence
from typing import Any

from gbdt_gpu.api.dataset import Dataset, training_data_of
from gbdt_gpu.api.model import Model, ensemble_to_continue
from gbdt_gpu.data.training_data import TrainingData
from gbdt_gpu.files import PathLike
from gbdt_gpu.training.checkpointing import CheckpointFile
from gbdt_gpu.training.fit import fit

ValidSets = Dataset | Sequence[Dataset] | Mapping[str, Dataset] | None


def _named_sets(valid: Any) -> dict[str, TrainingData]:
    if not isinstance(valid, Mapping):
        datasets = [] if valid is None else valid if isinstance(valid, list | tuple) else [valid]
        valid = {f"valid_{index}": dataset for index, dataset in enumerate(datasets)}
    for name in valid:
        if not isinstance(name, str):
            raise TypeError(f"a validation set's name must be text, got {name!r}")
    return {name: training_data_of(valid[name], "a validation set") for name in valid}


def train(
    params: Mapping[str, Any],
    data: Dataset,
    valid: ValidSets = None,
    *,
    callbacks: Any = None,
    init_model: Model | PathLike | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_every: int | None = None,
) -> Model:
    """Fit a model. `params` takes the names in docs/parameters.md, and their aliases.

    `valid` is sets to score after each round: a list, or a dict by name. `callbacks` is a list of
    `Callback`s or functions. With `init_model`, the new rounds add to those of that model.
    The fit is saved to the file `checkpoint`, once a minute or every `checkpoint_every` rounds,
    and the same call goes on from there.

    The same data and parameters give the same model on every device and with any `n_jobs`.
    """
    result = fit(
        params,
        training_data_of(data),
        _named_sets(valid),
        init_model=ensemble_to_continue(init_model),
        checkpoint=CheckpointFile.wanted(checkpoint, checkpoint_every),
        callbacks=callbacks,
    )
    return Model(result.ensemble)
