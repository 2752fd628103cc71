"""Operations on whole arrays."""

from typing import Any

import numpy as np

from gbdt_gpu.backends.host import HostVectors
from gbdt_gpu.backends.reference.gradients import respond
from gbdt_gpu.backends.vectors import LIMB_BITS, RUNNING_BLOCK, Formula, Runs, lines, total_exponent
from gbdt_gpu.formulas.losses import Loss


def _whole(numbers: np.ndarray) -> np.ndarray:
    return numbers.astype(np.int64)


def _run_of(runs: Runs | None, size: int) -> np.ndarray:
    sizes = [size] if runs is None else np.diff(_whole(runs.borders))
    return np.arange(len(sizes)).repeat(sizes)


@np.errstate(over="ignore", invalid="ignore")
def _weighted(values: np.ndarray, weights: np.ndarray | None, n_outputs: int) -> np.ndarray:
    return values.reshape(n_outputs, -1) * (1.0 if weights is None else weights)


class ReferenceVectors(HostVectors):
    @np.errstate(all="ignore")
    def apply(self, formula: Formula, *inputs: Any, out: Any = None) -> Any:
        results = self._results(formula, inputs, out)
        values = formula(*(np.array(argument, np.float64) for argument in inputs))
        for result, value in zip(results, values if len(results) > 1 else [values], strict=True):
            result[:] = value
        return results if len(results) > 1 else results[0]

    def take(self, values: np.ndarray, index: np.ndarray) -> np.ndarray:
        return values[_whole(index)]

    def scatter(self, values: np.ndarray, index: np.ndarray, out: np.ndarray) -> None:
        out[_whole(index)] = values

    def limbs(
        self, values: np.ndarray, groups: np.ndarray | None, n_groups: int, largest: float
    ) -> np.ndarray:
        limbs = np.zeros((n_groups, 2), np.int64)
        if np.isfinite(largest):
            terms = _whole(np.rint(values * 2.0 ** total_exponent(largest)))
            owners = _run_of(None, len(values)) if groups is None else _whole(groups)
            for sums, limb in zip(limbs.T, np.divmod(terms, 1 << LIMB_BITS), strict=True):
                np.add.at(sums, owners, limb)
        return limbs

    @np.errstate(over="ignore", invalid="ignore")
    def running(self, values: np.ndarray) -> np.ndarray:
        n_blocks = -(-len(values) // RUNNING_BLOCK)
        sums = np.zeros(1 + n_blocks * RUNNING_BLOCK)
        sums[1 : 1 + len(values)] = values
        blocks = sums[1:].reshape(n_blocks, RUNNING_BLOCK)
        np.cumsum(blocks, axis=1, out=blocks)
        if n_blocks > 1:
            blocks += self.running(blocks[:, -1])[:-1, None]
        return sums[: 1 + len(values)]

    def run_sums(self, values: np.ndarray, runs: Runs) -> np.ndarray:
        return np.bincount(_run_of(runs, len(values)), values)

    def order(self, keys: np.ndarray, runs: Runs | None = None) -> np.ndarray:
        return np.lexsort((keys, _run_of(runs, len(keys)))).astype(np.float64)

    def ties(self, keys: np.ndarray, runs: Runs | None = None) -> tuple[np.ndarray, np.ndarray]:
        fresh = (keys[1:] != keys[:-1]) | (np.diff(_run_of(runs, len(keys))) > 0)
        borders = np.flatnonzero(np.concatenate([[True], fresh, [True]]))
        sizes = np.diff(borders)
        return borders[:-1].repeat(sizes) * 1.0, borders[1:].repeat(sizes) * 1.0

    def quantiles(
        self,
        values: np.ndarray,
        weights: np.ndarray | None,
        groups: np.ndarray,
        n_groups: int,
        quantile: float,
    ) -> np.ndarray:
        order = np.lexsort((values, groups))
        owners, quantiles = _whole(groups[order]), np.zeros(n_groups)
        mass = np.ones(len(values)) if weights is None else weights[order]
        totals = np.bincount(owners, mass, n_groups)
        within = np.cumsum(mass) - (np.cumsum(totals) - totals)[owners]
        reached = np.flatnonzero(within / np.maximum(totals[owners], 1) >= quantile)
        reaching_groups, first = np.unique(owners[reached], return_index=True)
        quantiles[reaching_groups] = values[order[reached[first]]]
        return quantiles + 0.0

    @np.errstate(all="ignore")
    def pair_sums(
        self,
        formula: Formula,
        scores: np.ndarray,
        gains: np.ndarray,
        discounts: np.ndarray,
        runs: Runs,
        top: int,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        borders, run = _whole(runs.borders), _run_of(runs, len(scores))
        position = np.arange(len(scores)) - borders[run]
        spread = (scores[borders[:-1]] - scores[borders[1:] - 1])[run]
        earlier, later = np.zeros((2, 3, len(scores)))
        for rank in range(min(top, runs.longest - 1)):
            second = np.flatnonzero(position > rank)
            first = second - position[second] + rank
            gradient, hessian = formula(
                scores[first] - scores[second],
                gains[first] - gains[second],
                discounts[rank] - discounts[position[second]],
                spread[second],
            )
            earlier[:, second] += -gradient, hessian, np.abs(gradient)
            terms = gradient, hessian, np.abs(gradient)
            later += [np.bincount(first, term, len(scores)) for term in terms]
        gradients, hessians, masses = earlier + later
        return gradients, hessians, masses

    @np.errstate(over="ignore", invalid="ignore")
    def project(self, values: np.ndarray, factors: np.ndarray) -> np.ndarray:
        sums = np.zeros(len(values) // len(factors))
        for line, factor in zip(lines(values, len(factors)), factors, strict=True):
            sums += line * factor
        return sums

    def largest_by_output(
        self, values: np.ndarray, weights: np.ndarray | None, n_outputs: int
    ) -> np.ndarray:
        return np.abs(_weighted(values, weights, n_outputs)).max(axis=1, initial=0)  # type: ignore[no-any-return]

    def leaf_sums(
        self,
        values: np.ndarray,
        weights: np.ndarray | None,
        leaves: np.ndarray,
        n_leaves: int,
        scales: np.ndarray,
    ) -> np.ndarray:
        terms = _whole(np.rint(_weighted(values, weights, len(scales)) * scales[:, None]))
        sums = np.zeros((len(scales), n_leaves), np.int64)
        for of_output, line in zip(sums, terms, strict=True):
            np.add.at(of_output, _whole(leaves), line)
        return sums

    @np.errstate(over="ignore", invalid="ignore")
    def add_by_leaf(
        self, scores: np.ndarray, leaves: np.ndarray, values: np.ndarray, n_outputs: int
    ) -> None:
        by_output = scores.reshape(n_outputs, -1)
        for of_tree in _whole(leaves).reshape(-1, by_output.shape[1]) if len(scores) else ():
            by_output += values.reshape(-1, n_outputs)[of_tree].T

    def respond(self, loss: Loss, scores: np.ndarray, n_outputs: int) -> np.ndarray:
        return self.put(respond(loss, scores.reshape(n_outputs, -1)))
