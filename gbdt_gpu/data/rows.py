"""A set's targets as a backend's arrays. Each is made when it is first needed."""

from functools import cached_property

import numpy as np

from gbdt_gpu.backends.layout import borders
from gbdt_gpu.backends.vectors import Array, Runs, Vectors
from gbdt_gpu.data.exact import whole_weights
from gbdt_gpu.data.targets import Targets
from gbdt_gpu.formulas.arithmetic import moved
from gbdt_gpu.formulas.elementary import exp, log, safe_log
from gbdt_gpu.formulas.survival import NO_BOUND, hazard


def runs_of(vectors: Vectors, sizes: np.ndarray) -> Runs:
    return Runs(vectors.put(borders(sizes)), int(sizes.max()))


class Queries:
    """The rows, laid query by query, each in its given order."""

    def __init__(self, vectors: Vectors, targets: Targets) -> None:
        assert targets.queries is not None
        order = np.argsort(targets.queries, kind="stable")
        self.sizes = np.unique(targets.queries, return_counts=True)[1]
        self.runs, self.order = runs_of(vectors, self.sizes), vectors.put(order)
        # On the host, for each of the laid rows.
        self.labels = targets.labels[0, order]
        self.query = np.arange(len(self.sizes)).repeat(self.sizes)
        self.begin = borders(self.sizes)[self.query]
        self.discounts = log(np.float64(2)) / log(2.0 + np.arange(self.runs.longest))
        weights = np.ones(len(order)) if targets.weights is None else targets.weights[order]
        self.weights = np.bincount(self.query, weights) / self.sizes
        self._vectors = vectors

    def gains(self, limit: int) -> np.ndarray:
        """2**label - 1, in units of the query's best DCG within `limit` places."""
        whole = self.labels.astype(np.int32)
        gains = np.ldexp(exp((self.labels - whole) * log(np.float64(2))), whole) - 1
        place, best_first = np.arange(len(gains)) - self.begin, np.lexsort((-gains, self.query))
        ideal = np.bincount(self.query, gains[best_first] * self.discounts[place] * (place < limit))
        return gains / np.where(ideal > 0, ideal, 1)[self.query]  # type: ignore[no-any-return]

    def ranked(self, scores: Array) -> tuple[Array, Array]:
        """The laid rows by falling score within each query, and their negated scores."""
        v = self._vectors
        keys = v.apply(moved, 0.0, -1.0, v.take(scores, self.order))
        ranking = v.order(keys, self.runs)
        return ranking, v.take(keys, ranking)


class Times:
    """The rows by falling time, and at one time those censored first."""

    def __init__(self, vectors: Vectors, targets: Targets) -> None:
        lower, upper = targets.bounds()
        order = np.lexsort((upper == lower, -lower))
        weights = np.ones(len(order)) if targets.weights is None else targets.weights
        falling, place = -lower[order], np.argsort(order)
        # On the host.
        self.times, self.seen, self.host_weights = -falling, (upper == lower)[order], weights[order]
        self.order, self.weights = vectors.put(order), vectors.put(self.host_weights)
        self.weighted_events = vectors.put(self.host_weights * self.seen)
        self._at_risk = vectors.put(np.searchsorted(falling, falling, "right"))
        # For the rows as given: their events, and how many rows' times are not later than theirs.
        self.events = vectors.put(upper == lower)
        self.not_later = vectors.put(len(order) - np.searchsorted(falling, falling)[place])
        self.backwards = vectors.put(np.arange(len(order))[::-1])
        self._vectors = vectors

    def risk_sums(self, ordered_scores: Array) -> Array:
        """For each row, the weighted hazards of all whose times are not earlier."""
        v = self._vectors
        return v.take(v.running(v.apply(hazard, ordered_scores, self.weights)), self._at_risk)


class Rows:
    def __init__(self, vectors: Vectors, targets: Targets) -> None:
        self.vectors, self.targets, self.size = vectors, targets, len(targets)
        self._by_row: dict[int, tuple[Array, Runs]] = {}

    def by_row(self, n_lines: int) -> tuple[Array, Runs]:
        """The indices that lay some lines row by row, and the rows as runs."""
        if n_lines not in self._by_row:
            index = np.arange(n_lines * self.size).reshape(n_lines, -1).T
            runs = runs_of(self.vectors, np.full(self.size, n_lines))
            self._by_row[n_lines] = self.vectors.put(index), runs
        return self._by_row[n_lines]

    @cached_property
    def labels(self) -> Array:
        """A line for each column."""
        return self.vectors.put(self.targets.labels)

    def label(self, output: int) -> Array:
        """An output's own column, or the one that all share."""
        start = self.size * min(output, len(self.targets.labels) - 1)
        return self.labels[start : start + self.size]

    @cached_property
    def weights(self) -> Array | float:
        return 1.0 if self.targets.weights is None else self.vectors.put(self.targets.weights)

    @cached_property
    def total_weight(self) -> float:
        weighted = self.targets.weights is not None
        return float(self.vectors.totals(self.weights)[0] if weighted else self.size)

    @cached_property
    def whole_weights(self) -> Array | None:
        weights = self.targets.weights
        return None if weights is None else self.vectors.put(whole_weights(weights))

    @cached_property
    def log_bounds(self) -> tuple[Array, Array]:
        lower, upper = self.targets.bounds()
        return (
            self.vectors.put(np.where(lower > 0, safe_log(lower), -NO_BOUND)),
            self.vectors.put(np.where(upper < np.inf, safe_log(upper), NO_BOUND)),
        )

    @cached_property
    def queries(self) -> Queries:
        return Queries(self.vectors, self.targets)

    @cached_property
    def times(self) -> Times:
        return Times(self.vectors, self.targets)
