"""Parameters whose meaning depends on the table."""

from collections.abc import Sequence

import numpy as np

from gbdt_gpu.backends.records import CATEGORY_SETS, ONE_CATEGORY, RULE, Penalties
from gbdt_gpu.data.encoding.encoder import SETS, Encoding
from gbdt_gpu.data.targets import domains
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.data.training_data import TrainingData
from gbdt_gpu.growth.constraints import Constraints
from gbdt_gpu.growth.policies import POLICIES
from gbdt_gpu.objectives import Objective
from gbdt_gpu.objectives.classification import class_masses
from gbdt_gpu.params import Params
from gbdt_gpu.params.columns import positions


def penalties_for(objective: Objective, targets: Targets) -> Penalties:
    """Some defaults shrink with the hessians' unit, or weights that sum to 1 could never split."""
    params, default = objective.params, min(1.0, targets.mean_weight)
    default *= objective.hessian_unit(targets)
    least_hessian = reg_lambda = default
    if params.booster == "rf":
        # Nothing later makes up for a shrunken leaf; but under a link, a pure one needs a bound.
        reg_lambda *= objective.is_linked
        # Its hessians stay those of the base score, and a rare class makes them tiny.
        least_hessian *= objective.unit_hessian
    return Penalties(
        reg_lambda=reg_lambda if params.reg_lambda is None else params.reg_lambda,
        reg_alpha=params.reg_alpha,
        gamma=params.gamma,
        min_child_weight=(
            least_hessian if params.min_child_weight is None else params.min_child_weight
        ),
        min_child_samples=params.min_child_samples,
        cat_smooth=10 * default if params.cat_smooth is None else params.cat_smooth,
    )


def class_factors(objective: Objective, data: TrainingData) -> np.ndarray:
    """The factor that class_weight puts on each class."""
    class_weight, count = objective.params.class_weight, max(2, objective.n_outputs)
    if not objective.classifies:
        raise ValueError(f"class_weight is for classes, not for objective {objective.name!r}")
    domains.whole_below(count)(data.all_targets, "class_weight")
    factors = np.ones(count)
    if isinstance(class_weight, dict):
        for label, factor in class_weight.items():
            if label not in range(count):
                raise ValueError(
                    f"class_weight names {label!r}, but the classes are 0 to {count - 1}"
                )
            factors[int(label)] = factor
    else:
        shares = class_masses(data.targets, count)
        factors[shares > 0] = 1 / (shares[shares > 0] * np.count_nonzero(shares))
    return factors


def monotone_directions(params: Params, n_features: int, names: Sequence[str] | None) -> np.ndarray:
    directions, monotone = np.zeros(n_features, RULE), params.monotone_constraints
    if isinstance(monotone, dict):
        constrained = positions("monotone_constraints", monotone, n_features, names)
        directions[constrained] = list(monotone.values())
    elif monotone:
        if len(monotone) != n_features:
            raise ValueError(
                f"monotone_constraints has {len(monotone)} entries, but X has {n_features} features"
            )
        directions[:] = monotone
    return directions


def constraints_for(
    params: Params, n_features: int, names: Sequence[str] | None, encoding: Encoding
) -> Constraints:
    """Parameters name the user's columns, and what they say passes to the features made of them."""
    directions = monotone_directions(params, n_features, names)
    allowed = params.interaction_constraints or []
    groups = np.zeros((len(allowed), n_features), bool)
    for group, columns in zip(groups, allowed, strict=True):
        group[positions("interaction_constraints", columns, n_features, names)] = True
    shares = params.colsample_bytree, params.colsample_bylevel, params.colsample_bynode
    sources = encoding.sources(n_features)
    rules = directions[sources]
    made_of = {
        "calendar_parts": encoding.calendars,
        "arithmetic_features": [at for a, _, b in encoding.arithmetic for at in (a, b)],
    }
    for parameter, used_columns in made_of.items():
        for position in filter(directions.item, used_columns):
            column = names[position] if names else position
            raise ValueError(
                f"monotone_constraints cannot order {column!r} beside {parameter}, "
                "whether set here or in init_model"
            )
    for lookup in encoding.lookups:
        if directions[lookup.column]:
            column = names[lookup.column] if names else lookup.column
            raise ValueError(
                f"monotone_constraints cannot order the categorical column {column!r}; "
                "pass them without it, whether they were set here or in init_model"
            )
        if lookup.kind == SETS:
            # Each node has its own order of the categories, so several nodes have no set to share.
            shared = POLICIES[params.grow_policy].shares_splits
            few = shared or len(lookup.values) <= params.max_cat_to_onehot
            rules[lookup.feature] = ONE_CATEGORY if few else CATEGORY_SETS
    return Constraints(rules, groups[:, sources], sources, shares)
