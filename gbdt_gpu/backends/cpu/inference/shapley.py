"""SHAP values along a `TraversalPlan`, by the method of explain/traversal.py.

A block of rows fills the lanes of each vector instruction. Its work lies in one flat array, as runs
of a value for each row. The runs are a fixed distance apart, so the compiler can see that they do
not overlap.
"""

from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cpu.runtime import thread_pool
from gbdt_gpu.backends.cpu.runtime.compiling import allocating, inline, unsigned
from gbdt_gpu.backends.records import POINTS, STRAYING, TraversalPlan
from gbdt_gpu.backends.tables import Table

_BLOCK = 64
# Each depth has a frame: the two sides' slots, with a run for each quadrature point; then the pull
# of their parent's split; then the side that the row takes there, or -1 if it has left the path.
_SLOT = POINTS * _BLOCK
_PULL, _SIDE_TAKEN, _FRAME = 2 * _SLOT, 2 * _SLOT + _BLOCK, 2 * _SLOT + 2 * _BLOCK
# A task has about so many rows times visits, which take a twentieth of a second.
_TASK_WORK = 1 << 25
_TASK_VALUES = 1 << 20


class _Plan(NamedTuple):
    nodes: np.ndarray
    sets: np.ndarray
    visits: np.ndarray
    first_visit: np.ndarray
    columns: np.ndarray
    mirrors: np.ndarray
    depth: int
    links: np.ndarray
    first_link: np.ndarray
    slopes: np.ndarray


@inline
def _find_sides(plan: _Plan, visit: np.void, feature_values: np.ndarray, frame: np.ndarray) -> None:
    """Note the side that each row takes at a visit's split: 0 for left, 1 for right."""
    node = plan.nodes[visit["node"]]
    threshold, missing_side = node.threshold, 1.0 - node.missing_left
    for i in range(len(feature_values)):
        taken = 1.0 if feature_values[i] > threshold else 0.0
        is_present = feature_values[i] == feature_values[i]
        frame[unsigned(_SIDE_TAKEN + i)] = taken if is_present else missing_side
    for i in range(len(feature_values) if node.set else 0):
        if feature_values[i] == feature_values[i]:
            category = np.int64(feature_values[i])
            frame[_SIDE_TAKEN + i] = 1 - (plan.sets[node.set, category >> 5] >> (category & 31) & 1)


@inline
def _enter(plan: _Plan, visit: np.void, count: int, frames: np.ndarray) -> None:
    """Going down: fill the frame of a split's children, with a leaf's value or a node's reach."""
    frame, earlier = frames[(visit["depth"] + 1) * _FRAME :], frames[visit["earlier"] * _FRAME :]
    share, side, known = visit["share"], np.float64(visit["earlier_side"]), visit["known"]
    for i in range(count):
        taken = frame[unsigned(_SIDE_TAKEN + i)]
        followed = earlier[unsigned(_SIDE_TAKEN + i)] == side
        frame[unsigned(_SIDE_TAKEN + i)] = taken if followed else -1.0
        frame[unsigned(_PULL + i)] = (1 - share if taken == 0 else -share) if followed else 0.0
    child = plan.nodes[visit["node"]].left
    left, right = plan.nodes[child], plan.nodes[child + 1]
    is_leaf, values = (left.left == child, right.left == child + 1), (left.value, right.value)
    slot, points = frames[visit["depth"] * _FRAME + visit["side"] * _SLOT :], _four(known)
    for i in range(count):
        pull = frame[unsigned(_PULL + i)]
        for point in range(POINTS):
            offset = unsigned(point * _BLOCK + i)
            reach = slot[offset]
            to_left = reach * (share + points[point] * pull)
            frame[offset] = values[0] if is_leaf[0] else to_left
            frame[unsigned(_SLOT) + offset] = values[1] if is_leaf[1] else reach - to_left


@inline
def _four(values: np.ndarray) -> tuple[float, float, float, float]:
    return values[0], values[1], values[2], values[3]


