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
        every = np.ones(len(self.nodes), bool)
        plain = Details(~every, every, np.empty((len(every), 0)))
        self.details = ensemble.classic.details[index] if ensemble.classic else plain

    def branches(self, head: int) -> Iterator[tuple[Condition, int]]:
        """Those that training rows took, from left to right."""
        waiting: list[tuple[Condition | None, int]] = [(None, head)]
        while waiting:
            above, index = waiting.pop()
            if above is None or self.details.joined[index]:
                node = self.nodes[index]
                sides = self.wording.sides(node, bool(self.details.gaps[index]))
                waiting += [(sides[side] & above, int(node["left"]) + side) for side in (1, 0)]
            elif self.nodes["rows"][index] or not self.is_classic:
                yield above, index


class Node:
    """A node of a classic tree. Print one for the tree below it."""

    def __init__(self, view: View, index: int = 0, condition: Condition | None = None) -> None:
        self._view, self._index, self._condition = view, index, condition
        self._own = view.nodes[index]

    def __repr__(self) -> str:
        return f"<Node: {self.condition or 'root'}, {self._size()}>"

    def __str__(self) -> str:
        return as_text(self)

    @property
    def condition(self) -> str | None:
        """What leads here from the parent."""
        return self._view.wording.say(self._condition) if self._condition else None

    @cached_property
    def branches(self) -> tuple["Node", ...]:
        """Empty in a leaf."""
        found = () if self._own["left"] == NONE else self._view.branches(self._index)
        return tuple(Node(self._view, index, condition) for condition, index in found)

    @property
    def feature(self) -> str | int | None:
        """The name or position of the column that is split."""
        return self._view.wording.column_of(self._own) if self._own["left"] != NONE else None

    @property
    def n_rows(self) -> int:
        return int(self._own["rows"])

    @property
    def weight(self) -> float:
        return float(self._own["hessian"])

    @property
    def class_weights(self) -> dict[Any, float]:
        masses = self._view.details.masses[self._index].tolist()
        return dict(zip(self._view.classes or (), masses, strict=True))

    @property
    def prediction(self) -> Any:
        """The heaviest class, or the mean."""
        classes, value = self._view.classes, float(self._own["value"])
        return classes[int(value)] if classes else value

    @property
    def gain(self) -> float:
        """By how much the split lowers the node's impurity; in bits, for entropy."""
        nodes, total, waiting = self._view.nodes, 0.0, [self._index] * bool(self.branches)
        while waiting:
            node = nodes[waiting.pop()]
            total += float(node["gain"])
            waiting += [at for at in node["left"] + np.arange(2) if self._view.details.joined[at]]
        return total / self.weight

    @property
    def gain_ratio(self) -> float:
        """The gain over the entropy of the branches' sizes."""
        shares = np.array([each.weight / self.weight for each in self.branches]) * 2.0**60
        information = -float(entropy_term(shares, 2.0**60).sum()) / 2.0**60 / LN2
        return self.gain / information if information else 0.0

    def _size(self) -> str:
        if not self._view.nodes["rows"][0]:
            return f"hessian {self.weight:.4g}"
        return f"{self.n_rows:,} row{'s' * (self.n_rows != 1)}"

    def _outcome(self) -> str:
        if not self._view.classes:
            return f"{self.prediction:.6g} ({self._size()})"
        masses = self._view.details.masses[self._index]
        share = masses.max() / masses.sum()
        purity = f", {min(share, 0.999):.1%}" if np.count_nonzero(masses) > 1 else ""
        return f"{self._view.wording.label(self.prediction)} ({self._size()}{purity})"


def walk(root: Node, max_depth: int | None = None) -> Iterator[tuple[int, Node, bool]]:
    """In reading order: each node's depth, the node, and whether the walk ends there."""
    waiting = [(0, root)]
    while waiting:
        depth, node = waiting.pop()
        below = () if depth == max_depth else node.branches
        yield depth, node, not below
        waiting += [(depth + 1, each) for each in reversed(below)]


def as_text(root: Node, max_depth: int | None = None) -> str:
    lines = []
    for depth, node, ends in walk(root, max_depth):
        start = "|   " * (depth - 1) + (node.condition or "") if depth else "all"
        if ends:
            lines.append(f"{start}: {node._outcome()}{' ...' * bool(node.branches)}")
        elif depth:
            lines.append(f"{start} ({node._size()})")
    return "\n".join(lines)


def as_rules(root: Node, max_depth: int | None = None) -> list[str]:
    """One for each leaf, with one condition for each column."""
    rules, path = [], list[dict[int, Condition]]([{}])
    for depth, node, ends in walk(root, max_depth):
        if depth and (own := node._condition):
            above = path[depth - 1]
            path[depth:] = [above | {own.column: own & above.get(own.column)}]
        if ends:
            conditions = [root._view.wording.say(each, True) for each in path[depth].values()]
            rules.append(f"if {' and '.join(conditions) or 'true'} then {node._outcome()}")
    return rules
