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
    """`length` copies of each of some 8-byte values, like `np.repeat`."""
    channels = gpu.empty(len(values) * length, np.uint64)
    kernel = gpu.kernel(programs.plain("fill"), "fill_channels")
    grid = gpu.grid_over(kernel, length, len(values))
    kernel(grid, gpu.upload(values.view(np.uint64)), length, channels)
    return channels.view(values.dtype)


class Scores:
    """Scores on the device, shaped (outputs, rows), and a loss's kernels over them."""

    def __init__(self, gpu: Gpu, loss: Loss, array: DeviceArray, n_outputs: int) -> None:
        self.array = array
        self.n_outputs, self.n_rows = n_outputs, array.size // n_outputs
        self._gpu = gpu
        self._program = programs.gradients(loss)
        self.norms = gpu.empty(2 * self.n_rows, np.float64) if loss.softmax else None

    def normalise(self) -> None:
        """Compute softmax's norms. Call this once the scores are set, before any launch."""
        if self.norms is not None:
            kernel = self._gpu.kernel(self._program, "softmax_norms")
            grid = self._gpu.grid_over(kernel, self.n_rows)
            kernel(grid, self.array, self.n_rows, self.n_outputs, self.norms)

    def bind(self, name: str, **arguments: object) -> Launch:
        kernel = self._gpu.kernel(self._program, name)
        grid = self._gpu.grid_over(kernel, self.n_rows, self.n_outputs)
        return kernel.bind(grid, self.array, self.norms, n_rows=self.n_rows, **arguments)

    def respond(self) -> DeviceArray:
        """Replace the scores with predictions."""
        self.normalise()
        self.bind("respond")()
        return self.array


class Gradients:
    def __init__(self, gpu: Gpu, problem: Problem) -> None:
        n_rows, n_outputs = problem.n_rows, problem.n_outputs
        self.scores = Scores(gpu, problem.loss, filled(gpu, problem.base_scores, n_rows), n_outputs)
        self.quanta = filled(gpu, np.ones(problem.n_channels, QUANTA), n_rows)
        self._gpu, self._loss = gpu, problem.loss
        self.labels = None if problem.loss.is_given else gpu.upload(problem.labels)
        # The loss's formula reads scores and labels, until `give` puts derivatives in their stead.
        self._formula_input = self.scores
        labels_differ_by_output = problem.loss.is_given or problem.labels.size > n_rows
        self._targets = {
            "labels": self.labels,
            "label_stride": n_rows if labels_differ_by_output else 0,
            "weights": None if problem.weights is None else gpu.upload(problem.weights),
        }
        self.scales = gpu.zeros(2 * n_outputs, np.float64)
        self._stores: dict[tuple[DeviceArray | None, ...], Launch] = {}
        self.scores.normalise()

    def share_scales(self, scales: DeviceArray) -> None:
        """From now on, quantise by another's `scales`."""
        self.scales = scales
        self._stores.clear()

    def give(self, gradients: DeviceArray, hessians: DeviceArray) -> None:
        self._formula_input = Scores(self._gpu, self._loss, gradients, self.scores.n_outputs)
        self._targets["labels"] = hessians
        self._stores.clear()

    def measure(self, magnitudes: DeviceArray) -> None:
        """`magnitudes` starts as zeros, and gets two MAGNITUDES for each output."""
        unused = dict.fromkeys(["scales", "is_stale", "quanta", "order", "spans"])
        self._formula_input.bind(
            "compute_gradients", **self._targets, **unused, magnitudes=magnitudes
        )()

    def store(
        self,
        order: DeviceArray,
        spans: DeviceArray,
        magnitudes: DeviceArray | None = None,
        is_stale: DeviceArray | None = None,
    ) -> None:
        """Quantise by `scales`. With `magnitudes`, measure too; with `is_stale`, skip the rest."""
        if (key := (order, spans, magnitudes, is_stale)) not in self._stores:
            self._stores[key] = self._formula_input.bind(
                "compute_gradients",
                **self._targets,
                magnitudes=magnitudes,
                scales=self.scales,
                is_stale=is_stale,
                quanta=self.quanta,
                order=order,
                spans=spans,
            )
        self._stores[key]()
