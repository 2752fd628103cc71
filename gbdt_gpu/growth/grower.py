"""Grow one round's trees, all outputs together, a batch of nodes at a time."""

import numpy as np

from gbdt_gpu.backends.protocol import Workspace
from gbdt_gpu.growth.constraints import Constraints, FeatureRules
from gbdt_gpu.growth.nodes import NodeTable
from gbdt_gpu.growth.policies import Policy
from gbdt_gpu.growth.pool import HistogramPool
from gbdt_gpu.growth.search import Room, Search
from gbdt_gpu.growth.units import Units


class Grower:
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
        search = Search(self._workspace, self._room, pool, nodes, rules, units)
        pool.clear()
        if rules.start_round(key):
            self._workspace.choose_columns(rules.columns)
        search.alone(nodes.plant())
        deepest = self._policy.max_depth - 1
        for batch in self._policy.batches(search):
            nodes.divide(batch)
            rules.inherit(batch, units)
            # Rows are only divided for the sake of a search, so the last level is spared.
            if deepest >= 0 and np.count_nonzero(last := nodes.depth[batch] == deepest):
                pool.release(batch[last])
                batch = batch[~last]
            search.children(batch)
