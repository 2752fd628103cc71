"""Boost: each round takes the loss's derivatives, grows trees on them, and updates the scores."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.backends.records import Problem
from gbdt_gpu.data.binning import BinnedTable
from gbdt_gpu.data.exact import exact_mean
from gbdt_gpu.formulas.losses import Loss
from gbdt_gpu.growth.grower import Grower, Room
from gbdt_gpu.growth.policy import DepthWise
from gbdt_gpu.growth.units import Penalties, Units
from gbdt_gpu.params import Params


def with_weight_defaults(params: Params, weights: np.ndarray | None) -> Params:
    """Fill in the defaults that shrink with the weights, so that weights summing to 1 split."""
    default = 1.0 if weights is None else min(1.0, exact_mean(weights))
    return replace(
        params,
        reg_lambda=default if params.reg_lambda is None else params.reg_lambda,
        min_child_weight=default if params.min_child_weight is None else params.min_child_weight,
    )


def _check_finite(values: np.ndarray, what: str, round_number: int) -> None:
    if not np.isfinite(values).all():
        raise ValueError(
            f"the {what} overflow in round {round_number}; "
            "lower learning_rate, or scale the labels or weights down"
        )


def boost(
    backend: Backend,
    binned: BinnedTable,
    loss: Loss,
    labels: np.ndarray,
    weights: np.ndarray | None,
    base_scores: np.ndarray,
    params: Params,
) -> Iterator[list[np.ndarray]]:
    """Yield each round's trees, one per output. `params` comes from `with_weight_defaults`."""
    assert params.reg_lambda is not None
    assert params.min_child_weight is not None
    penalties = Penalties(
        params.reg_lambda,
        params.reg_alpha,
        params.gamma,
        params.min_child_weight,
        params.min_child_samples,
    )
    policy = DepthWise(params.max_depth)
    room = Room.plan(
        len(base_scores),
        policy.max_leaves(len(labels)),
        binned.layout,
        backend.histogram_budget(),
        count_plane=params.min_child_samples > 1,
    )
    problem = Problem(
        loss, labels, weights, base_scores, room.max_nodes, room.n_slots, room.count_plane
    )
    workspace = backend.workspace(binned.bins, problem)
    grower = Grower(workspace, policy, room)

    for round_number in range(1, params.n_estimators + 1):
        bounds = workspace.measure_gradients()
        _check_finite(bounds, "gradients", round_number)
        units = Units(bounds, penalties)
        workspace.quantise_gradients(units.scales)
        nodes = grower.grow(units)
        with np.errstate(over="ignore"):
            best = units.user_weights(nodes.output[: nodes.size], nodes.split[: nodes.size])
            values = best * params.learning_rate + 0.0  # adding 0.0 turns -0.0 into 0.0
            _check_finite(values, "leaf values", round_number)
            leaf_rows = workspace.update_scores(nodes.all_routes(), values)
            trees = nodes.to_trees(binned.layout, units, values, leaf_rows)
        yield trees
