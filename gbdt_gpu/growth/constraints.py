"""Column sampling and constraints: which features a node may use, and in which direction."""

from dataclasses import dataclass

import numpy as np

from gbdt_gpu.backends.records import RISING, RULE
from gbdt_gpu.backends.resident import FeatureChoice
from gbdt_gpu.formulas.random import derive
from gbdt_gpu.growth.node_rules import DEPTH, NODE, TREE, RuleTables, fill_rules, inherit
from gbdt_gpu.growth.nodes import NodeTable
from gbdt_gpu.growth.units import Units


@dataclass(frozen=True)
class Constraints:
    # Each feature's RULE, wherever it may be used.
    rules: np.ndarray
    # (groups, features): the features on one path must lie within one group. Empty if any may.
    groups: np.ndarray
    # The column from which each feature was made.
    sources: np.ndarray
    # The share of features that a tree takes, that a depth takes of those, and a node of those.
    shares: tuple[float, float, float]

    @property
    def monotone(self) -> bool:
        return bool((np.abs(self.rules) == RISING).any())

    def feature_choice(self) -> FeatureChoice | None:
        """None if all nodes may use the same features."""
        if not len(self.groups) and min(self.shares) == 1:
            return None
        counts = [len(self.rules)]
        for share in self.shares:
            counts.append(_share_of(counts[-1], share))
        return FeatureChoice(
            groups=self.groups,
            sources=self.sources,
            depth_count=counts[1 + DEPTH] * (self.shares[DEPTH] < 1),
            node_count=counts[1 + NODE] * (self.shares[NODE] < 1),
        )


def _share_of(count: int, share: float) -> int:
    return max(1, int(share * count))


class FeatureRules:
    """Turns the constraints into data for the backend: a RULE per node and feature, and bounds."""

    def __init__(self, constraints: Constraints, nodes: NodeTable) -> None:
        self._constraints, self._nodes = constraints, nodes
        choice, n_features = constraints.feature_choice(), len(constraints.rules)
        self.vary = choice is not None
        # Each output's features in this round, unless all have all.
        self.tree_features: np.ndarray | None = None
        # The columns that store the features of some tree of the round, and the layout of those.
        self.columns, self.layout = np.arange(nodes.layout.n_columns), nodes.layout
        self.all_free = not self.vary and not constraints.rules[self.layout.features].any()
        self.tables = RuleTables(
            rules=np.array(constraints.rules, RULE),
            groups=np.array(constraints.groups, bool, order="C"),
            sources=np.array(constraints.sources, np.int64),
            vary=self.vary,
            is_bounded=nodes.bounds is not None,
            depth_count=choice.depth_count if choice else 0,
            node_count=choice.node_count if choice else 0,
            depth_keys=np.empty(nodes.n_outputs, np.uint64),
            tree_features=np.ones((nodes.n_outputs * self.vary, n_features), bool),
            placed=np.array(self.layout.features, np.int64),
            paths=np.empty(nodes.capacity, np.uint64),
            path_groups=np.empty((nodes.capacity, len(constraints.groups)), bool),
            candidates=np.empty(n_features, np.int64),
            bits=np.empty(n_features, np.int64),
            by_feature=np.empty(n_features, RULE),
        )

    def start_round(self, key: np.uint64) -> bool:
        """Return whether `columns` has changed."""
        if not self.vary:
            return False
        n_outputs, tables, whole = self._nodes.n_outputs, self.tables, self._nodes.layout
        keys = derive(key, np.arange(n_outputs)[:, None], [TREE, DEPTH, NODE])
        tables.depth_keys[:], tables.paths[:n_outputs] = keys[:, DEPTH], keys[:, NODE]
        tables.path_groups[:n_outputs] = True
        if (share := self._constraints.shares[TREE]) == 1:
            return False
        bits = derive(keys[:, TREE, None], np.arange(len(tables.rules))) >> np.uint64(1)
        last = _share_of(len(tables.rules), share) - 1
        self.tree_features = bits <= np.partition(bits, last, axis=1)[:, last, None]
        tables.tree_features[:] = self.tree_features
        columns = np.unique(whole.column_of[self.tree_features.any(axis=0).take(whole.features)])
        columns = columns[columns < whole.n_columns]
        before, self.columns = self.columns, columns if len(columns) else np.zeros(1, np.int64)
        if np.array_equal(before, self.columns):
            return False
        self.layout = whole.only(self.columns)
        self.tables = tables._replace(placed=np.array(self.layout.features, np.int64))
        return True

    def inherit(self, parents: np.ndarray, units: Units) -> None:
        if self.vary or self.tables.is_bounded:
            inherit(self.tables, self._nodes.states, self._nodes.split, units.blank_pairs, parents)

    def of(self, pairs: np.ndarray) -> np.ndarray | None:
        """The RULEs of some sibling pairs, shaped (pairs, 2, places); None if all are FREE."""
        if self.all_free:
            return None
        if not self.vary:
            return np.tile(self.tables.rules[self.tables.placed], (len(pairs), 2, 1))
        rules = np.empty((len(pairs), 2, self.layout.n_places), RULE)
        fill_rules(self.tables, self._nodes.states, self._nodes.split, pairs, rules)
        return rules
