"""One finished classic tree, and the figures that follow from its leaves."""

from dataclasses import dataclass, replace

import numpy as np

from gbdt_gpu.backends.records import NONE, as_bytes
from gbdt_gpu.ensemble.classic import Details, heads
from gbdt_gpu.ensemble.trees import TREE_NODE
from gbdt_gpu.formulas.impurity import ENTROPY, LN2, Criterion
from gbdt_gpu.growth.compiling import Step

# Means are taken of labels that are scaled to this many bits: no sum overflows, and the smallest
# labels keep their precision beside the largest.
_LABEL_BITS = 900


def round_weights(weights: np.ndarray, exponent: int) -> np.ndarray:
    """Times 2**`exponent`, as integers of at least 1."""
    return np.maximum(np.rint(np.ldexp(weights, exponent)), 1).astype(np.int64)  # type: ignore[no-any-return]


@Step
def sum_up(left: np.ndarray, nodes: np.ndarray, values: np.ndarray) -> None:
    """Set `values[node]` to the sum of its children's, for `nodes` given in rising order."""
    for node in nodes[::-1]:
        for column in range(values.shape[1] * (left[node] != NONE)):
            values[node, column] = values[left[node], column] + values[left[node] + 1, column]


@Step
def _list_breadth_first(left: np.ndarray, order: np.ndarray) -> int:
    position, size = 0, 1
    while position < size:
        if left[order[position]] != NONE:
            order[size], order[size + 1] = left[order[position]], left[order[position]] + 1
            size += 2
        position += 1
    return size


@dataclass(frozen=True)
class Tree:
    """`sums` are the classes' integer weights; each is 2**`exponent` times the user's."""

    nodes: np.ndarray
    joined: np.ndarray
    gaps: np.ndarray
    sums: np.ndarray
    exponent: int

    def with_leaves(self, leaves: np.ndarray) -> "Tree":
        """Cut off below the marked nodes, and without the nodes that nothing leads to."""
        left, order = np.where(leaves, NONE, self.nodes["left"]), np.zeros(len(leaves), np.int64)
        order = order[: _list_breadth_first(left, order)]
        old, inner = as_bytes(self.nodes)[order].view(TREE_NODE), left[order] != NONE
        nodes = np.zeros(len(order), TREE_NODE)
        nodes[inner] = old[inner]
        nodes["left"] = np.where(inner, 2 * np.cumsum(inner) - 1, NONE)
        nodes["feature"][~inner] = NONE
        for name in ("value", "hessian", "rows"):
            nodes[name] = old[name]
        joined, gaps = self.joined[order] & inner, self.gaps[order] & inner
        return Tree(nodes, joined, gaps, self.sums[order], self.exponent)

    def summed(
        self, leaves: np.ndarray, classes: np.ndarray, weights: np.ndarray, exponent: int
    ) -> "Tree":
        """With sums at another scale, from each row's leaf, class and weight."""
        sums = np.zeros_like(self.sums)
        np.add.at(sums, (leaves, classes.astype(np.int64)), round_weights(weights, exponent))
        sum_up(self.nodes["left"].astype(np.int64), np.arange(len(sums)), sums)
        return replace(self, sums=sums, exponent=exponent)

    def impurities(self, criterion: Criterion) -> np.ndarray:
        """Each node's impurity, times its weight in the user's units. Entropy is in bits."""
        weights = self.sums.sum(axis=1, keepdims=True) * 1.0
        scores = np.cumsum(criterion.term(self.sums * 1.0, weights), axis=1)[:, -1]
        impurities = -scores / LN2 if criterion is ENTROPY else weights[:, 0] - scores
        return np.ldexp(np.maximum(impurities, 0), -self.exponent)  # type: ignore[no-any-return]

    def classify(self, criterion: Criterion) -> None:
        """Set the nodes' weights, gains and classes from `sums`."""
        nodes, impurities = self.nodes, self.impurities(criterion)
        inner, left = nodes["left"] != NONE, nodes["left"][nodes["left"] != NONE]
        gains = impurities[inner] - (impurities[left] + impurities[left + 1])
        nodes["gain"][inner] = np.maximum(gains, 0)
        nodes["hessian"] = np.ldexp(self.sums.sum(axis=1) * 1.0, -self.exponent)
        nodes["value"] = self.details().masses.argmax(axis=1)

    def details(self) -> Details:
        sums, empty = self.sums, self.nodes["rows"] == 0
        if empty.any():
            sums = sums[np.where(empty, heads(self.nodes, self.joined), np.arange(len(sums)))]
        return Details(self.joined, self.gaps, np.ldexp(sums * 1.0, -self.exponent))


@np.errstate(over="ignore")
def set_means(
    nodes: np.ndarray, leaves: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> float:
    """Set a regression tree's values, weights and gains, and return its leaves' squared error.

    These come from the labels themselves, which splits saw rounded. Sums go in the order of the
    rows, and count from a leaf's least label, so that a leaf of equal labels has just that value.
    """
    label_shift = int(np.frexp(np.abs(labels).max())[1]) - _LABEL_BITS
    weight_shift = int(np.frexp(weights.max())[1])
    labels, weights = np.ldexp(labels, -label_shift), np.ldexp(weights, -weight_shift)
    weights, inner = np.maximum(weights, 2.0**-900), np.flatnonzero(nodes["left"] != NONE)
    means, sums = np.full(len(nodes), 2.0**_LABEL_BITS), np.zeros((len(nodes), 2))
    np.minimum.at(means, leaves, labels)
    sums[:, 0] = np.bincount(leaves, weights, len(nodes))
    sums[inner, 0] = 1
    means += np.bincount(leaves, weights * (labels - means[leaves]), len(nodes)) / sums[:, 0]
    sums[:, 1], left = means * sums[:, 0], nodes["left"][inner]
    sum_up(np.ascontiguousarray(nodes["left"]), inner, sums)
    sizes = sums[:, 0]
    means[inner] = sums[inner, 1] / sizes[inner]
    step = np.ldexp(means[left] - means[left + 1], label_shift)
    split_weights = np.ldexp(sizes[left] / sizes[inner] * sizes[left + 1], weight_shift)
    errors = np.ldexp(labels - means[leaves], label_shift)
    nodes["value"] = np.ldexp(means, label_shift) + 0.0
    nodes["hessian"] = np.ldexp(sizes, weight_shift)
    nodes["gain"][inner] = split_weights * step * step
    return float(np.cumsum(np.ldexp(weights, weight_shift) * errors * errors)[-1])
