"""SHAP values along a `TraversalPlan`. gbdt_gpu/explain/traversal.py has the mathematics."""

from itertools import pairwise

import numpy as np

from gbdt_gpu.backends.records import POINTS, STRAYING, TraversalPlan
from gbdt_gpu.backends.reference.binning import PAGE_BYTES
from gbdt_gpu.backends.reference.predict import goes_left
from gbdt_gpu.backends.tables import Table, pages


def _add_pairs(
    traversal: TraversalPlan, index: int, slopes: np.ndarray, followed: np.ndarray, sums: np.ndarray
) -> None:
    """A visit's terms of its interactions. Its `slopes` include the pull."""
    for link in traversal.links[traversal.first_link[index] : traversal.first_link[index + 1]]:
        constants, sides = traversal.slopes[link["visit"], :, :, None], followed[link["depth"]]
        factors = np.where(sides[link["side"]], constants[link["side"]], constants[STRAYING])
        sums[link["column"]] += np.where(sides.any(0), np.cumsum(slopes * factors, axis=0)[-1], 0)


def _sums(traversal: TraversalPlan, indices: range, page: np.ndarray) -> np.ndarray:
    """Those of one output's visits, shaped (sums, rows).

    A node's slot, by its depth and side, holds the chance to reach it, and then its expected score.
    """
    nodes, slots = traversal.forest.nodes, np.empty((traversal.depth + 1, 2, POINTS, len(page)))
    # Whether the row's own value of the parent's column leads to a node.
    followed, waiting = np.ones((traversal.depth + 1, 2, len(page)), bool), []
    sums = np.zeros((len(traversal.columns), len(page)))
    for index in indices:
        visit = traversal.visits[index]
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
        waiting.append((index, pull, chance))
        for _ in range(visit["finished"]):
            done_index, pull, chance = waiting.pop()
            done = traversal.visits[done_index]
            slot, (first, second) = slots[done["depth"], done["side"]], slots[done["depth"] + 1]
            slopes = done["weight"][:, None] * slot * (first - second)
            sums[done["column"]] += pull * np.cumsum(slopes, axis=0)[-1]
            _add_pairs(traversal, done_index, pull * slopes, followed, sums)
            slot[:] = second + chance * (first - second)
    return sums


@np.errstate(over="ignore", invalid="ignore")
def contributions(table: Table, traversal: TraversalPlan, values: np.ndarray) -> None:
    for rows in pages(table, max(1, PAGE_BYTES * table.shape[1] // (traversal.depth * 4 * POINTS))):
        page = table.read(rows).astype(np.float64)
        for output, (first, stop) in enumerate(pairwise(traversal.first_visit)):
            sums, out = _sums(traversal, range(first, stop), page).T, values[rows, output]
            out[:, traversal.columns] = out[:, traversal.mirrors] = sums
