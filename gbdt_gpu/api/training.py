"""`train`."""

from collections.abc import Mapping
from typing import Any

from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.api.devices import choose_backend
from gbdt_gpu.api.fitting import fit
from gbdt_gpu.api.model import Model
from gbdt_gpu.data.tables import home_gpu
from gbdt_gpu.objectives import find_objective
from gbdt_gpu.params import parse_params


def train(params: Mapping[str, Any], data: Dataset) -> Model:
    """Fit a model. `params` takes the names in docs/parameters.md, and their aliases.

    The same data and parameters give the same model on every device and with any `n_jobs`.
    """
    checked = parse_params(params)
    if not isinstance(data, Dataset):
        raise TypeError(f"data must be a Dataset, as in Dataset(X, y), got {type(data).__name__}")
    return Model(fit(choose_backend(checked, home_gpu(data._input.table)), checked, data))


def for_classes(params: Mapping[str, Any], n_classes: int) -> dict[str, Any]:
    """`params`, under their own names, with the objective settled for that many classes."""
    checked = parse_params(params)
    by_count = "logistic" if n_classes == 2 else "softmax"
    objective = find_objective(by_count if params.get("objective") is None else checked.objective)
    if not objective.classifies:
        raise ValueError(f"objective {objective.name!r} does not predict classes")
    if n_classes > 2 and not objective.loss.softmax:
        raise ValueError(f"objective {objective.name!r} is for 2 classes, but y has {n_classes}")
    if checked.num_class not in (None, n_classes):
        raise ValueError(f"num_class is {checked.num_class}, but y has {n_classes} classes")
    num_class = n_classes if objective.loss.softmax else None
    return {**params, "objective": objective.name, "num_class": num_class}
