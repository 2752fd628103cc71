"""The objectives. A new one is a file in this package, and a line of `register` below."""

from pkgutil import resolve_name
from typing import Any

from gbdt_gpu.objectives.base import Objective
from gbdt_gpu.objectives.custom import Custom, Linked, Unlinked
from gbdt_gpu.params import Params, suggestion

__all__ = ["OBJECTIVES", "STORED", "Linked", "Objective", "find_objective", "make_objective"]

OBJECTIVES: list[type[Objective]] = []
# By the names that models store.
STORED: dict[str, type[Objective]] = {Unlinked.name: Unlinked}
# By those that users may write.
_BY_NAME: dict[str, type[Objective]] = {}


def register(where: str) -> None:
    """`where` is a module of this package and a class in it, as "module:Class"."""
    kind = resolve_name(f"{__name__}.{where}")
    names = kind.name, *kind.aliases
    if taken := [name for name in names if name in _BY_NAME or name in STORED]:
        raise ValueError(f"{where} has the name {taken[0]!r} of another objective")
    OBJECTIVES.append(kind)
    STORED[kind.name] = kind
    _BY_NAME.update(dict.fromkeys(names, kind))


register("regression:SquaredError")
register("quantiles:L1")
register("regression:Huber")
register("quantiles:Quantile")
register("regression:Poisson")
register("regression:Gamma")
register("regression:Tweedie")
register("classification:Logistic")
register("classification:Softmax")
register("ranking:LambdaRank")
register("ranking:Pairwise")
register("survival:Aft")
register("survival:Cox")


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
