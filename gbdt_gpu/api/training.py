"""`train`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gbdt_gpu.api.checkpointing import Checkpointer
from gbdt_gpu.api.classes import for_classes
from gbdt_gpu.api.continuing import as_model, continuing
from gbdt_gpu.api.dataset import Dataset, require_dataset
from gbdt_gpu.api.devices import choose_backend
from gbdt_gpu.api.gpu_failures import handles_gpu_failures
from gbdt_gpu.api.model import Model
from gbdt_gpu.api.running import fit
from gbdt_gpu.boosting.callbacks import as_callbacks
from gbdt_gpu.data.classes import as_array, storable
from gbdt_gpu.data.tables import home_gpu
from gbdt_gpu.files import PathLike
from gbdt_gpu.params import Params, parse_params, resolve_aliases

ValidSets = Dataset | Sequence[Dataset] | Mapping[str, Dataset] | None


def named_sets(valid: Any) -> dict[str, Dataset]:
    listed = isinstance(valid, list | tuple)
    if not isinstance(valid, Mapping):
        sets = [] if valid is None else valid if listed else [valid]
        valid = {f"valid_{index}": each for index, each in enumerate(sets)}
    for name, each in valid.items():
        if not isinstance(name, str):
            raise TypeError(f"a validation set's name must be text, got {name!r}")
        require_dataset(each, "a validation set")
    return dict(valid)


@handles_gpu_failures
def train_checked(
    params: Params,
    data: Dataset,
    valid: ValidSets,
    callbacks: Any,
    initial: Model | None,
    show_progress: bool = False,
    classes: np.ndarray | None = None,
    file: Checkpointer | None = None,
) -> tuple[Model, str]:
    """The model, and the device that trained it."""
    require_dataset(data, "data")
    sets, hooks = named_sets(valid), as_callbacks(callbacks)
    earlier = initial._ensemble.for_offsets(data._targets.offsets) if initial else None
    labels = None if classes is None else tuple(map(storable, classes))
    backend = choose_backend(params, home_gpu(data._input.table))
    ensemble = fit(backend, params, data, sets, hooks, earlier, show_progress, labels, file)
    return Model(ensemble), backend.description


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
    initial, file = as_model(init_model), Checkpointer.wanted(checkpoint, checkpoint_every)
    merged = continuing(params, initial)
    require_dataset(data, "data")
    merged = merged if initial else with_implied(merged, data)
    if known := initial.classes if initial else data._classes:
        data, merged = data._numbered(known), for_classes(merged, as_array(known))
        valid = {name: own._numbered(known) for name, own in named_sets(valid).items()}
    classes = as_array(known) if known and not initial else None
    checked = parse_params(merged)
    return train_checked(checked, data, valid, callbacks, initial, classes=classes, file=file)[0]


def with_implied(params: Mapping[str, Any], data: Dataset) -> dict[str, Any]:
    """With the categorical columns that the data was read with, and by default its objective."""
    if data._categorical_features:
        name, params = "categorical_features", resolve_aliases(params)
        columns = parse_params({name: params.get(name)}).categorical_features or ()
        params = {**params, name: list(dict.fromkeys([*columns, *data._categorical_features]))}
    named = resolve_aliases(params).get("objective") is not None
    return {**params} if named or not data._objective else {**params, "objective": data._objective}
