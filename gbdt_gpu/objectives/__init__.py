"""The objectives. A new one is its derivatives in formulas/, a class here, and a line below."""

from typing import Any

from gbdt_gpu.objectives.base import Objective
from gbdt_gpu.objectives.classification import Logistic, Softmax
from gbdt_gpu.objectives.custom import Custom, Linked, Unlinked
from gbdt_gpu.objectives.quantiles import L1, Quantile
from gbdt_gpu.objectives.ranking import LambdaRank, Pairwise
from gbdt_gpu.objectives.regression import Gamma, Huber, Poisson, SquaredError, Tweedie
from gbdt_gpu.objectives.survival import Aft, Cox
from gbdt_gpu.params import Params, suggestion

__all__ = ["OBJECTIVES", "STORED", "Linked", "Objective", "find_objective", "make_objective"]

OBJECTIVES: tuple[type[Objective], ...] = (
    *(SquaredError, L1, Huber, Quantile, Poisson, Gamma, Tweedie),
    *(Logistic, Softmax, LambdaRank, Pairwise, Aft, Cox),
)
# By the names that models store.
STORED = {each.name: each for each in OBJECTIVES} | {Unlinked.name: Unlinked}

_BY_NAME = {name: each for each in OBJECTIVES for name in (each.name, *each.aliases)}


def find_objective(given: Any) -> type[Objective]:
    """For a user's function, the objective whose labels and predictions it has."""
    if callable(given):
        return STORED[given.like if isinstance(given, Linked) else Unlinked.name]
    if given not in _BY_NAME:
        known = ", ".join(each.name for each in OBJECTIVES)
        raise ValueError(
            f"unknown objective {given!r}: the objectives are {known}{suggestion(given, _BY_NAME)}"
        )
    return _BY_NAME[given]


def make_objective(params: Params, n_outputs: int) -> Objective:
    kind = find_objective(params.objective)
    for other in OBJECTIVES:
        for name in other.settings:
            own = name in kind.settings and not callable(params.objective)
            if getattr(params, name) is not None and not own:
                raise ValueError(f"{name} has no effect unless objective is {other.name!r}")
    objective = kind(params, n_outputs)
    if params.algorithm == "friedman" and not objective.pointwise:
        raise ValueError(
            f"algorithm 'friedman' needs a loss for each row, which objective {kind.name!r} lacks"
        )
    return Custom(objective) if callable(params.objective) else objective
