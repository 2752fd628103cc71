"""From a feature's SPLIT to the ROUTE that divides rows by the column that stores it."""

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.growth.compiling import Step, helper

_ALL = 2**32 - 1


@helper
def _bits(low: int, high: int, word: int) -> int:
    """One word of the set of bins from `low` up to `high`."""
    low, high = min(max(low - 32 * word, 0), 32), min(max(high - 32 * word, 0), 32)
    return (1 << high) - (1 << low)


@helper
def is_by_categories(split: np.void) -> bool:
    has_any = False
    for word in split["categories"]:
        has_any |= word != 0
    return has_any


@helper
def _has_category(split: np.void, bin_: int) -> bool:
    return int(split["categories"][bin_ >> 5]) >> (bin_ & 31) & 1 != 0


@helper
def _fill_set(split: np.void, storage: np.void, words: np.ndarray) -> None:
    """The bins of the column's other features go with this one's default."""
    shift, size, default = int(storage["shift"]), int(storage["size"]), int(storage["default_bin"])
    # Bins 1 to `bin` go left, or from MISSING_BIN, which is 0.
    low, high = 1 - int(split["missing_left"]), 1 + int(split["bin"])
    by_categories, others_left = is_by_categories(split), low <= default < high
    if by_categories:
        low, high, others_left = 0, 0, _has_category(split, default)
    for word in range(len(words)):
        others = _ALL ^ _bits(shift, shift + size, word) if others_left else 0
        words[word] = others | _bits(shift + low, shift + high, word)
    for bin_ in range(size if by_categories else 0):
        if _has_category(split, bin_):
            words[(shift + bin_) >> 5] |= np.uint32(1 << ((shift + bin_) & 31))


@Step
def fill_routes(
    place_of: np.ndarray,
    storage: np.ndarray,
    states: np.ndarray,
    splits: np.ndarray,
    nodes: np.ndarray,
    out: np.ndarray,
) -> None:
    for index in range(len(nodes)):
        node, route = nodes[index], out[index]
        route["node"], route["left"], words = node, states[node]["left"], route["goes_left"]
        if route["left"] == NONE:
            route["left"], route["column"] = node, 0
            for word in range(len(words)):
                words[word] = _ALL
        else:
            stored = storage[place_of[splits[node]["feature"]]]
            route["column"] = stored["column"]
            _fill_set(splits[node], stored, words)
