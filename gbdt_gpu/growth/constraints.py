"""Column sampling and constraints: which features a node may use, and in which direction."""

from dataclasses import dataclass

import numpy as np

from gbdt_gpu.backends.records import BARRED, FREE, RISING, RULE
from gbdt_gpu.backends.resident import FeatureChoice
from gbdt_gpu.formulas.random import derive, draw
from gbdt_gpu.growth.compiling import Step
from gbdt_gpu.growth.nodes import NodeTable
from gbdt_gpu.growth.units import Units

_TREE, _DEPTH, _NODE = range(3)
_NEVER = np.uint64(2**64 - 1)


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
            depth_count=counts[1 + _DEPTH] * (self.shares[_DEPTH] < 1),
            node_count=counts[1 + _NODE] * (self.shares[_NODE] < 1),
        )


def _share_of(count: int, share: float) -> int:
    return max(1, int(share * count))


@Step
def _draw_bits(keys: np.ndarray, among: np.ndarray, features: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(keys)):
        for index in range(len(features)):
            bits = draw(keys[row], np.uint64(features[index])) >> np.uint64(1)
            out[row, index] = bits if among[row, index] else _NEVER


@Step
def _extend_paths(parents: np.ndarray, left: np.ndarray, paths: np.ndarray) -> None:
    for index in range(len(parents)):
        for side in range(2):
            paths[left[index] + side] = draw(paths[parents[index]], np.uint64(side))


@np.errstate(over="ignore")
def _draw_features(
    keys: np.ndarray, among: np.ndarray, features: np.ndarray, share: float
) -> np.ndarray:
    """For each key, a random share of the features marked in its row of `among`; at least one."""
    if share == 1:
        return among
    count = _share_of(int(np.count_nonzero(among[0])), share)
    bits = np.empty(among.shape, np.uint64)
    _draw_bits(keys, among, features, bits)
    return bits <= np.partition(bits, count - 1, axis=1)[:, count - 1, None]


class FeatureRules:
    """Turns the constraints into data for the backend: a RULE per node and feature, and bounds."""

    def __init__(self, constraints: Constraints, nodes: NodeTable) -> None:
        self._constraints = constraints
        self._nodes = nodes
        self._directions = np.where(np.abs(constraints.rules) == RISING, constraints.rules, FREE)
        self.vary = constraints.feature_choice() is not None
        # Each output's features in this round, unless all have all.
        self.tree_features: np.ndarray | None = None
        # The features that some tree of the round may use.
        self._features = np.arange(len(constraints.rules))
        # The columns that store them, and the layout of those.
        self.columns, self.layout = np.arange(nodes.layout.n_columns), nodes.layout
        self._placed_rules = np.tile(constraints.rules[self.layout.features], (1, 2, 1))
        self.all_free = not self.vary and not self._placed_rules.any()
        # Of each node: a hash of its path from the root, and the groups that hold its path.
        self._path = np.empty(nodes.capacity, np.uint64)
        self._groups = np.empty((nodes.capacity, len(constraints.groups)), bool)

    def start_round(self, key: np.uint64) -> bool:
        """Return whether `columns` has changed."""
        if not self.vary:
            return False
        n_outputs, features = self._nodes.n_outputs, np.arange(len(self._constraints.rules))
        self._keys = derive(key, np.arange(n_outputs))
        self._path[:n_outputs], self._groups[:n_outputs] = derive(self._keys, _NODE), True
        among = np.ones((n_outputs, len(features)), bool)
        if self._constraints.shares[_TREE] == 1:
            self._usable_by_tree = among
            return False
        share = self._constraints.shares[_TREE]
        among = _draw_features(derive(self._keys, _TREE), among, features, share)
        self.tree_features = among
        wanted, whole = np.any(among, axis=0), self._nodes.layout
        self._features, self._usable_by_tree = features[wanted], among[:, wanted]
        columns = np.unique(whole.column_of[wanted.take(whole.features)])
        columns = columns[columns < whole.n_columns]
        before, self.columns = self.columns, columns if len(columns) else np.zeros(1, np.int64)
        if np.array_equal(before, self.columns):
            return False
        self.layout = whole.only(self.columns)
        return True

    def inherit(self, parents: np.ndarray, units: Units) -> None:
        """Pass paths, interaction groups and monotone bounds down to new children."""
        nodes = self._nodes
        if not self.vary and nodes.bounds is None:
            return
        left = nodes.left[parents]
        feature = nodes.split["feature"][parents]
        if self.vary:
            with np.errstate(over="ignore"):
                _extend_paths(parents, left, self._path)
        if len(self._constraints.groups):
            holding = self._groups[parents] & self._constraints.groups[:, feature].T
            self._groups[left] = self._groups[left + 1] = holding
        if nodes.bounds is not None:
            # Every weight below one child must stay on its side of the middle between the two.
            right = left + 1
            middle = nodes.weights(left, units) / 2 + nodes.weights(right, units) / 2
            direction = self._directions[feature]
            ordered = direction != 0
            low, high = np.where(direction > 0, (left, right), (right, left))[:, ordered]
            nodes.bounds[low, 1] = nodes.bounds[high, 0] = middle[ordered]

    def fixed(self, n_pairs: int) -> np.ndarray:
        """Unless they `vary`: the RULEs for both members of so many sibling pairs."""
        return self._placed_rules.repeat(n_pairs, axis=0)

    def of(self, members: np.ndarray) -> np.ndarray:
        """A RULE for each of some nodes and each place of `layout`."""
        nodes, features, shares = self._nodes, self._features, self._constraints.shares
        output, depth = nodes.output[members], nodes.depth[members]
        usable = self._usable_by_tree[output]
        if shares[_DEPTH] < 1:
            keys = derive(self._keys[output], _DEPTH, depth)
            usable = _draw_features(keys, usable, features, shares[_DEPTH])
        usable = _draw_features(self._path[members], usable, features, shares[_NODE])
        if len(self._constraints.groups):
            together = self._groups[members] @ self._constraints.groups[:, features]
            # A column in no group may follow only itself.
            is_root, sources = members < nodes.n_outputs, self._constraints.sources
            above = np.where(is_root, 0, nodes.split["feature"][nodes.parent[members]])
            again = sources[features] == sources[above, None]
            usable = usable & (together | again | is_root[:, None])
        rules = np.full((len(members), len(self._constraints.rules)), BARRED, RULE)
        rules[:, features] = np.where(usable, self._constraints.rules[features], BARRED)
        return rules.take(self.layout.features, axis=1)
