"""The objectives: the losses that a fit can minimise.

To add one:

1. Write a module in this package, with the loss's derivatives as a `@formula` and a subclass of
   `Objective`. That serves NumPy, the CPU and the GPU; it needs no kernel. This one is complete::

       from gbdt_gpu.formulas.primitives import formula, where
       from gbdt_gpu.objectives.base import Objective

       @formula
       def expectile_derivatives(score, label):
           factor = where(score < label, 3.0, 1.0)  # too low a score costs three times as much
           return factor * (score - label), factor  # the gradient and the hessian

       class Expectile(Objective):
           name = "expectile"
           metric = "rmse"

           def derivatives(self, rows, scores):
               return self.apply_by_output(rows, expectile_derivatives, scores)

   `gbdt_gpu.formulas` says what a formula may do. `base.Objective` says what else you can set: a
   domain for the labels, a metric of its own, a link. A log link is three attributes:
   `loss = GIVEN_WITH_LOG_LINK`, `longest_step = LINKED_STEP` and `reach = LINKED_REACH`.
   tests/objectives/test_adding.py has an objective with a new link and a new metric.
2. Add the line `register("expectile:Expectile")` below.
3. If it takes a parameter, declare that in params/table.py with a default of None, name it in the
   class's `settings`, and read it from `self.params`.
4. Add a `Task` to tests/tasks.py, which tests it on every backend, and its lines to
   tests/public_names.txt (`python -m tests.test_public_names` prints them).
5. Describe it in docs/objectives.md, and run `make docs`. If XGBoost or LightGBM has the same loss,
   translate its name in params/peers/ and docs/migrating.md. To have the images compile it ahead,
   add it to docker/jobs.py.
"""

from pkgutil import resolve_name
from typing import Any

from gbdt_gpu.objectives.base import Objective
from gbdt_gpu.objectives.custom import Custom, Linked, Unlinked
from gbdt_gpu.params import Params, suggestion
from gbdt_gpu.params.peers.spelling import advice_on_objective

__all__ = ["OBJECTIVES", "STORED", "Linked", "Objective", "find_objective", "make_objective"]

OBJECTIVES: list[type[Objective]] = []
# By the names that models store.
STORED: dict[str, type[Objective]] = {Unlinked.name: Unlinked}
# By the names and aliases that users may write.
BY_ALIAS: dict[str, type[Objective]] = {}


def register(location: str) -> None:
    """Make an objective known. `location` names a module of this package, as "module:Class"."""
    objective_type = resolve_name(f"{__name__}.{location}")
    names = objective_type.name, *objective_type.aliases
    if taken := [name for name in names if name in BY_ALIAS or name in STORED]:
        raise ValueError(f"{location} has the name {taken[0]!r} of another objective")
    OBJECTIVES.append(objective_type)
    STORED[objective_type.name] = objective_type
    BY_ALIAS.update(dict.fromkeys(names, objective_type))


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


def find_objective(objective: Any) -> type[Objective]:
    """The class for a name; or for a user's function, that whose labels and link it has."""
    if callable(objective):
        return STORED[objective.like if isinstance(objective, Linked) else Unlinked.name]
    if objective not in BY_ALIAS:
        if advice := advice_on_objective(objective):
            raise ValueError(f"objective {objective!r} does not exist here: {advice}")
        names, hint = ", ".join(known.name for known in OBJECTIVES), suggestion(objective, BY_ALIAS)
        raise ValueError(f"unknown objective {objective!r}: the objectives are {names}{hint}")
    return BY_ALIAS[objective]


def make_objective(params: Params, n_outputs: int) -> Objective:
    """Build the objective that `params` name, and refuse the parameters of any other."""
    objective = find_objective(params.objective)(params, n_outputs)
    allowed = () if callable(params.objective) else objective.settings
    for other in OBJECTIVES:
        for name in other.settings:
            if getattr(params, name) is not None and name not in allowed:
                raise ValueError(f"{name} has no effect unless objective is {other.name!r}")
    if params.algorithm == "friedman" and not objective.pointwise:
        raise ValueError(
            "algorithm 'friedman' needs a loss for each row, "
            f"which objective {objective.name!r} lacks"
        )
    return Custom(objective) if callable(params.objective) else objective
