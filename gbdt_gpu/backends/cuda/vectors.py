"""Launches kernels/apply.cu, indexing.cu, sums.cu, sorting.cu, quantiles.cu and pairs.cu."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gbdt_gpu.backends.cuda import programs
from gbdt_gpu.backends.cuda.foreign import ForeignArray, gather
from gbdt_gpu.backends.cuda.gradients import Scores
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.programs import Program
from gbdt_gpu.backends.cuda.runtime import Gpu
from gbdt_gpu.backends.vectors import MAX_ARGUMENTS, RUNNING_BLOCK, Formula, Runs, from_limbs
from gbdt_gpu.formulas.losses import Loss
from gbdt_gpu.formulas.tracing import outline

_FLOAT = np.dtype(np.float64)
# Quantiles are found 8 bits at a time, or fewer if their tallies would be more than this.
_MAX_TALLIES = 1 << 22


def _runs(runs: Runs | None) -> tuple[DeviceArray | None, int]:
    return (None, 1) if runs is None else (runs.borders, runs.borders.size - 1)


class CudaVectors:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu

    def _launch(self, program: Program, name: str, count: int, *arguments: Any) -> None:
        """With a thread for each of `count` elements, which is also the kernel's first argument."""
        kernel = self._gpu.kernel(program, name)
        kernel(self._gpu.each(kernel, count), count, *arguments)

    def put(self, host: np.ndarray) -> DeviceArray:
        return self._gpu.upload(np.asarray(host, np.float64))

    def get(self, array: DeviceArray) -> np.ndarray:
        return self._gpu.download(array)

    def empty(self, size: int) -> DeviceArray:
        return self._gpu.empty(size, _FLOAT)

    def apply(self, formula: Formula, *inputs: Any, out: Any = None) -> Any:
        if out is None:
            size = next(each.size for each in inputs if isinstance(each, DeviceArray))
            pair = outline(formula).n_results > 1
            out = (self.empty(size), self.empty(size)) if pair else self.empty(size)
        results = out if isinstance(out, tuple) else (out, None)
        operands: list[Any] = []
        for each in inputs + (0.0,) * (MAX_ARGUMENTS - len(inputs)):
            operands += (each, 0.0) if isinstance(each, DeviceArray) else (None, float(each))
        self._launch(programs.apply(formula), "apply_formula", results[0].size, *operands, *results)
        return out

    def take(self, values: DeviceArray, index: DeviceArray) -> DeviceArray:
        out = self.empty(index.size)
        self._launch(programs.plain("indexing"), "take", index.size, values, index, out)
        return out

    def scatter(self, values: DeviceArray, index: DeviceArray, out: DeviceArray) -> None:
        self._launch(programs.plain("indexing"), "scatter", index.size, values, index, out)

    def largest(self, values: DeviceArray) -> float:
        found = self._gpu.zero(self._gpu.empty(1, np.uint64))
        self._launch(programs.plain("sums"), "find_largest", values.size, values, found)
        return float(self._gpu.download(found).view(np.float64)[0])

    def totals(
        self, values: DeviceArray, groups: DeviceArray | None = None, n_groups: int = 1
    ) -> np.ndarray:
        report = self._gpu.zero(self._gpu.empty(1 + 2 * n_groups, np.uint64))
        largest, program = report[:1], programs.plain("sums")
        self._launch(program, "find_largest", values.size, values, largest)
        self._launch(program, "add_limbs", values.size, values, groups, largest, report[1:])
        found = self._gpu.download(report)
        return from_limbs(found[1:].view(np.int64).reshape(-1, 2), found[:1].view(np.float64)[0])

    def limbs(
        self, values: DeviceArray, groups: DeviceArray | None, n_groups: int, largest: float
    ) -> np.ndarray:
        gpu, program = self._gpu, programs.plain("sums")
        found = gpu.zero(gpu.empty(2 * n_groups, np.uint64))
        bound = gpu.upload(np.abs([largest]).view(np.uint64))
        self._launch(program, "add_limbs", values.size, values, groups, bound, found)
        return gpu.download(found).view(np.int64).reshape(-1, 2)

    def running(self, values: DeviceArray) -> DeviceArray:
        n_blocks, program = -(-values.size // RUNNING_BLOCK), programs.plain("sums")
        out, before = self.empty(values.size + 1), None
        if n_blocks > 1:
            sums = self.empty(n_blocks)
            self._launch(program, "sum_runs", n_blocks, None, values, values.size, sums)
            before = self.running(sums)
        self._launch(program, "run_blocks", n_blocks, before, values, values.size, out)
        return out

    def run_sums(self, values: DeviceArray, runs: Runs) -> DeviceArray:
        out, program = self.empty(runs.borders.size - 1), programs.plain("sums")
        self._launch(program, "sum_runs", out.size, runs.borders, values, values.size, out)
        return out

    def order(self, keys: DeviceArray, runs: Runs | None = None) -> DeviceArray:
        size, program = keys.size, programs.plain("sorting")
        rooms = [(self.empty(size), self.empty(size)) for _ in range(2)]
        sorted_so_far: tuple[Any, Any] = keys, None
        for turn in range(max(1, ((size if runs is None else runs.longest) - 1).bit_length())):
            arguments = *_runs(runs), 1 << turn, *sorted_so_far, *rooms[turn % 2]
            self._launch(program, "merge_pieces", size, *arguments)
            sorted_so_far = rooms[turn % 2]
        return sorted_so_far[1]  # type: ignore[no-any-return]

    def ties(self, keys: DeviceArray, runs: Runs | None = None) -> tuple[DeviceArray, DeviceArray]:
        found = self.empty(keys.size), self.empty(keys.size)
        self._launch(programs.plain("sorting"), "find_ties", keys.size, *_runs(runs), keys, *found)
        return found

    def quantiles(
        self,
        values: DeviceArray,
        weights: DeviceArray | None,
        groups: DeviceArray,
        n_groups: int,
        level: float,
    ) -> np.ndarray:
        gpu, program = self._gpu, programs.plain("quantiles")
        bits = next((each for each in (8, 4, 2) if n_groups << each <= _MAX_TALLIES), 1)
        tallies, state = gpu.empty(n_groups << bits, np.uint64), gpu.empty(3 * n_groups, np.uint64)
        found, prefixes = self.empty(n_groups), gpu.zero(state)[:n_groups]
        for shift in range(64 - bits, -1, -bits):
            rows = values, weights, groups
            digit = shift, bits, gpu.zero(tallies)
            self._launch(program, "tally_digits", values.size, *rows, prefixes, *digit)
            self._launch(program, "choose_digits", n_groups, float(level), *digit, state, found)
        return gpu.download(found)

    def pair_sums(
        self,
        formula: Formula,
        scores: DeviceArray,
        gains: DeviceArray,
        discounts: DeviceArray,
        runs: Runs,
        top: int,
    ) -> tuple[DeviceArray, DeviceArray, DeviceArray]:
        sums = self.empty(scores.size), self.empty(scores.size), self.empty(scores.size)
        arguments = *_runs(runs), min(top, runs.longest), scores, gains, discounts, *sums
        self._launch(programs.pairs(formula), "sum_pairs", scores.size, *arguments)
        return sums

    def _gathered(self, source: ForeignArray) -> DeviceArray:
        """A matrix's columns, as lines of float64."""
        (n_rows, n_lines), out = source.shape, self.empty(source.shape[0] * source.shape[1])
        turned = replace(source, shape=(n_lines, n_rows), strides=source.strides[::-1])
        gather(self._gpu, turned, slice(None), 0.0, out, (n_rows, 1))
        return out

    def _copy(self, array: DeviceArray) -> DeviceArray:
        return self._gathered(ForeignArray(self._gpu.ordinal, array, 0, (array.size, 1), (1, 1)))

    def respond(self, loss: Loss, scores: DeviceArray, n_outputs: int) -> DeviceArray:
        return Scores(self._gpu, loss, self._copy(scores), n_outputs).respond()

    def lend(self, array: DeviceArray, n_lines: int) -> Any:
        shape = (array.size,) if n_lines == 1 else (array.size // n_lines, n_lines)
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
