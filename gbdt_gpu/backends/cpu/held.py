"""A table's pages through a forest, shared among threads: once, or again in every round."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gbdt_gpu.backends.cpu import gradients, predict, threads
from gbdt_gpu.backends.cpu.binning import PAGE_BYTES
from gbdt_gpu.backends.cpu.teams import Team
from gbdt_gpu.backends.protocol import AnyTable, pages
from gbdt_gpu.backends.records import Forest
from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.formulas.losses import Loss

# A row's rough cost for each tree, in histogram additions.
_WALK_COST = 8


def _read(table: AnyTable, rows: slice) -> Any:
    return table.entries(rows) if isinstance(table, SparseTable) else table.read(rows)


def _adder(table: AnyTable, forest: Forest, totals: np.ndarray) -> Callable[..., None]:
    nodes, numbers = forest.nodes, None
    if isinstance(table, SparseTable):
        nodes, numbers = predict.narrowed(forest, table.shape[1])

    def add_page(team: Team, rows: slice, page: Any, missing: int) -> None:
        if numbers is None:
            add = partial(predict.add_trees, team, page, missing)
        else:
            add = partial(predict.add_trees_to_entries, team, page, table.blank, numbers)
        for output in range(len(totals)):
            own = slice(*forest.first_tree[output : output + 2])
            trees = nodes, forest.sets, forest.roots[own], forest.depths[own]
            add(predict.Trees(*trees), totals[output, rows])

    return add_page


def predict_once(
    table: AnyTable, forest: Forest, loss: Loss | None, totals: np.ndarray, n_threads: int
) -> None:
    workers = threads.worth_waking(n_threads, _WALK_COST * table.shape[0] * len(forest.roots))
    runs, add_page = pages(table, PAGE_BYTES, workers), _adder(table, forest, totals)

    def predict_pages(worker: int) -> None:
        for rows in runs[worker::workers]:
            add_page(threads.ALONE, rows, _read(table, rows), predict.UNKNOWN)
            if loss is not None:
                gradients.functions_for(loss).respond(
                    threads.ALONE, totals, rows.start, rows.stop - rows.start
                )

    threads.run(workers, predict_pages)


class HeldTable:
    """A C-contiguous array of floats is held as a view. Any other table is copied."""

    def __init__(self, table: AnyTable, n_threads: int) -> None:
        self._table, self._threads, self._rows = table, n_threads, slice(0, table.shape[0])
        self._page = page = _read(table, self._rows)
        self._missing = int(isinstance(page, np.ndarray) and np.isnan(page.min()))

    def add(self, forest: Forest, scores: np.ndarray) -> None:
        add_page = _adder(self._table, forest, scores.reshape(-1, self._rows.stop))
        team = threads.team_for(self._threads, _WALK_COST * self._rows.stop)
        add_page(team, self._rows, self._page, self._missing)
