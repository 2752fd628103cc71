"""Grow one round's trees, all outputs together, a batch of nodes at a time."""

import numpy as np

from gbdt_gpu.backends.protocol import Workspace
from gbdt_gpu.growth.constraints import Constraints, FeatureRules
from gbdt_gpu.growth.nodes import NodeTable
from gbdt_gpu.growth.policies.base import Needed, Policy
from gbdt_gpu.growth.pool import HistogramPool
from gbdt_gpu.growth.search import Room, Search
from gbdt_gpu.growth.units import Units


def grow(policy: Policy[Needed], search: Needed) -> None:
    search.alone(search.nodes.plant())
    for batch in policy.batches(search):
        search.nodes.divide(batch)
        search.children(batch)


class Grower:
    """What lasts from one round of boosting to the next."""

    def __init__(
        self,
        workspace: Workspace,
        policy: Policy,
        constraints: Constraints,
        room: Room,
        nodes: NodeTable,
    ) -> None:
        self._workspace = workspace
        self._policy = policy
        self._room = room
        self._nodes = nodes
        self._rules = FeatureRules(constraints, nodes)
        self._pool = HistogramPool(room.n_slots, nodes)

    def grow(self, units: Units, key: np.uint64) -> None:
        """Fill the node table from the workspace's current gradients. `key` draws the features."""
        nodes, pool, rules = self._nodes, self._pool, self._rules
        pool.clear()
        if rules.start_round(key):
            self._workspace.choose_columns(rules.columns)
        given = self._room, pool, nodes, rules, units, self._policy.max_depth
        grow(self._policy, Search(self._workspace, *given))
