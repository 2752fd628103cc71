"""Set the grower up for a classic criterion, and turn what it grows into `Tree`s."""

from dataclasses import replace

import numpy as np

from gbdt_gpu.backends import host_memory
from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.backends.records import GRADIENT_BITS, MAX_NODES, NONE, Problem
from gbdt_gpu.backends.vectors import Array
from gbdt_gpu.classic.binary import BinarySplitter
from gbdt_gpu.classic.features import Features
from gbdt_gpu.classic.multiway import MultiwaySplitter
from gbdt_gpu.classic.nodes import SummedNodes
from gbdt_gpu.classic.params import Settings, in_rows
from gbdt_gpu.classic.scaling import LABEL_HEADROOM, has_coarse_weights, scale_labels, scale_weights
from gbdt_gpu.classic.search import ImpuritySearch, Limits, Splitter
from gbdt_gpu.classic.trees import Tree, set_means
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.data.targets.exact_sums import exact_mean, scale_exponent
from gbdt_gpu.data.targets.weights import refuse_outweighed_rows
from gbdt_gpu.formulas.impurity import CRITERIA, ENTROPY, LN2
from gbdt_gpu.formulas.losses import SQUARED_ERROR, identity
from gbdt_gpu.growth.grower import grow_below
from gbdt_gpu.growth.policies import POLICIES
from gbdt_gpu.growth.trees import laid_out

_POOL_BYTES = 64 << 20
_MOST_SLOTS = 1 << 14
# With more cases, neither the bound on a node's errors nor a comparison of two is precise.
_MOST_CASES = 2.0**40
# A tree's total weight as an integer, where the backend's sums are too coarse.
_TOTAL_BITS = 61


