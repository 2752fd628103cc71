"""SHAP values along a `TraversalPlan`, with a block of rows in the lanes of each vector.

A block's work lies in flat arrays of *lines*, a value for each row. Lines are a fixed distance
apart, so the compiler can see that they do not overlap.
"""

from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cpu.runtime import thread_pool as threads
from gbdt_gpu.backends.cpu.runtime.compiling import allocating, inline, unsigned
from gbdt_gpu.backends.protocol import Table
from gbdt_gpu.backends.records import POINTS, TraversalPlan

_BLOCK = 64
# For each depth: the two sides' slots, with a line for each point; and the pull of their parent's
# split, and the side that the row follows there, or -1.
_SLOT = POINTS * _BLOCK
_PULL, _WAY, _FRAME = 2 * _SLOT, 2 * _SLOT + _BLOCK, 2 * _SLOT + 2 * _BLOCK
# A job has about so many rows times visits, which take a twentieth of a second.
_JOB_WORK = 1 << 25
_JOB_CELLS = 1 << 20


class _Plan(NamedTuple):
    nodes: np.ndarray
    sets: np.ndarray
    visits: np.ndarray
    first_visit: np.ndarray
    columns: np.ndarray
    depth: int


@inline
def _find_ways(plan: _Plan, stop: np.void, line: np.ndarray, frame: np.ndarray) -> None:
    node = plan.nodes[stop["node"]]
    threshold, missing_way = node.threshold, 1.0 - node.missing_left
    for i in range(len(line)):
        way = 1.0 if line[i] > threshold else 0.0
        frame[unsigned(_WAY + i)] = way if line[i] == line[i] else missing_way
    for i in range(len(line) if node.set else 0):
        if line[i] == line[i]:
            level = np.int64(line[i])
            frame[_WAY + i] = 1 - (plan.sets[node.set, level >> 5] >> (level & 31) & 1)


@inline
def _enter(plan: _Plan, stop: np.void, count: int, frames: np.ndarray) -> None:
    frame, earlier = frames[(stop["depth"] + 1) * _FRAME :], frames[stop["earlier"] * _FRAME :]
    share, side, known = stop["share"], np.float64(stop["earlier_side"]), stop["known"]
    for i in range(count):
        way = frame[unsigned(_WAY + i)]
        followed = earlier[unsigned(_WAY + i)] == side
        frame[unsigned(_WAY + i)] = way if followed else -1.0
        frame[unsigned(_PULL + i)] = (1 - share if way == 0 else -share) if followed else 0.0
    at = plan.nodes[stop["node"]].left
    left, right = plan.nodes[at], plan.nodes[at + 1]
    ends, values = (left.left == at, right.left == at + 1), (left.value, right.value)
    slot, points = frames[stop["depth"] * _FRAME + stop["side"] * _SLOT :], _four(known)
    for i in range(count):
        pull = frame[unsigned(_PULL + i)]
        for point in range(POINTS):
            at = unsigned(point * _BLOCK + i)
            reach = slot[at]
            to_left = reach * (share + points[point] * pull)
            frame[at] = values[0] if ends[0] else to_left
            frame[unsigned(_SLOT) + at] = values[1] if ends[1] else reach - to_left


@inline
def _four(values: np.ndarray) -> tuple[float, float, float, float]:
    return values[0], values[1], values[2], values[3]


@inline
def _leave(stop: np.void, frames: np.ndarray, sums: np.ndarray) -> None:
    frame = frames[(stop["depth"] + 1) * _FRAME :]
    slot = frames[stop["depth"] * _FRAME + stop["side"] * _SLOT :]
    share, known, weight = stop["share"], _four(stop["known"]), _four(stop["weight"])
    for i in range(len(sums)):
        pull, slope = frame[unsigned(_PULL + i)], -0.0
        for point in range(POINTS):
            at = unsigned(point * _BLOCK + i)
            second = frame[unsigned(_SLOT) + at]
            gap = frame[at] - second
            slope += weight[point] * slot[at] * gap
            slot[at] = second + (share + known[point] * pull) * gap
        sums[i] += pull * slope


@allocating
def _explain(plan: _Plan, page: np.ndarray, values: np.ndarray) -> None:
    frames, lines = np.zeros((plan.depth + 1) * _FRAME), np.empty((page.shape[1], _BLOCK))
    sums = np.zeros((len(plan.columns), _BLOCK))
    for low in range(0, len(page), _BLOCK):
        count = min(_BLOCK, len(page) - low)
        for i in range(count):
            for feature in range(page.shape[1]):
                lines[feature, i] = page[low + i, feature]
        for output in range(len(plan.first_visit) - 1):
            for index in range(plan.first_visit[output], plan.first_visit[output + 1]):
                stop, done = plan.visits[index], index
                for at in range(0 if stop["depth"] else _SLOT):
                    frames[at] = 1
                line = lines[plan.nodes[stop["node"]].feature, :count]
                _find_ways(plan, stop, line, frames[(stop["depth"] + 1) * _FRAME :])
                _enter(plan, stop, count, frames)
                for _ in range(stop["finished"]):
                    _leave(plan.visits[done], frames, sums[plan.visits[done]["column"], :count])
                    done -= plan.visits[done]["back"]
            for i in range(count):
                for column in range(len(sums)):
                    values[low + i, output, plan.columns[column]] = sums[column, i]
                    sums[column, i] = 0


def contributions(
    table: Table, traversal: TraversalPlan, values: np.ndarray, n_threads: int
) -> None:
    forest, (n_rows, width), n_visits = traversal.forest, table.shape, len(traversal.visits)
    plan = _Plan(
        forest.nodes,
        forest.sets,
        traversal.visits,
        traversal.first_visit,
        traversal.columns,
        traversal.depth,
    )
    workers = threads.worth_waking(n_threads, n_rows * n_visits)
    blocks = max(1, min(_JOB_WORK // n_visits, _JOB_CELLS // width) // _BLOCK)
    size = min(blocks * _BLOCK, -(-n_rows // workers))
    jobs = [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]
    threads.share(workers, jobs, lambda _, rows: _explain(plan, table.read(rows), values[rows]))
