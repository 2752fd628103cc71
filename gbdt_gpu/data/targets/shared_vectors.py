"""`Vectors` whose reductions take in the rows of all workers."""

from typing import Any

import numpy as np

from gbdt_gpu.backends.collective import Collective
from gbdt_gpu.backends.reference.vectors import ReferenceVectors
from gbdt_gpu.backends.vectors import Array, Runs, Vectors, from_limbs
from gbdt_gpu.data.targets import order_statistics as selection


class _NoRows(ReferenceVectors):
    """For a worker that has none of a set's rows, and still takes part in its sums."""

    def largest(self, values: np.ndarray) -> float:
        return 0.0

    def ties(self, keys: np.ndarray, runs: Runs | None = None) -> tuple[np.ndarray, np.ndarray]:
        return keys, keys


class SharedVectors:
    def __init__(self, own: Vectors, collective: Collective, n_rows: int) -> None:
        self._own, self._collective = own if n_rows else _NoRows(), collective

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own, name)

    def largest(self, values: Array) -> float:
        return float(self._collective.max(self._own.largest(values)))

    def totals(self, values: Array, groups: Array | None = None, n_groups: int = 1) -> np.ndarray:
        largest = self.largest(values)
        return from_limbs(
            self._collective.sum(self._own.limbs(values, groups, n_groups, largest)), largest
        )

    def quantiles(
        self, values: Array, weights: Array | None, groups: Array, n_groups: int, level: float
    ) -> np.ndarray:
        get = self._own.get
        host = get(values), None if weights is None else get(weights), get(groups).astype(np.int64)
        return selection.quantiles(*host, n_groups, level, self._collective)
