"""NDCG and MAP, as means over queries, each of which counts by its rows' mean weight.

Rows of equal score share their ranks, so the order of the input cannot flatter a model. A query
with no relevant row scores 1, as in XGBoost and LightGBM.
"""

import numpy as np

from gbdt_gpu.backends.vectors import Array
from gbdt_gpu.data.targets.exact_sums import exact_mean
from gbdt_gpu.data.targets.rows import TargetRows
from gbdt_gpu.formulas import ranking
from gbdt_gpu.formulas.arithmetic import moved
from gbdt_gpu.metrics.scored import Outputs, Scored, Scorer


class _MeanOverQueries:
    """Turns a term for each row into a weighted mean over all workers' queries."""

    def __init__(self, rows: TargetRows, limit: float | None) -> None:
        self._vectors, queries = rows.vectors, rows.queries
        collective, is_own = rows.targets.collective, queries.is_own
        # How many ranks at the top count.
        self.limit = int(min(limit or np.inf, max(1, queries.runs.longest)))
        self.n_relevant = np.bincount(queries.query, queries.labels > 0)
        self.query_starts = self._vectors.put(queries.begin)
        weights = queries.weights[is_own]
        none_relevant = (self.n_relevant[is_own] == 0) * 1.0
        self._share_without_relevant = exact_mean(none_relevant, weights, collective)
        mean_weight = exact_mean(weights, None, collective)
        shares = is_own * queries.weights / mean_weight / collective.sum(len(weights))
        # For each row, its query's share in the mean.
        self.shares = shares[queries.query]

    def of(self, terms: Array) -> float:
        """The mean, from terms that are already multiplied by their `shares`."""
        return self._share_without_relevant + float(self._vectors.totals(terms)[0])


def ndcg(rows: TargetRows, outputs: Outputs, limit: float | None = None) -> Scorer:
    vectors, queries, mean = rows.vectors, rows.queries, _MeanOverQueries(rows, limit)
    gains = vectors.put(queries.gains(mean.limit) * mean.shares)
    discounts = queries.discounts * (np.arange(queries.runs.longest) < mean.limit)
    running_discounts = vectors.running(vectors.put(discounts))

    def discounts_before(positions: Array) -> Array:
        ranks = vectors.apply(moved, positions, -1.0, mean.query_starts)
        return vectors.take(running_discounts, ranks)

    def score(scored: Scored) -> float:
        order, keys = queries.ranked(scored.scores)
        first, stop = vectors.ties(keys, queries.runs)
        before, through = discounts_before(first), discounts_before(stop)
        ranked = vectors.take(gains, order)
        return mean.of(vectors.apply(ranking.shared_discount, ranked, before, through, first, stop))

    return score


def mean_average_precision(
    rows: TargetRows, outputs: Outputs, limit: float | None = None
) -> Scorer:
    vectors, queries, mean = rows.vectors, rows.queries, _MeanOverQueries(rows, limit)
    most_hits = np.clip(mean.n_relevant, 1, mean.limit)[queries.query]
    is_relevant = vectors.put(queries.labels > 0)
    worth = vectors.put((queries.labels > 0) * mean.shares / most_hits)

    def score(scored: Scored) -> float:
        order, keys = queries.ranked(scored.scores)
        first, stop = vectors.ties(keys, queries.runs)
        running, starts = vectors.running(vectors.take(is_relevant, order)), mean.query_starts
        through, before = vectors.take(running, stop), vectors.take(running, starts)
        hits, ranked = vectors.apply(moved, through, -1.0, before), vectors.take(worth, order)
        precision = ranking.precision_within
        return mean.of(vectors.apply(precision, ranked, hits, first, stop, starts, mean.limit))

    return score
