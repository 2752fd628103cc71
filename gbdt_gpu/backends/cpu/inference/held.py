"""A table's pages through a forest, shared among threads: once, or again in every round."""

from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from gbdt_gpu.backends.cpu import gradients
from gbdt_gpu.backends.cpu.binning import PAGE_BYTES
from gbdt_gpu.backends.cpu.inference import byte_plan, bytewise, walking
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
# In steps of a walk, each of which takes about a nanosecond: what it costs to plan for a node, and
# to plan at all; and for each row, to code a feature, to fill a byte column, and to make a test.
_NODE_STEPS, _PLAN_STEPS = 200, 1_000_000
_SOURCE_STEPS, _COLUMN_STEPS, _TEST_STEPS = 3, 0.4, 0.02

_plans: WeakKeyDictionary[Forest, byte_plan.BytePlan | None] = WeakKeyDictionary()


def _read(table: AnyTable, rows: slice) -> Any:
    return table.sparse_page(rows) if isinstance(table, SparseTable) else table.read(rows)


def _adder(table: AnyTable, forest: Forest, totals: np.ndarray) -> Callable[..., None]:
    """A function that adds the forest's trees to the `totals` of one page's rows."""
    nodes, numbers = forest.nodes, None
    if isinstance(table, SparseTable):
        nodes, numbers = walking.narrowed(forest, table.shape[1])

    def add_page(call: SharedCall, rows: slice, page: Any, missing: int) -> None:
        if numbers is None:
            add = partial(walking.add_trees, call, page, missing)
        else:
            add = partial(walking.add_trees_to_sparse, call, page, table.blank, numbers)
        for output in range(len(totals)):
            trees = slice(forest.first_tree[output], forest.first_tree[output + 1])
            roots, depths = forest.roots[trees], forest.depths[trees]
            add(walking.Trees(nodes, forest.sets, roots, depths), totals[output, rows])

    return add_page


def _plan_worth_using(forest: Forest, n_rows: int) -> byte_plan.BytePlan | None:
    """None if walking is faster. A forest is planned for the first table that repays it."""
    if n_rows < bytewise.BLOCK_ROWS:
        return None
    if forest not in _plans:
        if n_rows * int(forest.depths.sum()) < _PLAN_STEPS + _NODE_STEPS * len(forest.nodes):
            return None
        _plans[forest] = byte_plan.plan_for(forest)
    if (plan := _plans[forest]) is None:
        return None
    steps = _SOURCE_STEPS * len(plan.sources) + _COLUMN_STEPS * plan.sources["n_columns"].sum()
    steps += _TEST_STEPS * plan.first_test[-1]
    return plan if steps < forest.depths[plan.methods != byte_plan.WALKED].sum() else None


def predict_once(
    table: AnyTable, forest: Forest, loss: Loss | None, totals: np.ndarray, n_threads: int
) -> None:
    workers = thread_pool.worth_waking(n_threads, _WALK_COST * table.shape[0] * len(forest.roots))
    runs, add_page = pages(table, PAGE_BYTES, workers), _adder(table, forest, totals)
    plan = None if isinstance(table, SparseTable) else _plan_worth_using(forest, table.shape[0])

    def predict_page(_: int, rows: slice) -> None:
        page = _read(table, rows)
        if plan is None:
            add_page(thread_pool.UNSHARED, rows, page, walking.UNKNOWN)
        else:
            trees = walking.Trees(forest.nodes, forest.sets, forest.roots, forest.depths)
            bytewise.add_trees(page, plan, trees, forest.first_tree, totals, rows.start)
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
