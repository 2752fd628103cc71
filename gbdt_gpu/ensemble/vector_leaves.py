"""Trees that have a vector in each leaf, with a value for each output."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gbdt_gpu.backends.protocol import Backend, HeldTable
from gbdt_gpu.backends.records import NONE
from gbdt_gpu.backends.tables import AnyTable
from gbdt_gpu.backends.vectors import Array, Vectors
from gbdt_gpu.ensemble.trees import Ensemble, covers, forest_of, with_values
from gbdt_gpu.formulas.losses import Loss

# Rows' leaves are found in so many trees at once. A prediction holds about so many values.
_TREES_AT_ONCE, _VALUES_AT_ONCE = 64, 1 << 22


def leaf_numbers(left: np.ndarray) -> np.ndarray:
    """From a tree's links: for each node that is a leaf, the row of its vector."""
    return np.cumsum(left == NONE) - 1.0


def node_vectors(tree: np.ndarray, leaf_vectors: np.ndarray) -> np.ndarray:
    """Shaped (nodes, outputs). A split has the mean of the leaves below it, by their rows."""
    vectors, cover = np.zeros((len(tree), leaf_vectors.shape[1])), covers(tree)
    vectors[tree["left"] == NONE] = leaf_vectors
    for node in np.flatnonzero(tree["left"] != NONE)[::-1].tolist():
        left = tree["left"][node]
        share = cover[left] / cover[node] if cover[node] else 0.5
        vectors[node] = share * vectors[left] + (1 - share) * vectors[left + 1]
    return vectors


def with_scalar_leaves(ensemble: Ensemble) -> Ensemble:
    """With a copy of each tree for each output, which gives the very same scores."""
    if ensemble.leaf_vectors is None:
        return ensemble
    trees = tuple(
        with_values(tree, values)
        for tree, vectors in zip(ensemble.trees, ensemble.leaf_vectors, strict=True)
        for values in node_vectors(tree, vectors).T
    )
    return replace(ensemble, trees=trees, leaf_vectors=None)


class VectorForest:
    """Such trees, laid out for prediction: leaves are found, and then their vectors added."""

    def __init__(
        self,
        trees: Sequence[np.ndarray],
        leaf_vectors: Sequence[np.ndarray],
        base_scores: np.ndarray,
    ) -> None:
        self.base_scores, self._parts = base_scores, []
        for start in range(0, len(trees), _TREES_AT_ONCE):
            part = slice(start, start + _TREES_AT_ONCE)
            firsts = np.cumsum([0, *map(len, leaf_vectors[part])])
            numbered = [
                with_values(tree, first + leaf_numbers(tree["left"]))
                for tree, first in zip(trees[part], firsts, strict=False)
            ]
            numbering = forest_of(numbered, np.zeros(len(numbered)))
            self._parts.append((numbering, np.concatenate(leaf_vectors[part])))

    def add(self, vectors: Vectors, table: HeldTable, scores: Array) -> None:
        """As `HeldTable.add`."""
        n_outputs = len(self.base_scores)
        for numbering, values in self._parts if scores.size else ():
            leaves = vectors.zeros(len(numbering.roots) * scores.size // n_outputs)
            table.add(numbering, leaves)
            vectors.add_by_leaf(scores, leaves, vectors.put(values), n_outputs)

    def predict(
        self, backend: Backend, table: AnyTable, loss: Loss | None, start: np.ndarray | None
    ) -> np.ndarray:
        """As `Backend.predict`."""
        vectors, n_rows, n_outputs = backend.vectors, table.shape[0], len(self.base_scores)
        results = np.repeat(self.base_scores[:, None], n_rows, axis=1) if start is None else start
        step = max(1, _VALUES_AT_ONCE // max(n_outputs, _TREES_AT_ONCE, table.shape[1]))
        for first in range(0, n_rows, step):
            rows = slice(first, min(first + step, n_rows))
            part = table if n_rows <= step else table.select(np.arange(rows.start, rows.stop))
            scores = vectors.put(results[:, rows])
            self.add(vectors, backend.hold(part), scores)
            scores = scores if loss is None else vectors.respond(loss, scores, n_outputs)
            results[:, rows] = vectors.get(scores).reshape(n_outputs, -1)
        return results
