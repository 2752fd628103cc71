"""A set's targets as a backend's arrays. Each is made on first use."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np

from gbdt_gpu.backends.vectors import Array, Runs, Vectors
from gbdt_gpu.data.targets.exact_sums import whole_weights
from gbdt_gpu.data.targets.queries import Queries, runs_of
from gbdt_gpu.data.targets.shared_vectors import SharedVectors
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.formulas.elementary import safe_log
from gbdt_gpu.formulas.survival import NO_BOUND, hazard

Value = TypeVar("Value")


class _Lazy(Generic[Value]):
    """As cached_property, whose one lock in Python 3.11 would deadlock workers that are threads."""

    def __init__(self, make: Callable[[Any], Value]) -> None:
        self._make, self.__doc__ = make, make.__doc__

    def __get__(self, owner: Any, kind: type) -> Value:
        value = vars(owner)[self._make.__name__] = self._make(owner)
        return value


class RowsByTime:
    """Survival rows by falling time. Among equal times, the censored rows come first."""

    def __init__(self, vectors: Vectors, targets: Targets) -> None:
        lower, upper = targets.bounds()
        order = np.lexsort((upper == lower, -lower))
        falling = -lower[order]
        # On the host.
        self.times = -falling
        self.seen = (upper == lower)[order]  # whether the event was observed
        self.host_weights = targets.weights_or_ones[order]
        self.order, self.weights = vectors.put(order), vectors.put(self.host_weights)
        self.weighted_events = vectors.put(self.host_weights * self.seen)
        self._at_risk = vectors.put(np.searchsorted(falling, falling, "right"))
        # For the rows as given: their events, and how many rows' times are not later than theirs.
        self.events = vectors.put(upper == lower)
        self.not_later = vectors.put(len(order) - np.searchsorted(falling, -lower))
        self.backwards = vectors.put(np.arange(len(order))[::-1])
        self._vectors = vectors

    def risk_sums(self, ordered_scores: Array) -> Array:
        """For each row, the weighted hazards of all whose times are not earlier."""
        v = self._vectors
        return v.take(v.running(v.apply(hazard, ordered_scores, self.weights)), self._at_risk)


class TargetRows:
    """A set's labels, weights and queries on a backend, as objectives and metrics take them."""

    def __init__(self, vectors: Vectors, targets: Targets) -> None:
        shared: Any = targets.shard and SharedVectors(vectors, targets.collective, len(targets))
        self.vectors: Vectors = shared or vectors
        self.targets, self.size = targets, len(targets)
        self._by_row: dict[int, tuple[Array, Runs]] = {}

    def require_all(self, asker: str) -> None:
        if self.targets.shard:
            raise ValueError(f"{asker} needs all rows in order of time, and so cannot run on Dask")

    def by_row(self, n_outputs: int) -> tuple[Array, Runs]:
        """The indices that transpose values shaped (outputs, rows), and the rows as runs."""
        if n_outputs not in self._by_row:
            index = np.arange(n_outputs * self.size).reshape(n_outputs, -1).T
            runs = runs_of(self.vectors, np.full(self.size, n_outputs))
            self._by_row[n_outputs] = self.vectors.put(index), runs
        return self._by_row[n_outputs]

    @_Lazy
    def labels(self) -> Array:
        """Shaped (columns, rows), and flattened."""
        return self.vectors.put(self.targets.labels)

    def label(self, output: int) -> Array:
        """The column of labels for an output, or the one that all outputs share."""
        start = self.size * min(output, len(self.targets.labels) - 1)
        return self.labels[start : start + self.size]

    @_Lazy
    def own_class(self) -> Array:
        """Where each row's class lies among values shaped (classes, rows)."""
        return self.vectors.put(self.targets.labels[0] * self.size + np.arange(self.size))

    @_Lazy
    def weights(self) -> Array | float:
        return 1.0 if self.targets.weights is None else self.vectors.put(self.targets.weights)

    @_Lazy
    def ones(self) -> Array:
        return self.vectors.put(np.ones(self.size))

    @_Lazy
    def total_weight(self) -> float:
        weighted = self.targets.weights is not None
        return float(self.vectors.totals(self.weights)[0] if weighted else self.targets.n_total)

    @_Lazy
    def whole_weights(self) -> Array | None:
        if (weights := self.targets.weights) is None:
            return None
        return self.vectors.put(whole_weights(weights, self.targets.collective))

    @_Lazy
    def log_bounds(self) -> tuple[Array, Array]:
        lower, upper = self.targets.bounds()
        return (
            self.vectors.put(np.where(lower > 0, safe_log(lower), -NO_BOUND)),
            self.vectors.put(np.where(upper < np.inf, safe_log(upper), NO_BOUND)),
        )

    @_Lazy
    def queries(self) -> Queries:
        return Queries(self.vectors, self.targets)

    @_Lazy
    def times(self) -> RowsByTime:
        return RowsByTime(self.vectors, self.targets)
