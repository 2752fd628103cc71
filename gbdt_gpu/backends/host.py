"""The `Vectors` operations that NumPy does well enough for both backends in host memory."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gbdt_gpu.backends.vectors import Formula
from gbdt_gpu.formulas.tracing import outline


class HostVectors:
    def put(self, host: np.ndarray) -> np.ndarray:
        return np.array(host, np.float64, order="C").ravel()

    def get(self, array: np.ndarray) -> np.ndarray:
        return array.copy()

    def empty(self, size: int) -> np.ndarray:
        return np.empty(size)

    def largest(self, values: np.ndarray) -> float:
        return float(values.max())

    def _results(self, formula: Formula, inputs: tuple[Any, ...], out: Any) -> tuple[Any, ...]:
        if out is not None:
            return out if isinstance(out, tuple) else (out,)
        size = next(each.size for each in inputs if isinstance(each, np.ndarray))
        return tuple(np.empty(size) for _ in range(outline(formula).n_results))

    def lend(self, array: np.ndarray, n_lines: int) -> np.ndarray:
        return array.copy() if n_lines == 1 else array.reshape(n_lines, -1).copy().T

    def call(self, function: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        return function(*arguments, **named)

    def adopt(self, matrix: Any) -> np.ndarray:
        return self.put((matrix if isinstance(matrix, np.ndarray) else matrix.to_host()).T)
