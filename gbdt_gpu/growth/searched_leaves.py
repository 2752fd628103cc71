"""Trees whose leaves got their values from a search, and not from their sums."""

import numpy as np

from gbdt_gpu.backends.records import FALLING, NONE, RISING
from gbdt_gpu.growth.compiling import Step
from gbdt_gpu.growth.nodes import NodeTable


@Step
def _average_upwards(states: np.ndarray, splits: np.ndarray, values: np.ndarray) -> None:
    for node in range(len(values) - 1, -1, -1):
        left = states[node]["left"]
        if left != NONE:
            share = splits[left]["hessian"] / splits[node]["hessian"]
            values[node] = share * values[left] + (1 - share) * values[left + 1]


@Step
def _bound_downwards(
    states: np.ndarray,
    splits: np.ndarray,
    rules: np.ndarray,
    bounds: np.ndarray,
    values: np.ndarray,
) -> None:
    for node in range(len(values)):
        left = states[node]["left"]
        if left == NONE:
            continue
        for child in range(left, left + 2):
            bounds[child, 0], bounds[child, 1] = bounds[node, 0], bounds[node, 1]
            values[child] = min(max(values[child], bounds[node, 0]), bounds[node, 1])
        rule = rules[splits[node]["feature"]]
        if rule in (RISING, FALLING):
            low, high = (left, left + 1) if rule == RISING else (left + 1, left)
            middle = bounds[low, 1] = bounds[high, 0] = values[low] / 2 + values[high] / 2
            values[low], values[high] = min(values[low], middle), max(values[high], middle)


def complete(nodes: NodeTable, rules: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Give each split its leaves' mean; and hold monotone constraints, as growth does."""
    _average_upwards(nodes.states, nodes.split, values)
    if nodes.bounds is not None:
        bounds = np.tile([-np.inf, np.inf], (len(values), 1))
        _bound_downwards(nodes.states, nodes.split, rules, bounds, values)
    return values
