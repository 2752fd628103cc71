"""The constraints node by node: what a child inherits, and which features it may use."""

from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.records import BARRED, FALLING, NONE, RISING
from gbdt_gpu.formulas.gain import bounded_weight
from gbdt_gpu.formulas.random import draw
from gbdt_gpu.growth.compiling import Step, helper

# The feature draws are seeded by the tree's key and one of these.
TREE, DEPTH, NODE = range(3)
_MOST_BITS = 2**63 - 1


class RuleTables(NamedTuple):
    # As in `Constraints`.
    rules: np.ndarray
    groups: np.ndarray
    sources: np.ndarray
    # Whether nodes differ in their features, and whether their weights have bounds.
    vary: bool
    is_bounded: bool
    # How many features a depth draws from its tree's, and a node from those; 0 if it takes all.
    depth_count: int
    node_count: int
    # For each output in this round: the key of its draws by depth, and which features it may use.
    depth_keys: np.ndarray
    tree_features: np.ndarray
    # The feature at each place of the round's layout.
    placed: np.ndarray
    # For each node: a hash of its path from the root, and the groups that hold its path.
    paths: np.ndarray
    path_groups: np.ndarray
    # Space for one node, with an entry for each feature.
    candidates: np.ndarray
    bits: np.ndarray
    by_feature: np.ndarray


@helper
def _keep_lowest(tables: RuleTables, key: np.uint64, n_candidates: int, count: int) -> int:
    """Draw bits for each candidate feature, and keep the `count` with the lowest.

    The bits are uniform, so interpolation finds their limit in a few counts, which vectorise.
    """
    candidates, bits = tables.candidates[:n_candidates], tables.bits[:n_candidates]
    for index in range(n_candidates):
        bits[index] = draw(key, np.uint64(candidates[index])) >> np.uint64(1)
    low, high, n_low, n_high = 0, _MOST_BITS, 0, n_candidates
    while n_high > count and high - low > 1:
        step = int((high - low) * ((count - n_low + 0.5) / (n_high - n_low + 1)))
        limit, n_within = low + min(max(step, 1), high - low - 1), 0
        for index in range(n_candidates):
            n_within += int(bits[index] <= limit)
        if n_within < count:
            low, n_low = limit, n_within
        else:
            high, n_high = limit, n_within
    n_kept = 0
    for index in range(n_candidates):
        candidates[n_kept] = candidates[index]
        n_kept += int(bits[index] <= high)
    return n_kept


@helper
def _may_follow(tables: RuleTables, node: int, above: int, feature: int) -> bool:
    """Whether interaction groups allow a feature in a node whose parent split on `above`."""
    allowed = tables.sources[feature] == tables.sources[above]  # even if it is in no group
    for group in range(len(tables.groups)):
        allowed |= tables.path_groups[node, group] & tables.groups[group, feature]
    return bool(allowed)


@helper
def _choose_features(tables: RuleTables, states: np.ndarray, splits: np.ndarray, node: int) -> None:
    """Fill `tables.by_feature` with a node's RULEs."""
    state, count = states[node], 0
    for feature, is_usable in enumerate(tables.tree_features[state["output"]]):
        tables.by_feature[feature], tables.candidates[count] = BARRED, feature
        count += int(is_usable)
    if tables.depth_count:
        key = draw(tables.depth_keys[state["output"]], np.uint64(state["depth"]))
        count = _keep_lowest(tables, key, count, tables.depth_count)
    if tables.node_count:
        count = _keep_lowest(tables, tables.paths[node], count, tables.node_count)
    is_grouped = len(tables.groups) > 0 and state["parent"] != NONE
    for feature in tables.candidates[:count]:
        if not is_grouped or _may_follow(tables, node, splits[state["parent"]]["feature"], feature):
            tables.by_feature[feature] = tables.rules[feature]


@Step
def fill_rules(
    tables: RuleTables, states: np.ndarray, splits: np.ndarray, pairs: np.ndarray, out: np.ndarray
) -> None:
    """The RULEs of some sibling pairs, shaped (pairs, 2, places). With no places, all are FREE."""
    by_feature = tables.by_feature if tables.vary else tables.rules
    for index in range(len(pairs)):
        for side in range(2):
            if tables.vary and (side == 0 or pairs[index]["sibling"] != NONE):
                _choose_features(tables, states, splits, pairs[index]["node"] + side)
            for place in range(out.shape[2]):
                out[index, side, place] = by_feature[tables.placed[place]]


@helper
def _weight(state: np.void, split: np.void, blank: np.void) -> float:
    gradient, hessian = np.float64(split["gradient"]), np.float64(max(split["hessian"], 1))
    l2, l1, bounds = blank["reg_lambda"], blank["reg_alpha"], state["bounds"]
    return float(bounded_weight(gradient, hessian, l2, l1, bounds[0], bounds[1]))


@Step
def inherit(
    tables: RuleTables,
    states: np.ndarray,
    splits: np.ndarray,
    blanks: np.ndarray,
    parents: np.ndarray,
) -> None:
    """Pass paths, interaction groups and monotone bounds down to new children."""
    for parent in parents:
        left, feature = states[parent]["left"], splits[parent]["feature"]
        for side in range(2 * int(tables.vary)):
            tables.paths[left + side] = draw(tables.paths[parent], np.uint64(side))
            for group in range(len(tables.groups)):
                holds = tables.path_groups[parent, group] & tables.groups[group, feature]
                tables.path_groups[left + side, group] = holds
        if tables.is_bounded and tables.rules[feature] in (RISING, FALLING):
            # Every weight below one child must stay on its side of the middle between the two.
            blank = blanks[states[parent]["output"]]
            middle = _weight(states[left], splits[left], blank) / 2
            middle += _weight(states[left + 1], splits[left + 1], blank) / 2
            low, high = (left, left + 1) if tables.rules[feature] == RISING else (left + 1, left)
            states[low]["bounds"][1] = states[high]["bounds"][0] = middle
