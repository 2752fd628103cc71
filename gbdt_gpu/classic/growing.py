"""Set the grower up for a classic criterion, and turn what it grows into `Tree`s."""

import math
import warnings
from typing import Any

import numpy as np

from gbdt_gpu.api import memory
from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.backends.records import GRADIENT_BITS, MAX_NODES, Problem
from gbdt_gpu.backends.vectors import Array
from gbdt_gpu.classic.binary import BinarySplitter
from gbdt_gpu.classic.features import Features
from gbdt_gpu.classic.multiway import MultiwaySplitter
from gbdt_gpu.classic.nodes import SummedNodes
from gbdt_gpu.classic.params import Settings, in_rows
from gbdt_gpu.classic.search import ImpuritySearch, Limits, Splitter
from gbdt_gpu.classic.trees import Tree, set_means
from gbdt_gpu.data.exact import exact_mean, scale_exponent
from gbdt_gpu.formulas.impurity import CRITERIA, ENTROPY, LN2
from gbdt_gpu.formulas.losses import SQUARED_ERROR
from gbdt_gpu.growth.grower import grow
from gbdt_gpu.growth.policies import POLICIES
from gbdt_gpu.growth.trees import laid_out

_POOL_BYTES = 64 << 20
_CELL_BYTES, _MOST_SLOTS = 16, 1 << 14
# With more cases, neither the bound on a node's errors nor a comparison of two is precise.
_MOST_CASES = 2.0**40
# Labels that differ by less than this share of their range are within a few steps of rounding.
_BLURRED = 2.0 ** (4 - GRADIENT_BITS)


