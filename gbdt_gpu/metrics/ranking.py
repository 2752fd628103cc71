"""NDCG and MAP, as means over queries, each of which counts by its rows' mean weight.

Rows of equal score share their places, so the order of the input cannot flatter a model. A query
with no relevant row scores 1, as in XGBoost and LightGBM.
"""

import numpy as np

from gbdt_gpu.backends.vectors import Array
from gbdt_gpu.data.targets.exact_sums import exact_mean
from gbdt_gpu.data.targets.rows import Rows
from gbdt_gpu.formulas import ranking
from gbdt_gpu.formulas.arithmetic import moved
from gbdt_gpu.metrics.scored import Outputs, Scored, Scorer


class _Mean:
    def __init__(self, rows: Rows, limit: float | None) -> None:
        self._vectors, queries = rows.vectors, rows.queries
        collective, own = rows.targets.collective, queries.is_own
        self.limit = int(min(limit or np.inf, max(1, queries.runs.longest)))
        self.relevant = np.bincount(queries.query, queries.labels > 0)
        self.begin, weights = self._vectors.put(queries.begin), queries.weights[own]
        self._free = exact_mean((self.relevant[own] == 0) * 1.0, weights, collective)
        shares = (
            own
            * queries.weights
            / exact_mean(weights, None, collective)
            / collective.sum(len(weights))
        )
        self.shares = shares[queries.query]

    def of(self, terms: Array) -> float:
        """From terms that are already multiplied by their `shares`."""
        return self._free + float(self._vectors.totals(terms)[0])


def ndcg(rows: Rows, outputs: Outputs, limit: float | None = None) -> Scorer:
    v, queries, mean = rows.vectors, rows.queries, _Mean(rows, limit)
    gains = v.put(queries.gains(mean.limit) * mean.shares)
    counted = queries.discounts * (np.arange(queries.runs.longest) < mean.limit)
    discounts = v.running(v.put(counted))

    def score(scored: Scored) -> float:
        order, keys = queries.ranked(scored.scores)
        ties = v.ties(keys, queries.runs)
        sums = (v.take(discounts, v.apply(moved, each, -1.0, mean.begin)) for each in ties)
        return mean.of(v.apply(ranking.shared_discount, v.take(gains, order), *sums, *ties))

    return score


def mean_average_precision(rows: Rows, outputs: Outputs, limit: float | None = None) -> Scorer:
    v, queries, mean = rows.vectors, rows.queries, _Mean(rows, limit)
    most = np.clip(mean.relevant, 1, mean.limit)[queries.query]
    relevant, worth = v.put(queries.labels > 0), v.put((queries.labels > 0) * mean.shares / most)

    def score(scored: Scored) -> float:
        order, keys = queries.ranked(scored.scores)
        (first, stop), so_far = v.ties(keys, queries.runs), v.running(v.take(relevant, order))
        hits = v.apply(moved, v.take(so_far, stop), -1.0, v.take(so_far, mean.begin))
        places = first, stop, mean.begin, mean.limit
        return mean.of(v.apply(ranking.precision_within, v.take(worth, order), hits, *places))

    return score
