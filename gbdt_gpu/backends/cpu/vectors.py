"""Operations on whole arrays, shared among threads."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gbdt_gpu.backends.cpu import elementwise, gradients, pairs, quantiles, sorting, threads
from gbdt_gpu.backends.host import HostVectors
from gbdt_gpu.backends.vectors import Formula, Runs, from_limbs, total_exponent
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

    def _shared(self, size: int, cost: int, job: Callable[[int, int], Any]) -> list[Any]:
        """Call `job(start, stop)` on even shares of the elements."""
        count = threads.worth(self._threads, size * cost)
        return threads.run(count, lambda i: job(size * i // count, size * (i + 1) // count))

    def _by_runs(self, borders: np.ndarray, cost: int, job: Callable[[slice], Any]) -> None:
        """Call `job` with the slices of `borders` that enclose about even shares."""
        if (count := threads.worth(self._threads, int(borders[-1]) * cost)) == 1:
            job(slice(0, len(borders)))
            return
        cuts = np.searchsorted(borders, borders[-1] * np.arange(count + 1) // count)
        cuts[-1] = len(borders) - 1
        threads.run(count, lambda i: job(slice(cuts[i], cuts[i + 1] + 1)))

    def apply(self, formula: Formula, *inputs: Any, out: Any = None) -> Any:
        results, loop = self._results(formula, inputs, out), elementwise.loop_of(formula)
        inputs = tuple(each if type(each) is np.ndarray else float(each) for each in inputs)
        cost = 1 + outline(formula).n_operations // _OPERATIONS_PER_ADDITION
        self._shared(results[0].size, cost, lambda *span: loop(inputs, results, *span))
        return results if len(results) > 1 else results[0]

    def take(self, values: np.ndarray, index: np.ndarray) -> np.ndarray:
        out = np.empty(len(index))
        self._shared(len(index), 1, lambda a, b: elementwise.take(values, index[a:b], out[a:b]))
        return out

    def scatter(self, values: np.ndarray, index: np.ndarray, out: np.ndarray) -> None:
        self._shared(len(index), 1, lambda a, b: elementwise.scatter(values[a:b], index[a:b], out))

    def totals(
        self, values: np.ndarray, groups: np.ndarray | None = None, n_groups: int = 1
    ) -> np.ndarray:
        largest, owners = elementwise.largest_magnitude(values), groups
        scale = 2.0 ** total_exponent(largest)

        def add(start: int, stop: int) -> np.ndarray:
            limbs = np.zeros((n_groups, 2), np.int64)
            own = _NOTHING if owners is None else owners[start:stop]
            if largest < np.inf:
                elementwise.add_limbs(values[start:stop], own, scale, limbs)
            return limbs

        first, *others = self._shared(len(values), 1, add)
        return from_limbs(sum(others, first), largest)

    def run_sums(self, values: np.ndarray, runs: Runs) -> np.ndarray:
        out = np.empty(runs.borders.size - 1)
        sorting.sum_runs(values, _borders(runs, len(values)), out)
        return out

    def order(self, keys: np.ndarray, runs: Runs | None = None) -> np.ndarray:
        if runs is None:
            return np.argsort(keys).astype(np.float64)
        borders, out, longest = _borders(runs, len(keys)), np.empty(len(keys)), runs.longest
        self._by_runs(
            borders, _SORT_COST, lambda own: sorting.sort_runs(keys, borders[own], longest, out)
        )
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
        level: float,
    ) -> np.ndarray:
        borders, found = np.zeros(n_groups + 1, np.int64), np.empty(n_groups)
        grouped = np.empty((1 + (weights is not None), len(values)))
        quantiles.gather_groups(values, weights, groups, borders, grouped)
        own = grouped[0], _NOTHING if weights is None else grouped[1]

        def select(some: slice) -> None:
            quantiles.select_groups(*own, borders[some], float(level), found[some])

        self._by_runs(borders, _SELECT_COST, select)
        return found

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
        self._by_runs(
            borders, cost, lambda own: loop(scores, gains, discounts, borders[own], top, sums)
        )
        return sums[0], sums[1], sums[2]

    def respond(self, loss: Loss, scores: np.ndarray, n_outputs: int) -> np.ndarray:
        out, respond = scores.reshape(n_outputs, -1).copy(), gradients.functions_for(loss).respond
        self._shared(out.shape[1], _RESPONSE_COST * n_outputs, lambda *span: respond(out, *span))
        return out.ravel()
