"""A classic classifier's predictions, from the leaves that the predictor finds."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.backends.tables import AnyTable
from gbdt_gpu.backends.vectors import Vectors
from gbdt_gpu.ensemble.additive import margins, node_results
from gbdt_gpu.ensemble.classic import ADABOOST
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.inference.leaves import leaves_by_tree
from gbdt_gpu.objectives import STORED


def staged_votes(backend: Backend, table: AnyTable, ensemble: Ensemble) -> Iterator[np.ndarray]:
    """Each class's share of the weak classifiers' weights, after each of them: (classes, rows)."""
    assert ensemble.classes is not None
    assert ensemble.tree_weights is not None
    trees, weights, total = ensemble.trees, ensemble.tree_weights, 0.0
    votes, rows = np.zeros((len(ensemble.classes), table.shape[0])), np.arange(table.shape[0])
    by_tree = leaves_by_tree(backend, table, trees)
    for tree, weight, leaves in zip(trees, weights, by_tree, strict=True):
        votes[tree["value"].astype(np.int64)[leaves], rows] += weight
        total += weight
        yield votes / total


def votes_of(backend: Backend, table: AnyTable, ensemble: Ensemble) -> np.ndarray:
    """The last of `staged_votes`; equal shares if there is none."""
    count = len(ensemble.classes or ())
    last = deque(staged_votes(backend, table, ensemble), 1)
    return last[0] if last else np.full((count, table.shape[0]), 1 / count)


def vote_results(vectors: Vectors, ensemble: Ensemble, votes: np.ndarray, raw: bool) -> np.ndarray:
    scores = margins(votes) / (len(votes) - 1)
    if raw or not scores.size:
        return scores
    loss = STORED[ensemble.objective].loss
    probabilities = vectors.respond(loss, vectors.put(scores), len(scores))
    return vectors.get(probabilities).reshape(scores.shape)


def results(backend: Backend, table: AnyTable, ensemble: Ensemble, raw: bool) -> np.ndarray:
    """Probabilities, or scores that the objective's link turns into them: (outputs, rows)."""
    assert ensemble.classic is not None
    if ensemble.classic.learner == ADABOOST:
        votes = votes_of(backend, table, ensemble)
        return vote_results(backend.vectors, ensemble, votes, raw)
    by_node = node_results(ensemble.classic.details[0].masses, raw)
    return by_node[:, next(leaves_by_tree(backend, table, ensemble.trees))]
