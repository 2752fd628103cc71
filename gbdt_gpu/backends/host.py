"""The `Vectors` operations that NumPy does well enough for both backends in host memory."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gbdt_gpu.backends.vectors import RUNNING_BLOCK, Formula
from gbdt_gpu.formulas.tracing import outline


class HostVectors:
    def put(self, host: np.ndarray) -> np.ndarray:
        return np.array(host, np.float64, order="C").ravel()

    def get(self, array: np.ndarray) -> np.ndarray:
        return array.copy()

    def empty(self, size: int) -> np.ndarray:
        return np.empty(size)

    def _results(self, formula: Formula, inputs: tuple[Any, ...], out: Any) -> tuple[Any, ...]:
        if out is not None:
            return out if isinstance(out, tuple) else (out,)
        size = next(each.size for each in inputs if isinstance(each, np.ndarray))
        return tuple(np.empty(size) for _ in range(outline(formula).n_results))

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

    def lend(self, array: np.ndarray, n_lines: int) -> np.ndarray:
        return array.copy() if n_lines == 1 else array.reshape(n_lines, -1).copy().T

    def call(self, function: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        return function(*arguments, **named)

    def adopt(self, matrix: Any) -> np.ndarray:
        return self.put((matrix if isinstance(matrix, np.ndarray) else matrix.to_host()).T)
