"""Grow one round's trees, all outputs together, a batch of nodes at a time."""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np

from gbdt_gpu.backends.records import Penalties
from gbdt_gpu.backends.resident import LeafStep, Report, ResidentNodes, ResidentPlan, RowSample
from gbdt_gpu.backends.workspace import CompilesSearch, SharesSplits, Workspace
from gbdt_gpu.growth.constraints import Constraints, FeatureRules
from gbdt_gpu.growth.nodes import NodeTable
from gbdt_gpu.growth.one_call import MOST_NODES, OneCall
from gbdt_gpu.growth.policies.base import Policy, SearchType
from gbdt_gpu.growth.pool import HistogramPool
from gbdt_gpu.growth.resident import ResidentSearch, TableFullError
from gbdt_gpu.growth.search import Capacity, Search
from gbdt_gpu.growth.units import Units
from gbdt_gpu.growth.widths import Rounding


def grow_below(policy: Policy[SearchType], search: SearchType) -> None:
    """Split leaves that have been searched, and then their children, until the policy stops."""
    for batch in policy.batches(search):
        search.nodes.divide(batch)
        search.search_children(batch)


class Grower:
    """What lasts from one round of boosting to the next.

    A round is `grow`. Or, once the node table has moved to a device, it is `queue` and `read`.
    """

    def __init__(
        self,
        workspace: Workspace,
        policy: Policy,
        constraints: Constraints,
        capacity: Capacity,
        nodes: NodeTable,
        shares_splits: bool,
    ) -> None:
        """`shares_splits` is whether the workspace is a `SharesSplits`."""
        self._workspace = workspace
        self._sharing = cast(SharesSplits, workspace) if shares_splits else None
        self._one_call: OneCall | None = None
        self._policy = policy
        self._capacity = capacity
        self._nodes = nodes
        self._constraints = constraints
        self._rules = FeatureRules(constraints, nodes)
        self._pool = HistogramPool(capacity.n_slots, nodes)
        self.is_resident = False

    def grow(self, units: Units, key: np.uint64) -> None:
        """Fill the node table from the workspace's current gradients. `key` draws the features."""
        nodes, pool, rules, policy = self._nodes, self._pool, self._rules, self._policy
        pool.clear()
        if rules.start_round(key):
            self._workspace.choose_columns(rules.columns)
        search = Search(
            workspace=self._workspace,
            capacity=self._capacity,
            pool=pool,
            nodes=nodes,
            rules=rules,
            units=units,
            max_depth=policy.max_depth,
            sharing=self._sharing,
        )
        roots = nodes.plant()
        if self._one_call:
            self._one_call.grow(search)
        else:
            search.search_nodes(roots)
        grow_below(policy, search)

    def grow_in_one_call(self, workspace: CompilesSearch) -> None:
        """Only if the policy has a step for it, and the pool can hold the roots."""
        fits = self._nodes.n_outputs <= min(self._capacity.n_slots, MOST_NODES)
        if self._policy.next_batch and fits and workspace.suits_one_call():
            self._one_call = OneCall(workspace, self._policy, self._nodes, self._pool)

    def move_to_device(
        self,
        open_table: Callable[[ResidentPlan], ResidentNodes],
        penalties: Penalties,
        rounding: Rounding,
        label_share: float | None,
    ) -> None:
        """Only if the policy can queue its work, and the pool can hold all that it will need."""
        demand = self._policy.queued_demand()
        capacity, n_outputs = self._capacity, self._nodes.n_outputs
        n_slots = capacity.n_slots // (1 + capacity.count_channel)
        if demand is None or n_outputs * demand.slots > n_slots:
            return
        self.is_resident, self._open_table = True, open_table
        self._pool = HistogramPool(n_slots, self._nodes)
        self._open(
            ResidentPlan(
                penalties=penalties,
                headroom=rounding.headroom,
                may_be_narrow=rounding.may_be_narrow,
                rules=self._constraints.rules,
                feature_choice=self._constraints.feature_choice(),
                max_nodes=min(n_outputs * demand.nodes, capacity.max_nodes),
                max_divisions=n_outputs * demand.divisions,
                max_searched=n_outputs * demand.searched,
                shares_splits=self._policy.shares_splits,
                label_share=label_share,
            )
        )

    def _open(self, plan: ResidentPlan) -> None:
        device, max_depth = self._open_table(plan), self._policy.max_depth
        self._resident = ResidentSearch(device, plan, self._nodes, self._pool, max_depth)

    def queue(self, rows: RowSample | None, key: np.uint64) -> bool:
        """Start a round without waiting, and return whether that has queued whole trees."""
        search, rules, self._rows, self._key = self._resident, self._rules, rows, key
        if rules.vary:
            columns = rules.columns if rules.start_round(key) else None
            search.device.draw_features(int(key), rules.tree_features, columns)
        search.plant()
        if rows:
            search.device.sample_rows(rows)
        self._policy.queue(search)
        return search.is_finished

    def read(self, step: LeafStep | None = None) -> Report:
        """Finish the trees, and fill the node table. With `step`, whole trees that were queued are
        first added to the scores.
        """
        search = self._resident
        if step:
            search.device.add_leaves(step)
        report = search.read()
        if self._policy.shares_splits:  # a leaf that has waited gets its children late
            order = self._nodes.renumber()
            return report._replace(leaf_rows=report.leaf_rows[order]) if step else report
        if search.is_finished or not np.isfinite(report.magnitudes["largest"]).all():
            return report
        try:
            grow_below(self._policy, search)
        except TableFullError:
            larger = min(4 * search.plan.max_nodes, self._capacity.max_nodes)
            self._open(replace(search.plan, max_nodes=larger))
            self.queue(self._rows, self._key)
            return self.read()
        return report