@inline
def _leave(visit: np.void, frames: np.ndarray, sums: np.ndarray) -> None:
    """Going up: add a split's share to its column's `sums`, and merge its children's slots."""
    frame = frames[(visit["depth"] + 1) * _FRAME :]
    slot = frames[visit["depth"] * _FRAME + visit["side"] * _SLOT :]
    share, known, weight = visit["share"], _four(visit["known"]), _four(visit["weight"])
    for i in range(len(sums)):
        pull, slope = frame[unsigned(_PULL + i)], -0.0
        for point in range(POINTS):
            offset = unsigned(point * _BLOCK + i)
            second = frame[unsigned(_SLOT) + offset]
            gap = frame[offset] - second
            slope += weight[point] * slot[offset] * gap
            slot[offset] = second + (share + known[point] * pull) * gap
        sums[i] += pull * slope


@inline
def _add_pairs(plan: _Plan, index: int, count: int, frames: np.ndarray, sums: np.ndarray) -> None:
    """Before `_leave`: add a split's share to its interactions with the splits above it.

    Its slopes wait in the frame beyond the deepest.
    """
    visit, slopes = plan.visits[index], frames[(plan.depth + 1) * _FRAME :]
    frame = frames[(visit["depth"] + 1) * _FRAME :]
    slot, weight = frames[visit["depth"] * _FRAME + visit["side"] * _SLOT :], _four(visit["weight"])
    for i in range(count):
        for point in range(POINTS):
            offset = unsigned(point * _BLOCK + i)
            gap = frame[offset] - frame[unsigned(_SLOT) + offset]
            slopes[offset] = frame[unsigned(_PULL + i)] * (weight[point] * slot[offset] * gap)
    for position in range(plan.first_link[index], plan.first_link[index + 1]):
        link = plan.links[position]
        taking = _four(plan.slopes[link["visit"], link["side"]])
        straying = _four(plan.slopes[link["visit"], STRAYING])
        sides, side = frames[link["depth"] * _FRAME + _SIDE_TAKEN :], np.float64(link["side"])
        pair_sums = sums[link["column"]]
        for i in range(count):
            term = -0.0
            for point in range(POINTS):
                factor = taking[point] if sides[i] == side else straying[point]
                term += slopes[unsigned(point * _BLOCK + i)] * factor
            pair_sums[i] += term if sides[i] >= 0 else 0.0


@allocating
def _explain(plan: _Plan, page: np.ndarray, values: np.ndarray) -> None:
    """Write a page's SHAP values. Each block is transposed, so that a feature's lie together."""
    frames, block = np.zeros((plan.depth + 2) * _FRAME), np.empty((page.shape[1], _BLOCK))
    sums = np.zeros((len(plan.columns), _BLOCK))
    for low in range(0, len(page), _BLOCK):
        count = min(_BLOCK, len(page) - low)
        for i in range(count):
            for feature in range(page.shape[1]):
                block[feature, i] = page[low + i, feature]
        for output in range(len(plan.first_visit) - 1):
            for index in range(plan.first_visit[output], plan.first_visit[output + 1]):
                visit, done = plan.visits[index], index
                for offset in range(0 if visit["depth"] else _SLOT):
                    frames[offset] = 1
                feature_values = block[plan.nodes[visit["node"]].feature, :count]
                _find_sides(plan, visit, feature_values, frames[(visit["depth"] + 1) * _FRAME :])
                _enter(plan, visit, count, frames)
                for _ in range(visit["finished"]):
                    if plan.first_link[done] < plan.first_link[done + 1]:
                        _add_pairs(plan, done, count, frames, sums)
                    _leave(plan.visits[done], frames, sums[plan.visits[done]["column"], :count])
                    done -= plan.visits[done]["back"]
            for i in range(count):
                for column in range(len(sums)):
                    values[low + i, output, plan.columns[column]] = sums[column, i]
                    values[low + i, output, plan.mirrors[column]] = sums[column, i]
                    sums[column, i] = 0


def contributions(
    table: Table, traversal: TraversalPlan, values: np.ndarray, n_threads: int
) -> None:
    forest, (n_rows, width) = traversal.forest, table.shape
    n_visits = len(traversal.visits) + len(traversal.links) // 4  # a link costs less
    plan = _Plan(
        forest.nodes, forest.sets, *(getattr(traversal, name) for name in _Plan._fields[2:])
    )
    workers = thread_pool.worth_waking(n_threads, n_rows * n_visits)
    blocks = max(1, min(_TASK_WORK // n_visits, _TASK_VALUES // width) // _BLOCK)
    size = min(blocks * _BLOCK, -(-n_rows // workers))
    tasks = [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]
    thread_pool.map_in_threads(
        workers, tasks, lambda _, rows: _explain(plan, table.read(rows), values[rows])
    )
