"""A tree as people read it, in which a multiway split is one node."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.ensemble.classic import Details
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.explain.conditions import Condition, Wording
from gbdt_gpu.formulas.impurity import LN2, entropy_term


class View:
    """What the nodes of one tree share."""

    def __init__(self, ensemble: Ensemble, index: int = 0, brief: bool = False) -> None:
        self.nodes, self.wording = ensemble.trees[index], Wording(ensemble, brief)
        self.is_classic = ensemble.classic is not None
        self.classes = ensemble.classes if self.is_classic else None
        # A booster's tree has no multiway split, and says of each where missing values go.
        everywhere = np.ones(len(self.nodes), bool)
        binary = Details(joined=~everywhere, gaps=everywhere, masses=np.empty((len(everywhere), 0)))
        self.details = ensemble.classic.details[index] if ensemble.classic else binary

    def branches(self, head: int) -> Iterator[tuple[Condition, int]]:
        """The condition and index of each of a node's branches that rows took, left to right."""
        is_split = self.nodes["left"][head] != NONE
        waiting: list[tuple[Condition | None, int]] = [(None, head)] if is_split else []
        while waiting:
            above, index = waiting.pop()
            if above is None or self.details.joined[index]:
                node = self.nodes[index]
                sides = self.wording.sides(node, bool(self.details.gaps[index]))
                waiting += [(sides[side] & above, int(node["left"]) + side) for side in (1, 0)]
            elif self.nodes["rows"][index] or not self.is_classic:
                yield above, index

    def size(self, node: "Node") -> str:
        """A node's rows in words; or its hessian, in an imported model that has no row counts."""
        if not self.nodes["rows"][0]:
            return f"hessian {node.weight:.4g}"
        return f"{node.n_rows:,} row{'s' * (node.n_rows != 1)}"

    def outcome(self, node: "Node") -> str:
        """A node's prediction, size and purity in words."""
        if not self.classes:
            return f"{node.prediction:.6g} ({self.size(node)})"
        masses = np.array(list(node.class_weights.values()))
        share = masses.max() / masses.sum()
        purity = f", {min(share, 0.999):.1%}" if np.count_nonzero(masses) > 1 else ""
        return f"{self.wording.label(node.prediction)} ({self.size(node)}{purity})"


class Node:
    """A node of a classic tree, in which a multiway split is one node.

    An estimator's `tree_` is the root, and `branches` leads to the others. Print a node to see the
    tree below it.

    Parameters
    ----------
    view : View
        What the tree's nodes share. The estimator makes it.
    index : int, default=0
        The node's number, as `apply` gives it.
    condition : Condition, optional
        What leads here from the parent.

    Examples
    --------
    >>> import gbdt_gpu as gg
    >>> tree = gg.classic.CARTClassifier().fit([[1], [2], [3], [4]], ["a", "a", "b", "c"])
    >>> tree.tree_.feature, tree.tree_.n_rows
    (0, 4)
    >>> [(branch.condition, branch.prediction) for branch in tree.tree_.branches]
    [('x[0] <= 2.5', 'a'), ('x[0] > 2.5', 'b')]
    """

    def __init__(self, view: View, index: int = 0, condition: Condition | None = None) -> None:
        self._view, self._index, self._condition = view, index, condition
        self._record = view.nodes[index]

    def __repr__(self) -> str:
        return f"<Node: {self.condition or 'root'}, {self._view.size(self)}>"

    def __str__(self) -> str:
        return as_text(self._view, root=self._index)

    @property
    def condition(self) -> str | None:
        """The test that leads here from the parent, in words; None at the root."""
        return self._view.wording.say(self._condition) if self._condition else None

    @cached_property
    def branches(self) -> tuple["Node", ...]:
        """The children that training rows reached, from left to right. A leaf has none."""
        branches = self._view.branches(self._index)
        return tuple(Node(self._view, index, condition) for condition, index in branches)

    @property
    def feature(self) -> str | int | None:
        """The name or position of the column that is split; None in a leaf."""
        return self._view.wording.column_of(self._record) if self._record["left"] != NONE else None

    @property
    def n_rows(self) -> int:
        """The number of training rows that reached the node."""
        return int(self._record["rows"])

    @property
    def weight(self) -> float:
        """The total weight of the training rows that reached the node."""
        return float(self._record["hessian"])

    @property
    def class_weights(self) -> dict[Any, float]:
        """The training rows' total weight in each class; empty in a regression."""
        masses = self._view.details.masses[self._index].tolist()
        return dict(zip(self._view.classes or (), masses, strict=True))

    @property
    def prediction(self) -> Any:
        """The class with the most weight, or in a regression the mean label."""
        classes, value = self._view.classes, float(self._record["value"])
        return classes[int(value)] if classes else value

    @property
    def gain(self) -> float:
        """By how much the split lowers the node's impurity; in bits, for entropy."""
        nodes, total, waiting = self._view.nodes, 0.0, [self._index] * bool(self.branches)
        while waiting:
            node = nodes[waiting.pop()]
            total += float(node["gain"])
            children = node["left"] + np.arange(2)
            waiting.extend(children[self._view.details.joined[children]])
        return total / self.weight

    @property
    def gain_ratio(self) -> float:
        """The gain divided by the entropy of the branches' weights; 0 in a leaf."""
        shares = np.array([branch.weight / self.weight for branch in self.branches]) * 2.0**60
        information = -float(entropy_term(shares, 2.0**60).sum()) / 2.0**60 / LN2
        return self.gain / information if information else 0.0


def _walk(
    view: View, max_depth: int | None, root: int = 0
) -> Iterator[tuple[int, Condition | None, Node, bool]]:
    """In reading order: each node's depth and condition, the node, and whether it ends a path."""
    waiting: list[tuple[int, Condition | None, int]] = [(0, None, root)]
    while waiting:
        depth, condition, index = waiting.pop()
        below = [] if depth == max_depth else list(view.branches(index))
        yield depth, condition, Node(view, index, condition), not below
        waiting += [(depth + 1, test, child) for test, child in reversed(below)]


def as_text(view: View, max_depth: int | None = None, root: int = 0) -> str:
    """An indented line for each node below `root`."""
    lines = []
    for depth, _, node, ends in _walk(view, max_depth, root):
        start = "|   " * (depth - 1) + (node.condition or "") if depth else "all"
        if ends:
            lines.append(f"{start}: {view.outcome(node)}{' ...' * bool(node.branches)}")
        elif depth:
            lines.append(f"{start} ({view.size(node)})")
    return "\n".join(lines)


def as_rules(view: View, max_depth: int | None = None) -> str:
    """A line for each leaf, with one condition for each column."""
    # For each depth on the path to the node: the conditions so far, by column.
    path: list[dict[int, Condition]] = [{}]
    rules = []
    for depth, condition, node, ends in _walk(view, max_depth):
        if condition:
            above = path[depth - 1]
            path[depth:] = [above | {condition.column: condition & above.get(condition.column)}]
        if ends:
            tests = [view.wording.say(test, True) for test in path[depth].values()]
            rules.append(f"if {' and '.join(tests) or 'true'} then {view.outcome(node)}")
    return "\n".join(rules)
