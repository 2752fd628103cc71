"""The objectives. A new one is a `Loss` in formulas/, a class here, and a line in OBJECTIVES."""

from gbdt_gpu.objectives.base import Objective
from gbdt_gpu.objectives.classification import Logistic, Softmax
from gbdt_gpu.objectives.regression import SquaredError
from gbdt_gpu.params import suggestion

OBJECTIVES: tuple[Objective, ...] = (SquaredError(), Logistic(), Softmax())

_BY_NAME = {name: each for each in OBJECTIVES for name in (each.name, *each.aliases)}


def find_objective(name: str) -> Objective:
    if name not in _BY_NAME:
        known = ", ".join(each.name for each in OBJECTIVES)
        raise ValueError(
            f"unknown objective {name!r}: the objectives are {known}{suggestion(name, _BY_NAME)}"
        )
    return _BY_NAME[name]
