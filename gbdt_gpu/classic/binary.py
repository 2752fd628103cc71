"""CART's splits: the best threshold or set of levels.

Small nodes have many ties. They go to the feature that did best at the root, which is likelier to
matter than the first; and then to the first.
"""

import numpy as np

from gbdt_gpu.classic.category_sets import best_sets
from gbdt_gpu.classic.features import Features
from gbdt_gpu.classic.nodes import Batch, SummedNodes
from gbdt_gpu.formulas.impurity import Criterion


class BinarySplitter:
    apart = False

    def __init__(self, criterion: Criterion, features: Features, nodes: SummedNodes) -> None:
        self._criterion, self._features, self._nodes = criterion, features, nodes
        self._places = np.append(features.ordered, features.of_categories)
        self._order = np.arange(len(self._places))

    def choose(self, batch: Batch) -> np.ndarray:
        features, nodes, members = self._features, self._nodes, batch.members
        sets = best_sets(self._criterion, batch, features.first_cell)
        scores = np.hstack([batch.cuts["score"], sets["score"]])
        if members[0] == 0:
            self._order = np.lexsort((features.columns[self._places], -scores[0]))
        best = self._order[scores[:, self._order].argmax(axis=1)]
        places, by_set = self._places[best], best >= len(features.ordered)

        cuts, own = batch.cuts[~by_set, best[~by_set]], members[~by_set]
        # Missing values that training never showed here go with the heavier side.
        heavier = 2 * cuts["left"] > nodes.split["hessian"][own]
        cuts["missing_left"] = np.where(cuts["missing"] > 0, cuts["missing_left"], heavier)
        features.cut(nodes, own, places[~by_set], cuts)
        nodes.notes["gaps"][own] = cuts["missing"] > 0

        words = sets["categories"][by_set, best[by_set] - len(features.ordered)]
        features.set_apart(nodes, members[by_set], places[by_set], words)
        return scores[np.arange(len(best)), best] - nodes.scores(self._criterion, members)  # type: ignore[no-any-return]

    def go_on(self, parents: np.ndarray) -> None:
        """Each split is whole."""