def _centred(labels: np.ndarray) -> tuple[np.ndarray, float, int]:
    """The labels, made smaller than 1 by a power of two; one in their middle; and that power."""
    shift = int(scale_exponent(np.abs(labels).max(), 0))
    scaled = np.ldexp(labels, shift)
    centre = float(np.partition(scaled, len(scaled) // 2)[len(scaled) // 2])
    distances = np.abs(scaled - centre)
    others, farthest = distances[distances > 0], distances.argmax()
    if 2 * np.count_nonzero(others < distances[farthest] * _BLURRED) > len(others):
        warnings.warn(
            f"y has {labels[farthest]:g}, so far from most labels that splits can hardly tell "
            "those apart; drop or clip the outliers, or fit a logarithm of y",
            stacklevel=8,
        )
    return scaled, centre, shift


class Growth:
    """A binned table on a backend, on which trees are grown one at a time."""

    def __init__(self, backend: Backend, data: Dataset, settings: Settings, n_classes: int) -> None:
        targets, n_rows = data._targets, len(data._targets)
        self.backend, self.settings, self.labels = backend, settings, targets.labels[0]
        self.weights = np.ones(n_rows) if targets.weights is None else targets.weights
        self.n_classes, self.multiway = n_classes, settings.criterion not in CRITERIA
        self.criterion = ENTROPY if self.multiway else CRITERIA[settings.criterion]
        self.exponent = int(scale_exponent(self.weights.max(), GRADIENT_BITS))
        self.total = exact_mean(self.weights) * n_rows
        if not self.total < 1e300:
            raise ValueError("the weights add up to more than 1e300; scale them down")
        if self.weights.max() < 1e-300:
            raise ValueError("the weights are all below 1e-300; scale them up")
        # The weight that counts as one row. Weights that add up to 1 would be too light to split.
        case = max(min(1.0, self.total / n_rows), self.total / _MOST_CASES)
        self.case = math.ldexp(case, self.exponent)
        if backend.free_bytes() is None:
            memory.require_for_classic_fit(n_rows, n_classes)
        self.encoding, binned = data._binned(backend, settings.shared, sets_only=True)
        layout, n_planes = binned.layout, max(1, -(-n_classes // 2))

        # Each of C4.5's splits may have one branch without rows.
        depth = min(settings.max_depth or 31, 31)
        leaves = 2 * n_rows if self.multiway else min(n_rows, 2**depth)
        kind = POLICIES["leafwise" if settings.max_leaf_nodes else "depthwise"]
        self._policy = kind(0, settings.max_leaf_nodes or 0, leaves)
        capacity = min(2 * self._policy.demand()[0] + 1, MAX_NODES)
        self._least_rows = in_rows(settings.min_samples_leaf, n_rows)
        counted = self._least_rows > 1
        budget = min(_POOL_BYTES, backend.histogram_budget())
        affordable = min(budget // (_CELL_BYTES * layout.n_cells), _MOST_SLOTS)
        n_slots = max(n_planes + counted, min(affordable, leaves * (n_planes + counted)))

        labels, centre, self._shift = (self.labels, 0.0, 0) if n_classes else _centred(self.labels)
        given = labels, np.ldexp(self.weights, self.exponent), np.array([centre])
        room: Any = capacity, n_slots, counted, self.criterion, n_classes
        problem = Problem(SQUARED_ERROR, *given, *room)
        self._workspace = backend.workspace(binned.bins, problem)
        self._nodes = nodes = SummedNodes(capacity, layout, n_planes)
        features = Features(layout, self.encoding, data._input.table.shape[1])
        splitter: Splitter = (
            MultiwaySplitter(settings, features, nodes, self.case)
            if self.multiway
            else BinarySplitter(self.criterion, features, nodes)
        )
        self._search = ImpuritySearch(self._workspace, problem, features, nodes, splitter)

    def _grow(self, total: float, exponent: int, gain_exponent: int) -> Tree:
        """The planes hold weights, which add up to `total`, times 2**`exponent`."""
        settings, nodes, total = self.settings, self._nodes, math.ldexp(total, exponent)
        least = max(settings.min_weight_fraction_leaf * total, settings.min_cases * self.case)
        with np.errstate(over="ignore"):
            gain = float(np.ldexp(settings.min_impurity_decrease * total, gain_exponent))
        self._search.limits = Limits(
            depth=min(settings.max_depth or MAX_NODES, MAX_NODES),
            rows_to_split=in_rows(settings.min_samples_split, len(self.labels)),
            rows=self._least_rows,
            # Rounding must not cost a side its place.
            weight=max(1, math.ceil(min(least * (1 - 2.0**-28), 2.0**61))),
            gain=gain * (LN2 if self.criterion is ENTROPY else 1),
        )
        grow(self._policy, self._search)
        notes, zeros = nodes.notes[: nodes.size], np.zeros(nodes.size)
        tree = laid_out(nodes, zeros, zeros, zeros, notes["rows"].copy())[0]
        inner = tree["left"] >= 0
        tree["threshold"] = np.where(inner, notes["threshold"], 0)
        sums = nodes.sums[: nodes.size].reshape(nodes.size, -1)[:, : self.n_classes].copy()
        return Tree(tree, notes["joined"] & inner, notes["gaps"] & inner, sums, exponent)

    def classifier(self, weights: Array, largest: float, total: float) -> Tree:
        """A tree for rows of these weights, which are with the backend."""
        exponent = int(scale_exponent(largest, GRADIENT_BITS))
        self._search.impurity.quantise_classes(weights, 2.0**exponent)
        tree = self._grow(total, exponent, 0)
        tree.classify(self.criterion)
        return tree

    def tree(self) -> tuple[Tree, float]:
        """The tree for the user's weights, and its leaves' weighted impurity."""
        if self.n_classes:
            weights = self.backend.vectors.put(self.weights)
            tree = self.classifier(weights, self.weights.max(), self.total)
            own = tree.impurities(self.criterion)[tree.nodes["left"] < 0]
            return tree, float(np.cumsum(own)[-1])
        exponent = int(scale_exponent(self._workspace.measure_gradients()[0, 0], GRADIENT_BITS))
        self._workspace.quantise_gradients(np.array([[2.0**exponent, 1.0]]))
        tree = self._grow(self.total, self.exponent, 2 * (exponent + self._shift))
        return tree, set_means(tree.nodes, self.leaves(), self.labels, self.weights)

    def spread(self, values: np.ndarray) -> Array:
        """For each training row, the value of its leaf in the last tree, as that was grown."""
        return self._workspace.spread(
            self._nodes.routes(), np.ascontiguousarray(values, np.float64)
        )

    def leaves(self) -> np.ndarray:
        return self.backend.vectors.get(self.spread(np.arange(self._nodes.size))).astype(np.int64)