class Growth:
    """A binned table on a backend, on which trees are grown one at a time."""

    def __init__(self, backend: Backend, data: RawData, settings: Settings, n_classes: int) -> None:
        targets, n_rows = data.targets, len(data.targets)
        self.backend, self.settings, self.labels = backend, settings, targets.labels[0]
        self.weights = np.ones(n_rows) if targets.weights is None else targets.weights
        self.n_classes, self.multiway = n_classes, settings.criterion not in CRITERIA
        self.criterion = ENTROPY if self.multiway else CRITERIA[settings.criterion]
        refuse_outweighed_rows(targets)
        self.total = exact_mean(self.weights) * n_rows
        if not self.total < 1e300:
            raise ValueError("the weights add up to more than 1e300; scale them down")
        if self.weights.max() < 1e-300:
            raise ValueError("the weights are all below 1e-300; scale them up")
        # The weight that counts as one row. Weights that add up to 1 would be too light to split.
        self.case_weight = max(min(1.0, self.total / n_rows), self.total / _MOST_CASES)
        if backend.uses_host_memory:
            host_memory.require_for_classic_fit(n_rows, n_classes)
        features = data.binned(backend, settings.shared, means_of=None)
        self.encoding, binned = features.encoding, features.table
        layout, n_channels = binned.layout, max(1, -(-n_classes // 2))

        # Each of C4.5's splits may have one branch without rows.
        depth = min(settings.max_depth or 31, 31)
        leaves = 2 * n_rows if self.multiway else min(n_rows, 2**depth)
        kind = POLICIES["leafwise" if settings.max_leaf_nodes else "depthwise"]
        self._policy = kind(0, settings.max_leaf_nodes or 0, leaves)
        # Best-first growth starts again after rescaling, beside the splits that it has kept.
        kept = self._policy.max_splits if settings.max_leaf_nodes else 0
        capacity = min(2 * (self._policy.demand().splits + kept) + 1, MAX_NODES)
        self._least_rows = in_rows(settings.min_samples_leaf, n_rows)
        counted = self._least_rows > 1
        budget = min(_POOL_BYTES, backend.histogram_budget())
        affordable = min(budget // layout.histogram_bytes, _MOST_SLOTS)
        n_slots = max(n_channels + counted, min(affordable, leaves * (n_channels + counted)))

        self._bins = binned.bins
        self._problem = Problem(
            loss=SQUARED_ERROR,
            labels=self.labels,
            weights=None,
            base_scores=np.zeros(1),
            max_nodes=capacity,
            n_slots=n_slots,
            count_channel=counted,
            criterion=self.criterion,
            n_classes=n_classes,
        )
        self._nodes = SummedNodes(capacity, layout, n_channels)
        self._features = Features(layout, self.encoding, data.n_columns)
        self._splitter: Splitter = (
            MultiwaySplitter(settings, self._features, self._nodes, self.case_weight)
            if self.multiway
            else BinarySplitter(self.criterion, self._features, self._nodes)
        )
        self._search: ImpuritySearch | None = None

    def _open_search(self, problem: Problem, defers_coarse: bool) -> ImpuritySearch:
        self._search = None  # free the last workspace first
        self._search = ImpuritySearch(
            workspace=self.backend.workspace(self._bins, problem),
            problem=problem,
            features=self._features,
            nodes=self._nodes,
            splitter=self._splitter,
            defers_coarse=defers_coarse,
        )
        return self._search

    def _grow_from(self, search: ImpuritySearch, leaves: np.ndarray, total_weight: float) -> None:
        """Split these leaves, and their children in turn, until the limits stop it."""
        settings, in_nats = self.settings, LN2 if self.criterion is ENTROPY else 1
        least_weight = settings.min_weight_fraction_leaf * total_weight
        search.limits = Limits(
            depth=min(settings.max_depth or MAX_NODES, MAX_NODES),
            rows_to_split=in_rows(settings.min_samples_split, len(self.labels)),
            rows=self._least_rows,
            weight=max(least_weight, settings.min_cases * self.case_weight),
            gain=settings.min_impurity_decrease * in_nats,
            total_weight=total_weight,
            is_best_first=settings.max_leaf_nodes is not None,
        )
        search.add_leaves(leaves)
        grow_below(self._policy, search)

    def _rescaled(
        self, leaves: np.ndarray, rows: np.ndarray | slice, row_leaves: np.ndarray
    ) -> ImpuritySearch:
        """A search in which these leaves' `rows` are rounded at the scales that suit each leaf.

        `row_leaves` are indices into `leaves`.
        """
        vectors, nodes, notes = self.backend.vectors, self._nodes, self._nodes.notes
        n_rows = len(self.labels)
        weights = np.ones(n_rows)
        weights[rows], notes["weight_exponent"][leaves] = scale_weights(
            self.weights[rows], row_leaves
        )
        if self.n_classes:
            search = self._search or self._open_search(self._problem, defers_coarse=True)
            search.impurity.quantise_classes(vectors.put(weights), 1.0)
        else:
            labels, centres = np.zeros(n_rows), np.zeros(n_rows)
            labels[rows], centres[rows], notes["label_exponent"][leaves] = scale_labels(
                self.labels[rows], weights[rows], row_leaves
            )
            problem = replace(self._problem, labels=labels, weights=weights)
            search = self._open_search(problem, defers_coarse=True)
            with search.workspace.editing_scores() as scores:
                vectors.apply(identity, vectors.put(centres), out=scores)
            search.workspace.quantise_gradients(np.array([[2.0**-LABEL_HEADROOM, 1.0]]))
        # Rounding has put all rows back in the root.
        reached = np.zeros(1, np.int64)
        while len(parents := reached[nodes.left[reached] != NONE]):
            search.workspace.partition(nodes.routes(parents))
            reached = (nodes.left[parents, None] + [0, 1]).ravel()
        return search

    def _laid_out(self) -> Tree:
        """With the classes' sums in the root's units, unless nodes have been rescaled."""
        nodes = self._nodes
        notes, zeros = nodes.notes[: nodes.size], np.zeros(nodes.size)
        tree = laid_out(nodes, zeros, zeros, zeros, notes["rows"].copy())[0]
        inner = tree["left"] >= 0
        tree["threshold"] = np.where(inner, notes["threshold"], 0)
        sums = nodes.sums[: nodes.size].reshape(nodes.size, -1)[:, : self.n_classes].copy()
        exponent = int(notes["weight_exponent"][0])
        return Tree(tree, notes["joined"] & inner, notes["gaps"] & inner, sums, exponent)

    def weak_classifier(self, weights: Array) -> Tree:
        """A tree for weights that add up to 1. They stay with the backend, and have one scale."""
        search = self._search or self._open_search(self._problem, defers_coarse=False)
        exponent = int(scale_exponent(self.backend.vectors.largest(weights), GRADIENT_BITS))
        search.impurity.quantise_classes(weights, 2.0**exponent)
        root = self._nodes.plant()
        self._nodes.notes["weight_exponent"][root] = exponent
        self._grow_from(search, root, total_weight=1.0)
        tree = self._laid_out()
        tree.classify(self.criterion)
        return tree

    def tree(self) -> tuple[Tree, float]:
        """The tree for the user's weights, and its leaves' weighted impurity."""
        nodes, root = self._nodes, self._nodes.plant()
        all_in_root = np.zeros(len(self.labels), np.int64)
        self._grow_from(self._rescaled(root, slice(None), all_in_root), root, self.total)
        is_rescaled = False
        while len(coarse := np.flatnonzero(nodes.notes["coarse"][: nodes.size])):
            row_nodes, is_rescaled = self.leaves(), True
            rows = np.flatnonzero(nodes.notes["coarse"][row_nodes])
            row_leaves = np.searchsorted(coarse, row_nodes[rows])
            self._grow_from(self._rescaled(coarse, rows, row_leaves), coarse, self.total)
        if is_rescaled:
            nodes.renumber()
        tree = self._laid_out()
        if not self.n_classes:
            return tree, set_means(tree.nodes, self.leaves(), self.labels, self.weights)
        sum_weights, n_rows = nodes.split["hessian"][: nodes.size], tree.nodes["rows"]
        if is_rescaled or has_coarse_weights(sum_weights, n_rows).any():
            exponent = int(scale_exponent(self.total, _TOTAL_BITS))
            tree = tree.summed(self.leaves(), self.labels, self.weights, exponent)
        tree.classify(self.criterion)
        impurities = tree.impurities(self.criterion)[tree.nodes["left"] < 0]
        return tree, float(np.cumsum(impurities)[-1])

    def spread(self, values: np.ndarray) -> Array:
        """For each training row, the value of its leaf in the last tree, as that was grown."""
        assert self._search is not None
        values = np.ascontiguousarray(values, np.float64)
        return self._search.workspace.values_by_row(self._nodes.routes(), values)

    def leaves(self) -> np.ndarray:
        """Each training row's leaf in the last tree."""
        return self.backend.vectors.get(self.spread(np.arange(self._nodes.size))).astype(np.int64)
