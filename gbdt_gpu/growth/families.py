"""Between the node table and a workspace: nodes go out as FAMILYs, and come back as SPLITs."""

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.formulas.gain import unsplit_score
from gbdt_gpu.growth.compiling import Step, helper
from gbdt_gpu.growth.pool import COUNTS, lighter_hessian, release

# A gain below this share of the parent's score is rounding error.
_NOISE = 2.0**-46


@Step
def fill_families(
    states: np.ndarray,
    blanks: np.ndarray,
    nodes: np.ndarray,
    kind: int,
    n_paired: int,
    counted: bool,
    families: np.ndarray,
) -> None:
    """Start from each output's blank. The first `n_paired` nodes bring their right siblings."""
    for index in range(len(nodes)):
        node, state = nodes[index], states[nodes[index]]
        families[index] = blanks[state["output"]]
        family = families[index]
        family["node"], family["slot"] = node, state["slots"][kind]
        if kind == COUNTS:
            family["plane"] = len(blanks)
        if counted:
            family["count_slot"] = state["slots"][COUNTS]
        if index < n_paired:
            family["sibling"], family["sibling_slot"] = node + 1, states[node + 1]["slots"][kind]
        for side in range(2 if index < n_paired else 1):
            bounds = states[node + side]["bounds"]
            family["lower"][side], family["upper"][side] = bounds[0], bounds[1]


@helper
def _gain(split: np.void, family: np.void, side: int, gamma: float) -> float:
    """0 if the split is not worth taking. A root is empty if sampling drew no row."""
    gradient, hessian = np.float64(split["gradient"]), np.float64(max(split["hessian"], 1))
    l2, l1 = family["reg_lambda"], family["reg_alpha"]
    parent = unsplit_score(gradient, hessian, l2, l1, family["lower"][side], family["upper"][side])
    gain = float(split["score"] - parent)
    return gain if gain > parent * _NOISE and gain >= gamma else 0.0


@Step
def store_splits(
    states: np.ndarray,
    splits: np.ndarray,
    owners: np.ndarray,
    gammas: np.ndarray,
    doubtful_hessians: np.ndarray,
    families: np.ndarray,
    found: np.ndarray,
    doubtful: np.ndarray,
) -> int:
    """List the nodes whose splits may leave a child too few rows, and return their number.

    No row's hessian exceeds the largest, so a child's hessian usually proves that it has enough
    rows, and most nodes never pay for a histogram of counts.
    """
    count = 0
    for index in range(len(families)):
        family, output = families[index], families[index]["plane"]
        for side in range(1 if family["sibling"] == NONE else 2):
            node, split = family["node"] + side, found[index, side]
            splits[node] = split
            states[node]["gain"] = gain = _gain(split, family, side, gammas[output])
            unproven = lighter_hessian(split) <= doubtful_hessians[output]
            if gain == 0:
                release(states[node], owners)
            elif unproven and family["count_slot"] == NONE:
                doubtful[count] = node
                count += 1
    return count


@Step
def store_gainers(
    states: np.ndarray,
    splits: np.ndarray,
    gammas: np.ndarray,
    families: np.ndarray,
    found: np.ndarray,
    gained: np.ndarray,
) -> None:
    """Store only the splits that gain, and mark their families, which have no siblings."""
    for index in range(len(families)):
        family, split = families[index], found[index, 0]
        gain = _gain(split, family, 0, gammas[family["plane"]])
        gained[index] = gain > 0
        if gain > 0:
            splits[family["node"]] = split
            states[family["node"]]["gain"] = gain
