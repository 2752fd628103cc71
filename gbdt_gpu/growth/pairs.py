"""From the node table to a workspace as SIBLING_PAIRs, and back as SPLITs."""

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.formulas.gain import unsplit_score
from gbdt_gpu.growth.compiling import Step, helper
from gbdt_gpu.growth.pool import COUNTS, lighter_hessian, release

# A gain below this share of the parent's score is rounding error.
_NOISE = 2.0**-46


@Step
def fill_pairs(
    states: np.ndarray,
    blanks: np.ndarray,
    nodes: np.ndarray,
    kind: int,
    n_paired: int,
    counted: bool,
    pairs: np.ndarray,
) -> None:
    """Start from each output's blank. The first `n_paired` nodes bring their right siblings."""
    for index in range(len(nodes)):
        node, state = nodes[index], states[nodes[index]]
        pairs[index] = blanks[state["output"]]
        pair = pairs[index]
        pair["node"], pair["slot"] = node, state["slots"][kind]
        if kind == COUNTS:
            pair["channel"] = len(blanks)
        if counted:
            pair["count_slot"] = state["slots"][COUNTS]
        if index < n_paired:
            pair["sibling"], pair["sibling_slot"] = node + 1, states[node + 1]["slots"][kind]
        for side in range(2 if index < n_paired else 1):
            bounds = states[node + side]["bounds"]
            pair["lower"][side], pair["upper"][side] = bounds[0], bounds[1]


@helper
def unsplit_score_of(split: np.void, pair: np.void, side: int) -> float:
    """A root is empty if sampling drew no row."""
    gradient, hessian = np.float64(split["gradient"]), np.float64(max(split["hessian"], 1))
    lower, upper = pair["lower"][side], pair["upper"][side]
    return unsplit_score(gradient, hessian, pair["reg_lambda"], pair["reg_alpha"], lower, upper)


@helper
def _gain(split: np.void, pair: np.void, side: int, gamma: float) -> float:
    """0 if the split is not worth taking."""
    parent = unsplit_score_of(split, pair, side)
    gain = float(split["score"] - parent)
    return gain if gain > parent * _NOISE and gain >= gamma else 0.0


@Step
def store_splits(
    states: np.ndarray,
    splits: np.ndarray,
    owners: np.ndarray,
    gammas: np.ndarray,
    doubtful_hessians: np.ndarray,
    pairs: np.ndarray,
    results: np.ndarray,
    doubtful: np.ndarray,
) -> int:
    """List the nodes whose splits may leave a child too few rows, and return their number.

    No row's hessian exceeds the largest, so a child's hessian usually proves that it has enough
    rows, and most nodes never pay for a histogram of counts.
    """
    count = 0
    for index in range(len(pairs)):
        pair, output = pairs[index], pairs[index]["channel"]
        for side in range(1 if pair["sibling"] == NONE else 2):
            node, split = pair["node"] + side, results[index, side]
            splits[node] = split
            states[node]["gain"] = gain = _gain(split, pair, side, gammas[output])
            unproven = lighter_hessian(split) <= doubtful_hessians[output]
            if gain == 0:
                release(states[node], owners)
            elif unproven and pair["count_slot"] == NONE:
                doubtful[count] = node
                count += 1
    return count


@Step
def store_gainers(
    states: np.ndarray,
    splits: np.ndarray,
    gammas: np.ndarray,
    pairs: np.ndarray,
    results: np.ndarray,
    gainers: np.ndarray,
) -> int:
    """Store only the splits that gain. Lists and counts their nodes, which have no siblings."""
    count = 0
    for index in range(len(pairs)):
        pair, split = pairs[index], results[index, 0]
        gain = _gain(split, pair, 0, gammas[pair["channel"]])
        if gain > 0:
            splits[pair["node"]] = split
            states[pair["node"]]["gain"], gainers[count] = gain, pair["node"]
            count += 1
    return count
