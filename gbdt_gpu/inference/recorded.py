"""The parameters and the objective that a finished model was trained with."""

from copy import deepcopy
from typing import Any

from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.objectives import STORED, Objective
from gbdt_gpu.params import parse_params
from gbdt_gpu.params.parsing import in_effect


def params_of(ensemble: Ensemble) -> dict[str, Any]:
    """As `train` takes them."""
    params = deepcopy(in_effect(ensemble.params))
    # A file's keys are all text, and it has the classes by their numbers.
    if isinstance(directions := params.get("monotone_constraints"), dict):
        names = ensemble.feature_names or ()
        params["monotone_constraints"] = {
            column if column in names else int(column): direction
            for column, direction in directions.items()
        }
    if isinstance(factors := params.get("class_weight"), dict):
        labels = ensemble.classes or range(max(2, len(ensemble.base_scores)))
        params["class_weight"] = {labels[int(float(index))]: factors[index] for index in factors}
    return params


def objective_of(ensemble: Ensemble) -> Objective:
    objective_type = STORED[ensemble.objective]
    settings = {name: ensemble.params.get(name) for name in (*objective_type.settings, "num_class")}
    return objective_type(parse_params(settings), len(ensemble.base_scores))
