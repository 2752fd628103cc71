"""Launches kernels/gradients.cu and kernels/fill.cu."""

import numpy as np

from gbdt_gpu.backends.cuda import programs
from gbdt_gpu.backends.cuda.launching import Launch
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.records import QUANTA
from gbdt_gpu.backends.cuda.runtime import Gpu
from gbdt_gpu.backends.records import Problem
from gbdt_gpu.formulas.losses import Loss


def filled(gpu: Gpu, values: np.ndarray, length: int) -> DeviceArray:
    """One line of `length` copies for each of some 8-byte values."""
    lines = gpu.empty(len(values) * length, np.uint64)
    kernel = gpu.kernel(programs.plain("fill"), "fill_lines")
    kernel(gpu.each(kernel, length, len(values)), gpu.upload(values.view(np.uint64)), length, lines)
    return lines.view(values.dtype)


class Scores:
    """Scores on the device, shaped (outputs, rows), and a loss's kernels over them."""

    def __init__(self, gpu: Gpu, loss: Loss, array: DeviceArray, n_outputs: int) -> None:
        self.array = array
        self.n_outputs, self.n_rows = n_outputs, array.size // n_outputs
        self._gpu = gpu
        self._program = programs.gradients(loss)
        self.norms = gpu.empty(2 * self.n_rows, np.float64) if loss.softmax else None

    def normalise(self) -> None:
        """Must follow the first setting of the scores, before any launch."""
        if self.norms is not None:
            kernel = self._gpu.kernel(self._program, "softmax_norms")
            grid = self._gpu.each(kernel, self.n_rows)
            kernel(grid, self.array, self.n_rows, self.n_outputs, self.norms)

    def bind(self, name: str, *arguments: object) -> Launch:
        kernel = self._gpu.kernel(self._program, name)
        grid = self._gpu.each(kernel, self.n_rows, self.n_outputs)
        return kernel.bind(grid, self.array, self.norms, *arguments)

    def respond(self) -> DeviceArray:
        """Replace the scores with predictions."""
        self.normalise()
        self.bind("respond", self.n_rows)()
        return self.array


class Gradients:
    def __init__(self, gpu: Gpu, problem: Problem) -> None:
        n_rows, n_outputs, given = problem.n_rows, problem.n_outputs, problem.loss.is_given
        self.scores = Scores(gpu, problem.loss, filled(gpu, problem.base_scores, n_rows), n_outputs)
        self.quanta = filled(gpu, np.ones(problem.n_channels, QUANTA), n_rows)
        self._gpu, self._loss = gpu, problem.loss
        self.labels = None if given else gpu.upload(problem.labels)
        # The two inputs of the loss's formula.
        self._first, self._second = self.scores, self.labels
        weights = None if problem.weights is None else gpu.upload(problem.weights)
        self._rest = n_rows * (given or problem.labels.size > n_rows), weights, n_rows
        self.scales = gpu.zero(gpu.empty(2 * n_outputs, np.float64))
        self._stores: dict[tuple[DeviceArray | None, ...], Launch] = {}
        self.scores.normalise()

    def give(self, gradients: DeviceArray, hessians: DeviceArray) -> None:
        self._first = Scores(self._gpu, self._loss, gradients, self.scores.n_outputs)
        self._second = hessians
        self._stores.clear()

    def measure(self, bounds: DeviceArray) -> None:
        """`bounds` starts as zeros, and gets the bits of two float64 for each output."""
        self._first.bind("compute_gradients", self._second, *self._rest, bounds, *[None] * 5)()

    def store(
        self,
        order: DeviceArray,
        spans: DeviceArray,
        bounds: DeviceArray | None = None,
        is_stale: DeviceArray | None = None,
    ) -> None:
        """Quantise by `scales`. With `bounds`, measure too; with `is_stale`, skip the others."""
        if (key := (order, spans, bounds, is_stale)) not in self._stores:
            stored = self.scales, is_stale, self.quanta, order, spans
            self._stores[key] = self._first.bind(
                "compute_gradients", self._second, *self._rest, bounds, *stored
            )
        self._stores[key]()
