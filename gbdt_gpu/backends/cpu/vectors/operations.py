"""Operations on whole arrays, shared among threads."""

from typing import Any

import numpy as np

from gbdt_gpu.backends.cpu import elementwise, gradients
from gbdt_gpu.backends.cpu.runtime import thread_pool
from gbdt_gpu.backends.cpu.runtime.parallel import SharedCall
from gbdt_gpu.backends.cpu.vectors import by_leaf, pairs, quantiles, sorting
from gbdt_gpu.backends.host import HostVectors
from gbdt_gpu.backends.vectors import RUNNING_BLOCK, Formula, Runs, total_exponent
from gbdt_gpu.formulas.losses import Loss
from gbdt_gpu.formulas.tracing import outline

# Rough costs of an element, in histogram additions.
_OPERATIONS_PER_ADDITION = 12
_SORT_COST, _SELECT_COST, _PAIR_COST, _RESPONSE_COST = 20, 6, 6, 5
_NOTHING = np.empty(0)


def _borders(runs: Runs | None, size: int) -> np.ndarray:
    return np.array([0, size]) if runs is None else runs.borders.astype(np.int64)


class CpuVectors(HostVectors):
    def __init__(self, n_threads: int) -> None:
        self._threads = n_threads

    def _shared_call(self, work: int) -> SharedCall:
        return thread_pool.shared_call_for(self._threads, work)

    def apply(self, formula: Formula, *inputs: Any, out: Any = None) -> Any:
        results, loop = self._results(formula, inputs, out), elementwise.loop_of(formula)
        inputs = tuple(
            operand if type(operand) is np.ndarray else float(operand) for operand in inputs
        )
        cost = 1 + outline(formula).n_operations // _OPERATIONS_PER_ADDITION
        loop(self._shared_call(results[0].size * cost), inputs, results)
        return results if len(results) > 1 else results[0]

    def take(self, values: np.ndarray, index: np.ndarray) -> np.ndarray:
        out = np.empty(len(index))
        elementwise.take(self._shared_call(len(index)), values, index, out)
        return out

    def scatter(self, values: np.ndarray, index: np.ndarray, out: np.ndarray) -> None:
        elementwise.scatter(self._shared_call(len(index)), values, index, out)

    def largest(self, values: np.ndarray) -> float:
        return float(elementwise.largest_magnitude(values))

    def limbs(
        self, values: np.ndarray, groups: np.ndarray | None, n_groups: int, largest: float
    ) -> np.ndarray:
        call = self._shared_call(len(values))
        limbs = np.zeros((call.n_workers, n_groups, 2), np.int64)
        if largest < np.inf:
            owners, scale = _NOTHING if groups is None else groups, 2.0 ** total_exponent(largest)
            elementwise.add_limbs(call, values, owners, scale, limbs)
        return limbs[0] if call.n_workers == 1 else np.add.reduce(limbs)  # type: ignore[no-any-return]

    def running(self, values: np.ndarray) -> np.ndarray:
        sums, totals = np.zeros(1 + len(values)), np.empty(-(-len(values) // RUNNING_BLOCK))
        sorting.sum_within_blocks(values, sums[1:], totals)
        if len(totals) > 1:
            sorting.add_to_blocks(self.running(totals), sums[1:])
        return sums

    def run_sums(self, values: np.ndarray, runs: Runs) -> np.ndarray:
        out = np.empty(runs.borders.size - 1)
        sorting.sum_runs(values, _borders(runs, len(values)), out)
        return out

    def order(self, keys: np.ndarray, runs: Runs | None = None) -> np.ndarray:
        if runs is None:
            return np.argsort(keys).astype(np.float64)
        borders, out = _borders(runs, len(keys)), np.empty(len(keys))
        call = self._shared_call(len(keys) * _SORT_COST)
        sorting.sort_runs(call, keys, borders, runs.longest, out)
        return out

    def ties(self, keys: np.ndarray, runs: Runs | None = None) -> tuple[np.ndarray, np.ndarray]:
        first, stop = np.empty(len(keys)), np.empty(len(keys))
        sorting.find_ties(keys, _borders(runs, len(keys)), first, stop)
        return first, stop

    def quantiles(
        self,
        values: np.ndarray,
        weights: np.ndarray | None,
        groups: np.ndarray,
        n_groups: int,
        quantile: float,
    ) -> np.ndarray:
        borders, out = np.zeros(n_groups + 1, np.int64), np.empty(n_groups)
        grouped = np.empty((1 + (weights is not None), len(values)))
        quantiles.gather_groups(values, weights, groups, borders, grouped)
        grouped_weights = _NOTHING if weights is None else grouped[1]
        call = self._shared_call(len(values) * _SELECT_COST)
        quantiles.select_groups(call, grouped[0], grouped_weights, borders, float(quantile), out)
        return out

    def pair_sums(
        self,
        formula: Formula,
        scores: np.ndarray,
        gains: np.ndarray,
        discounts: np.ndarray,
        runs: Runs,
        top: int,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        borders, sums = _borders(runs, len(scores)), np.zeros((3, len(scores)))
        loop, top = pairs.loop_of(formula), min(top, runs.longest)
        cost = _PAIR_COST * min(top, len(scores) // len(borders) + 1)
        loop(self._shared_call(len(scores) * cost), scores, gains, discounts, borders, top, sums)
        return sums[0], sums[1], sums[2]

    def project(self, values: np.ndarray, factors: np.ndarray) -> np.ndarray:
        sums, by_output = np.zeros(len(values) // len(factors)), values.reshape(len(factors), -1)
        by_leaf.project(self._shared_call(len(values)), by_output, factors, sums)
        return sums

    def largest_by_output(
        self, values: np.ndarray, weights: np.ndarray | None, n_outputs: int
    ) -> np.ndarray:
        call, weights = self._shared_call(len(values)), _NOTHING if weights is None else weights
        bits = np.zeros((call.n_workers, n_outputs), np.int64)
        by_leaf.find_largest(call, values.reshape(n_outputs, -1), weights, bits)
        return bits.max(axis=0).view(np.float64)  # type: ignore[no-any-return]

    def leaf_sums(
        self,
        values: np.ndarray,
        weights: np.ndarray | None,
        leaves: np.ndarray,
        n_leaves: int,
        scales: np.ndarray,
    ) -> np.ndarray:
        call, weights = self._shared_call(len(values)), _NOTHING if weights is None else weights
        sums = np.zeros((call.n_workers, len(scales), n_leaves), np.int64)
        by_leaf.add_up(call, values.reshape(len(scales), -1), weights, leaves, scales, sums)
        return np.add.reduce(sums)  # type: ignore[no-any-return]

    def add_by_leaf(
        self, scores: np.ndarray, leaves: np.ndarray, values: np.ndarray, n_outputs: int
    ) -> None:
        scores, values = scores.reshape(n_outputs, -1), values.reshape(-1, n_outputs)
        call = self._shared_call(len(leaves) * n_outputs)
        if len(leaves) == scores.shape[1]:
            by_leaf.add_tree(call, scores, leaves, np.ascontiguousarray(values.T))
        else:
            by_leaf.add_trees(call, scores, leaves.reshape(-1, scores.shape[1]), values)

    def respond(self, loss: Loss, scores: np.ndarray, n_outputs: int) -> np.ndarray:
        out, respond = scores.reshape(n_outputs, -1).copy(), gradients.functions_for(loss).respond
        respond(self._shared_call(out.size * _RESPONSE_COST), out, 0, out.shape[1])
        return out.ravel()
