"""Launches kernels/predict.cu."""

import numpy as np

from gbdt_gpu.backends.cuda import foreign, programs
from gbdt_gpu.backends.cuda.gradients import Scores
from gbdt_gpu.backends.cuda.runtime import Gpu
from gbdt_gpu.backends.protocol import AnyTable, pages
from gbdt_gpu.backends.records import Forest
from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.formulas.losses import Loss


def predict(gpu: Gpu, table: AnyTable, forest: Forest, loss: Loss | None) -> np.ndarray:
    (n_rows, n_features), n_outputs = table.shape, len(forest.base_scores)
    if n_rows == 0:
        return np.empty((n_outputs, 0))
    parts = forest.nodes, forest.sets, forest.roots, forest.first_tree, forest.base_scores
    trees = [gpu.upload(part) for part in parts]
    raw = gpu.empty(n_outputs * n_rows, np.float64)
    if isinstance(table, SparseTable):
        kernel = gpu.kernel(programs.predict(table.dtype), "predict_entries")
        for rows in pages(table, foreign.PAGE_BYTES):
            entries, count = map(gpu.upload, table.entries(rows)), rows.stop - rows.start
            grid = gpu.each(kernel, count, n_outputs)
            kernel(grid, *entries, table.blank, count, rows.start, n_rows, *trees, raw)
    else:
        kernel = gpu.kernel(programs.predict(table.dtype), "predict_page")
        for page, page_rows, first_row in foreign.device_pages(gpu, table):
            grid = gpu.each(kernel, page_rows, n_outputs)
            kernel(grid, page, page_rows, first_row, n_rows, n_features, *trees, raw)
    if loss is not None:
        scores = Scores(gpu, loss, raw, n_outputs)
        scores.normalise()
        scores.launch("respond", n_rows)
    return gpu.download(raw).reshape(n_outputs, n_rows)
