"""Trees that split the user's own columns, for formats that cannot make features of them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.ensemble.trees import Ensemble, categories_going_left, covers, joined
from gbdt_gpu.interop.writers.codes import Codes
from gbdt_gpu.interop.writers.source import sentinels, zeros_missing


@dataclass(frozen=True)
class ColumnTree:
    """`nodes` are TREE_NODEs whose `feature` is a column.

    `sets` has, for each node that splits levels, the codes that go the other way than unseen ones,
    since both libraries send all unlisted codes to one side.
    """

    nodes: np.ndarray
    sets: Mapping[int, np.ndarray]

    @property
    def by_set(self) -> np.ndarray:
        flags = np.zeros(len(self.nodes), bool)
        flags[list(self.sets)] = True
        return flags

    def mirrored(self, chosen: np.ndarray) -> "ColumnTree":
        """With the children of the `chosen` splits, and so their missing sides, exchanged."""
        order, left, nodes = np.arange(len(chosen)), self.nodes["left"][chosen], self.nodes.copy()
        order[left], order[left + 1] = left + 1, left
        nodes["missing_left"] ^= chosen
        return ColumnTree(nodes[order], {int(order[at]): own for at, own in self.sets.items()})


def column_trees(
    ensemble: Ensemble, codes: Mapping[int, Codes], unseen_as_last: Collection[int] = ()
) -> Iterator[ColumnTree]:
    """With every set on the right. Unseen levels are missing, but in the columns named."""
    lookups = {each.feature: each for each in ensemble.encoding.lookups}
    for tree in ensemble.trees:
        nodes, sets, on_left = tree.copy(), {}, np.zeros(len(tree), bool)
        for at in np.flatnonzero(np.isin(tree["feature"], list(lookups))).tolist():
            node, lookup = tree[at], lookups[tree["feature"][at]]
            column, left = lookup.column, categories_going_left(node, lookup, False)
            on_left[at] = not (left[-1] if column in unseen_as_last else node["missing_left"])
            nodes["feature"][at] = column
            sets[at] = np.sort(codes[column].of_categories[left == on_left[at]])
        yield ColumnTree(nodes, sets).mirrored(on_left)


def threshold_splits(trees: Sequence[ColumnTree]) -> np.ndarray:
    """The TREE_NODEs that split numbers."""
    return joined([tree.nodes[(tree.nodes["left"] != NONE) & ~tree.by_set] for tree in trees])


def parts_from_missing(splits: np.ndarray, number: float) -> np.ndarray:
    """Whether each of some `threshold_splits` sends `number` the other way than missing values."""
    return (number <= splits["threshold"]) != splits["missing_left"]  # type: ignore[no-any-return]


def tells_zero_from_missing(ensemble: Ensemble, trees: Sequence[ColumnTree]) -> bool:
    """Whether any split sends the two different ways."""
    splits = threshold_splits(trees)
    splits = splits[~zeros_missing(ensemble)[splits["feature"]]]
    in_sets = (
        (0 in codes) == tree.nodes["missing_left"][node]
        for tree in trees
        for node, codes in tree.sets.items()
    )
    return bool(parts_from_missing(splits, 0).any()) or any(in_sets)


def telling_sentinels(ensemble: Ensemble, trees: Sequence[ColumnTree]) -> list[float]:
    """Those that would change a score, if they were read as numbers or as unseen levels."""
    if not all(tree.nodes["missing_left"][tree.by_set].all() for tree in trees):
        return sentinels(ensemble)
    splits = threshold_splits(trees)
    own = splits[~np.isin(splits["feature"], list(ensemble.encoding.times))]
    return [number for number in sentinels(ensemble) if parts_from_missing(own, number).any()]


def summed_upwards(nodes: np.ndarray, of_leaves: np.ndarray) -> np.ndarray:
    """`of_leaves` has an entry for every node. Each split's becomes the sum of its children's."""
    sums, left = of_leaves.tolist(), nodes["left"].tolist()
    for at in np.flatnonzero(nodes["left"] != NONE)[::-1].tolist():
        sums[at] = sums[left[at]] + sums[left[at] + 1]
    return np.array(sums)


def positive_covers(nodes: np.ndarray, least: float) -> np.ndarray:
    """`covers` with at least the share `least` in each leaf: both libraries' SHAP divides by it."""
    own = covers(nodes)
    return summed_upwards(nodes, np.maximum(own, least * own[0] or 1))
