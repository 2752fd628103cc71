"""A fit's workspace and grower, and the steps from a round's gradients to its trees' splits."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gbdt_gpu.backends.paged import AddsPagesUp, PagedTask
from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.backends.records import Penalties, Problem
from gbdt_gpu.backends.resident import KeepsNodes, Report, ResidentNodes, ResidentPlan
from gbdt_gpu.backends.totals import PagedWorkspace
from gbdt_gpu.backends.workspace import CompilesSearch, SharesSplits, Workspace
from gbdt_gpu.boosting.rounding import may_be_narrow
from gbdt_gpu.boosting.sampling import RowSampler
from gbdt_gpu.data.binning.binned_table import BinnedTable
from gbdt_gpu.data.binning.paging import Budget
from gbdt_gpu.data.targets.rows import TargetRows
from gbdt_gpu.formulas.losses import Loss
from gbdt_gpu.formulas.random import Purpose, derive
from gbdt_gpu.growth.constraints import Constraints
from gbdt_gpu.growth.grower import Grower
from gbdt_gpu.growth.nodes import NodeTable
from gbdt_gpu.growth.policies import POLICIES
from gbdt_gpu.growth.search import Capacity
from gbdt_gpu.growth.units import Scales, Units
from gbdt_gpu.growth.widths import Rounding
from gbdt_gpu.objectives import Objective

_KEYS_AT_ONCE = 256
# Puts another object in front of a workspace, or of a device's node table.
Wrap = Callable[[Any], Any]


@dataclass(frozen=True)
class Task:
    """What to fit, with every parameter that depends on the data settled."""

    binned: BinnedTable
    objective: Objective
    rows: TargetRows
    base_scores: np.ndarray
    penalties: Penalties
    constraints: Constraints
    budget: Budget


class SplitLoss(NamedTuple):
    """What the splits are searched on. A round has a tree for each of its `base_scores`."""

    loss: Loss
    labels: np.ndarray
    base_scores: np.ndarray
    penalties: Penalties
    # As in `Objective`.
    unit_hessian: bool
    label_share: float | None


def check_finite(values: np.ndarray, what: str, index: int) -> None:
    if not np.isfinite(values).all():
        raise ValueError(
            f"the {what} overflow in round {index + 1}; "
            "lower learning_rate, or scale the labels or weights down"
        )


def _settled_penalties(task: Task, split_loss: SplitLoss, sampler: RowSampler) -> Penalties:
    """Where every hessian is 1, a limit on rows is one on hessians, and no rows need counting."""
    penalties = split_loss.penalties
    if not split_loss.unit_hessian or task.rows.targets.weights is not None or sampler.factor != 1:
        return penalties
    least = max(penalties.min_child_weight, penalties.min_child_samples)
    return replace(penalties, min_child_weight=least, min_child_samples=1)


def _workspace_for(
    backend: Backend, task: Task, problem: Problem, sampler: RowSampler
) -> Workspace:
    binned, targets = task.binned, task.rows.targets
    if not binned.pages:
        return backend.workspace(binned.bins, problem)
    paged = PagedTask(
        layout=binned.layout,
        pages=binned.pages,
        problem=problem,
        collective=targets.collective,
        vectors=task.rows.vectors,
        row_numbers=targets.numbers,
        most_sampled=sampler.most_rows(len(targets)),
    )
    if isinstance(backend, AddsPagesUp):
        return backend.paged_workspace(paged)
    return PagedWorkspace(backend, paged)


class Growing:
    """A round's trees are left in `nodes`, without values. Rounds are counted by an `index`."""

    def __init__(
        self, backend: Backend, task: Task, split_loss: SplitLoss, wrap: Wrap | None
    ) -> None:
        params, targets, layout = task.objective.params, task.rows.targets, task.binned.layout
        n_rows, n_outputs = targets.n_total, len(split_loss.base_scores)
        policy = POLICIES[params.grow_policy](params.max_depth, params.max_leaves, n_rows)
        self._seed, self._sampler = params.random_state, RowSampler(params, n_rows)
        self._penalties = _settled_penalties(task, split_loss, self._sampler)
        self._rounding = Rounding(self._sampler.factor, may_be_narrow(task.objective, targets))
        self._keys: dict[int, np.ndarray] = {}
        pages = task.binned.pages
        spared = not pages and backend.counts_by_itself(layout)
        counted = self._penalties.min_child_samples > 1 and not spared
        # All workers must go through the nodes in the same batches.
        budget = min(targets.collective.gather(task.budget.for_histograms(backend)))
        capacity = Capacity.plan(n_outputs, policy.demand(), layout, budget, counted)
        problem = Problem(
            loss=split_loss.loss,
            labels=split_loss.labels,
            weights=targets.weights,
            base_scores=split_loss.base_scores,
            max_nodes=capacity.max_nodes,
            n_slots=capacity.n_slots,
            count_channel=capacity.count_channel,
        )
        workspace = _workspace_for(backend, task, problem, self._sampler)
        self.workspace = wrap(workspace) if wrap else workspace
        self.nodes = NodeTable(capacity.max_nodes, n_outputs, layout, task.constraints.monotone)
        self.grower = Grower(
            workspace=self.workspace,
            policy=policy,
            constraints=task.constraints,
            capacity=capacity,
            nodes=self.nodes,
            shares_splits=isinstance(workspace, SharesSplits),
        )
        if isinstance(workspace, CompilesSearch) and not wrap:
            self.grower.grow_in_one_call(workspace)
        if isinstance(workspace, KeepsNodes):

            def open_table(plan: ResidentPlan) -> ResidentNodes:
                table = workspace.resident_nodes(plan)
                return wrap(table) if wrap else table

            self.grower.move_to_device(
                open_table, self._penalties, self._rounding, split_loss.label_share
            )

    def key(self, index: int, purpose: Purpose) -> Any:
        """For a round's random numbers."""
        block, within = divmod(index, _KEYS_AT_ONCE)
        if block not in self._keys:
            rounds = _KEYS_AT_ONCE * block + np.arange(_KEYS_AT_ONCE)[:, None]
            self._keys[block] = derive(self._seed, range(max(Purpose) + 1), rounds)
        return self._keys[block][within, purpose]

    def queue(self, index: int) -> bool:
        """Start a round on the device, and return whether that has queued whole trees."""
        rows = self._sampler.sample(self.key(index, Purpose.ROWS))
        return self.grower.queue(rows, self.key(index, Purpose.COLUMNS))

    def grow_by_batches(self, index: int) -> Scales:
        """Unless the grower `is_resident`."""
        magnitudes = self.workspace.measure_gradients()
        check_finite(magnitudes["largest"], "gradients", index)
        units = Units(magnitudes, self._penalties, self._rounding)
        self.workspace.quantise_gradients(units.scales)
        self._sampler.choose(self.workspace, units, self.key(index, Purpose.ROWS))
        self.grower.grow(units, self.key(index, Purpose.COLUMNS))
        return units

    def scales_of(self, report: Report, index: int) -> Scales:
        check_finite(report.magnitudes["largest"], "gradients", index)
        return Scales(report.magnitudes, self._penalties, self._rounding)
