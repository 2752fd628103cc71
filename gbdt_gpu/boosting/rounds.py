"""Boost: each round takes the loss's derivatives, grows trees on them, and updates the scores."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gbdt_gpu.backends.protocol import Backend, Workspace
from gbdt_gpu.backends.records import Problem
from gbdt_gpu.boosting.boosters import BOOSTERS
from gbdt_gpu.boosting.sampling import RowSampler
from gbdt_gpu.data.binning import BinnedTable
from gbdt_gpu.formulas.losses import Loss
from gbdt_gpu.formulas.random import Purpose, derive
from gbdt_gpu.growth.constraints import Constraints
from gbdt_gpu.growth.grower import Grower
from gbdt_gpu.growth.nodes import NodeTable
from gbdt_gpu.growth.policies import POLICIES
from gbdt_gpu.growth.search import Room
from gbdt_gpu.growth.trees import to_trees
from gbdt_gpu.growth.units import Penalties, Units
from gbdt_gpu.params import Params


@dataclass(frozen=True)
class Task:
    """What to fit, with every parameter that depends on the data settled."""

    binned: BinnedTable
    loss: Loss
    labels: np.ndarray
    weights: np.ndarray | None
    base_scores: np.ndarray
    penalties: Penalties
    constraints: Constraints


def _check_finite(values: np.ndarray, what: str, index: int) -> None:
    if not np.isfinite(values).all():
        raise ValueError(
            f"the {what} overflow in round {index + 1}; "
            "lower learning_rate, or scale the labels or weights down"
        )


def _settled_penalties(task: Task, sampler: RowSampler) -> Penalties:
    """Where every hessian is 1, a limit on rows is one on hessians, and no rows need counting."""
    given = task.penalties
    if not task.loss.unit_hessian or task.weights is not None or sampler.factor != 1:
        return given
    least = max(given.min_child_weight, given.min_child_samples)
    return replace(given, min_child_weight=least, min_child_samples=1)


def boost(
    backend: Backend,
    task: Task,
    params: Params,
    after_round: Callable[[], None],
    wrap: Callable[[Workspace], Workspace] | None,
) -> list[np.ndarray]:
    """The trees, round by round, one per output."""
    n_rows, n_outputs, layout = len(task.labels), len(task.base_scores), task.binned.layout
    policy = POLICIES[params.grow_policy](params.max_depth, params.max_leaves, n_rows)
    sampler = RowSampler(params, n_rows)
    penalties = _settled_penalties(task, sampler)
    counts_rows = penalties.min_child_samples > 1
    room = Room.plan(n_outputs, policy.demand(), layout, backend.histogram_budget(), counts_rows)
    targets = task.loss, task.labels, task.weights, task.base_scores
    problem = Problem(*targets, room.max_nodes, room.n_slots, room.count_plane)
    workspace = backend.workspace(task.binned.bins, problem)
    workspace = wrap(workspace) if wrap else workspace
    nodes = NodeTable(room.max_nodes, n_outputs, layout, task.constraints.monotone)
    grower = Grower(workspace, policy, task.constraints, room, nodes)
    booster = BOOSTERS[params.booster](workspace, params)

    trees: list[np.ndarray] = []
    all_keys = derive(params.random_state, list(Purpose), np.arange(params.n_estimators)[:, None])
    for index, own_keys in enumerate(all_keys):
        keys = dict(zip(Purpose, own_keys, strict=True))
        booster.prepare(keys[Purpose.DROPOUT])
        largest = workspace.measure_gradients()
        _check_finite(largest, "gradients", index)
        units = Units(largest, penalties, sampler.factor)
        workspace.quantise_gradients(units.scales)
        sampler.choose(workspace, units, keys[Purpose.ROWS])
        grower.grow(units, keys[Purpose.COLUMNS])
        with np.errstate(over="ignore"):
            values = nodes.user_weights(units) * params.learning_rate
            _check_finite(values, "leaf values", index)
            trees += to_trees(nodes, units, values, booster.add(nodes.routes(), values))
        after_round()
    for index, tree in enumerate(trees):
        tree["value"] = tree["value"] * booster.shares[index // n_outputs] + 0.0  # no -0.0
    return trees
