"""Between the node table and a workspace: nodes go out as SIBLING_PAIRs, and come back as SPLITs."""

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.formulas.gain import unsplit_score
from gbdt_gpu.growth.compiling import Step, helper
from gbdt_gpu.growth.pool import COUNTS, lighter_hessian, release

# A gain below this share of the parent's score is rounding error.
_NOISE = 2.0**-46


@Step
def fill_sibling_pairs(
    states: np.ndarray,
    blanks: np.ndarray,
    nodes: np.ndarray,
    kind: int,
    n_paired: int,
    counted: bool,
    sibling_pairs: np.ndarray,
) -> None:
    """Start from each output's blank. The first `n_paired` nodes bring their right siblings."""
    for index in range(len(nodes)):
        node, state = nodes[index], states[nodes[index]]
        sibling_pairs[index] = blanks[state["output"]]
        sibling_pair = sibling_pairs[index]
        sibling_pair["node"], sibling_pair["slot"] = node, state["slots"][kind]
        if kind == COUNTS:
            sibling_pair["channel"] = len(blanks)
        if counted:
            sibling_pair["count_slot"] = state["slots"][COUNTS]
        if index < n_paired:
            sibling_pair["sibling"], sibling_pair["sibling_slot"] = (
                node + 1,
                states[node + 1]["slots"][kind],
            )
        for side in range(2 if index < n_paired else 1):
            bounds = states[node + side]["bounds"]
            sibling_pair["lower"][side], sibling_pair["upper"][side] = bounds[0], bounds[1]


@helper
def _gain(split: np.void, sibling_pair: np.void, side: int, gamma: float) -> float:
    """0 if the split is not worth taking. A root is empty if sampling drew no row."""
    gradient, hessian = np.float64(split["gradient"]), np.float64(max(split["hessian"], 1))
    l2, l1 = sibling_pair["reg_lambda"], sibling_pair["reg_alpha"]
    parent = unsplit_score(
        gradient, hessian, l2, l1, sibling_pair["lower"][side], sibling_pair["upper"][side]
    )
    gain = float(split["score"] - parent)
    return gain if gain > parent * _NOISE and gain >= gamma else 0.0


@Step
def store_splits(
    states: np.ndarray,
    splits: np.ndarray,
    owners: np.ndarray,
    gammas: np.ndarray,
    doubtful_hessians: np.ndarray,
    sibling_pairs: np.ndarray,
    found: np.ndarray,
    doubtful: np.ndarray,
) -> int:
    """List the nodes whose splits may leave a child too few rows, and return their number.

    No row's hessian exceeds the largest, so a child's hessian usually proves that it has enough
    rows, and most nodes never pay for a histogram of counts.
    """
    count = 0
    for index in range(len(sibling_pairs)):
        sibling_pair, output = sibling_pairs[index], sibling_pairs[index]["channel"]
        for side in range(1 if sibling_pair["sibling"] == NONE else 2):
            node, split = sibling_pair["node"] + side, found[index, side]
            splits[node] = split
            states[node]["gain"] = gain = _gain(split, sibling_pair, side, gammas[output])
            unproven = lighter_hessian(split) <= doubtful_hessians[output]
            if gain == 0:
                release(states[node], owners)
            elif unproven and sibling_pair["count_slot"] == NONE:
                doubtful[count] = node
                count += 1
    return count


@Step
def store_gainers(
    states: np.ndarray,
    splits: np.ndarray,
    gammas: np.ndarray,
    sibling_pairs: np.ndarray,
    found: np.ndarray,
    gained: np.ndarray,
) -> None:
    """Store only the splits that gain, and mark their sibling_pairs, which have no siblings."""
    for index in range(len(sibling_pairs)):
        sibling_pair, split = sibling_pairs[index], found[index, 0]
        gain = _gain(split, sibling_pair, 0, gammas[sibling_pair["channel"]])
        gained[index] = gain > 0
        if gain > 0:
            splits[sibling_pair["node"]] = split
            states[sibling_pair["node"]]["gain"] = gain
