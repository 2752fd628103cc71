"""Launches kernels/apply.cu, indexing.cu, sums.cu, sorting.cu, quantiles.cu, pairs.cu and
by_leaf.cu.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gbdt_gpu.backends.cuda import programs
from gbdt_gpu.backends.cuda.foreign import ForeignArray, gather
from gbdt_gpu.backends.cuda.gradients import Scores
from gbdt_gpu.backends.cuda.launching import Arguments
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.programs import Program
from gbdt_gpu.backends.cuda.runtime import Gpu
from gbdt_gpu.backends.vectors import MAX_ARGUMENTS, RUNNING_BLOCK, Formula, Runs, from_limbs
from gbdt_gpu.formulas.losses import Loss
from gbdt_gpu.formulas.tracing import outline

_FLOAT = np.dtype(np.float64)
# Quantiles are found 8 bits at a time, or fewer if their tallies would be more than this.
_MAX_TALLIES = 1 << 22


def _run_arguments(runs: Runs | None) -> Arguments:
    if runs is None:
        return {"borders": None, "n_runs": 1}
    return {"borders": runs.borders, "n_runs": runs.borders.size - 1}


class CudaVectors:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu

    def _launch(
        self, file: str | Program, name: str, size: int, /, *args: Any, **named: Any
    ) -> None:
        """Launch a thread for each of `size` elements, which is the kernel's first argument."""
        kernel = self._gpu.kernel(programs.plain(file) if isinstance(file, str) else file, name)
        kernel(self._gpu.grid_over(kernel, size), size, *args, **named)

    def put(self, host: np.ndarray) -> DeviceArray:
        return self._gpu.upload(np.asarray(host, np.float64))

    def get(self, array: DeviceArray) -> np.ndarray:
        return self._gpu.download(array)

    def empty(self, size: int) -> DeviceArray:
        return self._gpu.empty(size, _FLOAT)

    def zeros(self, size: int) -> DeviceArray:
        return self._gpu.zeros(size, _FLOAT)

    def apply(self, formula: Formula, *inputs: Any, out: Any = None) -> Any:
        if out is None:
            size = next(operand.size for operand in inputs if isinstance(operand, DeviceArray))
            pair = outline(formula).n_results > 1
            out = (self.empty(size), self.empty(size)) if pair else self.empty(size)
        results = out if isinstance(out, tuple) else (out, None)
        operands: list[Any] = []
        for operand in inputs + (0.0,) * (MAX_ARGUMENTS - len(inputs)):
            is_array = isinstance(operand, DeviceArray)
            operands += (operand, 0.0) if is_array else (None, float(operand))
        self._launch(programs.apply(formula), "apply_formula", results[0].size, *operands, *results)
        return out

    def take(self, values: DeviceArray, index: DeviceArray) -> DeviceArray:
        out = self.empty(index.size)
        self._launch("indexing", "take", index.size, values, index, out)
        return out

    def scatter(self, values: DeviceArray, index: DeviceArray, out: DeviceArray) -> None:
        self._launch("indexing", "scatter", index.size, values, index, out)

    def largest(self, values: DeviceArray) -> float:
        largest = self._gpu.zeros(1, np.uint64)
        self._launch("sums", "find_largest", values.size, values, largest)
        return float(self._gpu.download(largest).view(np.float64)[0])

    def totals(
        self, values: DeviceArray, groups: DeviceArray | None = None, n_groups: int = 1
    ) -> np.ndarray:
        # The largest magnitude and then each group's two limbs, which come back in one copy.
        report = self._gpu.zeros(1 + 2 * n_groups, np.uint64)
        self._launch("sums", "find_largest", values.size, values, report[:1])
        self._launch("sums", "add_limbs", values.size, values, groups, report[:1], report[1:])
        words = self._gpu.download(report)
        return from_limbs(words[1:].view(np.int64).reshape(-1, 2), words[:1].view(np.float64)[0])

    def limbs(
        self, values: DeviceArray, groups: DeviceArray | None, n_groups: int, largest: float
    ) -> np.ndarray:
        limbs = self._gpu.zeros(2 * n_groups, np.uint64)
        bound = self._gpu.upload(np.abs([largest]).view(np.uint64))
        self._launch("sums", "add_limbs", values.size, values, groups, bound, limbs)
        return self._gpu.download(limbs).view(np.int64).reshape(-1, 2)

    def running(self, values: DeviceArray) -> DeviceArray:
        n_blocks = -(-values.size // RUNNING_BLOCK)
        out, before = self.empty(values.size + 1), None
        if n_blocks > 1:
            sums = self.empty(n_blocks)
            self._launch("sums", "sum_runs", n_blocks, None, values, values.size, sums)
            before = self.running(sums)
        self._launch("sums", "run_blocks", n_blocks, before, values, values.size, out)
        return out

    def run_sums(self, values: DeviceArray, runs: Runs) -> DeviceArray:
        out = self.empty(runs.borders.size - 1)
        self._launch("sums", "sum_runs", out.size, runs.borders, values, values.size, out)
        return out

    def order(self, keys: DeviceArray, runs: Runs | None = None) -> DeviceArray:
        size, index = keys.size, None
        buffers = [(self.empty(size), self.empty(size)) for _ in range(2)]
        for step in range(max(1, ((size if runs is None else runs.longest) - 1).bit_length())):
            merged_keys, merged_index = buffers[step % 2]
            self._launch(
                "sorting",
                "merge_pieces",
                size,
                **_run_arguments(runs),
                width=1 << step,
                keys=keys,
                index=index,
                merged_keys=merged_keys,
                merged_index=merged_index,
            )
            keys, index = merged_keys, merged_index
        return merged_index

    def ties(self, keys: DeviceArray, runs: Runs | None = None) -> tuple[DeviceArray, DeviceArray]:
        first, stop = self.empty(keys.size), self.empty(keys.size)
        arguments = _run_arguments(runs) | {"keys": keys, "first": first, "stop": stop}
        self._launch("sorting", "find_ties", keys.size, **arguments)
        return first, stop

    def quantiles(
        self,
        values: DeviceArray,
        weights: DeviceArray | None,
        groups: DeviceArray,
        n_groups: int,
        quantile: float,
    ) -> np.ndarray:
        gpu, results = self._gpu, self.empty(n_groups)
        bits = next((width for width in (8, 4, 2) if n_groups << width <= _MAX_TALLIES), 1)
        tallies, state = gpu.empty(n_groups << bits, np.uint64), gpu.zeros(3 * n_groups, np.uint64)
        rows = {"values": values, "weights": weights, "groups": groups}
        progress = {"prefixes": state[:n_groups], "state": state, "results": results}
        for shift in range(64 - bits, -1, -bits):
            digit = progress | {"shift": shift, "bits": bits, "tallies": gpu.zero(tallies)}
            self._launch("quantiles", "tally_digits", values.size, **rows, **digit)
            self._launch("quantiles", "choose_digits", n_groups, float(quantile), **digit)
        return gpu.download(results)

    def pair_sums(
        self,
        formula: Formula,
        scores: DeviceArray,
        gains: DeviceArray,
        discounts: DeviceArray,
        runs: Runs,
        top: int,
    ) -> tuple[DeviceArray, DeviceArray, DeviceArray]:
        gradients, hessians, masses = (self.empty(scores.size) for _ in range(3))
        self._launch(
            programs.pairs(formula),
            "sum_pairs",
            scores.size,
            **_run_arguments(runs),
            top=min(top, runs.longest),
            scores=scores,
            gains=gains,
            discounts=discounts,
            gradients=gradients,
            hessians=hessians,
            masses=masses,
        )
        return gradients, hessians, masses

    def _launch_by_output(self, name: str, size: int, n_outputs: int, /, **named: Any) -> None:
        """A kernel of by_leaf.cu that has a thread for each of `size` values."""
        kernel, n_rows = self._gpu.kernel(programs.plain("by_leaf"), name), size // n_outputs
        kernel(self._gpu.grid_over(kernel, n_rows, n_outputs), n_rows, **named)

    def project(self, values: DeviceArray, factors: np.ndarray) -> DeviceArray:
        sums = self.empty(values.size // len(factors))
        self._launch("by_leaf", "project", sums.size, values, self.put(factors), len(factors), sums)
        return sums

    def largest_by_output(
        self, values: DeviceArray, weights: DeviceArray | None, n_outputs: int
    ) -> np.ndarray:
        largest = self._gpu.zeros(n_outputs, np.uint64)
        arrays = {"values": values, "weights": weights, "largest": largest}
        self._launch_by_output("largest_by_output", values.size, n_outputs, **arrays)
        return self._gpu.download(largest).view(np.float64)

    def leaf_sums(
        self,
        values: DeviceArray,
        weights: DeviceArray | None,
        leaves: DeviceArray,
        n_leaves: int,
        scales: np.ndarray,
    ) -> np.ndarray:
        sums = self._gpu.zeros(len(scales) * n_leaves, np.uint64)
        self._launch_by_output(
            "sum_by_leaf",
            values.size,
            len(scales),
            values=values,
            weights=weights,
            leaves=leaves,
            scales=self.put(scales),
            n_leaves=n_leaves,
            sums=sums,
        )
        return self._gpu.download(sums).view(np.int64).reshape(len(scales), n_leaves)

    def add_by_leaf(
        self, scores: DeviceArray, leaves: DeviceArray, values: DeviceArray, n_outputs: int
    ) -> None:
        n_trees = leaves.size * n_outputs // scores.size
        arrays = {"leaves": leaves, "values": values, "scores": scores}
        self._launch_by_output("add_by_leaf", scores.size, n_outputs, n_trees=n_trees, **arrays)

    def _gathered(self, source: ForeignArray) -> DeviceArray:
        """A matrix's columns, one after another, as float64."""
        (n_rows, n_columns), out = source.shape, self.empty(source.shape[0] * source.shape[1])
        transposed = replace(source, shape=(n_columns, n_rows), strides=source.strides[::-1])
        gather(self._gpu, transposed, slice(None), 0.0, out, (n_rows, 1))
        return out

    def _copy(self, array: DeviceArray) -> DeviceArray:
        return self._gathered(ForeignArray(self._gpu.ordinal, array, 0, (array.size, 1), (1, 1)))

    def respond(self, loss: Loss, scores: DeviceArray, n_outputs: int) -> DeviceArray:
        return Scores(self._gpu, loss, self._copy(scores), n_outputs).respond()

    def lend(self, array: DeviceArray, n_outputs: int) -> Any:
        shape = (array.size,) if n_outputs == 1 else (array.size // n_outputs, n_outputs)
        return self._gpu.device.expose(self._copy(array), shape)

    def call(self, function: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        with self._gpu.device.handed_over():
            return function(*arguments, **named)

    def adopt(self, matrix: Any) -> DeviceArray:
        if isinstance(matrix, np.ndarray) or matrix.ordinal != self._gpu.ordinal:
            return self.put((matrix if isinstance(matrix, np.ndarray) else matrix.to_host()).T)
        # Its library may have gone on after `call`, as when it is converted from bfloat16.
        self._gpu.wait_for_others()
        out = self._gathered(matrix)
        self._gpu.wait()  # the user's library may reuse the memory once it is dropped
        return out
