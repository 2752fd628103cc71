"""Trees whose leaves got their values from a search, and not from their sums."""

import numpy as np

from gbdt_gpu.backends.records import FALLING, NONE, RISING, SPLIT, STATE
from gbdt_gpu.ensemble.trees import covers
from gbdt_gpu.growth.compiling import Step


@Step
def _average_upwards(states: np.ndarray, splits: np.ndarray, values: np.ndarray) -> None:
    for node in range(len(values) - 1, -1, -1):
        left = states[node]["left"]
        if left != NONE:
            share = min(splits[left]["hessian"] / splits[node]["hessian"], 1.0)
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


def complete(
    states: np.ndarray, splits: np.ndarray, rules: np.ndarray | None, values: np.ndarray
) -> np.ndarray:
    """Give each split its leaves' mean; and hold monotone `rules`, if any, as growth does."""
    _average_upwards(states, splits, values)
    if rules is not None:
        bounds = np.tile([-np.inf, np.inf], (len(values), 1))
        _bound_downwards(states, splits, rules, bounds, values)
    return values


def complete_tree(
    tree: np.ndarray, rules: np.ndarray | None, leaf_values: np.ndarray
) -> np.ndarray:
    """The same for a finished tree, whose leaves count by their training rows."""
    states, splits, values = (
        np.zeros(len(tree), STATE),
        np.zeros(len(tree), SPLIT),
        tree["value"] * 0,
    )
    states["left"], splits["feature"], cover = tree["left"], tree["feature"], covers(tree)
    splits["hessian"] = np.maximum(np.nan_to_num(cover / (cover[0] or 1), posinf=1) * 2**40, 1)
    values[tree["left"] == NONE] = leaf_values
    return complete(states, splits, rules, values)
