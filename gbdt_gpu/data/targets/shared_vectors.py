"""`Vectors` whose reductions take in the rows of all workers."""

from typing import Any

import numpy as np

from gbdt_gpu.backends.collective import Collective
from gbdt_gpu.backends.reference.vectors import ReferenceVectors
from gbdt_gpu.backends.vectors import Array, Runs, Vectors, from_limbs
from gbdt_gpu.data.targets import order_statistics


class _NoRows(ReferenceVectors):
    """For a worker that has none of a set's rows, and still takes part in its sums."""

    def largest(self, values: np.ndarray) -> float:
        return 0.0

    def ties(self, keys: np.ndarray, runs: Runs | None = None) -> tuple[np.ndarray, np.ndarray]:
        return keys, keys


class SharedVectors:
    """Wraps one worker's `Vectors`. All operations but these reductions are passed on."""

    def __init__(self, local: Vectors, collective: Collective, n_rows: int) -> None:
        self._local, self._collective = local if n_rows else _NoRows(), collective

    def __getattr__(self, name: str) -> Any:
        return getattr(self._local, name)

    def largest(self, values: Array) -> float:
        return float(self._collective.max(self._local.largest(values)))

    def totals(self, values: Array, groups: Array | None = None, n_groups: int = 1) -> np.ndarray:
        largest = self.largest(values)
        limbs = self._local.limbs(values, groups, n_groups, largest)
        return from_limbs(self._collective.sum(limbs), largest)

    def quantiles(
        self, values: Array, weights: Array | None, groups: Array, n_groups: int, quantile: float
    ) -> np.ndarray:
        get = self._local.get
        return order_statistics.quantiles(
            get(values),
            weights=None if weights is None else get(weights),
            groups=get(groups).astype(np.int64),
            n_groups=n_groups,
            quantile=quantile,
            collective=self._collective,
        )
