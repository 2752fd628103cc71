"""Trees that split the user's own columns, for formats that cannot make features of them."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.data.encoding.encoder import are_numbers
from gbdt_gpu.ensemble.trees import Ensemble, categories_going_left, covers, joined
from gbdt_gpu.interop.writers import source
from gbdt_gpu.interop.writers.codes import category_codes


@dataclass(frozen=True)
class ColumnTree:
    """`nodes` are TREE_NODEs whose `feature` is a column.

    `sets` has, for each node that splits categories, the codes that go the other way than unseen
    ones, since both libraries send every code outside a set to one side.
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
        return ColumnTree(nodes[order], {int(order[at]): self.sets[at] for at in self.sets})


def threshold_splits(trees: Sequence[ColumnTree]) -> np.ndarray:
    """The TREE_NODEs that split numbers."""
    return joined([tree.nodes[(tree.nodes["left"] != NONE) & ~tree.by_set] for tree in trees])


def differs_from_missing(splits: np.ndarray, number: float) -> bool:
    """Whether any of some `threshold_splits` sends `number` the other way than missing values."""
    return bool(((number <= splits["threshold"]) != splits["missing_left"]).any())


class ColumnModel:
    """An exportable ensemble, with the `codes` and the `trees` that the `target` library needs.

    Every set is on the right. An unseen category is missing, but in the columns `unseen_as_last`.
    """

    def __init__(self, ensemble: Ensemble, target: str, unseen_as_last: Collection[int]) -> None:
        self.ensemble, self.encoding, self._target = ensemble, ensemble.encoding, target
        self._refuse_derived("calendar parts", self.encoding.calendars, "calendar_parts=False")
        operands = [at for first, _, second in self.encoding.arithmetic for at in (first, second)]
        self._refuse_derived("arithmetic features", operands, "arithmetic_features=[]")
        paired = [column for pair in self.encoding.pairs for column in pair.columns]
        self._refuse_derived("statistics of pairs", paired, "max_cat_pairs=0")
        self.codes = category_codes(ensemble, target)
        self._lookups = {lookup.feature: lookup for lookup in self.encoding.lookups}
        self.trees = [self._by_column(tree, unseen_as_last) for tree in ensemble.trees]

    def _refuse_derived(self, what: str, columns: Sequence[int], remedy: str) -> None:
        if columns:
            raise ValueError(
                f"{self._target} cannot hold the model's {what} of {self.named(columns)}; "
                f"export to ONNX, or train with {remedy}"
            )

    def _by_column(self, tree: np.ndarray, unseen_as_last: Collection[int]) -> ColumnTree:
        nodes, sets, on_left = tree.copy(), {}, np.zeros(len(tree), bool)
        for at in np.flatnonzero(np.isin(tree["feature"], list(self._lookups))).tolist():
            node, lookup = tree[at], self._lookups[tree["feature"][at]]
            column, left = lookup.column, categories_going_left(node, lookup, False)
            on_left[at] = not (left[-1] if column in unseen_as_last else node["missing_left"])
            nodes["feature"][at] = column
            sets[at] = np.sort(self.codes[column].of_categories[left == on_left[at]])
        return ColumnTree(nodes, sets).mirrored(on_left)

    def named(self, columns: Iterable[int]) -> str:
        return source.named(self.ensemble, columns)

    def tells_unseen_from_missing(self) -> bool:
        """Whether any split of categories sends the two different ways, as an imported one may."""
        return not all(tree.nodes["missing_left"][tree.by_set].all() for tree in self.trees)

    def tells_zero_from_missing(self) -> bool:
        """Whether any split sends the two different ways."""
        splits = threshold_splits(self.trees)
        splits = splits[~source.zeros_missing(self.ensemble)[splits["feature"]]]
        return differs_from_missing(splits, 0) or any(
            (0 in codes) == tree.nodes["missing_left"][node]
            for tree in self.trees
            for node, codes in tree.sets.items()
        )

    def input_notes(self) -> Iterator[str]:
        """Warnings of columns that the library wants in another form than training had."""
        yield from source.conversion_notes(self.ensemble, self._target)
        numbers = [at for at, codes in self.codes.items() if are_numbers(codes.categories)]
        by_code = {at: list(self.codes[at].categories) for at in numbers}
        if moved := [at for at, values in by_code.items() if values != list(range(len(values)))]:
            yield (
                f"{self._target} knows the categories of {self.named(moved)} by their positions, "
                "in order: pass a pandas category or those positions, not the numbers themselves"
            )


def summed_upwards(nodes: np.ndarray, of_leaves: np.ndarray) -> np.ndarray:
    """`of_leaves` has a value for every node. Each split's becomes the sum of its children's."""
    sums, left = of_leaves.tolist(), nodes["left"].tolist()
    for at in np.flatnonzero(nodes["left"] != NONE)[::-1].tolist():
        sums[at] = sums[left[at]] + sums[left[at] + 1]
    return np.array(sums)


def positive_covers(nodes: np.ndarray, least: float) -> np.ndarray:
    """`covers` with at least the share `least` in each leaf: both libraries' SHAP divides by it."""
    cover = covers(nodes)
    return summed_upwards(nodes, np.maximum(cover, least * cover[0] or 1))
