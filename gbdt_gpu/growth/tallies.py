"""The steps by which several leaves come to share one split."""

import math

import numpy as np

from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.records import NONE, ONE_CATEGORY
from gbdt_gpu.growth.compiling import Step
from gbdt_gpu.growth.pairs import unsplit_score_of

_TALLY_BITS = 61
_LARGEST_EXPONENT = 1023


@Step
def catch_up(states: np.ndarray, out: np.ndarray) -> int:
    """Give the newest depth to the open leaves that have waited. Lists them, and counts them."""
    depth, count = states[len(states) - 1]["depth"], 0
    for node in range(len(states)):
        state = states[node]
        if state["gain"] > 0 and state["left"] == NONE and state["depth"] < depth:
            state["depth"], out[count] = depth, node
            count += 1
    return count


@Step
def fill_scales(states: np.ndarray, leaves: np.ndarray, scales: np.ndarray) -> None:
    """For each output, the power of two that makes integers of its leaves' gains.

    Integers can be summed in any order. No leaf adds more than its own best gain. The leaves of one
    output are together.
    """
    start, largest = 0, 0.0
    for index in range(len(leaves)):
        state = states[leaves[index]]
        largest = max(largest, state["gain"])
        if index + 1 == len(leaves) or states[leaves[index + 1]]["output"] != state["output"]:
            exponent = _TALLY_BITS - math.frexp(largest * (index + 1 - start))[1]
            scales[state["output"]] = math.ldexp(1.0, min(exponent, _LARGEST_EXPONENT))
            start, largest = index + 1, 0.0


@Step
def prepare_tally(
    splits: np.ndarray, gammas: np.ndarray, scales: np.ndarray, pairs: np.ndarray
) -> None:
    """Have each pair tally what its node gains, net of gamma, times its output's scale."""
    for index in range(len(pairs)):
        pair, output = pairs[index], pairs[index]["channel"]
        pair["floor"] = unsplit_score_of(splits[pair["node"]], pair, 0) + gammas[output]
        pair["tally_scale"] = scales[output]


def best_candidates(
    tally: np.ndarray, layout: BinLayout, rules: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each output, the place of the best feature, and its 2 * bin + missing_left.

    If a threshold gains the same with missing values on either side, they go with the middle bin,
    since either extreme would be a poor guess. `rules` has each feature's.
    """
    tally = tally.reshape(len(tally), -1)
    starts, by_feature = 2 * layout.offsets, np.argsort(layout.features, kind="stable")
    places = by_feature[np.maximum.reduceat(tally, starts[:-1], axis=1)[:, by_feature].argmax(1)]
    candidates = []
    for of_output, place in zip(tally, places, strict=True):
        gains = of_output[starts[place] : starts[place + 1]].reshape(-1, 2)
        bin_, missing_left = divmod(int(gains.argmax()), 2)
        if gains[bin_, 0] == gains[bin_, 1] and rules[layout.features[place]] < ONE_CATEGORY:
            missing_left = bin_ >= len(gains) // 2
        candidates.append(2 * bin_ + missing_left)
    return places, np.array(candidates)
