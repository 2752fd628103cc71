"""Many rows through small trees, by testing every split on a block of rows at once.

A walk takes one row one step for a load that waits on the last. Here one instruction tests a split
on 32 or 64 rows, which more than makes up for testing the splits that a row never meets. Each row
still adds its leaves' values in the order of the trees, so the scores have a walk's bits.
"""

from typing import Any

import numpy as np

from gbdt_gpu.backends.cpu.inference import walking
from gbdt_gpu.backends.cpu.inference.byte_plan import (
    BY_LOOKUP,
    BY_MASKED_SPLITS,
    BY_SPLITS,
    N_CATEGORIES,
    WALKED,
    BytePlan,
)
from gbdt_gpu.backends.cpu.ranks import fill_ranks
from gbdt_gpu.backends.cpu.runtime import lanes
from gbdt_gpu.backends.cpu.runtime.compiling import allocating, inline, internal, unsigned
from gbdt_gpu.backends.cpu.runtime.lanes import VECTOR_BYTES

# Four vectors of leaf numbers stay in registers, even those of AVX2.
BLOCK_ROWS = 4 * VECTOR_BYTES
# So many trees' values are added to a row's score while it is in a register.
_GROUP = 8


@internal
def _fill_columns(
    rows: np.ndarray, plan: BytePlan, values: np.ndarray, codes: np.ndarray, columns: np.ndarray
) -> None:
    """A block's byte columns. Beyond its rows they hold bytes that nothing depends on."""
    column = start = 0
    for source in plan.sources:
        feature, missing = unsigned(source.feature), np.uint32(source.n_codes - 1)
        for i in range(len(rows)):
            values[i] = rows[i, feature]
        if source.height:
            fill_ranks(plan.thresholds[source.first :], source.height, values, codes)
        else:
            for i in range(BLOCK_ROWS):
                codes[i] = np.int32(values[i]) & N_CATEGORIES - 1
        for i in range(BLOCK_ROWS):
            codes[i] = missing if np.isnan(values[i]) else codes[i]
        for _ in range(source.n_columns):
            table, out = plan.tables[start:], columns[column * BLOCK_ROWS :]
            for i in range(BLOCK_ROWS):
                out[i] = table[codes[i]]
            column, start = column + 1, start + source.n_codes


@inline
def _steps(method: int, test: np.void, columns: np.ndarray, vector: int, leaves: Any) -> Any:
    """What a test adds to the leaf numbers of one vector of rows.

    BY_SPLITS: leaves are numbered from left to right, and a row is at the first leaf below the last
    split that it has passed. So a split's rows are those at its `start`.
    BY_MASKED_SPLITS: the same, where some splits are by categories.
    BY_LOOKUP: for a tree of few distinct tests, such as a symmetric one. Each sets a bit.
    """
    bins = lanes.load(columns, test["column"] * BLOCK_ROWS + vector * VECTOR_BYTES)
    if method != BY_SPLITS:
        bins = bins & test["mask"]
    goes_right = bins > test["cut"]
    if method != BY_LOOKUP:
        goes_right = goes_right & (leaves == test["start"])
    return lanes.select(goes_right, lanes.full(test["step"]), 0)


@inline
def _find_leaves(
    method: int, tests: np.ndarray, widths: np.ndarray, columns: np.ndarray, out: np.ndarray
) -> None:
    """A depth's tests all see the leaf numbers from before it, so that none waits for another."""
    a = b = c = d = lanes.full(np.int8(0))
    first = 0
    while first < len(tests):
        of_depth, before = tests[first : first + widths[first]], (a, b, c, d)
        for index in range(len(of_depth)):
            test = of_depth[index]
            a = a + _steps(method, test, columns, 0, before[0])
            b = b + _steps(method, test, columns, 1, before[1])
            c = c + _steps(method, test, columns, 2, before[2])
            d = d + _steps(method, test, columns, 3, before[3])
        first += len(of_depth)
    lanes.store(out, 0, a)
    lanes.store(out, VECTOR_BYTES, b)
    lanes.store(out, 2 * VECTOR_BYTES, c)
    lanes.store(out, 3 * VECTOR_BYTES, d)


@inline
def _add_values(
    values: np.ndarray, first_value: np.ndarray, count: int, leaves: np.ndarray, scores: np.ndarray
) -> None:
    """Add those of `count` trees. Where that is a constant, the inner loop unrolls."""
    for row in range(len(scores)):
        score = scores[row]
        for tree in range(count):
            score += values[
                unsigned(first_value[tree]) + unsigned(leaves[unsigned(tree * BLOCK_ROWS + row)])
            ]
        scores[row] = score


@internal
def _add_group(
    plan: BytePlan,
    first: int,
    count: int,
    columns: np.ndarray,
    leaves: np.ndarray,
    scores: np.ndarray,
) -> None:
    for tree in range(first, first + count):
        tests = plan.tests[plan.first_test[tree] : plan.first_test[tree + 1]]
        widths = plan.widths[plan.first_test[tree] :]
        method, out = plan.methods[tree], leaves[(tree - first) * BLOCK_ROWS :]
        # With a constant for its method, each call compiles to a loop without branches.
        if method == BY_LOOKUP:
            _find_leaves(BY_LOOKUP, tests, widths, columns, out)
        elif method == BY_SPLITS:
            _find_leaves(BY_SPLITS, tests, widths, columns, out)
        else:
            _find_leaves(BY_MASKED_SPLITS, tests, widths, columns, out)
    numbers = leaves.view(np.uint8)
    if count == _GROUP:
        _add_values(plan.values, plan.first_value[first:], _GROUP, numbers, scores)
    else:
        _add_values(plan.values, plan.first_value[first:], count, numbers, scores)


@allocating
def add_trees(
    page: np.ndarray,
    plan: BytePlan,
    trees: walking.Trees,
    first_tree: np.ndarray,
    totals: np.ndarray,
    first_row: int,
) -> None:
    """Add all outputs' `trees` to the totals of a dense page, which begins at `first_row`."""
    n_columns = 0
    for source in plan.sources:
        n_columns += source.n_columns
    memory = np.zeros((_GROUP + n_columns + 1) * BLOCK_ROWS, np.int8)
    aligned = memory[-np.int64(memory.ctypes.data) % VECTOR_BYTES :]
    leaves, columns = aligned[: _GROUP * BLOCK_ROWS], aligned[_GROUP * BLOCK_ROWS :]
    values, codes = np.zeros(BLOCK_ROWS), np.empty(BLOCK_ROWS, np.uint32)
    positions = np.empty(walking.BLOCK_ROWS, np.uint32)
    for low in range(0, len(page), BLOCK_ROWS):
        rows = page[low : low + BLOCK_ROWS]
        _fill_columns(rows, plan, values, codes, columns)
        for output in range(len(totals)):
            scores = totals[output, first_row + low : first_row + low + len(rows)]
            first, end = first_tree[output], first_tree[output + 1]
            while first < end:
                stop, is_walked = first + 1, plan.methods[first] == WALKED
                while (
                    stop < min(end, first + _GROUP) and (plan.methods[stop] == WALKED) == is_walked
                ):
                    stop += 1
                if is_walked:
                    walked = walking.Trees(
                        trees.nodes, trees.sets, trees.roots[first:stop], trees.depths[first:stop]
                    )
                    missing = walking.has_nan(rows.reshape(rows.size))
                    walking.add_block(rows, walked, missing, scores, positions)
                else:
                    _add_group(plan, first, stop - first, columns, leaves, scores)
                first = stop
