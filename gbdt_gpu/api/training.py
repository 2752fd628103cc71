"""`train`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gbdt_gpu.api.checkpointing import Checkpointer
from gbdt_gpu.api.dataset import Dataset, require_dataset
from gbdt_gpu.api.devices import choose_backend
from gbdt_gpu.api.memory import frees_gpu_on_failure
from gbdt_gpu.api.model import Model, load
from gbdt_gpu.api.running import fit
from gbdt_gpu.boosting.callbacks import as_callbacks
from gbdt_gpu.data.classes import as_array, storable
from gbdt_gpu.data.tables import home_gpu
from gbdt_gpu.data.targets import class_numbers, encode_classes
from gbdt_gpu.files import PathLike
from gbdt_gpu.objectives import STORED, Linked, find_objective
from gbdt_gpu.params import Params, parse_params, resolve_aliases, suggestion

ValidSets = Dataset | Sequence[Dataset] | Mapping[str, Dataset] | None
_INHERITED = (
    "num_class",
    "zero_as_missing",
    "categorical_features",
    "calendar_parts",
    "max_cat_pairs",
)
# With other values, an initial model's scores would mean something else.
_FIXED = ("quantile_alpha", "aft_loss_distribution")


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


def as_model(given: Any) -> Model | None:
    """From a model, a fitted estimator or a file."""
    given = getattr(given, "model_", given)
    if given is None or isinstance(given, Model):
        return given
    if not isinstance(given, str | os.PathLike):
        raise TypeError(f"init_model must be a Model or its file, got {type(given).__name__}")
    return load(given)


def continuing(params: Mapping[str, Any], initial: Model | None) -> dict[str, Any]:
    """`params`, with an initial model's objective and its settings where they give none."""
    parse_params(params)
    given = {name: value for name, value in resolve_aliases(params).items() if value is not None}
    if initial is None:
        return given
    if initial._ensemble.classic:
        raise ValueError(f"init_model is of the learner {initial.learner!r}, and cannot go on")
    recorded = initial._ensemble.params
    if recorded.get("objective") == "custom" and "objective" not in given:
        raise ValueError("init_model has a custom objective; pass its function again")
    own = STORED[initial.objective].settings if not callable(given.get("objective")) else ()
    kept = {name: recorded.get(name) for name in (*own, *_INHERITED)}
    merged = {"objective": initial.objective, **kept, **given}
    before, after = parse_params(kept), parse_params(merged)
    for name in (*_FIXED, "zero_as_missing", "calendar_parts", "max_cat_pairs"):
        if getattr(before, name) not in (None, getattr(after, name)):
            raise ValueError(f"init_model has {name} {getattr(before, name)}, which cannot change")
    if recorded.get("booster") == "rf" != after.booster:
        raise ValueError("init_model has booster 'rf', and can go on only with that")
    return merged


@frees_gpu_on_failure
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
    rest = (
        named_sets(valid),
        as_callbacks(callbacks),
        initial._ensemble if initial else None,
        show_progress,
        None if classes is None else tuple(map(storable, classes)),
        file,
    )
    backend = choose_backend(params, home_gpu(data._input.table))
    return Model(fit(backend, params, data, *rest)), backend.description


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
    given = (
        data,
        valid,
        callbacks,
        initial,
        False,
        as_array(known) if known and not initial else None,
    )
    return train_checked(parse_params(merged), *given, file)[0]


def with_implied(params: Mapping[str, Any], data: Dataset) -> dict[str, Any]:
    """Unless they name an objective, with the one that the data's files suggest."""
    named = resolve_aliases(params).get("objective") is not None
    return {**params} if named or not data._objective else {**params, "objective": data._objective}


def classes_of(y: Any, initial: Model | None) -> tuple[np.ndarray, np.ndarray]:
    """The class labels, which are an initial model's if it has any, and each row's index."""
    if initial is None or initial.classes is None:
        return encode_classes(y)
    return as_array(initial.classes), class_numbers(y, initial.classes)


def _by_number(weights: Any, classes: np.ndarray) -> Any:
    if not isinstance(weights, dict):
        return weights
    numbers = {storable(label): number for number, label in enumerate(classes)}
    numbers |= {str(label): number for label, number in numbers.items()}  # as JSON's keys are
    for label in weights:
        if storable(label) not in numbers:
            hint = suggestion(str(label), map(str, numbers)) if isinstance(label, str) else ""
            raise ValueError(f"class_weight names {label!r}, which is no class in y{hint}")
    return {numbers[storable(label)]: weight for label, weight in weights.items()}


def for_classes(params: Mapping[str, Any], classes: np.ndarray) -> dict[str, Any]:
    """`params`, with the objective and class_weight settled for these class labels."""
    checked, n_classes = parse_params(params), len(classes)
    given: Any = params.get("objective")
    by_count = "logistic" if n_classes == 2 else "softmax"
    objective = find_objective(by_count if given is None or callable(given) else given)
    if not objective.classifies:
        raise ValueError(f"objective {objective.name!r} does not predict classes")
    if n_classes > 2 and not objective.loss.softmax:
        raise ValueError(f"objective {objective.name!r} is for 2 classes, but y has {n_classes}")
    if checked.num_class not in (None, n_classes):
        raise ValueError(f"num_class is {checked.num_class}, but y has {n_classes} classes")
    return {
        **params,
        "objective": Linked(given, objective.name) if callable(given) else objective.name,
        "num_class": n_classes if objective.loss.softmax else None,
        "class_weight": _by_number(checked.class_weight, classes),
    }
