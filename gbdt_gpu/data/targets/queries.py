"""The rows of a ranking task, sorted by query."""

import numpy as np

from gbdt_gpu.backends.layout import borders
from gbdt_gpu.backends.vectors import Array, Runs, Vectors
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.formulas.arithmetic import moved
from gbdt_gpu.formulas.elementary import exp, log

# Two to this power is 0.
_VANISHING = -1100


def runs_of(vectors: Vectors, sizes: np.ndarray) -> Runs:
    return Runs(vectors.put(borders(sizes)), int(sizes.max(initial=0)))


class _RemoteRows:
    """Other workers' rows of this worker's queries. A worker ranks each of its queries whole."""

    def __init__(self, targets: Targets, queries: np.ndarray) -> None:
        self._collective = collective = targets.collective
        distinct = np.unique(queries)
        # By rank, for the workers that share a query with this one: the rows that they need.
        self._lent = {
            rank: np.flatnonzero(np.isin(queries, ids))
            for rank, ids in enumerate(collective.gather(distinct))
            if rank != collective.rank and np.isin(distinct, ids).any()
        }
        self.exist = bool(self._lent)

    def appended_to(self, values: np.ndarray) -> np.ndarray:
        """A value for each of this worker's rows, and then for the other workers'."""
        if not self.exist:
            return values
        parts = {rank: values[rows] for rank, rows in self._lent.items()}
        received = self._collective.exchange(parts, senders=self._lent)
        return np.concatenate([values, *received])


class Queries:
    """The rows sorted by query, and within a query in their original order.

    Positions past this worker's rows are those of other workers' rows of the same queries.
    """

    def __init__(self, vectors: Vectors, targets: Targets) -> None:
        assert targets.queries is not None
        self._remote = remote = _RemoteRows(targets, targets.queries)
        queries = remote.appended_to(targets.queries)
        order = np.lexsort((remote.appended_to(targets.numbers()), queries))
        self.sizes = np.unique(queries, return_counts=True)[1]
        self.runs, self.order = runs_of(vectors, self.sizes), vectors.put(order)
        # On the host, for each of the sorted rows.
        self.labels = remote.appended_to(targets.labels[0])[order]
        self.query = np.arange(len(self.sizes)).repeat(self.sizes)
        self.begin = borders(self.sizes)[self.query]
        self.discounts = log(np.float64(2)) / log(2.0 + np.arange(self.runs.longest))
        weights = remote.appended_to(targets.weights_or_ones)[order]
        self.weights = np.bincount(self.query, weights) / self.sizes
        # A query counts with the worker that has its first row.
        self.is_own = order[borders(self.sizes)[:-1]] < len(targets)
        self._vectors = vectors

    def gains(self, limit: int) -> np.ndarray:
        """2**label - 1, in units of the query's best DCG over its first `limit` ranks."""
        # A query's gains are first divided by a power of two, so that no label is too large.
        whole, largest = np.floor(self.labels), np.zeros(len(self.sizes))
        np.maximum.at(largest, self.query, whole)
        lowered, unit = (
            np.maximum(power - largest[self.query], _VANISHING).astype(np.int32)
            for power in (whole, 0)
        )
        fraction = exp((self.labels - whole) * log(np.float64(2)))
        gains = np.ldexp(fraction, lowered) - np.ldexp(1.0, unit)
        rank = np.arange(len(gains)) - self.begin
        best_first = np.lexsort((-gains, self.query))
        ideal = np.bincount(self.query, gains[best_first] * self.discounts[rank] * (rank < limit))
        return gains / np.where(ideal > 0, ideal, 1)[self.query]  # type: ignore[no-any-return]

    def ranked(self, scores: Array) -> tuple[Array, Array]:
        """The sorted rows by falling score within each query, and their negated scores."""
        v = self._vectors
        if self._remote.exist:
            scores = v.put(self._remote.appended_to(v.get(scores)))
        keys = v.apply(moved, 0.0, -1.0, v.take(scores, self.order))
        ranking = v.order(keys, self.runs)
        return ranking, v.take(keys, ranking)
