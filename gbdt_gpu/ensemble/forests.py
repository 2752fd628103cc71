"""Trees with either kind of leaf, laid out for prediction."""

import numpy as np

from gbdt_gpu.backends.protocol import Backend, HeldTable
from gbdt_gpu.backends.records import Forest
from gbdt_gpu.backends.tables import AnyTable
from gbdt_gpu.backends.vectors import Array, Vectors
from gbdt_gpu.ensemble.trees import Ensemble, forest_of
from gbdt_gpu.ensemble.vector_leaves import VectorForest
from gbdt_gpu.formulas.losses import Loss

AnyForest = Forest | VectorForest


def to_forest(ensemble: Ensemble) -> AnyForest:
    if ensemble.leaf_vectors is None:
        return forest_of(ensemble.trees, ensemble.base_scores)
    return VectorForest(ensemble.trees, ensemble.leaf_vectors, ensemble.base_scores)


def add_forest(vectors: Vectors, table: HeldTable, forest: AnyForest, scores: Array) -> None:
    """As `HeldTable.add`."""
    if isinstance(forest, VectorForest):
        forest.add(vectors, table, scores)
    else:
        table.add(forest, scores)


def predict_with(
    backend: Backend,
    table: AnyTable,
    forest: AnyForest,
    loss: Loss | None = None,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """As `Backend.predict`."""
    if isinstance(forest, VectorForest):
        return forest.predict(backend, table, loss, start)
    return backend.predict(table, forest, loss, start)
