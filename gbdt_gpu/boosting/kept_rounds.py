"""The rounds that a fit has grown so far, and the model that they make."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gbdt_gpu.boosting.boosters import Additive
from gbdt_gpu.ensemble.forests import AnyForest
from gbdt_gpu.ensemble.trees import Ensemble, forest_of, with_values
from gbdt_gpu.ensemble.vector_leaves import VectorForest

# Rounds by number, each with the amount by which its share has changed.
Changes = list[tuple[int, float]]


@dataclass(frozen=True)
class Round:
    """A tree for each output, or one with `leaf_vectors`, as grown."""

    trees: list[np.ndarray]
    weights: np.ndarray | None
    # The nodes' routes and values, by which a workspace can add the trees to the scores again.
    on_bins: tuple[np.ndarray, np.ndarray] | None = None
    leaf_vectors: np.ndarray | None = None


def rounds_of(ensemble: Ensemble, as_grown: bool) -> list[Round]:
    """With the values that the trees have in the ensemble, or had before their shares."""
    if ensemble.leaf_vectors is not None:
        pairs = zip(ensemble.trees, ensemble.leaf_vectors, strict=True)
        return [Round([tree], None, leaf_vectors=vectors) for tree, vectors in pairs]
    count, trees, weights = len(ensemble.base_scores), list(ensemble.trees), ensemble.tree_weights
    if as_grown and ensemble.grown is not None:
        trees = list(map(with_values, trees, ensemble.grown))
    spans = (slice(start, start + count) for start in range(0, len(trees), count))
    return [Round(trees[span], None if weights is None else weights[span]) for span in spans]


def leaf_vectors_of(rounds: Iterable[Round]) -> tuple[np.ndarray, ...] | None:
    """Such rounds have shares of 1."""
    return tuple(kept.leaf_vectors for kept in rounds if kept.leaf_vectors is not None) or None


class KeptRounds:
    def __init__(self, booster: Additive, base_scores: np.ndarray) -> None:
        self.booster, self.base_scores = booster, base_scores
        self.rounds: list[Round] = []

    def _keep_whole(self, round_: Round, learning_rate: float) -> Changes:
        """With a share of 1, and the earlier rounds' shares as they are."""
        self.rounds.append(round_)
        self.booster.join([], learning_rate)
        return [(len(self.rounds) - 1, 1.0)]

    def _scaled_trees(self, changes: Changes) -> list[np.ndarray]:
        return [
            tree if factor == 1 else with_values(tree, tree["value"] * factor)
            for index, factor in changes
            for tree in self.rounds[index].trees
        ]

    def forest(self, changes: Changes) -> AnyForest:
        trees = self._scaled_trees(changes)
        if vectors := leaf_vectors_of(self.rounds[index] for index, _ in changes):
            return VectorForest(trees, vectors, self.base_scores)
        return forest_of(trees, self.base_scores)

    def final_shares(self) -> list[float]:
        return [share * self.booster.scale for share in self.booster.shares]

    def parts(self, shares: list[float]) -> dict[str, Any]:
        """An `Ensemble`'s trees and what goes with them, for the rounds that have shares."""
        rounds, ones = self.rounds[: len(shares)], np.ones(len(self.base_scores))
        fields: dict[str, Any] = {"trees": tuple(self._scaled_trees(list(enumerate(shares))))}
        fields["leaf_vectors"] = leaf_vectors_of(rounds)
        if self.booster.rescales:
            fields["grown"] = tuple(tree["value"].copy() for kept in rounds for tree in kept.trees)
        if any(round_.weights is not None for round_ in rounds):
            weights = [ones if round_.weights is None else round_.weights for round_ in rounds]
            fields["tree_weights"] = np.ravel(weights)
        return fields
