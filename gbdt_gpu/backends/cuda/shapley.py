"""Launches kernels/shapley.cu."""

from collections.abc import Iterator

import numpy as np

from gbdt_gpu.backends.cuda import pages, programs
from gbdt_gpu.backends.cuda.launching import MAX_GRID, Arguments
from gbdt_gpu.backends.cuda.predict import STAGED_ROW_BYTES, forest_on_device, shared_bytes_for
from gbdt_gpu.backends.cuda.results import Block, download_by_row
from gbdt_gpu.backends.cuda.runtime import Gpu
from gbdt_gpu.backends.layout import borders
from gbdt_gpu.backends.records import POINTS, TraversalPlan
from gbdt_gpu.backends.tables import Table

# A launch's sums and working values take about so much, or a quarter of the free memory.
WORK_BYTES = 1 << 28
_FRAME_SIZE = 2 * POINTS + 1
_BLOCK_ROWS = 128
_BLOCKS_TO_FILL = 4  # blocks that fill a multiprocessor


def _term_order(traversal: TraversalPlan) -> tuple[np.ndarray, np.ndarray]:
    """For each output and sum, its visits or links in the order in which their terms are added; and
    where each such run begins. A split's terms come when the last split below it is finished.
    """
    finished, back = traversal.visits["finished"], traversal.visits["back"]
    rank_of, visits = np.empty(len(finished), np.int64), np.flatnonzero(finished)
    ranks, remaining = borders(finished)[visits], finished[visits]
    while len(visits):
        rank_of[visits], goes_on = ranks, remaining > 1
        visits, ranks = (visits - back[visits])[goes_on], ranks[goes_on] + 1
        remaining = remaining[goes_on] - 1
    n_outputs, n_sums = len(traversal.expected), len(traversal.columns)
    outputs = np.arange(n_outputs).repeat(np.diff(traversal.first_visit))
    owners = np.arange(len(finished)).repeat(np.diff(traversal.first_link))
    owners = np.append(np.arange(len(finished)), owners)
    columns = np.append(traversal.visits["column"], traversal.links["column"])
    sums = n_sums * outputs[owners] + columns
    order = np.lexsort((rank_of[owners], sums))
    return order, borders(np.bincount(sums, minlength=n_outputs * n_sums))


def _traversal_on_device(gpu: Gpu, traversal: TraversalPlan) -> Arguments:
    """The plan's arrays, which stay on the device for as long as `traversal` lasts."""
    if traversal not in gpu.models:
        term_order, first_term = _term_order(traversal)
        of_pairs = {
            name: gpu.upload(getattr(traversal, name)) if len(traversal.links) else None
            for name in ("links", "first_link", "slopes")
        }
        gpu.models[traversal] = of_pairs | {
            "n_visits": len(traversal.visits),
            "visits": gpu.upload(traversal.visits),
            "first_visit": gpu.upload(traversal.first_visit),
            "term_order": gpu.upload(term_order),
            "first_term": gpu.upload(first_term),
            # For the host: the visits at which a tree, or another pass over it, begins.
            "tree_starts": np.flatnonzero(traversal.visits["depth"] == 0),
        }
    return gpu.models[traversal]


def _n_terms(traversal: TraversalPlan) -> int:
    return len(traversal.visits) + len(traversal.links)


def _plan(gpu: Gpu, traversal: TraversalPlan, n_trees: int, n_rows: int) -> tuple[int, int]:
    """The rows of a launch; and the parts into which it divides the trees, or 0 for none."""
    n_outputs, stack_size = len(traversal.expected), (traversal.depth + 1) * _FRAME_SIZE
    capacity = min(WORK_BYTES, gpu.free_bytes() // 4) // 8
    sums = n_outputs * len(traversal.columns)
    wanted = _BLOCKS_TO_FILL * gpu.properties.multiprocessors
    rows = min(n_rows, max(1, capacity // (sums + n_outputs * stack_size)))
    blocks = -(-rows // _BLOCK_ROWS) * n_outputs
    # Half of the capacity is for every split's term, and half for the parts' frames.
    divided_rows = min(n_rows, capacity // 2 // (sums + _n_terms(traversal)))
    if blocks >= wanted or not divided_rows:
        return rows, 0
    row_blocks = -(-divided_rows // _BLOCK_ROWS)
    n_parts = min(-(-wanted // row_blocks), n_trees, capacity // 2 // (divided_rows * stack_size))
    is_better = n_parts * divided_rows > n_outputs * rows
    return (divided_rows, min(n_parts, MAX_GRID[1])) if is_better else (rows, 0)


def _blocks(gpu: Gpu, table: Table, traversal: TraversalPlan, threads: int) -> Iterator[Block]:
    """Their values are the sums of each output's split columns, and then a zero."""
    (n_rows, width), n_outputs = table.shape, len(traversal.expected)
    n_sums, stack_size = len(traversal.columns), (traversal.depth + 1) * _FRAME_SIZE
    program = programs.for_values("shapley", table.dtype)
    row_bytes = _BLOCK_ROWS * width * table.dtype.itemsize
    stages = row_bytes <= STAGED_ROW_BYTES
    kernel = gpu.kernel(program, "contributions", shared_bytes_for(row_bytes) if stages else 0)
    model = forest_on_device(gpu, traversal.forest) | _traversal_on_device(gpu, traversal)
    tree_starts, terms = model["tree_starts"], None
    most, n_parts = _plan(gpu, traversal, len(tree_starts), n_rows)
    if n_parts:
        firsts = tree_starts[len(tree_starts) * np.arange(n_parts) // n_parts]
        model["first_visit"] = gpu.upload(np.append(firsts, len(traversal.visits)))
        terms = gpu.empty(most * _n_terms(traversal), np.float64)
    frames = gpu.empty(most * (n_parts or n_outputs) * stack_size, np.float64)
    all_sums = gpu.empty(most * (n_outputs * n_sums + 1), np.float64)
    for page, page_rows, first_row in pages.device_pages(gpu, table, threads):
        for start in range(0, page_rows, most):
            count = min(most, page_rows - start)
            block = gpu.zero(all_sums[: count * (n_outputs * n_sums + 1)])
            sums = block[:-count]
            kernel(
                gpu.grid_over(kernel, count, n_parts or n_outputs),
                **model,
                page=page.part(start * width, count * width),
                n_rows=count,
                n_features=width,
                stages=int(stages),
                stack_size=stack_size,
                n_sums=n_sums,
                frames=frames,
                sums=None if n_parts else sums,
                terms=terms,
            )
            if n_parts:
                add = gpu.kernel(program, "add_terms")
                add(gpu.grid_over(add, sums.size), terms, count, **model, size=sums.size, sums=sums)
            yield Block(first_row + start, count, block)


def contributions(
    gpu: Gpu, table: Table, traversal: TraversalPlan, values: np.ndarray, threads: int
) -> None:
    n_outputs, n_sums = len(traversal.expected), len(traversal.columns)
    positions = np.full(values.shape[1:], n_outputs * n_sums)
    numbers = np.arange(n_outputs * n_sums).reshape(n_outputs, n_sums)
    positions[:, traversal.columns] = positions[:, traversal.mirrors] = numbers
    blocks, by_row = _blocks(gpu, table, traversal, threads), values.reshape(len(values), -1)
    download_by_row(gpu, blocks, positions.ravel(), by_row, threads)
