"""Objectives over the pairs of rows within each query."""

from typing import Any

from gbdt_gpu.backends.vectors import Array
from gbdt_gpu.data.targets import domains
from gbdt_gpu.data.targets.queries import Queries
from gbdt_gpu.data.targets.rows import TargetRows
from gbdt_gpu.formulas import ranking
from gbdt_gpu.formulas.arithmetic import moved
from gbdt_gpu.metrics import Kind
from gbdt_gpu.objectives.base import Objective
from gbdt_gpu.params import defaults


class Pairwise(Objective):
    name = "pairwise"
    metric = "ndcg"
    kind = Kind.RANKS
    aliases: tuple[str, ...] = ("rank:pairwise",)
    domain = staticmethod(domains.in_queries)
    settings = ("lambdarank_truncation_level",)
    pointwise = False
    _formula: Any = staticmethod(ranking.pairwise_derivatives)

    def _host_gains(self, queries: Queries) -> Any:
        return queries.labels

    def settle(self, rows: TargetRows) -> None:
        queries, n_rows = rows.queries, rows.targets.n_total
        top = self.params.lambdarank_truncation_level
        self._top = defaults.TRUNCATION_LEVEL if top is None else min(top, n_rows) or n_rows
        self._gains = rows.vectors.put(self._host_gains(queries))
        self._discounts = rows.vectors.put(queries.discounts)
        self._query = rows.vectors.put(queries.query)

    def derivatives(self, rows: TargetRows, scores: Array) -> tuple[Array, Array]:
        vectors, queries = rows.vectors, rows.queries
        order, negated_scores = queries.ranked(scores)
        ranked_scores = vectors.apply(moved, 0.0, -1.0, negated_scores)
        ranked_gains = vectors.take(self._gains, order)
        gradients, hessians, masses = vectors.pair_sums(
            self._formula, ranked_scores, ranked_gains, self._discounts, queries.runs, self._top
        )
        query_masses = vectors.take(vectors.run_sums(masses, queries.runs), self._query)
        ranked = vectors.apply(ranking.normalised_by_query, gradients, hessians, query_masses)
        # Back in the rows' order. Other workers' rows of the same queries come last, and are cut.
        positions = vectors.take(queries.order, order)
        gradients, hessians = vectors.empty(order.size), vectors.empty(order.size)
        vectors.scatter(ranked[0], positions, gradients)
        vectors.scatter(ranked[1], positions, hessians)
        return gradients[: rows.size], hessians[: rows.size]


class LambdaRank(Pairwise):
    name = "lambdarank"
    aliases = ("rank:ndcg", "lambdamart")
    domain = staticmethod(domains.relevance)
    _formula = staticmethod(ranking.lambda_derivatives)

    def _host_gains(self, queries: Queries) -> Any:
        return queries.gains(self._top)
