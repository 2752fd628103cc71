"""A table's pages through a forest, shared among threads: once, or again in every round."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gbdt_gpu.backends.cpu import gradients
from gbdt_gpu.backends.cpu.binning import PAGE_BYTES
from gbdt_gpu.backends.cpu.inference import predict
from gbdt_gpu.backends.cpu.runtime import thread_pool
from gbdt_gpu.backends.cpu.runtime.parallel import SharedCall
from gbdt_gpu.backends.records import Forest
from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.backends.tables import AnyTable, pages
from gbdt_gpu.formulas.losses import Loss

# A row's rough cost for each tree, in histogram additions.
_WALK_COST = 8
# A worker's share of a held page has at least so many bytes, and so many rows.
_HELD_BYTES, _HELD_ROWS = 512 << 10, 2048


def _read(table: AnyTable, rows: slice) -> Any:
    return table.sparse_page(rows) if isinstance(table, SparseTable) else table.read(rows)


def _adder(table: AnyTable, forest: Forest, totals: np.ndarray) -> Callable[..., None]:
    """A function that adds the forest's trees to the `totals` of one page's rows."""
    nodes, numbers = forest.nodes, None
    if isinstance(table, SparseTable):
        nodes, numbers = predict.narrowed(forest, table.shape[1])

    def add_page(call: SharedCall, rows: slice, page: Any, missing: int) -> None:
        if numbers is None:
            add = partial(predict.add_trees, call, page, missing)
        else:
            add = partial(predict.add_trees_to_sparse, call, page, table.blank, numbers)
        for output in range(len(totals)):
            trees = slice(forest.first_tree[output], forest.first_tree[output + 1])
            roots, depths = forest.roots[trees], forest.depths[trees]
            add(predict.Trees(nodes, forest.sets, roots, depths), totals[output, rows])

    return add_page


def predict_once(
    table: AnyTable, forest: Forest, loss: Loss | None, totals: np.ndarray, n_threads: int
) -> None:
    workers = thread_pool.worth_waking(n_threads, _WALK_COST * table.shape[0] * len(forest.roots))
    runs, add_page = pages(table, PAGE_BYTES, workers), _adder(table, forest, totals)

    def predict_page(_: int, rows: slice) -> None:
        add_page(thread_pool.UNSHARED, rows, _read(table, rows), predict.UNKNOWN)
        if loss is not None:
            respond = gradients.functions_for(loss).respond
            respond(thread_pool.UNSHARED, totals, rows.start, rows.stop - rows.start)

    thread_pool.map_in_threads(workers, runs, predict_page)


class HeldTable:
    """A table that is scored again in every round, such as a validation set.

    The pages of a C-contiguous array of floats are views. Any other table is copied.
    """

    def __init__(self, table: AnyTable, n_threads: int) -> None:
        self._table, self._pages = table, []
        self._workers = thread_pool.worth(n_threads, _WALK_COST * table.shape[0])
        # A worker's share of a page stays in its cache for all outputs' trees.
        size = max(_HELD_BYTES, _HELD_ROWS * table.shape[1] * table.dtype.itemsize)
        for rows in pages(table, self._workers * size):
            page = _read(table, rows)
            missing = isinstance(page, np.ndarray) and np.isnan(page.min())
            self._pages.append((rows, page, int(missing)))

    def add(self, forest: Forest, scores: np.ndarray) -> None:
        add_page = _adder(self._table, forest, scores.reshape(-1, self._table.shape[0]))
        for rows, page, missing in self._pages:
            add_page(thread_pool.shared_call(self._workers), rows, page, missing)
