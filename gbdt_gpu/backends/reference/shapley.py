"""SHAP values along a `TraversalPlan`. gbdt_gpu/explain/traversal.py has the mathematics."""

import numpy as np

from gbdt_gpu.backends.records import POINTS, TraversalPlan
from gbdt_gpu.backends.reference.binning import PAGE_BYTES
from gbdt_gpu.backends.reference.predict import goes_left
from gbdt_gpu.backends.tables import Table, pages


def _add(
    traversal: TraversalPlan, visits: np.ndarray, page: np.ndarray, values: np.ndarray
) -> None:
    """`values` is shaped (rows, columns).

    A node's slot, by its depth and side, holds the chance to reach it, and then its expected score.
    """
    nodes, slots = traversal.forest.nodes, np.empty((traversal.depth + 1, 2, POINTS, len(page)))
    # Whether the row's own value of the parent's column leads to a node.
    followed, waiting = np.ones((traversal.depth + 1, 2, len(page)), bool), []
    for visit in visits:
        node, depth, share = nodes[visit["node"]], visit["depth"], visit["share"]
        left = goes_left(traversal.forest, node, page[:, node["feature"]])
        so_far = followed[visit["earlier"], visit["earlier_side"]]
        followed[depth + 1] = so_far & left, so_far & ~left
        pull = np.where(so_far, np.where(left, 1 - share, -share), 0)
        chance = share + visit["known"][:, None] * pull
        if depth == 0:
            slots[0, 0] = 1
        reach = slots[depth, visit["side"]]
        for side, child_reach in enumerate([reach * chance, reach - reach * chance]):
            child = node["left"] + side
            is_leaf = nodes[child]["left"] == child
            slots[depth + 1, side] = nodes[child]["value"] if is_leaf else child_reach
        waiting.append((visit, pull, chance))
        for _ in range(visit["finished"]):
            done, pull, chance = waiting.pop()
            slot, (first, second) = slots[done["depth"], done["side"]], slots[done["depth"] + 1]
            slopes = done["weight"][:, None] * slot * (first - second)
            values[:, traversal.columns[done["column"]]] += pull * np.cumsum(slopes, axis=0)[-1]
            slot[:] = second + chance * (first - second)


@np.errstate(over="ignore", invalid="ignore")
def contributions(table: Table, traversal: TraversalPlan, values: np.ndarray) -> None:
    for rows in pages(table, max(1, PAGE_BYTES * table.shape[1] // (traversal.depth * 4 * POINTS))):
        page = table.read(rows).astype(np.float64)
        for output, visits in enumerate(np.split(traversal.visits, traversal.first_visit[1:-1])):
            _add(traversal, visits, page, values[rows, output])
