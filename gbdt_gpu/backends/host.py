"""What the two backends in host memory share."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from gbdt_gpu.backends import host_memory
from gbdt_gpu.backends.stores import HostStore
from gbdt_gpu.backends.vectors import Formula, from_limbs
from gbdt_gpu.formulas.tracing import outline


class HostVectors:
    def put(self, host: np.ndarray) -> np.ndarray:
        return np.array(host, np.float64, order="C").ravel()

    def get(self, array: np.ndarray) -> np.ndarray:
        return array.copy()

    def empty(self, size: int) -> np.ndarray:
        return np.empty(size)

    def zeros(self, size: int) -> np.ndarray:
        return np.zeros(size)

    def largest(self, values: np.ndarray) -> float:
        return float(np.abs(values).max())

    def limbs(
        self, values: np.ndarray, groups: np.ndarray | None, n_groups: int, largest: float
    ) -> np.ndarray:
        raise NotImplementedError

    def totals(
        self, values: np.ndarray, groups: np.ndarray | None = None, n_groups: int = 1
    ) -> np.ndarray:
        largest = self.largest(values)
        return from_limbs(self.limbs(values, groups, n_groups, largest), largest)

    def _results(self, formula: Formula, inputs: tuple[Any, ...], out: Any) -> tuple[Any, ...]:
        if out is not None:
            return out if isinstance(out, tuple) else (out,)
        size = next(array.size for array in inputs if isinstance(array, np.ndarray))
        return tuple(np.empty(size) for _ in range(outline(formula).n_results))

    def lend(self, array: np.ndarray, n_outputs: int) -> np.ndarray:
        return array.copy() if n_outputs == 1 else array.reshape(n_outputs, -1).copy().T

    def call(self, function: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        return function(*arguments, **named)

    def adopt(self, matrix: Any) -> np.ndarray:
        return self.put((matrix if isinstance(matrix, np.ndarray) else matrix.to_host()).T)


class HostWorkspace:
    _scores: np.ndarray

    def current_scores(self) -> np.ndarray:
        return self._scores.ravel()

    def editing_scores(self) -> AbstractContextManager[np.ndarray]:
        return nullcontext(self.current_scores())


class HostBackend:
    uses_host_memory = True
    _threads = 1

    def selected(self) -> AbstractContextManager[None]:
        return nullcontext()

    def histogram_budget(self) -> int:
        return 1 << 30

    def free_bytes(self) -> float:
        return host_memory.host_bytes()

    def page_store(self, budget: float, host_budget: float) -> HostStore:
        return HostStore(budget, self._threads)
