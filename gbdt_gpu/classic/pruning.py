"""C4.5's error-based pruning.

From the bottom up, a split is kept, collapsed into a leaf, or replaced by its largest branch,
whichever has the fewest estimated errors. A branch that is raised takes all of the split's rows,
and is pruned again. All splits whose branches are settled are judged together, so that one call of
the predictor sends their rows down their largest branches.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.special import betaincinv

from gbdt_gpu.backends.records import NONE, as_bytes
from gbdt_gpu.backends.tables import AnyTable
from gbdt_gpu.classic.growing import Growth
from gbdt_gpu.classic.trees import Tree, round_weights, sum_up
from gbdt_gpu.ensemble.trees import numbering_forest
from gbdt_gpu.growth.compiling import Step

# Estimates that differ by less than this share are equal, and then the smaller tree wins.
_TIE = 1e-9
# What may become of a split, from the smallest tree to the largest.
_COLLAPSE, _RAISE = 0, 1
# `as_leaf` is a node's estimated errors as a leaf, and `errors` those as it stands. `owner` is the
# split above it that is being judged; `is_raised` says that it is in that one's `largest` branch.
_STATE = np.dtype(
    [
        *((name, "f8") for name in ("weight", "as_leaf", "errors")),
        *((name, "i8") for name in ("largest", "owner")),
        *((name, "?") for name in ("joined", "settled", "is_raised")),
    ],
    align=True,
)


def estimated_errors(cases: np.ndarray, errors: np.ndarray, confidence: float) -> np.ndarray:
    """The cases times the error rate at which so few errors would have a chance of `confidence`."""
    pairs, which = np.unique(cases + 1j * errors, return_inverse=True)
    right = np.where(pairs.real > pairs.imag, pairs.real - pairs.imag, 1)
    return cases * betaincinv(pairs.imag + 1, right, 1 - confidence)[which]  # type: ignore[no-any-return]


@Step
def _find_ready(left: np.ndarray, states: np.ndarray, ready: np.ndarray) -> int:
    """List the splits whose branches are all settled, and give the nodes below them an owner."""
    count = 0
    for node in range(len(left) - 1, -1, -1):
        state = states[node]
        state["owner"], state["is_raised"] = NONE, False
        if left[node] == NONE:
            state["settled"], state["errors"] = True, state["as_leaf"]
        elif not state["settled"]:
            one, other = states[left[node]], states[left[node] + 1]
            if not (one["settled"] and other["settled"]):
                continue
            first = one["largest"] if one["joined"] else left[node]
            second = other["largest"] if other["joined"] else left[node] + 1
            heavier = states[second]["weight"] > states[first]["weight"]
            state["largest"] = second if heavier else first
            state["errors"], state["settled"] = one["errors"] + other["errors"], state["joined"]
            if not state["joined"]:
                state["owner"], ready[count], count = node, node, count + 1
    for node in range(len(left)):
        state = states[node]
        for child in range(left[node], left[node] + 2 * (left[node] != NONE)):
            if state["owner"] != NONE:
                states[child]["owner"] = state["owner"]
                is_largest = child == states[state["owner"]]["largest"]
                states[child]["is_raised"] = state["is_raised"] or is_largest
    return count


class _Pruner:
    def __init__(self, growth: Growth, tree: Tree, table: AnyTable) -> None:
        self._growth, self._tree, self._table = growth, tree, table
        self._classes = growth.labels.astype(np.int64)
        self._weights = round_weights(growth.weights, tree.exponent)
        self._case_weight = math.ldexp(growth.case_weight, tree.exponent)
        self._leaves, self._forest = growth.leaves(), numbering_forest([tree.nodes])
        self._left, self._sums = tree.nodes["left"].astype(np.int64), tree.sums
        self._states = np.zeros(len(self._left), _STATE)
        self._states["joined"] = tree.joined
        self._estimate(np.arange(len(self._left)))

    def _errors(self, sums: np.ndarray) -> np.ndarray:
        total = sums.sum(axis=1)
        cases, wrong = total / self._case_weight, (total - sums.max(axis=1)) / self._case_weight
        return estimated_errors(cases, wrong, self._growth.settings.confidence)

    def _estimate(self, nodes: np.ndarray) -> None:
        sums = self._sums[nodes]
        self._states["weight"][nodes] = sums.sum(1)
        self._states["as_leaf"][nodes] = self._errors(sums)

    def _try_raising(self, tried: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows of some splits' other branches, and the leaves they reach in the largest."""
        states, nodes = self._states, self._forest.nodes
        moves = np.zeros(len(states) + 1, bool)
        moves[tried] = True
        rows = np.flatnonzero((moves[states["owner"]] & ~states["is_raised"])[self._leaves])
        if not len(rows):
            return rows, rows
        raised = replace(self._forest, nodes=as_bytes(nodes).copy().view(nodes.dtype))
        raised.nodes[tried] = nodes[states["largest"][tried]]
        reached = self._growth.backend.predict(self._table.select(rows), raised, None)
        return rows, reached[0].astype(np.int64)

    def _judge(self, ready: np.ndarray) -> None:
        """Collapse, raise or keep each of these splits, whose branches are settled."""
        states, largest = self._states, self._states["largest"][ready]
        has_splits = self._left[largest] != NONE
        rows, reached = self._try_raising(ready[has_splits])
        touched, which = np.unique(reached, return_inverse=True)
        sums = self._sums[touched]
        np.add.at(sums, (which, self._classes[rows]), self._weights[rows])
        more = self._errors(sums) - states["as_leaf"][touched]
        more_by_owner = np.bincount(states["owner"][touched], more, len(states))
        raised = np.where(has_splits, states["errors"][largest] + more_by_owner[ready], np.inf)
        choices = states["as_leaf"][ready], raised, states["errors"][ready]
        choice = (choices <= np.min(choices, axis=0) * (1 + _TIE)).argmax(axis=0)

        # By owner, with a last element for the nodes that have none.
        choices_of = np.full(len(states) + 1, NONE)
        choices_of[ready] = choice
        fate = choices_of[states["owner"]]
        new_leaves = np.where(fate == _COLLAPSE, states["owner"], np.arange(len(fate)))
        self._leaves = new_leaves[self._leaves]
        self._leaves[rows] = np.where(fate[reached] == _RAISE, reached, self._leaves[rows])
        self._sums[touched[fate[touched] == _RAISE]] = sums[fate[touched] == _RAISE]
        states["settled"][ready] = choice != _RAISE
        self._collapse(ready[choice == _COLLAPSE])
        self._raise(ready[choice == _RAISE], np.flatnonzero((fate == _RAISE) & states["is_raised"]))

    def _collapse(self, members: np.ndarray) -> None:
        """Make these splits leaves, which in the forest send every row to themselves."""
        self._left[members] = NONE
        nodes = self._forest.nodes
        nodes["left"][members], nodes["threshold"][members] = members, np.inf
        nodes["missing_left"][members], nodes["set"][members] = 1, 0

    def _raise(self, members: np.ndarray, within: np.ndarray) -> None:
        """Put largest branches in their splits' stead. The leaves `within` have their new sums."""
        states, largest = self._states, self._states["largest"][members]
        sum_up(self._left, within, self._sums)
        self._estimate(within)
        states["settled"][within] = False
        for array in (self._left, self._tree.nodes, self._forest.nodes):
            array[members] = array[largest]
        self._forest.nodes["value"][members], self._left[largest] = members, NONE

    def run(self) -> Tree:
        ready, nodes = np.empty(len(self._left), np.int64), self._tree.nodes
        while count := _find_ready(self._left, self._states, ready):
            self._judge(ready[:count])
        rows = np.bincount(self._leaves, minlength=len(nodes))[:, None]
        sum_up(self._left, np.arange(len(nodes)), rows)
        nodes["rows"] = rows[:, 0]
        return self._tree.with_leaves(self._left == NONE)


def prune(growth: Growth, tree: Tree, table: AnyTable) -> Tree:
    """`tree` is the last that was grown, and is spoilt. `table` has the training rows' features."""
    pruned = _Pruner(growth, tree, table).run()
    pruned.classify(growth.criterion)
    return pruned
