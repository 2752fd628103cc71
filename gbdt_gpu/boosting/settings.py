"""Parameters whose meaning depends on the table."""

from collections.abc import Sequence

import numpy as np

from gbdt_gpu.backends.records import RULE
from gbdt_gpu.data.exact import exact_mean
from gbdt_gpu.growth.constraints import Constraints
from gbdt_gpu.growth.units import Penalties
from gbdt_gpu.params import Params
from gbdt_gpu.params.columns import positions


def penalties_for(params: Params, weights: np.ndarray | None) -> Penalties:
    """Two defaults shrink with the weights, or weights that sum to 1 could never split."""
    default = 1.0 if weights is None else min(1.0, exact_mean(weights))
    return Penalties(
        reg_lambda=default if params.reg_lambda is None else params.reg_lambda,
        reg_alpha=params.reg_alpha,
        gamma=params.gamma,
        min_child_weight=default if params.min_child_weight is None else params.min_child_weight,
        min_child_samples=params.min_child_samples,
    )


def constraints_for(params: Params, n_features: int, names: Sequence[str] | None) -> Constraints:
    directions, given = np.zeros(n_features, RULE), params.monotone_constraints
    if isinstance(given, dict):
        directions[positions("monotone_constraints", given, n_features, names)] = list(
            given.values()
        )
    elif given:
        if len(given) != n_features:
            raise ValueError(
                f"monotone_constraints has {len(given)} entries, but X has {n_features} features"
            )
        directions[:] = given
    listed = params.interaction_constraints or []
    groups = np.zeros((len(listed), n_features), bool)
    for group, columns in zip(groups, listed, strict=True):
        group[positions("interaction_constraints", columns, n_features, names)] = True
    shares = params.colsample_bytree, params.colsample_bylevel, params.colsample_bynode
    return Constraints(directions, groups, shares)
