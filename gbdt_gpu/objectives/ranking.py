"""Objectives over the pairs of rows within each query."""

from typing import Any

from gbdt_gpu.backends.vectors import Array
from gbdt_gpu.data.targets import domains
from gbdt_gpu.data.targets.queries import Queries
from gbdt_gpu.data.targets.rows import Rows
from gbdt_gpu.formulas import ranking
from gbdt_gpu.formulas.arithmetic import moved
from gbdt_gpu.metrics import Kind
from gbdt_gpu.objectives.base import Objective
from gbdt_gpu.params import defaults


class Pairwise(Objective):
    name, metric, kind = "pairwise", "ndcg", Kind.RANKS
    aliases: tuple[str, ...] = ("rank:pairwise",)
    domain = staticmethod(domains.in_queries)
    settings = ("lambdarank_truncation_level",)
    pointwise = False
    _formula: Any = staticmethod(ranking.pairwise_derivatives)

    def _host_gains(self, queries: Queries) -> Any:
        return queries.labels

    def settle(self, rows: Rows) -> None:
        queries, top = rows.queries, self.params.lambdarank_truncation_level
        n_rows = rows.targets.n_total
        self._top = defaults.TRUNCATION_LEVEL if top is None else min(top, n_rows) or n_rows
        host = self._host_gains(queries), queries.discounts, queries.query
        self._gains, self._discounts, self._query = map(rows.vectors.put, host)

    def derivatives(self, rows: Rows, scores: Array) -> tuple[Array, Array]:
        v, queries = rows.vectors, rows.queries
        order, keys = queries.ranked(scores)
        ranked = v.apply(moved, 0.0, -1.0, keys), v.take(self._gains, order), self._discounts
        *pair, masses = v.pair_sums(self._formula, *ranked, queries.runs, self._top)
        totals = v.take(v.run_sums(masses, queries.runs), self._query)
        found, places = (v.empty(order.size), v.empty(order.size)), v.take(queries.order, order)
        for values, out in zip(v.apply(ranking.levelled, *pair, totals), found, strict=True):
            v.scatter(values, places, out)
        return found[0][: rows.size], found[1][: rows.size]


class LambdaRank(Pairwise):
    name, aliases = "lambdarank", ("rank:ndcg", "lambdamart")
    domain = staticmethod(domains.relevance)
    _formula = staticmethod(ranking.lambda_derivatives)

    def _host_gains(self, queries: Queries) -> Any:
        return queries.gains(self._top)
