"""Launches kernels/predict.cu."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from gbdt_gpu.backends.cuda import foreign, programs
from gbdt_gpu.backends.cuda.gradients import Scores
from gbdt_gpu.backends.cuda.launching import Kernel
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.runtime import Gpu
from gbdt_gpu.backends.protocol import AnyTable, pages
from gbdt_gpu.backends.records import Forest
from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.formulas.losses import Loss

# A page's kernel, its number of rows, and the arguments that describe it.
Page = tuple[Kernel, int, tuple[Any, ...]]


def _pages(gpu: Gpu, table: AnyTable) -> Iterator[Page]:
    n_rows, n_features = table.shape
    if isinstance(table, SparseTable):
        kernel = gpu.kernel(programs.predict(table.dtype), "predict_entries")
        for rows in pages(table, foreign.PAGE_BYTES):
            entries, count = map(gpu.upload, table.entries(rows)), rows.stop - rows.start
            yield kernel, count, (*entries, table.blank, count, rows.start, n_rows)
    else:
        kernel = gpu.kernel(programs.predict(table.dtype), "predict_page")
        for page, count, first_row in foreign.device_pages(gpu, table):
            yield kernel, count, (page, count, first_row, n_rows, n_features)


def _add(
    gpu: Gpu, table: Iterable[Page], forest: Forest, base: DeviceArray | None, scores: DeviceArray
) -> None:
    trees = list(map(gpu.upload, (forest.nodes, forest.sets, forest.roots, forest.first_tree)))
    for kernel, count, page in table:
        kernel(gpu.each(kernel, count, len(forest.base_scores)), *page, *trees, base, scores)


class HeldTable:
    def __init__(self, gpu: Gpu, table: AnyTable) -> None:
        self._gpu, self._pages = gpu, list(_pages(gpu, table))

    def add(self, forest: Forest, scores: DeviceArray) -> None:
        _add(self._gpu, self._pages, forest, None, scores)


def predict(
    gpu: Gpu, table: AnyTable, forest: Forest, loss: Loss | None, start: np.ndarray | None
) -> np.ndarray:
    n_rows, n_outputs = table.shape[0], len(forest.base_scores)
    if n_rows == 0:
        return np.empty((n_outputs, 0))
    base = gpu.upload(forest.base_scores) if start is None else None
    raw = gpu.empty(n_outputs * n_rows, np.float64) if start is None else gpu.upload(start)
    _add(gpu, _pages(gpu, table), forest, base, raw)
    if loss is not None:
        Scores(gpu, loss, raw, n_outputs).respond()
    return gpu.download(raw).reshape(n_outputs, n_rows)
