"""Launches kernels/shapley.cu."""

from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cuda import pages, programs
from gbdt_gpu.backends.cuda.launching import MAX_GRID
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.predict import STAGED_ROW_BYTES, forest_on_device, shared_bytes_for
from gbdt_gpu.backends.cuda.runtime import Gpu
from gbdt_gpu.backends.layout import borders
from gbdt_gpu.backends.protocol import Table
from gbdt_gpu.backends.records import POINTS, TraversalPlan

# A launch's sums and working values take about so much, or a quarter of the free memory.
WORK_BYTES = 1 << 28
_FRAME_LINES = 2 * POINTS + 1
_BLOCK_ROWS = 128
_BLOCKS_TO_FILL = 4  # a multiprocessor


class _DeviceTraversal(NamedTuple):
    visits: DeviceArray
    first_visit: DeviceArray
    # For each output and column, its visits in the order in which their terms are added.
    term_order: DeviceArray
    first_term: DeviceArray
    # On the host: the visits at which a tree, or another lap of it, begins.
    tree_starts: np.ndarray


def _term_order(traversal: TraversalPlan) -> tuple[np.ndarray, np.ndarray]:
    """A stop's term comes when the last split below it is finished."""
    finished, back = traversal.visits["finished"], traversal.visits["back"]
    turn_of, visits = np.empty(len(finished), np.int64), np.flatnonzero(finished)
    turns, remaining = borders(finished)[visits], finished[visits]
    while len(visits):
        turn_of[visits], goes_on = turns, remaining > 1
        visits, turns = (visits - back[visits])[goes_on], turns[goes_on] + 1
        remaining = remaining[goes_on] - 1
    n_outputs, n_sums = len(traversal.expected), len(traversal.columns)
    sums = (
        n_sums * np.arange(n_outputs).repeat(np.diff(traversal.first_visit))
        + traversal.visits["column"]
    )
    return np.lexsort((turn_of, sums)), borders(np.bincount(sums, minlength=n_outputs * n_sums))


def _traversal_on_device(gpu: Gpu, traversal: TraversalPlan) -> _DeviceTraversal:
    """It stays there for as long as `traversal` lasts."""
    if (kept := gpu.models.get(traversal)) is None:
        visits, first_visit = gpu.upload(traversal.visits), gpu.upload(traversal.first_visit)
        term_order, first_term = map(gpu.upload, _term_order(traversal))
        tree_starts = np.flatnonzero(traversal.visits["depth"] == 0)
        kept = gpu.models[traversal] = _DeviceTraversal(
            visits, first_visit, term_order, first_term, tree_starts
        )
    return kept  # type: ignore[no-any-return]


def _plan(gpu: Gpu, traversal: TraversalPlan, n_trees: int, n_rows: int) -> tuple[int, int]:
    """The rows of a launch; and the parts into which it divides the trees, or 0 for none."""
    n_outputs, n_lines = len(traversal.expected), (traversal.depth + 1) * _FRAME_LINES
    room = min(WORK_BYTES, gpu.free_bytes() // 4) // 8
    sums, wanted = (
        n_outputs * len(traversal.columns),
        _BLOCKS_TO_FILL * gpu.properties.multiprocessors,
    )
    rows = min(n_rows, max(1, room // (sums + n_outputs * n_lines)))
    blocks = -(-rows // _BLOCK_ROWS) * n_outputs
    # Half of the room is for every stop's term, and half for the parts' frames.
    divided_rows = min(n_rows, room // 2 // (sums + len(traversal.visits)))
    if blocks >= wanted or not divided_rows:
        return rows, 0
    row_blocks = -(-divided_rows // _BLOCK_ROWS)
    n_parts = min(-(-wanted // row_blocks), n_trees, room // 2 // (divided_rows * n_lines))
    is_better = n_parts * divided_rows > n_outputs * rows
    return (divided_rows, min(n_parts, MAX_GRID[1])) if is_better else (rows, 0)


def contributions(
    gpu: Gpu, table: Table, traversal: TraversalPlan, values: np.ndarray, threads: int
) -> None:
    (n_rows, width), n_outputs = table.shape, len(traversal.expected)
    n_sums, n_lines = len(traversal.columns), (traversal.depth + 1) * _FRAME_LINES
    program, row_bytes = programs.shapley(table.dtype), _BLOCK_ROWS * width * table.dtype.itemsize
    stages = row_bytes <= STAGED_ROW_BYTES
    kernel = gpu.kernel(program, "contributions", shared_bytes_for(row_bytes) if stages else 0)
    forest, kept = forest_on_device(gpu, traversal.forest), _traversal_on_device(gpu, traversal)
    most, n_parts = _plan(gpu, traversal, len(kept.tree_starts), n_rows)
    first_visit, terms = kept.first_visit, None
    if n_parts:
        firsts = kept.tree_starts[len(kept.tree_starts) * np.arange(n_parts) // n_parts]
        first_visit = gpu.upload(np.append(firsts, len(traversal.visits)))
        terms = gpu.empty(most * len(traversal.visits), np.float64)
    frames = gpu.empty(most * (n_parts or n_outputs) * n_lines, np.float64)
    all_sums = gpu.empty(most * n_outputs * n_sums, np.float64)
    for page, page_rows, first_row in pages.device_pages(gpu, table, threads):
        for start in range(0, page_rows, most):
            count = min(most, page_rows - start)
            sums = gpu.zero(all_sums[: count * n_outputs * n_sums])
            kernel(
                gpu.each(kernel, count, n_parts or n_outputs),
                *(page.part(start * width, count * width), count, width, int(stages)),
                *(forest.nodes, forest.sets, kept.visits, first_visit, n_lines, n_sums),
                *(frames, None if n_parts else sums, terms),
            )
            if n_parts:
                add, order = gpu.kernel(program, "add_terms"), (kept.term_order, kept.first_term)
                add(gpu.each(add, sums.size), terms, count, *order, sums.size, sums)
            by_column = gpu.download(sums).reshape(n_outputs, n_sums, count)
            values[first_row + start :][:count, :, traversal.columns] = by_column.transpose(2, 0, 1)
