"""CART's splits: the best threshold or set of categories.

Small nodes have many ties. They go to the feature that did best at the root, which is likelier to
matter than the first; and then to the first.
"""

import numpy as np

from gbdt_gpu.classic.category_sets import best_sets
from gbdt_gpu.classic.features import Features
from gbdt_gpu.classic.nodes import Batch, SummedNodes
from gbdt_gpu.formulas.impurity import Criterion


class BinarySplitter:
    missing_apart = False

    def __init__(self, criterion: Criterion, features: Features, nodes: SummedNodes) -> None:
        self._criterion, self._features, self._nodes = criterion, features, nodes
        self._places = np.append(features.ordered, features.categorical)
        self._order = np.arange(len(self._places))

    def choose(self, batch: Batch) -> np.ndarray:
        features, nodes, members = self._features, self._nodes, batch.members
        sets = best_sets(self._criterion, batch, features.first_bin)
        scores = np.hstack([batch.cuts["score"], sets["score"]])
        if members[0] == 0:
            self._order = np.lexsort((features.columns[self._places], -scores[0]))
        best = self._order[scores[:, self._order].argmax(axis=1)]
        places, by_set = self._places[best], best >= len(features.ordered)

        cuts, cut_nodes = batch.cuts[~by_set, best[~by_set]], members[~by_set]
        # Missing values that training never showed here go with the heavier side.
        heavier = 2 * cuts["left"] > nodes.split["hessian"][cut_nodes]
        cuts["missing_left"] = np.where(cuts["missing"] > 0, cuts["missing_left"], heavier)
        features.split_at_cuts(nodes, cut_nodes, places[~by_set], cuts)
        nodes.notes["gaps"][cut_nodes] = cuts["missing"] > 0

        words = sets["categories"][by_set, best[by_set] - len(features.ordered)]
        features.split_by_sets(nodes, members[by_set], places[by_set], words)
        return scores[np.arange(len(best)), best] - nodes.scores(self._criterion, members)  # type: ignore[no-any-return]

    def continue_splits(self, parents: np.ndarray) -> None:
        """A binary split is complete as it is."""
